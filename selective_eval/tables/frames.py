"""Bring a DataFrame's column to numbers or to categories, as people type them, or say why not."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.api import types

from selective_eval.core import InputError, quoted, unknown_name
from selective_eval.core.messages import valid_text
from selective_eval.tables.in_memory import typed
from selective_eval.tables.options import as_flag
from selective_eval.tables.times import read_dates

_FEWEST_LEVELS_OF_AN_ID = 20
# The years that pandas can hold in every unit. A date outside them is a placeholder or a typo.
_FIRST_YEAR, _LAST_YEAR = 1678, 2261
_LARGEST_SIZE = 1e100
_TRUTH = {"1": "1", "true": "1", "yes": "1", "y": "1", "0": "0", "false": "0", "no": "0", "n": "0"}
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0+")


def select_columns(table: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """Take the named columns, each of which must be there exactly once."""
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
    """Read a column that must be numeric. Dates count days, times hours, and yes counts 1."""
    column = typed(column.astype(object).infer_objects() if is_categorical(column) else column)
    if holds_dates(column) or isinstance(column.dtype, pd.PeriodDtype):
        moments = read_dates(column, None, [])
        _refuse_far_dates(moments)
        numbers = (moments - pd.Timestamp("1970")) / pd.Timedelta(days=1)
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


def as_quantities(column: pd.Series, remedy: str = "") -> pd.Series:
    """As :func:`as_numbers`, for a column whose squares will be summed, and must not overflow."""
    numbers = as_numbers(column, remedy)
    largest = numbers.abs().max()
    if largest > _LARGEST_SIZE or 0 < largest < 1 / _LARGEST_SIZE:
        raise InputError(
            f"The largest value in column {column.name!r} has the size {largest:.3g}, and the "
            f"limits are {1 / _LARGEST_SIZE:g} and {_LARGEST_SIZE:g}. Give the column in other "
            "units or, if that is a code, declare it with --missing."
        )
    return numbers


def as_weights(column: pd.Series) -> pd.Series:
    """Read sampling weights."""
    weights = as_quantities(column)
    if (weights < 0).any():
        raise InputError(
            f"The weight {column.name!r} is negative ({weights.min():g}) in "
            f"{rows_where(weights < 0)}. Give the number of cases that each row stands for."
        )
    return weights


def as_dates(
    column: pd.Series, order: str | None = None, notices: list[str] | None = None
) -> pd.Series:
    """Read a column that must be dates, as local days."""
    moments = read_dates(column, order, [] if notices is None else notices)
    _refuse_far_dates(moments)
    return moments.dt.normalize()


def holds_dates(column: pd.Series) -> bool:
    """Say whether a column is stored as dates."""
    is_objects = column.dtype == object and types.infer_dtype(column) in ("date", "datetime")
    return column.dtype.kind == "M" or is_objects


def is_far_off(dates: pd.Series) -> pd.Series:
    """Mark the dates that can only be placeholders or typos."""
    return dates.notna() & ~dates.dt.year.between(_FIRST_YEAR, _LAST_YEAR)


def as_feature(column: pd.Series, *, categorical: bool, flag: str) -> pd.Series:
    """Read a feature or a context: as numbers where it holds numbers, and else as categories."""
    if categorical:
        return as_categories(column)
    as_codes = f"If its values are codes, say --categorical {column.name!r}."
    if holds_numbers(column := typed(column)):
        return as_quantities(column, f" {as_codes}")
    cells = as_categories(column)
    levels = len(cells.cat.categories)
    if levels > _FEWEST_LEVELS_OF_AN_ID and levels > cells.count() / 2:
        raise InputError(
            f"Column {column.name!r} looks like an identifier: it has {levels:,} different texts "
            f"in {cells.count():,} rows, such as {quoted(cells.cat.categories[:3])}. Remove it "
            f"from {flag}. {as_codes}"
        )
    return cells


def holds_numbers(column: pd.Series) -> bool:
    """Say whether a column is numbers, times, or yes and no."""
    if is_categorical(column):
        return False
    with suppress(InputError):
        column = typed(column)
    if column.dtype.kind in "biufmM" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    return set(map(truth_key, as_categories(column).cat.categories)) <= {"0", "1"}


def merged_spellings(given: pd.Series, read: pd.Series) -> list[str]:
    """The notice that is due if some labels were read as one."""
    if not is_categorical(read) or given.nunique() <= len(read.cat.categories):
        return []
    return [f"In {given.name!r}, labels that differ only in case or spacing were read as one."]


def is_categorical(column: pd.Series) -> bool:
    """Say whether a column holds categories."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def require_filled(column: pd.Series, remedy: str) -> None:
    """Refuse a column with gaps."""
    if column.isna().any():
        missing = rows_where(column.isna())
        raise InputError(f"Column {column.name!r} is missing in {missing}. {remedy}")


def rows_where(mask: pd.Series) -> str:
    """Count the rows that a message is about, and point to the first."""
    count = int(mask.sum())
    first = mask.index[int(np.argmax(mask.to_numpy()))]
    return f"1 row (index {first})" if count == 1 else f"{count:,} rows (first at index {first})"


def _refuse_far_dates(column: pd.Series) -> None:
    far = is_far_off(column)
    if far.any():
        first = label_text(column[far].iloc[0])
        raise InputError(
            f"Column {column.name!r} has a far-off date, such as {first}, in {rows_where(far)}. "
            "Correct it or, if it stands for no date, leave it empty or declare it with "
            f"{as_flag('missing', str(column.name), first)}."
        )


def _numbers_from_text(cells: pd.Series, remedy: str) -> pd.Series:
    """Yes and no, and numbers that are padded like codes."""
    keys = pd.Series([truth_key(label) for label in cells.cat.categories], dtype=object)
    by_level = pd.to_numeric(keys, errors="coerce").to_numpy(dtype=float)
    numbers = pd.Series(np.append(by_level, np.nan)[cells.cat.codes], cells.index, name=cells.name)
    words = numbers.isna() & cells.notna()
    if words.any():
        raise InputError(
            f"Column {cells.name!r} should hold numbers, but has "
            f"{quoted(cells.cat.categories[np.isnan(by_level)], 5)} in {rows_where(words)}. "
            f"Correct those cells, or declare them missing with --missing.{remedy}"
        )
    return numbers


def label_text(value: object) -> str:
    """Write a cell as trimmed text, with ``1.0`` as ``1`` but ``007`` left alone."""
    if isinstance(value, pd.Timestamp):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    text = " ".join(valid_text(text).split())
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole and not text.endswith(",000") else text


def label_key(value: object) -> str:
    """Give the form in which two spellings of one label are equal."""
    return label_text(value).casefold()


def truth_key(value: object) -> str:
    """As :func:`label_key`, with yes, Y, true and 1 as one label, and likewise their opposites."""
    key = label_key(value)
    return _TRUTH.get(key, key)


def as_categories(column: pd.Series, *, merge_case: bool = True) -> pd.Series:
    """Merge the spellings of each label under its commonest one. Blank cells become missing."""
    codes, values = pd.factorize(typed(column) if column.dtype.kind == "f" else column)
    texts = pd.Series([label_text(value) for value in values], dtype=object)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    spellings = pd.DataFrame({"text": texts, "count": counts})
    spellings["key"] = texts.map(str.casefold) if merge_case else texts
    ranked = spellings.sort_values(["key", "count", "text"], ascending=[True, False, True])
    levels = ranked[ranked["key"] != ""].drop_duplicates("key")
    # The last entry serves the code -1, which marks a missing cell.
    recode = np.append(pd.Index(levels["key"]).get_indexer(spellings["key"]), -1)
    merged = pd.Categorical.from_codes(recode[codes], categories=list(levels["text"]))
    return pd.Series(merged, index=column.index, name=column.name)
