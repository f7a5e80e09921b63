"""Bayesian logistic regression in a normal approximation, for the small side models."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from selective_eval.core.arrays import Bools, Floats

_MOST_STEPS, _LONGEST_STEP = 100, 2.0


@dataclass(frozen=True, eq=False)
class Slopes:
    """The normal approximation to a logistic regression's posterior."""

    mean: Floats
    covariance: Floats

    def z_score(self, contrast: list[float], null: float = 0.0) -> float:
        """How many standard deviations a combination of the slopes lies above ``null``."""
        weights = np.array(contrast)
        return float((weights @ self.mean - null) / np.sqrt(weights @ self.covariance @ weights))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Some draws of the slopes, a row for each."""
        return rng.multivariate_normal(self.mean, self.covariance, count, method="cholesky")


def fit_slopes(
    matrix: Floats,
    target: Bools | Floats,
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
        gradient = matrix.T @ (weights * (target - chances)) - precision @ (slopes - prior_mean)
        step = np.linalg.solve(curvature, gradient)
        slopes += step / max(1.0, abs(step).max() / _LONGEST_STEP)
        if abs(step).max() < 1e-9:
            break
    return Slopes(slopes, np.linalg.inv(curvature))
