"""The usual estimates, for comparison. A censored case counts for its chance of failing."""

import numpy as np

from selective_eval.core import Bools, Curve, Floats, group_means, once_per_argument, ratio
from selective_eval.core.arrays import cases_per_row, sampling_variance, share_above
from selective_eval.log.caseloads import LENIENT_SHARE, Caseloads, caseloads
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import case_fingerprints, linear_design
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods.settings import CurveSettings
from selective_eval.outcomes.stages import Stages
from selective_eval.policy.logistic import cross_fitted
from selective_eval.policy.ranking import Ranking, without_interval

PARCELS = 10
SMALLEST_PROPENSITY = 0.02
_MOST_WITHOUT_OVERLAP = 0.05
_FEWEST_OF_EACH_OUTCOME = 10
SMALLEST_CASELOAD = 30


def labelled_only(stages: Stages, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Apply the bad rate of the policy's labelled acceptances to all its acceptances.

    The bad rate is taken stratum by stratum. A stratum with no labelled acceptance takes the
    overall one, and a rate at which there is none at all is left empty.
    """
    ranking = Ranking(risk, stages.log.weights)
    estimates = [_failure_rate(stages.log, stages.known, ranking.shares(rate)) for rate in rates]
    return without_interval(np.array(estimates))


def _failure_rate(log: DecisionLog, known: KnownOutcomes, shares: Floats) -> float:
    chosen = shares * log.weights
    seen = chosen * ~known.unknown
    if not seen.any():
        return np.nan
    bad_rates = group_means(log.stratum, known.expected, seen, seen @ known.expected / seen.sum())
    return float(np.bincount(log.stratum, chosen) @ bad_rates / log.weights.sum())


def imputation(stages: Stages, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Keep the known outcomes, and predict the rest by logistic regression on the features."""
    return _completed(
        stages.known, Ranking(risk, stages.log.weights), rates, stages.logistic_chances
    )


def parcelling(stages: Stages, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Let refused cases fail at a multiple of the accepted rate in their score band and stratum.

    A pending case was accepted, so it takes the rate itself. Where a stratum has no outcome in a
    band, the band's rate over all strata is used, and failing that its neighbours'.
    """
    log, outcomes = stages.log, stages.known.expected
    ranking = Ranking(risk, log.weights)
    band = ranking.bands(PARCELS)
    seen = log.weights * (~stages.known.unknown & log.accepted)
    if not seen.any():
        return without_interval(np.full(len(rates), np.nan))
    by_band = group_means(band, outcomes, seen, np.nan)
    known = np.flatnonzero(~np.isnan(by_band))
    parcel = log.stratum * PARCELS + band
    by_parcel = group_means(parcel, outcomes, seen, np.nan)[parcel]
    accepted_rate = np.where(np.isnan(by_parcel), np.interp(band, known, by_band[known]), by_parcel)
    multiple = np.where(log.accepted, 1.0, options.parcelling_factor)
    return _completed(stages.known, ranking, rates, np.minimum(multiple * accepted_rate, 1.0))


def _completed(known: KnownOutcomes, ranking: Ranking, rates: Floats, imputed: Floats) -> Curve:
    outcomes = np.where(known.unknown, imputed, known.expected)
    return without_interval(ranking.totals(outcomes, rates))


def doubly_robust(stages: Stages, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Average ``m + labelled * (failed - m) / p`` over the policy's acceptances.

    The chances of failing, ``m``, and of being labelled, ``p``, are cross-fitted. The interval
    holds only if nothing is hidden. It is left empty where the normal approximation is
    unreliable: where over 5% of the acceptances have ``p`` below 0.02, or fewer than ten of them
    are known to have failed or to have succeeded. Every figure is kept within the worst case.
    """
    log, known = stages.log, stages.known
    ranking, (predicted, propensity) = Ranking(risk, log.weights), held_out_chances(stages)
    floored = np.maximum(propensity, SMALLEST_PROPENSITY)
    correction = ~known.unknown * (known.expected - predicted) / floored
    estimate = ranking.totals(predicted + correction, rates)
    errors = [
        _standard_error(stages, ranking.shares(rate), predicted, correction, floored)
        for rate in rates
    ]
    unsupported = ranking.totals(propensity < SMALLEST_PROPENSITY, rates) / rates
    margin = np.where(unsupported > _MOST_WITHOUT_OVERLAP, np.nan, errors) * options.standard_errors
    least, most = (ranking.totals(x, rates) for x in (log.failed, log.failed | ~log.labelled))
    estimate, lower, upper = np.clip([estimate, estimate - margin, estimate + margin], least, most)
    return Curve(estimate, lower, upper, (estimate - lower, upper - estimate))


def _standard_error(
    stages: Stages, shares: Floats, predicted: Floats, correction: Floats, propensity: Floats
) -> float:
    """The error about the log's own failure rate, to which a case sure to be labelled adds none."""
    log = stages.log
    if np.bincount(log.failed, shares * log.labelled, 2).min().round(8) < _FEWEST_OF_EACH_OUTCOME:
        return np.nan
    counts = cases_per_row(log.weights)
    labelling = counts @ ((shares * correction) ** 2 * (1 - propensity)) / counts.sum() ** 2
    influence = shares * (predicted + correction)
    influence -= np.average(influence, weights=counts)
    censoring = stages.known.standard_error(log, shares) ** 2
    return float(np.sqrt(labelling + censoring + sampling_variance(log.weights, influence**2)))


@once_per_argument
def held_out_chances(stages: Stages) -> tuple[Floats, Floats]:
    """Each case's chances of failing and of being labelled, cross-fitted."""
    log, known = stages.log, stages.known
    design, everyone = linear_design(log), log.weights > 0
    failing = cross_fitted(log, design.matrix(design.in_outcome), known.failed, known.share)
    labelling = cross_fitted(log, design.matrix(design.in_decision), ~known.unknown, everyone)
    # Cases that the log cannot tell apart take their folds in row order, yet their scores may
    # differ. Sharing their predictions keeps that order out of the result.
    duplicates = np.unique(case_fingerprints(log), return_inverse=True)[1]
    return (
        group_means(duplicates, failing, log.weights)[duplicates],
        group_means(duplicates, labelling, log.weights)[duplicates],
    )


def contraction(stages: Stages, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Contract the acceptances of each stratum's most lenient decider. Tied deciders are pooled.

    The curve is empty above their acceptance rate, and with no decider. It has no interval.
    """
    return _contracted(stages, risk, rates, share=0.0)


def contraction_pooled(
    stages: Stages, risk: Floats, rates: Floats, options: CurveSettings
) -> Curve:
    """As :func:`contraction`, on the lenient deciders who saw a fifth of each stratum's cases."""
    return _contracted(stages, risk, rates, share=LENIENT_SHARE)


def _contracted(stages: Stages, risk: Floats, rates: Floats, share: float) -> Curve:
    log, loads = stages.log, caseloads(stages.log)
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
    known = ranking.totals(~stages.known.unknown, kept)
    bad_rate = ratio(ranking.totals(stages.known.expected, kept), known * (known > 1e-11), np.nan)
    return without_interval(np.where(kept <= 1 + 1e-9, rates * bad_rate, np.nan))


def _most_lenient(loads: Caseloads, share: float) -> Bools:
    """Pass over small caseloads, which look lenient by chance, unless a stratum has no others."""
    largest = np.zeros(loads.stratum.max() + 1)
    np.maximum.at(largest, loads.stratum, loads.rows)
    eligible = loads.rows >= np.minimum(SMALLEST_CASELOAD, largest / 2)[loads.stratum]
    above, _ = share_above(loads.leniency, loads.weight * eligible, loads.stratum)
    return eligible & ((above == 0) | (above < share))
