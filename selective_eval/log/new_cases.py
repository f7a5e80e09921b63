"""Read cases that came after the log, and say how they differ from its own."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from selective_eval.core import Floats, InputError, as_tuple
from selective_eval.core.arrays import at_effective_size
from selective_eval.log.cases import marked, old_rule_of, policy_numbers
from selective_eval.log.codes import as_score
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.periods import PERIOD
from selective_eval.log.strategy import require_probabilities
from selective_eval.tables.frames import (
    as_categories,
    as_numbers,
    is_categorical,
    label_key,
    require_filled,
    rows_where,
    select_columns,
)

# The usual limit of the population stability index, above which a population has changed.
LARGE_SHIFT = 0.25
_BANDS, _RARE = 10, 0.01
# A number is unlike the log's if it lies outside their range by this share of its width.
_BEYOND = 0.1


def described_columns(log: DecisionLog) -> tuple[str, ...]:
    """The models' columns that a new case must have."""
    return tuple(name for name in log.encoding.columns if name not in _periods(log))


def strategy_columns(log: DecisionLog) -> tuple[str, ...]:
    """The columns that say whether the old strategy would decline a new case."""
    names = (*log.roles.strategy_columns, *as_tuple(log.roles.knockout))
    return tuple(dict.fromkeys(names)) if log.roles.has_strategy else ()


def new_cases(log: DecisionLog, table: pd.DataFrame) -> pd.DataFrame:
    """Clean the columns that the models read. A new case belongs to the log's latest period."""
    cases = select_columns(table, described_columns(log))
    if not len(cases):
        raise InputError("There are no rows to predict for. Give a table with at least one.")
    if log.roles.period:
        latest = log.cases[PERIOD].cat.categories[-1]
        last = log.cases[log.cases[PERIOD] == latest]
        cases = cases.assign(**{name: last[name].mode().iloc[-1] for name in _periods(log)})
    scores = [t.name for t in log.encoding.numeric if t.by_rank or t.name == log.roles.old_score]
    cases = cases.assign(
        **{n: policy_numbers(cases[n], log.roles, log.ledger).array for n in scores}
    )
    log.encoding.apply(cases, splines=False)  # An error, for a level or a gap that is new.
    columns = {name: _like(cases[name], log.cases[name]) for name in log.encoding.columns}
    return pd.DataFrame(columns, index=table.index)


def with_strategy_columns(
    log: DecisionLog, cases: pd.DataFrame, table: pd.DataFrame
) -> pd.DataFrame:
    """Add what the old strategy and the knock-out rules say of the new cases."""
    roles = log.roles
    columns: dict[str, Any] = dict.fromkeys(as_tuple(roles.knockout), 0.0)
    given = select_columns(table, strategy_columns(log))
    for name in given.columns:
        if name != roles.knockout and not log.cases[name].hasnans:
            require_filled(as_categories(given[name]), "Fill it in, as it was in the log.")
        if name == roles.old_rule:
            columns[name] = old_rule_of(given[name], log.ledger.label_codes.get(roles.decision, {}))
        elif name == roles.knockout:
            columns[name] = marked(given, name, "knocked-out rows").astype(float)
        else:
            columns[name] = as_score(given[name], log.ledger.label_codes).to_numpy()
    cases = cases.assign(**columns)
    if roles.old_probability:
        require_probabilities(cases[roles.old_probability])
    return cases


def beyond_the_log(log: DecisionLog, cases: pd.DataFrame) -> pd.DataFrame:
    """For each numeric column, which new cases lie well outside the log's range."""
    beyond = {}
    for name in (term.name for term in log.encoding.numeric if term.name not in _periods(log)):
        low, high = log.cases[name].min(), log.cases[name].max()
        room = _BEYOND * (high - low)
        beyond[name] = ((cases[name] < low - room) | (cases[name] > high + room)).to_numpy()
    return pd.DataFrame(beyond, index=cases.index)


def warn_of_differences(log: DecisionLog, cases: pd.DataFrame) -> None:
    """Warn of each column whose values lie beyond the log's, or are spread unlike them."""
    beyond, found = beyond_the_log(log, cases), []
    for name in described_columns(log):
        own, new = log.cases[name], cases[name]
        if name in beyond and beyond[name].mean() >= _RARE:
            found.append(
                f"{name!r} is far outside the log's range, {own.min():,.6g} to {own.max():,.6g}, "
                f"in {rows_where(beyond[name])}"
            )
        elif (index := _shift_beyond_chance(own, log.weights, new)) > LARGE_SHIFT:
            found.append(f"{name!r} has shifted (population stability index {index:.2f})")
    if found:
        advice = "Check the units. If they are right, the predictions are extrapolations."
        message = f"The new cases differ from the log: {'; '.join(found)}. {advice}"
        warnings.warn(message, UserWarning, stacklevel=3)


def stability_index(first: np.ndarray, second: np.ndarray) -> float:
    """The population stability index of two counts by band. Half a case fills an empty band."""
    before, after = ((counts + 0.5) / (counts + 0.5).sum() for counts in (first, second))
    return float((after - before) @ np.log(after / before))


def _periods(log: DecisionLog) -> set[str]:
    """The models' columns that only say when a case was decided."""
    return {PERIOD, log.roles.period or PERIOD}.intersection(log.encoding.columns)


def _like(column: pd.Series, own: pd.Series) -> Any:
    if not is_categorical(own):
        return as_numbers(column).array
    cells, keys = as_categories(column), pd.Index(map(label_key, own.cat.categories))
    codes = np.append(keys.get_indexer(list(map(label_key, cells.cat.categories))), -1)
    return pd.Categorical.from_codes(codes[cells.cat.codes], own.cat.categories)


def _shift_beyond_chance(own: pd.Series, weights: Floats, new: pd.Series) -> float:
    """The stability index, or 0 if so few cases could show it by chance."""
    if is_categorical(own):
        bands = [column.cat.codes.to_numpy(np.int64) + 1 for column in (own, new)]
    else:
        edges = np.unique(np.nanquantile(own, np.arange(1, _BANDS) / _BANDS))
        bands = [np.where(c.isna(), 0, np.searchsorted(edges, c) + 1) for c in (own, new)]
    size = max(band.max() for band in bands) + 1
    first = np.bincount(bands[0], at_effective_size(weights), size)
    second = np.bincount(bands[1], minlength=size).astype(float)
    used = first + second > 0
    index = stability_index(first[used], second[used])
    statistic = index / (1 / first.sum() + 1 / second.sum())
    return index if chdtrc(max(used.sum() - 1, 1), statistic) < _RARE / 10 else 0.0
