"""The checks on a log that need neither a policy nor a fit."""

from dataclasses import replace

import numpy as np

from selective_eval.checks.balance import check_balance
from selective_eval.checks.drift import check_decision_drift
from selective_eval.checks.entries import (
    check_always_refused,
    check_repeated_ids,
    check_suspect_codes,
)
from selective_eval.checks.follow_up import check_follow_up, check_not_taken_up, check_pending
from selective_eval.checks.instrument import check_instrument
from selective_eval.checks.leakage import check_leakage
from selective_eval.checks.leniency import check_leniency_spread
from selective_eval.checks.sampling import check_clusters, check_weights
from selective_eval.checks.slope import check_leniency_slope
from selective_eval.checks.trial import check_proxy, check_trial
from selective_eval.checks.verdict import ASSIGNMENT_CHECKS
from selective_eval.core import Check
from selective_eval.core.records import failed_names
from selective_eval.log.clusters import clusters
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import knocked_out
from selective_eval.log.known import KnownOutcomes
from selective_eval.outcomes.stages import Stages

_LARGE_SHARE_LEFT_OUT = 0.05


def design_checks(log: DecisionLog, known: KnownOutcomes) -> list[Check]:
    """Run ``leniency-spread``, ``balance``, ``leniency-slope`` and ``leakage``, in that order."""
    on_decisions = check_leniency_spread(log), check_balance(log)
    return [*on_decisions, check_leniency_slope(log, known), check_leakage(log, known)]


def log_checks(stages: Stages) -> tuple[Check, ...]:
    """Every check that needs no model of the refused."""
    log, known = stages.log, stages.known
    gaps = (
        _rows_left_out(log),
        check_repeated_ids(log),
        check_suspect_codes(log),
        check_always_refused(log),
        check_pending(log, known),
        check_not_taken_up(log),
        check_follow_up(log, known),
        _missing_when_refused(log),
        check_clusters(log.roles.cluster, clusters(log)) if log.roles.cluster else None,
        check_weights(log.roles.weight, log.weights),
        check_trial(log),
        check_proxy(stages),
        check_instrument(log),
        check_decision_drift(log),
    )
    checks = {check.name: check for check in (*design_checks(log, known), *gaps) if check}
    spread, trial = checks["leniency-spread"], checks.get("trial")
    if trial and trial.status == "pass" and spread.status in ("fail", "not-testable"):
        message = "Deciders cannot show the hidden confounding in this log, but the trial does."
        checks[spread.name] = replace(spread, status="not-testable", message=message)
    if "repeated-ids" in failed_names(checks.values()):
        message = "Repeated cases would pass for real differences. Mend the repeated ids first."
        checks |= {name: Check(name, "not-testable", message) for name in ASSIGNMENT_CHECKS}
    return tuple(checks.values())


def _rows_left_out(log: DecisionLog) -> Check | None:
    share = 1 - len(log) / log.ledger.rows_read
    if share < _LARGE_SHARE_LEFT_OUT:
        return None
    message = f"{share:.0%} of the rows were left out. Every figure describes the others alone."
    return Check("rows-left-out", "warn", message, dict(log.ledger.left_out))


def _missing_when_refused(log: DecisionLog) -> Check | None:
    # No policy needs a knocked-out case's values, and --unscored settles a gap in a score.
    names = set(log.known_before) - (set(log.roles.carried) - set(log.roles.modelled))
    gaps = {name: log.cases[name].isna().to_numpy() & ~knocked_out(log) for name in sorted(names)}
    counts = {n: int(gap.sum()) for n, gap in gaps.items() if not np.any(gap & log.accepted)}
    counts = {name: count for name, count in counts.items() if count}
    if not counts:
        return None
    listed = ", ".join(f"{name!r} ({count:,} cases)" for name, count in counts.items())
    message = (
        f"Missing only for refused cases: {listed}. No outcome shows what such a gap means for "
        "risk, and it may have been left by the refusal itself. Fill it in or drop the feature."
    )
    return Check("missing-when-refused", "warn", message, counts)
