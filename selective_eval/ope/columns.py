"""Check the columns of the log, the target and the second data set, and turn them into numbers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.core import Floats, InputError, Ints, quoted
from selective_eval.kernel.sample import FOLDS, Sample
from selective_eval.ope.settings import ACTION_KINDS, BanditRoles
from selective_eval.tables import frames
from selective_eval.tables.frames import as_categories, is_categorical, rows_where
from selective_eval.tables.in_memory import typed
from selective_eval.tables.suspects import describe_codes, suspect_codes

_FEW_LEVELS, _FEWEST_ROWS = 20, 5
# A file may hold 1 where a DataFrame holds True.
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
        known, cells = (pd.Index([_key(level) for level in self.levels]), as_categories(column).cat)
        return known.get_indexer([_key(x) for x in cells.categories])[cells.codes].astype(float)


def complete_rows(
    frame: pd.DataFrame, names: Sequence[str], table: str, roles: BanditRoles, notices: list[str]
) -> pd.DataFrame:
    """Check that the columns exist, and that only contexts have gaps, or else drop those rows."""
    with in_the(table):
        frame = frame.rename(columns=str)
        given = frames.select_columns(frame, tuple(dict.fromkeys(names)))
        amounts = {*roles.reward, roles.outcome, roles.propensity, roles.weight}
        frame = frame.assign(**{n: typed(given[n], notices).array for n in given if n in amounts})
        needed = [name for name in given if name not in roles.context or name in roles.design]
        gaps = pd.DataFrame({name: _is_blank(frame[name]).array for name in needed}, frame.index)
    incomplete = gaps.any(axis=1).to_numpy(dtype=bool)
    if incomplete.any():
        where = f"{incomplete.sum():,} of {len(frame):,} rows of the {table}"
        where += f" have no value in {quoted(gaps.columns[gaps.any()])}"
        if not roles.drop_incomplete:
            raise InputError(
                f"{where} (the first is data row {incomplete.argmax() + 1}). Fill them in, or "
                "leave those rows out with --drop-incomplete."
            )
        notices.append(f"{where}, and were left out. That assumes they are like the rest.")
    if incomplete.all():
        raise InputError(f"The {table} has no complete rows. Check its columns.")
    return frame.loc[~incomplete]


def numbers(column: pd.Series, table: str) -> Floats:
    """Read numbers with no gaps."""
    with in_the(table):
        values = frames.as_quantities(column)
        if values.isna().any():
            raise InputError(
                f"Column {column.name!r} is missing in {rows_where(values.isna())}. Fill it in."
            )
    return values.to_numpy()


def with_weight(
    frame: pd.DataFrame, name: str | None, table: str, notices: list[str]
) -> pd.DataFrame:
    """Leave out the rows whose weight is zero, if there are weights."""
    if name not in frame.columns:
        return frame
    with in_the(table):
        weightless = frames.as_weights(frame[name]).to_numpy() == 0
    if weightless.all():
        raise InputError(f"The weight {name!r} is 0 throughout the {table}. Check that column.")
    if weightless.any():
        notices.append(f"Left out {weightless.sum():,} rows of the {table}: {name!r} is zero.")
    return frame.loc[~weightless]


def design_of(frame: pd.DataFrame, roles: BanditRoles, table: str) -> tuple[Floats, Ints | None]:
    """Read the weights and the clusters. Without those columns, each row is its own case."""
    weights = numbers(frame[roles.weight], table) if roles.weight in frame else np.ones(len(frame))
    return weights, _label_codes(frame[roles.cluster]) if roles.cluster in frame else None


def sorted_sample(
    values: Floats, frame: pd.DataFrame, roles: BanditRoles, table: str
) -> tuple[Ints, Sample]:
    """Sort rows by their values, and say how they were sampled. The response is the last column."""
    weights, clusters = design_of(frame, roles, table)
    order = np.lexsort((*([] if clusters is None else [clusters]), weights, *values.T))
    if clusters is not None:
        clusters = pd.factorize(clusters[order])[0]
        if clusters.max() < FOLDS - 1:
            raise InputError(
                f"The cluster {roles.cluster!r} has {clusters.max() + 1} values in the {table}, "
                f"and at least {FOLDS} are needed. Give the column that names each person or group."
            )
    return order, Sample.of(weights[order], clusters, values[order, -1])


def varying_numbers(frame: pd.DataFrame, names: Sequence[str], table: str) -> Floats:
    if len(frame) < _FEWEST_ROWS:
        raise InputError(f"The {table} has {len(frame)} rows. At least {_FEWEST_ROWS} are needed.")
    values = np.column_stack([numbers(frame[name], table) for name in names])
    for name, column in zip(names, values.T, strict=True):
        if not np.ptp(column):
            raise InputError(
                f"Column {name!r} of the {table} is always {column[0]:g}, so nothing can be learnt "
                "from it. Check that it is the right column."
            )
    return values


def _label_codes(column: pd.Series) -> Ints:
    """Number a column's labels in their own order. A blank is -1."""
    return as_categories(column, merge_case=False).cat.codes.to_numpy(np.int64)


def in_order(labels: Iterable[str]) -> list[str]:
    """Sort numbers by size and words by spelling, as scikit-learn orders its classes."""
    labels = list(labels)
    sizes = pd.to_numeric(pd.Series(labels), errors="coerce")
    return sorted(labels) if sizes.isna().any() else [labels[at] for at in sizes.argsort()]


def policy_names(column: pd.Series) -> np.ndarray:
    """Read policies' names, which keep their case."""
    cells = as_categories(column, merge_case=False).cat
    return np.array([_shown(name) for name in cells.categories], dtype=object)[cells.codes]


def typed_context(logged: pd.Series, categorical: bool, notices: list[str]) -> pd.Series:
    """Read a context as numbers or as categories, as ``evaluate`` reads a feature."""
    # Yes and no are 1 and 0 to a regression, but to a kernel they are two categories.
    categorical = categorical or is_categorical(logged) or _is_yes_or_no(logged)
    with in_the("log"):
        logged = logged if categorical else typed(logged, notices)
        return frames.as_feature(logged, categorical=categorical, flag="--context")


def describe_context(
    logged: pd.Series, targets: Iterable[pd.Series], categorical: bool, notices: list[str]
) -> Input:
    """List a context's levels in all the tables, or point out any codes among its numbers."""
    if is_categorical(read := typed_context(logged, categorical, [])):
        return _categories(logged, targets, notices)
    if codes := suspect_codes(read):
        notices.append(describe_codes(logged, read, codes))
    return Input(str(logged.name))


def describe_action(
    logged: pd.Series, targets: Sequence[pd.Series], kind: str | None, notices: list[str]
) -> Input:
    """Decide whether actions are codes or amounts, and say so where it is a judgement."""
    plain = logged.astype(object) if is_categorical(logged) else logged
    if (
        kind is None
        and not _is_yes_or_no(logged)
        and plain.dtype.kind != "M"
        and frames.holds_numbers(plain)
    ):
        values, wanted = _distinct_numbers([logged]), _distinct_numbers(targets)
        whole = not np.any(np.r_[values, wanted] % 1 > 0)
        repeated = len(values) <= max(_FEW_LEVELS, len(logged) / 5)
        listed = len(values) <= _FEW_LEVELS and pd.Index(wanted).isin(values).all()
        kind, other = ACTION_KINDS if (whole and repeated) or listed else ACTION_KINDS[::-1]
        meaning = "codes with no order" if kind == "discrete" else "amounts"
        notices.append(
            f"The {len(values):,} logged values of {logged.name!r} were read as {kind} actions "
            f"({meaning}). If that is wrong, pass --action-kind {other}."
        )
    return (
        Input(str(logged.name)) if kind == "continuous" else _categories(logged, targets, notices)
    )


@contextmanager
def in_the(table: str) -> Iterator[None]:
    """Say which of the three tables an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In the {table}: {error.message}") from None


def _is_blank(column: pd.Series) -> pd.Series:
    return (column if column.dtype.kind in "biufmM" else as_categories(column)).isna()


def _is_yes_or_no(column: pd.Series) -> bool:
    if column.dtype.kind in "iufmM":
        return False
    labels, digits = set(as_categories(column).cat.categories), {"0", "1"}
    return {frames.truth_key(label) for label in labels} <= digits and not labels <= digits


def _shown(label: str) -> str:
    return _TRUTH.get(label.casefold(), label)


def _key(label: str) -> str:
    return frames.label_key(_shown(label))


def _categories(logged: pd.Series, targets: Iterable[pd.Series], notices: list[str]) -> Input:
    cells = as_categories(logged)
    notices += frames.merged_spellings(logged, cells)
    seen = {_key(label): _shown(label) for label in cells.cat.categories}
    wanted = (label for column in targets for label in as_categories(column).cat.categories)
    unseen = {_key(label): _shown(label) for label in wanted if _key(label) not in seen}
    return Input(str(logged.name), (*sorted(seen.values()), *sorted(unseen.values())), len(seen))


def _distinct_numbers(columns: Sequence[pd.Series]) -> Floats:
    """Each column's different values, with NaN for a word."""
    parts = [pd.to_numeric(c.drop_duplicates().astype(object), errors="coerce") for c in columns]
    return np.concatenate([part.to_numpy(dtype=float, na_value=np.nan) for part in parts])
