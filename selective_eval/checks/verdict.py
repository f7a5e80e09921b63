"""Weigh the bounds, the model and the checks into one verdict, weakest assumption first."""

from collections.abc import Sequence
from dataclasses import dataclass

from selective_eval.checks.sensitivity import Assumption
from selective_eval.core import Check, quoted
from selective_eval.core.records import Finding, Vocabulary, failed_for, unsettled_by
from selective_eval.methods.registry import ROBUST_RANGE, SWEPT, WORST_CASE, Method

ASSIGNMENT_CHECKS = ("balance", "leniency-slope")
_FLATTERING_CHECKS = (
    *("leakage", "in-sample", "few-clusters"),
    *("follow-up", "repeated-ids", "weights"),
)
_MODEL_CHECKS = (
    *("convergence", "range-agreement", "score-information", "overlap"),
    *("pending-outcomes", "trial", "stated-assumption"),
)
BLOCKING_CHECKS = (*_FLATTERING_CHECKS, *ASSIGNMENT_CHECKS, *_MODEL_CHECKS)
# A policy that fails one of these has figures that mean nothing.
DISQUALIFYING = {"leakage", "in-sample", "score-information"}
Ruling = tuple[Finding, str, str]
Range = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of one policy against its baseline, among new cases.

    Attributes
    ----------
    worst_case, robust_range, by_model
        Ranges that lie below 0 if the policy is better, and above it if worse. None where a
        method does not apply.
    converged
        Whether the headline model did. Another model's trouble does not touch the verdict.
    assumption
        What the model's range assumes of the refused cases, where the log cannot show it.
    instruments
        The columns whose having no bearing on the outcome is all that identifies the model.
    """

    policy: str
    baseline: str
    equal_volume: bool
    worst_case: Range
    robust_range: Range | None
    by_model: Range | None
    headline: Method | None
    identified: bool
    converged: bool
    assumption: Assumption | None
    words: Vocabulary
    has_open_cases: bool = False
    instruments: tuple[str, ...] = ()


def rule_on(evidence: Evidence, checks: Sequence[Check]) -> Ruling:
    """Give the finding, its basis and the reason. "Better" needs no model of the refused cases."""
    failed = failed_for(checks, evidence.policy, evidence.baseline)
    if evidence.converged:
        failed = [name for name in failed if name != "convergence"]
    certain = _from_worst_case(evidence)
    # A leak flatters a policy whatever the bounds say, but cannot excuse a bad one. The baseline
    # may be the one that is flattered.
    flattered = set(failed_for(checks, evidence.baseline)) & {*_FLATTERING_CHECKS} - {"leakage"}
    return (
        (certain if certain and certain[0] == "worse" and not flattered else None)
        or _blocked(failed, _FLATTERING_CHECKS)
        or certain
        or _blocked(failed, ASSIGNMENT_CHECKS)
        or _from_robust_range(evidence)
        or _blocked(failed, _MODEL_CHECKS)
        or _from_model(evidence)
    )


def among_many(alone: Ruling, strictly: Ruling, contenders: int) -> Ruling:
    """Let "better" stand only if it also does with the margin for the best of many."""
    if strictly[0].startswith("better"):
        return strictly
    reason = (
        f"It would count as better if it had been tried alone. Among {contenders:,} comparisons, "
        "one could lead by this much by chance. Try it alone on other cases."
    )
    return "not-established", alone[1], reason


def _blocked(failed: list[str], relevant: tuple[str, ...]) -> Ruling | None:
    names = [name for name in relevant if name in failed]
    if not names:
        return None
    return "not-established", "checks", unsettled_by(names)


def _side(bounds: Range | None) -> Finding | None:
    """The margin keeps rounding from deciding between equals."""
    if bounds is not None and bounds[1] < -1e-9:
        return "better"
    if bounds is not None and bounds[0] > 1e-9:
        return "worse"
    return None


def _from_worst_case(evidence: Evidence) -> Ruling | None:
    side = _side(evidence.worst_case)
    reason = "This is beyond chance, however the unknown outcomes would have gone."
    return (side, WORST_CASE.name, reason + _if_open(evidence)) if side else None


def _from_robust_range(evidence: Evidence) -> Ruling | None:
    side = _side(evidence.robust_range)
    reason = "This needs no model, only that cases reached deciders at random within strata."
    return (side, ROBUST_RANGE.name, reason + _if_open(evidence)) if side else None


def _if_open(evidence: Evidence) -> str:
    return " Open cases are taken to go on as older ones did." if evidence.has_open_cases else ""


def _from_model(evidence: Evidence) -> Ruling:
    method, side = evidence.headline, _side(evidence.by_model)
    if method is None:
        reason = "The bounds allow either answer, and no model ran."
        return "not-established", WORST_CASE.name, reason
    model = method.name
    if method.needs_identification and not evidence.identified:
        reason = f"This log cannot identify {model}. Run {SWEPT.name} instead."
        return "not-established", model, reason
    if side is None:
        return "not-established", model, _open_question(evidence)
    if evidence.assumption:
        condition = _riskier(_span(evidence.assumption), evidence)
    elif method.nothing_hidden:
        condition = "deciders knew nothing beyond the recorded features"
    elif evidence.instruments:
        excluded = quoted(evidence.instruments)
        condition = f"{excluded} has no bearing on the outcome, and the {model} model is right"
    else:
        condition = f"the {model} model is right about the cases that even lenient deciders refuse"
    if side == "worse":
        return "worse", model, f"It is worse if {condition}."
    if evidence.assumption:
        reason = f"It is better if {condition}, which is the whole range assumed."
        return "better-under-assumption", model, reason
    return "better-under-assumption", model, f"It is better only if {condition}."


def _open_question(evidence: Evidence) -> str:
    assumption, words = evidence.assumption, evidence.words
    if assumption and assumption.break_even and assumption.break_even > assumption.lowest:
        reason = (
            f"It depends. It breaks even if {_riskier(f'{assumption.break_even:.2f}', evidence)}, "
            f"and the range assumed is {_span(assumption)} times."
        )
        chance = " Near the top of that, chance among new cases could undo its lead."
        return reason + chance * (assumption.break_even > assumption.highest)
    if not evidence.equal_volume:
        return (
            "It accepts a different share of the cases. To win, it must clearly have the lower "
            f"{words.rate} while accepting more, or keep as many successes while accepting fewer."
        )
    return "The range allows both a better and a worse result."


def _span(assumption: Assumption) -> str:
    return " to ".join(dict.fromkeys(f"{x:.2f}" for x in (assumption.lowest, assumption.highest)))


def _riskier(times: str, evidence: Evidence) -> str:
    words, cases = evidence.words, f"{evidence.words.refused} cases"
    if evidence.assumption and evidence.assumption.of_swap_ins:
        cases = f"the {cases} that it would take"
    similar = f"similar {words.accepted} cases"
    return f"{cases} are {times} times as likely to turn out badly as {similar} suggest"
