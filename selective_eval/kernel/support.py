"""How much of a target lies where the log has no cases. No fitted hyperparameter enters."""

import numpy as np
from scipy.spatial import KDTree

from selective_eval.core import Floats
from selective_eval.kernel.pivots import spread_sample

# Of a target drawn from the log's own distribution, a few percent count as outside by chance.
WARNING_SHARE = 0.1
FAILING_SHARE = 0.5
_QUERIES = 1000
_REFERENCES = 4000


def robust_spread(column: Floats) -> float:
    """Return the standard deviation, unless a few extreme values would flatten all the rest."""
    if not np.ptp(column):
        return 1.0
    low, high = np.quantile(column, [0.05, 0.95], method="nearest")
    return float(min(column.std(), 2 * np.clip(column, low, high).std() if low < high else np.inf))


def separating_direction(logged: Floats, targets: Floats) -> Floats:
    """Return Fisher's direction from the logged points to the targets, shrunk for small samples."""
    pooled = np.vstack([logged - logged.mean(axis=0), targets - targets.mean(axis=0)])
    columns = pooled.shape[1]
    shrinkage = 1e-3 + columns / min(len(logged), len(pooled))
    spread = pooled.T @ pooled / len(pooled) + shrinkage * np.eye(columns)
    return np.linalg.solve(spread, targets.mean(axis=0) - logged.mean(axis=0))


def share_outside(logged: Floats, targets: Floats, weights: Floats) -> float:
    """Return the weighted share of standardised ``targets`` outside the support of ``logged``.

    A target is outside if it is further from the log than 99% of logged points are from their
    nearest neighbour, or beyond every logged point in the direction that best separates the
    two. The second test finds a cut-off rule among many columns, where distances say little.
    """
    if not logged.shape[1]:
        return 0.0
    if len(targets) > _QUERIES:
        drawn = np.random.default_rng(0).choice(len(targets), _QUERIES, p=weights / weights.sum())
        targets, weights = targets[drawn], np.ones(_QUERIES)
    direction = separating_direction(logged, targets)
    beyond = targets @ direction > np.max(logged @ direction) + 1e-9
    return float(np.average(beyond | _isolated(logged, targets), weights=weights))


def _isolated(logged: Floats, targets: Floats) -> np.ndarray:
    # Repeated points would put every neighbour at distance zero.
    distinct = np.unique(logged, axis=0)
    # A tree searches quickly only in a few dimensions.
    limit = _REFERENCES if logged.shape[1] > 6 else len(distinct)
    distinct = distinct[spread_sample(len(distinct), limit)]
    tree = KDTree(distinct)
    gaps = tree.query(distinct[:_QUERIES], k=2)[0][:, 1] if len(distinct) > 1 else np.zeros(1)
    # In a large log the gaps are tiny, and a fraction of a standard deviation is still close.
    return tree.query(targets)[0] > max(np.quantile(gaps, 0.99), 0.25)
