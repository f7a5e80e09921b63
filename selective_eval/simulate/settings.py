"""The options of the simulated worlds."""

from dataclasses import dataclass
from typing import Any

from selective_eval.core import InputError, as_tuple, kinds
from selective_eval.core.kinds import COLUMN, POSITIVE, Kind
from selective_eval.core.options import Options, option, seed_option
from selective_eval.tables.limits import MAX_ROWS


def _leniencies(name: str, given: Any) -> tuple[float, ...]:
    if not as_tuple(given):
        raise InputError(f"{name} is empty. Give a range such as 0.1,0.9.")
    return kinds.numbers_between(0, 1).check(name, given)


@dataclass(frozen=True, kw_only=True)
class Panel(Options):
    """The simulated deciders."""

    deciders: int = option(kinds.whole_number(1), "The number of deciders.", 50)
    kind: str = option(
        Kind(lambda name, given: str(given), kinds.last_text, "NAME"),
        "How they decide: random, batch, independent or probabilistic.",
        "batch",
    )
    leniency: tuple[float, ...] = option(
        Kind(_leniencies, kinds.split_numbers, "A,B"),
        "Two values give a uniform range. Any other number are dealt out in turn.",
        (0.1, 0.9),
    )
    seed: int = seed_option()


@dataclass(frozen=True, kw_only=True)
class PaperWorld(Panel):
    """Synthetic cases, and their deciders."""

    cases: int = option(
        kinds.whole_number(2, MAX_ROWS), "The number of cases, up to 10 million.", 5_000
    )
    hidden_weight: float = option(
        kinds.number_between(-1_000, 1_000), "The weight of the hidden signal.", 1.0
    )


@dataclass(frozen=True, kw_only=True)
class Dealing(Panel):
    """A table's labelled cases, and their deciders."""

    outcome: str = option(COLUMN, "The table's outcome, known for every row.")
    signal: str = option(COLUMN, "The table's column by which deciders judge. Higher is riskier.")
    noise: float = option(
        kinds.or_zero(POSITIVE), "The sd of normal noise on the signal, in its units.", 0.0
    )
