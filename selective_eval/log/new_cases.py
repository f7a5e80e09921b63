"""Read cases that came after the log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from selective_eval.core import Bools, InputError, as_tuple, notify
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
    select_columns,
    truth_key,
)
from selective_eval.tables.in_memory import as_pandas, with_options
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.reading import Reading


class NewCases(NamedTuple):
    """The table as read, the models' columns, and which cells have values not seen in the log."""

    table: pd.DataFrame
    cases: pd.DataFrame
    unseen: pd.DataFrame


def described_columns(log: DecisionLog) -> tuple[str, ...]:
    """The models' columns that a new case must have."""
    return tuple(name for name in log.encoding.columns if name not in _periods(log))


def label_columns(log: DecisionLog) -> list[str]:
    """The columns of new cases that hold labels, and so are not to be read as numbers."""
    labels = [name for name in described_columns(log) if is_categorical(log.cases[name])]
    return [*labels, *log.roles.order]


def strategy_columns(log: DecisionLog) -> tuple[str, ...]:
    """The columns that say whether the old strategy would decline a new case."""
    names = (*log.roles.strategy_columns, *as_tuple(log.roles.knockout))
    return tuple(dict.fromkeys(names)) if log.roles.has_strategy else ()


def new_cases(log: DecisionLog, table: Any) -> NewCases:
    """Read them as the log's were read. A new case belongs to the log's latest period."""
    names = described_columns(log)
    table = read_as_the_log(log, table, (*names, *strategy_columns(log)))
    given = select_columns(table, names)
    if not len(given):
        raise InputError("There are no rows to predict for. Give a table with at least one.")
    columns, unseen = {}, {}
    for name, column in given.items():
        cleaned, unseen[name] = _cleaned(column, log)
        columns[name] = cleaned.array
    for name in _periods(log):
        last = log.cases[name][log.cases[PERIOD] == log.cases[PERIOD].cat.categories[-1]]
        columns[name] = last.mode().iloc[[-1] * len(given)].array
    cases = pd.DataFrame({name: columns[name] for name in log.encoding.columns}, index=table.index)
    for crossed in (term for term in log.encoding.categories if len(term.sources) > 1):
        is_new = crossed.positions(cases) < 0
        is_new |= np.any([unseen.get(name, is_new) for name in crossed.sources], axis=0)
        unseen |= dict.fromkeys(crossed.sources, is_new)
    return NewCases(table, cases, pd.DataFrame(unseen, index=table.index))


def read_columns(log: DecisionLog, table: Any, names: Sequence[str]) -> tuple[pd.DataFrame, Bools]:
    """Read some features and policies as the log's were, and mark the rows with a new label."""
    given = select_columns(read_as_the_log(log, table, tuple(names)), tuple(names))
    columns, unseen = {}, np.zeros(len(given), bool)
    for name, column in given.items():
        if name in log.roles.modelled:
            cleaned = _cleaned(column, log)[0]
        elif name == log.roles.knockout:
            cleaned = column
        else:
            cleaned = policy_numbers(column.mask(_is_unlisted(column, log)), log.roles, log.ledger)
        columns[name] = cleaned.array
        if name in label_columns(log):
            unseen |= cleaned.isna().to_numpy() & as_categories(column).notna().to_numpy()
    return pd.DataFrame(columns, index=range(len(given))), unseen


def read_as_the_log(log: DecisionLog, table: Any, names: tuple[str, ...]) -> pd.DataFrame:
    """Apply to some columns the options with which the log's own file was read."""
    table, options = as_pandas(table), ReadOptions.from_dict(log.ledger.read_options)
    earlier_notices = len(Reading.of(table).notices)
    table = with_options(table, options.restricted_to(names), names, label_columns(log))
    for notice in table.attrs["notices"][earlier_notices:]:
        notify(notice)
    return table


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


def _periods(log: DecisionLog) -> set[str]:
    """The models' columns that only say when a case was decided."""
    return {PERIOD, log.roles.period or PERIOD}.intersection(log.encoding.columns)


def _cleaned(column: pd.Series, log: DecisionLog) -> tuple[pd.Series, Bools]:
    """Give a column in the log's form, and mark the labels and the gaps that the log never had."""
    name, own = column.name, log.cases[column.name]
    is_score = name == log.roles.old_score or any(
        t.by_rank and t.name == name for t in log.encoding.numeric
    )
    if is_categorical(own):
        cleaned = _as_levels(column, own.cat.categories)
        is_new = cleaned.isna().to_numpy() & as_categories(column).notna().to_numpy()
    else:
        is_graded = is_score or name in log.roles.order
        is_new = _is_unlisted(column, log) & is_graded
        known = column.mask(is_new)
        cleaned = policy_numbers(known, log.roles, log.ledger) if is_graded else as_numbers(known)
    return cleaned, is_new | (cleaned.isna().to_numpy() & (not own.hasnans))


def _is_unlisted(column: pd.Series, log: DecisionLog) -> Bools:
    """Mark the grades that have no place in the log's order of them."""
    listed = log.ledger.label_codes.get(str(column.name))
    if not listed:
        return np.zeros(len(column), dtype=bool)
    cells, keys = as_categories(column).cat, set(map(label_key, listed))
    return np.array([*(label_key(x) not in keys for x in cells.categories), False])[cells.codes]


def _as_levels(column: pd.Series, levels: pd.Index) -> pd.Series:
    """Give the log's own spelling of each label, and NaN for any that it lacks."""
    cells, places = as_categories(column).cat, {label_key(x): k for k, x in enumerate(levels)}
    codes = [places.get(label_key(label), -1) for label in cells.categories]
    if column.dtype.kind in "biuf":  # pandas has made the code 01 a 1, or 1 a True.
        bare = [truth_key(level).lstrip("0") for level in levels]
        own = [truth_key(label).lstrip("0") for label in cells.categories]
        codes = [
            bare.index(x) if bare.count(x) == 1 else k for k, x in zip(codes, own, strict=True)
        ]
    matched = pd.Categorical.from_codes(np.array([*codes, -1])[cells.codes], levels)
    return pd.Series(matched, column.index)
