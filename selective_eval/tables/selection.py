"""Choose the columns to read: those asked for, or all that are part of the table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from selective_eval.core import InputError, unknown_name
from selective_eval.core.kinds import split_names
from selective_eval.core.messages import MissingColumnError, nearest_name
from selective_eval.tables.layout import is_filled
from selective_eval.tables.names import tidy
from selective_eval.tables.raw import RawTable

_UNNAMED = re.compile(r"(Unnamed: \d+)?")


def with_aliases(
    table: RawTable, aliases: Mapping[str, Sequence[str]], notices: list[str]
) -> RawTable:
    """Rename the columns that this file calls something else."""
    header = list(table.header)
    for name, others in aliases.items():
        found = [place for other in others for place in table.positions(other)]
        if found and not table.positions(name):
            notices.append(f"Read the column {header[found[0]]!r} as {name!r}.")
            header[found[0]] = name
    return replace(table, header=header)


def select(
    table: RawTable, required: Sequence[str] | None, optional: Sequence[str], notices: list[str]
) -> dict[str, int]:
    """Map the name that each column will have to its position."""
    chosen = {}
    for name in [*(required or ()), *optional]:
        found = table.positions(name)
        if not _are_copies(table, found):
            choices = " or ".join(repr(table.unique_names[place]) for place in found)
            raise InputError(
                f"{len(found)} columns are named {name!r}, and they differ. Ask for {choices}, or "
                "rename one in the file."
            )
        if found:
            chosen[name] = found[0]
        elif name in (required or ()):
            raise _no_such_column(table, name)
    if required is not None:
        _note_split_names(table, required, notices)
        return chosen
    asked = {position: name for name, position in chosen.items()}
    return {asked.get(place, name): place for name, place in _all_columns(table, notices).items()}


def _note_split_names(table: RawTable, required: Sequence[str], notices: list[str]) -> None:
    """A name with a comma is taken whole, unless each of its parts is a column too."""
    for name in table.header:
        if "," in name and name not in required and set(split_names([name])) <= set(required):
            notices.append(f"To read the one column {name!r}, put its name in double quotes.")


def _no_such_column(table: RawTable, name: str) -> MissingColumnError:
    names, advice = [tidy(cell) for cell in table.header if cell.strip()], ""
    if table.row_word == "line" and len(table.header) == 1:
        advice = " If the columns have run together, set --delimiter."
    elif not name.isascii() and not "".join(names).isascii():
        advice = " If the names look garbled, give the file's --encoding, such as gbk or cp1251."
    elif table.row_word != "record" and not nearest_name(name, names):
        advice = " If these are not the column names, set --header-row."
    error = MissingColumnError(f"{unknown_name('column', name, names)}{advice}")
    error.header, error.name = names, name
    return error


def _all_columns(table: RawTable, notices: list[str]) -> dict[str, int]:
    """Take every column but empty unnamed ones, an unnamed index and exact copies."""
    names = table.unique_names
    places: dict[str, list[int]] = {}
    for place, cell in enumerate(table.header):
        places.setdefault(tidy(cell), []).append(place)
    chosen = {}
    for name, found in places.items():
        if _UNNAMED.fullmatch(name):
            found = [place for place in found if _holds_data(table, place, notices)]
        elif _are_copies(table, found):
            chosen[name] = found[0]
            if len(found) > 1:
                notices.append(f"Column {name!r} occurs {len(found)} times, and was read once.")
            continue
        for place in found:
            chosen[names[place]] = place
            notices.append(f"A column with no name of its own was named {names[place]!r}.")
    return dict(sorted(chosen.items(), key=lambda item: item[1]))


def _holds_data(table: RawTable, place: int, notices: list[str]) -> bool:
    column = table.columns[place]
    if not is_filled(column).any():
        return False
    values = column.values
    is_index = len(values.unique()) == len(values) and all(
        re.fullmatch(r"\d+(\.0)?", str(value)) for value in values[:100].to_pylist()
    )
    if is_index and place in (0, len(table.header) - 1):
        notices.append(f"Left out column {place + 1}, an unnamed index.")
        return False
    return True


def _are_copies(table: RawTable, positions: Sequence[int]) -> bool:
    columns = [table.columns[position].values for position in positions]
    return all(values.equals(columns[0]) for values in columns[1:])
