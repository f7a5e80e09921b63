"""Group each case with its peers, and judge its decider's leniency from other cases only."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from selective_eval.core import Bools, Floats, Ints, group_means, ratio
from selective_eval.log.caseloads import caseloads
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.dispersion import DeciderComparison
from selective_eval.log.known import KnownOutcomes
from selective_eval.policy.ranking import Ranking

GRADES = 41
_MOST_BANDS = 10
_CASES_PER_CELL = 200
_PRIOR_CASES = 10
# Only steers the weights: a wrong guess costs width, never coverage.
_GUESSED_ODDS_RATIO = 3.0


@dataclass(frozen=True, eq=False)
class Peers:
    """Cells of cases with one stratum and score band, which random assignment makes exchangeable.

    Attributes
    ----------
    cell, grade
        Each case's cell, and its decider's leniency on a scale of ``GRADES`` steps, least first.
    residual, grade_per_residual
        A case's weighted residual of being labelled, and how far the case's own grade moves for
        each unit of residual among its decider's other cases.
    band, has_peers
        Each cell's score band, and whether its stratum has several deciders.
    unlabelled
        Shape (cells, grades): the share of cases expected to be unlabelled.
    guessed_bad_rate
        For each cell, a guess at the share of its unlabelled cases that would fail.
    """

    cell: Ints
    grade: Ints
    residual: Floats
    grade_per_residual: Floats
    band: Ints
    has_peers: Bools
    unlabelled: Floats
    guessed_bad_rate: Floats


def find_peers(log: DecisionLog, known: KnownOutcomes, ranking: Ranking) -> Peers | None:
    """Grade the deciders, or return ``None`` if they show no difference in leniency."""
    weights, loads = log.weights * log.weights.sum() / (log.weights @ log.weights), caseloads(log)
    typical_stratum = np.bincount(log.stratum)[log.stratum].mean()
    bands = int(np.clip(typical_stratum // _CASES_PER_CELL, 1, _MOST_BANDS))
    keys, cell = np.unique(log.stratum * bands + ranking.bands(bands), return_inverse=True)
    stratum, band = np.divmod(keys, bands)
    has_peers = np.bincount(loads.stratum)[stratum] > 1
    failed, unknown = known.expected, known.unknown
    labelling = _cell_rates(cell, band, ~unknown, weights)
    unweighted_residual = ~unknown - labelling[cell]
    between_deciders = DeciderComparison(log).dispersion(unweighted_residual).between
    if between_deciders < 1e-6:
        return None
    weights_compared = weights * has_peers[cell]
    information = (labelling * (1 - labelling))[cell]
    prior_precision = (np.average(information, weights=weights_compared) / between_deciders) ** 2
    residual = weights_compared * unweighted_residual
    posterior_variance = 1 / (
        _leave_one_out_sums(log.decider, weights_compared * information) + prior_precision
    )
    leniency = (
        _leave_one_out_sums(log.decider, residual) * posterior_variance
    )  # in log-odds, shrunk towards zero
    step = max(np.ptp(leniency), 1e-6) / (GRADES - 1)
    scale = leniency.min() + step * np.arange(GRADES)
    bad_rate = _cell_rates(cell, band, failed, weights * ~unknown)
    return Peers(
        cell=cell,
        grade=((leniency - scale[0]) / step).round(6).round().astype(np.int64),
        residual=residual,
        grade_per_residual=posterior_variance / step,
        band=band,
        has_peers=has_peers,
        unlabelled=expit(-logit(labelling)[:, None] - scale),
        guessed_bad_rate=expit(logit(bad_rate) + np.log(_GUESSED_ODDS_RATIO)),
    )


def shrunk_rates(means: Floats, cases: Floats, band: Ints) -> Floats:
    """Shrink each cell's rate towards its band's, and keep it away from 0 and 1."""
    in_band = np.bincount(band, cases)
    by_band = (group_means(band, means, cases) * in_band + 0.5) / (in_band + 1)
    return (means * cases + _PRIOR_CASES * by_band[band]) / (cases + _PRIOR_CASES)


def _cell_rates(cell: Ints, band: Ints, values: np.ndarray, weights: Floats) -> Floats:
    cases = np.bincount(cell, weights).astype(float)
    return shrunk_rates(ratio(np.bincount(cell, weights * values), cases), cases, band)


def _leave_one_out_sums(decider: Ints, values: Floats) -> Floats:
    return np.bincount(decider, values)[decider] - values
