"""Choose whom to accept in a trial, among new applicants."""

from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats, InputError, notify, quoted
from selective_eval.evaluate.assess import Assessment
from selective_eval.evaluate.recommendation import actions_of
from selective_eval.evaluate.recommending import advice_of
from selective_eval.evaluate.settings import Trial
from selective_eval.evaluate.stakes import stakes_of_new_cases
from selective_eval.log.cases import marked
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import deciders_rate
from selective_eval.log.later import decision_column, decisions_in
from selective_eval.log.meanings import NO
from selective_eval.log.new_cases import new_cases, read_as_the_log
from selective_eval.log.roles import FILE_OF_ORIGIN
from selective_eval.log.shifts import warn_of_differences, with_usual_values
from selective_eval.log.strategy import left_to_deciders
from selective_eval.questions.export import keyed
from selective_eval.strategies.advice import Advice
from selective_eval.strategies.rules import ACCEPT
from selective_eval.strategies.trial_plan import TrialDesign
from selective_eval.tables.frames import select_columns

_DRAWS = 400


def trial_plan(found: Assessment, table: Any, asked: Trial) -> pd.DataFrame:
    """The list, with the plan's figures in ``attrs["plan"]``."""
    if (asked.cases is None) == (asked.budget is None):
        raise InputError("Give the trial's size with --cases or with --budget, and not both.")
    design, rows, ids = trial_design(found, table)
    size = asked.cases or design.cases_within(asked.budget or 0.0)
    if not 1 <= size <= len(rows):
        given = (
            f"--cases is {size:,}" if asked.cases else f"--budget {asked.budget:g} pays for no case"
        )
        raise InputError(f"{given}, and {len(rows):,} refused applicants can be drawn. Change it.")
    swap_ins = int(design.swap_in.sum())
    notify(
        f"Only {swap_ins:,} applicants are swap-ins, so the trial takes other refused ones too.",
        size > swap_ins,
    )
    probabilities = design.probabilities(size)
    drawn = design.draw(probabilities, asked.seed)
    plan = ids.assign(trial=0, trial_probability=0.0, swap_in=0)
    for name, values in zip(plan.columns[-3:], (drawn, probabilities, design.swap_in), strict=True):
        column = plan[name].to_numpy().copy()
        column[rows] = values
        plan[name] = column
    loss, loss_lower, loss_upper = design.loss(drawn, asked.seed)
    plan.attrs = {
        "plan": {
            "cases": int(drawn.sum()),
            "swap_ins": swap_ins,
            "strategy": " ".join(advice_of(found).contender.lines()),
            "break_even": design.break_even,
            "expected_bad_rate": float(design.chances[:, design.swap_in].mean()),
            "chance_of_settling": design.chance_of_settling(probabilities),
            "expected_loss": loss,
            "loss_lower": loss_lower,
            "loss_upper": loss_upper,
            "objective": advice_of(found).objective,
            "in_money": found.fitted.study.analysis.gain is not None,
            "level": design.level,
            "curve": design.curve().to_dict("list"),
        }
    }
    return plan


def trial_design(found: Assessment, table: Any) -> tuple[TrialDesign, np.ndarray, pd.DataFrame]:
    """The design, the positions of its applicants in the table, and the table's ids."""
    study, fit, advice = found.fitted.study, found.fitted.imputer(None), advice_of(found)
    fit = fit.thinned(max(1, fit.size // _DRAWS))
    new = new_cases(fit.log, table)
    cases = with_usual_values(fit.log, new)
    rows = np.flatnonzero(_may_be_drawn(fit.log, cases, new.table))
    is_mostly_refused = len(rows) / len(cases) > (2 - deciders_rate(fit.log)) / 2
    warn_of_differences(fit.log, new, ~fit.log.accepted if is_mostly_refused else True)
    swap_in = np.ones(len(rows), bool)
    if advice.contender.rules:
        swap_in = actions_of(study, advice.contender, new.table)[rows] == ACCEPT
    if not swap_in.any():
        raise InputError(
            f"Of these {len(cases):,} applicants, {len(rows):,} are refused and not knocked out, "
            "and the strategy would accept none. Give more applicants."
        )
    chances = np.array(
        [own.astype(np.float32) for own in fit.forecasts(cases.iloc[rows], np.zeros(len(rows)))]
    )
    gains, losses = (own[rows] for own in stakes_of_new_cases(found, new.table))
    test = _break_even(advice, gains[swap_in], losses[swap_in])
    key = study.log.roles.id if study.log.roles.id in new.table else None
    ids = keyed(pd.DataFrame(index=cases.index), key, new.table)
    return (
        TrialDesign(chances, fit.rho_of_draws, losses, swap_in, *test, study.analysis.level),
        rows,
        ids,
    )


def _may_be_drawn(log: DecisionLog, cases: pd.DataFrame, table: pd.DataFrame) -> Bools:
    """Those that are refused today, by their decision if they have one, and are not knocked out."""
    roles, name = log.roles, decision_column(log)
    knockout = tuple(filter(None, [roles.knockout]))
    table = read_as_the_log(log, table, (*knockout, *[name] * (name in table)))
    barred = marked(select_columns(table, knockout), roles.knockout, "knocked-out rows")
    if name in table and table[name].notna().any():
        decisions = decisions_in(log, table)
        by_rule = table[name].isna().to_numpy() & ~left_to_deciders(cases, roles)
        return ((decisions == NO) | by_rule) & ~barred
    if name == FILE_OF_ORIGIN and not roles.has_strategy:
        notify("The log's refused cases had a file of their own, so these are taken as refused.")
        return ~barred
    if not roles.has_strategy:
        raise InputError(
            f"A trial draws from the refused, and the table has no decisions in {quoted([name])}. "
            "Add today's decision for each applicant."
        )
    return ~left_to_deciders(cases, roles) & ~barred


def _break_even(advice: Advice, gains: Floats, losses: Floats) -> tuple[float, float]:
    """The swap-ins' break-even bad rate, and its standard error. For profit it is exact."""
    if advice.objective == "profit":
        return float(gains.sum() / (gains + losses).sum()), 0.0
    rows = advice.strategies[advice.strategies["family"] == advice.contender.family]
    own, rate = rows.iloc[0], advice.row("today")["book_bad_rate"]
    rate = float(np.clip(rate if np.isnan(own["break_even"]) else own["break_even"], 0.001, 0.999))
    return rate, float(np.sqrt(rate * (1 - rate) / own["swap_outs"])) if own["swap_outs"] else 0.0
