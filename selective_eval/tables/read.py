"""Read one file into a typed DataFrame."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from selective_eval.core.messages import InputError, unknown_name
from selective_eval.tables import binary_formats, json_lines, numbers, selection
from selective_eval.tables.columns import ColumnReader
from selective_eval.tables.delimited import read_delimited
from selective_eval.tables.names import positions_of
from selective_eval.tables.options import ReadOptions, flag
from selective_eval.tables.raw import RawTable
from selective_eval.tables.source import Source, load, to_utf8
from selective_eval.tables.workbook import read_workbook

_MOST_NOTICES = 50
_LAYOUT_OPTIONS = ("sheet", "delimiter", "encoding", "header_row")


def read_table(
    path: str | Path,
    options: ReadOptions | None = None,
    *,
    columns: Iterable[str] | None = None,
    optional_columns: Iterable[str] = (),
    text_columns: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a table from a CSV, Excel, Parquet, Stata, SAS, SPSS or JSON Lines file.

    Parameters
    ----------
    path : str or Path
        The file, which may be compressed. Its content decides the format, not its suffix.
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
        Numeric, boolean, datetime and text columns. ``attrs["notices"]`` lists what was
        interpreted or skipped, and ``attrs["source"]`` has the file's ``name`` and ``sha256``.

    Raises
    ------
    InputError
        If the file is unreadable, too large or ambiguous. The message names the remedy.
    """
    options = options or ReadOptions()
    request = Request.of(columns, optional_columns, text_columns)
    file = read_file(Path(path), options, request)
    check_named_columns(options, file.header)
    file.frame.attrs = {"notices": brief(file.notices), "source": file.source}
    return file.frame


@dataclass(frozen=True)
class Request:
    """The columns that the caller asked for."""

    required: list[str] | None
    optional: list[str]
    text: list[str]

    @classmethod
    def of(
        cls, required: Iterable[str] | None, optional: Iterable[str], text: Iterable[str]
    ) -> "Request":
        """Collect the names, taking a lone string as one name."""

        def names(given: Iterable[str]) -> list[str]:
            return [given] if isinstance(given, str) else list(given)

        return cls(None if required is None else names(required), names(optional), names(text))

    @property
    def wanted(self) -> list[str]:
        """Every name that may help to find the sheet, the delimiter and the header."""
        return [*(self.required or ()), *self.optional, *self.text]


@dataclass(frozen=True)
class ReadFile:
    """A file's typed columns, with all of its column names and what there is to say about it."""

    frame: pd.DataFrame
    header: list[str]
    notices: list[str]
    source: dict[str, str]


def read_file(path: Path, options: ReadOptions, request: Request) -> ReadFile:
    """Read one file. Errors start with its name."""
    notices: list[str] = []
    with _naming(path):
        source = load(path.expanduser(), notices)
        sha256 = source.sha256
        table = _parse(source, options, request, notices)
        del source  # The bytes are as large as the table.
        chosen = selection.select(table, request.required, request.optional, notices)
        if not len(table.row_numbers):
            raise InputError("There are no rows under the header.")
        frame = _type_columns(table, chosen, options, request, notices)
    header = list(dict.fromkeys([*table.header, *selection.unique_names(table)]))
    return ReadFile(frame, header, notices, {"name": path.name, "sha256": sha256})


def check_named_columns(options: ReadOptions, header: Sequence[str]) -> None:
    """Refuse a setting for a column that does not exist, which would otherwise do nothing."""
    for option in ("missing", "not_missing", "text"):
        for name in getattr(options, option):
            if not positions_of(name, header):
                raise InputError(f"{flag(option)}: {unknown_name('column', name, header)}")


def brief(notices: list[str]) -> list[str]:
    """Cap the notices, since pandas copies them with every operation on the table."""
    hidden = len(notices) - _MOST_NOTICES
    return notices if hidden <= 0 else [*notices[:_MOST_NOTICES], f"{hidden:,} more are not shown."]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name or path}: {error}") from error.__cause__


def _parse(source: Source, options: ReadOptions, request: Request, notices: list[str]) -> RawTable:
    content, used = source.content, {"encoding"}
    if source.format == "text":
        content = to_utf8(content, options.encoding, notices)
        if json_lines.is_json(content):
            table = json_lines.read_json(content)
        else:
            table = read_delimited(content, options, request.wanted, notices)
            used |= {"delimiter", "header_row"}
    elif source.format == "workbook":
        table = read_workbook(content, options, request.wanted, notices)
        used = {"sheet", "header_row"}
    elif source.format == "parquet":
        wanted = None if request.required is None else request.wanted
        table, used = binary_formats.read_parquet(content, wanted), set()
    elif source.format == "stata":
        table, used = binary_formats.read_stata(content, notices), set()
    else:
        table = binary_formats.read_sas_or_spss(content, source.format, options.encoding)
    # One set of options may serve files of several formats, so this is no error.
    for option in _LAYOUT_OPTIONS:
        if getattr(options, option) is not None and option not in used:
            notices.append(f"{flag(option)} does not apply to a file of this format.")
    return table


def _type_columns(
    table: RawTable,
    chosen: Mapping[str, int],
    options: ReadOptions,
    request: Request,
    notices: list[str],
) -> pd.DataFrame:
    names = selection.unique_names(table)

    def places(name: str) -> list[int]:
        return positions_of(name, table.header) or positions_of(name, names)

    def by_place(by_name: Mapping[str, tuple[str, ...]]) -> dict[int, tuple[str, ...]]:
        codes: dict[int, tuple[str, ...]] = defaultdict(tuple)
        for name in by_name:
            for place in places(name):
                codes[place] += by_name[name]
        return codes

    missing_codes, real_labels = by_place(options.missing), by_place(options.not_missing)
    wants_text = {place for name in request.text for place in places(name)}
    forced_text = {place for name in options.text for place in places(name)}
    file_marks = functools.cache(lambda: numbers.marks_in(table))
    typed = {
        name: ColumnReader(
            name,
            table,
            options,
            file_marks,
            notices,
            missing_codes=missing_codes[place],
            real_labels=real_labels[place],
            wants_text=place in wants_text,
            forced_text=place in forced_text,
        ).read(table.columns[place])
        for name, place in chosen.items()
    }
    return pd.DataFrame(typed, index=pd.RangeIndex(len(table.row_numbers)))
