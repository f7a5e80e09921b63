"""Each new case's chance of failing, worked out a block of cases at a time.

A category that the log never had is treated as exchangeable with the others. With m and s the mean
and sd of a case's log-odds over K of the log's own categories, in each draw

    log-odds = m + z × sqrt(s² + (s² + 0.6²) / K),   z standard normal.

The 0.6 is the prior sd of a category's effect. It keeps the range wide when K is small.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from selective_eval.core import Floats, Ints
from selective_eval.log.derived import fixed_sample
from selective_eval.log.new_cases import new_cases, with_strategy_columns
from selective_eval.log.shifts import beyond_the_log, describe_unseen, warn_of_differences
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.outcomes.stage import log_odds_of
from selective_eval.parallel.workers import map_in_threads
from selective_eval.questions.export import case_summaries, keyed
from selective_eval.questions.question import thinned_for_answers

_NUMBERS_IN_A_BLOCK = 6_000_000
_MOST_STAND_INS, _CATEGORY_SD = 20, 0.6


def predicted_cases(
    fit: OutcomeModel, table: Any, key: str | None, level: float, cores: int | None
) -> pd.DataFrame:
    """One row for each new case, with a warning if they differ from the log's."""
    fit, log = thinned_for_answers(fit), fit.log
    new = new_cases(log, table)
    cases = with_strategy_columns(log, new.cases, new.table)
    ids = keyed(pd.DataFrame(index=cases.index), key, new.table)
    warn_of_differences(log, new)
    if new.unseen.to_numpy().any():
        advice = "They are predicted with a wider range, and marked in beyond_the_log."
        warnings.warn(f"{describe_unseen(log, new)} {advice}", UserWarning, stacklevel=2)
    figures, marks = np.empty((3, len(cases))), new.unseen.assign(**{"": False})
    for rows in marks.groupby(list(marks.columns)).indices.values():
        stand_ins = _stand_ins(fit, list(marks.columns[marks.iloc[rows[0]]]))
        step = max(_NUMBERS_IN_A_BLOCK // (fit.size * len(stand_ins)), 1)
        blocks = np.split(rows, range(step, len(rows), step))
        summarised = partial(_summarised, fit, cases, stand_ins, level)
        figures[:, rows] = np.hstack(map_in_threads(summarised, blocks, cores))
    columns = dict(zip(("failure_probability", "lower", "upper"), figures, strict=True))
    beyond = beyond_the_log(log, cases).reindex(columns=new.unseen.columns, fill_value=False)
    predicted = pd.DataFrame(columns, index=cases.index)
    predicted["beyond_the_log"] = _listed(beyond | new.unseen)
    return pd.concat([ids, predicted], axis=1)


def _stand_ins(fit: OutcomeModel, names: list[str]) -> pd.DataFrame:
    """Some of the log's own values of these columns. With no columns, one empty row."""
    own = fit.log.cases[names].iloc[fixed_sample(fit.log)]
    return own.drop_duplicates().head(_MOST_STAND_INS) if names else own.head(1)


def _summarised(
    fit: OutcomeModel, cases: pd.DataFrame, stand_ins: pd.DataFrame, level: float, rows: Ints
) -> Floats:
    return case_summaries(_chances(fit, cases.iloc[rows], stand_ins), level, fit.rho_of_draws)


def _chances(fit: OutcomeModel, cases: pd.DataFrame, stand_ins: pd.DataFrame) -> np.ndarray:
    """The chances of failing, by draw and case."""
    count, chances = len(stand_ins), np.empty((fit.size, len(cases)), np.float32)
    which = np.repeat(np.arange(count), len(cases))
    filled = cases.iloc[np.tile(np.arange(len(cases)), count)]
    filled = filled.assign(**{name: own.array[which] for name, own in stand_ins.items()})
    z = np.random.default_rng([fit.seed, 12]).standard_normal(fit.size)
    for draw, own in enumerate(fit.forecasts(filled)):
        if len(stand_ins.columns):
            log_odds = log_odds_of(own).reshape(count, -1)
            between = log_odds.var(axis=0, ddof=int(count > 1))
            spread = np.sqrt(between + (between + _CATEGORY_SD**2) / count)
            own = expit(log_odds.mean(axis=0) + z[draw] * spread)
        chances[draw] = own
    return chances


def _listed(marks: pd.DataFrame) -> list[str]:
    """Name each row's marked columns."""
    names = np.full(len(marks), "", dtype=object)
    for name, is_marked in marks.items():
        names[is_marked] += f", {name}"
    return [text[2:] for text in names]
