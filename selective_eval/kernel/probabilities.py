"""What a Gaussian model of 0/1 outcomes needs in order to speak of probabilities."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from selective_eval.core import Floats

# Weak normal priors on a logistic curve's intercept and on its slope per standard deviation.
_TREND_PRECISION = np.diag([1 / 10**2, 1 / 2**2])
_ALL = slice(None)


def into_unit_interval(values: Floats, among: slice = _ALL) -> Floats:
    """Move each row to the nearest probabilities that have the same mean ``among`` some columns.

    Clipping alone would add failures where they are rare, since it lifts every negative value
    and lowers none. Shifting a row before clipping it takes that gain back.
    """
    draws = values[:, among]
    wanted = np.clip(draws.mean(axis=1), 0.0, 1.0)
    low, high = draws.min(axis=1) - 1, draws.max(axis=1)
    shift = np.clip(0.0, low, high)
    for _ in range(60):
        clipped = np.clip(draws - shift[:, None], 0.0, 1.0)
        excess = clipped.mean(axis=1) - wanted
        unsettled = np.abs(excess) > 1e-7
        if not unsettled.any():
            break
        low, high = np.where(excess > 0, shift, low), np.where(excess < 0, shift, high)
        slope = np.mean((clipped > 0) & (clipped < 1), axis=1)
        newton = shift + excess / np.maximum(slope, 1e-12)
        step = np.where((low < newton) & (newton <= high), newton, (low + high) / 2)
        shift = np.where(unsettled, step, shift)
    return clipped if among == _ALL else np.clip(values - shift[:, None], 0.0, 1.0)


def fit_trend(index: Floats, labels: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the posterior mode and covariance of a logistic curve's intercept and slope."""
    design = np.c_[np.ones(len(index)), index]

    def loss(trend: Floats) -> tuple[float, Floats]:
        logits, prior_gradient = design @ trend, _TREND_PRECISION @ trend
        value = weights @ (np.logaddexp(0.0, logits) - labels * logits) + trend @ prior_gradient / 2
        return value, design.T @ (weights * (expit(logits) - labels)) + prior_gradient

    def curvature(trend: Floats) -> Floats:
        fitted = expit(design @ trend)
        return (design.T * (weights * fitted * (1 - fitted))) @ design + _TREND_PRECISION

    mode = minimize(loss, np.zeros(2), jac=True, hess=curvature, method="trust-exact").x
    return mode, np.asarray(np.linalg.inv(curvature(mode)), float)


def trend_probabilities(trend: Floats, covariance: Floats, index: Floats) -> Floats:
    """Return the curve's posterior mean at each index, by MacKay's probit approximation."""
    design = np.c_[np.ones(len(index)), index]
    variance = np.sum(design @ covariance * design, axis=1)
    return expit(design @ trend / np.sqrt(1 + np.pi * variance / 8))
