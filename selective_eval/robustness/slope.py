"""Whether failures rise with leniency at a slope that random assignment allows.

If deciders see like cases and rank them alike, each further acceptance adds between none and one
failure. Their failures per case then lie on one curve in leniency, with slopes from 0 to 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import chdtrc, ndtr

from selective_eval.arrays import Floats, Ints
from selective_eval.baselines.caseloads import caseloads
from selective_eval.baselines.groups import group_means, ratio
from selective_eval.log import DecisionLog
from selective_eval.results.check import Check
from selective_eval.robustness.findings import FALSE_ALARM_RATE, chance_of, rounded

# Deciders differ in skill. Allow that to move the log-odds of their bad rates by this much.
SKILL_ALLOWANCE = 0.15
_SEGMENTS = 10
_FEWEST_OUTCOMES = 10


@dataclass(frozen=True, eq=False)
class _Records:
    """For each caseload with peers, what its accepted cases with a known outcome came to."""

    stratum: Ints
    decider: Ints
    weight: Floats
    leniency: Floats
    known: Floats
    rows_known: Floats
    bad_rate: Floats
    failure_weight: Floats
    success_weight: Floats

    def variance(self, bad_rate: Floats) -> Floats:
        """The variance of the weighted count of failures, if ``bad_rate`` is the truth."""
        row_weight = (1 - bad_rate) * self.failure_weight + bad_rate * self.success_weight
        return self.known * bad_rate * (1 - bad_rate) * row_weight


def check_leniency_slope(log: DecisionLog) -> Check:
    """Test the overall slope, and the deciders' scatter about the best possible curve."""
    records = _records(log)
    if records is None:
        message = (
            "Failures cannot be compared across leniency, because too few outcomes come from "
            "deciders who share a stratum. The check needs --decider."
        )
        return Check("leniency-slope", "not-testable", message)
    fitted = _possible_bad_rates(records)
    # A fitted rate of 0 or 1 would claim that chance plays no part.
    outcomes = np.bincount(records.stratum, records.rows_known)[records.stratum] / _SEGMENTS
    overall = np.average(records.bad_rate, weights=records.known)
    steadied = np.clip((fitted * outcomes + overall) / (outcomes + 1), 1e-6, 1 - 1e-6)
    slope, slope_p = _overall_slope(records, steadied)
    scatter, scatter_p = _scatter(records, fitted, steadied)
    p_value = min(2 * min(slope_p, scatter_p), 1.0)
    details = {
        "slope": None if slope is None else rounded(slope),
        "scatter": rounded(scatter),
        "slope_p_value": rounded(slope_p),
        "scatter_p_value": rounded(scatter_p),
        "p_value": rounded(p_value),
    }
    found = (
        "The deciders accept equal shares of their cases."
        if slope is None
        else f"Across deciders, 100 more acceptances go with {100 * slope:.0f} more bad outcomes, "
        "where 0 to 100 are possible."
    )
    if p_value >= FALSE_ALARM_RATE:
        message = f"{found} Their results differ no more than leniency, skill and chance explain."
        return Check("leniency-slope", "pass", message, details)
    if scatter_p <= slope_p:
        found += (
            f" Their results scatter {scatter:.1f} times as widely as leniency, chance and modest "
            "differences in skill explain."
        )
    message = (
        f"{found} This is beyond chance ({chance_of(p_value)}). Either they saw different kinds "
        "of case, or they differ greatly in skill or affect outcomes themselves, so distrust "
        "estimates that compare deciders. Add to --strata whatever routes cases to them."
    )
    return Check("leniency-slope", "fail", message, details)


def _records(log: DecisionLog) -> _Records | None:
    loads, weights = caseloads(log), log.weights / log.weights.mean()
    seen = log.accepted & log.labelled
    rows_known = loads.total(seen)
    kept = rows_known > 0
    kept &= np.bincount(loads.stratum, kept)[loads.stratum] > 1
    if rows_known[kept].sum() < _FEWEST_OUTCOMES:
        return None

    def typical_weight(rows: np.ndarray) -> Floats:
        overall = float(ratio(weights**2 @ rows, weights @ rows, 1.0))
        return group_means(loads.of_case, weights, weights * rows, overall)[kept]

    return _Records(
        stratum=np.unique(loads.stratum[kept], return_inverse=True)[1],
        decider=np.unique(loads.decider[kept], return_inverse=True)[1],
        weight=loads.total(weights)[kept],
        leniency=loads.leniency[kept],
        known=loads.total(weights * seen)[kept],
        rows_known=rows_known[kept],
        bad_rate=group_means(loads.of_case, log.failed, weights * seen)[kept],
        failure_weight=typical_weight(seen & log.failed),
        success_weight=typical_weight(seen & ~log.failed),
    )


def _possible_bad_rates(records: _Records) -> Floats:
    """Fit each stratum's closest curve through the origin whose slopes lie between 0 and 1."""
    fitted = np.empty(len(records.known))
    starts = np.arange(_SEGMENTS) / _SEGMENTS
    for rows in np.split(np.arange(len(fitted)), np.flatnonzero(np.diff(records.stratum)) + 1):
        leniency, root = records.leniency[rows, None], np.sqrt(records.known[rows])
        segments = np.clip(leniency - starts, 0, 1 / _SEGMENTS) / leniency
        # The faint pull to a straight line makes the solution unique.
        pull = 1e-3 * np.eye(_SEGMENTS)
        straight = np.average(records.bad_rate[rows], weights=root**2)
        slopes = lsq_linear(
            np.vstack([segments * root[:, None], pull]),
            np.append(records.bad_rate[rows] * root, pull.diagonal() * straight),
            bounds=(0, 1),
            method="bvls",
            tol=1e-14,
        ).x
        fitted[rows] = segments @ slopes
    return fitted


def _by_decider(records: _Records, bad_rate: Floats, factor: Floats) -> Floats:
    """The variance of each decider's sum of ``factor`` times failures, from chance and skill."""
    chance = np.bincount(records.decider, factor**2 * records.variance(bad_rate))
    skill = np.bincount(records.decider, factor * records.known * bad_rate * (1 - bad_rate))
    return chance + (SKILL_ALLOWANCE * skill) ** 2


def _overall_slope(records: _Records, bad_rate: Floats) -> tuple[float | None, float]:
    """Regress failures per case on leniency within strata, and test that it lies in [0, 1]."""
    usual = group_means(records.stratum, records.leniency, records.weight)
    lever = records.weight * (records.leniency - usual[records.stratum])
    if np.abs(lever / records.weight).max() < 1e-9:
        return None, 1.0
    factor = lever * records.leniency / (lever @ records.leniency)
    slope = factor @ records.bad_rate
    error = np.sqrt(_by_decider(records, bad_rate, factor / records.known).sum())
    return float(slope), float(ndtr(min(slope, 1 - slope) / error))


def _scatter(records: _Records, fitted: Floats, bad_rate: Floats) -> tuple[float, float]:
    """Compare the deciders' departures from the curve with a chi-square of the same variance."""
    surplus = np.bincount(records.decider, records.known * (records.bad_rate - fitted))
    variance = _by_decider(records, bad_rate, np.ones(len(fitted)))
    statistic, deciders = (surplus**2 / variance).sum(), len(variance)
    # Counts of rare outcomes have heavier tails than a normal's.
    heavy = np.maximum(1 / (bad_rate * (1 - bad_rate)) - 6, 0) / records.rows_known
    kurtosis = np.bincount(records.decider, heavy * records.variance(bad_rate) ** 2) / variance**2
    scale = 1 + kurtosis.mean() / 2
    return float(np.sqrt(statistic / deciders)), float(chdtrc(deciders / scale, statistic / scale))
