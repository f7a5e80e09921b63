"""``cfbi-probit``: the published causal graph, with priors on what the data identify."""

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.models.parts import identified_equations, observe, variable
from selective_eval.cfbi.priors import Priors


def probit_model(data: ModelData, priors: Priors) -> None:
    """Refuse if a + Z > 0 and fail if b + E > 0, with Z and E standard normal, correlated rho."""
    _, *equations = identified_equations(data, priors)
    observe("probit", data, tuple(equations), variable(priors, "rho")[None])
