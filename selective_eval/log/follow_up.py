"""Read how long each case was followed, and restate its outcome as failure by the horizon."""

import numpy as np
import pandas as pd

from selective_eval.core import InputError
from selective_eval.log.roles import Roles
from selective_eval.log.times import ages_from_durations
from selective_eval.tables.frames import (
    as_dates,
    holds_dates,
    require_filled,
    rows_where,
    truth_key,
)

# The columns of the cases that hold each one's time and its proxy's, as shares of the horizon.
AGE, PROXY_AGE = "(age)", "(proxy age)"
_DAYS, _MONTHS = {"d": 1, "w": 7}, {"m": 1, "y": 12}
_BLANKS_THAT_MEAN_OPEN = 0.1
# Open cases report monthly or quarterly, so their last dates form a heap at the end of the log:
# a span with at least this many times the earlier rate of end dates, and this many dates.
_REPORTING_DAYS, _HEAP_RATIO, _FEWEST_IN_A_HEAP = (31, 92), 4, 10
# A larger number is a date such as 202507.
_LONGEST_AGE = 10_000


def by_the_horizon(
    table: pd.DataFrame, outcome: pd.Series, roles: Roles, notices: list[str], to_learn_from: bool
) -> tuple[pd.Series, pd.Series]:
    """Give the outcomes and the ages of the cases that began, once their times are read.

    A case with an age and no outcome is open. One with neither is simply unknown.
    """
    event = 1 - outcome if roles.wanted else outcome
    if roles.duration:
        age = table[roles.duration]
    else:
        age, event = _ages_from_dates(table, event, roles, notices)
    untimed = (event == 0) & age.isna()
    if to_learn_from:
        require_horizon_reached(age.mask(untimed, 1.0), roles)
    early, is_open = (event == 0) & (age < 1), event.isna() & (age < 1)
    if early.any() and not _closed_for_good(early, is_open, roles):
        event = event.mask(early)
        notices.append(
            f"{early.sum():,} cases had no {roles.event} when last seen, before the horizon, and "
            "are taken to be still open. If they had finished, name their label with "
            f"{_closing_flag(roles)}."
        )
    if untimed.any():
        if (event.isna() & (age < 1)).any():
            remedy = "Give the time at which each ended, or the horizon if it lasted that long."
            require_filled(age[event == 0], remedy)
        age = age.mask(untimed, 1.0)
        notices.append(
            f"{untimed.sum():,} cases have no {roles.event} and no time in {age.name!r}. They are "
            "taken to have lasted to the horizon."
        )
    if (late := (event == 1) & (age > 1)).any():
        others = "failures" if roles.wanted else "successes"
        notices.append(
            f"{late.sum():,} {roles.event}s came after the horizon, and count as {others}."
        )
    event = event.mask(late | (event.isna() & (age >= 1)), 0.0)
    return 1 - event if roles.wanted else event, age.clip(upper=1)


def proxy_ages(
    table: pd.DataFrame, has_proxy: np.ndarray, roles: Roles, notices: list[str]
) -> pd.Series:
    """How long each proxy outcome was followed, as a share of the horizon, up to 1."""
    column = table[roles.proxy_age]
    is_digits = column.dtype.kind in "iuf" and column.min() > _LONGEST_AGE
    if roles.as_of and (holds_dates(column) or is_digits):
        as_of = pd.Series(pd.Timestamp(roles.as_of), column.index)
        age = share_of_horizon(as_dates(column), as_of, str(roles.horizon)).rename(column.name)
    elif holds_dates(column):
        raise InputError(f"{column.name!r} holds dates, and there is no --as-of. Give the times.")
    else:
        age = ages_from_durations(column, roles, notices)
    if (age < 0).any():
        raise InputError(
            f"Column {column.name!r} is negative, or after --as-of, in {rows_where(age < 0)}. "
            "Correct those times."
        )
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


def _ages_from_dates(
    table: pd.DataFrame, event: pd.Series, roles: Roles, notices: list[str]
) -> tuple[pd.Series, pd.Series]:
    """Whatever happened after the as-of date is not known yet."""
    start, end = table[roles.start], table[roles.end]
    if roles.as_of is None:
        return share_of_horizon(start, end, str(roles.horizon)), event
    as_of = pd.Series(pd.Timestamp(roles.as_of), start.index)
    age = share_of_horizon(start, end.where(end <= as_of, as_of), str(roles.horizon))
    ended = (end < as_of) | ((end == as_of) & (event == 1))
    if (reopened := event.notna() & ~ended & (age < 1)).any():
        notices.append(
            f"{reopened.sum():,} young cases have an outcome, but no end in {roles.end!r} before "
            f"{roles.as_of}. They are taken to be open on that date."
        )
    if not (_closures(roles) or roles.pending):
        running = _still_reporting(
            end.where((end <= as_of) & (event == 0)), min(as_of.max(), end.max())
        )
        if (young := running & (age < 1)).any():
            ended &= ~running
            closed = (ended & (event == 0) & (age < 1)).sum()
            notices.append(
                f"The dates in {roles.end!r} heap up at the end, so they say when a case was last "
                f"seen. {young.sum():,} young cases were seen then with no {roles.event}, and are "
                f"taken to be open. {closed:,} were last seen earlier, and are taken to have "
                f"finished. If all are open or all finished, name their label with --pending or "
                f"{_closing_flag(roles)}."
            )
    return age, event.where(ended)


def _still_reporting(end: pd.Series, latest: pd.Timestamp) -> pd.Series:
    """Mark the end dates in a final heap. Those are last reports of open cases, not closures."""
    gap = (latest - end).dt.days
    # Dates may be given only to the month.
    step = min(np.diff(np.unique(gap.dropna())).min(initial=31), 31)
    edges = np.array([-step, 0, *_REPORTING_DAYS, 365])
    counts = np.histogram(gap.dropna(), edges + 0.5)[0]
    expected = (counts[-1] + 1) / (365 - _REPORTING_DAYS[-1]) * np.diff(edges)
    is_heap = counts >= np.maximum(_HEAP_RATIO * expected, _FEWEST_IN_A_HEAP)
    return gap <= edges[1:][is_heap].max(initial=-1)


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
    events = roles.success if roles.wanted else roles.failure
    is_declared = _closures(roles) or roles.pending or roles.as_of
    if is_declared or is_open.sum() > _BLANKS_THAT_MEAN_OPEN * early.sum():
        return True
    if is_open.any() or {truth_key(label) for label in events} - {"0", "1"}:
        raise InputError(
            f"By {roles.outcome!r}, {early.sum():,} cases had no {roles.event} when last seen, "
            f"before the horizon. Say what their label means: {_closing_flag(roles)} if they had "
            "finished, or --pending if they were still open."
        )
    return False


def _closures(roles: Roles) -> tuple[str, ...]:
    return roles.failure if roles.wanted else roles.success


def _closing_flag(roles: Roles) -> str:
    return "--failure" if roles.wanted else "--success"
