"""``cfbi-probit``: the published causal graph, with priors on what the data identify.

    refused = a + Z > 0,    a = decider's intercept + terms @ refusal slopes
    failed  = b + E > 0,    b = intercept + terms @ failure slopes

Z and E are standard normal, with correlation rho.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy.special import log_ndtr, ndtr, ndtri_exp

from selective_eval.cfbi.model import Draw, Evidence, Model, Rng, draw_from_grid
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Floats, Ints

if TYPE_CHECKING:
    from selective_eval.cfbi.sampling.builder import Builder

_PRIORS = {
    "refusal_precision": "Gamma(alpha=3, beta=3)",
    "failure_precision": "Gamma(alpha=3, beta=3)",
    "refusal_family_scale": "Exponential(lam=5)",
    "failure_family_scale": "Exponential(lam=5)",
    "stratum_link": "Normal(mu=0, sigma=1)",
    "decider_mean": "Normal(mu=0, sigma=1.5)",
    "decider_scale": "HalfNormal(sigma=1)",
    "failure_level": "Normal(mu=0, sigma=1.5)",
    "rho": "Uniform(lower=-1, upper=1)",
}
# The grid on which Z is drawn given an outcome, and how far it goes into each tail.
_NODES, _HALF_WIDTH = 128, 6.0


def _build(model: "Builder") -> None:
    refusal_scales, failure_scales = (
        model.term_scales(name, model.precision_scale(name)) for name in ("refusal", "failure")
    )
    refusal = model.slopes("refusal", refusal_scales)
    # A small stratum whose cases are often refused tends to be risky. Were its two effects shrunk
    # apart, its deciders would look strict, and the hidden signal weak.
    link = model.by_family("stratum_link", "stratum_family", model.data.pooled_strata, 0.0)
    failure = model.slopes("failure", failure_scales, mean=link * refusal)
    equations = (model.decider_intercepts(), refusal, model.variable("failure_level"), failure)
    model.observe(equations, model.variable("rho")[None])


def _draw_z(draw: Draw, refused: Ints, evidence: Evidence, rng: Rng) -> Floats:
    """A standard normal, cut off where the decision would have gone the other way."""
    edge = refused * draw.a
    if evidence is None:
        return -refused * ndtri_exp(np.log1p(-rng.random(len(edge))) + log_ndtr(edge))
    end = np.minimum(edge, _HALF_WIDTH)
    step = (end - np.minimum(edge, 0) + _HALF_WIDTH) / _NODES
    nodes = -refused * (end - step * (np.arange(_NODES)[:, None] + 0.5))
    jitter = step * (rng.random(len(edge)) - 0.5)
    return draw_from_grid(nodes, -(nodes**2) / 2, evidence, rng) + jitter


def _refusal_given_z(draw: Draw, z: Floats) -> Floats:
    return (draw.a + z > 0).astype(float)


def _failure_given_z(draw: Draw, z: Floats, refused: Ints) -> Floats:
    return ndtr((draw.b + draw.shape[0] * z) / np.sqrt(1 - draw.shape[0] ** 2))


def _new_deciders(
    posterior: xr.Dataset, noise: Callable[[], xr.DataArray]
) -> dict[str, xr.DataArray]:
    scale = posterior.get("decider_scale", 0)
    return {"refusal_intercept": posterior["decider_mean"] + scale * noise()}


PROBIT = Model(
    name="cfbi-probit",
    priors=Priors.parse(_PRIORS),
    build=_build,
    likelihood="probit",
    shape=("rho",),
    draw_z=_draw_z,
    refusal_given_z=_refusal_given_z,
    failure_given_z=_failure_given_z,
    new_deciders=_new_deciders,
    about_several_deciders=("decider_scale",),
)
