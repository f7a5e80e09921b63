"""The groups that ArviZ's LOO and predictive checks read."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from selective_eval.cfbi.data import case_states, likelihood_weights
from selective_eval.cfbi.equations import each_draw
from selective_eval.cfbi.families import FAMILIES

if TYPE_CHECKING:
    from selective_eval.cfbi.fit import Fit

# One observed variable holds both the decision and the outcome.
REFUSED, ACCEPTED_FINE, ACCEPTED_FAILED, ACCEPTED_PENDING = range(4)


def observed_data(fit: "Fit") -> xr.Dataset:
    """Each case's result: 0 refused, 1 accepted and fine, 2 accepted and failed, 3 pending."""
    log = fit.log
    result = _result(log.accepted, log.failed, log.accepted & ~log.labelled)
    return xr.Dataset({"result": ("case", result)}, {"case": fit._case_labels()})


def log_likelihood(fit: "Fit") -> xr.Dataset:
    """Each case's weighted log-likelihood, with Z integrated out, so that LOO is stable."""
    states, weights = case_states(fit.log), likelihood_weights(fit.log.weights)
    values = [weights * draw.log_chance(*states) for draw in fit._draws()]
    return _by_draw_and_case(fit, fit.posterior, values)


def replicates(fit: "Fit", parameters: xr.Dataset) -> xr.Dataset:
    """Decide every case afresh, and draw the outcomes of those accepted."""
    log, rng = fit.log, np.random.default_rng(fit.seed)
    pending, results = log.accepted & ~log.labelled, []
    for draw in each_draw(FAMILIES[fit.method], parameters, fit._design, log.decider):
        refused, failed = np.exp(draw.log_chance(1, 0)), np.exp(draw.log_chance(-1, 1))
        luck = rng.random(len(log))
        results.append(_result(luck >= refused, luck < refused + failed, pending))
    return _by_draw_and_case(fit, parameters, results)


def _result(accepted: np.ndarray, failed: np.ndarray, pending: np.ndarray) -> np.ndarray:
    conditions = [~accepted, pending, failed]
    codes = np.select(conditions, [REFUSED, ACCEPTED_PENDING, ACCEPTED_FAILED], ACCEPTED_FINE)
    return codes.astype(np.int8)


def _by_draw_and_case(fit: "Fit", parameters: xr.Dataset, rows: list[np.ndarray]) -> xr.Dataset:
    coords = {"chain": parameters["chain"], "draw": parameters["draw"], "case": fit._case_labels()}
    values = np.reshape(rows, (parameters.sizes["chain"], parameters.sizes["draw"], -1))
    return xr.Dataset({"result": (tuple(coords), values)}, coords)
