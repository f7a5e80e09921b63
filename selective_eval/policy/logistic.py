"""The logistic regressions that policies, baselines and checks lean on."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LogisticRegression

from selective_eval.core import Bools, Floats
from selective_eval.log.clusters import clusters
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import linear_design
from selective_eval.log.known import KnownOutcomes

FOLDS = 5
# Beyond this, a square matrix of the terms costs more than iterating.
MOST_TERMS_TO_FACTORISE = 500


def logistic_probabilities(
    matrix: Floats, target: Bools, weights: Floats, share: Floats | Bools
) -> Floats:
    """Fit a lightly ridged logistic model on a ``share`` of each row, and predict for every row."""
    train, weights = share > 0, share * weights / weights.mean()
    rate = np.average(target[train], weights=weights[train]) if train.any() else 0.5
    if matrix.shape[1] == 0 or rate in (0.0, 1.0) or not train.any():
        return np.full(len(target), rate)
    solver = "newton-cholesky" if matrix.shape[1] <= MOST_TERMS_TO_FACTORISE else "newton-cg"
    model = LogisticRegression(solver=solver, tol=1e-8, max_iter=200)
    model.fit(matrix[train], target[train], sample_weight=weights[train])
    # Rounding keeps identical cases tied, wherever they sit in the matrix.
    return model.predict_proba(matrix)[:, 1].round(11)


def failure_chances(log: DecisionLog, known: KnownOutcomes) -> Floats:
    """Each case's chance of failing, if it is like the cases whose outcome is known."""
    matrix = linear_design(log).matrix(linear_design(log).in_outcome)
    return logistic_probabilities(matrix, known.failed, log.weights, known.share)


def cross_fitted(log: DecisionLog, matrix: Floats, target: Bools, share: Floats | Bools) -> Floats:
    """Predict each case's ``target`` from a ``share`` of each row in the other folds."""

    def predict(held_out: Bools) -> Floats:
        return logistic_probabilities(matrix, target, log.weights, share * ~held_out)[held_out]

    return by_fold(log, predict)


def by_fold(log: DecisionLog, predict: Callable[[Bools], Floats]) -> Floats:
    """Gather the predictions for each held-out fold. One person's cases share a fold."""
    fold, predictions = clusters(log) % FOLDS, np.empty(len(log))
    for held_out in (fold == k for k in np.unique(fold)):
        predictions[held_out] = predict(held_out)
    return predictions
