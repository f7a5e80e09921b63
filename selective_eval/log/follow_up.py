"""Read how long each case was followed, and restate its outcome as failure by the horizon."""

import numpy as np
import pandas as pd

from selective_eval.core import InputError
from selective_eval.log.roles import Roles
from selective_eval.tables.frames import (
    as_dates,
    as_numbers,
    holds_dates,
    holds_numbers,
    require_filled,
    rows_where,
    truth_key,
)

# The columns of the cases that hold each one's time and its proxy's, as shares of the horizon.
AGE, PROXY_AGE = "(age)", "(proxy age)"
_DAYS, _MONTHS = {"d": 1, "w": 7}, {"m": 1, "y": 12}
_BLANKS_THAT_MEAN_OPEN = 0.1


def by_the_horizon(
    table: pd.DataFrame, outcome: pd.Series, roles: Roles, notices: list[str]
) -> tuple[pd.Series, pd.Series]:
    """Give the outcomes and the ages of the cases that began.

    A case with an age and no outcome is open. One with neither is simply unknown.
    """
    event = 1 - outcome if roles.wanted else outcome
    if roles.duration:
        age = ages_from_durations(table[roles.duration], roles)
        require_filled(age[event == 1], f"Give the time of every {roles.event}.")
    else:
        age, event = _ages_from_dates(table, event, roles, notices)
    require_horizon_reached(age, roles)
    early, is_open = (event == 0) & (age < 1), event.isna() & (age < 1)
    if early.any() and not _closed_for_good(early, is_open, roles):
        event = event.mask(early)
        notices.append(
            f"{early.sum():,} cases had no {roles.event} when last seen, before the horizon, and "
            "are taken to be still open. If they had finished, name their label with "
            f"{_closing_flag(roles)}."
        )
    if (untimed := (event == 0) & age.isna()).any():
        if (event.isna() & (age < 1)).any():
            remedy = "Give the time at which each ended, or the horizon if it lasted that long."
            require_filled(age[event == 0], remedy)
        age = age.mask(untimed, 1.0)
    if (late := (event == 1) & (age > 1)).any():
        others = "failures" if roles.wanted else "successes"
        notices.append(
            f"{late.sum():,} {roles.event}s came after the horizon, and count as {others}."
        )
    event = event.mask(late | (event.isna() & (age >= 1)), 0.0)
    return 1 - event if roles.wanted else event, age.clip(upper=1)


def proxy_ages(table: pd.DataFrame, has_proxy: np.ndarray, roles: Roles) -> pd.Series:
    """How long each proxy has watched its case, as a share of the horizon, up to 1."""
    column = table[roles.proxy_age]
    if roles.as_of and (holds_dates(column) or not holds_numbers(column)):
        start, as_of = as_dates(column), pd.Series(pd.Timestamp(roles.as_of), column.index)
        _require_in_order(start, as_of, "--as-of", "Correct those dates.")
        age = share_of_horizon(start, as_of, str(roles.horizon)).rename(column.name)
    elif holds_dates(column):
        raise InputError(f"{column.name!r} holds dates, and there is no --as-of. Give the times.")
    else:
        age = ages_from_durations(column, roles)
    require_filled(age[has_proxy], f"Give it for every case that has a {roles.proxy!r}.")
    return age.clip(upper=1)


def require_horizon_reached(age: pd.Series, roles: Roles) -> None:
    """Nothing in a log says what happens beyond its oldest case."""
    if not age.max() >= 1:
        horizon = roles.horizon if isinstance(roles.horizon, str) else f"{roles.horizon:g}"
        raise InputError(
            f"No case has reached the horizon of {horizon}: by {roles.duration or roles.start!r}, "
            f"the oldest has run {np.nan_to_num(age.max()):.0%} of it. Give a shorter --horizon, "
            "and check its units."
        )


def horizon_in_units(roles: Roles) -> tuple[float, str]:
    """The horizon's length, and the name of its unit if that is known."""
    assert roles.horizon is not None
    if not isinstance(roles.horizon, str):
        return roles.horizon, ""
    units = {"d": "days", "w": "weeks", "m": "months", "y": "years"}
    return float(roles.horizon[:-1]), units[roles.horizon[-1]]


def ages_from_durations(column: pd.Series, roles: Roles) -> pd.Series:
    """Times in the horizon's units, as shares of it."""
    if holds_dates(column):
        raise InputError(f"The duration {column.name!r} holds dates. Give it as --start or --end.")
    duration = as_numbers(column)
    if (negative := duration < 0).any():
        raise InputError(
            f"The duration {column.name!r} is negative ({duration.min():g}) in "
            f"{rows_where(negative)}. Give the time that has passed since the start."
        )
    return (duration / horizon_in_units(roles)[0]).round(9)


def _ages_from_dates(
    table: pd.DataFrame, event: pd.Series, roles: Roles, notices: list[str]
) -> tuple[pd.Series, pd.Series]:
    """Whatever happened after the as-of date is not known yet."""
    start, end = as_dates(table[roles.start]), as_dates(table[roles.end])
    require_filled(start[event.notna()], "Fill it in, or leave those outcomes blank.")
    require_filled(end[event == 1], f"Give the date of every {roles.event}.")
    _require_in_order(start, end, f"the end {roles.end!r}", "Correct those dates.")
    if roles.as_of is None:
        require_filled(end[start.notna()], "If those cases are still open, give --as-of.")
        return share_of_horizon(start, end, str(roles.horizon)), event
    as_of = pd.Series(pd.Timestamp(roles.as_of), start.index)
    _require_in_order(start, as_of, "--as-of", "Give a later date, or leave those cases out.")
    age = share_of_horizon(start, end.where(end <= as_of, as_of), str(roles.horizon))
    ended = (end < as_of) | ((end == as_of) & (event == 1))
    if (reopened := event.notna() & ~ended & (age < 1)).any():
        notices.append(
            f"{reopened.sum():,} young cases have an outcome, but no end in {roles.end!r} before "
            f"{roles.as_of}. They are taken to be open on that date."
        )
    return age, event.where(ended)


def _require_in_order(start: pd.Series, later: pd.Series, name: str, remedy: str) -> None:
    if (wrong := later < start).any():
        first, second = (dates[wrong].iloc[0].date() for dates in (start, later))
        raise InputError(
            f"In {rows_where(wrong)}, {name} ({second}) is before the start {start.name!r} "
            f"({first}). {remedy}"
        )


def share_of_horizon(start: pd.Series, last: pd.Series, horizon: str) -> pd.Series:
    """The time between two dates, as a share of the horizon."""
    count, unit = int(horizon[:-1]), horizon[-1]
    if unit in _DAYS:
        return (last - start).dt.days / (count * _DAYS[unit])
    months = 12 * (last.dt.year - start.dt.year) + last.dt.month - start.dt.month
    days = last.dt.day - np.minimum(start.dt.day, last.dt.days_in_month)
    return ((months + days / 31) / (count * _MONTHS[unit])).round(9)


def _closed_for_good(early: pd.Series, is_open: pd.Series, roles: Roles) -> bool:
    """Tell a loan repaid early from the 0 of survival data, which only means "not yet"."""
    events, closures = (roles.failure, roles.success)[:: -1 if roles.wanted else 1]
    is_declared = closures or roles.pending or roles.as_of
    if is_declared or is_open.sum() > _BLANKS_THAT_MEAN_OPEN * early.sum():
        return True
    if is_open.any() or {truth_key(label) for label in events} - {"0", "1"}:
        raise InputError(
            f"By {roles.outcome!r}, {early.sum():,} cases had no {roles.event} when last seen, "
            f"before the horizon. Say what their label means: {_closing_flag(roles)} if they had "
            "finished, or --pending if they were still open."
        )
    return False


def _closing_flag(roles: Roles) -> str:
    return "--failure" if roles.wanted else "--success"
