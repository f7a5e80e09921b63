"""Let the policy choose among the cases that the most lenient deciders accepted."""

import numpy as np

from selective_eval.core.arrays import Bools, Floats, ratio, share_above
from selective_eval.core.records import Curve
from selective_eval.log.caseloads import LENIENT_SHARE, Caseloads, caseloads
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.settings import CurveSettings
from selective_eval.policy.ranking import Ranking, checked_rates, without_interval

SMALLEST_CASELOAD = 30


def contraction(log: DecisionLog, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Contract the acceptances of each stratum's most lenient decider. Tied deciders are pooled.

    The curve is empty above their acceptance rate, and with no decider. It has no interval.
    """
    return _contracted(log, risk, checked_rates(rates), share=0.0)


def contraction_pooled(
    log: DecisionLog, risk: Floats, rates: Floats, options: CurveSettings
) -> Curve:
    """As :func:`contraction`, on the lenient deciders who saw a fifth of each stratum's cases."""
    return _contracted(log, risk, checked_rates(rates), share=LENIENT_SHARE)


def _contracted(log: DecisionLog, risk: Floats, rates: Floats, share: float) -> Curve:
    loads = caseloads(log)
    chosen = _most_lenient(loads, share)
    # The chosen deciders stand for their whole stratum.
    scale = np.bincount(loads.stratum, loads.weight) / np.bincount(
        loads.stratum, loads.weight * chosen
    )
    weights = log.weights * log.accepted * (chosen * scale[loads.stratum])[loads.of_case]
    leniency = weights.sum() / log.weights.sum()
    if log.roles.decider is None or leniency == 0:
        return without_interval(np.full(len(rates), np.nan))
    ranking, kept = Ranking(risk, weights), rates / leniency
    # Pending cases take the bad rate of the others that are kept.
    known = ranking.totals(log.labelled, kept)
    bad_rate = ratio(ranking.totals(log.failed, kept), known * (known > 1e-11), np.nan)
    return without_interval(np.where(kept <= 1 + 1e-9, rates * bad_rate, np.nan))


def _most_lenient(loads: Caseloads, share: float) -> Bools:
    """Pass over small caseloads, which look lenient by luck, unless a stratum has no large one."""
    largest = np.zeros(loads.stratum.max() + 1)
    np.maximum.at(largest, loads.stratum, loads.rows)
    eligible = loads.rows >= np.minimum(SMALLEST_CASELOAD, largest / 2)[loads.stratum]
    above, _ = share_above(loads.leniency, loads.weight * eligible, loads.stratum)
    return eligible & ((above == 0) | (above < share))
