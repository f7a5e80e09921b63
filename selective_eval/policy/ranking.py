"""A policy's order of the cases, read at one acceptance rate at a time to keep memory linear."""

from collections.abc import Sequence

import numpy as np

from selective_eval.core import Curve, Floats, Ints, ratio


class Ranking:
    """Cases from the least risky to the most. Tied cases share the last places equally."""

    def __init__(self, risk: Floats, weights: Floats) -> None:
        self._tie = np.unique(risk, return_inverse=True)[1]
        self._mass = weights / weights.sum()
        self._size = np.bincount(self._tie, self._mass)
        self._edges = np.append(0.0, np.cumsum(self._size))

    def shares(self, rate: float) -> Floats:
        """How much of each case the policy accepts at ``rate``, from 0 to 1."""
        # Rounding error in the running total must not let in a sliver of the next case.
        places = np.where(rate - self._edges[:-1] < 1e-11, 0.0, rate - self._edges[:-1])
        return np.minimum(ratio(places, self._size), 1.0)[self._tie]

    def totals(self, values: np.ndarray, rates: Floats) -> Floats:
        """At each rate, the sum of ``values`` among those accepted, as a mean over all cases."""
        running = np.cumsum(np.bincount(self._tie, self._mass * values))
        return np.interp(rates, self._edges, np.append(0.0, running))

    def bands(self, count: int) -> Ints:
        """Number ``count`` bands of about equal weight, which never split a tie."""
        middle = (self._edges[:-1] + self._size / 2) * count
        return np.minimum(middle.round(8).astype(np.int64), count - 1)[self._tie]


def without_interval(estimate: Floats) -> Curve:
    """The curve of a method that has no interval."""
    return Curve(estimate, np.full(len(estimate), np.nan), np.full(len(estimate), np.nan))


def acceptance_shares(risk: Floats, weights: Floats, rates: Sequence[float] | Floats) -> Floats:
    """Accept the least risky share of the cases, at each rate.

    Returns
    -------
    ndarray of shape (rates, cases)
        1 for accepted and 0 for refused. Cases tied at the cut-off share the last places
        equally, so the order of the rows never matters.
    """
    _, tie = np.unique(risk, return_inverse=True)
    size = np.bincount(tie, weights)
    safer = np.cumsum(size) - size
    places = np.asarray(rates, dtype=float)[:, None] * size.sum()
    return np.clip((places - safer) / size, 0.0, 1.0)[:, tie]


def failure_rates(shares: Floats, failed: np.ndarray, weights: Floats) -> Floats:
    """Accepted failures as a share of all cases. ``failed`` may be probabilities."""
    return (failed * weights) @ shares.T / weights.sum()
