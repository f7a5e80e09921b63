"""Cases of one person are correlated, and so carry less information than independent ones."""

import numpy as np
import pandas as pd

from selective_eval.core import Floats, Ints, once_per_argument
from selective_eval.core.arrays import at_effective_size, variance_inflation
from selective_eval.log.caseloads import caseloads
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import shuffled_positions


@once_per_argument
def clusters(log: DecisionLog) -> Ints:
    """Number the people in a fixed shuffle. With no cluster column, each case is one."""
    positions = shuffled_positions(log)
    if log.roles.cluster is None:
        return positions
    first = pd.Series(positions).groupby(pd.factorize(log.cases[log.roles.cluster])[0])
    return np.unique(first.transform("min"), return_inverse=True)[1]


@once_per_argument
def design_effect(log: DecisionLog) -> float:
    """How many times the variance of the bad rate exceeds that of independent cases."""
    if log.roles.cluster is None:
        return 1.0
    return variance_inflation(clusters(log), _residuals(log))


@once_per_argument
def outcome_correlation(log: DecisionLog) -> float:
    """The correlation between two known outcomes of one person."""
    if log.roles.cluster is None:
        return 0.0
    weights = log.weights * log.labelled
    others = (np.bincount(clusters(log), weights) ** 2).sum() / (weights @ weights) - 1
    return min(1.0, (design_effect(log) - 1) / others) if others > 1e-9 else 0.0


def evidence_weights(log: DecisionLog) -> Floats:
    """Scale sampling weights to the effective number of cases, so they claim no extra evidence."""
    return at_effective_size(log.weights) / design_effect(log)


def signal_weights(log: DecisionLog) -> Floats:
    """As :func:`evidence_weights`, for the hidden signal, which is learnt by comparing deciders.

    Clustering need not weaken that comparison, as when several deciders judge one case. So the
    design effect is the geometric mean of two: the bad rate's, and that of its slope on leniency.
    """
    if log.roles.cluster is None:
        return evidence_weights(log)
    effects = caseloads(log).decider_effects[log.decider]
    effects = (effects - np.average(effects, weights=log.weights * log.labelled)).round(12)
    of_slope = (
        variance_inflation(clusters(log), _residuals(log) * effects)
        if effects.any()
        else design_effect(log)
    )
    return evidence_weights(log) * np.sqrt(design_effect(log) / of_slope)


def _residuals(log: DecisionLog) -> Floats:
    weights = log.weights * log.labelled
    return weights * (log.failed - np.average(log.failed, weights=weights))
