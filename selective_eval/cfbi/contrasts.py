"""State a posterior in the quantities that the data identify."""

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.data import likelihood_weights
from selective_eval.cfbi.model import Model, stacked
from selective_eval.core import Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import design_of_rows

# What was moved from the categories' levels to the deciders' intercepts.
SHARED_LEVEL = "shared_level"


def as_contrasts(model: Model, log: DecisionLog, posterior: xr.Dataset) -> xr.Dataset:
    """Measure each level of a category from the average case, and move the rest to the intercepts.

    Only the prior says how a constant is split between them, and its uncertainty would show in
    every level and every decider. No prediction changes.
    """
    if not log.encoding.categories:
        return posterior
    moved, changed = {}, {}
    for equation in ("refusal", "failure"):
        slopes = posterior[f"{equation}_slope"]
        values, means = _centred(slopes.values, log)
        changed[f"{equation}_slope"] = slopes.copy(data=values)
        moved[equation] = xr.DataArray(means, dims=slopes.dims[:-1])
    for name in filter(posterior.__contains__, model.refusal_intercepts):
        changed[name] = posterior[name] + moved["refusal"]
    changed["failure_intercept"] = posterior["failure_intercept"] + moved["failure"]
    changed[SHARED_LEVEL] = posterior.get(SHARED_LEVEL, 0) + moved["refusal"]
    return posterior.assign(changed)


def _centred(slopes: Floats, log: DecisionLog) -> tuple[Floats, Floats]:
    """The levels are the last terms."""
    slopes, weights, end = slopes.copy(), likelihood_weights(log), slopes.shape[-1]
    total = np.zeros(slopes.shape[:-1])
    for category in reversed(log.encoding.categories):
        shares = np.bincount(category.codes(log.cases), weights, len(category.levels))
        levels, end = slopes[..., end - len(shares) : end], end - len(shares)
        mean = levels @ shares / shares.sum()
        levels -= mean[..., None]
        total += mean
    return slopes, total


def coefficient_table(
    model: Model, log: DecisionLog, posterior: xr.Dataset, level: float
) -> pd.DataFrame:
    """Summarise both equations in the columns' own units, with the average decider's intercept."""
    design = design_of_rows(log, np.arange(1), splines=model.splines)
    own = {term.name: term for term in log.encoding.numeric if not term.by_rank}
    means = np.array([own[name].mean if name in own else 0.0 for name in design.names])
    scales = np.array([own[name].scale if name in own else 1.0 for name in design.names])
    draws: dict[tuple[str, str], Floats] = {}
    for equation, used in {"refusal": design.in_decision, "failure": design.in_outcome}.items():
        slopes = stacked(posterior, f"{equation}_slope") / scales
        intercept = stacked(posterior, f"{equation}_intercept").mean(axis=1) - slopes @ means
        draws[equation, "(intercept)"] = intercept
        draws |= {(equation, design.names[k]): slopes[:, k] for k in np.flatnonzero(used)}
    if "rho" in posterior.data_vars:
        draws["both", "rho"] = posterior["rho"].values.ravel()
    table = pd.DataFrame(draws).rename_axis(columns=["equation", "term"])
    lower, upper = table.quantile((1 - level) / 2), table.quantile((1 + level) / 2)
    return pd.DataFrame(
        {"estimate": table.mean(), "sd": table.std(), "lower": lower, "upper": upper}
    )
