"""The usual estimates: from the labelled cases alone, by regression, and by score band."""

import numpy as np

from selective_eval.core.arrays import Floats, group_means
from selective_eval.core.caching import once_per_argument
from selective_eval.core.records import Curve
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import linear_design
from selective_eval.methods.settings import CurveSettings
from selective_eval.policy.crossfit import logistic_probabilities
from selective_eval.policy.ranking import Ranking, checked_rates, without_interval

PARCELS = 10


def labelled_only(log: DecisionLog, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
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


def imputation(log: DecisionLog, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Keep the known outcomes, and predict the rest by logistic regression on the features."""
    return _completed(log, Ranking(risk, log.weights), rates, failure_chances(log))


def parcelling(log: DecisionLog, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Let refused cases fail at a multiple of the accepted rate in their score band and stratum.

    A pending case was accepted, so it takes the rate itself. Where a stratum has no outcome in a
    band, the band's rate over all strata is used, and failing that its neighbours'.
    """
    ranking = Ranking(risk, log.weights)
    band = ranking.bands(PARCELS)
    seen = log.weights * (log.labelled & log.accepted)
    if not seen.any():
        return without_interval(np.full(len(checked_rates(rates)), np.nan))
    by_band = group_means(band, log.failed, seen, np.nan)
    known = np.flatnonzero(~np.isnan(by_band))
    parcel = log.stratum * PARCELS + band
    by_parcel = group_means(parcel, log.failed, seen, np.nan)[parcel]
    accepted_rate = np.where(np.isnan(by_parcel), np.interp(band, known, by_band[known]), by_parcel)
    multiple = np.where(log.accepted, 1.0, options.parcelling_factor)
    return _completed(log, ranking, rates, np.minimum(multiple * accepted_rate, 1.0))


def _completed(log: DecisionLog, ranking: Ranking, rates: Floats, guesses: Floats) -> Curve:
    outcomes = np.where(log.labelled, log.failed, guesses)
    return without_interval(ranking.totals(outcomes, checked_rates(rates)))


@once_per_argument
def failure_chances(log: DecisionLog) -> Floats:
    """Each case's chance of failing, fitted on all the labelled cases."""
    matrix = linear_design(log).matrix(linear_design(log).in_outcome)
    return logistic_probabilities(matrix, log.failed, log.weights, log.labelled)
