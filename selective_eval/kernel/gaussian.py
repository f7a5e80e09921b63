"""A Gaussian posterior whose covariance is split by source."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from selective_eval.core import Floats


@dataclass(frozen=True)
class Gaussian:
    """The joint posterior of several numbers.

    Attributes
    ----------
    mean
        One entry for each number.
    sources
        Covariance matrices that add up to the whole: ``"log"`` (error in the regression on the
        log), ``"outcomes"`` (error in the link from the second data set), ``"interaction"`` (the
        product of those two) and ``"target"`` (the target's rows are a sample). A source that is
        ignored is absent.
    """

    mean: Floats
    sources: Mapping[str, Floats]

    @property
    def covariance(self) -> Floats:
        """The sum over sources, or NaN for a point estimate."""
        if not self.sources:
            return np.full((len(self.mean), len(self.mean)), np.nan)
        return np.sum(list(self.sources.values()), axis=0)

    @property
    def sd(self) -> Floats:
        """The standard deviation of each number."""
        return np.sqrt(np.maximum(np.diag(self.covariance), 0.0))

    def interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return the ends of each number's equal-tailed interval."""
        half_width = ndtri((1 + level) / 2) * self.sd
        return self.mean - half_width, self.mean + half_width

    def draws(self, count: int = 1000, seed: int = 0) -> Floats:
        """Return joint draws, one in each row. The covariance may be singular."""
        values, vectors = np.linalg.eigh(self.covariance)
        # The symmetric root is unique, so rounding cannot reshuffle the draws.
        root = (vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T
        return self.mean + np.random.default_rng(seed).standard_normal((count, len(root))) @ root
