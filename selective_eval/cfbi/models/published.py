"""``cfbi``: the model and priors of Laine, Hyttinen and Mathioudakis (2020), in two forms."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.priors import Priors
from selective_eval.cfbi.sampling.builder import (
    LOGIT_UNIT,
    Tensor,
    decider_information,
    observe,
    precision_scale,
    shrunk_normal,
    slopes,
    variable,
)


def integrated_model(data: ModelData, priors: Priors) -> None:
    """Integrate Z out, and sample each coefficient over its equation's stretch.

    The data pin down coefficient / sqrt(1 + (loading / 1.7)²). Sampling that ratio, with the
    prior's scale divided to match, removes a ridge and leaves the posterior as published.
    """
    scales, loadings = _scales(priors), _loadings(priors)
    refusal_stretch, failure_stretch = (pt.sqrt(1 + (g / LOGIT_UNIT) ** 2) for g in loadings)
    information = pm.Data("decider_information", decider_information(data) / LOGIT_UNIT**2)
    deciders = shrunk_normal(
        "refusal_intercept", scales[0] / refusal_stretch, information, "decider"
    )
    equations = (
        refusal_stretch * deciders,
        refusal_stretch * slopes("refusal", data, scales[1] / refusal_stretch, LOGIT_UNIT),
        failure_stretch * _failure_level(data, scales[2] / failure_stretch),
        failure_stretch * slopes("failure", data, scales[3] / failure_stretch, LOGIT_UNIT),
    )
    observe("logistic", data, equations, pt.stack(loadings))


def literal_model(data: ModelData, priors: Priors) -> None:
    """The model as printed, with one Z for each case."""
    scales, (refusal_loading, failure_loading) = _scales(priors), _loadings(priors)
    pm.modelcontext(None).add_coord("case", range(data.design.cases))
    z = pm.Normal("z", 0, 1, dims="case")
    refusal_intercept = pm.Normal("refusal_intercept", 0, scales[0], dims="decider")
    failure_intercept = pm.Normal("failure_intercept", 0, scales[2])
    terms = pm.Data("terms", np.ascontiguousarray(data.design.dense()))
    refusal = terms @ _plain_slopes("refusal", scales[1], data.design.in_decision)
    failure = terms @ _plain_slopes("failure", scales[3], data.design.in_outcome)
    refusal += refusal_intercept[pm.Data("case_decider", data.decider)] + refusal_loading * z
    failure += failure_intercept + failure_loading * z
    refused, failed = np.repeat(data.runs[:, 2:], data.runs[:, 1] - data.runs[:, 0], axis=0).T
    weights = pm.Data("weights", data.weights)
    refused, failed = pm.Data("refused", refused * 1.0), pm.Data("failed", failed * 1.0)
    surprise = pt.softplus(-refused * refusal) + abs(failed) * pt.softplus(-failed * failure)
    pm.Potential("decisions_and_outcomes", -(weights * surprise).sum())


def _scales(priors: Priors) -> tuple[Tensor, ...]:
    """The prior standard deviations of both equations' intercepts and slopes."""
    return (
        pt.sqrt(variable(priors, "decider_variance")),
        precision_scale(priors, "refusal"),
        pt.sqrt(variable(priors, "failure_intercept_variance")),
        precision_scale(priors, "failure"),
    )


def _loadings(priors: Priors) -> list[Tensor]:
    scale = precision_scale(priors, "loading")
    return [pm.HalfNormal(f"{equation}_loading", scale) for equation in ("refusal", "failure")]


def _failure_level(data: ModelData, scale: Tensor) -> Tensor:
    information = pm.Data("outcome_information", data.failure_information.sum() / LOGIT_UNIT**2)
    return shrunk_normal("failure_intercept", scale, information, None)


def _plain_slopes(equation: str, scale: Tensor, used: np.ndarray) -> Tensor:
    in_equation = pm.Data(f"in_{equation}_equation", used.astype(float))
    drawn = pm.Normal(f"{equation}_slope_raw", 0, scale, dims="term")
    return pm.Deterministic(f"{equation}_slope", in_equation * drawn, dims="term")
