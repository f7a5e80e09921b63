"""Stack files with different columns, such as a lender's accepted and refused applications."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from selective_eval.core import InputError, unknown_name
from selective_eval.core.messages import MissingColumnError
from selective_eval.tables import limits, read
from selective_eval.tables.cells import is_missing_among_numbers
from selective_eval.tables.interpreting import WantedColumns
from selective_eval.tables.names import folded, positions_of
from selective_eval.tables.options import ReadOptions, as_flag
from selective_eval.tables.read import TypedFile
from selective_eval.tables.reading import Reading

# Limits on the ratio of a column's medians in two files. Beyond the first it is refused, if only
# some files write it with %. Beyond the second it gets a notice.
_PERCENT_BESIDE_SHARES, _OTHER_SCALE = 10, 50


def read_stacked(
    paths: Mapping[str, str | Path],
    label_column: str,
    options: ReadOptions | None = None,
    *,
    columns: Iterable[str] | None = None,
    optional_columns: Iterable[str] = (),
    text_columns: Iterable[str] = (),
) -> pd.DataFrame:
    r"""Read several files as one table, with a column that says which file each row came from.

    Parameters
    ----------
    paths : mapping of str to path
        Each file under its label, such as ``{"accepted": ..., "refused": ...}``.
    label_column : str
        The name of the new column of labels.
    options, text_columns
        As for :func:`read_table`. They apply to every file.
    columns : iterable of str, optional
        Columns that every file must have. By default all columns of all files are read.
    optional_columns : iterable of str
        Columns that at least one file must have. They are missing in the other files' rows.

    Returns
    -------
    pandas.DataFrame
        As from :func:`read_table`. The source's ``name`` joins the files' names with " + ", and
        its ``sha256`` is that of their digests, joined in order.

    Examples
    --------
    >>> from pathlib import Path
    >>> import selective_eval as se
    >>> _ = Path("booked.csv").write_text("income,default\n1200,0\n300,1\n")
    >>> _ = Path("declined.csv").write_text("income\n150\n")
    >>> files = {"accepted": "booked.csv", "refused": "declined.csv"}
    >>> se.read_stacked(files, "decision", columns=["income"], optional_columns=["default"])
       income  default  decision
    0    1200      0.0  accepted
    1     300      1.0  accepted
    2     150      NaN   refused
    """
    if not paths:
        raise InputError("Name at least one file to read.")
    options = options or ReadOptions()
    wanted = WantedColumns.of(columns, optional_columns, text_columns)
    files = [_read_part(Path(path), options, wanted) for path in paths.values()]
    _check_files(files, label_column, options, wanted)
    notices = [f"{file.source['name']}: {notice}" for file in files for notice in file.notices]
    stacked = {name: _stack(name, parts, files, notices) for name, parts in _align(files).items()}
    labels = np.repeat([str(label) for label in paths], [len(file.frame) for file in files])
    table = pd.DataFrame({**stacked, label_column: labels})
    digests = "".join(file.source["sha256"] for file in files)
    source = {
        "name": " + ".join(file.source["name"] for file in files),
        "sha256": hashlib.sha256(digests.encode()).hexdigest(),
    }
    table.attrs = Reading(notices, source, _agreed_codes(files), options).as_attrs()
    return table


def _read_part(path: Path, options: ReadOptions, wanted: WantedColumns) -> TypedFile:
    try:
        return read.read_file(path, options, wanted)
    except MissingColumnError as error:
        pairing = as_flag("alias", error.name, "ITS NAME")
        error.args = (f"{error} If this file calls it something else, set {pairing}.",)
        raise


def _agreed_codes(files: list[TypedFile]) -> dict[str, dict[str, float]]:
    """The codes behind each column's labels, unless the files give one label different codes."""
    agreed = {}
    for name in {name for file in files for name in file.label_codes}:
        pairs = {pair for file in files for pair in file.label_codes.get(name, {}).items()}
        if len(dict(pairs)) == len(pairs):
            agreed[name] = dict(sorted(pairs))
    return agreed


def _check_files(
    files: list[TypedFile], label_column: str, options: ReadOptions, wanted: WantedColumns
) -> None:
    header = list(dict.fromkeys(name for file in files for name in file.header))
    read.check_named_columns(options, header)
    for name in wanted.optional:
        if not positions_of(name, header):
            raise unknown_name("column in any of the files named", name, header)
    seen: dict[str, str] = {}
    for file in files:
        name, digest = file.source["name"], file.source["sha256"]
        if digest in seen:
            raise InputError(f"{seen[digest]} and {name} are the same file. Name different files.")
        seen[digest] = name
        if positions_of(label_column, list(file.frame.columns)):
            raise InputError(
                f"{name} already has a column {label_column!r}, so that name cannot be given to "
                "the column that tells the files apart. Rename one of them."
            )
    limits.check_shape(sum(len(file.frame) for file in files), 1)


def _align(files: list[TypedFile]) -> dict[str, dict[int, pd.Series]]:
    """Group the files' columns by name, ignoring case, under the first spelling met."""
    aligned: dict[str, dict[int, pd.Series]] = {}
    spellings: dict[str, str] = {}
    for index, file in enumerate(files):
        for name in file.frame.columns:
            known = spellings.setdefault(folded(name), name)
            key = name if name in aligned or known in file.frame.columns else known
            aligned.setdefault(key, {})[index] = file.frame[name]
    return aligned


def _kind(column: pd.Series) -> str:
    if pd.api.types.is_bool_dtype(column):
        return "true or false"
    if pd.api.types.is_numeric_dtype(column):
        return "numbers"
    if pd.api.types.is_timedelta64_dtype(column):
        return "durations"
    return "dates" if pd.api.types.is_datetime64_dtype(column) else "text"


def _holds_only_missing_words(column: pd.Series) -> bool:
    """Say whether a column holds only words such as "-", which are missing beside numbers."""
    if _kind(column) != "text":
        return False
    return bool(is_missing_among_numbers(pa.array(list(column.dropna().unique()))).all())


def _stack(
    name: str, parts: dict[int, pd.Series], files: list[TypedFile], notices: list[str]
) -> pd.Series:
    """Join one column's parts, keyed by file number. Files without it get missing values."""
    filled = {index: part for index, part in parts.items() if part.notna().any()}
    if any(_kind(part) != "text" for part in filled.values()):
        for index in [index for index, part in filled.items() if _holds_only_missing_words(part)]:
            del filled[index]
            notices.append(f"{files[index].source['name']}: Column {name!r} was read as missing.")
    filled = filled or parts
    kinds = {_kind(part): files[index].source["name"] for index, part in filled.items()}
    if set(kinds) == {"numbers", "true or false"}:
        filled = {index: part.astype(np.float64) for index, part in filled.items()}
        notices.append(f"In column {name!r}, true was read as 1 and false as 0.")
    elif len(kinds) > 1:
        found = " but ".join(f"{kind} in {file}" for kind, file in kinds.items())
        raise InputError(
            f"Column {name!r} holds {found}. Write it the same way in each file, declare words "
            f"that mean missing with --missing, or read it as labels with {as_flag('text', name)}."
        )
    elif set(kinds) == {"numbers"} and len(filled) > 1:
        _compare_units(name, filled, files, notices)
    starts = np.cumsum([0, *(len(file.frame) for file in files)])
    column = pd.concat(part.set_axis(part.index + starts[index]) for index, part in filled.items())
    if _kind(column) == "true or false" and len(column) < starts[-1]:
        column = column.astype("boolean")
    return column.reindex(pd.RangeIndex(starts[-1]))


def _compare_units(
    name: str, parts: dict[int, pd.Series], files: list[TypedFile], notices: list[str]
) -> None:
    """Refuse one column in two units, and point out one whose sizes are far apart."""
    units = {index: files[index].units.get(str(part.name), "") for index, part in parts.items()}
    sizes = {index: part[part != 0].abs().median() for index, part in parts.items()}
    ratio = pd.Series(sizes).max() / pd.Series(sizes).min()
    written = set(units.values()) - {""}
    found = " and ".join(
        f"{size * (100 if units[index] == '%' else 1):.4g}{units[index]} in "
        f"{files[index].source['name']}"
        for index, size in sizes.items()
    )
    is_partly_percent = set(units.values()) == {"", "%"}
    if len(written) > 1 or (is_partly_percent and ratio > _PERCENT_BESIDE_SHARES):
        raise InputError(
            f"Column {name!r} has mixed units: a typical value is {found}. Write it in one unit, "
            "the same way in each file."
        )
    if ratio > _OTHER_SCALE:
        notices.append(
            f"In column {name!r}, a typical value is {found}. Check that the units agree."
        )
