"""Refuse a target that would otherwise be read, in silence, as another policy."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from selective_eval.core import InputError, quoted
from selective_eval.ope.settings import BanditRoles
from selective_eval.tables.frames import as_categories, holds_dates, holds_numbers

# How far from 1 a case's probabilities may sum.
SUM_TOLERANCE = 0.02
# How a saved DataFrame's row numbers are headed.
_INDEX = re.compile(r"|index|unnamed: \d+|\(column \d+\)")


def refuse_unread(
    table: pd.DataFrame, unread: Iterable[str], log: pd.DataFrame, roles: BanditRoles
) -> None:
    """Ignoring a column of probabilities would value the uniform policy."""
    for name in unread:
        column, meant = table[name], name.strip().casefold()
        if meant == "policy" and "policy" not in table.columns:
            raise InputError(f"The target has a column {name!r}. Rename it 'policy' or drop it.")
        is_index = _INDEX.fullmatch(meant) and not _are_shares(column)
        if is_index or column.isna().all() or holds_dates(column) or not holds_numbers(column):
            continue
        if name not in log.columns or _lists_probabilities(table, column, roles):
            raise InputError(
                f"The target has a column of numbers, {name!r}, that nothing reads. Rename it "
                "'probability' if it holds the chance of each row's action. Otherwise name it "
                "in --context or --weight, or drop it."
            )


def refuse_both_forms(table: pd.DataFrame, action: str, by_action: list[str]) -> None:
    """A copy of the log with new probabilities beside it still has the logged action."""
    totals = table[by_action].apply(pd.to_numeric, errors="coerce").sum(axis=1)
    if np.allclose(totals, 1, atol=SUM_TOLERANCE):
        raise InputError(
            f"The target has both {action!r} and a column for each action ({quoted(by_action)}). "
            "Keep whichever holds the new policy, and drop the other."
        )


def refuse_chances_as_actions(name: str, actions: pd.Series, logged: pd.Series) -> None:
    """A lone column of probabilities does not say which action they belong to."""
    if not _are_shares(actions) or actions.nunique() == 1:
        return
    labels = as_categories(logged).cat.categories
    if not holds_numbers(logged) or labels.str.fullmatch(r"-?\d+").all():
        raise InputError(
            f"The policy {name!r} has values such as {actions.iloc[0]:.3g}, which look "
            "like probabilities and not actions. Give a column of them for each action, "
            f"such as 'p_{labels[0]}'. If they are amounts, pass --action-kind continuous."
        )


def _lists_probabilities(table: pd.DataFrame, column: pd.Series, roles: BanditRoles) -> bool:
    """Whether a column that shares its name with one of the log's sums to 1 for each case."""
    is_long = roles.action in table.columns and "probability" not in table.columns
    if not is_long or not _are_shares(column) or column.nunique() == 1:
        return False
    keys = table.filter([*roles.context, "policy"]).assign(all=0)
    context = keys.groupby(list(keys), observed=True, dropna=False).ngroup().to_numpy()
    cases = (
        column.groupby([context, table[roles.action]], observed=True).size().groupby(level=0).max()
    )
    totals = column.groupby(context).sum()[cases.index]
    return np.allclose(totals, cases, rtol=SUM_TOLERANCE)


def _are_shares(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and column.between(0, 1).all() and (column % 1 > 0).any()
