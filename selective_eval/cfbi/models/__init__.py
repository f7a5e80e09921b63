"""The PyMC models. Importing this package imports PyMC."""

import pymc as pm

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.models.flexible import flexible_model
from selective_eval.cfbi.models.probit import probit_model
from selective_eval.cfbi.models.published import integrated_model, literal_model
from selective_eval.cfbi.priors import Priors

_BUILDERS = {
    "cfbi": integrated_model,
    "cfbi-probit": probit_model,
    "cfbi-flexible": flexible_model,
}


def build_model(name: str, data: ModelData, priors: Priors, literal: bool = False) -> pm.Model:
    """Build a model. Everything that depends on the log is data, so one compilation serves all."""
    coords = {"decider": data.deciders, "term": data.design.names}
    with pm.Model(coords=coords) as model:
        (literal_model if literal else _BUILDERS[name])(data, priors)
    return model
