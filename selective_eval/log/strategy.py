"""The old strategy: whom its rule or cut-off accepts, and whether the log bears that out."""

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats, InputError
from selective_eval.log.roles import Roles
from selective_eval.tables.frames import require_filled, rows_where


def passed_by_strategy(cases: pd.DataFrame, roles: Roles) -> Bools:
    """Whether the old strategy accepts each case, before overrides. With none, all pass."""
    if roles.old_rule is not None:
        return cases[roles.old_rule].to_numpy() == 1
    if roles.old_cutoff is None:
        return np.ones(len(cases), dtype=bool)
    return old_risk(cases, roles) <= _direction(roles) * roles.old_cutoff


def barred_by_rule(cases: pd.DataFrame, roles: Roles) -> Bools:
    """The cases that a knock-out rule bars."""
    name = roles.knockout
    return cases[name].to_numpy() == 1 if name else np.zeros(len(cases), dtype=bool)


def left_to_deciders(cases: pd.DataFrame, roles: Roles) -> Bools:
    """The cases that pass the old strategy, and that no knock-out rule bars."""
    return passed_by_strategy(cases, roles) & ~barred_by_rule(cases, roles)


def old_risk(cases: pd.DataFrame, roles: Roles) -> Floats:
    """The old score, turned so that higher is riskier."""
    return _direction(roles) * cases[roles.old_score].to_numpy(float)


def require_sound_strategy(cases: pd.DataFrame, roles: Roles) -> None:
    """Refuse a declared strategy that cannot be the one behind these decisions."""
    if not roles.has_strategy:
        return
    if roles.old_cutoff is not None:
        remedy = "Fill it in, or give the strategy's decision for every case with --old-rule."
        require_filled(cases[roles.old_score], remedy)
    if roles.old_probability:
        require_probabilities(cases[roles.old_probability])
    passed, accepted = passed_by_strategy(cases, roles), cases[roles.decision].to_numpy() == 1
    strategy, remedy = _named(roles)
    if passed.all() or not passed.any():
        raise InputError(f"{strategy} accepts {'every' if passed.all() else 'no'} case. {remedy}")
    if accepted[passed].mean() <= accepted[~passed].mean():
        raise InputError(
            f"{strategy} does not fit the decisions: {accepted[passed].mean():.0%} of the cases "
            f"that it accepts were accepted, and {accepted[~passed].mean():.0%} of the others. "
            f"{remedy}"
        )
    if cases[roles.outcome][passed & accepted].nunique() < 2:
        raise InputError(f"{strategy} accepts no known failure, or no known success. {remedy}")


def _direction(roles: Roles) -> int:
    return -1 if roles.old_score in roles.higher_is_safer else 1


def _named(roles: Roles) -> tuple[str, str]:
    if roles.old_rule is not None:
        return f"The old rule {roles.old_rule!r}", "Check that 1 means accept in --old-rule."
    side, change = ("above", "drop") if _direction(roles) < 0 else ("below", "add")
    return (
        f"The old strategy, {roles.old_score!r} at {roles.old_cutoff:g} or {side},",
        f"Check --old-cutoff, or {change} --higher-is-safer {roles.old_score}.",
    )


def require_probabilities(column: pd.Series) -> None:
    """Refuse an old probability that is blank, or on another scale."""
    require_filled(column, "Fill it in, or leave out --old-probability.")
    outside = ~column.between(0, 1)
    if outside.any():
        raise InputError(
            f"The old probability {column.name!r} is {column[outside].iloc[0]:g} in "
            f"{rows_where(outside)}. Give a chance of failure between 0 and 1."
        )
