"""Keep the cases whose contexts have gaps, as ``evaluate`` keeps those whose features have.

A blank category is a level. A blank number takes the log's mean, and a further context marks it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from selective_eval.core import InputError
from selective_eval.log.terms import MISSING_LEVEL
from selective_eval.ope.columns import in_the, typed_context
from selective_eval.ope.settings import BanditRoles
from selective_eval.tables.frames import as_categories, as_quantities, is_categorical


@dataclass(frozen=True)
class Blanks:
    """For each context that has a gap in some table, its mean, or None if it holds categories."""

    means: dict[str, float | None]

    @classmethod
    def of(
        cls,
        log: pd.DataFrame,
        others: Sequence[pd.DataFrame],
        roles: BanditRoles,
        notices: list[str],
    ) -> "Blanks":
        """Find them in the log and in the other tables."""
        means = {}
        for name in roles.context:
            own = typed_context(log[name], name in roles.categorical, notices)
            read = as_categories if is_categorical(own) else as_quantities
            with in_the("target or second data set"):
                gaps = [read(table[name]).isna() for table in others if name in table.columns]
            if own.isna().all() or (gaps and all(gap.all() and len(gap) > 1 for gap in gaps)):
                where = "log" if own.isna().all() else "target or second data set"
                raise InputError(f"Column {name!r} of the {where} is empty. Fill it in or drop it.")
            if own.hasnans or any(gap.any() for gap in gaps):
                means[name] = None if is_categorical(own) else float(own.sort_values().mean())
                notices.append(
                    f"The context {name!r} is blank in {own.isna().sum():,} logged rows. They are "
                    "kept, and being blank counts as a value."
                )
        return cls(means)

    def roles(self, roles: BanditRoles) -> BanditRoles:
        """The roles, with the contexts that mark blank numbers."""
        marks = [mark_of(name) for name, mean in self.means.items() if mean is not None]
        levels = [name for name, mean in self.means.items() if mean is None]
        categorical = tuple(dict.fromkeys([*roles.categorical, *levels, *marks]))
        return replace(roles, context=(*roles.context, *marks), categorical=categorical)

    def filled(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with no gap in its contexts."""
        table = table.copy(deep=False)
        for name, mean in self.means.items():
            if name in table.columns and mean is None:
                table[name] = as_categories(table[name]).astype(object).fillna(MISSING_LEVEL).array
            elif name in table.columns:
                numbers = as_quantities(table[name])
                table[name] = numbers.fillna(mean).array
                table.insert(0, mark_of(name), numbers.isna().to_numpy(int))
        return table


def mark_of(name: str) -> str:
    """The name of the context that marks a number's blanks."""
    return f"{name}: {MISSING_LEVEL}"
