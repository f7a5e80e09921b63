"""Measure questions on a study's fits, and tabulate the answers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from selective_eval.checks.overlap import check_log_overlap
from selective_eval.checks.verdict import BLOCKING_CHECKS
from selective_eval.core import notify, once_per_argument
from selective_eval.core.arrays import Bools
from selective_eval.core.records import failed_for, failed_names
from selective_eval.evaluate.assess import Assessment
from selective_eval.evaluate.posing import standard_questions
from selective_eval.evaluate.withholding import Withheld, withheld
from selective_eval.methods.registry import METHODS, MODELS, STATED
from selective_eval.outcomes.imputer import Imputer
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.parallel.workers import map_in_threads
from selective_eval.policy.ranking import Ranking
from selective_eval.questions.cutoffs import (
    choose_cutoffs,
    profit_by_scenario,
    rows_at,
    target_cutoffs,
)
from selective_eval.questions.question import (
    Answers,
    Measured,
    Question,
    measure_questions,
    thinned_for_answers,
)

ANSWER_COLUMNS = (
    *("question", "policy", "baseline", "group", "subject", "acceptance_rate", "width"),
    *("quantity", "rho", "estimate", "lower", "upper", "future_lower", "future_upper"),
    *("accepted_only", "truth", "method"),
    *("rows", "cases", "share", "unlabelled_share", "threshold", "regret", "predicted"),
    *("reference", "leniency", "leniency_lower", "leniency_upper", "note"),
    *("baseline_rate", "lowest_score", "highest_score", "keeps_today"),
    *("balance", "psi", "psi_by_chance", "failed_so_far"),
    *("decider", "band", "bound_lower", "bound_upper"),
)


def ask(
    found: Assessment, questions: Sequence[Question], method: str | None, sweep: bool
) -> pd.DataFrame:
    """Answer under one model, or at each correlation of the sweep."""
    for note in dict.fromkeys(question.note for question in questions if question.note):
        notify(note)
    tables = [_tabulated(found, one, sweep) for one in _measured(found, questions, method, sweep)]
    return pd.concat(map(_without_today, tables), ignore_index=True)


def ask_cutoffs(
    found: Assessment, questions: Sequence[Question], method: str | None, target: float | None
) -> pd.DataFrame:
    """Choose cut-offs from the profit under one model, and from its regret across the sweep."""
    tables = [_cutoffs(found, *both, target) for both in _with_sweep(found, questions, method)]
    return pd.concat(tables, ignore_index=True)


def as_sound(found: Assessment, fit: OutcomeModel, cases: pd.DataFrame) -> pd.DataFrame:
    """A table with a row for each case, less any range that must be withheld."""
    fitted = found.fitted
    # Here every refused case counts, and not only those that some policy would accept.
    overlap = [] if fitted.plan.identified else [check_log_overlap(fitted.support)]
    why = withheld(fitted, [*found.checks, *overlap], fit.method, swept=fit is fitted.sweep)
    if why is None:
        return cases
    notify(f"The cases' ranges are withheld, as {why.reason}.")
    return why.applied_to(cases)


def all_answers(found: Assessment, only: str | None = None) -> Answers:
    """Answer every question that the settings allow, or at least those of ``only`` one name."""
    known = _known_answers(found)
    if None not in known and only not in known:
        known[only] = _answers(found, only)
    return known.get(None) or known[only]


@once_per_argument
def _known_answers(found: Assessment) -> dict[str | None, Answers]:
    return {}


def _answers(found: Assessment, only: str | None) -> Answers:
    """Stream each fit once."""
    fitted = found.fitted
    questions = (
        [q for q in standard_questions(found) if only in (None, q.name)] if fitted.fits else []
    )
    if not questions:
        return Answers(pd.DataFrame(columns=ANSWER_COLUMNS))
    fit, target = fitted.imputer(None), fitted.study.analysis.target_bad_rate
    overall, swept, cutoffs, bias = [], [], [], ""
    for own, by_sweep in _with_sweep(found, questions, None):
        name = own.question.name
        overall.append(_tabulated(found, own, False).assign(question=name))
        if by_sweep:
            swept.append(_tabulated(found, by_sweep, True).assign(question=name))
        if name == "profit":
            cutoffs.append(_cutoffs(found, own, by_sweep, target).assign(question="cutoffs"))
            bias = own.question.note
    table = pd.concat([*map(_without_today, overall + swept), *cutoffs], ignore_index=True)
    return Answers(table.reindex(columns=ANSWER_COLUMNS), bias, thinned_for_answers(fit).size)


def _measured(
    found: Assessment, questions: Sequence[Question], method: str | None, sweep: bool
) -> list[Measured]:
    """Questions about a policy or about groups that have fits of their own go to those."""
    asked: dict[Imputer, list[Question]] = {}
    for question in questions:
        fitted = found.fitted.about(*question.policies)
        fit: Imputer = fitted.swept(method) if sweep else fitted.imputer(method)
        if (
            not sweep
            and not method
            and fitted.by_group
            and question.group == fitted.by_group.column
        ):
            fit = fitted.by_group
        asked.setdefault(fit, []).append(question)
    measured = (measure_questions(own, thinned_for_answers(fit)) for fit, own in asked.items())
    by_question = {one.question: one for part in measured for one in part}
    return [by_question[question] for question in questions]


def _with_sweep(
    found: Assessment, questions: Sequence[Question], method: str | None
) -> list[tuple[Measured, Measured | None]]:
    fitted, sweep = found.fitted, found.fitted.sweep

    def measure(swept: bool) -> list[Measured]:
        return _measured(found, questions, None if swept else method, swept)

    kinds = [False] if sweep in (None, fitted.imputer(method)) else [False, True]
    by_fit = map_in_threads(measure, kinds, fitted.study.cores)
    return [
        (own, swept if sweep else None) for own, swept in zip(by_fit[0], by_fit[-1], strict=True)
    ]


def _cutoffs(
    found: Assessment, own: Measured, swept: Measured | None, target: float | None
) -> pd.DataFrame:
    table, is_stated = _tabulated(found, own, False), own.fit.method == STATED.name
    extrapolated, chosen, scenarios = own.fit.log.roles.corrects_models or is_stated, {}, None
    if "profit" in own.draws:
        if swept or extrapolated:
            scenarios = profit_by_scenario(own if is_stated else swept or own, extrapolated)
        assumed = bool(own.fit.assumed_rho) or extrapolated
        chosen = choose_cutoffs(table, scenarios, _trusted(found, own), assumed)
    if target is not None:
        chosen |= target_cutoffs(table, target)
    return rows_at(table, chosen, scenarios)


def _trusted(found: Assessment, profit: Measured) -> Bools:
    """The cut-offs that no failed check, and no lack of comparable cases, puts in doubt."""
    fitted, cutoffs = found.fitted.about(*profit.question.policies), profit.question.subjects
    fit = fitted.imputer(profit.fit.method)
    log, policy = fitted.study.log, fitted.study.chosen(cutoffs["policy"].iloc[0])[0]
    # Overlap is judged at each cut-off, and convergence for this fit alone.
    blocking = set(BLOCKING_CHECKS) - {"overlap", "convergence"}
    doubts = blocking.intersection(failed_for(found.checks, policy.name))
    doubts |= {"overlap"}.intersection(failed_names(fitted.plan.checks))
    if doubts or not fit.converged or fitted.plan.leaves_unidentified(fit.method):
        return np.zeros(len(cutoffs), dtype=bool)
    ranking = Ranking(policy.risk, log.weights)
    shares = [fitted.support.share_of(ranking.shares(rate)) for rate in cutoffs["acceptance_rate"]]
    return np.array(shares) < fitted.support.limit


def _without_today(table: pd.DataFrame) -> pd.DataFrame:
    """Today's decisions are a candidate among the cut-offs, but no point on a policy's curve."""
    if "keeps_today" not in table:
        return table
    return table[~table["keeps_today"]].drop(columns="keeps_today")


def _tabulated(found: Assessment, measured: Measured, by_rho: bool) -> pd.DataFrame:
    study, fit = found.fitted.study, measured.fit
    table = (measured.by_rho if by_rho else measured.overall)(study.analysis.level, study.truth)
    policies = measured.question.policies
    failed = failed_for(found.checks, *policies)
    why = withheld(found.fitted.about(*policies), found.checks, fit.method, *policies, swept=by_rho)
    if why or measured.question.note:
        table = (why or Withheld(measured.question.note)).applied_to(table)
    notes = {
        measured.question.note: measured.question.note,
        f"failed checks: {', '.join(failed)}": failed,
        why.note if why else "": why,
        "envelope over the sweep": measured.rho is not None and not by_rho and fit.method in MODELS,
        "unidentified": found.fitted.plan.leaves_unidentified(fit.method),
        "assumes that nothing is hidden": METHODS[fit.method].nothing_hidden,
        fit.approximation: fit.approximation,
        "recomputed from an older file": found.fitted.recomputed,
    }
    note = "; ".join(n for n, holds in notes.items() if holds)
    own = table.pop("note") + "; " if "note" in table else None
    return table.assign(
        method=fit.method, note=note if own is None else (own + note).str.strip("; ")
    )
