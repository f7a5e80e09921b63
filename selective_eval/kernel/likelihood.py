"""Hyperparameters by marginal likelihood.

Each column of the responses is modelled as ``N(mean, scale * (K + ridge * I))``. The scale is
profiled out, and a constant mean is integrated out (REML). Weak priors keep the fit away from
"no signal" and "this input does not matter", where intervals would collapse.
"""

import numpy as np
from scipy.linalg import cho_factor
from scipy.linalg.lapack import dpotri
from scipy.optimize import minimize, minimize_scalar

from selective_eval.core import Bools, Floats
from selective_eval.kernel.kernels import Kernel, gradient_of, parameters_of, with_parameters
from selective_eval.kernel.sample import Sample

# As multiples of the kernel's variance. At a lower ridge, rounding rivals the variance.
_LOG_RIDGE_BOUNDS = (np.log(1e-6), np.log(1e6))
_PRIOR_SD = 1.5
# How far tuning may move a hyperparameter from its start, on the unbounded scale.
_MAX_MOVE = 6.0
_BLOCK_ROWS = 400
_BLOCKS = 5


def best_ridge(
    eigenvalues: Floats, loadings: Floats, total: float, freedom: float, variance: float
) -> tuple[float, float]:
    """Return the most likely ridge on all rows, and its deviance.

    Parameters
    ----------
    eigenvalues
        Of the Gram matrix.
    loadings
        Each eigenvalue times the squared projection of the responses on its eigenvector.
    total, freedom
        The responses' sum of squares and its degrees of freedom.
    variance
        The kernel's mean prior variance.
    """

    def deviance(log_ridge: float) -> float:
        ridge = variance * np.exp(log_ridge)
        unexplained = max(total - np.sum(loadings / (eigenvalues + ridge)), 1e-14 * total, 1e-300)
        fit = freedom * np.log(unexplained) + np.sum(np.log1p(eigenvalues / ridge))
        return float(fit + np.logaddexp(0.0, log_ridge))

    grid = np.linspace(*_LOG_RIDGE_BOUNDS, 57)
    best = int(np.argmin([deviance(point) for point in grid]))
    bracket = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    found = minimize_scalar(deviance, bounds=bracket, method="bounded")
    return float(variance * np.exp(found.x)), float(found.fun)


def best_kernel(
    start: Kernel,
    points: Floats,
    responses: Floats,
    *,
    free: Bools,
    centre: bool,
    ridge: float | None = None,
    sample: Sample | None = None,
) -> tuple[Kernel, float]:
    """Tune the ``free`` hyperparameters of ``start``, whose values also centre their priors.

    Large data enter as a few independent blocks of random rows. That settles the kernel's
    shape; `best_ridge` then weighs signal against noise on every row, starting from the rough
    ridge that is returned here.
    """
    if not np.ptp(responses, axis=0).any() or (ridge and not free.any()):
        return start, ridge or 0.0
    rows = (sample or Sample(np.ones(len(points)))).independent_rows(_BLOCK_ROWS * _BLOCKS)
    groups = np.array_split(rows, -(-len(rows) // _BLOCK_ROWS))
    prior = parameters_of(start)
    variance = float(np.mean(start.diagonal(points[rows])))
    responses = responses - centre * responses.mean(axis=0)
    responses = responses / np.sqrt(np.mean(responses**2))

    def tuned(moves: Floats) -> Kernel:
        return with_parameters(start, prior + moves) if free.any() else start

    def objective(guess: Floats, used: int) -> tuple[float, Floats]:
        moves, log_ridge = guess[:-1], guess[-1]
        data = [(points[group], responses[group]) for group in groups[:used]]
        value, slope = _deviance(tuned(moves), variance * np.exp(log_ridge), data, centre)
        value += np.sum(moves**2) / _PRIOR_SD**2 + np.logaddexp(0.0, log_ridge)
        slope += np.r_[2 * moves / _PRIOR_SD**2, 1 / (1 + np.exp(-log_ridge))]
        # L-BFGS takes a first step as long as the gradient, so keep that modest.
        return value / np.sqrt(len(rows)), slope / np.sqrt(len(rows))

    ridges = _LOG_RIDGE_BOUNDS if ridge is None else (np.log(ridge / variance),) * 2
    bounds = [(-_MAX_MOVE * flag, _MAX_MOVE * flag) for flag in free] + [ridges]

    def descend(guess: Floats, used: int) -> tuple[float, Floats]:
        options = {"maxfun": 60, "ftol": 1e-6, "gtol": 1e-3}
        found = minimize(
            objective, guess, (used,), "L-BFGS-B", jac=True, bounds=bounds, options=options
        )
        return found.fun, found.x

    starts = [np.r_[shift * free, np.clip(-1.0, *ridges)] for shift in (0.0, -1.5)]
    _, best = min((descend(guess, 1) for guess in starts), key=lambda found: found[0])
    if len(groups) > 1:
        _, best = descend(best, len(groups))
    return tuned(best[:-1]), float(variance * np.exp(best[-1]))


def _deviance(
    kernel: Kernel, ridge: float, data: list[tuple[Floats, Floats]], centre: bool
) -> tuple[float, Floats]:
    """Return -2 log likelihood, and its gradient in the kernel's parameters and the log ridge."""
    fits = [_precision(kernel(points) + ridge * np.eye(len(points)), centre) for points, _ in data]
    solved = [fit[0] @ responses for fit, (_, responses) in zip(fits, data, strict=True)]
    squares = 1e-12 + sum(abs(np.vdot(a, z)) for a, (_, z) in zip(solved, data, strict=True))
    freedom = sum(len(points) - centre for points, _ in data)
    slope = np.zeros(len(parameters_of(kernel)) + 1)
    for (points, _), (precision, _), weights in zip(data, fits, solved, strict=True):
        sensitivity = precision - (freedom / squares * weights) @ weights.T
        slope += np.r_[gradient_of(kernel, points, sensitivity), ridge * np.trace(sensitivity)]
    return float(freedom * np.log(squares) + sum(log_det for _, log_det in fits)), slope


def _precision(covariance: Floats, centre: bool) -> tuple[Floats, float]:
    """Return the inverse and the log determinant, with a constant mean projected out."""
    factor, _ = cho_factor(covariance, lower=True, overwrite_a=True, check_finite=False)
    log_det = 2 * np.sum(np.log(np.diag(factor)))
    lower = np.tril(dpotri(factor, lower=1)[0])
    precision = lower + np.tril(lower, -1).T
    if centre:
        sums = precision.sum(axis=1)
        precision -= np.outer(sums, sums / sums.sum())
        log_det += np.log(sums.sum())
    return precision, float(log_det)
