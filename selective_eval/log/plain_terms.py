"""A few dense, outlier-resistant terms for each column, for quick auxiliary regressions."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import ndtri

from selective_eval.core import Floats, Ints
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.periods import PERIOD
from selective_eval.log.terms import MISSING_LEVEL
from selective_eval.tables.frames import is_categorical

_MOST_LEVELS = 30
_ALL = slice(None)


def case_columns(log: DecisionLog) -> list[str]:
    """The modelled columns that vary and describe the case, not the old strategy's view of it."""
    named = {*log.roles.modelled, PERIOD} - set(log.roles.strategy_columns)
    return sorted(named.intersection(log.known_before))


def plain_terms(log: DecisionLog, names: Iterable[str], rows: Ints | slice) -> dict[str, Floats]:
    """For each column, a matrix of cases by terms: a standardised number, or 0/1 marks."""
    columns = (log.cases[name].iloc[rows] for name in names)
    return {str(column.name): _terms(column, column) for column in columns}


def labelled_terms(log: DecisionLog, names: Iterable[str], cases: pd.DataFrame) -> pd.DataFrame:
    """The same terms for any cases, on the log's scales, with a label for each."""
    blocks, labels = [np.empty((len(cases), 0))], []
    for name in names:
        own = log.cases[name]
        blocks.append(_terms(cases[name], own))
        if is_categorical(own):
            levels = np.append(own.cat.categories, MISSING_LEVEL)[_commonest(own)]
            labels += [f"{name}: {level}" for level in levels]
        else:
            labels += [name, f"{name}: {MISSING_LEVEL}"][: blocks[-1].shape[1]]
    return pd.DataFrame(np.hstack(blocks), columns=labels, copy=False)


def policy_ranks(log: DecisionLog, cases: pd.DataFrame) -> pd.DataFrame:
    """The normal scores of the policies and the exposure, where those entered the models."""
    names = [term.name for term in log.encoding.numeric if term.by_rank]
    ranks = {n: normal_scores(cases[n].to_numpy(float), log.cases[n].to_numpy()) for n in names}
    return pd.DataFrame(ranks, index=range(len(cases)))


def side_by_side(cases: int, *blocks: np.ndarray) -> Floats:
    """Join terms into one matrix, after a column of ones."""
    return np.column_stack([np.ones(cases), *blocks])


def standardised(values: Floats, like: Floats | None = None) -> Floats:
    """Winsorise at 1% and 99% and standardise, on the scale of ``like`` if given. NaN gets 0."""
    like = values if like is None else like
    known = like[~np.isnan(like)]
    if not len(known) or np.ptp(known) == 0:
        return np.zeros(len(values))
    low, high = np.quantile(known, [0.01, 0.99])
    if low < high:
        values, known = values.clip(low, high), known.clip(low, high)
    return np.nan_to_num((values - known.mean()) / known.std())


def normal_scores(values: Floats, like: Floats | None = None) -> Floats:
    """Give the normal quantiles of the ranks, among ``like`` if given. NaN gets 0."""
    like = values if like is None else like
    knots, counts = np.unique(like[~np.isnan(like)], return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    return np.nan_to_num(ndtri(np.interp(values, knots, ranks)))


def unexplained(values: Floats, matrix: Floats, rows: slice = _ALL) -> Floats:
    """The residuals of a least-squares fit to some ``rows``, on terms that may be collinear."""
    known = matrix[rows]
    return values - matrix @ np.linalg.lstsq(known.T @ known, known.T @ values[rows], 1e-10)[0]


def _commonest(column: pd.Series) -> Ints:
    levels, counts = np.unique(column.cat.codes, return_counts=True)
    return levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]


def _terms(column: pd.Series, like: pd.Series) -> Floats:
    if is_categorical(column):
        return (column.cat.codes.to_numpy()[:, None] == _commonest(like)).astype(float)
    values, usual = column.to_numpy(float), like.to_numpy(float)
    number = values == np.nanmax(usual) if like.nunique() == 2 else standardised(values, usual)
    return np.column_stack([number, np.isnan(values)] if like.hasnans else [number]).astype(float)
