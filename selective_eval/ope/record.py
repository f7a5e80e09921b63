"""Put estimates, draws and fitted hyperparameters in the form that a result keeps."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.core import LOGGED
from selective_eval.kernel.first_stage import is_event
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.kernels import Delta, Kernel, Product, Sum
from selective_eval.kernel.nuclear import NuclearDominant
from selective_eval.kernel.weighting import effective_sizes
from selective_eval.methods.off_policy import OFF_POLICY_METHODS
from selective_eval.ope.study import BanditStudy

CHAINS = 4
_SOURCES = ("log", "outcomes", "interaction", "target")


def moments(study: BanditStudy, estimates: Mapping[str, Gaussian]) -> xr.Dataset:
    """Return each method's joint mean and covariance over the policies, the logging one last."""
    names = [*study.policies, LOGGED]
    return xr.Dataset(
        {
            "mean": (("estimator", "policy"), [each.mean for each in estimates.values()]),
            "covariance": (
                ("estimator", "policy", "other"),
                [each.covariance for each in estimates.values()],
            ),
        },
        {"estimator": list(estimates), "policy": names, "other": names},
    )


def value_tables(
    study: BanditStudy, estimates: Mapping[str, Gaussian], level: float
) -> dict[str, pd.DataFrame]:
    """Return the values with their intervals, and their variances by source."""
    values, variances = [], []
    for method, estimate in estimates.items():
        keys = {"policy": [*study.policies, LOGGED], "method": method}
        ends = _bounded(study, np.array([estimate.mean, *estimate.interval(level)]))
        sizes = np.full(len(estimate.mean), np.nan)
        if OFF_POLICY_METHODS[method].by_weighting and study.ratios is not None:
            sizes = effective_sizes(study.ratios)
        elif OFF_POLICY_METHODS[method].from_debiased:
            sizes = effective_sizes(study.debiased.reweighting.weights)
        columns = {**dict(zip(("value", "lower", "upper"), ends, strict=True)), "sd": estimate.sd}
        values.append(pd.DataFrame({**keys, **columns, "effective_sample_size": sizes}))
        parts = {name: np.maximum(np.diag(part), 0) for name, part in estimate.sources.items()}
        variances.append(pd.DataFrame({**keys, **dict.fromkeys(_SOURCES, np.nan), **parts}))
    return {"values": _by_policy(values), "variances": _by_policy(variances)}


def posterior(
    study: BanditStudy, estimates: Mapping[str, Gaussian], draws: int, seed: int
) -> xr.Dataset:
    """Draw the Bayesian methods' values. The chains are independent draws, for ArviZ's sake."""
    methods = [
        n
        for n, each in estimates.items()
        if each.sources and not OFF_POLICY_METHODS[n].by_weighting
    ]
    if not methods:
        return xr.Dataset()
    # A method's draws do not depend on which others were asked for.
    seeds = {name: seed * 64 + position for position, name in enumerate(OFF_POLICY_METHODS)}
    drawn = [estimates[name].draws(CHAINS * draws, seeds[name])[:, :-1] for name in methods]
    values = _bounded(study, np.stack(drawn, axis=1)).reshape(CHAINS, draws, len(methods), -1)
    # xarray keeps the name "method" for an argument of `sel`.
    axes = {"chain": range(CHAINS), "draw": range(draws), "estimator": methods}
    coordinates = {name: list(own) for name, own in {**axes, "policy": study.policies}.items()}
    return xr.Dataset({"value": (tuple(coordinates), values)}, coordinates)


def description(study: BanditStudy) -> dict[str, Any]:
    """Describe the data, the settings and what was fitted, as JSON-ready values."""
    problem, roles = study.problem, study.roles
    settings = {own.name: getattr(problem.settings, own.name) for own in fields(problem.settings)}
    settings.update(kernel=str(settings["kernel"]), lengthscales=dict(settings["lengthscales"]))
    fitted = {}
    for name, model in problem.fitted.items():
        columns = [own.name for own in study.inputs] if model.points is problem.inputs else None
        described = _parameters(model.kernel, columns or list(roles.reward))
        fitted[name] = {**described, "ridge": model.ridge}
        if name.endswith("embedding"):
            fitted[name]["reward lengthscale"] = problem.reward_lengthscales[0]
    for name in ("reward_model", "propensity_model"):
        if (own := getattr(study, name)) is not None:
            settings[name] = " ".join(repr(own).split())
    return {
        "inputs": {
            own.name: "numeric" if own.levels is None else f"{own.logged_levels} categories"
            for own in study.inputs
        },
        "action": roles.action,
        "rewards": list(roles.reward),
        "outcome": roles.outcome,
        "propensity": roles.propensity,
        "logged_rows": len(problem.inputs),
        "outcome_rows": None if problem.second is None else len(problem.second[0]),
        "target_cases": dict(zip(study.policies, problem.targets.sizes.round(), strict=False)),
        "settings": settings,
        "hyperparameters": fitted,
    }


def _bounded(study: BanditStudy, values: np.ndarray) -> np.ndarray:
    """Keep the mean of a 0/1 quantity within [0, 1]."""
    problem = study.problem
    observed = problem.rewards if problem.second is None else problem.second[1]
    return np.clip(values, 0.0, 1.0) if is_event(observed).all() else values


def _by_policy(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def _parameters(kernel: Kernel, names: list[str]) -> dict[str, float]:
    if isinstance(kernel, Sum | Product):
        return {key: own for part in kernel.parts for key, own in _parameters(part, names).items()}
    positions = getattr(kernel, "columns", None) or range(len(names))
    if isinstance(kernel, Delta):
        return {f"correlation across {names[at]}": kernel.shared for at in positions}
    if not hasattr(kernel, "lengthscales"):
        return {}
    lengths = np.broadcast_to(kernel.lengthscales, len(positions))
    found = {f"lengthscale of {names[at]}": own for at, own in zip(positions, lengths, strict=True)}
    if isinstance(kernel, NuclearDominant):
        found["measure mean"] = np.ravel(kernel.mean)[0]
        found["measure sd"] = np.sqrt(np.ravel(kernel.covariance)[0])
    return found
