"""Whether the accepted cases were followed for long enough."""

from selective_eval.core import Check
from selective_eval.core.records import Status as CheckStatus
from selective_eval.core.records import rounded
from selective_eval.log.decision_log import DecisionLog, Status
from selective_eval.log.derived import unfollowed
from selective_eval.log.known import KnownOutcomes, had_the_event

_LARGE_PENDING_SHARE = 0.1
# How many cases, and what share of them, must have been followed to the horizon.
_FEWEST_MATURE, _FEW_MATURE, _SMALL_MATURE_SHARE = 20, 100, 0.1


def check_pending(log: DecisionLog, known: KnownOutcomes) -> Check | None:
    """Size the bias from accepted cases that have neither an outcome nor an age."""
    failed, pending = known.expected, known.unknown & log.accepted & ~unfollowed(log)
    weights = log.weights * (log.accepted & (log.status != Status.NEVER_BEGAN) & ~unfollowed(log))
    share, count = rounded(weights @ pending / weights.sum()), int((weights * pending > 0).sum())
    if not count:
        return None
    least = float(weights @ failed / weights.sum())
    among_known = least / (1 - share) if share < 1 else 1.0
    remedy = (
        "Give their times." if log.roles.horizon else "Give --duration or dates, with --horizon."
    )
    message = (
        f"{count:,} accepted cases ({share:.0%}) have no outcome yet in {log.roles.outcome!r}. Of "
        f"those with one, {among_known:.1%} failed. Failures are usually known first, so that can "
        f"be too high, by up to {100 * (among_known - least):.1f} points: today's bad rate is "
        f"{least:.1%} if no pending case fails. The models' ranges allow for that, and are wide. "
        f"{remedy} If a blank means success, fill it in."
    )
    details = {"pending": count, "share": share}
    details |= {"bad_rate_among_known": rounded(among_known), "least_bad_rate": rounded(least)}
    return Check(
        "pending-outcomes", "fail" if share >= _LARGE_PENDING_SHARE else "warn", message, details
    )


def check_not_taken_up(log: DecisionLog) -> Check | None:
    """Say how the accepted cases that never began are counted."""
    rows = (log.status == Status.NEVER_BEGAN) & log.accepted
    if not rows.any():
        return None
    share = rounded(log.weights @ rows / (log.weights @ log.accepted))
    message = (
        f"{rows.sum():,} accepted cases ({share:.0%}) were never taken up. Every figure is as if "
        "all accepted cases began: the models' ranges allow these to be safer or riskier than "
        "like cases that did, and the bounds assume nothing."
    )
    details = {"cases": int(rows.sum()), "share": share}
    return Check(
        "not-taken-up", "warn" if share >= _LARGE_PENDING_SHARE else "pass", message, details
    )


def check_follow_up(log: DecisionLog, known: KnownOutcomes) -> Check | None:
    """Judge whether the older cases can speak for the open ones."""
    is_open = log.censored
    if log.roles.horizon is None:
        return None
    late = {"late_entrants": int(unfollowed(log).sum())} if unfollowed(log).any() else {}
    status: CheckStatus = "warn" if late and log.roles.entry is None else "pass"
    if not is_open.any():
        found = (
            f"{_late_entry(log)}Every {'other ' * bool(late)}case with a time has a known outcome."
        )
        return Check("follow-up", status, found, {"open": 0} | late)
    mature, chances = int((log.age == 1).sum()), known.expected[is_open]
    later = log.weights[is_open] @ (1 - chances if log.roles.wanted else chances)
    to_come = rounded(later / (later + log.weights @ had_the_event(log)))
    details = {"open": int(is_open.sum()), "mature": mature, "failures_to_come": to_come} | late
    found = (
        f"{_late_entry(log)}{is_open.sum():,} cases are still open, and {mature:,} have reached "
        f"the horizon. By the older cases' timing, {to_come:.0%} of the {log.roles.event}s are yet "
        "to come."
    )
    if mature < _FEW_MATURE or mature < _SMALL_MATURE_SHARE * is_open.sum():
        message = f"{found} That rests on few cases. A shorter --horizon would be surer."
        return Check("follow-up", "fail" if mature < _FEWEST_MATURE else "warn", message, details)
    return Check("follow-up", status, found, details)


def _late_entry(log: DecisionLog) -> str:
    if not (count := unfollowed(log).sum()):
        return ""
    message = (
        f"{count:,} cases began before the log would have shown their {log.roles.event}s. They are "
        "here only because they lasted, so their outcomes are set aside and estimated. "
    )
    return message + (log.roles.entry is None) * (
        f"That is inferred from the date of the first {log.roles.event}. Give the true dates with "
        "--entry, or the start as --entry if none is missing. "
    )
