"""The pieces from which the models are put together."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.priors import LARGEST_RHO, Priors
from selective_eval.cfbi.sampling.op import LogLikelihood

Tensor = Any
# The logistic curve is close to a normal one stretched by this much.
LOGIT_UNIT = 1.7


def variable(priors: Priors, name: str, dims: str | None = None) -> Tensor:
    """Create the random variable that a prior describes."""
    parameters = dict(priors[name].parameters)
    for end in parameters.keys() & {"lower", "upper"}:
        parameters[end] = float(np.clip(parameters[end], -LARGEST_RHO, LARGEST_RHO))
    return getattr(pm, priors[name].family)(name, **parameters, dims=dims)


def shrunk_normal(name: str, scale: Tensor, information: Tensor, dims: str | None) -> Tensor:
    """Draw from Normal(0, scale), in coordinates whose posterior width is always about 1.

    This is the centred form where the data say much and the non-centred form where they say
    little, so neither leaves a funnel. ``information`` changes the coordinates, not the prior.
    """
    spread = pt.sqrt(1 + scale**2 * information)
    return pm.Normal(f"{name}_raw", 0, spread, dims=dims) * scale / spread


def slopes(
    equation: str, data: ModelData, scale: Tensor, unit: float = 1.0, mean: Tensor = 0.0
) -> Tensor:
    """One equation's slopes. Terms declared for the other equation alone get zero."""
    by_case = getattr(data, f"{equation}_information") / unit**2
    information = pm.Data(f"{equation}_term_information", data.design.sums_of_squares(by_case))
    used = data.design.in_decision if equation == "refusal" else data.design.in_outcome
    in_equation = pm.Data(f"in_{equation}_equation", used.astype(float))
    return in_equation * (mean + shrunk_normal(f"{equation}_slope", scale, information, "term"))


def decider_information(data: ModelData) -> np.ndarray:
    """Roughly what each caseload tells about its decider's intercept."""
    return np.bincount(data.decider, data.refusal_information, minlength=len(data.deciders))


def precision_scale(priors: Priors, name: str) -> Tensor:
    """The standard deviation of a gamma mixture, which gives its normals Student-t margins."""
    return 1 / pt.sqrt(variable(priors, f"{name}_precision"))


def term_scales(equation: str, data: ModelData, priors: Priors, plain: Tensor) -> Tensor:
    """Each term's prior scale: ``plain``, or the one that its spline or list of levels shares."""
    pm.modelcontext(None).add_coord("family", data.families)
    places = {name: place for place, name in enumerate(["", *data.families])}
    family = np.array([places[name] for name in data.design.families], dtype=int)
    shared = variable(priors, f"{equation}_family_scale", "family")
    return pt.concatenate([plain[None], shared])[pm.Data(f"{equation}_term_family", family)]


def decider_intercepts(data: ModelData, priors: Priors) -> Tensor:
    """Partially pooled intercepts on the probit scale. A lone decider sits at the mean."""
    several = pm.Data("several_deciders", float(len(data.deciders) > 1))
    information = several * pm.Data("decider_information", decider_information(data))
    scale = variable(priors, "decider_scale")
    offsets = several * shrunk_normal("refusal_intercept", scale, information, "decider")
    return variable(priors, "decider_mean") + offsets


def observe(kernel: str, data: ModelData, equations: tuple[Tensor, ...], shape: Tensor) -> None:
    """Name the coefficients of both equations, and add the likelihood of the whole log."""
    refusal_intercept, refusal_slope, failure_intercept, failure_slope = equations
    total, *_ = LogLikelihood(kernel)(
        pm.Deterministic("refusal_intercept", refusal_intercept, dims="decider"),
        pm.Deterministic("refusal_slope", refusal_slope, dims="term"),
        pm.Deterministic("failure_intercept", failure_intercept)[None],
        pm.Deterministic("failure_slope", failure_slope, dims="term"),
        shape,
        _unconverted("numbers", data.design.numbers),
        pm.Data("levels", data.design.levels),
        pm.Data("case_decider", data.decider),
        pm.Data("weights", data.weights),
        pm.Data("runs", data.runs),
    )
    pm.Potential("decisions_and_outcomes", total)


def _unconverted(name: str, values: np.ndarray) -> Tensor:
    """Like ``pm.Data``, which would copy single precision into double."""
    data = pytensor.shared(values, name, borrow=True)
    pm.modelcontext(None).register_data_var(data)
    return data
