"""One policy's value minus another's, from the joint posterior that a result keeps."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri

from selective_eval.core import Floats
from selective_eval.kernel.posterior import normal_scores
from selective_eval.ope.roster import Pair

_DRAWS = 4000


@dataclass(frozen=True)
class Contrast:
    """A difference's posterior: normal, or else given by its ``draws``.

    ``is_zero`` marks a difference between identical policies.
    """

    mean: float
    sd: float
    is_zero: bool
    draws: Floats | None

    def interval(self, level: float) -> tuple[float, float]:
        """Return the ends of the equal-tailed interval."""
        if self.draws is not None:
            lower, upper = np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2])
            return float(lower), float(upper)
        half_width = float(ndtri((1 + level) / 2) * self.sd)
        return self.mean - half_width, self.mean + half_width

    def summary(self, level: float, joint_level: float) -> dict[str, Any]:
        """Return the figures of a row of ``differences``."""
        higher = np.nan if self.is_zero else ndtr(self.mean / self.sd)
        return {
            "value": self.mean,
            **dict(zip(("lower", "upper"), self.interval(level), strict=True)),
            "sd": self.sd,
            "probability_higher": higher if self.draws is None else np.mean(self.draws > 0),
            **dict(zip(("joint_lower", "joint_upper"), self.interval(joint_level), strict=True)),
        }


@dataclass(frozen=True)
class Differences:
    """Every method's joint posterior. Where the values are bounded, only the draws describe it."""

    moments: xr.Dataset
    posterior: xr.Dataset
    is_bounded: bool

    def of(self, method: str, pair: Pair) -> Contrast:
        """Subtract the second of a pair from the first, counting the errors that they share."""
        own, places = self.moments.sel(estimator=method), [self._places[name] for name in pair]
        covariance, signs = own["covariance"].values[np.ix_(places, places)], np.array([1.0, -1.0])
        mean = float(signs @ own["mean"].values[places])
        sd = float(np.sqrt(np.maximum(signs @ covariance @ signs, 0.0)))
        is_zero = bool(sd <= 1e-6 * np.sqrt(covariance.max()))
        if (
            is_zero
            or not self.is_bounded
            or method not in self.posterior.indexes.get("estimator", ())
        ):
            return Contrast(mean, sd, is_zero, None)
        draws = self.posterior["value"].sel(estimator=method).values[..., places] @ signs
        return Contrast(mean, float(draws.std()), False, draws.ravel())

    def joint_level(self, method: str, pairs: Iterable[Pair], level: float) -> float:
        """Return the level at which each interval must be taken, for all to hold at ``level``."""
        places = np.array([[self._places[name] for name in pair] for pair in pairs], int)
        if len(places) < 2:
            return level
        signs = np.subtract(*np.eye(len(self._places))[places.T])
        covariance = signs @ self.moments["covariance"].sel(estimator=method).values @ signs.T
        largest = normal_scores(covariance, _DRAWS).max(axis=1)
        return max(level, float(2 * ndtr(np.quantile(largest, (1 + level) / 2)) - 1))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.moments["policy"].values.tolist())}
