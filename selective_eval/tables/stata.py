"""Read a Stata file, with its value labels and its kinds of missing value."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from pandas.io.stata import StataReader

from selective_eval.core import InputError
from selective_eval.tables import limits
from selective_eval.tables.raw import RawTable
from selective_eval.tables.typed_formats import (
    as_input_error,
    column_from_series,
    names_to_read,
    partly_read,
)


def is_unicode(content: bytes) -> bool:
    """Say whether the file is from Stata 14 or later. Older ones do not state their encoding."""
    return content.startswith(b"<stata_dta>") and b"<release>117" not in content[:40]


def read_stata(
    content: bytes, encoding: str | None, needed: Sequence[str] | None, notices: list[str]
) -> RawTable:
    """Read a .dta file, with its value labels kept beside the codes."""
    with as_input_error("Stata"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnicodeWarning)
        frame, labels = _read_frame(content)
    if any(issubclass(item.category, UnicodeWarning) for item in caught):
        notices.append("Some text in the file is not UTF-8, and was read as Latin-1.")
    decode = str if is_unicode(content) else partial(_decoded, encoding=encoding, notices=notices)
    stored_names = {decode(name): name for name in frame.columns}
    wanted = names_to_read(list(stored_names), needed)
    codes = _missing_codes(content, frame[[stored_names[name] for name in wanted]])
    read = {}
    for name in wanted:
        stored = stored_names[name]
        read[name] = replace(
            column_from_series(_with_text(frame[stored], decode)),
            value_labels={code: decode(label) for code, label in labels[stored].items()},
            missing_codes=codes.get(stored),
        )
    return partly_read(list(stored_names), read, len(frame))


def _open(content: bytes, **options: Any) -> StataReader:
    return pd.read_stata(io.BytesIO(content), convert_categoricals=False, iterator=True, **options)


def _read_frame(content: bytes) -> tuple[pd.DataFrame, dict[str, dict[int, str]]]:
    with _open(content) as file:
        names = list(file.variable_labels())
        limits.check_shape(0, len(names))
        try:
            # pandas does not tell the row count, so read up to one row past the limit.
            frame = file.read(nrows=limits.most_rows(len(names)) + 1)
        except StopIteration:
            frame = pd.DataFrame(columns=names)
        limits.check_shape(*frame.shape, partly_read=True)
        return frame, stata_value_labels(file)


def stata_value_labels(file: StataReader) -> dict[str, dict[int, str]]:
    """Return each column's value labels.

    Stata stores named sets of labels, and pandas keeps private which set a column uses. Its public
    route, ``convert_categoricals``, refuses the whole file if any column gives two codes one label.
    """
    columns, label_sets = file.variable_labels(), file.value_labels()
    set_names = file._lbllist  # noqa: SLF001
    return {name: label_sets.get(key, {}) for name, key in zip(columns, set_names, strict=True)}


def _missing_codes(content: bytes, frame: pd.DataFrame) -> dict[str, pa.Array]:
    """Find ``.a`` to ``.z``. pandas gives them only as objects, so read just the gapped columns."""
    gapped = [name for name in frame.columns if frame[name].isna().any()]
    if not gapped:
        return {}
    with _open(content, columns=gapped, convert_missing=True, convert_dates=False) as file:
        cells = file.read()
    codes = {name: cells[name][frame[name].isna()].astype(str) for name in gapped}
    return {
        name: pa.array(found[lettered].reindex(frame.index), pa.string(), from_pandas=True)
        for name, found in codes.items()
        if (lettered := found.str.fullmatch(r"\.[a-z]")).any()
    }


def _with_text(column: pd.Series, decode: Callable[[str], str]) -> pd.Series:
    if decode is str or pd.api.types.infer_dtype(column) != "string":
        return column
    return column.map({text: decode(text) for text in column.unique()})


def _decoded(text: str, encoding: str | None, notices: list[str]) -> str:
    """pandas reads an old file as Latin-1, which keeps every byte."""
    if text.isascii():
        return text
    if encoding is None:
        notice = "This old Stata file was read as Latin-1. If accents look wrong, set --encoding."
        notices += [] if notice in notices else [notice]
        return text
    try:
        return text.encode("latin-1").decode(encoding)
    except UnicodeError:
        raise InputError(f"{text!r} is not valid {encoding} text. Correct --encoding.") from None
