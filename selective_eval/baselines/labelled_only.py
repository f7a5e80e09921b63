"""Score a policy on the cases whose outcome is known, as if they stood for the rest."""

import numpy as np

from selective_eval.arrays import Floats
from selective_eval.baselines.groups import group_means
from selective_eval.baselines.options import Options
from selective_eval.baselines.ranking import Ranking, checked_rates, without_interval
from selective_eval.log import DecisionLog
from selective_eval.results.curve import Curve


def labelled_only(log: DecisionLog, risk: Floats, rates: Floats, options: Options) -> Curve:
    """Apply the bad rate of the policy's labelled acceptances to all its acceptances.

    The bad rate is taken stratum by stratum. A stratum with no labelled acceptance takes the
    overall one, and a rate at which there is none at all is left empty.
    """
    ranking = Ranking(risk, log.weights)
    estimates = [_failure_rate(log, ranking.shares(rate)) for rate in checked_rates(rates)]
    return without_interval(np.array(estimates))


def _failure_rate(log: DecisionLog, shares: Floats) -> float:
    chosen = shares * log.weights
    seen = chosen * log.labelled
    if not seen.any():
        return np.nan
    bad_rates = group_means(log.stratum, log.failed, seen, seen @ log.failed / seen.sum())
    return float(np.bincount(log.stratum, chosen) @ bad_rates / log.weights.sum())
