"""What stands around the first page's answer: what the log holds, and the checks that failed."""

from collections.abc import Iterator
from dataclasses import replace

from selective_eval.core import quoted
from selective_eval.core.records import Check, Vocabulary
from selective_eval.log.roles import FILE_OF_ORIGIN
from selective_eval.methods.registry import STATED
from selective_eval.report.findings import Findings
from selective_eval.report.sections.timing import within_horizon
from selective_eval.report.words import named

_GISTS = {
    "balance": "Deciders saw different kinds of case, so comparing them cannot show how refused "
    "cases would have turned out.",
    "leniency-slope": "The deciders' results differ more than leniency and chance explain.",
    "leniency-spread": "The deciders accept too similar a share of cases for the log to show what "
    "they knew.",
    "range-agreement": "The model contradicts a range that needs no model.",
}


def definitions(findings: Findings) -> str:
    """Say what the log holds, and what its words mean."""
    log, roles = findings.log, findings.log.roles
    who = f" and {len(log.deciders):,} deciders" if roles.decider else ""
    accepted = " or ".join(map(named, roles.accepted)) or "1"
    event = f"The wanted outcome, {named(roles.wanted)}," if roles.wanted else "Failure"
    event += f" {within_horizon(roles)}" if roles.horizon else ""
    sentences = [
        f"{len(log):,} cases{who}. A case was “accepted” if {named(roles.decision)} is {accepted}.",
        f"{event} is read from {named(roles.outcome)}, for accepted cases only.",
    ]
    if roles.decision == FILE_OF_ORIGIN:
        sentences[0] = f"{len(log):,} cases{who}, the accepted and the refused from separate files."
    elif "*" in roles.accepted or (roles.refused and not roles.accepted):
        sentences[0] = f"{len(log):,} cases{who}, with decisions in {named(roles.decision)}."
    if (own := findings.words.own)[:2] != Vocabulary()[:2]:
        sentences.append(f"This page says {own.accepted} for accepted, {own.refused} for refused.")
    if findings.kinds[findings.policies[0]] == "default":
        sentences.append(
            "No score was given, so “logistic” is a scorecard built from the features."
        )
    sentences.append(f"A figure in brackets is a {findings.words.range} for new cases like these.")
    return " ".join(sentences)


def assumption(findings: Findings) -> Iterator[str]:
    """What the estimates of unknown outcomes assume, where the log cannot show it."""
    if findings.headline == STATED.name:
        yield "The figures take your own assumption about the refused."
    if findings.headline and findings.fits[findings.headline].is_given:
        yield "Unknown outcomes are from a custom model, whose author must state its assumptions."
    elif findings.stages.proxy:
        proxy, (low, high) = str(findings.log.roles.proxy), findings.stages.proxy.selection_range
        yield (
            f"The range draws on {named(proxy)}, and assumes that {findings.words.own.refused} "
            f"cases without one have {low:g} to {high:g} times the odds of turning out badly."
        )
    elif findings.log.roles.has_strategy:
        yield "Beyond the old strategy the log has few or no outcomes, so that part is assumed."
    elif findings.instruments:
        yield (
            f"What the deciders knew beyond the log is learnt from {quoted(findings.instruments)}, "
            "which is declared to have no bearing on the outcome. No check can test that."
        )
    elif findings.log.roles.decider is None and not findings.identified:
        yield (
            "The log names no deciders, so what they knew beyond it (the hidden confounding) "
            "cannot be learnt from the data, only assumed."
        )
    elif not findings.assignment_holds and not findings.identified:
        yield "Deciders saw unlike cases, so what they knew beyond the log is assumed, not learnt."
    elif not findings.identified:
        yield (
            "The deciders differ too little in leniency to show what they knew beyond the log, "
            "so that is assumed."
        )


def failed_checks(findings: Findings) -> list[Check]:
    """The failed checks, each in a sentence, apart from convergence, which has a banner."""
    return [
        replace(check, message=_GISTS.get(check.name, check.message))
        for check in findings.checks
        if check.status == "fail" and check.name != "convergence"
    ]
