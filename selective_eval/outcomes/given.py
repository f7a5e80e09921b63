"""An outcome model that is only a user's own draws of each unknown case's chance of failing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.observed import CHANCES, case_labels, log_digest
from selective_eval.cfbi.outside import Trace, diagnosed
from selective_eval.core import Floats, InputError, Ints, quoted
from selective_eval.log.decision_log import DecisionLog
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.outcomes.stages import Stages

_DRAWS, _UNKNOWN = ("chain", "draw"), "unknown_case"
# Given this much spread and this many cases, the chances must correlate with a logistic model's.
_LEAST_SD, _FEWEST_CASES, _LEAST_CORRELATION = 0.03, 100, 0.1


def given_model(
    method: str, stages: Stages, trace: Trace, logs: list[DecisionLog], seed: int
) -> OutcomeModel:
    """Check the chances against the log. The trace may carry the digest of any of ``logs``."""
    log, chances = stages.log, trace.chances
    if chances is None:
        raise InputError(
            f"The posterior of a plain twin must hold {CHANCES!r}, since you may have changed its "
            "equations. Keep that variable when you sample."
        )
    if trace.digest not in (None, *map(log_digest, logs)):
        raise InputError("The posterior was sampled on other cases than these. Sample it again.")
    values = _of_unknown_cases(log, chances)
    if trace.digest is None:
        _require_like_the_log(values.mean(axis=(0, 1)), stages.logistic_chances[~log.labelled])
    labels = {_UNKNOWN: case_labels(log.cases.index)[~log.labelled]}
    own = xr.DataArray(values, labels, (*_DRAWS, _UNKNOWN))
    # The losses are drawn as usual, unless the model has drawn them itself.
    usual = OutcomeModel.of(
        method,
        Stages(log, stages.known, losses=stages.losses),
        None,
        seed,
        (len(values), values.shape[1]),
    )
    posterior = trace.posterior.drop_vars(_DRAWS, errors="ignore").assign({CHANCES: own})
    runs = {method: diagnosed(posterior, trace.stats.drop_vars(_DRAWS, errors="ignore"))}
    return replace(usual, stages=stages, draws=usual.draws.assign(posterior), given_runs=runs)


def _of_unknown_cases(log: DecisionLog, chances: xr.DataArray) -> np.ndarray:
    """By chain, draw and unknown case, in the log's order."""
    dims = [dim for dim in chances.dims if dim not in _DRAWS]
    if len(dims) != 1 or chances.ndim != 3:
        raise InputError(
            f"{CHANCES!r} has the dimensions {quoted(chances.dims)}. Give it 'chain', 'draw' and "
            "one for the cases."
        )
    places = _places(log, pd.Index(chances[dims[0]].values))
    values = chances.transpose(*_DRAWS, ...).values[..., places].astype(np.float32)
    if (wrong := ~((values >= 0) & (values <= 1))).any():
        raise InputError(
            f"{CHANCES!r} is {values[wrong][0]:g} in {wrong.sum():,} draws of "
            f"{wrong.any(axis=(0, 1)).sum():,} unknown cases. Give each a chance from 0 to 1."
        )
    return values


def _places(log: DecisionLog, given: pd.Index) -> Ints:
    """Match the cases by their labels in the table's index, never by position."""
    own, unknown = pd.Index(case_labels(log.cases.index)), ~log.labelled
    if given.equals(own):
        return np.flatnonzero(unknown)
    if given.equals(own[unknown]):
        return np.arange(len(given))
    remedy = "Label that dimension with the table's index, for all cases or for the unknown ones."
    if not (given.is_unique and own.is_unique):
        raise InputError(f"The cases of {CHANCES!r} cannot be matched, as labels repeat. {remedy}")
    if len(absent := own[unknown].difference(given)):
        raise InputError(
            f"{CHANCES!r} lacks {len(absent):,} of the {unknown.sum():,} cases whose outcome is "
            f"unknown, such as {quoted(absent[:3])}. {remedy}"
        )
    if len(extra := given.difference(own)):
        raise InputError(f"{CHANCES!r} has cases that the log lacks: {quoted(extra, 3)}. {remedy}")
    return given.get_indexer(own[unknown])


def _require_like_the_log(chances: Floats, by_features: Floats) -> None:
    """With no digest of the log to check, catch values that were shuffled or reversed."""
    if len(chances) < _FEWEST_CASES or min(chances.std(), by_features.std()) < _LEAST_SD:
        return
    if (correlation := np.corrcoef(chances, by_features)[0, 1]) < _LEAST_CORRELATION:
        raise InputError(
            f"{CHANCES!r} has a correlation of {correlation:.2f} with the risk that the features "
            "show. Check that its cases are in the order of their labels, and that it is the "
            "chance of failing, not of succeeding."
        )
