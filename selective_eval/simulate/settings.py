"""The options of the simulated worlds."""

from dataclasses import dataclass, replace
from typing import Any

from selective_eval.core.kinds import (
    COLUMN,
    POSITIVE,
    Kind,
    as_tuple,
    last_text,
    number_between,
    numbers_between,
    split_numbers,
    unchecked,
    whole_number,
)
from selective_eval.core.messages import InputError
from selective_eval.core.options import Options, option, seed_option


def _leniencies(name: str, given: Any) -> tuple[float, ...]:
    if not as_tuple(given):
        raise InputError(f"{name} is empty. Give a range such as 0.1,0.9.")
    return numbers_between(0, 1).check(name, given)


def _noise(name: str, given: Any) -> float:
    return 0.0 if given == 0 else POSITIVE.check(name, given)


@dataclass(frozen=True, kw_only=True)
class Panel(Options):
    """The simulated deciders."""

    deciders: int = option(whole_number(1), "The number of deciders.", 50)
    kind: str = option(
        Kind(unchecked, last_text, "NAME"),
        "How they decide: random, batch, independent or probabilistic.",
        "batch",
    )
    leniency: tuple[float, ...] = option(
        Kind(_leniencies, split_numbers, "A,B"),
        "Two values give a uniform range. Any other number are dealt out in turn.",
        (0.1, 0.9),
    )
    seed: int = seed_option()


@dataclass(frozen=True, kw_only=True)
class PaperWorld(Panel):
    """Synthetic cases, and their deciders."""

    cases: int = option(whole_number(2), "The number of cases.", 5_000)
    hidden_weight: float = option(
        number_between(-1_000, 1_000),
        "The weight of the hidden signal in both the decision and the outcome.",
        1.0,
    )


@dataclass(frozen=True, kw_only=True)
class Dealing(Panel):
    """A table's labelled cases, and their deciders."""

    outcome: str = option(COLUMN, "The table's outcome, known for every row.")
    signal: str = option(COLUMN, "The table's column by which deciders judge. Higher is riskier.")
    noise: float = option(
        replace(POSITIVE, check=_noise),
        "The standard deviation of normal noise on the signal, in its units.",
        0.0,
    )
