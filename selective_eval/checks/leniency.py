"""How lenient the deciders are, and whether they differ enough to reveal what is hidden."""

import numpy as np

from selective_eval.core import Check, group_means, once_per_argument, ratio
from selective_eval.core.arrays import share_above
from selective_eval.core.records import FALSE_ALARM_RATE, Status, chance_of, rounded
from selective_eval.log.caseloads import LENIENT_SHARE, caseloads
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.dispersion import DeciderComparison, Dispersion

# Leniencies spread evenly over 20 points have a standard deviation just below this.
WEAKEST_SPREAD = 0.06
_CANNOT_LEARN = (
    "the hidden confounding cannot be learnt from the data. The ranges allow for deciders who knew "
    "little beyond the log and for those who knew much, so rely on them more than on one figure."
)


def lenient_rate(log: DecisionLog) -> float:
    """The acceptance rate of the lenient deciders who saw a fifth of each stratum's cases.

    Each decider's rate is first shrunk towards the stratum's, so a small caseload cannot look
    lenient by luck. With no decider column this is the overall acceptance rate.
    """
    loads, spread = caseloads(log), _leniency_spread(log)
    compared = loads.weight * loads.has_peers
    squares = np.bincount(loads.decider, loads.total(log.weights**2) * loads.has_peers)
    signal = spread.between**2 * ratio(np.bincount(loads.decider, compared) ** 2, squares)
    noise = max(spread.overall**2 - spread.between**2, 0.0)
    shrunk = (loads.decider_effects * ratio(signal, signal + noise))[loads.decider]
    shrunk -= group_means(loads.stratum, shrunk, loads.weight)[loads.stratum]
    above, tied = share_above(shrunk, loads.weight, loads.stratum)
    lenient = loads.weight * np.clip(ratio(LENIENT_SHARE - above, tied), 0, 1)
    return rounded(np.average(np.clip(loads.usual_leniency + shrunk, 0, 1), weights=lenient))


@once_per_argument
def check_leniency_spread(log: DecisionLog) -> Check:
    """Check that acceptance rates truly differ between the deciders of a stratum."""
    if log.roles.decider is None:
        message = f"The log does not say who decided each case, so {_CANNOT_LEARN}"
        remedy = "If a column does, name it with --decider."
        return Check("leniency-spread", "not-testable", f"{message} {remedy}")
    spread, lenient = _leniency_spread(log), lenient_rate(log)
    overall = np.average(log.accepted, weights=log.weights)
    found = (
        "Net of chance, the acceptance rates of deciders in the same stratum have a standard "
        f"deviation of {100 * spread.between:.1f} points. The most lenient fifth accept "
        f"{lenient:.1%} of cases, against {overall:.1%} overall."
    )
    status: Status = "fail"
    if not DeciderComparison(log).possible:
        message = (
            "No decider has both two cases and a colleague in the same stratum, so "
            f"{_CANNOT_LEARN} Check --decider, or use coarser --strata."
        )
    elif spread.between < WEAKEST_SPREAD:
        message = (
            f"{found} That is too weak ({100 * WEAKEST_SPREAD:g} points are needed), so "
            f"{_CANNOT_LEARN}"
        )
    elif spread.p_value >= FALSE_ALARM_RATE:
        message = (
            f"{found} With so few cases that may still be chance ({chance_of(spread.p_value)}), "
            f"so {_CANNOT_LEARN}"
        )
    else:
        status, message = "pass", f"{found} That is enough to learn about the hidden confounding."
    details = {
        "spread": spread.between,
        "needed": WEAKEST_SPREAD,
        "p_value": spread.p_value,
        "acceptance_rate": overall,
        "lenient_rate": lenient,
    }
    return Check("leniency-spread", status, message, {k: rounded(v) for k, v in details.items()})


@once_per_argument
def _leniency_spread(log: DecisionLog) -> Dispersion:
    return DeciderComparison(log).dispersion(log.accepted)
