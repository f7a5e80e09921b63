"""Read one file into a typed DataFrame."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from selective_eval.errors import InputError, unknown_name
from selective_eval.tables.names import positions_of
from selective_eval.tables.options import ReadOptions


def read_table(
    path: str | Path,
    options: ReadOptions | None = None,
    *,
    columns: Iterable[str] | None = None,
    optional_columns: Iterable[str] = (),
    text_columns: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a plain CSV file."""
    path, text_columns = Path(path), set(text_columns)
    if options and options.to_dict():
        raise InputError("Reading options are not supported yet.")
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    cells = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=["", "NA"])
    header = list(cells.columns)
    optional = [name for name in optional_columns if positions_of(name, header)]
    table = pd.DataFrame(index=cells.index)
    for name in header if columns is None else [*columns, *optional]:
        if not (found := positions_of(name, header)):
            raise unknown_name("column", name, header)
        column = cells.iloc[:, found[0]].str.strip()
        numbers = pd.to_numeric(column, errors="coerce")
        numeric = name not in text_columns and numbers.count() == column.count()
        table[name] = numbers if numeric else column
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    table.attrs = {"notices": [], "source": {"name": path.name, "sha256": digest}}
    return table
