"""The posterior of several means of one quantity, kept within that quantity's range.

An edge is a bound on the quantity, such as 0 or 1 for a rate. Without one, the posterior is the
Gaussian itself. With one, each mean has a beta distribution with the Gaussian's variance and,
unless that is too near the edge, its mean. A Gaussian copula joins them.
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
# An extreme value that holds this share of the rows is taken for an edge.
_HEAPED_SHARE = 0.05
# A smaller shape, which is Jeffreys' for an event that was never seen, would pile up at the edge.
_LEAST_SHAPE = 0.5
# An estimate within this many sds of an edge moves away from it, up to this share of the range.
_NEAR_EDGE_SDS = 4
_FURTHEST_MOVE = 0.1
# A missing edge is put so far off that the beta distribution is a gamma.
_FAR = 1e4
_Z_GRID = np.linspace(-5, 5, 81)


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
        alpha, beta = self._shapes
        return self._on_scale(alpha / (alpha + beta))

    @property
    def sd(self) -> Floats:
        """The standard deviation of each mean."""
        if self.edges == UNBOUNDED:
            return self.normal.sd
        (alpha, beta), (low, high) = self._shapes, self._ends
        return (high - low) * np.sqrt(alpha * beta / (alpha + beta + 1)) / (alpha + beta)

    def ends(self, level: float) -> Floats:
        """Return a row of the mean and its equal-tailed interval for each."""
        z = ndtri((1 + level) / 2)
        return np.c_[self.mean, self._quantiles(np.array([-z, z])).T]

    def draws(self, count: int) -> Floats:
        """Return quasi-random joint draws, one in each row, whose average is the posterior mean."""
        scores = normal_scores(self.normal.covariance, count)
        if self.edges == UNBOUNDED:
            return self.normal.mean + self.normal.sd * scores
        curves = logit(self._unit_quantiles(_Z_GRID).clip(1e-300, 1 - 1e-16))
        pairs = zip(scores.T, curves.T, strict=True)
        shares = expit(np.transpose([np.interp(own, _Z_GRID, curve) for own, curve in pairs]))
        wanted = self._shapes[0] / sum(self._shapes)
        odds = shares / (1 - shares)
        for _ in range(3):  # Newton's method shifts the log-odds until the means match.
            odds *= np.exp((wanted - shares.mean(axis=0)) / np.mean(shares * (1 - shares), axis=0))
            shares = odds / (1 + odds)
        return self._on_scale(shares)

    def _quantiles(self, scores: Floats) -> Floats:
        if self.edges == UNBOUNDED:
            return self.normal.mean + np.outer(scores, self.normal.sd)
        return self._on_scale(self._unit_quantiles(scores))

    def _unit_quantiles(self, scores: Floats) -> Floats:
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
        to_edge = np.minimum(share, 1 - share)
        # Move inwards by about one case's weight, as a flat prior would, or by one sd at the edge.
        move = (np.hypot(to_edge / 2, sd) - to_edge / 2) * np.maximum(
            1 - to_edge / (_NEAR_EDGE_SDS * sd), 0
        )
        to_edge = np.minimum(to_edge + move, np.maximum(to_edge, _FURTHEST_MOVE))
        size = np.maximum(to_edge * (1 - to_edge) / sd**2 - 1, _LEAST_SHAPE / to_edge)
        mean = np.where(share < 0.5, to_edge, 1 - to_edge)
        return size * mean, size * (1 - mean)


def normal_scores(covariance: Floats, count: int) -> Floats:
    """Return evenly spread standard normal draws that have a covariance's correlations."""
    sds = np.sqrt(np.abs(np.nan_to_num(np.diag(covariance))))
    values, vectors = np.linalg.eigh(ratio(np.nan_to_num(covariance), np.outer(sds, sds)))
    # The symmetric root is unique, so rounding cannot reshuffle the draws.
    root = (vectors * np.sqrt(np.where(values > 1e-13, values, 0.0))) @ vectors.T
    return _sobol_normals(count, len(sds)) @ root


@lru_cache(maxsize=2)
def _sobol_normals(count: int, columns: int) -> Floats:
    """Mirrored Sobol points with a mean of 0 and, if there are enough, no correlation at all."""
    half = qmc.Sobol(columns, seed=0).random_base2(int(np.ceil(np.log2(count / 2))))[: count // 2]
    half = ndtri(half + 2.0**-31)
    if len(half) > 2 * columns:
        half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half])
