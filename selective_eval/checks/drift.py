"""Whether like cases were decided alike in every period."""

import numpy as np
from scipy.special import chdtrc, expit

from selective_eval.core import Check, group_means, ratio
from selective_eval.core.arrays import at_effective_size
from selective_eval.core.records import FALSE_ALARM_RATE, chance_of, rounded
from selective_eval.core.regression import fit_slopes
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import fixed_sample, knocked_out
from selective_eval.log.periods import PERIOD
from selective_eval.log.plain_terms import plain_terms, side_by_side

_NEGLIGIBLE_DRIFT = 0.03
_MOST_CASES, _PRIOR_SD = 100_000, 5.0


def check_decision_drift(log: DecisionLog) -> Check | None:
    """Compare each period's acceptances with what one rule for all periods predicts.

    The likelier and the less likely half are compared apart, to see a change of rule that leaves
    the overall rate as it was.
    """
    if log.roles.period is None:
        return None
    rows, periods = fixed_sample(log, _MOST_CASES), log.cases[PERIOD].cat
    if len(periods.categories) < 2:
        return Check("decision-drift", "not-testable", "The log has only one period.")
    names = sorted(set(log.known_before) - {PERIOD, log.roles.period})
    terms = side_by_side(len(rows), *plain_terms(log, names, rows).values(), knocked_out(log)[rows])
    weights, accepted = at_effective_size(log.weights[rows]), log.accepted[rows]
    chances = expit(terms @ fit_slopes(terms, accepted, weights, _PRIOR_SD).mean).round(9)
    half, period = chances > np.median(chances), periods.codes.to_numpy(np.int64)[rows]
    # What the rule misses in every period alike is no drift.
    residuals = accepted - chances
    residuals -= group_means(half.astype(np.int64), residuals, weights)[half.astype(np.int64)]
    cell, size = 2 * period + half, 2 * len(periods.categories)
    totals, squares, mass = (
        np.bincount(cell, values, size)
        for values in (weights * residuals, (weights * residuals) ** 2, weights)
    )
    p_value = rounded(chdtrc(size - 2, (totals**2 / (squares + 1)).sum()))
    gaps = ratio(totals.reshape(-1, 2).sum(axis=1), mass.reshape(-1, 2).sum(axis=1)).round(10)
    details = {
        "p_value": p_value,
        "gaps": dict(zip(periods.categories, gaps.tolist(), strict=True)),
    }
    if p_value >= FALSE_ALARM_RATE or abs(ratio(totals, mass)).max() < _NEGLIGIBLE_DRIFT:
        message = f"Like cases were accepted about as often in all {len(gaps)} periods."
        return Check("decision-drift", "pass", message, details)
    loosest, tightest = (periods.categories[place] for place in (gaps.argmax(), gaps.argmin()))
    message = (
        f"The decisions changed over time ({chance_of(p_value)}). Like cases were accepted "
        f"{100 * np.ptp(gaps):.0f} points more often in {loosest!r} than in {tightest!r}. The "
        "verdict compares with a blend of these strategies, so read the latest period's figures, "
        "or evaluate only the periods under today's."
    )
    return Check("decision-drift", "warn", message, details)
