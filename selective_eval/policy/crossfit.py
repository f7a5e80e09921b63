"""Logistic predictions for each case from a model that never saw it."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from selective_eval.core.arrays import Bools, Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import shuffled_positions

FOLDS = 5


def logistic_probabilities(matrix: Floats, target: Bools, weights: Floats, train: Bools) -> Floats:
    """Fit a lightly ridged logistic model on the ``train`` rows, and predict for every row."""
    rate = np.average(target[train], weights=weights[train]) if train.any() else 0.5
    if matrix.shape[1] == 0 or rate in (0.0, 1.0) or not train.any():
        return np.full(len(target), rate)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-8, max_iter=200)
    model.fit(matrix[train], target[train], sample_weight=weights[train] / weights.mean())
    # Rounding keeps identical cases tied, wherever they sit in the matrix.
    return model.predict_proba(matrix)[:, 1].round(11)


def cross_fitted(log: DecisionLog, matrix: Floats, target: Bools, train: Bools) -> Floats:
    """Predict each case's ``target`` from the ``train`` rows of the other folds."""
    fold = shuffled_positions(log) % FOLDS
    predictions = np.empty(len(log))
    for held_out in (fold == k for k in range(FOLDS)):
        fitted = logistic_probabilities(matrix, target, log.weights, train & ~held_out)
        predictions[held_out] = fitted[held_out]
    return predictions
