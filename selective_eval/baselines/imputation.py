"""Fill in the unknown outcomes from the known ones: by regression, or by score band."""

import numpy as np

from selective_eval.arrays import Floats
from selective_eval.baselines.groups import group_means
from selective_eval.baselines.options import Options
from selective_eval.baselines.ranking import Ranking, checked_rates, without_interval
from selective_eval.baselines.regressions import failure_chances
from selective_eval.log import DecisionLog
from selective_eval.results.curve import Curve

PARCELS = 10


def imputation(log: DecisionLog, risk: Floats, rates: Floats, options: Options) -> Curve:
    """Keep the known outcomes, and predict the rest by logistic regression on the features."""
    return _completed(log, Ranking(risk, log.weights), rates, failure_chances(log))


def parcelling(log: DecisionLog, risk: Floats, rates: Floats, options: Options) -> Curve:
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
