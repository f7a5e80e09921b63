"""A few dense terms for each column, which no extreme value can stretch, for quick side models."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from selective_eval.core import Floats, Ints
from selective_eval.log.decision_log import DecisionLog
from selective_eval.tables.frames import is_categorical

_MOST_LEVELS = 30


def case_columns(log: DecisionLog) -> list[str]:
    """The modelled columns that vary and describe the case, not the old strategy's view of it."""
    named = set(log.roles.modelled) - set(log.roles.strategy_columns)
    return sorted(named.intersection(log.encoding.columns))


def plain_terms(log: DecisionLog, names: Iterable[str], rows: Ints | slice) -> dict[str, Floats]:
    """For each column, a matrix of cases by terms: a standardised number, or 0/1 marks."""
    return {name: _terms(log.cases[name].iloc[rows]) for name in names}


def side_by_side(cases: int, *blocks: np.ndarray) -> Floats:
    """Join terms into one matrix, after a column of ones."""
    return np.column_stack([np.ones(cases), *blocks])


def standardised(values: Floats) -> Floats:
    """Draw in the outer percents, and scale. A gap goes to the mean."""
    known = values[~np.isnan(values)]
    if not len(known) or np.ptp(known) == 0:
        return np.zeros(len(values))
    low, high = np.quantile(known, [0.01, 0.99])
    values = values.clip(low, high) if low < high else values
    return np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values))


def normal_scores(values: Floats) -> Floats:
    """Replace values by the normal quantiles of their ranks. A gap goes to the middle."""
    ranks = rankdata(values, nan_policy="omit")
    return np.nan_to_num(ndtri((ranks - 0.5) / np.isfinite(ranks).sum()))


def unexplained(values: Floats, matrix: Floats) -> Floats:
    """The residuals of a least-squares fit, on terms that may be collinear."""
    return values - matrix @ np.linalg.lstsq(matrix.T @ matrix, matrix.T @ values, rcond=1e-10)[0]


def _terms(column: pd.Series) -> Floats:
    if is_categorical(column):
        codes = column.cat.codes.to_numpy()
        levels, counts = np.unique(codes, return_counts=True)
        commonest = levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
        return (codes[:, None] == commonest).astype(float)
    values, gaps = column.to_numpy(float), column.isna().to_numpy()
    number = values == np.nanmax(values) if column.nunique() == 2 else standardised(values)
    return np.column_stack([number, gaps] if gaps.any() else [number]).astype(float)
