"""The choices that define an evaluation, apart from the data."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from selective_eval.cfbi.priors import Priors, default_priors
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.core.messages import InputError, unknown_name
from selective_eval.core.options import as_tuple, flag, from_mapping, require_between, require_count
from selective_eval.methods.registry import BASELINES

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
    gain: float | str | None = None
    loss: float | str | None = None
    operating_rate: float | None = None
    target_width: float | None = None
    imputations: int = 0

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
            "gain": _amount("--gain", self.gain),
            "loss": _amount("--loss", self.loss),
            "operating_rate": _optional_share("--operating-rate", self.operating_rate),
            "target_width": _optional_share("--target-width", self.target_width),
            "imputations": require_count("--imputations", self.imputations, 0),
        }
        for name, value in cleaned.items():
            object.__setattr__(self, name, value)
        for method in self.methods:
            if method not in METHODS:
                raise unknown_name("method", method, METHODS)
        if self.seed >= 2**32:
            raise InputError(f"--seed is {self.seed}. Give a whole number below 2**32.")
        self._require_answerable_questions()

    def priors_of(self, model: str) -> Priors:
        """A model's default priors, with the overrides."""
        return default_priors(model).overridden(self.priors.get(model, {}))

    def to_dict(self) -> dict[str, Any]:
        """Give the settings as JSON-ready data."""
        return asdict(self)

    def _require_answerable_questions(self) -> None:
        if (self.gain is None) != (self.loss is None):
            raise InputError("Profit needs both --gain and --loss, each a number or a column.")
        asked = ("gain", "operating_rate", "target_width", "imputations")
        for name in (name for name in asked if getattr(self, name)):
            if self.methods and not set(self.methods) & set(IMPUTERS):
                raise InputError(f"{flag(name)} needs a model. Add --method cfbi-probit.")
        if self.imputations > self.sampler.draws:
            raise InputError(
                f"--imputations is {self.imputations:,}, and a chain has {self.sampler.draws:,} "
                "draws. Ask for fewer, or raise --draws."
            )


def _amount(name: str, given: Any) -> float | str | None:
    if given is None or isinstance(given, str):
        return given
    if not np.isscalar(given):
        raise InputError(f"{name} is a {type(given).__name__}. Give a number or a column's name.")
    return require_between(name, given, 0, np.inf)


def _optional_share(name: str, given: Any) -> float | None:
    return None if given is None else require_between(name, given, 0, 1)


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
