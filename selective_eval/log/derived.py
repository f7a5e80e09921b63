"""What several parts of the package work out from a log: its terms, a shuffle, and other logs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats, Ints, once_per_argument
from selective_eval.log.cases import some_cases
from selective_eval.log.decision_log import (
    DecisionLog,
    Status,
    assemble_log,
    numbers_in,
    user_table,
    with_cases,
)
from selective_eval.log.design import Design
from selective_eval.log.encoding import Encoding
from selective_eval.log.entry import UNFOLLOWED
from selective_eval.log.strategy import barred_by_rule
from selective_eval.tables.frames import is_categorical

# The roles under which a model cannot tell the deciders apart.
POOLED = {"decider": None, "decider_within": None, "random_assignment": False}


def deciders_rate(log: DecisionLog) -> float:
    """The share of cases that the deciders accepted."""
    return float(np.average(log.accepted, weights=log.weights))


def refused_by_choice(log: DecisionLog) -> Bools:
    """The cases that no rule refused, but a decider did. A trial may have tried some since."""
    return log.passed & ~log.accepted


def unfollowed(log: DecisionLog) -> Bools:
    """The accepted cases that came under observation after their start."""
    return numbers_in(log, UNFOLLOWED) == 1


def pending_untimed(log: DecisionLog) -> Bools:
    """The cases that began and were watched, but have neither an outcome nor an age."""
    return (log.status == Status.OPEN) & ~log.censored & ~unfollowed(log)


def knocked_out(log: DecisionLog) -> Bools:
    """The cases that no policy may accept."""
    return barred_by_rule(log.cases, log.roles)


def exposures(log: DecisionLog) -> Floats:
    """Each case's amount at stake."""
    return log.cases[log.roles.exposure].to_numpy(float)


@once_per_argument
def full_design(log: DecisionLog) -> Design:
    """Every case's terms, splines included."""
    return log.encoding.apply(log.cases)


@once_per_argument
def linear_design(log: DecisionLog) -> Design:
    """Every case's terms, without splines."""
    return log.encoding.apply(log.cases, splines=False)


def design_of_all(log: DecisionLog, *, splines: bool) -> Design:
    """Every case's terms, with or without splines."""
    return full_design(log) if splines else linear_design(log)


def design_of_rows(log: DecisionLog, rows: Ints, *, splines: bool, dtype: type = float) -> Design:
    """Encode only some cases, which spares a large log its whole design."""
    cases = log.cases[list(log.encoding.columns)].iloc[rows]
    return log.encoding.apply(cases, splines=splines, dtype=dtype)


@once_per_argument
def case_fingerprints(log: DecisionLog) -> np.ndarray:
    """Hash each case's ranks, which a change of units leaves alone, and not its decider's name."""
    cases, roles = log.cases, log.roles
    modelled = {roles.decision, roles.outcome, *roles.modelled}
    # Other columns go in the low bits, where they only break ties.
    names = {roles.decider, roles.id, roles.cluster}
    others = {roles.decision, *cases.columns} - names - set(roles.modelled)
    high, low = _hash_of_ranks(cases, modelled), _hash_of_ranks(cases, others)
    return high << np.uint64(24) | low >> np.uint64(40)


@once_per_argument
def shuffled_positions(log: DecisionLog) -> Ints:
    """Give each case its place in a fixed shuffle that ignores row order, names and units."""
    fingerprints = case_fingerprints(log)
    by_caseload = np.zeros(log.decider.max() + 1, dtype=np.uint64)
    np.add.at(by_caseload, log.decider, fingerprints)
    order = np.lexsort((by_caseload[log.decider], fingerprints))
    positions = np.empty(len(order), dtype=np.int64)
    # Identical cases sort together, so folds taken in sorted order would be balanced by outcome.
    positions[order] = np.random.default_rng(0).permutation(len(order))
    return positions


def fixed_sample(log: DecisionLog, most: int = 20_000) -> Ints:
    """The positions of some cases, in an order that ignores the rows' own."""
    return np.argsort(shuffled_positions(log))[:most]


def some_of(log: DecisionLog, rows: Bools, most: int) -> DecisionLog:
    """A :func:`fixed_sample` of some ``rows``."""
    order = fixed_sample(log, len(log))
    return with_cases(log, log.cases.iloc[order[rows[order]][:most]])


def with_columns(log: DecisionLog, columns: Mapping[str, Floats], *, as_terms: bool) -> DecisionLog:
    """Keep further numbers with the cases. ``as_terms`` lets them enter both equations, by rank."""
    if not columns:
        return log
    cases = log.cases.assign(**columns)
    encoding = Encoding.learn(cases, log.roles, tuple(columns)) if as_terms else log.encoding
    return assemble_log(log.roles, cases, log.ledger, encoding, user_table(log))


def with_encoding(log: DecisionLog, encoding: Encoding) -> DecisionLog:
    """The same cases, under other terms."""
    return assemble_log(log.roles, log.cases, log.ledger, encoding, user_table(log))


def with_roles(log: DecisionLog, **changes: Any) -> DecisionLog:
    """The same cases and terms, under roles that need no other column."""
    roles = replace(log.roles, **changes)
    return assemble_log(roles, log.cases, log.ledger, log.encoding, user_table(log))


def part_of_log(log: DecisionLog, rows: Bools, description: str) -> DecisionLog:
    """Keep some cases, without the user's other columns, as a log of their own."""
    cases = some_cases(log.cases, rows, log.roles)
    notices = [f"These are the {len(cases):,} of {len(log):,} cases where {description}."]
    notices += [f"In the whole log: {notice}" for notice in log.ledger.notices]
    ledger = replace(
        log.ledger, rows_read=len(cases), left_out={}, masked_outcomes=0, notices=notices
    )
    return assemble_log(log.roles, cases, ledger, Encoding.learn(cases, log.roles))


def _hash_of_ranks(cases: pd.DataFrame, names: set[str]) -> np.ndarray:
    ranks = {
        name: cases[name].cat.codes.to_numpy(np.int64)
        if is_categorical(cases[name])
        else pd.factorize(cases[name].to_numpy(), sort=True)[0]
        for name in sorted(names)
    }
    return pd.util.hash_pandas_object(pd.DataFrame(ranks), index=False).to_numpy()
