"""The array types that the numerics pass around, and weighted sums within groups."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float | Floats = 0.0) -> Floats:
    """Divide, giving ``otherwise`` where there is nothing to divide by."""
    filled = np.full(np.broadcast(top, bottom).shape, otherwise, dtype=float)
    return np.divide(top, bottom, out=filled, where=bottom > 0)


def group_means(
    group: Ints, values: np.ndarray, weights: Floats, otherwise: float | Floats = 0.0
) -> Floats:
    """Each group's weighted mean, or ``otherwise`` for a group with no weight."""
    return ratio(np.bincount(group, weights * values), np.bincount(group, weights), otherwise)


def share_above(values: Floats, weights: Floats, group: Ints) -> tuple[Floats, Floats]:
    """For each item, the share of its group's weight with a higher value, and with the same."""
    rank = np.unique(-values.round(10), return_inverse=True)[1]
    keys, tie = np.unique(group * len(rank) + rank, return_inverse=True)
    tie_group = keys // len(rank)
    size = ratio(np.bincount(tie, weights), np.bincount(group, weights)[tie_group])
    before = np.cumsum(size) - size
    before -= before[np.searchsorted(tie_group, tie_group)]
    return before.round(10)[tie], size[tie]


def cases_per_row(weights: Floats) -> Floats:
    """Rescale sampling weights, taking the lightest rows to have been kept for certain."""
    return weights / weights.min()


def at_effective_size(weights: Floats) -> Floats:
    """Rescale weights so that they sum to Kish's effective number of cases."""
    return weights * weights.sum() / (weights @ weights)


def effective_counts(group: Ints, weights: Floats) -> Floats:
    """Kish's effective number of cases in each group."""
    return ratio(np.bincount(group, weights) ** 2, np.bincount(group, weights**2))


def are_heavy(weights: Floats) -> Bools:
    """Mark the sampling weights that are far above the usual, and over 2% of the total."""
    return weights > max(0.02 * weights.sum(), 10 * np.median(weights))


def variance_inflation(clusters: Ints, scores: Floats) -> float:
    """How many times the variance of a sum of centred scores exceeds that of independent ones."""
    return max(1.0, (np.bincount(clusters, scores) ** 2).sum() / max(scores @ scores, 1e-300))


def sampling_variance(weights: Floats, squared_influence: Floats) -> float:
    """The variance that keeping only a sample of the rows adds to a mean over all cases."""
    counts = cases_per_row(weights)
    return float((counts * (counts - 1)) @ squared_influence / counts.sum() ** 2)
