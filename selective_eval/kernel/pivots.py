"""A low-rank basis for a kernel by pivoted Cholesky, and the variance that it misses."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from selective_eval.core import Floats, Ints, ratio
from selective_eval.kernel.blocks import fill_by_blocks
from selective_eval.kernel.kernels import Kernel

_ROUNDS = 4
_MOST_CHECKED = 10_000
_NEW_CANDIDATES = 1000
_MOST_IN_ERROR_ESTIMATE = 50_000
_PAIRS_BUDGET = 60_000_000


@dataclass(frozen=True)
class Basis:
    """Features whose dot products approximate a kernel, and equal it at the pivots."""

    kernel: Kernel
    pivots: Floats
    factor: Floats

    def whiten(self, at_pivots: Floats) -> Floats:
        """Turn kernel values at the pivots (rank by anything) into features."""
        return solve_triangular(self.factor, at_pivots, lower=True, check_finite=False)

    def features(self, points: Floats) -> Floats:
        """Return a row of features for each point."""
        return self.whiten(self.kernel(points, self.pivots).T).T

    def residuals(self, points: Floats) -> Floats:
        """Return the prior variance at each point that the features miss."""

        def variances(rows: slice) -> Floats:
            features = self.features(points[rows])
            return np.einsum("ij,ij->i", features, features)

        kept = fill_by_blocks(np.zeros(len(points)), variances, len(self.pivots))
        # Rounding can overshoot far from the pivots, and that is an error too.
        return np.abs(self.kernel.diagonal(points) - kept)


def spread_sample(size: int, limit: int) -> Ints:
    """Pick at most ``limit`` positions. The seed is fixed, so estimates never depend on one."""
    return np.random.default_rng(0).permutation(size)[:limit]


def distinct_rows(points: Floats) -> tuple[Floats, Ints]:
    """Return the sorted distinct rows, and each row's position among them."""
    order = np.lexsort(points.T[::-1]) if points.shape[1] else np.arange(len(points))
    ordered = points[order]
    is_new = np.r_[True, np.any(ordered[1:] != ordered[:-1], axis=1)]
    positions = np.empty(len(points), dtype=np.int64)
    positions[order] = np.cumsum(is_new) - 1
    return ordered[is_new], positions


def pivoted_basis(
    kernel: Kernel, logged: Floats, targets: Floats, max_rank: int, tolerance: float = 1e-10
) -> Basis:
    """Choose pivots among logged and target points together.

    Pivots from the log alone would give a distant target no variance at all. LAPACK pivots
    within a pool of candidates, and the worst approximated points join the next pool, until
    every residual variance is below ``tolerance`` times the largest prior variance.
    """
    points = np.vstack([logged, targets])
    tolerance *= float(np.max(kernel.diagonal(points)))
    each = max(max_rank, _NEW_CANDIDATES // 2) * 5 // 4
    pool = np.r_[spread_sample(len(logged), each), len(logged) + spread_sample(len(targets), each)]
    basis, chosen = _pivot(kernel, points, pool, max_rank, tolerance)
    if len(chosen) == max_rank or len(pool) == len(points):
        return basis
    checked = _points_to_check(basis, points)
    for _ in range(_ROUNDS):
        residuals = basis.residuals(points[checked])
        poorly_fitted = checked[np.argsort(-residuals)[: np.sum(residuals > tolerance)]]
        if not len(poorly_fitted) or len(chosen) == max_rank:
            break
        others = poorly_fitted[spread_sample(len(poorly_fitted), _NEW_CANDIDATES // 2)]
        pool = np.unique(np.r_[chosen, poorly_fitted[: _NEW_CANDIDATES // 2], others])
        basis, chosen = _pivot(kernel, points, pool, max_rank, tolerance)
    return basis


def _pivot(
    kernel: Kernel, points: Floats, pool: Ints, max_rank: int, tolerance: float
) -> tuple[Basis, Ints]:
    # Pivoting beyond the tolerance leaves slack for the points outside the pool.
    factor, order, rank, _ = dpstrf(kernel(points[pool]), tol=tolerance / 4, lower=1)
    rank = min(max(rank, 1), max_rank)
    chosen = pool[order[:rank] - 1]
    return Basis(kernel, points[chosen], np.asfortranarray(np.tril(factor[:rank, :rank]))), chosen


def _points_to_check(basis: Basis, points: Floats) -> Ints:
    """Pick the points that the first pivots approximate worst, and a random sample of the rest."""
    if len(points) <= _MOST_CHECKED:
        return np.arange(len(points))
    rank = max(len(basis.pivots) // 3, 1)
    coarse = Basis(basis.kernel, basis.pivots[:rank], basis.factor[:rank, :rank].copy())
    outlying = np.argsort(-coarse.residuals(points))[: _MOST_CHECKED // 2]
    return np.union1d(outlying, spread_sample(len(points), _MOST_CHECKED // 2))


def _importance_sample(imbalance: Floats) -> tuple[Ints, Floats]:
    """Sample points by their largest share in any policy's imbalance, and give their chances."""
    if len(imbalance) <= _MOST_IN_ERROR_ESTIMATE:
        return np.arange(len(imbalance)), np.ones(len(imbalance))
    sizes = np.abs(imbalance)
    chances = np.minimum(_MOST_IN_ERROR_ESTIMATE * ratio(sizes, sizes.sum(axis=0)).max(axis=1), 1.0)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
    return (rows, chances[rows]) if len(rows) else (np.zeros(1, int), np.ones(1))


def missed_variance(
    basis: Basis, points: Floats, imbalance: Floats, kept: Floats
) -> tuple[Floats, Floats]:
    """Estimate and bound the error variance that lies outside the basis.

    Parameters
    ----------
    points, imbalance
        Target points with their weights, and logged points with minus theirs; a column a policy.
    kept
        Each policy's variance within the basis, to judge what is negligible.

    Returns
    -------
    covariance, bound
        The estimate sums over pairs within random blocks and scales up, so it is exact for a few
        thousand points. The bound is the Cauchy-Schwarz inequality. Of very many points, both read
        a weighted sample.
    """
    rows, chances = _importance_sample(imbalance)
    points, imbalance = points[rows], imbalance[rows] / chances[:, None]
    residuals = basis.residuals(points)
    bound = (np.sqrt(residuals) @ np.abs(imbalance)) ** 2
    own = imbalance.T @ ((chances * residuals)[:, None] * imbalance)
    if np.all(bound <= 0.05 * kept):
        return own, bound
    size = int(np.clip(_PAIRS_BUDGET // len(points), 200, 3000))
    groups = np.array_split(spread_sample(len(points), len(points)), -(-len(points) // size))
    between = np.zeros_like(own)
    for rows in groups:
        features = basis.features(points[rows])
        missed = basis.kernel(points[rows]) - features @ features.T
        np.fill_diagonal(missed, 0.0)
        between += imbalance[rows].T @ missed @ imbalance[rows]
    values, vectors = np.linalg.eigh(own + len(groups) * between)
    estimate = (vectors * np.maximum(values, 0.0)) @ vectors.T
    shrink = np.sqrt(np.minimum(bound / np.maximum(np.diag(estimate), 1e-300), 1.0))
    return estimate * np.outer(shrink, shrink), bound
