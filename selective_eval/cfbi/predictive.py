"""The groups that ArviZ's LOO and predictive checks read."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from selective_eval.cfbi.data import case_states, likelihood_weights
from selective_eval.cfbi.model import Draw, Model, each_draw
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import full_design, linear_design

# One observed variable holds both the decision and the outcome.
REFUSED, ACCEPTED_FINE, ACCEPTED_FAILED, ACCEPTED_PENDING = range(4)


def case_labels(log: DecisionLog) -> np.ndarray:
    """The ``case`` coordinate: the table's own index."""
    return log.cases.index.to_flat_index().to_numpy()


def observed_data(log: DecisionLog) -> xr.Dataset:
    """Each case's result: 0 refused, 1 accepted and fine, 2 accepted and failed, 3 pending."""
    result = _result(log.accepted, log.failed, log.accepted & ~log.labelled)
    return xr.Dataset({"result": ("case", result)}, {"case": case_labels(log)})


def pointwise_log_likelihood(model: Model, log: DecisionLog, posterior: xr.Dataset) -> xr.Dataset:
    """Each case's weighted log-likelihood, with Z integrated out, so that LOO is stable."""
    states, weights = case_states(log), likelihood_weights(log.weights)
    values = [weights * draw.log_chance(*states) for draw in _draws(model, log, posterior)]
    return _by_draw_and_case(log, posterior, values)


def replicates(model: Model, log: DecisionLog, parameters: xr.Dataset, seed: int) -> xr.Dataset:
    """Decide every case afresh, and draw the outcomes of those accepted."""
    rng, pending, results = np.random.default_rng(seed), log.accepted & ~log.labelled, []
    for draw in _draws(model, log, parameters):
        refused, failed = np.exp(draw.log_chance(1, 0)), np.exp(draw.log_chance(-1, 1))
        luck = rng.random(len(log))
        results.append(_result(luck >= refused, luck < refused + failed, pending))
    return _by_draw_and_case(log, parameters, results)


def _draws(model: Model, log: DecisionLog, parameters: xr.Dataset) -> Iterator[Draw]:
    design = full_design(log) if model.splines else linear_design(log)
    return each_draw(model, parameters, design, log.decider)


def _result(accepted: np.ndarray, failed: np.ndarray, pending: np.ndarray) -> np.ndarray:
    conditions = [~accepted, pending, failed]
    codes = np.select(conditions, [REFUSED, ACCEPTED_PENDING, ACCEPTED_FAILED], ACCEPTED_FINE)
    return codes.astype(np.int8)


def _by_draw_and_case(
    log: DecisionLog, parameters: xr.Dataset, rows: list[np.ndarray]
) -> xr.Dataset:
    coords = {"chain": parameters["chain"], "draw": parameters["draw"], "case": case_labels(log)}
    values = np.reshape(rows, (parameters.sizes["chain"], parameters.sizes["draw"], -1))
    return xr.Dataset({"result": (tuple(coords), values)}, coords)
