"""Priors as printable data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import logit, ndtri, ndtri_exp

from selective_eval.core import InputError, quoted, require_between, unknown_name

LARGEST_RHO = 0.999
_ANY, _POSITIVE = (-inf, inf), (0.0, inf)
# Each family's support, and its parameters under PyMC's names, with their own ranges.
_FAMILIES: dict[str, tuple[str, dict[str, tuple[float, float]]]] = {
    "Normal": ("real", {"mu": _ANY, "sigma": _POSITIVE}),
    "StudentT": ("real", {"nu": _POSITIVE, "mu": _ANY, "sigma": _POSITIVE}),
    "HalfNormal": ("positive", {"sigma": _POSITIVE}),
    "HalfStudentT": ("positive", {"nu": _POSITIVE, "sigma": _POSITIVE}),
    "Exponential": ("positive", {"lam": _POSITIVE}),
    "Gamma": ("positive", {"alpha": _POSITIVE, "beta": _POSITIVE}),
    "LogNormal": ("positive", {"mu": _ANY, "sigma": _POSITIVE}),
    "Beta": ("share", {"alpha": _POSITIVE, "beta": _POSITIVE}),
    "Uniform": ("bounded", {"lower": _ANY, "upper": _ANY}),
    "TruncatedNormal": ("bounded", {"mu": _ANY, "sigma": _POSITIVE, "lower": _ANY, "upper": _ANY}),
}
_CALL = re.compile(r"\s*(\w+)\s*\((.*)\)\s*")


@dataclass(frozen=True)
class Prior:
    """One distribution, written as PyMC writes it: ``Gamma(alpha=3, beta=3)``."""

    family: str
    parameters: tuple[tuple[str, float], ...]

    @classmethod
    def parse(cls, text: object) -> "Prior":
        """Read the printed form, which is matched and never run, or a PyMC distribution."""
        if hasattr(text, "owner"):
            from selective_eval.cfbi.sampling.distributions import prior_text

            text = prior_text(text)
        call = _CALL.fullmatch(str(text))
        if call is None:
            raise InputError(f"{text!r} is no prior. Write it as 'Normal(mu=0, sigma=1)'.")
        if call[1] not in _FAMILIES:
            raise unknown_name("family of prior", call[1], _FAMILIES)
        ranges = _FAMILIES[call[1]][1]
        try:
            pairs = [part.split("=") for part in call[2].split(",")]
            values = {name.strip(): float(value) for name, value in pairs}
        except ValueError:
            pairs, values = [], {}
        if values.keys() != ranges.keys() or len(pairs) != len(ranges):
            raise InputError(f"The prior {text!r} needs name=number for each of {quoted(ranges)}.")
        for name, limits in ranges.items():
            require_between(f"{name} in {text}", values[name], *limits)
        if "lower" in values and not -1 <= values["lower"] < values["upper"] <= 1:
            raise InputError(f"The prior {text!r} needs -1 <= lower < upper <= 1.")
        return cls(call[1], tuple((name, values[name]) for name in ranges))

    @property
    def support(self) -> str:
        """``"real"``, ``"positive"``, ``"share"`` or ``"bounded"``."""
        return _FAMILIES[self.family][0]

    @property
    def reaches_zero(self) -> bool:
        """Whether it is a prior on a positive quantity that is at its densest at zero."""
        return self.family in ("Exponential", "HalfNormal", "HalfStudentT")

    @property
    def as_sampled(self) -> dict[str, float]:
        """The parameters, with any bounds kept clear of a perfect correlation."""
        return {
            name: float(np.clip(x, -LARGEST_RHO, LARGEST_RHO)) if name in ("lower", "upper") else x
            for name, x in self.parameters
        }

    def unconstrained(self, value: float) -> float:
        """The sampler's coordinate at which a variable with this prior has the given value."""
        if self.reaches_zero:
            return -ndtri_exp(-value)
        if self.support == "bounded":
            lower, upper = self.as_sampled["lower"], self.as_sampled["upper"]
            return logit((value - lower) / (upper - lower))
        return {"real": float, "positive": np.log, "share": ndtri}[self.support](value)

    def __getitem__(self, parameter: str) -> float:
        return dict(self.parameters)[parameter]

    def __repr__(self) -> str:
        return f"{self.family}({', '.join(f'{name}={x:.12g}' for name, x in self.parameters)})"


@dataclass(frozen=True)
class Priors(Mapping[str, Prior]):
    """A model's priors, by the name of the quantity that each is on.

    With ``keep_families``, as for a model fitted in closed form, an override must keep its family.
    """

    entries: tuple[tuple[str, Prior], ...]
    keep_families: bool = False

    @classmethod
    def parse(cls, texts: Mapping[str, str], *, keep_families: bool = False) -> "Priors":
        """Undo :meth:`to_dict`."""
        return cls(tuple((name, Prior.parse(text)) for name, text in texts.items()), keep_families)

    def __getitem__(self, name: str) -> Prior:
        return dict(self.entries)[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return "\n".join(f"{name} ~ {prior}" for name, prior in self.entries)

    def overridden(self, overrides: Mapping[str, object]) -> "Priors":
        """Replace some priors, each by a text or a prior with the same support."""
        if not isinstance(overrides, Mapping):
            raise InputError(f"Give a model's priors as name = 'Family(...)', not {overrides!r}.")
        merged = dict(self)
        for name, text in overrides.items():
            if name not in merged:
                raise unknown_name("prior", name, merged)
            prior, usual = Prior.parse(text), merged[name]
            suitable = [family for family, (on, _) in _FAMILIES.items() if on == usual.support]
            suitable = [usual.family] if self.keep_families else suitable
            if prior.family not in suitable:
                raise InputError(f"{prior} cannot be the prior on {name}. Use {quoted(suitable)}.")
            merged[name] = prior
        return replace(self, entries=tuple(merged.items()))

    def without(self, *names: str) -> "Priors":
        """Leave out some priors."""
        return replace(self, entries=tuple(one for one in self.entries if one[0] not in names))

    def to_dict(self) -> dict[str, str]:
        """Give the printed forms, which a spec accepts."""
        return {name: repr(prior) for name, prior in self.entries}


def scipy_distribution(prior: Prior) -> Any:
    """The same distribution as SciPy has it, with ``pdf`` and ``ppf``."""
    p = dict(prior.parameters)
    twins = {
        "Normal": lambda: stats.norm(p["mu"], p["sigma"]),
        "StudentT": lambda: stats.t(p["nu"], p["mu"], p["sigma"]),
        "HalfNormal": lambda: stats.halfnorm(0, p["sigma"]),
        "HalfStudentT": lambda: _HalfT(p["nu"], p["sigma"]),
        "Exponential": lambda: stats.expon(0, 1 / p["lam"]),
        "Gamma": lambda: stats.gamma(p["alpha"], 0, 1 / p["beta"]),
        "Beta": lambda: stats.beta(p["alpha"], p["beta"]),
        "LogNormal": lambda: stats.lognorm(p["sigma"], 0, np.exp(p["mu"])),
        "Uniform": lambda: stats.uniform(p["lower"], p["upper"] - p["lower"]),
        "TruncatedNormal": lambda: stats.truncnorm(
            *((p[end] - p["mu"]) / p["sigma"] for end in ("lower", "upper")), p["mu"], p["sigma"]
        ),
    }
    return twins[prior.family]()


class _HalfT:
    def __init__(self, nu: float, sigma: float) -> None:
        self._whole = stats.t(nu, 0, sigma)

    def pdf(self, x: np.ndarray) -> np.ndarray:
        return 2 * self._whole.pdf(x) * (x >= 0)

    def ppf(self, q: Any) -> np.ndarray:
        return self._whole.ppf((1 + np.asarray(q)) / 2)
