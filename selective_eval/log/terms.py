"""How one column becomes model terms. Each rule is plain data, so it can be saved."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.special import ndtri
from scipy.stats import rankdata

from selective_eval.core import Floats, InputError, Ints, quoted
from selective_eval.tables.frames import as_categories, as_numbers, label_key, rows_where

MISSING_LEVEL = "(missing)"
_RANK_KNOTS = 201


@dataclass(frozen=True)
class NumericTerm:
    """A standardised number, with a flag for missing cells and perhaps a spline.

    Attributes
    ----------
    knots, ranks
        A lookup from a value to the share of the log below it.
    by_rank
        Whether the value is first replaced by its normal score, as a risk score is, whose
        scale means nothing.
    spline_offsets, spline_slopes
        The straight line taken out of each spline column, so that it holds only curvature.
    """

    name: str
    mean: float
    scale: float
    has_missing: bool
    knots: list[float]
    ranks: list[float]
    by_rank: bool = False
    spline_offsets: tuple[float, ...] = ()
    spline_slopes: tuple[float, ...] = ()

    @classmethod
    def learn(cls, column: pd.Series, *, by_rank: bool = False) -> "NumericTerm":
        """Learn the centre, scale and rank lookup of a column."""
        values = np.sort(column.dropna().to_numpy())
        ranks = (rankdata(values) - 0.5) / len(values)
        evenly = np.linspace(0, len(values) - 1, _RANK_KNOTS).round().astype(int)
        knots, first = np.unique(values[evenly], return_index=True)
        knot_ranks = ranks[evenly][first]
        if by_rank:
            values = ndtri(np.interp(values, knots, knot_ranks))
        return cls(
            name=str(column.name),
            mean=float(values.mean()),
            scale=float(values.std()) if len(knots) > 1 else 1.0,
            has_missing=len(values) < len(column),
            knots=knots.tolist(),
            ranks=knot_ranks.tolist(),
            by_rank=by_rank,
        )

    def with_spline(self, column: pd.Series, size: int) -> "NumericTerm":
        """Add ``size`` spline columns."""
        values = np.sort(column.dropna().to_numpy())
        line, basis = self._standardised(values), self._spline_basis(values, size)
        offsets, slopes = basis.mean(axis=0), line @ basis / len(values)
        return replace(self, spline_offsets=tuple(offsets), spline_slopes=tuple(slopes))

    def linear_columns(self, column: pd.Series) -> dict[str, Floats]:
        """The standardised value, zero where missing, and the missing flag."""
        values = as_numbers(column).to_numpy()
        missing = np.isnan(values)
        if missing.any() and not self.has_missing:
            raise InputError(
                f"Column {self.name!r} is missing in {rows_where(column.isna())}, but never was "
                "in the log, so the model cannot say what that means. Fill it in."
            )
        columns = {self.name: np.where(missing, 0.0, self._standardised(values))}
        if self.has_missing:
            columns[f"{self.name}: {MISSING_LEVEL}"] = missing.astype(float)
        return columns

    def spline_columns(self, column: pd.Series) -> dict[str, Floats]:
        """The spline's columns, smoothest first, and zero where the value is missing."""
        values = as_numbers(column).to_numpy()
        basis = self._spline_basis(values, len(self.spline_offsets))
        basis -= self.spline_offsets + np.outer(self._standardised(values), self.spline_slopes)
        basis[np.isnan(values)] = 0.0
        return {f"{self.name}: curve {k + 1}": curve for k, curve in enumerate(basis.T)}

    def _standardised(self, values: Floats) -> Floats:
        if self.by_rank:
            values = ndtri(np.interp(values, self.knots, self.ranks))
        return (values - self.mean) / self.scale

    def _spline_basis(self, values: Floats, size: int) -> Floats:
        """Natural cubic splines in the rank, which outliers cannot stretch.

        The k-th passes through a cosine of k half waves and is divided by k, so that one prior
        scale shrinks the wigglier ones harder.
        """
        knots, waves = np.linspace(0, 1, size + 1), np.arange(1, size + 1)
        heights = np.sqrt(2) * np.cos(np.pi * np.outer(knots, waves)) / waves
        ranks = np.interp(values, self.knots, self.ranks)
        return CubicSpline(knots, heights, bc_type="natural")(ranks)


@dataclass(frozen=True)
class CategoryTerm:
    """One term for each level, or for each combination of several columns' levels."""

    sources: list[str]
    levels: list[list[str]]

    @property
    def name(self) -> str:
        """The column's name, or the names of the crossed columns."""
        return " × ".join(self.sources)

    @property
    def level_names(self) -> list[str]:
        """A name for each term."""
        return [f"{self.name}: {' × '.join(level)}" for level in self.levels]

    @classmethod
    def learn(cls, columns: pd.DataFrame) -> "CategoryTerm":
        """Learn the levels, of which a missing cell is one."""
        return cls(list(columns.columns), cross(columns)[1])

    def positions(self, table: pd.DataFrame) -> Ints:
        """Give each row the position of its level, or -1 for a level that the log never had."""
        codes, found = cross(table[self.sources])
        known = {tuple(map(label_key, level)): k for k, level in enumerate(self.levels)}
        positions = [known.get(tuple(map(label_key, level)), -1) for level in found]
        return np.array(positions, dtype=np.int64)[codes]

    def codes(self, table: pd.DataFrame) -> Ints:
        """The same for rows whose levels must all be known."""
        if ((positions := self.positions(table)) < 0).any():
            unseen = map(" × ".join, cross(table[self.sources][positions < 0])[1])
            raise InputError(
                f"Column {self.name!r} holds {quoted(unseen)}, not seen in the log. Use one "
                f"of {quoted(' × '.join(level) for level in self.levels)}, or fit again."
            )
        return positions


def cross(columns: pd.DataFrame) -> tuple[Ints, list[list[str]]]:
    """Number the combinations of levels that occur, in an order that ignores the rows' order."""
    cells = [as_categories(columns[name]) for name in columns.columns]
    codes = np.zeros(len(columns), dtype=np.int64)
    for cell in cells:
        combined = codes * (len(cell.cat.categories) + 1) + cell.cat.codes.to_numpy() + 1
        codes = np.unique(combined, return_inverse=True)[1]
    examples = np.unique(codes, return_index=True)[1]
    names = [
        np.array([*cell.cat.categories, MISSING_LEVEL])[cell.cat.codes.to_numpy()[examples]]
        for cell in cells
    ]
    return codes, [[str(column[k]) for column in names] for k in range(len(examples))]
