"""``cfbi``: the model and priors of Laine, Hyttinen and Mathioudakis (2020).

    P(refused) = logistic(decider's intercept + terms @ refusal slopes + refusal loading * Z)
    P(failed)  = logistic(intercept + terms @ failure slopes + failure loading * Z)

Z is standard normal, and both loadings are positive.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy.special import expit, log_expit

from selective_eval.cfbi.model import LOGIT_UNIT, Draw, Evidence, Model, Rng, Tensor, draw_from_grid
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Floats, Ints

if TYPE_CHECKING:
    from selective_eval.cfbi.sampling.builder import Builder

_PRIORS = {
    "refusal_precision": "Gamma(alpha=3, beta=3)",
    "failure_precision": "Gamma(alpha=3, beta=3)",
    "loading_precision": "Gamma(alpha=3, beta=3)",
    "decider_variance": "HalfNormal(sigma=1)",
    "failure_intercept_variance": "HalfNormal(sigma=1)",
}


def _build(model: "Builder") -> None:
    """Integrate Z out, and sample each coefficient divided by its equation's attenuation factor.

    The data identify coefficient / sqrt(1 + (loading / 1.7)²). Sampling that ratio, with the
    prior's scale divided to match, decorrelates it from the loading and changes no posterior.
    """
    pt = model.pt
    decider_sd = pt.sqrt(model.variable("decider_variance"))
    refusal_sd = model.precision_scale("refusal")
    intercept_sd = pt.sqrt(model.variable("failure_intercept_variance"))
    failure_sd = model.precision_scale("failure")
    loadings = _loadings(model)
    refusal_factor, failure_factor = (pt.sqrt(1 + (g / LOGIT_UNIT) ** 2) for g in loadings)
    information = model.pm.Data(
        "decider_information", model.data.decider_information / LOGIT_UNIT**2
    )
    deciders = model.shrunk_normal(
        "refusal_intercept", decider_sd / refusal_factor, information, "decider"
    )
    equations = (
        refusal_factor * deciders,
        refusal_factor * model.slopes("refusal", refusal_sd / refusal_factor, LOGIT_UNIT),
        failure_factor * _failure_level(model, intercept_sd / failure_factor),
        failure_factor * model.slopes("failure", failure_sd / failure_factor, LOGIT_UNIT),
    )
    model.observe(equations, pt.stack(loadings))


def _loadings(model: "Builder") -> list[Tensor]:
    scale = model.precision_scale("loading")
    return [model.half_normal(f"{equation}_loading", scale) for equation in ("refusal", "failure")]


def _failure_level(model: "Builder", scale: Tensor) -> Tensor:
    information = model.pm.Data(
        "outcome_information", model.data.failure_information.sum() / LOGIT_UNIT**2
    )
    return model.shrunk_normal("failure_intercept", scale, information, None)


def _draw_z(draw: Draw, refused: Ints, evidence: Evidence, rng: Rng) -> Floats:
    """Draw on a fine grid, made wide enough for an unlikely decision to put Z far in a tail."""
    a, loading = draw.a, draw.shape[0]
    step, half_width = 0.3 / max(loading, 1.5), 5 + min(loading, np.abs(a).max() / loading)
    nodes = np.arange(-half_width, half_width, step)[:, None]
    log_density = log_expit(refused * (a + loading * nodes)) - nodes**2 / 2
    return draw_from_grid(nodes, log_density, evidence, rng) + step * (rng.random(len(a)) - 0.5)


def _refusal_given_z(draw: Draw, z: Floats) -> Floats:
    return expit(draw.a + draw.shape[0] * z)


def _failure_given_z(draw: Draw, z: Floats, refused: Ints) -> Floats:
    return expit(draw.b + draw.shape[1] * z)


def _new_deciders(
    posterior: xr.Dataset, noise: Callable[[], xr.DataArray]
) -> dict[str, xr.DataArray]:
    return {"refusal_intercept": posterior["decider_variance"] ** 0.5 * noise()}


PUBLISHED = Model(
    name="cfbi",
    priors=Priors.parse(_PRIORS),
    build=_build,
    likelihood="logistic",
    shape=("refusal_loading", "failure_loading"),
    draw_z=_draw_z,
    refusal_given_z=_refusal_given_z,
    failure_given_z=_failure_given_z,
    new_deciders=_new_deciders,
    splines=False,
    listing_unit=LOGIT_UNIT,
)
