"""Pose the questions of ``--disparity``, with bounds that need no model beside them."""

from dataclasses import replace

import numpy as np

from selective_eval.core import Bools, Floats, InputError
from selective_eval.evaluate.curves import assignment_holds
from selective_eval.evaluate.fit import Fitted
from selective_eval.log.cases import without_unused_levels
from selective_eval.log.decision_log import with_cases
from selective_eval.log.derived import deciders_rate
from selective_eval.methods.registry import ROBUST_RANGE, WORST_CASE
from selective_eval.outcomes.grouped import numbered_groups
from selective_eval.outcomes.stages import Stages
from selective_eval.questions.disparity import disparate_impact, impact_bounds
from selective_eval.questions.question import Question
from selective_eval.questions.sums import usual_rate

SHARED_SIGNAL = "assumes one hidden signal for all groups"


def disparity_questions(fitted: Fitted, policy: str | None, by_decider: bool) -> list[Question]:
    """Each decider's disparate impact; or that of all of them, and then each policy's."""
    study, log, fit = fitted.study, fitted.study.log, fitted.by_group
    if fit is None:
        raise InputError(
            "Disparate impact needs a fit for each group. Evaluate with --disparity, and name the "
            "same column in --group."
        )
    group, names = numbered_groups(log.cases[fit.column])
    notes = {name: SHARED_SIGNAL for name in names if name not in fit.parts}
    if by_decider:
        if log.roles.decider is None or policy is not None:
            raise InputError("by_decider needs a log with --decider, and takes no policy.")
        return [disparate_impact(log, fit.column, None, deciders_rate(log), notes, by_decider)]
    own = disparate_impact(log, fit.column, None, deciders_rate(log), notes)
    ranges = np.array([_failure_range(fitted, group == k) for k in range(len(names))])
    questions = [
        replace(own, bounds={"disparate_impact": impact_bounds(log, study.known, group, ranges)})
    ]
    for one in study.chosen(policy):
        rate = usual_rate(log, one, study.analysis.operating_rate)
        questions.append(disparate_impact(log, fit.column, one, rate, notes))
    return questions


def _failure_range(fitted: Fitted, rows: Bools) -> Floats:
    """Bound a group's failure rate, had all of it been accepted."""
    study, log = fitted.study, fitted.study.log
    part = with_cases(log, without_unused_levels(log.cases[rows]))
    method = ROBUST_RANGE if assignment_holds(fitted) and part.labelled.any() else WORST_CASE
    assert method.curve is not None
    # The score only sorts cases into like ones, which narrows the range.
    risk = np.nan_to_num(study.policies[0].values[rows])
    curve = method.curve(Stages(part, study.known.take(rows)), risk, np.ones(1), study.analysis)
    return np.append(curve.lower, curve.upper)
