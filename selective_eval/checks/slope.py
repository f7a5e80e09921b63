"""Whether failures rise with leniency at a slope that random assignment allows.

If deciders see like cases and rank them alike, each further acceptance adds between none and one
failure. Their failures per case then lie on one curve in leniency, with slopes from 0 to 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import chdtrc, ndtr

from selective_eval.checks.leniency import check_leniency_spread
from selective_eval.checks.skill import beyond_any_skill, saw_the_same_cases, skill_may_differ
from selective_eval.core import Bools, Check, Floats, Ints, group_means, ratio
from selective_eval.core.records import chance_of, rounded
from selective_eval.log.caseloads import caseloads
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.known import KnownOutcomes

# Looser than the other checks' limits, as nothing else can see a stratum that was never recorded.
SCATTER_ALARM_RATE = 0.02
SLOPE_ALARM_RATE = 0.005
# Deciders differ in skill. Allow that to move the log-odds of their bad rates by this much.
SKILL_ALLOWANCE = 0.2
# Among thousands of deciders, a smaller excess could be the error of the approximations alone.
NEGLIGIBLE_SCATTER = 1.1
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

    def slope_weights(self, weights: Floats) -> Floats:
        """The factors that turn any values into their slope on leniency within strata."""
        usual = group_means(self.stratum, self.leniency, weights)[self.stratum]
        centred = (self.leniency - usual).round(12)
        return ratio(weights * centred, weights @ centred**2)

    def shrunk(self, bad_rate: Floats) -> Floats:
        """Keep fitted rates off 0 and 1, which would claim that chance plays no part."""
        outcomes = np.bincount(self.stratum, self.rows_known)[self.stratum] / _SEGMENTS
        overall = (self.rows_known @ self.bad_rate + 0.5) / (self.rows_known.sum() + 1)
        return (bad_rate * outcomes + overall) / (outcomes + 1)

    def variance(self, bad_rate: Floats) -> Floats:
        """The variance of the count of failures about a curve that passes through ``bad_rate``.

        Leniency is itself measured with error, which counts where the bad rate changes with it.
        """
        drift = self.slope_weights(self.known) @ self.bad_rate * self.leniency
        drift = np.clip(drift, -bad_rate, 1 - bad_rate)
        centre = bad_rate + drift * (1 - self.leniency)
        return self.known * (
            bad_rate * (1 - centre) ** 2 * self.failure_weight
            + (1 - bad_rate) * centre**2 * self.success_weight
            + self.leniency * (1 - self.leniency) * drift**2 * self.refusal_weight
        )


def check_leniency_slope(log: DecisionLog, known: KnownOutcomes) -> Check:
    """Test the overall slope, and the deciders' scatter about the closest possible curve."""
    records = track_records(log, known)
    if records is None:
        message = (
            "Outcomes cannot be compared across leniency, because too few outcomes come from "
            "deciders who share a stratum. The check needs --decider."
        )
        return Check("leniency-slope", "not-testable", message)
    rough = records.shrunk(closest_possible(records, records.known)[0])
    fitted, leverage = closest_possible(records, records.known**2 / records.variance(rough))
    slope, slope_p = _overall_slope(records, records.shrunk(fitted))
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
    elif check_leniency_spread(log).status == "pass":
        message = f"{found} Their results are in keeping with leniency, skill and chance."
        return Check("leniency-slope", "pass", message, details)
    else:
        message = "The deciders differ too little in leniency to show how outcomes change with it."
        return Check("leniency-slope", "not-testable", message, details | {"slope": None})
    if log.roles.random_assignment or saw_the_same_cases(log):
        why = (
            "Assignment is declared random" if log.roles.random_assignment else "Their cases match"
        )
        meaning = f"{why}, so the deciders differ in skill, which cfbi-flexible allows for."
        return Check("leniency-slope", "warn", f"{found} {meaning}", details)
    remedy = (
        "Add to --strata whatever routes cases to them. If cases were dealt at random by design, "
        "say so with --random-assignment."
    )
    if skill_may_differ(log) and not beyond_any_skill(log, known):
        meaning = "Unequal skill could explain that, and so could unlike cases."
        return Check("leniency-slope", "warn", f"{found} {meaning} {remedy}", details)
    meaning = (
        "Either some are far less skilled than their use of the features shows, or they saw "
        "different kinds of case, or they affect outcomes. So no range compares the deciders."
    )
    return Check("leniency-slope", "fail", f"{found} {meaning} {remedy}", details)


def _decider_variances(records: TrackRecords, bad_rate: Floats, factor: Floats) -> Floats:
    """The variance of each decider's sum of ``factor`` times failures, from chance and skill.

    The allowance for skill takes hold only in caseloads large enough for skill to show.
    """
    chance = np.bincount(records.decider, factor**2 * records.variance(bad_rate))
    skill = np.bincount(records.decider, factor * records.known * bad_rate * (1 - bad_rate))
    return np.maximum(chance, chance / 2 + (SKILL_ALLOWANCE * skill) ** 2)


def _overall_slope(records: TrackRecords, bad_rate: Floats) -> tuple[float | None, float]:
    """Regress failures per case on leniency within strata, and test that it lies in [0, 1]."""
    factor = records.slope_weights(records.weight) * records.leniency
    if not factor.any():
        return None, 1.0
    slope = factor @ records.bad_rate
    error = np.sqrt(_decider_variances(records, bad_rate, factor / records.known).sum())
    return float(slope), float(ndtr(min(slope, 1 - slope) / error))


def _scatter(records: TrackRecords, fitted: Floats, leverage: Floats) -> tuple[float, float]:
    """Refer the deciders' departures from the curve to a chi-square, less the fitted slopes."""
    decider, bad_rate = records.decider, records.shrunk(fitted)
    chance = records.variance(bad_rate)
    df = (np.bincount(decider, chance * (1 - leverage)) / np.bincount(decider, chance)).sum()
    if df < 0.5:
        return 0.0, 1.0
    residuals = np.bincount(decider, records.known * (records.bad_rate - fitted))
    variance = _decider_variances(records, bad_rate, np.ones(len(fitted)))
    statistic = (residuals**2 / variance).sum()
    # Counts of rare outcomes have heavier tails than a normal's.
    excess_kurtosis = np.maximum(1 / (bad_rate * (1 - bad_rate)) - 6, 0) / records.rows_known
    scale = 1 + np.mean(np.bincount(decider, excess_kurtosis * chance**2) / variance**2) / 2
    return float(np.sqrt(statistic / df)), float(chdtrc(df / scale, statistic / scale))


def track_records(log: DecisionLog, known: KnownOutcomes) -> TrackRecords | None:
    """Summarise the caseloads, or return ``None`` if too few outcomes can be compared."""
    loads, weights = caseloads(log), log.weights / log.weights.mean()
    seen = log.accepted * known.share
    rows_known = loads.total(seen)
    kept = rows_known > 0
    kept &= np.bincount(loads.stratum, kept)[loads.stratum] > 1
    if rows_known[kept].sum() < _FEWEST_OUTCOMES:
        return None

    def typical_weight(rows: Floats | Bools) -> Floats:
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
        bad_rate=group_means(loads.of_case, known.failed, weights * seen)[kept],
        failure_weight=typical_weight(seen * known.failed),
        success_weight=typical_weight(seen * ~known.failed),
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
    # A small ridge penalty towards a slope of one half makes the solution unique.
    ridge = 1e-3 * np.eye(_SEGMENTS)
    matrix = np.vstack([segments * root[:, None], ridge])
    target = np.append(bad_rate * root, ridge.diagonal() / 2)
    slopes = lsq_linear(matrix, target, (0, 1), method="bvls", tol=1e-14, max_iter=200).x
    basis = np.linalg.qr(matrix[:, np.abs(slopes - 0.5) < 0.5 - 1e-9])[0]
    return np.array([segments @ slopes, (basis[: len(root)] ** 2).sum(axis=1)])
