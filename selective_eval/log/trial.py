"""A trial of refused cases that were drawn with unequal probabilities."""

import numpy as np
from sklearn.linear_model import GammaRegressor

from selective_eval.core import Bools, Floats, once_per_argument
from selective_eval.log.decision_log import DecisionLog, numbers_in
from selective_eval.log.plain_terms import plain_terms, side_by_side

_RIDGE = 5.0


def probabilities(log: DecisionLog) -> Floats:
    """Each refused case's chance of being drawn for the trial: 1 if none is given. Others get 0."""
    if log.roles.trial_probability is None:
        return (~log.accepted).astype(float)
    return np.nan_to_num(numbers_in(log, log.roles.trial_probability)) * ~log.accepted


@once_per_argument
def outcome_shares(log: DecisionLog) -> Floats:
    """The weight of each case's outcome in a likelihood, if it has one: 1 outside such a trial.

    Sampling that depends only on the models' columns is ignorable, and weighting for it would lose
    precision. So each inverse probability is divided by its prediction from them (Pfeffermann and
    Sverchkov 1999). The largest weight is 1, so that no outcome counts as more than one case.
    """
    shares, rows = np.ones(len(log)), np.flatnonzero(numbers_in(log, log.roles.trial) == 1)
    if log.roles.trial_probability is None or not len(rows):
        return shares
    inverse = 1 / probabilities(log)[rows]
    terms = side_by_side(len(rows), *plain_terms(log, log.known_before, rows).values())
    model = GammaRegressor(alpha=_RIDGE / len(rows), max_iter=1_000, tol=1e-8)
    unexplained = inverse / model.fit(terms, inverse).predict(terms)
    shares[rows] = (unexplained / unexplained.max()).round(4).clip(1e-4)
    return shares


def bad_rate_in_trial(log: DecisionLog, among: Bools, z: float) -> tuple[float, float, float]:
    """The weighted bad rate of the trial's cases ``among`` some, and Wilson's interval."""
    rows = among & log.labelled & ~log.accepted
    if not rows.any():
        return np.nan, np.nan, np.nan
    weights = log.weights[rows] / probabilities(log)[rows]
    rate = np.average(log.failed[rows], weights=weights)
    cases = weights.sum() ** 2 / (weights @ weights)  # Kish's effective sample size
    middle = (cases * rate + z**2 / 2) / (cases + z**2)
    half_width = z * np.sqrt(cases * rate * (1 - rate) + z**2 / 4) / (cases + z**2)
    return float(rate), float(middle - half_width), float(middle + half_width)
