"""Estimators that weight logged rows by the ratio of target to logging probability."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from selective_eval.core import Bools, Floats
from selective_eval.kernel.estimators import KernelProblem
from selective_eval.kernel.first_stage import FirstStage
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.sample import Sample
from selective_eval.kernel.targets import Targets

_POOLED_ROWS = 30


@dataclass(frozen=True)
class Weighted:
    """An estimate, with each row's part in its error and each row's weight in it."""

    mean: Floats
    errors: Floats
    weights: Floats
    other_sources: dict[str, Floats]


Weighting = Callable[[FirstStage, Floats, Floats], Weighted]


def importance_ratios(
    inputs: Floats, propensities: Floats, targets: Targets, sample: Sample, as_logged: Bools
) -> Floats:
    """Return a ratio for each logged row and policy. The last input column is a discrete action.

    A policy with contexts that were never logged gets NaN, since weighting cannot reach them.
    One that acts ``as_logged`` needs no propensity: its ratio is that of the contexts.
    """
    ratios = targets.own_shares(inputs, sample.weights, as_logged) * len(inputs)
    ratios[:, ~as_logged] /= propensities[:, None]
    is_unlogged = ~np.isin(targets.contexts, targets.contexts[targets.places(inputs)])
    ratios[:, targets.shares[is_unlogged].any(axis=0)] = np.nan
    return ratios


def effective_sizes(ratios: Floats, sample: Sample) -> Floats:
    """Return Kish's effective sample size for each column, over the clusters' design effect."""
    sizes = ratios.sum(axis=0) ** 2 / np.maximum(np.sum(ratios**2, axis=0), 1e-300)
    return sizes / sample.design_effect


def chance_margins(ratios: Floats, sample: Sample) -> Floats:
    """Return how far from 1 each column's mean can fall by chance: three standard errors."""
    errors = ratios / len(ratios) - np.outer(sample.shares, ratios.mean(axis=0))
    return 3 * np.sqrt(np.sum(sample.totals(errors) ** 2, axis=0))


def do_not_average_one(ratios: Floats, sample: Sample) -> Bools:
    """Say which columns' means are further from 1 than chance allows, and by over a tenth."""
    return np.abs(ratios.mean(axis=0) - 1) > np.maximum(chance_margins(ratios, sample), 0.1)


def weighted_estimate(weighting: Weighting, problem: KernelProblem, ratios: Floats) -> Gaussian:
    """Return an estimate with its normal approximation. It is NaN where no row has weight."""
    reached = np.nansum(ratios, axis=0) > 0
    weights = np.where(reached, ratios, 1.0) / len(ratios)
    found = weighting(problem.embedding, problem.valued, weights)
    sources = {"log": problem.sample.sandwich(found.errors), **found.other_sources}
    # A few heavy rows that happen to agree would otherwise claim no variance at all.
    floor = (
        _noise_variances(problem.embedding.held_out(problem.valued), problem.sample.shares)
        @ weights**2
    )
    sources["log"] += np.diag(np.maximum(floor - np.diag(sources["log"]), 0.0))
    if problem.second is not None:
        sources["outcomes"] = problem.full_link.covariance(found.weights)
    blank = np.where(reached, 1.0, np.nan)
    blanked = {name: part * np.outer(blank, blank) for name, part in sources.items()}
    return Gaussian(found.mean * blank, blanked)


def _noise_variances(residuals: Floats, shares: Floats) -> Floats:
    """Each row's variance: that of the rows with its sampling weight, shrunk towards the overall.

    Where rows were kept by their reward, the heavy ones really do vary less.
    """
    _, stratum, rows = np.unique(shares, return_inverse=True, return_counts=True)
    squares = np.bincount(stratum, residuals**2) + _POOLED_ROWS * (shares @ residuals**2)
    return (squares / (rows + _POOLED_ROWS))[stratum]


def ips(stage: FirstStage, values: Floats, weights: Floats) -> Weighted:
    """Inverse propensity scoring."""
    terms = weights * values[:, None]
    return Weighted(terms.sum(axis=0), _centred(stage, terms), weights, {})


def snips(stage: FirstStage, values: Floats, weights: Floats) -> Weighted:
    """Self-normalised IPS: the weights are scaled to sum to 1."""
    shares = weights / weights.sum(axis=0)
    mean = values @ shares
    return Weighted(mean, shares * (values[:, None] - mean), shares, {})


def doubly_robust(stage: FirstStage, values: Floats, weights: Floats) -> Weighted:
    """The kernel estimate, corrected by its weighted residuals."""
    direct, residuals = stage.by_policy(values), stage.held_out(values)
    terms = weights * residuals[:, None]
    model = stage.regression
    linear = stage.average.weights + model.on_responses(weights / model.one_minus_leverage[:, None])
    sampling = {name: part for name, part in direct.sources.items() if name == "target"}
    return Weighted(direct.mean + terms.sum(axis=0), _centred(stage, terms), linear, sampling)


def _centred(stage: FirstStage, terms: Floats) -> Floats:
    return terms - np.outer(stage.regression.sample.shares, terms.sum(axis=0))
