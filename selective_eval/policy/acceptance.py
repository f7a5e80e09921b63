"""Which cases a policy accepts at a given acceptance rate."""

from collections.abc import Sequence

import numpy as np

from selective_eval.arrays import Floats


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
    """Failures among a policy's acceptances, over all cases. ``failed`` may be probabilities."""
    return (failed * weights) @ shares.T / weights.sum()
