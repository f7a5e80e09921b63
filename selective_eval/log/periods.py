"""Cut a log's dates into periods and vintages, and put their labels in order."""

import re

import pandas as pd

from selective_eval.core import InputError
from selective_eval.tables.frames import (
    as_categories,
    as_dates,
    holds_dates,
    is_categorical,
    label_text,
    require_filled,
)

# The columns of the cases that hold them.
PERIOD, VINTAGE = "(period)", "(vintage)"
_MOST_FROM_DATES, _MOST_PERIODS = 12, 120
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905


def read_periods(column: pd.Series, notices: list[str]) -> pd.Series:
    """Give each case its period, with the categories running from the earliest."""
    labels = as_categories(column)
    require_filled(labels, "Give every case its period, refused ones too.")
    if holds_dates(column) or labels.cat.categories.str.match(r"\d{4}-\d\d-\d\d").all():
        periods = calendar_periods(as_dates(column))
    elif is_categorical(column) and column.cat.ordered:
        periods = column.cat.remove_unused_categories().cat.rename_categories(label_text)
    else:
        periods = labels.cat.reorder_categories(sorted(labels.cat.categories, key=_place_in_time))
    names = periods.cat.categories
    if len(names) > _MOST_PERIODS:
        raise InputError(
            f"The period {column.name!r} has {len(names):,} values, and the limit is "
            f"{_MOST_PERIODS}. Give dates, or merge them into months or quarters."
        )
    notices.append(f"The periods in {column.name!r} run from {names[0]!r} to {names[-1]!r}.")
    return periods.cat.as_unordered()


def calendar_periods(dates: pd.Series) -> pd.Series:
    """Months, or else quarters or years where there would be too many."""
    for unit in "MQY":
        periods = dates.dt.to_period(unit)
        if periods.nunique() <= _MOST_FROM_DATES:
            break
    return periods.astype("category").cat.rename_categories(str)


def _place_in_time(label: str) -> tuple[list[float], list[int], list[float], str]:
    """Order by year, month and any other number, so that Q4 2023 comes before Q1 2024."""
    numbers = [float(digits) for digits in re.findall(r"(?:^-)?\d+", label)]
    months = [place for place, month in enumerate(_MONTHS) if month in label.casefold()]
    # Beside a month's name, as in Dec-23, even a short number is the year.
    years = [number for number in numbers if 1_900 <= number <= 2_200] or numbers * bool(months)
    return years, months, numbers, label
