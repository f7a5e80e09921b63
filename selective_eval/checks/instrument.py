"""Do the columns that affect only the decision move it enough to stand in for deciders?"""

import numpy as np
from scipy.special import expit

from selective_eval.checks.leniency import WEAKEST_SPREAD
from selective_eval.core import Check, quoted
from selective_eval.core.arrays import at_effective_size
from selective_eval.core.records import rounded
from selective_eval.core.regression import fit_slopes
from selective_eval.log.clusters import design_effect
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import fixed_sample
from selective_eval.log.plain_terms import plain_terms, side_by_side, unexplained

INSTRUMENT = "instrument-strength"
# Staiger and Stock's (1997) rule of thumb.
_WEAKEST_F = 10.0
_PRIOR_SD = 10.0


def check_instrument(log: DecisionLog) -> Check | None:
    """Test the part of those columns that the others do not explain, in a model of acceptance."""
    names = log.roles.decision_only
    if not names:
        return None
    f, spread = _strength(log)
    details = {
        "f": rounded(f),
        "spread": rounded(spread),
        "needed_f": _WEAKEST_F,
        "needed": WEAKEST_SPREAD,
    }
    found = (
        f"Beyond the other columns, {quoted(names)} moves the chance of acceptance with a standard "
        f"deviation of {100 * spread:.1f} points (F = {f:,.1f})."
    )
    if f < _WEAKEST_F or spread < WEAKEST_SPREAD:
        needed = f"{100 * WEAKEST_SPREAD:g} points and an F of {_WEAKEST_F:g} are needed"
        return Check(
            INSTRUMENT, "warn", f"{found} That is too weak to estimate rho ({needed}).", details
        )
    meaning = (
        "That is enough for --estimate-rho, if it has no bearing on the outcome, which no check "
        "can show."
    )
    return Check(INSTRUMENT, "pass", f"{found} {meaning}", details)


def _strength(log: DecisionLog) -> tuple[float, float]:
    """The Wald statistic per degree of freedom, and the spread in acceptance that they cause."""
    rows = fixed_sample(log)
    rows = rows[log.passed[rows]]
    terms = plain_terms(log, log.known_before, rows)
    own = [terms.pop(name) for name in log.roles.decision_only if name in terms]
    others = side_by_side(len(rows), *terms.values())
    directions, sizes, _ = np.linalg.svd(unexplained(side_by_side(len(rows), *own), others), False)
    new = directions[:, sizes > 1e-6 * np.sqrt(len(rows))] * np.sqrt(len(rows))
    if not (count := new.shape[1]):
        return 0.0, 0.0
    weights, matrix = at_effective_size(log.weights[rows]) / design_effect(log), np.c_[new, others]
    fit = fit_slopes(matrix, log.accepted[rows], weights, _PRIOR_SD)
    slopes = fit.mean[:count]
    wald = slopes @ np.linalg.solve(fit.covariance[:count, :count], slopes)
    moves = expit(matrix @ fit.mean) - expit(others @ fit.mean[count:])
    return float(wald / count), float(np.sqrt(np.average(moves**2, weights=weights)))
