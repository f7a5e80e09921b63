"""The options that decide what is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from math import inf
from typing import Any

from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.core import InputError, kinds
from selective_eval.core.kinds import COLUMN, SWITCH, Kind
from selective_eval.core.options import from_mapping, option, seed_option
from selective_eval.methods.settings import CurveSettings

_LARGEST_ASSUMED_RHO = 0.995


# The registry imports every method, which ``--help`` should not wait for.
def _methods(name: str, given: Any) -> tuple[str, ...]:
    from selective_eval.methods.registry import METHODS

    known = kinds.one_of("method", METHODS)
    return tuple(known.check(name, method) for method in kinds.NAMES.check(name, given))


def _priors(name: str, given: Any) -> dict[str, dict[str, str]]:
    from selective_eval.methods.registry import default_priors

    given = given or {}
    if not isinstance(given, Mapping):
        raise InputError(f"Give priors as {{model: {{name: prior}}}}, not as {given!r}.")
    merged = {model: default_priors(model).overridden(priors) for model, priors in given.items()}
    return {model: {key: repr(merged[model][key]) for key in given[model]} for model in given}


def _sampler(name: str, given: Any) -> Sampler:
    if isinstance(given, Sampler):
        return given
    return from_mapping(Sampler, given or {}, "sampler setting")


def _correlations(name: str, given: Any) -> tuple[float, ...]:
    allowed = kinds.numbers_between(-_LARGEST_ASSUMED_RHO, _LARGEST_ASSUMED_RHO)
    return tuple(sorted(set(allowed.check(name, given))))


_METHODS = replace(kinds.NAMES, check=_methods)


@dataclass(frozen=True)
class Modelling(CurveSettings):
    """The methods, their priors and the sampler. An evaluation's settings extend these."""

    methods: tuple[str, ...] = option(
        _METHODS, "The methods to run. By default, all that suit the log.", (), flag="--method"
    )
    seed: int = seed_option()
    rho: tuple[float, ...] = option(
        Kind(_correlations, kinds.split_numbers, "A,B"),
        "Hidden correlations to sweep: the two ends of a range, or any other number of values. "
        "By default 0,0.9.",
        (),
    )
    refused_multiple: tuple[float, ...] = option(
        kinds.span(0, inf),
        "Your own 90% range for how many times as often the refused fail as like accepted cases.",
        (),
    )
    base_rate: tuple[float, ...] = option(
        kinds.span(0, 1), "Your own 90% range for the share of all cases that would fail.", ()
    )
    sampler: Sampler = option(
        Kind(_sampler),
        f"A dict with any of: {', '.join(f.name for f in fields(Sampler))}.",
        {},
        flag=False,
    )
    priors: Mapping[str, Mapping[str, str]] = option(
        Kind(_priors),
        "Overrides of default_priors, as {model or stage: {name: prior}}.",
        {},
        flag=False,
    )
    estimate_rho: bool = option(
        SWITCH,
        "Let the columns that affect only the decision estimate rho, as in heckprobit.",
        False,
    )
    disparity: str | None = option(
        COLUMN, "Measure disparate impact on this column of groups, with a fit for each.", None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed >= 2**32:
            raise InputError(f"--seed is {self.seed}. Give a whole number below 2**32.")
