"""Check the columns of the log, the target and the second data set, and turn them into numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.core.arrays import Floats
from selective_eval.core.messages import InputError, quoted, unknown_name
from selective_eval.tables.labels import label_text

ACTION_KINDS = ("discrete", "continuous")
_FEW_LEVELS = 20
_TRUTH = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Input:
    """A context or action column. ``levels`` is None for numbers, and lists logged codes first."""

    name: str
    levels: tuple[str, ...] | None = None
    logged_levels: int = 0

    def encode(self, column: pd.Series, table: str) -> Floats:
        """Return the column's numbers, or each code's position among the levels."""
        if self.levels is None:
            return numbers(column, table)
        return pd.Index(self.levels).get_indexer(codes(column)).astype(float)


def complete_rows(
    frame: pd.DataFrame, names: Sequence[str], table: str, drop: bool, notices: list[str]
) -> pd.DataFrame:
    """Check that the columns exist and have no gaps. With ``drop``, leave out rows that have."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The {table} must be a DataFrame, not {type(frame).__name__}.")
    for name in names:
        if name not in frame.columns:
            raise InputError(f"In the {table}: {unknown_name('column', name, frame.columns)}")
        if list(frame.columns).count(name) > 1:
            raise InputError(f"The {table} has two columns named {name!r}. Rename one.")
    gaps = frame[list(names)].apply(_is_blank)
    incomplete = gaps.any(axis=1).to_numpy(dtype=bool)
    if incomplete.any():
        where = f"{incomplete.sum():,} of {len(frame):,} rows of the {table}"
        where += f" have no value in {quoted(gaps.columns[gaps.any()])}"
        if not drop:
            raise InputError(
                f"{where} (the first is data row {incomplete.argmax() + 1}). Fill them in, or "
                "leave those rows out with --drop-incomplete."
            )
        notices.append(f"{where}, and were left out. That assumes they are like the rest.")
    if incomplete.all():
        raise InputError(f"The {table} has no complete rows. Check its columns.")
    return frame.loc[~incomplete]


def numbers(column: pd.Series, table: str) -> Floats:
    """Read finite numbers. Dates become days."""
    if pd.api.types.is_datetime64_any_dtype(column):
        column = (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta("1D")
    values = _parsed(column)
    bad = ~np.isfinite(values)
    if bad.any():
        raise InputError(
            f"Column {column.name!r} of the {table} must hold finite numbers, but has "
            f"{quoted(column[bad].unique(), 4)}. Correct or recode those values."
        )
    return values


def codes(column: pd.Series) -> np.ndarray:
    """Read labels, so that ``1.0`` and ``1`` are one code while ``007`` and ``7`` are two."""
    positions, values = pd.factorize(column)
    texts = [label_text(value) for value in values]
    return np.array([_TRUTH.get(text.casefold(), text) for text in texts], dtype=object)[positions]


def describe_context(logged: pd.Series, targets: Iterable[pd.Series], categorical: bool) -> Input:
    """Decide whether a context holds numbers or categories."""
    name, distinct = str(logged.name), logged.drop_duplicates()
    if not categorical and not isinstance(logged.dtype, pd.CategoricalDtype):
        if pd.api.types.is_datetime64_any_dtype(logged):
            return Input(name)
        if not pd.api.types.is_bool_dtype(logged) and _looks_numeric(distinct):
            return Input(name)
        if len(distinct) > max(_FEW_LEVELS, len(logged) / 2):
            raise InputError(
                f"The context {name!r} has {len(distinct):,} different labels, such as "
                f"{quoted(distinct[:3])}, so it looks like an id. Leave it out of --context, or "
                "name it in --categorical."
            )
    return _categories(logged, targets)


def describe_action(
    logged: pd.Series, targets: Sequence[pd.Series], kind: str | None, notices: list[str]
) -> Input:
    """Decide whether actions are codes or amounts, and say so where it is a judgement."""
    if kind not in (None, *ACTION_KINDS):
        raise unknown_name("action kind", kind, ACTION_KINDS)
    distinct = logged.drop_duplicates()
    if kind is None and not pd.api.types.is_bool_dtype(logged) and _looks_numeric(distinct):
        values = _parsed(distinct)
        wanted = np.concatenate([_parsed(column.drop_duplicates()) for column in targets])
        whole = not np.any(np.r_[values, wanted] % 1 > 0)
        repeated = len(values) <= max(_FEW_LEVELS, len(logged) / 5)
        listed = len(values) <= _FEW_LEVELS and np.isin(wanted, values).all()
        kind, other = ACTION_KINDS if (whole and repeated) or listed else ACTION_KINDS[::-1]
        meaning = "codes with no order" if kind == "discrete" else "amounts"
        notices.append(
            f"The {len(values):,} logged values of {logged.name!r} were read as {kind} actions "
            f"({meaning}). If that is wrong, pass --action-kind {other}."
        )
    return Input(str(logged.name)) if kind == "continuous" else _categories(logged, targets)


def _is_blank(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.isna()
    return column.isna() | column.isin([own for own in column.unique() if not str(own).strip()])


def _categories(logged: pd.Series, targets: Iterable[pd.Series]) -> Input:
    seen = set(codes(logged.drop_duplicates()))
    unseen = {code for column in targets for code in codes(column.drop_duplicates())} - seen
    return Input(str(logged.name), (*sorted(seen), *sorted(unseen)), len(seen))


def _parsed(column: pd.Series) -> Floats:
    plain = column if pd.api.types.is_numeric_dtype(column) else column.astype(object)
    return pd.to_numeric(plain, errors="coerce").to_numpy(dtype=float, na_value=np.nan)


def _looks_numeric(distinct: pd.Series) -> bool:
    """Count a long column of numbers with a stray word as numeric, so that the word is an error."""
    if pd.api.types.is_numeric_dtype(distinct):
        return True
    if distinct.astype(str).str.fullmatch(r"0\d+|\d{16,}").any():
        return False
    parsed = np.isfinite(_parsed(distinct))
    return bool(parsed.all() or (len(distinct) > _FEW_LEVELS and parsed.mean() > 0.9))
