"""The logistic regressions that policies, baselines and checks lean on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from selective_eval.core import Bools, Floats
from selective_eval.log.clusters import clusters
from selective_eval.log.decision_log import DecisionLog

FOLDS = 5
_MOST_STEPS, _LONGEST_STEP = 100, 2.0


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

    def predict(held_out: Bools) -> Floats:
        return logistic_probabilities(matrix, target, log.weights, train & ~held_out)[held_out]

    return by_fold(log, predict)


def by_fold(log: DecisionLog, predict: Callable[[Bools], Floats]) -> Floats:
    """Gather the predictions for each held-out fold. One person's cases share a fold."""
    fold, predictions = clusters(log) % FOLDS, np.empty(len(log))
    for held_out in (fold == k for k in np.unique(fold)):
        predictions[held_out] = predict(held_out)
    return predictions


@dataclass(frozen=True, eq=False)
class Slopes:
    """The normal approximation to a logistic regression's posterior."""

    mean: Floats
    covariance: Floats

    def z_score(self, contrast: list[float], null: float = 0.0) -> float:
        """How many standard deviations a combination of the slopes lies above ``null``."""
        weights = np.array(contrast)
        return float((weights @ self.mean - null) / np.sqrt(weights @ self.covariance @ weights))


def fit_slopes(
    matrix: Floats,
    target: Bools,
    weights: Floats,
    prior_sd: Floats | float,
    prior_mean: Floats | float = 0.0,
    offset: Floats | float = 0.0,
) -> Slopes:
    """Find the mode and curvature under independent normal priors, by Newton's method."""
    precision = np.diag(np.ones(matrix.shape[1]) / prior_sd**2)
    slopes = np.zeros(matrix.shape[1]) + prior_mean
    for _ in range(_MOST_STEPS):
        chances = expit(matrix @ slopes + offset)
        curvature = matrix.T * (weights * chances * (1 - chances)) @ matrix + precision
        pull = matrix.T @ (weights * (target - chances)) - precision @ (slopes - prior_mean)
        step = np.linalg.solve(curvature, pull)
        slopes += step / max(1.0, abs(step).max() / _LONGEST_STEP)
        if abs(step).max() < 1e-9:
            break
    return Slopes(slopes, np.linalg.inv(curvature))
