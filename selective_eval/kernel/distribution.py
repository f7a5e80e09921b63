"""The reward's whole distribution under each policy, and comparisons of two distributions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from selective_eval.core import Floats
from selective_eval.kernel.first_stage import FirstStage, Smoothed, is_event
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.kernels import RBF
from selective_eval.kernel.posterior import FEW_VALUES, UNIT, Posterior, edges_of

_GRID_POINTS = 41
_BAND_DRAWS = 4000
_ROWS_PER_VALUE_IF_COARSE = 5
# Rows times functions that are regressed at once. Each takes about 80 bytes.
_MOST_CELLS = 12_000_000


class Ranges(NamedTuple):
    """Statistics of the reward under each policy.

    ``ends`` is (policy, statistic, [value, lower, upper]), and ``covariances`` is (statistic,
    policy, policy). Those are of the errors up to a scale, so only their correlations count.
    """

    ends: Floats
    covariances: Floats

    def difference(self, policy: int, baseline: int) -> Floats:
        """Subtract two policies' statistics, keeping each interval's skew (the MOVER method)."""
        ours, theirs, spread = self.ends[policy], self.ends[baseline], self.covariances
        sizes = np.sqrt(np.abs(spread[:, policy, policy] * spread[:, baseline, baseline]))
        correlation = np.clip(spread[:, policy, baseline] / np.maximum(sizes, 1e-300), -1, 1)[
            :, None
        ]
        a, b = np.abs(ours[:, 1:] - ours[:, :1]), np.abs(theirs[:, :0:-1] - theirs[:, :1])
        half_width = np.sqrt((a - b) ** 2 + 2 * (1 - correlation) * a * b)
        return (ours - theirs)[:, :1] + np.c_[np.zeros(len(half_width)), half_width * [-1, 1]]


def reward_grid(rewards: Floats) -> Floats:
    """Return the reward's values if they are few, or else an even grid over nearly all of them."""
    values = np.unique(rewards)
    if len(values) <= _GRID_POINTS:
        return values
    low, high = np.quantile(rewards, [0.005, 0.995])
    if low == high:
        low, high = values[0], values[-1]
    return np.linspace(low, high, _GRID_POINTS)


def each_policy(stage: FirstStage, smoothed: Smoothed, policies: int) -> list[Gaussian]:
    """Return the posterior of the functions' means under each of the first ``policies``."""
    return [stage.by_function(smoothed, row) for row in np.eye(policies, len(stage.targets.sizes))]


def cdf(stage: FirstStage, rewards: Floats, grid: Floats, policies: int, level: float) -> Floats:
    """Return the CDF and its pointwise band, as (policy, grid, [value, lower, upper])."""
    parts = []
    for cuts in np.array_split(grid, min(len(grid), 1 + len(grid) * len(rewards) // _MOST_CELLS)):
        below = (rewards[:, None] <= cuts).astype(float)
        posteriors = each_policy(stage, stage.smooth(below), policies)
        parts.append([Posterior(each, UNIT).ends(level) for each in posteriors])
    curves = np.hstack(parts)
    curves[:, grid >= edges_of(rewards)[1]] = 1.0
    # Weights can be negative. Sorting restores a CDF and never takes it further from the truth.
    return np.sort(curves, axis=1)


def kernel_features(stage: FirstStage, rewards: Floats, grid: Floats, length: float) -> Smoothed:
    """Regress ``k(t, reward)`` for each ``t`` of the grid. Their means are the embedding."""
    return stage.smooth(RBF(length)(rewards, grid))


@dataclass(frozen=True)
class Witness:
    """The difference of two embeddings, with a band that holds at all grid points at once.

    ``tail_probability`` is the posterior mass outside the narrowest such band that still
    contains zero everywhere.
    """

    mean: Floats
    lower: Floats
    upper: Floats
    tail_probability: float


def witness(stage: FirstStage, features: Smoothed, contrast: Floats, level: float) -> Witness:
    """Compare two counterfactual distributions. ``contrast`` has 1 and -1 at their policies."""
    posterior = stage.by_function(features, contrast)
    # Where the posterior is all but certain, rounding must not count as evidence.
    sd = np.maximum(posterior.sd, max(1e-3 * posterior.sd.max(), 1e-8))
    largest = np.max(np.abs(posterior.draws(_BAND_DRAWS) - posterior.mean) / sd, axis=1)
    half_width = np.quantile(largest, level) * sd
    observed = np.max(np.abs(posterior.mean) / sd)
    tail = (1 + np.sum(largest >= observed - 1e-3)) / (1 + _BAND_DRAWS)
    return Witness(
        posterior.mean, posterior.mean - half_width, posterior.mean + half_width, float(tail)
    )


def means(stage: FirstStage, values: Floats, policies: int, level: float) -> Ranges:
    """Return the mean of each column of ``values``."""
    smoothed, each = stage.smooth(values), np.eye(len(stage.targets.sizes), policies)
    found = [stage.expect(smoothed, each, np.full(policies, k)) for k in range(values.shape[1])]
    edges = [UNIT if is_event(column) else edges_of(column) for column in values.T]
    ends = np.stack([Posterior(*own).ends(level) for own in zip(found, edges, strict=True)], axis=1)
    return Ranges(ends, np.array([own.covariance for own in found]))


def quantiles(
    stage: FirstStage, rewards: Floats, shares: Floats, policies: int, level: float
) -> Ranges:
    """Return the quantile at each share, by inverting the CDF's band.

    An end that lies beyond every logged reward is NaN, and so is the value if both do.
    """
    values, curves = _weighted_cdfs(stage, rewards, policies)
    points = np.array([_invert(values, curve, shares) for curve in curves])
    # At an atom, the CDF on either side of the step can move the quantile.
    sides = np.hstack([points, np.nextafter(points, -np.inf)])
    below = _means_by_policy(
        stage, (rewards[:, None] <= sides.ravel()).astype(float), sides.shape[1]
    )
    half_width = ndtri((1 + level) / 2) * below.sd.reshape(policies, 2, -1).max(axis=1)
    ends = shares - half_width, shares + half_width
    found = [
        np.array([_invert(values, curve, own) for curve, own in zip(curves, end, strict=True)])
        for end in ends
    ]
    if len(values) > FEW_VALUES:
        found[0][ends[0] <= 0], found[1][ends[1] >= 1] = np.nan, np.nan
        points[np.isnan(found).all(axis=0)] = np.nan
    covariances = _covariances_by_statistic(below, policies)[: len(shares)]
    if len(values) < len(rewards) / _ROWS_PER_VALUE_IF_COARSE:
        # Quantiles of a coarse reward jump, so a shared error need not cancel.
        covariances = covariances * np.eye(policies)
    return Ranges(np.stack([points, *found], axis=-1), covariances)


def tail_means(
    stage: FirstStage, rewards: Floats, tail: float, policies: int, level: float
) -> Ranges:
    """Return the CVaR of the lowest tail, and of the highest.

    The mean of the lowest share ``α`` is the maximum over ``q`` of ``q - E(q - R)₊ / α``, so to
    first order the error in the quantile ``q`` does not matter.
    """
    values, curves = _weighted_cdfs(stage, rewards, policies)
    cuts = np.concatenate([_invert(values, curve, np.array([tail, 1 - tail])) for curve in curves])
    signs, unit = np.tile([-1.0, 1.0], policies), rewards.std()
    excess = _means_by_policy(stage, np.maximum(signs * (rewards[:, None] - cuts), 0.0) / unit, 2)
    ends = cuts[:, None] + signs[:, None] * _skewed_interval(excess, level) * unit / tail
    table = np.c_[ends[:, 0], np.sort(ends[:, 1:], axis=1)].reshape(policies, 2, 3)
    return Ranges(np.clip(table, *edges_of(rewards)), _covariances_by_statistic(excess, policies))


def _skewed_interval(excess: Gaussian, level: float) -> Floats:
    """Return (value, lower, upper), letting the variance grow with the mean as Wilson's does.

    A sample that misses the far tail understates both the mean excess and its variance.
    """
    mean = np.maximum(excess.mean, 0.0)
    growth = (ndtri((1 + level) / 2) * excess.sd) ** 2 / np.maximum(mean, excess.sd + 1e-300)
    middle, half_width = mean + growth / 2, np.sqrt(growth * mean + growth**2 / 4)
    return np.c_[mean, middle - half_width, middle + half_width]


def _means_by_policy(stage: FirstStage, values: Floats, each: int) -> Gaussian:
    """Average each policy's own block of ``each`` consecutive columns under that policy."""
    columns = np.arange(values.shape[1])
    contrasts = np.eye(len(stage.targets.sizes))[:, columns // each]
    return stage.expect(stage.smooth(values), contrasts, columns)


def _covariances_by_statistic(found: Gaussian, policies: int) -> Floats:
    """Take from the result of `_means_by_policy` each statistic's covariance across policies."""
    each = len(found.mean) // policies
    return np.einsum("asbs->sab", found.covariance.reshape(policies, each, policies, each))


def _weighted_cdfs(stage: FirstStage, rewards: Floats, policies: int) -> tuple[Floats, Floats]:
    values, positions = np.unique(rewards, return_inverse=True)
    masses = [np.bincount(positions, weights) for weights in stage.average.weights.T[:policies]]
    return values, np.sort(np.cumsum(masses, axis=1), axis=1)


def _invert(values: Floats, curve: Floats, shares: Floats) -> Floats:
    return values[np.minimum(np.searchsorted(curve, shares - 1e-12), len(values) - 1)]
