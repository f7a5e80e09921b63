"""The first screen: the verdict, the number with its range, and what to do."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from selective_eval.core import Check, Verdict
from selective_eval.methods.registry import METHODS, ROBUST_RANGE, WORST_CASE
from selective_eval.report.charts import curves
from selective_eval.report.findings import Findings, rows_of
from selective_eval.report.numbers import figures, per_thousand, percent
from selective_eval.report.page import Block, chart
from selective_eval.report.sections.profit import recommended_cutoff
from selective_eval.report.words import named

_TITLES = {
    "better": "✓ Better: {} beats today's decisions",
    "worse": "✕ Worse: {} does not match today's decisions",
    "better-under-assumption": "! Better only under an assumption: {} may beat today's decisions",
    "not-established": "? Not established: this log does not show that {} is better",
}
_ACTIONS = {
    "better": "On this measure the evidence supports adopting it, at today's volume. See who "
    "would be affected before deciding.",
    "worse": "Do not adopt it at today's volume.",
    "better-under-assumption": "Adopt it only if you can defend that assumption.",
    "not-established": "Do not adopt it on this evidence.",
}
_GISTS = {
    "balance": "Deciders saw different kinds of case, so comparing them cannot show how refused "
    "cases would have turned out.",
    "leniency-slope": "The deciders' results differ more than leniency and chance explain.",
    "leniency-spread": "The deciders accept too similar a share of cases for the log to show what "
    "they knew.",
    "range-agreement": "The model contradicts a range that needs no model.",
}


@dataclass(frozen=True)
class Opening:
    """One policy's verdict, as labelled paragraphs."""

    finding: str
    title: str
    paragraphs: dict[str, str]


def opening(findings: Findings, verdict: Verdict) -> Opening:
    """Say what was found, how sure it is and what to do."""
    paragraphs = {
        "The number.": " ".join(_the_number(findings, verdict)),
        "How sure.": " ".join(filter(None, (verdict.reason, *_limits(findings, verdict)))),
        "What to do.": " ".join(filter(None, _actions(findings, verdict))),
    }
    if (
        verdict.finding in ("better", "better-under-assumption")
        and findings.settings["gain"] is not None
    ):
        paragraphs["The cut-off."] = recommended_cutoff(findings, verdict.policy)
    title = _TITLES[verdict.finding].format(named(verdict.policy))
    return Opening(verdict.finding, title, paragraphs)


def main_chart(findings: Findings) -> Block:
    """The sweep where the hidden correlation is assumed, and otherwise the curve."""
    words = findings.words
    if findings.sweep_leads:
        caption = (
            "Against the deciders, at their volume, under each assumption about refused cases."
        )
        return chart(curves.sensitivity(findings), caption, f"Shaded: {words.range}.")
    shaded = f"The band is the model's {words.range}." if findings.headline else ""
    drawn = curves.leading_methods(findings) if len(findings.policies) == 1 else []
    keys = (f"{named(m)} {METHODS[m].caption}." for m in drawn if METHODS[m].caption)
    return chart(curves.curve(findings), f"{words.count}.", words.better, shaded, *keys)


def definitions(findings: Findings) -> str:
    """Say what the log holds, and what its words mean."""
    log, roles = findings.log, findings.log.roles
    who = f" and {len(log.deciders):,} deciders" if roles.decider else ""
    accepted = " or ".join(map(named, roles.accepted)) or "1"
    event = f"The wanted outcome, {named(roles.wanted)}," if roles.wanted else "Failure"
    sentences = [
        f"{len(log):,} cases{who}. A case was “accepted” if {named(roles.decision)} is {accepted}.",
        f"{event} is read from {named(roles.outcome)}, for accepted cases only.",
    ]
    if "*" in roles.accepted or (roles.refused and not roles.accepted):
        sentences[0] = f"{len(log):,} cases{who}, with decisions in {named(roles.decision)}."
    if findings.kinds[findings.policies[0]] == "default":
        sentences.append(
            "No score was given, so “logistic” is a scorecard built from the features."
        )
    return " ".join(sentences)


def failed_checks(findings: Findings) -> list[Check]:
    """The failed checks, each in a sentence, apart from convergence, which has a banner."""
    return [
        replace(check, message=_GISTS.get(check.name, check.message))
        for check in findings.checks
        if check.status == "fail" and check.name != "convergence"
    ]


def _the_number(findings: Findings, verdict: Verdict) -> list[str]:
    """The policy's count at the deciders' volume, beside theirs."""
    words, rate = findings.words, findings.deciders_rate
    middle, *ends = words.turned(np.array(findings.deciders_failures), rate)
    theirs = (
        f"The deciders accepted {percent(rate)} of cases and had "
        f"{per_thousand(middle, *sorted(ends))} {words.events} per 1,000 cases"
        + (", a range that allows for any pending outcome." if ends[0] != ends[1] else ".")
    )
    rows = rows_of(words.curve(findings.at_deciders_rate), policy=verdict.policy)
    by_method = {row.method: figures(row) for row in rows.itertuples()}
    method = curves.leading_methods(findings)[0]
    sentences = [theirs, words.better, _estimate(findings, verdict, method, by_method[method])]
    bounds = ROBUST_RANGE.name if verdict.basis == ROBUST_RANGE.name else WORST_CASE.name
    if bounds in by_method and bounds != method:
        how = "no assumption at all" if bounds == WORST_CASE.name else "no model"
        sentences.append(f"With {how}, the range is {per_thousand(*by_method[bounds])}.")
    return sentences


def _estimate(findings: Findings, verdict: Verdict, method: str, own: tuple[float, ...]) -> str:
    if np.isnan(own).all():
        return f"The method {method} gives no figure for this policy at that volume."
    if findings.headline is None:
        return f"At that volume, {method} gives this policy {per_thousand(*own)}."
    span = per_thousand(np.nan, *own[1:])
    figure = f"about {per_thousand(own[0])} ({findings.words.range}: {span})"
    if findings.fits[method].assumed_rho:
        figure = f"{span}, depending on what is assumed about refused cases"
    if findings.doubts(verdict.policy):
        return f"A model that a failed check puts in doubt gives this policy {figure}."
    return f"At that volume, a model gives this policy {figure}."


def _limits(findings: Findings, verdict: Verdict) -> list[str]:
    row = rows_of(findings.at_deciders_rate, policy=verdict.policy)
    limits = [
        f"No outcome is known for {row['unlabelled_share'].iloc[0]:.0%} of the cases that it "
        "would accept."
    ]
    own = rows_of(findings.at_own_rate, policy=verdict.policy)
    for rate in own["acceptance_rate"].unique():
        limits.append(
            f"The rule itself accepts {percent(rate)}, and is brought to the deciders' volume by "
            "adding or dropping cases at random."
        )
    if findings.log.roles.decider is None and not findings.identified:
        limits.append(
            "The log names no deciders, so what they knew beyond it (the hidden confounding) "
            "cannot be learnt from the data, only assumed."
        )
    elif not findings.identified:
        limits.append(
            "The deciders differ too little in leniency to show what they knew beyond the log, "
            "so that is assumed."
        )
    ratio, conditional = verdict.break_even_risk_ratio, verdict.finding == "better-under-assumption"
    if findings.sweep_leads and conditional and ratio is not None:
        limits.insert(0, f"At about {ratio:.2f} times, the advantage is gone.")
    return limits


def _actions(findings: Findings, verdict: Verdict) -> list[str]:
    actions, failed = [_ACTIONS[verdict.finding]], findings.doubts(verdict.policy)
    if verdict.basis == "checks" and failed & {"leakage", "score-information"}:
        return [*actions, "First mend what the failed check describes, and evaluate again."]
    if verdict.basis == "checks" and failed == {"convergence"}:
        return [*actions, "Evaluate again with more draws."]
    if findings.headline is None:
        return actions
    if verdict.finding in ("not-established", "better-under-assumption"):
        trial = findings.answer("trial_size", policy=verdict.policy, quantity="trial_cases")
        # The smallest trial that could tell the expected difference from none, or else the largest.
        enough = trial[trial["width"] <= abs((verdict.difference or (0,))[0])]
        actions.append(_trial(trial.iloc[-1] if enough.empty else enough.iloc[0]))
    return actions


def _trial(row: pd.Series) -> str:
    if not row["rows"]:
        return ""
    return (
        f"To find out, accept at random {np.ceil(row['upper']):,.0f} refused cases that the policy "
        f"would take, where that is lawful and safe. That would measure the difference to within "
        f"±{per_thousand(row['width'] / 2)} per 1,000 cases, with no model."
    )
