"""The choices that define an evaluation, apart from the data."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from selective_eval.baselines import BASELINES
from selective_eval.cfbi.priors import Priors, default_priors
from selective_eval.cfbi.sampler import Sampler
from selective_eval.errors import InputError, unknown_name
from selective_eval.settings import as_tuple, from_mapping, require_between, require_count

# In order of preference for the headline.
MODELS = ("cfbi-flexible", "cfbi-probit", "cfbi")
IMPUTERS = (*MODELS, "kernel")
BOUNDS = ("robust-range", "worst-case")
METHODS = (*IMPUTERS, *BOUNDS, *BASELINES)
DEFAULT_RATES = tuple(step / 20 for step in range(1, 20))
_LARGEST_ASSUMED_RHO = 0.995


@dataclass(frozen=True)
class Analysis:
    """The settings of :func:`evaluate`, validated. Empty ones are chosen from the log."""

    rates: tuple[float, ...] = DEFAULT_RATES
    methods: tuple[str, ...] = ()
    level: float = 0.9
    seed: int = 0
    rho: tuple[float, ...] = ()
    parcelling_factor: float = 2.0
    sampler: Sampler = field(default_factory=Sampler)
    priors: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sampler = self.sampler
        cleaned = {
            "rates": _rates(self.rates),
            "methods": tuple(dict.fromkeys(as_tuple(self.methods))),
            "level": require_between("--level", self.level, 0, 1),
            "seed": require_count("--seed", self.seed, 0),
            "rho": _correlations(self.rho),
            "parcelling_factor": require_between(
                "--parcelling-factor", self.parcelling_factor, 0, np.inf
            ),
            "sampler": sampler
            if isinstance(sampler, Sampler)
            else from_mapping(Sampler, sampler, "sampler setting"),
            "priors": _overrides(self.priors),
        }
        for name, value in cleaned.items():
            object.__setattr__(self, name, value)
        for method in self.methods:
            if method not in METHODS:
                raise unknown_name("method", method, METHODS)
        if self.seed >= 2**32:
            raise InputError(f"--seed is {self.seed}. Give a whole number below 2**32.")

    def priors_of(self, model: str) -> Priors:
        """A model's default priors, with the overrides."""
        return default_priors(model).overridden(self.priors.get(model, {}))

    def to_dict(self) -> dict[str, Any]:
        """Give the settings as JSON-ready data."""
        return asdict(self)


def _rates(given: Any) -> tuple[float, ...]:
    rates = {
        1.0 if rate == 1 else require_between("--rates", rate, 0, 1) for rate in as_tuple(given)
    }
    if not rates:
        raise InputError("--rates is empty. Give acceptance rates such as 0.1,0.5.")
    return tuple(sorted(rates))


def _correlations(given: Any) -> tuple[float, ...]:
    limit = _LARGEST_ASSUMED_RHO
    return tuple(sorted({require_between("--rho", rho, -limit, limit) for rho in as_tuple(given)}))


def _overrides(given: Any) -> dict[str, dict[str, str]]:
    if not isinstance(given, Mapping):
        raise InputError(f"Give priors as {{model: {{name: prior}}}}, not as {given!r}.")
    merged = {model: default_priors(model).overridden(priors) for model, priors in given.items()}
    return {model: {name: repr(merged[model][name]) for name in given[model]} for model in given}
