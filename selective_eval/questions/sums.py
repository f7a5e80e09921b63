"""Weighted sums of outcomes, over groups of cases and along a policy's ranking."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import sparse

from selective_eval.core import Floats, Ints
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import deciders_rate
from selective_eval.policy.policies import Policy
from selective_eval.policy.ranking import acceptance_shares


def usual_rate(log: DecisionLog, policy: Policy, rate: float | None) -> float:
    """The rate asked for, or else the deciders', as nearly as the policy can reach it."""
    return policy.nearest_rate(rate or deciders_rate(log), log.weights)


def picks(log: DecisionLog, policy: Policy | None, rate: float) -> Floats:
    """How much of each case a policy accepts at ``rate``. None stands for the deciders."""
    if policy is None:
        return log.accepted.astype(float)
    rate = policy.nearest_rate(rate, log.weights)
    return without_rounding_error(acceptance_shares(policy.risk, log.weights, [rate])[0])


def without_rounding_error(shares: Floats) -> Floats:
    """Rounding must not put a billionth of a case into a set that is really empty."""
    return np.where(abs(shares - shares.round()) < 1e-7, shares.round(), shares)


def by_group(group: Ints, values: Floats) -> sparse.csc_array:
    """The matrix that sums, for each group, ``values`` times the cases' masses."""
    shape = (int(group.max()) + 1, len(group))
    return sparse.csc_array((values, group.astype(np.int32), _one_each(len(group))), shape=shape)


def along_ranking(risk: Floats, weights: Floats, rates: Floats) -> Callable[[Floats], Floats]:
    """Make a function that sums masses over the acceptances at each rate.

    Cases that no rate separates are first summed into one cell, so the cost does not grow with
    the number of rates.
    """
    tie = np.unique(risk, return_inverse=True)[1]
    edges = np.append(0.0, np.cumsum(np.bincount(tie, weights))) / weights.sum()
    place = np.searchsorted(rates, edges[:-1], "right") + np.searchsorted(rates, edges[1:], "left")
    cell = np.unique(place, return_inverse=True)[1][tie]
    ends = np.append(0.0, np.cumsum(np.bincount(cell, weights))) / weights.sum()
    reached = np.interp(rates, ends, np.arange(len(ends)))
    last = np.minimum(reached.astype(int), len(ends) - 2)
    into_cells = by_group(cell, np.ones(len(cell)))

    def totals(mass: Floats) -> Floats:
        cells = into_cells @ mass
        return np.cumsum(cells, axis=0)[last] - (1 + last - reached)[:, None] * cells[last]

    return totals


def share_of(part: np.ndarray, whole: np.ndarray) -> Floats:
    """Divide, and leave a share of nothing undefined."""
    undefined = np.full(np.broadcast_shapes(np.shape(part), np.shape(whole)), np.nan)
    return np.divide(part, whole, out=undefined, where=np.asarray(whole) > 1e-12)


@lru_cache(maxsize=1)
def _one_each(cases: int) -> np.ndarray:
    """Where each case's column starts. Dozens of matrices share it, to save memory."""
    return np.arange(cases + 1, dtype=np.int32)
