"""Logistic fits that do not depend on the policy, made once for each log."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from selective_eval.arrays import Bools, Floats
from selective_eval.baselines.groups import group_means
from selective_eval.log import DecisionLog
from selective_eval.policy.crossfit import cross_fitted, logistic_probabilities

Result = TypeVar("Result")


def once_per_log(compute: Callable[[DecisionLog], Result]) -> Callable[[DecisionLog], Result]:
    """Remember a result for as long as its log lives. Logs are immutable, so it cannot go stale."""
    results: WeakKeyDictionary[DecisionLog, Result] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(log: DecisionLog) -> Result:
        if log not in results:
            results[log] = compute(log)
        return results[log]

    return remembered


@once_per_log
def failure_chances(log: DecisionLog) -> Floats:
    """Each case's chance of failing, fitted on all the labelled cases."""
    matrix = _terms(log, log._linear_design.in_outcome)
    return logistic_probabilities(matrix, log.failed, log.weights, log.labelled)


@once_per_log
def held_out_chances(log: DecisionLog) -> tuple[Floats, Floats]:
    """Each case's chances of failing and of being labelled, cross-fitted."""
    design, everyone = log._linear_design, log.weights > 0
    failing = cross_fitted(log, _terms(log, design.in_outcome), log.failed, log.labelled)
    labelling = cross_fitted(log, _terms(log, design.in_decision), log.labelled, everyone)
    # Cases that the log cannot tell apart take their folds in row order, yet their scores may
    # differ. Sharing their predictions keeps that order out of the result.
    twins = np.unique(log._fingerprints, return_inverse=True)[1]
    return (
        group_means(twins, failing, log.weights)[twins],
        group_means(twins, labelling, log.weights)[twins],
    )


def _terms(log: DecisionLog, included: Bools) -> Floats:
    matrix = log._linear_design.matrix()
    return matrix if included.all() else matrix[:, included]
