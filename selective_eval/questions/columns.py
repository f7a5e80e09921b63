"""Read the gain, loss and group columns, and test whether they add information to the models."""

from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import Floats, InputError, require_between
from selective_eval.log.decision_log import DecisionLog, user_table
from selective_eval.log.derived import with_columns
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.roles import Roles
from selective_eval.policy.information import INFORMATION_ALARM_RATE, information_p_value
from selective_eval.questions.profit import Stakes
from selective_eval.tables.frames import as_categories, as_numbers, is_categorical, rows_where
from selective_eval.tables.in_memory import from_foreign, is_column

_MOST_GROUP_LEVELS = 30


def read_amount(log: DecisionLog, role: str, given: Any) -> Floats:
    """Read a gain or a loss: a number, a column's name or a Series."""
    if not (isinstance(given, str) or is_column(given)):
        return np.full(len(log), require_between(f"--{role}", given, 0, np.inf))
    column = as_numbers(_column(log, role, given))
    if column.isna().any():
        raise InputError(
            f"The {role} {column.name!r} is missing in {rows_where(column.isna())}. Fill it in for "
            "every case, refused ones too, with what was known before the decision."
        )
    if column.mean() <= 0:
        raise InputError(
            f"The {role} {column.name!r} averages {column.mean():g}. Give it as a positive amount."
        )
    return column.to_numpy()


def read_stakes(log: DecisionLog, known: KnownOutcomes, gain: Any, loss: Any) -> Stakes:
    """Read both amounts. One that predicts outcomes beyond the model's terms biases the profit."""
    require_both_stakes(log.roles, gain, loss)
    given = {"gain": gain, "loss": loss}
    amounts = {role: read_amount(log, role, x) for role, x in given.items() if x is not None}
    notes = [
        f"No range is given: the {role} carries information that the models lacked. Evaluate "
        f"again with its column as --{role}, unless it was set after the outcome."
        for role, values in amounts.items()
        if np.ptp(values) and _adds_information(log, known, [values])
    ]
    return Stakes(amounts["gain"], amounts.get("loss"), " ".join(notes))


def require_both_stakes(roles: Roles, gain: Any, loss: Any) -> None:
    """The loss is either given, or learnt from the exposures."""
    if gain is None or (loss is None and roles.exposure is None):
        raise InputError(
            "Profit needs both --gain and --loss, each a number or a column. To learn the loss, "
            "give --exposure and --loss-amount in its place."
        )
    if loss is not None and roles.loss_amount:
        raise InputError(f"The loss is learnt from {roles.loss_amount!r}. Leave out --loss.")


def with_amounts_kept(log: DecisionLog, gain: Any, loss: Any) -> DecisionLog:
    """Check the gain and the loss before any sampling, and keep their columns with the log."""
    if gain is not None or loss is not None:
        require_both_stakes(log.roles, gain, loss)
    given = {"gain": gain, "loss": loss}
    amounts = {c: read_amount(log, role, c) for role, c in given.items() if isinstance(c, str)}
    absent = {name: values for name, values in amounts.items() if name not in log.cases}
    return with_columns(log, absent, as_terms=False)


def read_group(log: DecisionLog, known: KnownOutcomes, given: Any) -> tuple[pd.Series, str]:
    """Read a column of groups, with a note if it carries information that the models lack."""
    if not (isinstance(given, str) or is_column(given)):
        raise InputError(f"A group is a column's name or a Series, not {type(given).__name__}.")
    if isinstance(given, str) and given in log.roles.modelled and is_categorical(log.cases[given]):
        return log.cases[given], ""
    column = as_categories(_column(log, "group", given))
    levels = np.unique(column.cat.codes)
    if len(levels) > _MOST_GROUP_LEVELS:
        raise InputError(
            f"The group {column.name!r} has {len(levels):,} values, and the limit is "
            f"{_MOST_GROUP_LEVELS}. Merge them into bands, or refit with it in --group."
        )
    tested = levels[1:] if len(levels) <= 2 else levels
    if not _adds_information(log, known, [(column.cat.codes == k).to_numpy(float) for k in tested]):
        return column, ""
    return column, (
        f"No range is given: the group {column.name!r} carries information that the models "
        "lacked. Evaluate again with it in --group."
    )


def _column(log: DecisionLog, role: str, given: str | pd.Series) -> pd.Series:
    if not isinstance(given, str):
        name = from_foreign(given).name
        return user_table(log).aligned(given, role if name is None else str(name))
    if given in (log.roles.decision, *log.roles.hindsight):
        raise InputError(f"{given!r} is the decision or the outcome, so it cannot be the {role}.")
    return user_table(log).column(given)


def _adds_information(log: DecisionLog, known: KnownOutcomes, columns: list[Floats]) -> bool:
    p_values = (information_p_value(log, known, values) for values in columns)
    return any(p_value * len(columns) < INFORMATION_ALARM_RATE for p_value in p_values)
