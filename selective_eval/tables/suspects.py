"""Find numbers that look like codes for a missing value, such as 8888 among credit scores."""

import re

import numpy as np
import pandas as pd

from selective_eval.core import Floats, Ints
from selective_eval.tables.frames import holds_dates, label_text
from selective_eval.tables.options import as_flag

# A column with fewer values is a set of codes already, and gives no scale to judge by.
_FEWEST_VALUES = 12
_MOST_CODES = 3
_FEWEST_REPEATS, _SMALLEST_SHARE, _SMALLEST_NEGATIVE_SHARE = 3, 0.002, 0.01
# A 0 is suspect if it lies this share of the other values' range from them, as where a bureau score
# runs from 300 to 900 and 0 means no score.
_GAP_OF_A_ZERO = 1 / 3
_LIKE_A_CODE = re.compile(r"(9+[6-9]|8{3,}|7{3,})")


def suspect_codes(column: pd.Series) -> dict[float, int]:
    """Count the repeated values, at either end of a column, that stand apart from the others."""
    values, counts = np.unique(column.dropna().to_numpy(float), return_counts=True)
    if len(values) < _FEWEST_VALUES:
        return {}
    top = _codes_at_the_top(values, counts)
    bottom = max(_codes_at_the_top(-values[::-1], counts[::-1]), _negative_codes(values, counts))
    places = [*range(bottom), *range(len(values) - top, len(values))]
    return {float(values[place]): int(counts[place]) for place in places}


def describe_codes(given: pd.Series, numbers: pd.Series, codes: dict[float, int]) -> str:
    """Name the codes as the user wrote them, and the flag that declares them."""
    shown = given if holds_dates(given) else numbers
    texts = [label_text(shown.iloc[int(np.argmax(numbers == code))]) for code in codes]
    counted = (f"{text} in {n:,} rows" for text, n in zip(texts, codes.values(), strict=True))
    declare = " ".join(as_flag("missing", str(numbers.name), text) for text in texts)
    return (
        f"Column {numbers.name!r} is {' and '.join(counted)}, unlike its other values. If that "
        f"stands for a missing value, declare it with {declare}."
    )


def _codes_at_the_top(values: Floats, counts: Ints) -> int:
    """Count the largest values that lie far beyond the rest, or are a spike at 999 or 0."""
    least, found = max(_FEWEST_REPEATS, _SMALLEST_SHARE * counts.sum()), 0
    for taken in range(1, _MOST_CODES + 1):
        if counts[-taken:].sum() < least or counts[-taken] < _FEWEST_REPEATS:
            break
        rest, shares = values[:-taken], np.cumsum(counts[:-taken]) / counts[:-taken].sum()
        low, high = rest[np.searchsorted(shares, [0.01, 0.99])]
        gap = (values[-taken] - rest[-1]) / (high - low or rest[-1] - rest[0])
        is_spike = counts[-taken] >= 5 * counts[-taken - 1]
        is_no_score = values[-taken] == 0 and gap > _GAP_OF_A_ZERO
        is_like_a_code = is_no_score or _LIKE_A_CODE.fullmatch(label_text(abs(values[-taken])))
        if gap > 1 or (is_spike and is_like_a_code):
            found = taken
    return found


def _negative_codes(values: Floats, counts: Ints) -> int:
    """Count the few common whole negatives, such as -1 or -9, in a column that has no others."""
    found = int((values < 0).sum())
    if not 0 < found <= _MOST_CODES or len(values) < 2 * _FEWEST_VALUES:
        return 0
    is_common = counts[:found].sum() >= max(
        _FEWEST_REPEATS, _SMALLEST_NEGATIVE_SHARE * counts.sum()
    )
    return found if is_common and not (values[:found] % 1).any() else 0
