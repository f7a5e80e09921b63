"""Whether a sharp cut-off on one feature made the decisions, though none was declared."""

from typing import Any

import numpy as np

from selective_eval.core import Bools, Check, Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import fixed_sample
from selective_eval.tables.frames import is_categorical

# Cases count as never accepted if their acceptance rate is below this share of the usual one.
RARELY = 0.15
# The cases on each side that show the jump, and the least share of the refused that it explains.
_NEAREST_SHARE, _FEWEST_NEAR, _LEAST_EXPLAINED = 0.02, 30, 0.15
_DENSER_IN_A_HEAP = 10


def cutoff_on(log: DecisionLog, name: str, rows: np.ndarray) -> dict[str, Any]:
    """The roles of the cut-off on one number that best fits some rows' decisions, if it is one."""
    column, accepted = log.cases[name].iloc[rows], log.accepted[rows]
    if is_categorical(column) or column.isna().any() or column.nunique() <= 2:
        return {}
    values, tie = np.unique(column, return_inverse=True)
    surplus = np.cumsum(np.bincount(tie, accepted - accepted.mean()))[:-1]
    place = int(np.argmax(abs(surplus).round(6)))
    is_safer = bool(surplus[place] <= 0)
    cutoff = float(values[place + is_safer])
    return {"old_score": name, "higher_is_safer": (name,) * is_safer, "old_cutoff": cutoff}


def as_flags(cutoff: dict[str, Any]) -> str:
    """What a user would type to declare it."""
    name = cutoff["old_score"]
    direction = f" --higher-is-safer {name}" * bool(cutoff["higher_is_safer"])
    return f"--old-score {name}{direction} --old-cutoff {cutoff['old_cutoff']:.10g}"


def evident_cutoff(log: DecisionLog) -> dict[str, Any]:
    """The roles of the sharp cut-off that declines most cases, if the log has one and no other."""
    if log.roles.has_strategy:
        return {}
    sample, best, most = fixed_sample(log), None, 0
    rows = sample[log.passed[sample]]
    for name in sorted(log.roles.features):
        if cutoff := cutoff_on(log, name, rows):
            sign = -1 if cutoff["higher_is_safer"] else 1
            past = sign * (log.cases[name].to_numpy()[rows] - cutoff["old_cutoff"])
            has_both = log.cases[log.roles.outcome].iloc[rows][past <= 0].nunique() == 2
            if (past > 0).sum() > most and has_both and _is_sharp(past, log.accepted[rows]):
                best, most = name, (past > 0).sum()
    return cutoff_on(log, best, np.flatnonzero(log.passed)) if best else {}


def check_evident_cutoff(cutoff: dict[str, Any]) -> Check:
    """The range allows for it, and the verdict waits until the user has confirmed it."""
    name = cutoff["old_score"]
    message = (
        f"Acceptance stops abruptly where {name!r} passes {cutoff['old_cutoff']:.10g}, so "
        "the cases beyond have no comparable accepted cases. The ranges take that for a "
        f"cut-off. If it was one, add {as_flags(cutoff)}. If {name!r} was recorded after the "
        "decision, remove it."
    )
    return Check("overlap", "fail", message, {"columns": [name], "allowed_for": True})


def is_evident_cutoff(check: Check) -> bool:
    """Whether this check says that the log's cut-off was inferred, and not declared."""
    return check.name == "overlap" and "allowed_for" in check.details


def _is_sharp(past: Floats, accepted: Bools) -> bool:
    """Whether acceptance jumps at the cut-off. Under human judgement it would fall gradually."""
    near, ordered = max(int(_NEAREST_SHARE * len(past)), _FEWEST_NEAR), np.sort(past)
    first = int((past <= 0).sum())
    if min(first, len(past) - first) < near or not _is_continuous(ordered, first, 5 * near):
        return False
    inside = accepted[(past <= 0) & (past >= ordered[first - near])].mean()
    outside = accepted[(past > 0) & (past <= ordered[first + near - 1])].mean()
    return bool(
        inside >= accepted.mean() / 2
        and max(outside, accepted[past > 0].mean()) <= RARELY * inside
        and (past > 0).sum() >= _LEAST_EXPLAINED * (~accepted).sum()
    )


def _is_continuous(ordered: Floats, first: int, count: int) -> bool:
    """Whether values continue across the cut-off. A column filled in later has a gap or a spike."""
    around, gap = ordered[max(first - count, 0) : first + count], ordered[first]
    is_a_count = gap == 1 and (around == around.round()).all()
    inside, outside = gap / 2 - around[0], around[-1] - gap / 2
    has_heap = gap == ordered[-1] or inside > _DENSER_IN_A_HEAP * outside
    return bool((is_a_count or gap <= np.ptp(around) / 2) and not has_heap)
