"""Predict from a posterior: for new rows and deciders, and for ArviZ's LOO and checks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.data import case_states, likelihood_weights
from selective_eval.cfbi.model import Draw, Model, each_draw
from selective_eval.core import Floats, InputError, Ints, quoted
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import full_design, linear_design, within_strategy
from selective_eval.log.maturing import as_counted
from selective_eval.log.new_cases import new_cases
from selective_eval.tables.frames import as_categories, label_key

PREDICTED = ("refusal", "failure", "failure_if_decider_accepts", "failure_if_decider_refuses")
# One observed variable holds both the decision and the outcome.
REFUSED, ACCEPTED_FINE, ACCEPTED_FAILED, ACCEPTED_PENDING = range(4)


def predict_rows(
    model: Model,
    log: DecisionLog,
    posterior: xr.Dataset,
    table: pd.DataFrame,
    new_deciders: bool,
    seed: int,
) -> Iterator[tuple[Floats, ...]]:
    """Stream the four probabilities of ``PREDICTED``."""
    design = log.encoding.apply(new_cases(log, table), splines=model.splines)
    decider, newcomers = _decider_positions(log, table, new_deciders)
    if newcomers:
        posterior = _with_newcomers(model, posterior, newcomers, seed)
    for draw in each_draw(model, posterior, design, decider):
        refusal = np.exp(draw.log_chance(1, 0))
        if_accepted, if_refused = draw.failure_given(-1), draw.failure_given(1)
        overall = refusal * if_refused + (1 - refusal) * if_accepted
        yield refusal, overall, if_accepted, if_refused


def _decider_positions(log: DecisionLog, table: pd.DataFrame, allow_new: bool) -> tuple[Ints, int]:
    """Number each row's decider, with unseen ones after those of the log, and count the unseen."""
    name, known = log.roles.decider, log.deciders
    if name is None:
        return np.zeros(len(table), dtype=np.int64), 0
    blank = pd.Series(np.nan, index=table.index)
    given = as_categories(table[name] if name in table.columns else blank)
    places = {label_key(decider): place for place, decider in enumerate(known)}
    labels = [*given.cat.categories, ""] if given.isna().any() else list(given.cat.categories)
    unseen = [label for label in labels if label_key(label) not in places]
    if unseen and not allow_new:
        found = f"the deciders {quoted(unseen)}" if any(unseen) else "rows with no decider"
        raise InputError(
            f"Column {name!r} has {found}, which the log does not hold. Pass new_deciders=True "
            "to draw them from the population of deciders."
        )
    places |= {label_key(label): len(known) + k for k, label in enumerate(unseen)}
    return np.array([places[label_key(label)] for label in labels])[given.cat.codes], len(unseen)


def _with_newcomers(model: Model, posterior: xr.Dataset, count: int, seed: int) -> xr.Dataset:
    """Extend the deciders' parameters by draws from their population."""
    rng, posterior = np.random.default_rng(seed), posterior.drop_vars("decider")
    shape = (posterior.sizes["chain"], posterior.sizes["draw"], count)

    def noise() -> xr.DataArray:
        return xr.DataArray(rng.standard_normal(shape), dims=("chain", "draw", "decider"))

    drawn = model.new_deciders(posterior.drop_dims("decider"), noise)
    extended = {name: xr.concat([posterior[name], new], "decider") for name, new in drawn.items()}
    return posterior.drop_dims("decider").assign(extended)


def case_labels(log: DecisionLog) -> np.ndarray:
    """The ``case`` coordinate: the table's own index."""
    return log.cases.index.to_flat_index().to_numpy()


def observed_data(log: DecisionLog) -> xr.Dataset:
    """Each case's result: 0 refused, 1 accepted and fine, 2 accepted and failed, 3 pending."""
    counted = as_counted(log)
    result = _result(log.accepted, counted.failed, log.accepted & ~counted.labelled)
    return xr.Dataset({"result": ("case", result)}, {"case": case_labels(log)})


def pointwise_log_likelihood(model: Model, log: DecisionLog, posterior: xr.Dataset) -> xr.Dataset:
    """Each case's weighted log-likelihood, with Z integrated out, so that LOO is stable."""
    states, weights = case_states(log), likelihood_weights(log)
    values = [weights * draw.log_chance(*states) for draw in _draws(model, log, posterior)]
    return _by_draw_and_case(log, posterior, values)


def replicates(model: Model, log: DecisionLog, parameters: xr.Dataset, seed: int) -> xr.Dataset:
    """Decide afresh each case that the old strategy passes, and draw the accepted's outcomes."""
    modelled, observed = within_strategy(log), observed_data(log)["result"].values
    rng, pending, results = np.random.default_rng(seed), observed == ACCEPTED_PENDING, []
    for draw in _draws(model, log, parameters):
        refused, failed = np.exp(draw.log_chance(1, 0)), np.exp(draw.log_chance(-1, 1))
        luck = rng.random(len(log))
        drawn = _result(luck >= refused, luck < refused + failed, pending)
        results.append(np.where(modelled, drawn, observed))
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
