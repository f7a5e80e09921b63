"""A table of counts, in which one row stands for many identical cases."""

import numpy as np
import pandas as pd

from selective_eval.core import InputError, Ints
from selective_eval.tables.frames import as_numbers, require_filled, rows_where, select_columns
from selective_eval.tables.limits import MAX_ROWS

_MOST_SAMPLING_WEIGHTS = 10


def row_of_each_case(table: pd.DataFrame, count: str | None) -> Ints:
    """Repeat each row's position as often as its count says."""
    if count is None:
        return np.arange(len(table))
    counts = as_numbers(select_columns(table, (count,))[count])
    require_filled(counts, "Give the number of cases in every row.")
    if (wrong := (counts < 0) | (counts % 1 > 0)).any():
        raise InputError(
            f"The count {count!r} is {counts[wrong].iloc[0]:g} in {rows_where(wrong)}. Give whole "
            "numbers of cases, or give sampling weights with --weight."
        )
    if not 0 < counts.sum() <= MAX_ROWS:
        raise InputError(
            f"The count {count!r} adds up to {counts.sum():,.0f} cases, and the limits are 1 and "
            f"{MAX_ROWS:,}. Check that it is the right column."
        )
    return np.repeat(np.arange(len(table)), counts.to_numpy(np.int64))


def notice_of_counts(weights: pd.Series) -> list[str]:
    """Warn of weights that look like counts: as weights, they would understate the sample size."""
    if (weights % 1 > 0).any() or weights.nunique() <= _MOST_SAMPLING_WEIGHTS:
        return []
    return [
        f"The weights in {weights.name!r} are all whole numbers. If they count identical cases, "
        "and do not scale up a sample, give them with --count instead."
    ]
