"""Weigh the bounds, the model and the checks into one verdict, weakest assumption first."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from selective_eval.checks.sensitivity import crossing
from selective_eval.core import Check, Verdict
from selective_eval.core.records import Finding, failed_for
from selective_eval.methods.registry import ROBUST_RANGE, SWEPT, WORST_CASE, Method

ASSIGNMENT_CHECKS = ("balance", "leniency-slope")
_MODEL_CHECKS = ("convergence", "range-agreement", "score-information")
_Ruling = tuple[Finding, str, str]


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of one policy at the incumbent's acceptance rate.

    Attributes
    ----------
    incumbent
        Bounds on the incumbent's failure rate, which differ only while outcomes are pending.
    worst_case, robust_range
        Bounds on the policy's. None where the robust range does not apply.
    converged
        Whether the headline model did. Another model's trouble does not touch the verdict.
    failure_rate, difference
        The headline model's mean and interval, alone and less the incumbent's.
    sweep
        This policy's rows of the sensitivity table.
    """

    policy: str
    incumbent: tuple[float, float]
    worst_case: tuple[float, float]
    robust_range: tuple[float, float] | None
    headline: Method | None
    identified: bool
    converged: bool
    failure_rate: tuple[float, ...] | None
    difference: tuple[float, ...] | None
    sweep: pd.DataFrame


def reach_verdict(evidence: Evidence, checks: Sequence[Check]) -> Verdict:
    """Say "better" only on evidence that needs no model of what the deciders saw."""
    failed = failed_for(checks, evidence.policy)
    if evidence.converged:
        failed = [name for name in failed if name != "convergence"]
    certain = _from_worst_case(evidence)
    # A leak flatters a policy whatever the bounds say, but cannot excuse a bad one.
    ruling = (
        (certain if certain and certain[0] == "worse" else None)
        or _blocked(failed, ("leakage",))
        or certain
        or _blocked(failed, ASSIGNMENT_CHECKS)
        or _from_robust_range(evidence)
        or _blocked(failed, _MODEL_CHECKS)
        or _from_model(evidence)
    )
    break_even = crossing(evidence.sweep, "difference") or (None, None)
    return Verdict(
        evidence.policy, *ruling, evidence.failure_rate, evidence.difference, *break_even
    )


def _blocked(failed: list[str], relevant: tuple[str, ...]) -> _Ruling | None:
    names = [name.replace("-", " ") for name in relevant if name in failed]
    if not names:
        return None
    subject = f"The {' and '.join(names)} {'checks' if len(names) > 1 else 'check'}"
    return "not-established", "checks", f"{subject} failed, so the figures cannot settle it."


def _side(bounds: tuple[float, float] | None, incumbent: tuple[float, float]) -> Finding | None:
    # The margin keeps rounding from deciding between equals.
    if bounds is not None and bounds[1] < incumbent[0] - 1e-9:
        return "better"
    if bounds is not None and bounds[0] > incumbent[1] + 1e-9:
        return "worse"
    return None


def _from_worst_case(evidence: Evidence) -> _Ruling | None:
    side = _side(evidence.worst_case, evidence.incumbent)
    reason = "For the cases in the log, this holds however the unknown outcomes would have gone."
    return (side, WORST_CASE.name, reason) if side else None


def _from_robust_range(evidence: Evidence) -> _Ruling | None:
    side = _side(evidence.robust_range, evidence.incumbent)
    reason = "This needs no model, only that cases reached deciders at random within strata."
    return (side, ROBUST_RANGE.name, reason) if side else None


def _from_model(evidence: Evidence) -> _Ruling:
    method = evidence.headline
    if method is None or evidence.difference is None:
        reason = "The bounds allow either answer, and no model ran."
        return "not-established", WORST_CASE.name, reason
    model = method.name
    if method is SWEPT and not evidence.identified:
        return _from_sweep(evidence.sweep)
    if method.needs_identification and not evidence.identified:
        reason = f"This log cannot identify {model}. Run {SWEPT.name} instead."
        return "not-established", model, reason
    assumption = (
        "deciders knew nothing beyond the recorded features"
        if method.nothing_hidden
        else f"the {model} model is right about the cases that even lenient deciders refuse"
    )
    _, lower, upper = evidence.difference
    if upper < 0:
        return "better-under-assumption", model, f"It is better only if {assumption}."
    if lower > 0:
        return "worse", model, f"It is worse if {assumption}."
    return "not-established", model, "The range allows both a better and a worse result."


def _from_sweep(sweep: pd.DataFrame) -> _Ruling:
    model, first, last = SWEPT.name, sweep.iloc[0], sweep.iloc[-1]
    span = f"a hidden correlation from {first['rho']:g} to {last['rho']:g}"
    if (sweep["difference_lower"] > 0).all():
        return "worse", model, f"It is worse under every assumption tried: {span}."
    if not first["difference_upper"] < 0:
        reason = f"It is not clearly better even at a hidden correlation of {first['rho']:g}."
        return "not-established", model, reason
    rho, ratio = crossing(sweep, "difference_upper") or (last["rho"], last["risk_ratio"])
    reason = (
        f"It is clearly better only if refused cases are at most {ratio:.2f} times as likely to "
        f"turn out badly as accepted cases that look the same (a hidden correlation of "
        f"{rho:.2f}). This log cannot say whether they are."
    )
    return "better-under-assumption", model, reason
