"""How every report writes a number, with its interval."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

NOTHING = "–"


def figures(row: Any) -> tuple[float, float, float]:
    """A row's estimate and the ends of its interval."""
    return row.estimate, row.lower, row.upper


def at_most(rows: Any) -> Any:
    """The upper ends of some ranges, or the estimates where those are withheld."""
    return np.fmax(rows["upper"], rows["estimate"])


def per_thousand(*values: float, sign: bool = False) -> str:
    """Write a share of all cases, with its interval if one is given, as a count in 1,000."""
    return number(*(1000 * value for value in values), sign=sign)


def percent(*values: float, sign: bool = False, unit: str = "%") -> str:
    """Write a share, with its interval if one is given."""
    return number(*(100 * value for value in values), sign=sign, unit=unit, decimals=1)


def number(*values: float, sign: bool = False, unit: str = "", decimals: int | None = None) -> str:
    """Write ``estimate (lower to upper)``, leaving out whichever is missing or adds nothing."""
    known = [abs(value) for value in values if np.isfinite(value)]
    if not known:
        return NOTHING
    if decimals is None:
        decimals = _decimals_for(max(known))
    style = f"{'+' * sign}z,.{max(decimals, 0)}f"
    first, *ends = (
        f"{np.round(value, decimals) if decimals < 0 else value:{style}}{unit}".replace("-", "−")
        if np.isfinite(value)
        else "unknown"
        for value in values
    )
    if not ends or not np.isfinite(values[1:]).any() or ends[0] == ends[1] == first:
        return first
    span = ends[0] if ends[0] == ends[1] else f"{ends[0]} to {ends[1]}"
    return f"{first} ({span})" if np.isfinite(values[0]) else span


def _decimals_for(size: float) -> int:
    """About three digits, as more would claim a precision that no estimate has."""
    if 1e-9 < size < 0.3:
        return min(4, 1 - int(np.floor(np.log10(size))))
    return min(1, 2 - int(np.floor(np.log10(max(size, 1)))))


def ranged(rows: pd.DataFrame, write: Callable[..., str], **style: Any) -> list[str]:
    """Each row's estimate with its interval."""
    return [write(*figures(row), **style) for row in rows.itertuples()]


def if_known(
    title: str, rows: pd.DataFrame, column: str, write: Callable[..., str], **style: Any
) -> dict[str, list[str]]:
    """A column that not every evaluation has, such as the truth."""
    if column not in rows or rows[column].isna().all():
        return {}
    return {title: [write(value, **style) for value in rows[column]]}


def whole(*values: float) -> str:
    """Write a count of cases."""
    return f"{values[0]:,.0f}"


def chance(probability: float) -> str:
    """Write an estimated probability, which is never shown as a certainty."""
    if np.isnan(probability):
        return ""
    if probability < 0.01:
        return "under 1%"
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def to_its_width(value: float, lower: float, upper: float) -> str:
    """Write a figure in the user's own units, to the second digit of its interval's width."""
    width = upper - lower
    if np.isnan(width):
        width = 2 * np.fmax(upper - value, value - lower)
    if not width > 1e-9 * abs(value):
        width = abs(value) / 1_000 if abs(value) > 0 else 1.0
    return number(value, lower, upper, decimals=decimals_for(width))


def decimals_for(width: float) -> int:
    """Count the decimals that show two digits of a width."""
    return int(np.clip(1 - np.floor(np.log10(width)), 0, 12))
