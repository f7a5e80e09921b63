"""The first screen: the verdict, the number with its range, and what to do."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from selective_eval.core.records import Check, Verdict
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.settings import BOUNDS
from selective_eval.report.charts import curves
from selective_eval.report.reading import answer, deciders_failures, doubts, rows_of, sweep_leads
from selective_eval.report.sections import blocks
from selective_eval.report.sections.profit import recommended_cutoff
from selective_eval.report.words import Words, figures, named, per_thousand, percent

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
_LINES = {
    "worst-case": "“worst-case” assumes nothing.",
    "robust-range": "“robust-range” needs no model.",
    "labelled-only": "“labelled-only” ignores the refused cases.",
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


def opening(evaluation: Evaluation, verdict: Verdict) -> Opening:
    """Say what was found, how sure it is and what to do."""
    paragraphs = {
        "The number.": " ".join(_the_number(evaluation, verdict)),
        "How sure.": " ".join(filter(None, (verdict.reason, *_limits(evaluation, verdict)))),
        "What to do.": " ".join(filter(None, _actions(evaluation, verdict))),
    }
    if verdict.finding.startswith("better") and evaluation._fitted.analysis.gain is not None:
        paragraphs["The cut-off."] = recommended_cutoff(evaluation, verdict.policy)
    title = _TITLES[verdict.finding].format(named(verdict.policy))
    return Opening(verdict.finding, title, paragraphs)


def main_chart(evaluation: Evaluation) -> blocks.Block:
    """The sweep where the hidden correlation is assumed, and otherwise the curve."""
    words = Words.of(evaluation)
    if sweep_leads(evaluation):
        caption = (
            "Against the deciders, at their volume, under each assumption about refused cases."
        )
        return blocks.chart(curves.sensitivity(evaluation), caption, f"Shaded: {words.range}.")
    shaded = f"The band is the model's {words.range}." if evaluation.headline else ""
    drawn = curves.leading_methods(evaluation) if len(evaluation.policies) == 1 else []
    keys = (_LINES[method] for method in drawn if method in _LINES)
    return blocks.chart(curves.curve(evaluation), f"{words.count}.", words.better, shaded, *keys)


def definitions(evaluation: Evaluation) -> str:
    """Say what the log holds, and what its words mean."""
    log, roles = evaluation.log, evaluation.log.roles
    who = f" and {len(log.deciders):,} deciders" if roles.decider else ""
    accepted = " or ".join(map(named, roles.accepted)) or "1"
    event = f"The wanted outcome, {named(roles.wanted)}," if roles.wanted else "Failure"
    sentences = [
        f"{len(log):,} cases{who}. A case was “accepted” if {named(roles.decision)} is {accepted}.",
        f"{event} is read from {named(roles.outcome)}, for accepted cases only.",
    ]
    if "*" in roles.accepted or (roles.refused and not roles.accepted):
        sentences[0] = f"{len(log):,} cases{who}, with decisions in {named(roles.decision)}."
    if evaluation._policies[0].kind == "default":
        sentences.append(
            "No score was given, so “logistic” is a scorecard built from the features."
        )
    return " ".join(sentences)


def failed_checks(evaluation: Evaluation) -> list[Check]:
    """The failed checks, each in a sentence, apart from convergence, which has a banner."""
    return [
        replace(check, message=_GISTS.get(check.name, check.message))
        for check in evaluation.checks
        if check.status == "fail" and check.name != "convergence"
    ]


def _the_number(evaluation: Evaluation, verdict: Verdict) -> list[str]:
    """The policy's count at the deciders' volume, beside theirs."""
    words, rate = Words.of(evaluation), evaluation.incumbent["acceptance_rate"]
    middle, *ends = words.turned(np.array(deciders_failures(evaluation)), rate)
    theirs = (
        f"The deciders accepted {percent(rate)} of cases and had "
        f"{per_thousand(middle, *sorted(ends))} {words.events} per 1,000 cases"
        + (", a range that allows for any pending outcome." if ends[0] != ends[1] else ".")
    )
    rows = rows_of(words.curve(evaluation.at_incumbent_rate), policy=verdict.policy)
    by_method = {row.method: figures(row) for row in rows.itertuples()}
    method = curves.leading_methods(evaluation)[0]
    sentences = [theirs, words.better, _estimate(evaluation, verdict, method, by_method[method])]
    bounds = verdict.basis if verdict.basis in BOUNDS else "worst-case"
    if bounds in by_method and bounds != method:
        how = "no assumption at all" if bounds == "worst-case" else "no model"
        sentences.append(f"With {how}, the range is {per_thousand(*by_method[bounds])}.")
    return sentences


def _estimate(evaluation: Evaluation, verdict: Verdict, method: str, own: tuple[float, ...]) -> str:
    if np.isnan(own).all():
        return f"The method {method} gives no figure for this policy at that volume."
    if evaluation.headline is None:
        return f"At that volume, {method} gives this policy {per_thousand(*own)}."
    span = per_thousand(np.nan, *own[1:])
    figure = f"about {per_thousand(own[0])} ({Words.of(evaluation).range}: {span})"
    if getattr(evaluation.fits[method], "assumed_rho", ()):
        figure = f"{span}, depending on what is assumed about refused cases"
    if doubts(evaluation, verdict.policy):
        return f"A model that a failed check puts in doubt gives this policy {figure}."
    return f"At that volume, a model gives this policy {figure}."


def _limits(evaluation: Evaluation, verdict: Verdict) -> list[str]:
    fitted, row = evaluation._fitted, rows_of(evaluation.at_incumbent_rate, policy=verdict.policy)
    limits = [
        f"No outcome is known for {row['unlabelled_share'].iloc[0]:.0%} of the cases that it "
        "would accept."
    ]
    for rate in rows_of(evaluation._estimates_at("own"), policy=verdict.policy)["acceptance_rate"][
        :1
    ]:
        limits.append(
            f"The rule itself accepts {percent(rate)}, and is brought to the deciders' volume by "
            "adding or dropping cases at random."
        )
    if evaluation.log.roles.decider is None and not fitted.identified:
        limits.append(
            "The log names no deciders, so what they knew beyond it (the hidden confounding) "
            "cannot be learnt from the data, only assumed."
        )
    elif not fitted.identified:
        limits.append(
            "The deciders differ too little in leniency to show what they knew beyond the log, "
            "so that is assumed."
        )
    ratio, conditional = verdict.break_even_risk_ratio, verdict.finding == "better-under-assumption"
    if sweep_leads(evaluation) and conditional and ratio is not None:
        limits.insert(0, f"At about {ratio:.2f} times, the advantage is gone.")
    return limits


def _actions(evaluation: Evaluation, verdict: Verdict) -> list[str]:
    actions, failed = [_ACTIONS[verdict.finding]], doubts(evaluation, verdict.policy)
    if verdict.basis == "checks" and failed & {"leakage", "score-information"}:
        return [*actions, "First mend what the failed check describes, and evaluate again."]
    if verdict.basis == "checks" and failed == {"convergence"}:
        return [*actions, "Evaluate again with more draws."]
    if evaluation.headline is None:
        return actions
    if verdict.finding in ("not-established", "better-under-assumption"):
        trial = answer(evaluation, "trial_size", policy=verdict.policy, quantity="trial_cases")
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
