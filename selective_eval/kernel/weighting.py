"""Estimators that weight logged rows by the ratio of target to logging probability."""

from dataclasses import dataclass

import numpy as np

from selective_eval.core.arrays import Floats
from selective_eval.kernel.counterfactual import Counterfactual
from selective_eval.kernel.estimators import Problem
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.pivots import distinct_rows
from selective_eval.kernel.targets import Targets

WEIGHTING = ("ips", "snips", "doubly-robust")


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


def weighted_estimate(method: str, problem: Problem, ratios: Floats) -> Gaussian:
    """Return one of `WEIGHTING` with its normal approximation. NaN marks a policy out of reach."""
    reached = np.nansum(ratios, axis=0) > 0
    weights = np.where(reached, ratios, 1.0) / len(ratios)
    values = problem.rewards[:, 0] if problem.second is None else problem.link.at_rewards
    found = _METHODS[method](problem.embedding, values, weights)
    sources = {"log": found.errors.T @ found.errors, **found.other_sources}
    # A few heavy rows that happen to agree would otherwise claim no variance at all.
    floor = found.noise * np.sum(weights**2, axis=0)
    sources["log"] += np.diag(np.maximum(floor - np.diag(sources["log"]), 0.0))
    if problem.second is not None:
        sources["outcomes"] = problem.link.covariance(found.weights)
    blank = np.where(reached, 1.0, np.nan)
    blanked = {name: part * np.outer(blank, blank) for name, part in sources.items()}
    return Gaussian(found.mean * blank, blanked)


@dataclass(frozen=True)
class _Weighted:
    """An estimate, with each row's part in its error and each row's weight in it."""

    mean: Floats
    errors: Floats
    weights: Floats
    noise: float
    other_sources: dict[str, Floats]


def _residuals(stage: Counterfactual, values: Floats) -> Floats:
    """Leave each row out of its own prediction, which stands in for cross-fitting."""
    model = stage.regression
    fitted = model.predict(values[:, None], model.points)[:, 0]
    return (values - fitted) / np.maximum(1 - model.leverage, 1e-6)


def _ips(stage: Counterfactual, values: Floats, weights: Floats) -> _Weighted:
    terms = weights * values[:, None]
    noise = float(np.mean(_residuals(stage, values) ** 2))
    return _Weighted(terms.sum(axis=0), terms - terms.mean(axis=0), weights, noise, {})


def _snips(stage: Counterfactual, values: Floats, weights: Floats) -> _Weighted:
    shares = weights / weights.sum(axis=0)
    mean, noise = values @ shares, float(np.mean(_residuals(stage, values) ** 2))
    return _Weighted(mean, shares * (values[:, None] - mean), shares, noise, {})


def _doubly_robust(stage: Counterfactual, values: Floats, weights: Floats) -> _Weighted:
    direct, residuals = stage.by_policy(values), _residuals(stage, values)
    terms = weights * residuals[:, None]
    model = stage.regression
    inflated = weights / np.maximum(1 - model.leverage, 1e-6)[:, None]
    linear = stage.average.weights + inflated - model.predict(inflated, model.points)
    sampling = {name: part for name, part in direct.sources.items() if name == "target"}
    mean, noise = direct.mean + terms.sum(axis=0), float(np.mean(residuals**2))
    return _Weighted(mean, terms - terms.mean(axis=0), linear, noise, sampling)


_METHODS = dict(zip(WEIGHTING, (_ips, _snips, _doubly_robust), strict=True))
