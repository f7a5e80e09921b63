"""Whether failures rise with leniency at a slope that random assignment allows.

If deciders see like cases and rank them alike, each further acceptance adds between none and one
failure. Their failures per case then lie on one curve in leniency, with slopes from 0 to 1.
"""

import numpy as np
from scipy.special import chdtrc, ndtr

from selective_eval.checks.findings import chance_of, rounded
from selective_eval.checks.track_records import TrackRecords, closest_possible, track_records
from selective_eval.core.arrays import Floats
from selective_eval.core.records import Check
from selective_eval.log.decision_log import DecisionLog

# Looser than the other checks' limits, as nothing else can see a stratum that was never recorded.
SCATTER_ALARM_RATE = 0.02
SLOPE_ALARM_RATE = 0.005
# Deciders differ in skill. Allow that to move the log-odds of their bad rates by this much.
SKILL_ALLOWANCE = 0.2
# Among thousands of deciders, a smaller excess could be the error of the approximations alone.
NEGLIGIBLE_SCATTER = 1.1


def check_leniency_slope(log: DecisionLog) -> Check:
    """Test the overall slope, and the deciders' scatter about the closest possible curve."""
    records = track_records(log)
    if records is None:
        message = (
            "Outcomes cannot be compared across leniency, because too few outcomes come from "
            "deciders who share a stratum. The check needs --decider."
        )
        return Check("leniency-slope", "not-testable", message)
    rough = records.steadied(closest_possible(records, records.known)[0])
    fitted, leverage = closest_possible(records, records.known**2 / records.variance(rough))
    slope, slope_p = _overall_slope(records, records.steadied(fitted))
    scatter, scatter_p = _scatter(records, fitted, leverage)
    details = {
        "slope": None if slope is None else rounded(slope),
        "slope_p_value": rounded(slope_p),
        "scatter": rounded(scatter),
        "scatter_p_value": rounded(scatter_p),
    }
    found = (
        "The deciders accept equal shares of their cases."
        if slope is None
        else f"Across deciders, 100 more acceptances change the number of bad outcomes by "
        f"{round(100 * slope):+d}, where 0 to +100 is possible."
    )
    if slope_p < SLOPE_ALARM_RATE:
        found += f" That is beyond chance ({chance_of(slope_p)})."
    elif scatter_p < SCATTER_ALARM_RATE and scatter > NEGLIGIBLE_SCATTER:
        found += (
            f" Their results scatter {scatter:.1f} times as widely as leniency, chance and modest "
            f"differences in skill explain ({chance_of(scatter_p)})."
        )
    else:
        message = f"{found} Their results are in keeping with leniency, skill and chance."
        return Check("leniency-slope", "pass", message, details)
    message = (
        f"{found} Either they saw different kinds of case, or they differ greatly in skill or "
        "affect outcomes themselves, so distrust estimates that compare deciders. Add to --strata "
        "whatever routes cases to them."
    )
    return Check("leniency-slope", "fail", message, details)


def _decider_variances(records: TrackRecords, bad_rate: Floats, factor: Floats) -> Floats:
    """The variance of each decider's sum of ``factor`` times failures, from chance and skill.

    The allowance for skill takes hold only in caseloads large enough for skill to show.
    """
    chance = np.bincount(records.decider, factor**2 * records.variance(bad_rate))
    skill = np.bincount(records.decider, factor * records.known * bad_rate * (1 - bad_rate))
    return np.maximum(chance, chance / 2 + (SKILL_ALLOWANCE * skill) ** 2)


def _overall_slope(records: TrackRecords, bad_rate: Floats) -> tuple[float | None, float]:
    """Regress failures per case on leniency within strata, and test that it lies in [0, 1]."""
    factor = records.lever(records.weight) * records.leniency
    if not factor.any():
        return None, 1.0
    slope = factor @ records.bad_rate
    error = np.sqrt(_decider_variances(records, bad_rate, factor / records.known).sum())
    return float(slope), float(ndtr(min(slope, 1 - slope) / error))


def _scatter(records: TrackRecords, fitted: Floats, leverage: Floats) -> tuple[float, float]:
    """Refer the deciders' departures from the curve to a chi-square, less the slopes it spent."""
    decider, bad_rate = records.decider, records.steadied(fitted)
    chance = records.variance(bad_rate)
    freedom = (np.bincount(decider, chance * (1 - leverage)) / np.bincount(decider, chance)).sum()
    if freedom < 0.5:
        return 0.0, 1.0
    surplus = np.bincount(decider, records.known * (records.bad_rate - fitted))
    variance = _decider_variances(records, bad_rate, np.ones(len(fitted)))
    statistic = (surplus**2 / variance).sum()
    # Counts of rare outcomes have heavier tails than a normal's.
    heavy = np.maximum(1 / (bad_rate * (1 - bad_rate)) - 6, 0) / records.rows_known
    scale = 1 + np.mean(np.bincount(decider, heavy * chance**2) / variance**2) / 2
    return float(np.sqrt(statistic / freedom)), float(chdtrc(freedom / scale, statistic / scale))
