"""What stands around the first page's answer: the scope of the evaluation, and what it assumes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from selective_eval.checks.cutoff import is_evident_cutoff
from selective_eval.core import quoted
from selective_eval.core.records import Check
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.description import strategy_sets
from selective_eval.log.meanings import EVERY_OTHER
from selective_eval.log.periods import PERIOD, VINTAGE
from selective_eval.log.roles import FILE_OF_ORIGIN
from selective_eval.methods.registry import MODELS, STATED
from selective_eval.report.findings import Findings
from selective_eval.report.sections.profit import stakes
from selective_eval.report.sections.timing import within_horizon
from selective_eval.report.words import capitalised, named

_GISTS = {
    "balance": "Deciders saw different kinds of case, so comparing them cannot show how refused "
    "cases would have turned out.",
    "leniency-slope": "The deciders' results differ more than leniency and chance explain.",
    "leniency-spread": "The deciders accept too similar a share of cases for the log to show what "
    "they knew.",
    "range-agreement": "The model contradicts a range that needs no model.",
}


def scope(findings: Findings) -> dict[str, str]:
    """What a validator needs before any figure: the data, their dates and the definitions."""
    event = "Wanted outcome" if findings.log.roles.wanted else "Failure"
    parts = {
        "Data": _data(findings),
        "Data window": _window(findings.log),
        event: _event(findings),
        "Today's decisions": _todays_decisions(findings),
        "Profit": _profit(findings),
        "Figures": _figures(findings),
    }
    return {label: text for label, sentences in parts.items() if (text := " ".join(sentences))}


def simulation_notice(log: DecisionLog) -> str:
    """Say which parts of a log were made up, if any were."""
    simulated = log.ledger.source.get("simulated")
    return f"The {simulated} are simulated. Base no real decision on them." if simulated else ""


def assumption(findings: Findings) -> Iterator[str]:
    """What the estimates of unknown outcomes assume, where the log cannot show it."""
    words = findings.words
    if findings.headline == STATED.name:
        yield "The figures take your own assumption about the refused."
    if findings.headline and findings.fits[findings.headline].is_given:
        yield "Unknown outcomes are from a custom model, whose author must state its assumptions."
    elif findings.stages.proxy:
        proxy, (low, high) = str(findings.log.roles.proxy), findings.stages.proxy.selection_range
        yield (
            f"The range draws on {named(proxy)}, and assumes that {words.refused} "
            f"cases without one have {low:g} to {high:g} times the odds of turning out badly."
        )
    elif findings.log.roles.has_strategy:
        yield (
            "Few or none of the cases that today's rules turn down have an outcome. Their risk is "
            f"extrapolated from the {words.accepted} cases, and the range allows that it "
            "may be higher."
        )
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
    elif findings.model in MODELS and _passed(findings, "leniency-spread"):
        yield (
            "Cases reached the deciders at random, so lenient ones show how the cases that strict "
            "ones turn down would have done. For cases that all turn down, the model extrapolates."
        )


def failed_checks(findings: Findings) -> list[Check]:
    """The failed checks, each in a sentence, apart from convergence, which has a banner."""
    return [
        replace(check, message=_GISTS.get(check.name, check.message))
        for check in findings.checks
        if check.status == "fail" and check.name != "convergence"
    ]


def _passed(findings: Findings, name: str) -> bool:
    return any(check.name == name and check.status == "pass" for check in findings.checks)


def _data(findings: Findings) -> Iterator[str]:
    log = findings.log
    who = f" and {len(log.deciders):,} deciders" if log.roles.decider else ""
    source = log.ledger.source.get("name")
    yield f"{len(log):,} cases{who}{f', from {source}' if source else ''}."
    if left_out := sum(log.ledger.left_out.values()):
        yield f"Another {left_out:,} rows were left out."
    if "true_failure_rate" in findings.curve:
        yield "Every true outcome was supplied, to show beside the estimates, which do not use it."
    if findings.kinds[findings.policies[0]] == "default":
        yield "No score was given, so “logistic” is a scorecard built from the features."


def _window(log: DecisionLog) -> Iterator[str]:
    roles = log.roles
    if PERIOD in log.cases:
        yield f"Decided {_span(log.cases[PERIOD])}, by the column {named(str(roles.period))}."
    elif VINTAGE in log.cases:
        yield f"Begun {_span(log.cases[VINTAGE])}, by the column {named(str(roles.start))}."
    if not (roles.period or roles.start):
        yield "Not stated. No column of dates was named with --period."
    if roles.as_of:
        yield f"Outcomes are known up to {roles.as_of}."


def _span(periods: pd.Series) -> str:
    first, last = periods.cat.remove_unused_categories().cat.categories[[0, -1]]
    return f"in {first}" if first == last else f"from {first} to {last}"


def _event(findings: Findings) -> Iterator[str]:
    roles, words = findings.log.roles, findings.words
    yes, no = (roles.success, roles.failure) if roles.wanted else (roles.failure, roles.success)
    within = f" {within_horizon(roles)}" if roles.horizon else ""
    if definition := findings.settings["failure_definition"] or roles.wanted:
        yield f"{capitalised(definition).rstrip('.')}."
    test = _is_one_of(yes, (*no, *roles.pending, *roles.not_taken_up))
    yield f"In the data, {named(roles.outcome)} {test}{within}."
    yield f"The {words.rate} is the share of {words.accepted} cases with that outcome."


def _todays_decisions(findings: Findings) -> Iterator[str]:
    log, roles, words = findings.log, findings.log.roles, findings.words
    if roles.decision == FILE_OF_ORIGIN:
        yield f"The {words.accepted} and the {words.refused} came in separate files."
    else:
        test = _is_one_of(roles.accepted, (*roles.refused, *roles.undecided))
        yield f"A case was {words.accepted} if {named(roles.decision)} {test}."
    if roles.old_cutoff is not None:
        side = "above" if roles.higher_is_safer else "below"
        cutoff = f"{roles.old_cutoff:z,.10g}"
        rule = f"{named(str(roles.old_score))} of {cutoff} or {side}"
        if any(map(is_evident_cutoff, findings.checks)):
            yield f"An undeclared cut-off is inferred from the data, and unconfirmed: {rule}."
        else:
            yield f"The cut-off is {rule}."
    elif roles.old_rule:
        yield f"The rules pass the cases that {named(roles.old_rule)} marks."
    if roles.knockout:
        yield f"{named(roles.knockout)} is a knock-out rule."
    if roles.has_strategy:
        sets = strategy_sets(log)
        low, high = (sets[f"{side}-side-override"].sum() for side in ("low", "high"))
        yield f"By override, {low:,} cases were {words.accepted} and {high:,} {words.refused}."


def _profit(findings: Findings) -> Iterator[str]:
    if findings.settings["gain"] is not None:
        yield f"{capitalised(stakes(findings))}."


def _is_one_of(labels: Sequence[str], others: Sequence[str]) -> str:
    """Word the labels that have one meaning, given the labels that have ``others``."""
    if labels and EVERY_OTHER not in labels:
        return f"is {' or '.join(map(named, labels))}"
    named_others = [named(label) for label in others if label != EVERY_OTHER]
    return f"is not {' or '.join(named_others)}" if named_others else "is 1"


def _figures(findings: Findings) -> Iterator[str]:
    headline, words = findings.headline, findings.words
    if headline is None:
        yield "No model ran, so the questions that need estimated outcomes are left out."
        return
    caveats = findings.caveats[headline]
    how = caveats.get("approximate") or caveats.get("outside")
    unhidden = ", which assumes that nothing is hidden" if "nothing-hidden" in caveats else ""
    scaled = ", and scaled to your own assumption" * (headline != findings.model)
    yield (
        f"Unknown outcomes are estimated by the model {findings.model}"
        f"{f' ({how})' if how else ''}{unhidden}{scaled}."
    )
    yield f"Brackets hold a {words.range} for new cases like these."
    if "swept" in caveats and findings.has_sweep:
        yield (
            "It covers deciders who knew little beyond the data, and deciders who knew much. The "
            "data cannot say which is right, so rely on the range more than on the single figure."
        )
