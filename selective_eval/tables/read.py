"""Read one file into a typed DataFrame."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.core import InputError, unknown_name
from selective_eval.core.messages import valid_text
from selective_eval.core.options import flag
from selective_eval.core.outputs import user_path
from selective_eval.tables import json_lines, parquet, sas_spss, selection, stata
from selective_eval.tables.delimited import read_delimited
from selective_eval.tables.frames import select_columns
from selective_eval.tables.in_memory import as_pandas, with_options
from selective_eval.tables.interpreting import WantedColumns, type_columns
from selective_eval.tables.names import positions_of
from selective_eval.tables.options import ReadOptions, kept_as_text
from selective_eval.tables.raw import RawTable
from selective_eval.tables.reading import Reading
from selective_eval.tables.source import Source, load, to_utf8
from selective_eval.tables.workbook import read_workbook

_PLAIN_NUMBER = r"(-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?)?"
_FORMAT_OPTIONS = ("sheet", "delimiter", "encoding", "header_row", "names")


def read_table(
    path: Any,
    options: ReadOptions | None = None,
    *,
    columns: Iterable[str] | None = None,
    optional_columns: Iterable[str] = (),
    text_columns: Iterable[str] = (),
) -> pd.DataFrame:
    r"""Read a table from a CSV, Excel, Parquet, Stata, SAS, SPSS or JSON Lines file.

    Parameters
    ----------
    path : str, Path or table
        The file, which may be compressed, or a folder of Parquet files. The content decides the
        format, not the suffix. Or a pandas, polars, Arrow or DuckDB table, to apply ``options`` to.
    options : ReadOptions, optional
        Settings for whatever the file leaves ambiguous.
    columns : iterable of str, optional
        The columns to read, matched exactly or else ignoring case and stray spaces, and returned
        under these names. By default all are read.
    optional_columns : iterable of str
        Further columns, read if they exist.
    text_columns : iterable of str
        Which of the columns hold labels or ids, and so stay text: ``007`` is not ``7``.

    Returns
    -------
    pandas.DataFrame
        Numbers, booleans, times and text. ``attrs["notices"]`` lists what was
        interpreted or skipped, and ``attrs["source"]`` has the file's ``name`` and ``sha256``.
        ``attrs["label_codes"]`` has the codes behind any value labels, for use as scores.

    Raises
    ------
    InputError
        If the file is unreadable, too large or ambiguous. The message names the remedy.

    Examples
    --------
    >>> from pathlib import Path
    >>> import selective_eval as se
    >>> _ = Path("loans.csv").write_text("officer;income\n007;1200,50\n7;300\n")
    >>> loans = se.read_table("loans.csv", text_columns=["officer"])
    >>> loans
      officer  income
    0     007  1200.5
    1       7   300.0
    >>> loans.attrs["notices"]
    ["Column 'income' was read with a decimal comma."]
    """
    options = options or ReadOptions()
    wanted = WantedColumns.of(columns, optional_columns, text_columns)
    if not isinstance(path, str | os.PathLike):
        return _read_given(as_pandas(path), options, wanted)
    file = read_file(Path(path), options, wanted)
    check_named_columns(options, file.header)
    file.frame.attrs = Reading(file.notices, file.source, file.label_codes, options).as_attrs()
    return file.frame


def _read_given(table: pd.DataFrame, options: ReadOptions, wanted: WantedColumns) -> pd.DataFrame:
    header = list(map(str, table.columns))
    check_named_columns(options, [*header, *options.alias])
    names = [*(header if wanted.required is None else wanted.required), *wanted.optional]
    read = with_options(table, options, names, wanted.text)
    chosen = [name for name in names if name in read or name not in wanted.optional]
    table = select_columns(read, tuple(dict.fromkeys(chosen)))
    table.attrs = read.attrs | {
        "notices": [*read.attrs["notices"], *_notices_of_unused_options(options, ())]
    }
    return table


def read_as_typed(
    path: Path, options: ReadOptions, interpreted: Sequence[str], *, with_numbers: bool
) -> pd.DataFrame:
    """Read every column, and leave as it was typed the text of all but those ``interpreted``.

    ``with_numbers`` makes columns of plain numbers numeric too, for a format that has types.
    """
    named = [*interpreted, *options.missing, *options.not_missing]
    file = read_file(path, options, WantedColumns(None, interpreted, (), named))
    check_named_columns(options, file.header)
    for name, column in file.frame.items() if with_numbers else ():
        is_text_column = pd.api.types.is_string_dtype(column) and not kept_as_text(
            options, [str(name)]
        )
        if is_text_column and column.dropna().str.fullmatch(_PLAIN_NUMBER).all():
            file.frame[name] = pd.to_numeric(column)
    file.frame.attrs = Reading(file.notices, file.source).as_attrs()
    return file.frame


@dataclass(frozen=True)
class TypedFile:
    """A file's chosen columns, the names of all its columns, and what was learnt in reading."""

    frame: pd.DataFrame
    header: list[str]
    notices: list[str]
    source: dict[str, str]
    units: dict[str, str]
    label_codes: dict[str, dict[str, float]]


def read_file(path: Path, options: ReadOptions, wanted: WantedColumns) -> TypedFile:
    """Read one file. Errors start with its name."""
    notices: list[str] = []
    try:
        path = user_path(path)
        source = load(path, notices)
        sha256 = source.sha256
        table = _parse(path, source, options, wanted, notices)
        table = selection.with_aliases(table, options.alias, notices)
        del source  # Free the file's bytes before the typed columns are built.
        chosen = selection.select(table, wanted.required, wanted.optional, notices)
        if not len(table.row_numbers):
            raise InputError("There are no rows under the header.")
        frame, *learnt = type_columns(table, chosen, options, wanted, notices)
    except InputError as error:
        error.args = (f"{path.name or path}: {error.message}",)
        raise
    header = list(dict.fromkeys([*table.header, *table.unique_names]))
    name = valid_text(path.name)
    return TypedFile(frame, header, notices, {"name": name, "sha256": sha256}, *learnt)


def check_named_columns(options: ReadOptions, header: Sequence[str]) -> None:
    """Refuse a setting for a column that does not exist, which would otherwise do nothing."""
    for option in ("missing", "not_missing", "text", "alias"):
        for name in getattr(options, option):
            if not positions_of(name, header):
                raise InputError(f"{flag(option)}: {unknown_name('column', name, header)}")


def _parse(
    path: Path, source: Source, options: ReadOptions, wanted: WantedColumns, notices: list[str]
) -> RawTable:
    """Split the file into columns with the reader for its format."""
    names = [*wanted.names, *(other for others in options.alias.values() for other in others)]
    needed = None if wanted.required is None else names
    if source.format == "text":
        content = to_utf8(source.content, options.encoding, notices)
        if json_lines.is_json(content):
            table = json_lines.read_json(content)
            used = ["encoding"]
        else:
            table = read_delimited(content, options, names, notices)
            used = ["encoding", "delimiter", "header_row", "names"]
    elif source.format == "workbook":
        table = read_workbook(source.content, options, names, notices)
        used = ["sheet", "header_row", "names"]
    elif source.format == "parquet":
        table, used = parquet.read_parquet(source.content, needed), []
    elif source.format == "parquet-folder":
        table, used = parquet.read_folder(path, source.parts, needed), []
    elif source.format == "stata":
        table = stata.read_stata(source.content, options.encoding, needed, notices)
        used = [] if stata.is_unicode(source.content) else ["encoding"]
    else:
        table = sas_spss.read_sas_or_spss(source.content, source.format, options.encoding, needed)
        used = ["encoding"]
    notices += _notices_of_unused_options(options, used)
    return table


def _notices_of_unused_options(options: ReadOptions, used: Sequence[str]) -> list[str]:
    """One set of options may serve files of several formats, so this is no error."""
    unused = [name for name in _FORMAT_OPTIONS if getattr(options, name) and name not in used]
    return [f"{flag(name)} does not apply to a file of this format." for name in unused]
