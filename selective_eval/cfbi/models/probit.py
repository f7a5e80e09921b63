"""``cfbi-probit``: the published causal graph, with priors on what the data identify."""

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.priors import Priors
from selective_eval.cfbi.sampling.builder import (
    decider_intercepts,
    observe,
    precision_scale,
    slopes,
    term_scales,
    variable,
)


def probit_model(data: ModelData, priors: Priors) -> None:
    """Refuse if a + Z > 0 and fail if b + E > 0, with Z and E standard normal, correlated rho."""
    refusal, failure = (
        slopes(name, data, term_scales(name, data, priors, precision_scale(priors, name)))
        for name in ("refusal", "failure")
    )
    equations = (
        decider_intercepts(data, priors),
        refusal,
        variable(priors, "failure_level"),
        failure,
    )
    observe("probit", data, equations, variable(priors, "rho")[None])
