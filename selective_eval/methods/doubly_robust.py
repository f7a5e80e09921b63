"""Imputation, corrected by its own errors weighted by the chance of being labelled."""

import numpy as np

from selective_eval.core.arrays import Floats, cases_per_row, group_means, sampling_variance
from selective_eval.core.caching import once_per_argument
from selective_eval.core.records import Curve
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import case_fingerprints, linear_design
from selective_eval.methods.settings import CurveSettings
from selective_eval.policy.crossfit import cross_fitted
from selective_eval.policy.ranking import Ranking, checked_rates

SMALLEST_PROPENSITY = 0.02
_MOST_WITHOUT_OVERLAP = 0.05
_FEWEST_OF_EACH_OUTCOME = 10


def doubly_robust(log: DecisionLog, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Average ``m + labelled * (failed - m) / p`` over the policy's acceptances.

    The chances of failing, ``m``, and of being labelled, ``p``, are cross-fitted. The interval
    holds only if nothing is hidden. It is left empty where the normal approximation has nothing
    to stand on: where over 5% of the acceptances have ``p`` below 0.02, or fewer than ten of them
    are known to have failed or to have succeeded. Every figure is kept within the worst case.
    """
    ranking, rates = Ranking(risk, log.weights), checked_rates(rates)
    predicted, propensity = held_out_chances(log)
    floored = np.maximum(propensity, SMALLEST_PROPENSITY)
    correction = log.labelled * (log.failed - predicted) / floored
    estimate = ranking.totals(predicted + correction, rates)
    errors = [
        _standard_error(log, ranking.shares(rate), predicted, correction, floored) for rate in rates
    ]
    unsupported = ranking.totals(propensity < SMALLEST_PROPENSITY, rates) / rates
    margin = np.where(unsupported > _MOST_WITHOUT_OVERLAP, np.nan, errors) * options.standard_errors
    least, most = (ranking.totals(x, rates) for x in (log.failed, log.failed | ~log.labelled))
    return Curve(*np.clip([estimate, estimate - margin, estimate + margin], least, most))


def _standard_error(
    log: DecisionLog, shares: Floats, predicted: Floats, correction: Floats, propensity: Floats
) -> float:
    """The error about the log's own failure rate, to which a case sure to be labelled adds none."""
    if np.bincount(log.failed, shares * log.labelled, 2).min().round(8) < _FEWEST_OF_EACH_OUTCOME:
        return np.nan
    counts = cases_per_row(log.weights)
    labelling = counts @ ((shares * correction) ** 2 * (1 - propensity)) / counts.sum() ** 2
    influence = shares * (predicted + correction)
    influence -= np.average(influence, weights=counts)
    return float(np.sqrt(labelling + sampling_variance(log.weights, influence**2)))


@once_per_argument
def held_out_chances(log: DecisionLog) -> tuple[Floats, Floats]:
    """Each case's chances of failing and of being labelled, cross-fitted."""
    design, everyone = linear_design(log), log.weights > 0
    failing = cross_fitted(log, design.matrix(design.in_outcome), log.failed, log.labelled)
    labelling = cross_fitted(log, design.matrix(design.in_decision), log.labelled, everyone)
    # Cases that the log cannot tell apart take their folds in row order, yet their scores may
    # differ. Sharing their predictions keeps that order out of the result.
    twins = np.unique(case_fingerprints(log), return_inverse=True)[1]
    return (
        group_means(twins, failing, log.weights)[twins],
        group_means(twins, labelling, log.weights)[twins],
    )
