"""Columns of ready text, from the rows of an answer."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from selective_eval.report.words import figures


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
