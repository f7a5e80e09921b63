"""What each decider's accepted cases came to, and the closest curve that is possible."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from selective_eval.core.arrays import Bools, Floats, Ints, group_means, ratio
from selective_eval.log.caseloads import caseloads
from selective_eval.log.decision_log import DecisionLog

_SEGMENTS = 10
_FEWEST_OUTCOMES = 10
_LEAST_LENIENCY = 0.001


@dataclass(frozen=True, eq=False)
class TrackRecords:
    """One entry for each caseload that has a known outcome and a peer with one, by stratum.

    Attributes
    ----------
    leniency
        The stratum's acceptance rate plus the decider's effect over all strata. A caseload's own
        rate would say nothing of a decider who has one case in each of many strata.
    weight, known, rows_known
        The weight of the caseload, that of its accepted cases with an outcome, and their number.
    failure_weight, success_weight, refusal_weight
        The typical sampling weight of each kind of row.
    """

    stratum: Ints
    decider: Ints
    weight: Floats
    leniency: Floats
    known: Floats
    rows_known: Floats
    bad_rate: Floats
    failure_weight: Floats
    success_weight: Floats
    refusal_weight: Floats

    def lever(self, weights: Floats) -> Floats:
        """The factors that turn any values into their slope on leniency within strata."""
        usual = group_means(self.stratum, self.leniency, weights)[self.stratum]
        centred = (self.leniency - usual).round(12)
        return ratio(weights * centred, weights @ centred**2)

    def steadied(self, bad_rate: Floats) -> Floats:
        """Keep fitted rates off 0 and 1, which would claim that chance plays no part."""
        outcomes = np.bincount(self.stratum, self.rows_known)[self.stratum] / _SEGMENTS
        overall = (self.rows_known @ self.bad_rate + 0.5) / (self.rows_known.sum() + 1)
        return (bad_rate * outcomes + overall) / (outcomes + 1)

    def variance(self, bad_rate: Floats) -> Floats:
        """The variance of the count of failures about a curve that passes through ``bad_rate``.

        Leniency is itself measured with error, which counts where the bad rate changes with it.
        """
        drift = self.lever(self.known) @ self.bad_rate * self.leniency
        drift = np.clip(drift, -bad_rate, 1 - bad_rate)
        centre = bad_rate + drift * (1 - self.leniency)
        return self.known * (
            bad_rate * (1 - centre) ** 2 * self.failure_weight
            + (1 - bad_rate) * centre**2 * self.success_weight
            + self.leniency * (1 - self.leniency) * drift**2 * self.refusal_weight
        )


def track_records(log: DecisionLog) -> TrackRecords | None:
    """Summarise the caseloads, or return ``None`` if too few outcomes can be compared."""
    loads, weights = caseloads(log), log.weights / log.weights.mean()
    seen = log.accepted & log.labelled
    rows_known = loads.total(seen)
    kept = rows_known > 0
    kept &= np.bincount(loads.stratum, kept)[loads.stratum] > 1
    if rows_known[kept].sum() < _FEWEST_OUTCOMES:
        return None

    def typical_weight(rows: Bools) -> Floats:
        overall = float(ratio(weights**2 @ rows, weights @ rows, 1.0))
        return group_means(loads.of_case, weights, weights * rows, overall)[kept]

    leniency = loads.usual_leniency + loads.decider_effects[loads.decider]
    return TrackRecords(
        stratum=np.unique(loads.stratum[kept], return_inverse=True)[1],
        decider=np.unique(loads.decider[kept], return_inverse=True)[1],
        weight=loads.total(weights)[kept],
        leniency=np.clip(leniency[kept], _LEAST_LENIENCY, 1.0),
        known=loads.total(weights * seen)[kept],
        rows_known=rows_known[kept],
        bad_rate=group_means(loads.of_case, log.failed, weights * seen)[kept],
        failure_weight=typical_weight(seen & log.failed),
        success_weight=typical_weight(seen & ~log.failed),
        refusal_weight=typical_weight(~log.accepted),
    )


def closest_possible(records: TrackRecords, precision: Floats) -> tuple[Floats, Floats]:
    """Fit, in each stratum, failures per case as a curve through the origin with slopes in [0, 1].

    Returns
    -------
    The bad rates on the curve, and each caseload's leverage on the slopes that are not at a limit.
    """
    strata = np.split(np.arange(len(precision)), np.flatnonzero(np.diff(records.stratum)) + 1)
    precision = precision / precision.mean()
    fits = [_fit(records.leniency[s], records.bad_rate[s], precision[s]) for s in strata]
    fitted, leverage = np.concatenate(fits, axis=1)
    return fitted, leverage


def _fit(leniency: Floats, bad_rate: Floats, precision: Floats) -> Floats:
    starts, root = np.arange(_SEGMENTS) / _SEGMENTS, np.sqrt(precision)
    segments = np.clip(leniency[:, None] - starts, 0, 1 / _SEGMENTS) / leniency[:, None]
    # A faint pull towards a slope of one half makes the solution unique.
    pull = 1e-3 * np.eye(_SEGMENTS)
    matrix = np.vstack([segments * root[:, None], pull])
    target = np.append(bad_rate * root, pull.diagonal() / 2)
    slopes = lsq_linear(matrix, target, (0, 1), method="bvls", tol=1e-14, max_iter=200).x
    basis = np.linalg.qr(matrix[:, np.abs(slopes - 0.5) < 0.5 - 1e-9])[0]
    return np.array([segments @ slopes, (basis[: len(root)] ** 2).sum(axis=1)])
