"""The first screen: the verdict, the number with its range, and what to do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.report.charts import curves
from selective_eval.report.reading import answer, deciders_failures, rows_of, sweep_leads
from selective_eval.report.sections import blocks
from selective_eval.report.sections.profit import recommended_cutoff
from selective_eval.report.words import Words, figures, named, per_thousand, percent
from selective_eval.results.evaluation import Evaluation
from selective_eval.results.verdict import Verdict

_TITLES = {
    "better": "✓ Better: {} beats today's decisions",
    "worse": "✕ Worse: {} does not match today's decisions",
    "better-under-assumption": "! Better only under an assumption: {} may beat today's decisions",
    "not-established": "? Not established: this log does not show that {} is better",
}
_ACTIONS = {
    "better": "The evidence supports adopting it at today's volume.",
    "worse": "Do not adopt it at today's volume.",
    "better-under-assumption": "Adopt it only if you can defend that assumption.",
    "not-established": "Do not adopt it on this evidence.",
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
        "The number.": the_number(evaluation, verdict.policy),
        "How sure.": " ".join(filter(None, (verdict.reason, *_limits(evaluation, verdict)))),
        "What to do.": " ".join(filter(None, _actions(evaluation, verdict))),
    }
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
    shaded = f"The band is the {words.range}." if evaluation.headline else ""
    return blocks.chart(curves.curve(evaluation), f"{words.count}.", words.better, shaded)


def definitions(evaluation: Evaluation) -> str:
    """Say what the log holds, and what its words mean."""
    log, roles = evaluation.log, evaluation.log.roles
    who = f", decided by {len(log.deciders):,} deciders" if roles.decider else ""
    accepted = " or ".join(map(named, roles.accepted)) or "marked as accepted"
    event = (
        f"The wanted outcome is {named(roles.wanted)}, from {named(roles.outcome)}"
        if roles.wanted
        else f"Failures are read from {named(roles.outcome)}"
    )
    meaning = f"“Accepted” means that {named(roles.decision)} is {accepted}. " * bool(
        roles.accepted
    )
    scorecard = (
        " No score was given, so the policy “logistic” is a scorecard built from the features."
    ) * (evaluation._policies[0].kind == "default")
    return f"{len(log):,} cases{who}. {meaning}{event}, for accepted cases only.{scorecard}"


def the_number(evaluation: Evaluation, policy: str) -> str:
    """The policy's count at the deciders' volume, beside theirs."""
    words, rate = Words.of(evaluation), evaluation.incumbent["acceptance_rate"]
    middle, *ends = words.turned(np.array(deciders_failures(evaluation)), rate)
    rows = rows_of(words.curve(evaluation.at_incumbent_rate), policy=policy)
    method = curves.leading_methods(evaluation)[0]
    own = figures(rows_of(rows, method=method).iloc[0])
    theirs = (
        f"The deciders accepted {percent(rate)} of cases and had "
        f"{per_thousand(middle, *sorted(ends))} {words.events} per 1,000 cases"
        + (", allowing for pending outcomes." if ends[0] != ends[1] else ".")
    )
    if np.isnan(own).all():
        return f"{theirs} The method {method} gives no figure for this policy at that volume."
    if evaluation.headline is None:
        return f"{theirs} At that volume, {method} gives this policy {per_thousand(*own)}."
    span = f"{per_thousand(np.nan, *own[1:])}"
    if getattr(evaluation.fits[method], "assumed_rho", ()):
        return (
            f"{theirs} At that volume this policy would have had {span}, depending on what is "
            f"assumed about refused cases. {words.better}"
        )
    return (
        f"{theirs} At that volume this policy would have had about {per_thousand(own[0])} "
        f"({words.range}: {span}). {words.better}"
    )


def _limits(evaluation: Evaluation, verdict: Verdict) -> list[str]:
    fitted, row = evaluation._fitted, rows_of(evaluation.at_incumbent_rate, policy=verdict.policy)
    limits = [
        f"No outcome is known for {row['unlabelled_share'].iloc[0]:.0%} of the cases that it "
        "would accept."
    ]
    if evaluation.log.roles.decider is None:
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
    actions, failed = [_ACTIONS[verdict.finding]], _failed(evaluation, verdict.policy)
    if failed & {"convergence", "leakage", "score-information"}:
        return [*actions, "First mend what the failed check describes, and evaluate again."]
    if evaluation.headline is None:
        return actions
    if verdict.finding in ("not-established", "better-under-assumption"):
        trial = answer(evaluation, "trial_size", policy=verdict.policy, quantity="trial_cases")
        actions.append(_trial(trial.iloc[-1]))
    if verdict.finding.startswith("better") and evaluation._fitted.analysis.gain is not None:
        actions.append(recommended_cutoff(evaluation, verdict.policy))
    return actions


def _trial(row: pd.Series) -> str:
    if not row["rows"]:
        return ""
    return (
        f"To find out, accept at random {np.ceil(row['upper']):,.0f} refused cases that the policy "
        f"would take, where that is lawful and safe. That would measure the difference to within "
        f"±{per_thousand(row['width'] / 2)} per 1,000 cases, with no model."
    )


def _failed(evaluation: Evaluation, policy: str) -> set[str]:
    return {
        check.name
        for check in evaluation.checks
        if check.status == "fail" and check.details.get("policy", policy) == policy
    }
