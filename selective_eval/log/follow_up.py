"""Read how long each case was followed, and restate its outcome as failure by the horizon."""

import numpy as np
import pandas as pd

from selective_eval.core import InputError
from selective_eval.log.roles import Roles
from selective_eval.tables.frames import (
    as_dates,
    as_numbers,
    holds_dates,
    require_filled,
    rows_where,
    truth_key,
)

# The column of the cases that holds each one's time as a share of the horizon, up to 1.
AGE = "(age)"
_DAYS, _MONTHS = {"d": 1, "w": 7}, {"m": 1, "y": 12}
_BLANKS_THAT_MEAN_OPEN = 0.1


def by_the_horizon(
    table: pd.DataFrame, outcome: pd.Series, roles: Roles, notices: list[str]
) -> tuple[pd.Series, pd.Series]:
    """Give the outcomes and the ages of the cases that began.

    A case with an age and no outcome is open. One with neither is simply unknown.
    """
    if roles.duration:
        age = _ages_from_durations(table[roles.duration], outcome, roles)
    else:
        age, outcome = _ages_from_dates(table, outcome, roles, notices)
    require_horizon_reached(age, roles)
    early = (outcome == 0) & (age < 1)
    if early.any() and not _success_is_final(early, outcome.isna() & (age < 1), roles):
        outcome = outcome.mask(early)
        notices.append(
            f"{early.sum():,} cases had not failed when last seen, before the horizon, and are "
            "taken to be still open. If they had finished, name their label with --success."
        )
    if (untimed := (outcome == 0) & age.isna()).any():
        if (outcome.isna() & (age < 1)).any():
            remedy = "Give the time at which each ended, or the horizon if it lasted that long."
            require_filled(age[outcome == 0], remedy)
        age = age.mask(untimed, 1.0)
    if (late := (outcome == 1) & (age > 1)).any():
        notices.append(f"{late.sum():,} failures came after the horizon, and count as successes.")
    return outcome.mask(late | (outcome.isna() & (age >= 1)), 0.0), age.clip(upper=1)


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


def _ages_from_durations(column: pd.Series, outcome: pd.Series, roles: Roles) -> pd.Series:
    if holds_dates(column):
        raise InputError(f"The duration {column.name!r} holds dates. Give it as --start or --end.")
    duration = as_numbers(column)
    if (negative := duration < 0).any():
        raise InputError(
            f"The duration {column.name!r} is negative ({duration.min():g}) in "
            f"{rows_where(negative)}. Give the time from the start until failure or last sight."
        )
    require_filled(duration[outcome == 1], "Give the time of every failure.")
    return (duration / roles.horizon).round(9)


def _ages_from_dates(
    table: pd.DataFrame, outcome: pd.Series, roles: Roles, notices: list[str]
) -> tuple[pd.Series, pd.Series]:
    """Whatever happened after the as-of date is not known yet."""
    start, end = as_dates(table[roles.start]), as_dates(table[roles.end])
    require_filled(start[outcome.notna()], "Fill it in, or leave those outcomes blank.")
    require_filled(end[outcome == 1], "Give the date of every failure.")
    _require_in_order(start, end, f"the end {roles.end!r}", "Correct those dates.")
    if roles.as_of is None:
        require_filled(end[start.notna()], "If those cases are still open, give --as-of.")
        return _share_of_horizon(start, end, str(roles.horizon)), outcome
    as_of = pd.Series(pd.Timestamp(roles.as_of), start.index)
    _require_in_order(start, as_of, "--as-of", "Give a later date, or leave those cases out.")
    age = _share_of_horizon(start, end.where(end <= as_of, as_of), str(roles.horizon))
    ended = (end < as_of) | ((end == as_of) & (outcome == 1))
    if (reopened := outcome.notna() & ~ended & (age < 1)).any():
        notices.append(
            f"{reopened.sum():,} young cases have an outcome, but no end in {roles.end!r} before "
            f"{roles.as_of}. They are taken to be open on that date."
        )
    return age, outcome.where(ended)


def _require_in_order(start: pd.Series, later: pd.Series, name: str, remedy: str) -> None:
    if (wrong := later < start).any():
        first, second = (dates[wrong].iloc[0].date() for dates in (start, later))
        raise InputError(
            f"In {rows_where(wrong)}, {name} ({second}) is before the start {start.name!r} "
            f"({first}). {remedy}"
        )


def _share_of_horizon(start: pd.Series, last: pd.Series, horizon: str) -> pd.Series:
    count, unit = int(horizon[:-1]), horizon[-1]
    if unit in _DAYS:
        return (last - start).dt.days / (count * _DAYS[unit])
    months = 12 * (last.dt.year - start.dt.year) + last.dt.month - start.dt.month
    days = last.dt.day - np.minimum(start.dt.day, last.dt.days_in_month)
    return ((months + days / 31) / (count * _MONTHS[unit])).round(9)


def _success_is_final(early: pd.Series, is_open: pd.Series, roles: Roles) -> bool:
    """Tell a loan repaid early from the 0 of survival data, which only means "not yet"."""
    is_declared = roles.success or roles.pending or roles.as_of
    if is_declared or is_open.sum() > _BLANKS_THAT_MEAN_OPEN * early.sum():
        return True
    if is_open.any() or {truth_key(label) for label in roles.failure} - {"0", "1"}:
        raise InputError(
            f"By {roles.outcome!r}, {early.sum():,} cases had not failed when last seen, before "
            "the horizon. Say what their label means: --success if they had finished, or "
            "--pending if they were still open."
        )
    return False
