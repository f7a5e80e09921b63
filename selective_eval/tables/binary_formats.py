"""Read the formats that store typed columns: Parquet, Stata, SAS and SPSS."""

import io
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from pandas.io.stata import StataReader

from selective_eval.core import InputError
from selective_eval.tables import limits
from selective_eval.tables.names import folded
from selective_eval.tables.raw import RawColumn, RawTable, column_from_cells

_PYREADSTAT_READERS = {"sas": "read_sas7bdat", "sas-transport": "read_xport", "spss": "read_sav"}
_TRANSPORT_RECORD_BYTES = 80


def read_parquet(content: bytes, wanted: Sequence[str] | None) -> RawTable:
    """Read the wanted columns, or all. The others keep their names, for messages."""
    with _as_input_error("Parquet"):
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        header, rows = file.schema_arrow.names, file.metadata.num_rows
        keys = {folded(name) for name in (header if wanted is None else wanted)}
        names = [name for name in header if folded(name) in keys]
        if len(set(header)) < len(header):
            names = header
        limits.check_shape(0, len(header))
        limits.check_shape(rows, len(names))
        limits.check_bytes(_unpacked_size(file.metadata, set(names)))
        read = iter(file.read(None if names == header else names).columns)
        unread = RawColumn(pa.nulls(rows))
        loaded = set(names)
        columns = [RawColumn(next(read)) if name in loaded else unread for name in header]
    header = ["" if name.startswith("__index_level_") else name for name in header]
    return RawTable(header, columns, np.arange(rows) + 1)


def _unpacked_size(metadata: Any, names: set[str]) -> int:
    groups = (metadata.row_group(index) for index in range(metadata.num_row_groups))
    parts = (group.column(index) for group in groups for index in range(group.num_columns))
    return sum(part.total_uncompressed_size for part in parts if part.path_in_schema in names)


def read_stata(content: bytes, notices: list[str]) -> RawTable:
    """Read a .dta file, with its value labels kept beside the codes."""
    with _as_input_error("Stata"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnicodeWarning)
        with pd.read_stata(io.BytesIO(content), convert_categoricals=False, iterator=True) as file:
            names = list(file.variable_labels())
            limits.check_shape(0, len(names))
            try:
                # pandas does not tell the row count, so read up to one row past the limit.
                frame = file.read(nrows=limits.most_rows(len(names)) + 1)
            except StopIteration:
                frame = pd.DataFrame(columns=names)
            limits.check_shape(*frame.shape, partly_read=True)
            labels = stata_value_labels(file)
    if any(issubclass(item.category, UnicodeWarning) for item in caught):
        notices.append("Some text in the file is not UTF-8, and was read as Latin-1.")
    return _from_frame(frame, labels)


def stata_value_labels(file: StataReader) -> dict[str, dict[int, str]]:
    """Return each column's value labels.

    Stata stores named sets of labels, and pandas keeps private which set a column uses. Its public
    route, ``convert_categoricals``, refuses the whole file if any column gives two codes one label.
    """
    columns, label_sets = file.variable_labels(), file.value_labels()
    set_names = file._lbllist  # noqa: SLF001
    return {name: label_sets.get(key, {}) for name, key in zip(columns, set_names, strict=True)}


def read_sas_or_spss(content: bytes, file_format: str, encoding: str | None) -> RawTable:
    """Read with pyreadstat, since pandas misreads the zeros of a SAS transport file."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            "Reading SAS and SPSS files needs an extra: pip install 'selective-eval[sas-spss]'."
        ) from None
    read = getattr(pyreadstat, _PYREADSTAT_READERS[file_format])
    kind = "SPSS" if file_format == "spss" else "SAS"
    if file_format == "sas-transport" and len(content) % _TRANSPORT_RECORD_BYTES:
        # The format has no row count, so pyreadstat would return the rows that are left.
        raise InputError("This SAS transport file was cut short. Copy or export it again.")
    # Older versions of pyreadstat take only a path, and the content may have been unpacked.
    with _as_input_error(kind), tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table"
        path.write_bytes(content)
        _, metadata = read(str(path), metadataonly=True, encoding=encoding)
        limits.check_shape(metadata.number_rows or 0, metadata.number_columns)
        frame, metadata = read(str(path), encoding=encoding, row_limit=limits.MAX_ROWS + 1)
    limits.check_shape(*frame.shape, partly_read=True)
    return _from_frame(frame, metadata.variable_value_labels)


def _from_frame(frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]]) -> RawTable:
    columns = []
    for name, series in frame.items():
        try:
            column = RawColumn(pa.array(series, from_pandas=True))
        except pa.ArrowException:
            column = column_from_cells(series.tolist())
        columns.append(replace(column, value_labels=labels.get(str(name), {})))
    return RawTable([str(name) for name in frame.columns], columns, np.arange(len(frame)) + 1)


@contextmanager
def _as_input_error(kind: str) -> Iterator[None]:
    """Report any exception as damage, since these parsers raise many types for a bad file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"This {kind} file cannot be read: it may be damaged or cut short ({error}). "
            "Copy or export it again."
        ) from error
