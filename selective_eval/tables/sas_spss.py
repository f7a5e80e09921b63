"""Read SAS and SPSS files with pyreadstat, since pandas misreads a transport file's zeros."""

import codecs
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from selective_eval.core import InputError
from selective_eval.tables import limits
from selective_eval.tables.raw import RawColumn, RawTable, cell_text
from selective_eval.tables.typed_formats import (
    as_input_error,
    column_from_series,
    names_to_read,
    partly_read,
)

_READERS = {"sas": "read_sas7bdat", "sas-transport": "read_xport", "spss": "read_sav"}
_TRANSPORT_RECORD_BYTES = 80


def read_sas_or_spss(
    content: bytes, file_format: str, encoding: str | None, needed: Sequence[str] | None
) -> RawTable:
    """Read the needed columns, or all, with their value labels and declared missing codes."""
    if file_format == "sas-transport" and len(content) % _TRANSPORT_RECORD_BYTES:
        # The format has no row count, so pyreadstat would return the rows that are left.
        raise InputError("This SAS transport file was cut short. Copy or export it again.")
    read = partial(_reader(file_format), encoding=encoding and _iconv_name(encoding))
    with as_input_error("SPSS" if file_format == "spss" else "SAS"):
        _, about = read(io.BytesIO(content), metadataonly=True)
        header = about.column_names
        names = names_to_read(header, needed) or header[:1]
        limits.check_shape(about.number_rows or 0, len(names))
        # SAS's DT formats show the date of a value that counts seconds. pyreadstat counts days.
        formats = about.original_variable_types
        in_seconds = [name for name in names if (formats[name] or "").upper().startswith("DT")]
        usual = [name for name in names if name not in in_seconds]
        options = {} if file_format == "sas-transport" else {"user_missing": True}
        read = partial(read, row_limit=limits.MAX_ROWS + 1)
        columns: dict[str, RawColumn] = {}
        if usual:
            frame, about = read(io.BytesIO(content), usecols=usual, **options)
            columns |= {name: _column(frame[name], about) for name in usual}
        if in_seconds:
            frame, _ = read(
                io.BytesIO(content), usecols=in_seconds, disable_datetime_conversion=True
            )
            columns |= {name: _moments(frame[name]) for name in in_seconds}
    limits.check_shape(len(frame), len(names), partly_read=True)
    return partly_read(header, columns, len(frame))


def _moments(seconds: pd.Series) -> RawColumn:
    moments = np.datetime64("1960-01-01") + seconds.to_numpy().round().astype("timedelta64[s]")
    return RawColumn(pa.array(moments, from_pandas=True))


def _reader(file_format: str) -> Callable[..., Any]:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            "Reading SAS and SPSS files needs an extra: pip install 'selective-eval[sas-spss]'."
        ) from None
    return getattr(pyreadstat, _READERS[file_format])


def _iconv_name(encoding: str) -> str:
    """pyreadstat knows iconv's names for encodings, and users type Python's, such as latin-1."""
    name = codecs.lookup(encoding).name.removesuffix("-sig").replace("_", "-")
    return re.sub(r"^iso(?=\d)", "iso-", name).replace("mac-roman", "macintosh").upper()


def _column(cells: pd.Series, about: Any) -> RawColumn:
    declared = _is_declared_missing(cells, about.missing_ranges, about.missing_user_values)
    labels = about.variable_value_labels.get(cells.name, {})
    column = replace(column_from_series(cells.mask(declared).infer_objects()), value_labels=labels)
    if not declared.any():
        return column
    # SAS writes its special missing values as .A, and pyreadstat gives the letter.
    prefix = "." if cells.name in about.missing_user_values else ""
    codes = (prefix + cells[declared].map(cell_text)).reindex(cells.index)
    return replace(column, missing_codes=pa.array(codes, pa.string(), from_pandas=True))


def _is_declared_missing(
    cells: pd.Series, spss_ranges: Mapping[Any, list], sas_letters: Mapping[Any, list]
) -> pd.Series:
    declared = cells.isin(sas_letters.get(cells.name, ()))
    for limit in spss_ranges.get(cells.name, ()):
        declared |= cells.between(limit["lo"], limit["hi"])
    return declared
