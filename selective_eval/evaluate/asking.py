"""Put questions to an evaluation's fits, and gather the answers."""

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import pandas as pd

from selective_eval.cfbi.fit import Fit
from selective_eval.core.messages import InputError, notify
from selective_eval.methods.kernel_fit import KernelFit
from selective_eval.questions import accuracy
from selective_eval.questions.columns import read_group, read_stakes
from selective_eval.questions.comparison import comparison, swap_sets
from selective_eval.questions.deciders import own_caseloads
from selective_eval.questions.fairness import group_rates
from selective_eval.questions.profit import choose_cutoffs, profit_curve
from selective_eval.questions.question import Measured, Question, put
from selective_eval.questions.sums import deciders_rate, usual_rate
from selective_eval.questions.trial import default_widths, trial_sizes

if TYPE_CHECKING:
    from selective_eval.evaluate.result import Evaluation

ANSWER_COLUMNS = (
    *("question", "policy", "baseline", "group", "subject", "acceptance_rate", "width"),
    *("quantity", "rho", "estimate", "lower", "upper", "accepted_only", "truth", "method"),
    *("rows", "cases", "share", "unlabelled_share", "threshold", "regret", "predicted"),
    *("reference", "leniency", "leniency_lower", "leniency_upper", "note"),
)
_MOST_POLICIES_IN_PAIRS = 6


def ask(
    evaluation: "Evaluation", questions: Sequence[Question], method: str | None, sweep: bool
) -> pd.DataFrame:
    """Answer under one model, or at each correlation of the sweep."""
    if sweep and method not in (None, "cfbi-probit"):
        raise InputError(f"The sweep is of cfbi-probit, not {method}. Give method or sweep.")
    fit = sweep_of(evaluation) if sweep else evaluation._imputer(method)
    for note in dict.fromkeys(question.note for question in questions if question.note):
        notify(note)
    tables = [_tabulated(evaluation, fit, measured, sweep) for measured in put(questions, fit)]
    return pd.concat(tables, ignore_index=True)


def ask_cutoffs(
    evaluation: "Evaluation", questions: Sequence[Question], method: str | None
) -> pd.DataFrame:
    """Choose cut-offs from the profit under one model, and from its regret across the sweep."""
    overall, swept = _overall_and_swept(evaluation, questions, method)
    return choose_cutoffs(pd.concat(overall), pd.concat(swept) if swept else None)


def ask_everything(evaluation: "Evaluation") -> pd.DataFrame:
    """Answer every question that the settings allow, streaming each fit once."""
    if evaluation.headline is None:
        return pd.DataFrame(columns=ANSWER_COLUMNS)
    questions = _standard_questions(evaluation)
    overall, swept = _overall_and_swept(evaluation, questions, None)
    named = zip([*questions, *questions], [*overall, *swept], strict=False)
    tables = [table.assign(question=question.name) for question, table in named]
    profits = [place for place, question in enumerate(questions) if question.name == "profit"]
    for place in profits:
        cutoffs = choose_cutoffs(overall[place], swept[place] if swept else None)
        tables.append(cutoffs.assign(question="cutoffs"))
    return pd.concat(tables, ignore_index=True).reindex(columns=ANSWER_COLUMNS)


def sweep_of(evaluation: "Evaluation") -> Fit:
    """The sensitivity sweep, or an error that says how to get one."""
    if evaluation._fitted.sweep is None:
        raise InputError("This evaluation has no sweep. Evaluate again with --rho, such as 0,0.6.")
    return evaluation._fitted.sweep


def fairness_questions(
    evaluation: "Evaluation", policies: Sequence[Any], groups: Sequence[Any], rate: float | None
) -> list[Question]:
    """For each column of groups, the deciders and then each policy."""
    log = evaluation.log
    rates = [(None, deciders_rate(log)), *((p, usual_rate(log, p, rate)) for p in policies)]
    columns = [read_group(log, group) for group in groups]
    return [group_rates(log, *policy, *column) for column in columns for policy in rates]


def trial_question(evaluation: "Evaluation", policy: Any, widths: Sequence[float]) -> Question:
    """Size a trial for the given widths, or else for the settings', or else for default ones."""
    analysis = evaluation._fitted.analysis
    if not widths and analysis.target_width:
        widths = [analysis.target_width]
    widths = widths or default_widths(evaluation.verdicts[policy.name].difference)
    return trial_sizes(evaluation.log, policy, widths, analysis.level)


def _standard_questions(evaluation: "Evaluation") -> list[Question]:
    log, analysis, policies = evaluation.log, evaluation._fitted.analysis, evaluation._policies
    rate = analysis.operating_rate
    stakes = None if analysis.gain is None else read_stakes(log, analysis.gain, analysis.loss)
    questions = fairness_questions(evaluation, policies, log.roles.groups, rate)
    for policy in policies:
        questions += [
            comparison(log, policy, None, deciders_rate(log)),
            swap_sets(log, policy, None, usual_rate(log, policy, rate)),
            accuracy.discrimination(log, policy),
            accuracy.calibration(log, policy),
            trial_question(evaluation, policy, ()),
        ]
        questions += [profit_curve(log, policy, stakes)] if stakes else []
        questions += [own_caseloads(log, policy, analysis.level)] if log.roles.decider else []
    pairs = list(combinations(policies, 2))
    if len(policies) > _MOST_POLICIES_IN_PAIRS:
        pairs = pairs[: len(policies) - 1]
    return questions + [comparison(log, b, a, rate or deciders_rate(log)) for a, b in pairs]


def _overall_and_swept(
    evaluation: "Evaluation", questions: Sequence[Question], method: str | None
) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    fit, sweep = evaluation._imputer(method), evaluation._fitted.sweep
    measured = put(questions, fit)
    overall = [_tabulated(evaluation, fit, one, False) for one in measured]
    if sweep is None:
        return overall, []
    measured = measured if sweep is fit else put(questions, sweep)
    return overall, [_tabulated(evaluation, sweep, one, True) for one in measured]


def _tabulated(
    evaluation: "Evaluation", fit: Fit | KernelFit, measured: Measured, by_rho: bool
) -> pd.DataFrame:
    fitted = evaluation._fitted
    table = (measured.by_rho if by_rho else measured.overall)(fitted.analysis.level, fitted.truth)
    names = set(table.filter(["policy", "baseline"]).iloc[0])
    failed = [
        check.name
        for check in evaluation.checks
        if check.status == "fail" and check.details.get("policy") in (None, *names)
    ]
    notes = {
        measured.question.note: measured.question.note,
        f"failed checks: {', '.join(dict.fromkeys(failed))}": failed,
        "envelope over the sweep": measured.rho is not None and not by_rho,
        "unidentified": fit.method in ("cfbi", "cfbi-flexible") and not fitted.identified,
        "assumes that nothing is hidden": fit.method == "kernel",
        "Laplace approximation": getattr(fit, "approximate", False),
    }
    return table.assign(method=fit.method, note="; ".join(n for n, holds in notes.items() if holds))
