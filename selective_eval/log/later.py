"""Read a later file of decisions and outcomes, to compare with a fit's forecast."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats, InputError, notify, quoted
from selective_eval.log.cases import marked
from selective_eval.log.decision_log import DecisionLog, with_cases
from selective_eval.log.follow_up import AGE
from selective_eval.log.layout import by_role
from selective_eval.log.meanings import EVERY_OTHER, NEITHER, NO, YES
from selective_eval.log.new_cases import NewCases, described_columns, new_cases, read_as_the_log
from selective_eval.log.outcomes import NOT_TAKEN_UP, read_outcomes
from selective_eval.log.periods import VINTAGE, read_periods
from selective_eval.log.roles import FILE_OF_ORIGIN, Roles
from selective_eval.log.shifts import with_usual_values
from selective_eval.tables.frames import (
    as_categories,
    as_dates,
    as_weights,
    require_filled,
    select_columns,
    truth_key,
)
from selective_eval.tables.in_memory import as_pandas

_LABELS = "failure", "success", "pending", "not_taken_up"
_TIMES = "horizon", "duration", "start", "end", "as_of", "wanted"
_MOST_REPEATED = 0.02


@dataclass(frozen=True, eq=False)
class Later:
    """Later cases, of which ``log`` has the models' columns, the decision and the outcome so far.

    Attributes
    ----------
    began
        The accepted cases that were taken up.
    vintage
        Each case's label, if the file has start dates or periods.
    """

    log: DecisionLog
    new: NewCases
    weights: Floats
    began: Bools
    vintage: pd.Series | None
    as_of: str | None


def decision_column(log: DecisionLog) -> str:
    """The name of the column in which a later file must give its decisions."""
    roles = log.roles
    return roles.outcome if roles.decision == f"{roles.outcome} (decision)" else roles.decision


def decisions_in(log: DecisionLog, table: pd.DataFrame) -> np.ndarray:
    """Read a later table's decisions with the log's labels, as ``YES``, ``NO`` or ``NEITHER``."""
    codes, name = log.ledger.label_codes[log.roles.decision], decision_column(log)
    column = as_categories(select_columns(table, (name,))[name])
    if name != log.roles.decision and "(blank)" in codes:
        column = column.astype(object).fillna("(blank)")
    roles, found = log.roles, set(map(truth_key, as_categories(column).cat.categories))
    named = {YES: roles.accepted, NO: roles.refused, NEITHER: roles.undecided}
    meaning = {truth_key(label): code for code, labels in named.items() for label in labels}
    meaning |= {truth_key(label): YES if code else NO for label, code in codes.items()}
    if EVERY_OTHER not in meaning and (strange := sorted(found - meaning.keys())):
        raise InputError(
            f"Column {name!r} holds {quoted(strange)}, and the log's decisions were "
            f"{quoted(codes)}. Use those labels."
        )
    cells = as_categories(column).cat
    by_label = [meaning.get(truth_key(x), meaning.get(EVERY_OTHER)) for x in cells.categories]
    return np.array([*by_label, NEITHER])[cells.codes]


def outcome_columns(log: DecisionLog) -> tuple[str, ...]:
    """The columns that give a later case's decision, outcome, times and weight."""
    own = log.roles
    names = decision_column(log), own.outcome, own.duration, own.start, own.end, own.weight
    return tuple(name for name in dict.fromkeys(names) if name and name != FILE_OF_ORIGIN)


def later_cases(log: DecisionLog, table: Any, as_of: str | None) -> Later:
    """Read them as the log's were read, though they may be too young or too few to fit."""
    table = read_as_the_log(log, as_pandas(table), outcome_columns(log))
    select_columns(table, outcome_columns(log))  # An error, if one is lacking.
    decisions = _decisions(log, table)
    notify(
        f"Left out {(decisions == NEITHER).sum():,} rows with no decision.", NEITHER in decisions
    )
    table, accepted = table[decisions != NEITHER], decisions[decisions != NEITHER] == YES
    new, notices = new_cases(log, table), list[str]()
    cases = with_usual_values(log, new)
    _refuse_repeats(log, new)
    roles = _outcome_roles(log, table, as_of)
    # The trial's cases have outcomes, but were not accepted by the strategy that is monitored.
    accepted &= ~marked(
        table, log.roles.trial if log.roles.trial in table else None, "trial's rows"
    )
    typed = by_role(table.assign(**{roles.decision: 1 * accepted}), roles)[0]
    order = log.ledger.read_options.get("date_order")
    known = read_outcomes(typed, accepted, roles, order, notices, to_learn_from=False)
    vintage = _vintage(log, table, known.pop(VINTAGE, None), notices)
    for notice in notices:
        notify(notice)
    began = accepted & (np.asarray(known.pop(NOT_TAKEN_UP, 0)) != 1)
    weights = np.ones(len(table))
    if log.roles.weight:
        given = as_weights(table[log.roles.weight])
        require_filled(given, "Give each row its weight, or remove the row.")
        weights = given.to_numpy()
    columns = {AGE: np.nan, **known, log.roles.decision: 1.0 * accepted}
    return Later(
        with_cases(log, cases.assign(**columns)), new, weights, began, vintage, roles.as_of
    )


def _decisions(log: DecisionLog, table: pd.DataFrame) -> np.ndarray:
    if log.roles.decision == FILE_OF_ORIGIN and FILE_OF_ORIGIN not in table:
        notify("The log's refused cases had a file of their own, so these count as accepted.")
        return np.full(len(table), YES)
    return decisions_in(log, table)


def _outcome_roles(log: DecisionLog, table: pd.DataFrame, as_of: str | None) -> Roles:
    own = {name: getattr(log.roles, name) for name in (*_LABELS, *_TIMES)}
    roles = Roles("(accepted)", log.roles.outcome, **own)
    if as_of and not (roles.start and roles.end):
        raise InputError("--as-of needs a log with --start and --end. Leave it out.")
    if roles.as_of and not as_of:
        order = log.ledger.read_options.get("date_order")
        dates = pd.concat([as_dates(table[name], order, []) for name in (roles.start, roles.end)])
        if dates.isna().all():
            raise InputError(f"Column {roles.start!r} has no date. Give each accepted case one.")
        as_of = dates.max().date().isoformat()
        notify(
            f"Outcomes are taken to be known up to {as_of}, "
            "the file's last date. To change that, give --as-of."
        )
    return replace(roles, as_of=as_of)


def _vintage(
    log: DecisionLog, table: pd.DataFrame, starts: Any, notices: list[str]
) -> pd.Series | None:
    if starts is not None:
        return pd.Series(starts)
    if log.roles.period not in table:
        return None
    return read_periods(table[log.roles.period], notices, {}).reset_index(drop=True)


def _refuse_repeats(log: DecisionLog, new: NewCases) -> None:
    """Refuse a file that repeats cases of the log.

    By chance, new cases match the log's about as often as the log's match each other (Good 1953).
    """
    names = list(described_columns(log))
    keys = [_hashes(cases[names]) for cases in (log.cases, new.cases)]
    has_ids = (name := log.roles.id) in new.table
    if has_ids:
        ids = (_hashes(own[[name]].astype(str)) for own in (log.cases, new.table))
        keys = [first ^ second for first, second in zip(keys, ids, strict=True)]
    usual, repeated = pd.Series(keys[0]).duplicated(keep=False).mean(), np.isin(keys[1], keys[0])
    error = np.sqrt(usual * (1 - usual) * (2 / len(log) + 1 / len(repeated)))
    # With no id, a few applicants can be alike in every column.
    if repeated.mean() > usual + 4 * error + _MOST_REPEATED * (not has_ids):
        raise InputError(
            f"{repeated.sum():,} of these {len(repeated):,} rows repeat cases of the fitted log, "
            f"such as data row {repeated.argmax() + 1}. A fit cannot be tested on its own cases. "
            "Give only those that were decided later."
        )


def _hashes(table: pd.DataFrame) -> np.ndarray:
    """Seven digits of each number survive any trip through a file."""
    short = table.astype(dict.fromkeys(table.select_dtypes("float").columns, np.float32))
    if short.columns.empty:
        return np.zeros(len(table), np.uint64)
    return pd.util.hash_pandas_object(short, index=False).to_numpy()
