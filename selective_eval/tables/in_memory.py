"""Take a table that is already in memory, and read its columns as those of a file are read."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from selective_eval.core import InputError
from selective_eval.tables.cells import matches
from selective_eval.tables.interpreting import WantedColumns, type_columns
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.raw import RawTable, is_text
from selective_eval.tables.reading import Reading
from selective_eval.tables.typed_formats import column_from_series

_FOR_A_FRAME = "For a table in memory, give such options to read_table(table, ReadOptions(...))."


def is_foreign(given: Any) -> bool:
    """Whether it is a table or a column of polars, Arrow, DuckDB or the like."""
    kind = type(given)  # DuckDB answers any attribute of a relation with an error of its own.
    exports_arrow = hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")
    return exports_arrow and not isinstance(given, pd.DataFrame | pd.Series)


def is_column(given: Any) -> bool:
    """Whether it is a Series, or one column of such a library."""
    is_table = hasattr(type(given), "columns") or hasattr(type(given), "schema")
    return isinstance(given, pd.Series) or (is_foreign(given) and not is_table)


def from_foreign(given: Any) -> Any:
    """Turn such a table into a DataFrame, and such a column into a Series. Leave all else."""
    if not is_foreign(given):
        return given
    values = pa.chunked_array(given)
    if pa.types.is_struct(values.type):
        return pa.Table.from_struct_array(values).to_pandas(date_as_object=False)
    return values.to_pandas(date_as_object=False).rename(getattr(given, "name", None) or None)


def as_pandas(table: Any) -> pd.DataFrame:
    """Take any library's table."""
    if not isinstance(frame := from_foreign(table), pd.DataFrame):
        raise InputError(
            f"Expected a pandas, polars, Arrow or DuckDB table, not {type(table).__name__}. "
            "Collect a lazy frame first. To read a file, use selective_eval.read_table."
        )
    return frame


def read_frame(
    table: pd.DataFrame,
    options: ReadOptions,
    reading: Reading,
    *,
    labels: Collection[str] = (),
    names: Collection[str] = (),
) -> pd.DataFrame:
    """Give each column its type, and add what was learnt to ``reading``.

    The ``labels`` stay text. So do the ``names``, which are left as they are but for declared
    codes: in a frame, the name NA was put there on purpose.
    """
    earlier = reading.options.missing  # These codes are gone from the table already.
    fresh = {
        k: tuple(x for x in own if x not in earlier.get(k, ()))
        for k, own in options.missing.items()
    }
    fresh = {name: codes for name, codes in fresh.items() if codes}
    every = {name: (*earlier.get(name, ()), *codes) for name, codes in fresh.items()}
    reading.options = reading.options.overridden_by(replace(options, missing=every))
    options = replace(reading.options, missing=fresh)
    coded = [name for name in table.columns if options.restricted_to([name]).missing]
    unread = [
        name
        for name, column in table.items()
        if name in coded or not (name in names or _is_already_typed(column))
    ]
    columns = [column_from_series(table[name]) for name in unread]
    raw, typed = RawTable(unread, columns, table.index, "index"), {}
    for place, name in enumerate(unread):
        notices: list[str] = []
        stays_text = name in (*labels, *names) or _is_a_code(table[name], columns[place].values)
        wanted = WantedColumns(None, (), [name] if stays_text else [])
        try:
            frame, _, codes = type_columns(raw, {name: place}, options, wanted, notices)
        except InputError as error:
            remedy = f" {_FOR_A_FRAME}" if "--" in error.message else ""
            raise InputError(error.message + remedy) from None
        is_words = pd.api.types.is_string_dtype(frame[name].dtype)
        if name in coded or name in labels or not is_words:
            was_categorical = isinstance(table[name].dtype, pd.CategoricalDtype)
            typed[name] = (frame[name].astype("category") if was_categorical else frame[name]).array
            reading.notices += notices
            reading.label_codes |= codes
    return table.assign(**typed)


def with_options(
    table: pd.DataFrame, options: ReadOptions, columns: Collection[str], names: Collection[str]
) -> pd.DataFrame:
    """Read some ``columns`` under options that were written for a file. Keep the others."""
    reading, header = Reading.of(table), [str(name) for name in table.columns]
    for name, others in options.alias.items():
        if name not in header and (found := [other for other in others if other in header]):
            reading.notices.append(f"Read the column {found[0]!r} as {name!r}.")
            header[header.index(found[0])] = name
    table = table.set_axis(header, axis=1)
    present = [name for name in dict.fromkeys(columns) if header.count(name) == 1]
    read = read_frame(table[present], options, reading, names=names)
    table = table.assign(**{name: read[name].array for name in present})
    table.attrs = table.attrs | reading.as_attrs()
    return table


def typed(column: pd.Series, notices: list[str] | None = None) -> pd.Series:
    """Read one column with no options."""
    if _is_already_typed(column):
        return column
    name, reading = str(column.name), Reading([] if notices is None else notices)
    return read_frame(column.to_frame(name), ReadOptions(), reading)[name].rename(column.name)


def _is_already_typed(column: pd.Series) -> bool:
    """Whether its dtype leaves nothing to interpret."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.IntervalDtype):
        return True
    if isinstance(dtype, pd.ArrowDtype | pd.DatetimeTZDtype):
        return False
    return dtype.kind in "biumM" or dtype.name.lower() == "float64"


def _is_a_code(column: pd.Series, values: pa.Array) -> bool:
    """A categorical, or zero-padded text such as 02134, was made so on purpose and is no number."""
    is_padded = is_text(values) and matches(values.unique().drop_null(), r"0\d+").any()
    return bool(is_padded) or isinstance(column.dtype, pd.CategoricalDtype)
