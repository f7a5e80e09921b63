"""Choose the questions that a study allows, measure them on its fits, and tabulate the answers."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, TypeAlias

import pandas as pd

from selective_eval.core import InputError, as_tuple, notify, once_per_argument
from selective_eval.core.kinds import numbers_between, require_rate
from selective_eval.core.records import failed_for
from selective_eval.evaluate.assess import Assessment
from selective_eval.evaluate.study import Study
from selective_eval.log.derived import deciders_rate
from selective_eval.methods.imputer import Imputer
from selective_eval.methods.registry import METHODS
from selective_eval.policy.policies import Policy
from selective_eval.questions.accuracy import calibration, discrimination
from selective_eval.questions.columns import read_group, read_stakes
from selective_eval.questions.comparison import comparison, default_widths, swap_sets, trial_sizes
from selective_eval.questions.people import group_rates, own_caseloads
from selective_eval.questions.profit import choose_cutoffs, profit_curve
from selective_eval.questions.question import (
    Answers,
    Measured,
    Question,
    measure_questions,
    thinned_for_answers,
)
from selective_eval.questions.sums import usual_rate

ANSWER_COLUMNS = (
    *("question", "policy", "baseline", "group", "subject", "acceptance_rate", "width"),
    *("quantity", "rho", "estimate", "lower", "upper", "accepted_only", "truth", "method"),
    *("rows", "cases", "share", "unlabelled_share", "threshold", "regret", "predicted"),
    *("reference", "leniency", "leniency_lower", "leniency_upper", "note"),
)
_MOST_POLICIES_IN_PAIRS = 6
Amount: TypeAlias = float | str | pd.Series | None


def ask(
    found: Assessment, questions: Sequence[Question], method: str | None, sweep: bool
) -> pd.DataFrame:
    """Answer under one model, or at each correlation of the sweep."""
    fit = found.fitted.swept(method) if sweep else found.fitted.imputer(method)
    for note in dict.fromkeys(question.note for question in questions if question.note):
        notify(note)
    tables = [_tabulated(found, fit, one, sweep) for one in measure_questions(questions, fit)]
    return pd.concat(tables, ignore_index=True)


def ask_cutoffs(
    found: Assessment, questions: Sequence[Question], method: str | None
) -> pd.DataFrame:
    """Choose cut-offs from the profit under one model, and from its regret across the sweep."""
    overall, swept = _overall_and_swept(found, questions, method)
    return choose_cutoffs(pd.concat(overall), pd.concat(swept) if swept else None)


@once_per_argument
def all_answers(found: Assessment) -> Answers:
    """Answer every question that the settings allow, streaming each fit once."""
    if not found.fitted.fits:
        return Answers(pd.DataFrame(columns=ANSWER_COLUMNS))
    questions, bias = _standard_questions(found), ""
    overall, swept = _overall_and_swept(found, questions, None)
    named = zip([*questions, *questions], [*overall, *swept], strict=False)
    tables = [table.assign(question=question.name) for question, table in named]
    for place, question in enumerate(questions):
        if question.name == "profit":
            cutoffs = choose_cutoffs(overall[place], swept[place] if swept else None)
            tables.append(cutoffs.assign(question="cutoffs"))
            bias = question.note
    table = pd.concat(tables, ignore_index=True).reindex(columns=ANSWER_COLUMNS)
    chains, draws = thinned_for_answers(found.fitted.imputer(None)).layout
    return Answers(table, bias, chains * draws)


def comparison_questions(
    study: Study, policy: str | None, baseline: str | None, rate: float | None
) -> list[Question]:
    """Each policy against the deciders at their rate, or against another policy at any."""
    if baseline is None and rate is not None:
        raise InputError("The deciders have one acceptance rate. Drop rate, or give baseline.")
    policies, other = _against(study, policy, baseline)
    volume = (other and _operating_rate(study, rate)) or deciders_rate(study.log)
    return [comparison(study.log, one, other, volume) for one in policies]


def swap_questions(
    study: Study, policy: str | None, baseline: str | None, rate: float | None
) -> list[Question]:
    """Each policy's swap sets."""
    policies, other = _against(study, policy, baseline)
    log, rate = study.log, _operating_rate(study, rate)
    return [swap_sets(log, one, other, usual_rate(log, one, rate)) for one in policies]


def profit_questions(
    study: Study, policy: str | None, gain: Amount, loss: Amount
) -> list[Question]:
    """Each policy's profit curve, with the study's amounts where none are given."""
    gain = study.analysis.gain if gain is None else gain
    loss = study.analysis.loss if loss is None else loss
    stakes = read_stakes(study.log, gain, loss)
    return [profit_curve(study.log, one, stakes) for one in study.chosen(policy)]


def fairness_questions(
    study: Study, policy: str | None, groups: Any, rate: float | None
) -> list[Question]:
    """For each column of groups, the deciders and then each policy."""
    log, policies, rate = study.log, study.chosen(policy), _operating_rate(study, rate)
    given = (groups,) if isinstance(groups, pd.Series) else as_tuple(groups) or log.roles.groups
    if not given:
        raise InputError("There are no groups to compare. Name their column with --group.")
    rates = [(None, deciders_rate(log)), *((p, usual_rate(log, p, rate)) for p in policies)]
    columns = [read_group(log, group) for group in given]
    return [group_rates(log, *one, *column) for column in columns for one in rates]


def caseload_questions(study: Study, policy: str | None) -> list[Question]:
    """Each policy against each decider."""
    if study.log.roles.decider is None:
        raise InputError("The log names no deciders. Give their column with --decider.")
    return [own_caseloads(study.log, one, study.analysis.level) for one in study.chosen(policy)]


def trial_questions(found: Assessment, policy: str | None, width: Any) -> list[Question]:
    """Size a trial for the given widths, or else for the study's, or else for default ones."""
    study, questions = found.fitted.study, []
    given = numbers_between(0, 1).check("width", width) or as_tuple(study.analysis.target_width)
    for one in study.chosen(policy):
        widths = given or default_widths(found.verdicts[one.name].difference)
        questions.append(trial_sizes(study.log, one, list(widths), study.analysis.level))
    return questions


def _standard_questions(found: Assessment) -> list[Question]:
    study = found.fitted.study
    log, policies = study.log, study.policies
    questions = fairness_questions(study, None, None, None) if log.roles.groups else []
    profits = [] if study.analysis.gain is None else profit_questions(study, None, None, None)
    for place, policy in enumerate(policies):
        questions += [
            *comparison_questions(study, policy.name, None, None),
            *swap_questions(study, policy.name, None, None),
            discrimination(log, policy),
            calibration(log, policy),
            *trial_questions(found, policy.name, None),
            *profits[place : place + 1],
            *(caseload_questions(study, policy.name) if log.roles.decider else ()),
        ]
    pairs = list(combinations(policies, 2))
    if len(policies) > _MOST_POLICIES_IN_PAIRS:
        pairs = pairs[: len(policies) - 1]
    for baseline, policy in pairs:
        questions += comparison_questions(study, policy.name, baseline.name, None)
    return questions


def _against(
    study: Study, name: str | None, baseline: str | None
) -> tuple[list[Policy], Policy | None]:
    other = None if baseline is None else study.chosen(baseline)[0]
    policies = [policy for policy in study.chosen(name) if policy is not other]
    if not policies:
        raise InputError(f"{baseline!r} cannot be its own baseline. Name another policy.")
    return policies, other


def _operating_rate(study: Study, rate: float | None) -> float | None:
    return study.analysis.operating_rate if rate is None else require_rate("rate", rate)


def _overall_and_swept(
    found: Assessment, questions: Sequence[Question], method: str | None
) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    fit, sweep = found.fitted.imputer(method), found.fitted.sweep
    measured = measure_questions(questions, fit)
    overall = [_tabulated(found, fit, one, False) for one in measured]
    if sweep is None:
        return overall, []
    measured = measured if sweep is fit else measure_questions(questions, sweep)
    return overall, [_tabulated(found, sweep, one, True) for one in measured]


def _tabulated(found: Assessment, fit: Imputer, measured: Measured, by_rho: bool) -> pd.DataFrame:
    study = found.fitted.study
    table = (measured.by_rho if by_rho else measured.overall)(study.analysis.level, study.truth)
    failed = failed_for(found.checks, *table.filter(["policy", "baseline"]).iloc[0])
    notes = {
        measured.question.note: measured.question.note,
        f"failed checks: {', '.join(failed)}": failed,
        "envelope over the sweep": measured.rho is not None and not by_rho,
        "unidentified": found.fitted.plan.leaves_unidentified(fit.method),
        "assumes that nothing is hidden": METHODS[fit.method].nothing_hidden,
        "Laplace approximation": fit.approximate,
    }
    return table.assign(method=fit.method, note="; ".join(n for n, holds in notes.items() if holds))
