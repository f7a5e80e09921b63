"""Learn once how a log's columns become model terms, and apply that to any rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import Floats, InputError
from selective_eval.log.design import Design
from selective_eval.log.periods import PERIOD
from selective_eval.log.roles import Roles
from selective_eval.log.terms import CategoryTerm, NumericTerm
from selective_eval.tables.frames import is_categorical, select_columns

# Only strata may add more, and whatever then reads the terms must keep them sparse.
MAX_TERMS = 2_000
_LARGEST_SPLINE = 4
_CASES_PER_SPLINE_TERM = 15
_FEWEST_VALUES_FOR_A_SPLINE = 5
_LEVELS_THAT_SHARE_A_SCALE = 12


@dataclass(frozen=True)
class Encoding:
    """The stored rules that turn columns into terms, in an order that ignores the columns'."""

    numeric: tuple[NumericTerm, ...]
    categories: tuple[CategoryTerm, ...]
    decision_only: tuple[str, ...] = ()
    outcome_only: tuple[str, ...] = ()

    @classmethod
    def learn(cls, cases: pd.DataFrame, roles: Roles, scores: tuple[str, ...] = ()) -> "Encoding":
        """Learn from cleaned cases. ``scores`` are further columns, which enter by rank."""
        varying = [n for n in sorted({*roles.modelled, *scores}) if varies(cases[n])]
        numeric = [
            NumericTerm.learn(cases[name], by_rank=name in scores)
            for name in varying
            if not is_categorical(cases[name])
        ]
        categories = [CategoryTerm.learn(cases[[n]]) for n in varying if is_categorical(cases[n])]
        is_modelled = roles.period in (*roles.strata, *roles.groups, *roles.categorical)
        if roles.period and not is_modelled and varies(cases[PERIOD]):
            categories.append(CategoryTerm.learn(cases[[PERIOD]]))
        strata = [name for name in varying if name in roles.strata]
        if len(strata) > 1:
            categories.append(CategoryTerm.learn(cases[strata]))
        _require_within_limit(numeric, [t for t in categories if t.sources[0] not in strata])
        curved = _with_splines(numeric, cases, roles)
        return cls(curved, tuple(categories), roles.decision_only, roles.outcome_only)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Encoding":
        """Rebuild from :meth:`to_dict`."""
        return cls(
            tuple(NumericTerm(**term) for term in saved["numeric"]),
            tuple(CategoryTerm(**term) for term in saved["categories"]),
            tuple(saved["decision_only"]),
            tuple(saved["outcome_only"]),
        )

    def to_dict(self) -> dict[str, Any]:
        """Give the encoding as JSON-ready data."""
        return asdict(self)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that new rows must have."""
        names = [term.name for term in self.numeric]
        names += [source for term in self.categories for source in term.sources]
        return tuple(dict.fromkeys(names))

    @property
    def fits_a_matrix(self) -> bool:
        """Whether the terms are few enough for a dense matrix."""
        return _term_count(self.numeric, self.categories) <= MAX_TERMS

    def restricted_to(self, names: tuple[str, ...]) -> "Encoding":
        """Keep the terms of the named columns alone."""
        return Encoding(
            tuple(term for term in self.numeric if term.name in names),
            tuple(term for term in self.categories if term.name in names),
        )

    def apply(self, table: pd.DataFrame, *, splines: bool = True, dtype: type = float) -> Design:
        """Encode rows of the log, or new rows."""
        table = select_columns(table, self.columns)
        count = sum(1 + t.has_missing + splines * len(t.spline_offsets) for t in self.numeric)
        numbers: Floats = np.empty((count, len(table)), dtype)
        levels = []
        terms: list[tuple[str, str, str]] = []  # name, source column, family
        for number in self.numeric:
            blocks = {"": number.linear_columns(table[number.name])}
            if splines and number.spline_offsets:
                blocks[number.name] = number.spline_columns(table[number.name])
            for family, columns in blocks.items():
                for name, values in columns.items():
                    numbers[len(terms)] = values
                    terms.append((name, number.name, family))
        for category in self.categories:
            levels.append(category.codes(table) + len(terms))
            pooled = len(category.sources) > 1 or len(category.levels) > _LEVELS_THAT_SHARE_A_SCALE
            # The latest periods have few outcomes yet, so they are shrunk towards the others.
            pooled |= category.name == PERIOD
            terms += [
                (name, category.name, category.name * pooled) for name in category.level_names
            ]
        return Design(
            numbers=numbers,
            levels=np.array(levels, dtype=np.int64).reshape(len(levels), len(table)),
            names=tuple(name for name, _, _ in terms),
            families=tuple(family for _, _, family in terms),
            in_decision=np.array([term[1] not in self.outcome_only for term in terms], dtype=bool),
            in_outcome=np.array([term[1] not in self.decision_only for term in terms], dtype=bool),
        )


def varies(column: pd.Series) -> bool:
    """Say whether a column tells any two cases apart. Being missing counts as a value."""
    return any(part.nunique(dropna=False) > 1 for part in (column.head(100), column))


def _with_splines(
    terms: list[NumericTerm], cases: pd.DataFrame, roles: Roles
) -> tuple[NumericTerm, ...]:
    """Give each many-valued number as large a spline as the rarest kind of case supports."""
    eligible = [term.name for term in terms if len(term.knots) >= _FEWEST_VALUES_FOR_A_SPLINE]
    outcome, refused = cases[roles.outcome], cases[roles.decision] == 0
    scarcest = min((outcome == 1).sum(), (outcome == 0).sum(), refused.sum())
    affordable = scarcest // (_CASES_PER_SPLINE_TERM * max(len(eligible), 1))
    size = _LARGEST_SPLINE if roles.splines else min(int(affordable), _LARGEST_SPLINE)
    if roles.splines is False or size < 2:
        return tuple(terms)
    return tuple(t.with_spline(cases[t.name], size) if t.name in eligible else t for t in terms)


def _term_count(numeric: Sequence[NumericTerm], categories: Sequence[CategoryTerm]) -> int:
    return len(numeric) + sum(len(term.levels) for term in categories)


def _require_within_limit(numeric: list[NumericTerm], categories: list[CategoryTerm]) -> None:
    count = _term_count(numeric, categories)
    if count > MAX_TERMS:
        longest = max(categories, key=lambda term: len(term.levels), default=None)
        cause = f" {longest.name!r} alone has {len(longest.levels):,} levels." if longest else ""
        raise InputError(
            f"The features make {count:,} model terms, and the limit is "
            f"{MAX_TERMS:,}.{cause} Use fewer columns, or merge rare levels. "
            "A place or shift within which cases were assigned belongs in --strata."
        )
