"""The posterior of several means of one quantity, kept within that quantity's range.

Without an edge it is the Gaussian itself. With one, each mean has a beta distribution with the
Gaussian's variance and, unless that is too near the edge, its mean. A Gaussian copula joins them.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtr, ndtri
from scipy.stats import qmc

from selective_eval.core import Floats, ratio
from selective_eval.kernel.gaussian import Gaussian

Edges = tuple[float, float]
UNBOUNDED, UNIT = (-np.inf, np.inf), (0.0, 1.0)
# With this few values, the logged ones are taken to be all that there can be.
FEW_VALUES = 20
_HEAPED_SHARE = 0.05
# A smaller shape, which is Jeffreys' for an event that was never seen, would pile up at the edge.
_LEAST_SHAPE = 0.5
# An estimate within this many sds of an edge moves away from it, up to this share of the range.
_NEAR, _FURTHEST_MOVE = 4, 0.1
# A missing edge is put so far off that the beta distribution is a gamma.
_FAR = 1e4
_SCORES = np.linspace(-5, 5, 81)


def edges_of(values: Floats) -> Edges:
    """Return the least and the greatest that a quantity can be, as far as its values show."""
    _, counts = np.unique(values, return_counts=True)
    low, high, spread = float(values.min()), float(values.max()), values.std()
    if len(counts) <= min(FEW_VALUES, len(values) / 2):
        return low, high
    heaped = counts[[0, -1]] >= max(_HEAPED_SHARE * len(values), 3)
    is_a_share = low >= 0 and 1 - spread <= high <= 1
    least = low if heaped[0] else 0.0 if 0 <= low <= spread else -np.inf
    most = high if heaped[1] else 0.0 if -spread <= high <= 0 else 1.0 if is_a_share else np.inf
    return least, most


@dataclass(frozen=True)
class Posterior:
    """A Gaussian estimate of several means, and the ``edges`` that none of them can pass."""

    normal: Gaussian
    edges: Edges = UNBOUNDED

    @cached_property
    def mean(self) -> Floats:
        """The estimate, unless that is too near an edge for its own uncertainty."""
        if self.edges == UNBOUNDED or not self.normal.sources:
            return np.clip(self.normal.mean, *self.edges)
        first, second = self._shapes
        return self._on_scale(first / (first + second))

    @property
    def sd(self) -> Floats:
        """The standard deviation of each mean."""
        if self.edges == UNBOUNDED:
            return self.normal.sd
        (first, second), (low, high) = self._shapes, self._ends
        return (high - low) * np.sqrt(first * second / (first + second + 1)) / (first + second)

    def ends(self, level: float) -> Floats:
        """Return a row of the mean and its equal-tailed interval for each."""
        reach = ndtri((1 + level) / 2)
        return np.c_[self.mean, self._quantiles(np.array([-reach, reach])).T]

    def draws(self, count: int) -> Floats:
        """Return joint draws, one in each row, spread so evenly that their mean is the mean."""
        scores = normal_scores(self.normal.covariance, count)
        if self.edges == UNBOUNDED:
            return self.normal.mean + self.normal.sd * scores
        curves = logit(self._shares(_SCORES).clip(1e-300, 1 - 1e-16))
        pairs = zip(scores.T, curves.T, strict=True)
        shares = expit(np.transpose([np.interp(own, _SCORES, curve) for own, curve in pairs]))
        wanted = self._shapes[0] / sum(self._shapes)
        odds = shares / (1 - shares)
        for _ in range(3):  # Newton's steps on the log-odds
            odds *= np.exp((wanted - shares.mean(axis=0)) / np.mean(shares * (1 - shares), axis=0))
            shares = odds / (1 + odds)
        return self._on_scale(shares)

    def _quantiles(self, scores: Floats) -> Floats:
        if self.edges == UNBOUNDED:
            return self.normal.mean + np.outer(scores, self.normal.sd)
        return self._on_scale(self._shares(scores))

    def _shares(self, scores: Floats) -> Floats:
        return betaincinv(*self._shapes, ndtr(scores)[:, None])

    def _on_scale(self, shares: Floats) -> Floats:
        low, high = self._ends
        return low + (high - low) * shares

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        (low, high), mean = self.edges, np.clip(self.normal.mean, *self.edges)
        far = _FAR * (np.minimum(mean - low, high - mean) + self.normal.sd)
        return np.where(np.isinf(low), high - far, low), np.where(np.isinf(high), low + far, high)

    @cached_property
    def _shapes(self) -> tuple[Floats, Floats]:
        low, high = self._ends
        sd = np.maximum(self.normal.sd / (high - low), 1e-9)
        share = np.clip((self.normal.mean - low) / (high - low), 0, 1)
        room = np.minimum(share, 1 - share)
        # This is about one case's weight, as under a flat prior, and one sd at the very edge.
        move = (np.hypot(room / 2, sd) - room / 2) * np.maximum(1 - room / (_NEAR * sd), 0)
        room = np.minimum(room + move, np.maximum(room, _FURTHEST_MOVE))
        size = np.maximum(room * (1 - room) / sd**2 - 1, _LEAST_SHAPE / room)
        mean = np.where(share < 0.5, room, 1 - room)
        return size * mean, size * (1 - mean)


def normal_scores(covariance: Floats, count: int) -> Floats:
    """Return evenly spread standard normal draws that have a covariance's correlations."""
    sds = np.sqrt(np.abs(np.nan_to_num(np.diag(covariance))))
    values, vectors = np.linalg.eigh(ratio(np.nan_to_num(covariance), np.outer(sds, sds)))
    # The symmetric root is unique, so rounding cannot reshuffle the draws.
    root = (vectors * np.sqrt(np.where(values > 1e-13, values, 0.0))) @ vectors.T
    return _even_normals(count, len(sds)) @ root


@lru_cache(maxsize=2)
def _even_normals(count: int, columns: int) -> Floats:
    """Mirrored Sobol points with a mean of 0 and, if there are enough, no correlation at all."""
    half = qmc.Sobol(columns, seed=0).random_base2(int(np.ceil(np.log2(count / 2))))[: count // 2]
    half = ndtri(half + 2.0**-31)
    if len(half) > 2 * columns:
        half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half])
