"""Estimators that weight logged rows by the ratio of target to logging probability."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from selective_eval.core import Bools, Floats
from selective_eval.kernel.estimators import KernelProblem
from selective_eval.kernel.first_stage import FirstStage
from selective_eval.kernel.gaussian import Gaussian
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
    ratios = targets.own_shares(inputs) * len(inputs) / propensities[:, None]
    is_unlogged = ~np.isin(targets.contexts, targets.contexts[targets.places(inputs)])
    ratios[:, targets.shares[is_unlogged].any(axis=0)] = np.nan
    return ratios


def effective_sizes(ratios: Floats) -> Floats:
    """Return Kish's effective sample size for each column."""
    return ratios.sum(axis=0) ** 2 / np.maximum(np.sum(ratios**2, axis=0), 1e-300)


def chance_gaps(ratios: Floats) -> Floats:
    """Return how far from 1 each column's mean can fall by chance: three standard errors."""
    return 3 * ratios.std(axis=0) / np.sqrt(len(ratios))


def do_not_average_one(ratios: Floats) -> Bools:
    """Say which columns' means are further from 1 than chance allows, and by over a tenth."""
    return np.abs(ratios.mean(axis=0) - 1) > np.maximum(chance_gaps(ratios), 0.1)


def weighted_estimate(weighting: Weighting, problem: KernelProblem, ratios: Floats) -> Gaussian:
    """Return an estimate with its normal approximation. NaN marks a policy out of reach."""
    reached = np.nansum(ratios, axis=0) > 0
    weights = np.where(reached, ratios, 1.0) / len(ratios)
    found = weighting(problem.embedding, problem.valued, weights)
    sources = {"log": found.errors.T @ found.errors, **found.other_sources}
    # A few heavy rows that happen to agree would otherwise claim no variance at all.
    floor = found.noise * np.sum(weights**2, axis=0)
    sources["log"] += np.diag(np.maximum(floor - np.diag(sources["log"]), 0.0))
    if problem.second is not None:
        sources["outcomes"] = problem.link.covariance(found.weights)
    blank = np.where(reached, 1.0, np.nan)
    blanked = {name: part * np.outer(blank, blank) for name, part in sources.items()}
    return Gaussian(found.mean * blank, blanked)


def ips(stage: FirstStage, values: Floats, weights: Floats) -> Weighted:
    """Inverse propensity scoring."""
    terms = weights * values[:, None]
    noise = float(np.mean(stage.held_out(values) ** 2))
    return Weighted(terms.sum(axis=0), terms - terms.mean(axis=0), weights, noise, {})


def snips(stage: FirstStage, values: Floats, weights: Floats) -> Weighted:
    """The same, with the weights scaled to sum to 1."""
    shares = weights / weights.sum(axis=0)
    mean, noise = values @ shares, float(np.mean(stage.held_out(values) ** 2))
    return Weighted(mean, shares * (values[:, None] - mean), shares, noise, {})


def doubly_robust(stage: FirstStage, values: Floats, weights: Floats) -> Weighted:
    """The kernel estimate, corrected by its weighted residuals."""
    direct, residuals = stage.by_policy(values), stage.held_out(values)
    terms = weights * residuals[:, None]
    model = stage.regression
    linear = stage.average.weights + model.residuals(weights / model.unfitted[:, None])
    sampling = {name: part for name, part in direct.sources.items() if name == "target"}
    mean, noise = direct.mean + terms.sum(axis=0), float(np.mean(residuals**2))
    return Weighted(mean, terms - terms.mean(axis=0), linear, noise, sampling)
