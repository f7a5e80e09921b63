"""Estimators that weight logged rows by the ratio of target to logging probability."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from selective_eval.core import Floats
from selective_eval.kernel.estimators import KernelProblem
from selective_eval.kernel.first_stage import FirstStage
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.pivots import distinct_rows
from selective_eval.kernel.targets import Targets


@dataclass(frozen=True)
class Weighted:
    """An estimate, with each row's part in its error and each row's weight in it."""

    mean: Floats
    errors: Floats
    weights: Floats
    noise: float
    other_sources: dict[str, Floats]


Weighting = Callable[[FirstStage, Floats, Floats], Weighted]


def importance_ratios(inputs: Floats, propensities: Floats, targets: Targets) -> Floats:
    """Return a ratio for each logged row and policy. The last input column is a discrete action.

    A policy with contexts that were never logged gets NaN, since weighting cannot reach them.
    """
    count, both = len(inputs), np.vstack([inputs, targets.points])
    rows, contexts = distinct_rows(both)[1], distinct_rows(both[:, :-1])[1]
    shares = np.zeros((rows.max() + 1, targets.shares.shape[1]))
    shares[rows[count:]] = targets.shares
    logged_share = np.bincount(contexts[:count], minlength=contexts.max() + 1) / count
    ratios = shares[rows[:count]] / (logged_share[contexts[:count]] * propensities)[:, None]
    ratios[:, targets.shares[logged_share[contexts[count:]] == 0].any(axis=0)] = np.nan
    return ratios


def effective_sizes(ratios: Floats) -> Floats:
    """Return Kish's effective sample size for each column."""
    return ratios.sum(axis=0) ** 2 / np.maximum(np.sum(ratios**2, axis=0), 1e-300)


def weighted_estimate(weighting: Weighting, problem: KernelProblem, ratios: Floats) -> Gaussian:
    """Return an estimate with its normal approximation. NaN marks a policy out of reach."""
    reached = np.nansum(ratios, axis=0) > 0
    weights = np.where(reached, ratios, 1.0) / len(ratios)
    values = problem.rewards[:, 0] if problem.second is None else problem.link.at_rewards
    found = weighting(problem.embedding, values, weights)
    sources = {"log": found.errors.T @ found.errors, **found.other_sources}
    # A few heavy rows that happen to agree would otherwise claim no variance at all.
    floor = found.noise * np.sum(weights**2, axis=0)
    sources["log"] += np.diag(np.maximum(floor - np.diag(sources["log"]), 0.0))
    if problem.second is not None:
        sources["outcomes"] = problem.link.covariance(found.weights)
    blank = np.where(reached, 1.0, np.nan)
    blanked = {name: part * np.outer(blank, blank) for name, part in sources.items()}
    return Gaussian(found.mean * blank, blanked)


def _residuals(stage: FirstStage, values: Floats) -> Floats:
    """Leave each row out of its own prediction, which stands in for cross-fitting."""
    model = stage.regression
    fitted = model.predict(values[:, None], model.points)[:, 0]
    return (values - fitted) / np.maximum(1 - model.leverage, 1e-6)


def ips(stage: FirstStage, values: Floats, weights: Floats) -> Weighted:
    """Inverse propensity scoring."""
    terms = weights * values[:, None]
    noise = float(np.mean(_residuals(stage, values) ** 2))
    return Weighted(terms.sum(axis=0), terms - terms.mean(axis=0), weights, noise, {})


def snips(stage: FirstStage, values: Floats, weights: Floats) -> Weighted:
    """The same, with the weights scaled to sum to 1."""
    shares = weights / weights.sum(axis=0)
    mean, noise = values @ shares, float(np.mean(_residuals(stage, values) ** 2))
    return Weighted(mean, shares * (values[:, None] - mean), shares, noise, {})


def doubly_robust(stage: FirstStage, values: Floats, weights: Floats) -> Weighted:
    """The kernel estimate, corrected by its weighted residuals."""
    direct, residuals = stage.by_policy(values), _residuals(stage, values)
    terms = weights * residuals[:, None]
    model = stage.regression
    inflated = weights / np.maximum(1 - model.leverage, 1e-6)[:, None]
    linear = stage.average.weights + inflated - model.predict(inflated, model.points)
    sampling = {name: part for name, part in direct.sources.items() if name == "target"}
    mean, noise = direct.mean + terms.sum(axis=0), float(np.mean(residuals**2))
    return Weighted(mean, terms - terms.mean(axis=0), linear, noise, sampling)
