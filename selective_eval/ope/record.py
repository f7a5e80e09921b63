"""Put estimates, draws and fitted hyperparameters in the form that a result keeps."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.core import Floats
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.kernels import Delta, Kernel, Product, Sum
from selective_eval.kernel.nuclear import NuclearDominant
from selective_eval.kernel.posterior import UNBOUNDED, Posterior
from selective_eval.kernel.weighting import effective_sizes
from selective_eval.methods.off_policy import OFF_POLICY_METHODS
from selective_eval.ope.settings import OpeSettings
from selective_eval.ope.study import BanditStudy

CHAINS, _FEWEST_DRAWS = 4, 1000
_SOURCES = ("log", "outcomes", "interaction", "target")
_VALUE_COLUMNS = ["policy", "method", "value", "lower", "upper", "sd", "effective_sample_size"]
_VALUE_COLUMNS += ["probability_best"]
Posteriors = Mapping[str, Posterior]


def posteriors(study: BanditStudy, estimates: Mapping[str, Gaussian]) -> dict[str, Posterior]:
    """Keep the named targets, within the value's range. Weighting methods stay unbounded."""
    own, found = slice(len(study.roster.names)), {}
    for name, each in estimates.items():
        normal = Gaussian(each.mean[own], {key: x[own, own] for key, x in each.sources.items()})
        found[name] = Posterior(
            normal, UNBOUNDED if OFF_POLICY_METHODS[name].by_weighting else study.edges
        )
    return found


def moments(study: BanditStudy, found: Posteriors) -> xr.Dataset:
    """Return each method's joint mean, and the covariance of its normal form."""
    names = study.roster.names
    return xr.Dataset(
        {
            "mean": (("estimator", "policy"), [each.mean for each in found.values()]),
            "covariance": (
                ("estimator", "policy", "other"),
                [each.normal.covariance for each in found.values()],
            ),
        },
        {"estimator": list(found), "policy": names, "other": names},
    )


def draws(study: BanditStudy, found: Posteriors, each_chain: int, seed: int) -> xr.Dataset:
    """Draw the Bayesian methods' values. The seed only shuffles the draws among chains."""
    methods = [
        name
        for name, each in found.items()
        if each.normal.sources and not OFF_POLICY_METHODS[name].by_weighting
    ]
    if not methods:
        return xr.Dataset()
    count = CHAINS * max(each_chain, _FEWEST_DRAWS)
    values = np.stack([found[name].draws(count) for name in methods], axis=1)
    values = np.random.default_rng(seed).permutation(values).reshape(CHAINS, -1, *values.shape[1:])
    # xarray keeps the name "method" for an argument of `sel`.
    axes = {"chain": range(CHAINS), "draw": range(count // CHAINS), "estimator": methods}
    coordinates = {name: list(own) for name, own in {**axes, "policy": study.roster.names}.items()}
    return xr.Dataset({"value": (tuple(coordinates), values)}, coordinates)


def value_tables(
    study: BanditStudy, found: Posteriors, drawn: xr.Dataset, asked: OpeSettings
) -> dict[str, pd.DataFrame]:
    """Return the values with their intervals, and their variances by source."""
    values, variances, names = [], [], study.roster.names
    for method, own in found.items():
        keys = {"policy": names, "method": method}
        columns = dict(
            zip(
                ("value", "lower", "upper"), own.ends(asked.level).clip(*study.edges).T, strict=True
            )
        )
        columns |= {
            "sd": own.sd,
            "effective_sample_size": _effective_sizes(study, method)[: len(names)],
        }
        if method in drawn.indexes.get("estimator", ()):
            table = drawn["value"].sel(estimator=method).values.reshape(-1, len(names))
            columns["probability_best"] = _probability_best(
                study, -table if asked.lower_is_better else table
            )
        values.append(pd.DataFrame({**keys, **columns}).reindex(columns=_VALUE_COLUMNS))
        parts = {name: np.maximum(np.diag(part), 0) for name, part in own.normal.sources.items()}
        variances.append(pd.DataFrame({**keys, **dict.fromkeys(_SOURCES, np.nan), **parts}))
    return {"values": _by_policy(values), "variances": _by_policy(variances)}


def difference_variances(
    study: BanditStudy, estimate: Gaussian, baseline: str | None
) -> pd.DataFrame:
    """Split the variance of each compared pair's difference by source."""
    rows = []
    for pair, alike in study.roster.pairs(baseline).items():
        used = np.flatnonzero(contrast := study.contrast(*alike))
        parts = {
            name: contrast[used] @ part[np.ix_(used, used)] @ contrast[used]
            for name, part in estimate.sources.items()
        }
        rows.append((*pair, *(max(float(parts.get(name, np.nan)), 0) for name in _SOURCES)))
    return pd.DataFrame(rows, columns=["policy", "baseline", *_SOURCES])


def _effective_sizes(study: BanditStudy, method: str) -> Floats:
    if OFF_POLICY_METHODS[method].by_weighting and study.ratios is not None:
        return effective_sizes(study.ratios, study.problem.sample)
    if OFF_POLICY_METHODS[method].from_debiased:
        return effective_sizes(study.debiased.reweighting.weights, study.problem.sample)
    return np.full(len(study.roster.names), np.nan)


def _probability_best(study: BanditStudy, draws: Floats) -> Floats:
    """Each one's chance of the highest value among those on the same cases. Ties are shared."""
    cases = np.array([*map(study.roster.cases, study.roster.names)])
    chances = np.full(draws.shape[1], np.nan)
    for number in np.unique(cases):
        if (rivals := cases == number).sum() > 1:
            own = draws[:, rivals]
            is_top = own >= own.max(axis=1, keepdims=True) - 1e-5 * own.std(axis=0).max()
            chances[rivals] = np.mean(is_top / is_top.sum(axis=1, keepdims=True), axis=0)
    return chances


def description(study: BanditStudy) -> dict[str, Any]:
    """Describe the data, the settings and what was fitted, as JSON-ready values."""
    problem, roles = study.problem, study.roles
    settings = {own.name: getattr(problem.settings, own.name) for own in fields(problem.settings)}
    settings.update(kernel=str(settings["kernel"]), lengthscales=dict(settings["lengthscales"]))
    names, second, fitted = [own.name for own in study.inputs], problem.second, {}
    link_context = [] if second is None else [names[at] for at in second.columns]
    of_link = [*roles.reward, *link_context]
    for name, model in problem.fitted.items():
        columns = names if model.points is problem.inputs else of_link[: model.points.shape[1]]
        described = _parameters(model.kernel, columns)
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
        "weight": roles.weight,
        "cluster": roles.cluster,
        "logged_rows": len(problem.inputs),
        "outcome_rows": None if second is None else len(second.rewards),
        "link_context": link_context,
        "range": [None if np.isinf(edge) else edge for edge in study.edges],
        "valued_on": [(name, *own) for name, own in study.roster.entries.items()],
        "target_cases": dict(zip(study.policies, problem.targets.sizes.round(), strict=False)),
        "settings": settings,
        "hyperparameters": fitted,
    }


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
