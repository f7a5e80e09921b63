"""Bring each column to one of two forms, numbers or categories, or say why it cannot be."""

import numpy as np
import pandas as pd
from pandas.api import types

from selective_eval.core.messages import InputError, quoted, unknown_name
from selective_eval.tables.labels import as_categories, truth_key

MAX_LEVELS = 1_000
_FEWEST_LEVELS_OF_AN_ID = 20
_MOST_LEVELS_OF_A_CODE = 10


def select_columns(table: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """Take the named columns, each of which must be there exactly once."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"Expected a pandas DataFrame, not {type(table).__name__}. "
            "To read a file, use selective_eval.read_table."
        )
    headers = [str(header) for header in table.columns]
    for name in names:
        if name not in headers:
            raise unknown_name("column", name, headers)
        if headers.count(name) > 1:
            raise InputError(f"{headers.count(name)} columns are named {name!r}. Rename one.")
    selected = table.iloc[:, [headers.index(name) for name in names]].set_axis(list(names), axis=1)
    selected.attrs = {}
    return selected


def as_numbers(column: pd.Series, remedy: str = "") -> pd.Series:
    """Read a column that must be numeric. Dates count days; yes and no count 1 and 0."""
    if types.is_datetime64_any_dtype(column):
        numbers = (column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(days=1)
    elif types.is_timedelta64_dtype(column):
        numbers = column / pd.Timedelta(days=1)
    elif types.is_numeric_dtype(column):
        numbers = column.astype("float64")
    else:
        numbers = _numbers_from_text(as_categories(column), remedy)
    infinite = np.isinf(numbers)
    if infinite.any():
        raise InputError(
            f"Column {column.name!r} is {numbers[infinite].iloc[0]} in {rows_where(infinite)}. "
            "Correct those cells or leave them empty."
        )
    return numbers


def as_feature(column: pd.Series, *, categorical: bool) -> pd.Series:
    """Read a feature as numbers where it holds numbers, and as categories otherwise."""
    if categorical:
        return _within_level_limit(as_categories(column))
    if column.dtype == object and types.infer_dtype(column) in ("date", "datetime"):
        column = pd.to_datetime(column)
    if column.dtype.kind in "biufmM":
        return as_numbers(column)
    cells = as_categories(column)
    if not isinstance(column.dtype, pd.CategoricalDtype) and _holds_numbers(cells):
        remedy = f" If its values are codes, say --categorical {column.name!r}."
        return as_numbers(cells, remedy)
    levels = len(cells.cat.categories)
    if levels > _FEWEST_LEVELS_OF_AN_ID and levels > cells.count() / 2:
        raise InputError(
            f"Feature {column.name!r} looks like an identifier: it has {levels:,} different texts "
            f"in {cells.count():,} rows, such as {quoted(cells.cat.categories[:3])}. Remove it "
            "from --features; --id keys the exported cases by it."
        )
    return _within_level_limit(cells)


def is_categorical(column: pd.Series) -> bool:
    """Tell the two forms apart."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def rows_where(mask: pd.Series) -> str:
    """Count the rows that a message is about, and point to the first."""
    count = int(mask.sum())
    first = mask.index[int(np.argmax(mask.to_numpy()))]
    return f"1 row (index {first})" if count == 1 else f"{count:,} rows (first at index {first})"


def _level_numbers(cells: pd.Series) -> np.ndarray:
    keys = pd.Series([truth_key(label) for label in cells.cat.categories], dtype=object)
    return pd.to_numeric(keys, errors="coerce").to_numpy(dtype=float)


def _holds_numbers(cells: pd.Series) -> bool:
    """Say whether text is numbers, perhaps spoilt by a few words, and not a set of codes."""
    numeric = ~np.isnan(_level_numbers(cells))
    if cells.cat.categories.astype(str).str.fullmatch(r"0\d+").any():
        return False
    if numeric.all():
        return True
    share = np.append(numeric, False)[cells.cat.codes].sum() / cells.count()
    return bool(share > 0.5 and numeric.sum() > _MOST_LEVELS_OF_A_CODE)


def _numbers_from_text(cells: pd.Series, remedy: str) -> pd.Series:
    by_level = _level_numbers(cells)
    numbers = pd.Series(np.append(by_level, np.nan)[cells.cat.codes], cells.index, name=cells.name)
    words = numbers.isna() & cells.notna()
    if words.any():
        raise InputError(
            f"Column {cells.name!r} should hold numbers, but has "
            f"{quoted(cells.cat.categories[np.isnan(by_level)], 5)} in {rows_where(words)}. "
            f"Correct those cells, or declare them missing with --missing.{remedy}"
        )
    return numbers


def _within_level_limit(cells: pd.Series) -> pd.Series:
    levels = len(cells.cat.categories)
    if levels > MAX_LEVELS:
        raise InputError(
            f"Column {cells.name!r} has {levels:,} levels, and the limit is {MAX_LEVELS:,}. "
            "Merge its rare levels, or leave the column out."
        )
    return cells
