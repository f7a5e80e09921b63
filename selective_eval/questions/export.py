"""Per-case probabilities and multiply imputed outcomes, to train on."""

import numpy as np
import pandas as pd

from selective_eval.core import Floats, InputError
from selective_eval.methods.imputer import Imputer, imputed_blocks, summarise
from selective_eval.questions.question import even_mean, thinned_for_answers

_CASES_AT_ONCE = 20_000


def imputed_cases(fit: Imputer, imputations: int, level: float) -> pd.DataFrame:
    """One row for each case. A known outcome is kept as it is, in every column."""
    fit, log = thinned_for_answers(fit, least=imputations), fit.log
    kept, unlabelled = _spread_draws(fit, imputations), ~log.labelled
    chances = np.empty((np.prod(fit.layout), unlabelled.sum()), dtype=np.float32)
    outcomes, start = np.tile(log.failed.astype(np.int8), (imputations, 1)), 0
    for block, drawn in imputed_blocks(fit):
        chances[start : start + len(block)] = block
        for place in np.flatnonzero((kept >= start) & (kept < start + len(block))):
            outcomes[place, unlabelled] = drawn[kept[place] - start]
        start += len(block)
    summaries = np.tile(log.failed.astype(float), (3, 1))
    summaries[:, unlabelled] = _summaries(chances, level, fit.rho_of_draws)
    columns = {"labelled": log.labelled.astype(np.int8)}
    columns |= dict(zip(("failure_probability", "lower", "upper"), summaries, strict=True))
    columns |= {f"failed_{place + 1}": values for place, values in enumerate(outcomes)}
    table = pd.DataFrame(columns, index=log.cases.index)
    if log.roles.id:
        table.insert(0, log.roles.id, log.cases[log.roles.id].array, allow_duplicates=True)
    return table


def _spread_draws(fit: Imputer, imputations: int) -> np.ndarray:
    """Pick draws far apart, and evenly from each assumed correlation."""
    draws, rho = int(np.prod(fit.layout)), fit.rho_of_draws
    if imputations > draws:
        raise InputError(f"There are {draws:,} draws, too few for {imputations:,} imputations.")
    order = np.arange(draws) if rho is None else np.argsort(rho, kind="stable")
    return order[((np.arange(imputations) + 0.5) * draws / imputations).astype(int)]


def _summaries(chances: np.ndarray, level: float, rho: Floats | None) -> Floats:
    summaries = np.empty((3, chances.shape[1]))
    for start in range(0, chances.shape[1], _CASES_AT_ONCE):
        cases = slice(start, start + _CASES_AT_ONCE)
        part = chances[:, cases].astype(float)
        summaries[:, cases] = even_mean(part, rho), *summarise(part, level, rho)[1:]
    return summaries.round(6)
