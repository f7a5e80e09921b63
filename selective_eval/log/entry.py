"""Find the cases that came under observation late, as in an extract that lacks early failures.

Such a case is in the log only because it lasted until then, so its outcome biases the bad rate.
"""

import numpy as np
import pandas as pd

from selective_eval.core import Bools, InputError
from selective_eval.log.follow_up import share_of_horizon
from selective_eval.log.roles import Roles

# The column that marks the accepted cases whose lack of an outcome says nothing of their risk.
UNFOLLOWED = "(unfollowed)"
# The extract is taken to be truncated if the older cases were expected to have this many failures
# before the first recorded one, and have at least so many after it.
_MISSING_FAILURES, _FEWEST_AFTER = 12, 5


def late_entrants(
    rows: pd.DataFrame, failed: Bools, age: pd.Series, roles: Roles, notices: list[str]
) -> Bools:
    """Mark the cases that ``--entry`` shows were late, or else that predate a truncation."""
    if roles.entry:
        late = (rows[roles.entry] > (0 if roles.duration else rows[roles.start])).to_numpy()
    elif roles.end and (first := _truncation_date(rows, failed, age, roles)):
        late = (rows[roles.start] < first).to_numpy()
        notices.append(f"The {roles.event}s in {roles.end!r} begin abruptly on {first.date()}.")
    else:
        return np.zeros(len(rows), dtype=bool)
    if not age[~late].max() >= 1:
        raise InputError(
            f"{late.sum():,} cases began before the log would have shown their {roles.event}s, and "
            "none of the others has reached the horizon. Give a shorter --horizon, or an extract "
            f"with the early {roles.event}s. If none is missing, give the start as --entry."
        )
    return late


def _truncation_date(
    rows: pd.DataFrame, failed: Bools, age: pd.Series, roles: Roles
) -> pd.Timestamp | None:
    """The first failure's date, if older cases fail far too rarely before it, but not after it.

    In good years failures are few, but do not then jump to their full rate on one day.
    """
    start, first = rows[roles.start], rows[roles.end][failed].min()
    older, newer = ((x & age.notna()).to_numpy() for x in (start < first, start >= first))
    at_first = share_of_horizon(start, pd.Series(first, start.index), str(roles.horizon))
    ages, times = age.to_numpy(), np.sort(age.to_numpy()[newer & failed])
    at_risk = newer.sum() - np.searchsorted(np.sort(ages[newer]), times)
    hazard = np.append(0, np.cumsum(1 / at_risk))  # Nelson-Aalen, among the newer cases
    before, in_all = (
        hazard[np.searchsorted(times, until[older], "right")].sum()
        for until in (np.minimum(ages, at_first.to_numpy()), ages)
    )
    resumes = failed[older].sum() >= max((in_all - before) / 2, _FEWEST_AFTER)
    return first if before >= _MISSING_FAILURES and resumes else None
