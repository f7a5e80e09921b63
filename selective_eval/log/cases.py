"""Validate a table against its roles, and keep account of every row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import Bools, InputError, as_tuple, quoted
from selective_eval.core.messages import valid_text
from selective_eval.log import codes
from selective_eval.log.counts import notice_of_counts, row_of_each_case
from selective_eval.log.layout import deciders_of, notice_of_shared_ids
from selective_eval.log.meanings import NEITHER, YES, Meaning, read_meanings
from selective_eval.log.money import read_exposures
from selective_eval.log.outcomes import read_outcomes, require_sound_outcomes, untimed_rows
from selective_eval.log.periods import PERIOD, read_periods
from selective_eval.log.roles import Roles
from selective_eval.log.strategy import left_to_deciders, require_sound_strategy
from selective_eval.tables import frames
from selective_eval.tables.frames import (
    as_categories,
    as_numbers,
    is_categorical,
    require_filled,
    rows_where,
)
from selective_eval.tables.reading import Reading

MAX_LEVELS = 1_000
MAX_DECIDERS = MAX_STRATA = 100_000


@dataclass
class Ledger:
    """What was read, what was left out and why, and what was interpreted.

    ``label_codes`` has the numbers behind the labels of graded scores and of the decision.
    ``read_options`` say how the table was read, and so how new cases will be.
    """

    rows_read: int
    left_out: dict[str, int] = field(default_factory=dict)
    masked_outcomes: int = 0
    notices: list[str] = field(default_factory=list)
    source: dict[str, str] = field(default_factory=dict)
    label_codes: dict[str, dict[str, float]] = field(default_factory=dict)
    read_options: dict[str, Any] = field(default_factory=dict)


def read_cases(
    table: pd.DataFrame, roles: Roles, reading: Reading
) -> tuple[pd.DataFrame, np.ndarray, Ledger]:
    """Return the cleaned columns of the usable rows, those rows' positions, and the ledger.

    In the result the decision is 1 for accepted, and the outcome 1 for failed or NaN if unknown.
    """
    rows, order = row_of_each_case(table, roles.count), reading.options.date_order
    ledger = Ledger(
        len(rows),
        notices=reading.notices,
        source=reading.source,
        label_codes=reading.label_codes | codes.known_codes(table, roles),
        read_options=reading.options.to_dict(),
    )
    if roles.count:
        ledger.notices.append(f"Read {len(table):,} rows of counts as {len(rows):,} cases.")
        table = table.iloc[rows]
    decisions = read_meanings(
        table[roles.decision],
        Meaning("--accepted", roles.accepted),
        Meaning("--refused", roles.refused),
        Meaning("--undecided", roles.undecided),
    )
    decision_codes = codes.decision_codes(table[roles.decision], decisions, roles)
    ledger.label_codes[roles.decision] = decision_codes
    kept = np.flatnonzero(decisions != NEITHER)
    _leave_out(ledger, f"no decision in {roles.decision!r}", len(table) - len(kept))
    kept = kept[_complete_rows(table.iloc[kept], roles, ledger)]
    if roles.drop_incomplete and roles.horizon is not None:
        kept = kept[_timed_rows(table.iloc[kept], decisions[kept] == YES, roles, ledger)]
    table = table.iloc[kept]
    cases = pd.DataFrame(_descriptive_columns(table, roles, ledger), index=table.index)
    ledger.notices += notice_of_shared_ids(cases, roles)
    accepted, trial = decisions[kept] == YES, marked(table, roles.trial, "trial's rows")
    cases[roles.decision] = (accepted & ~trial).astype(float)
    _require_both_decisions(cases[roles.decision])
    if roles.exposure:
        cases[roles.exposure] = read_exposures(table[roles.exposure], accepted | trial).array
    for name, values in read_outcomes(
        table, accepted | trial, roles, order, ledger.notices
    ).items():
        cases[name] = values
    _count_masked(table[roles.outcome][~accepted & ~trial], ledger)
    if roles.trial:
        cases[roles.trial] = trial.astype(float)
    if roles.trial_probability:
        chances = as_numbers(table[roles.trial_probability])
        cases[roles.trial_probability] = _trial_probabilities(chances, trial).array
    if roles.knockout:
        cases[roles.knockout] = marked(table, roles.knockout, "knocked-out rows").astype(float)
    if roles.old_rule and roles.old_rule != roles.decision:
        cases[roles.old_rule] = old_rule_of(table[roles.old_rule], decision_codes)
    require_sound_strategy(cases, roles)
    require_sound_outcomes(cases, roles)
    _require_recorded_before_decision(cases, roles)
    return cases, rows[kept], ledger


def old_rule_of(column: pd.Series, decision_codes: Mapping[str, float]) -> np.ndarray:
    """1 where the old strategy accepts, and otherwise 0."""
    require_filled(as_categories(column), "Give the old strategy's decision for every case.")
    if codes.is_in_labels(column, decision_codes):
        return codes.as_rule(column, decision_codes).to_numpy()
    rows = "rows that the old strategy accepts"
    return marked(column.to_frame(), str(column.name), rows).astype(float)


def without_unused_levels(cases: pd.DataFrame) -> pd.DataFrame:
    """Keep only the deciders and other levels that these cases have."""
    cases = cases.copy()
    for name in cases.columns[[is_categorical(column) for _, column in cases.items()]]:
        cases[name] = cases[name].cat.remove_unused_categories()
    return cases


def some_cases(cases: pd.DataFrame, rows: np.ndarray, roles: Roles) -> pd.DataFrame:
    """Take some cleaned cases, which must be able to stand as a log."""
    cases = without_unused_levels(cases[rows])
    accepted, outcome = cases[roles.decision] == 1, cases[roles.outcome]
    needed = {"accepted cases": accepted, "refused cases": ~accepted}
    for kind, present in (needed | {"failures": outcome == 1, "successes": outcome == 0}).items():
        if not present.any():
            raise InputError(f"It has no {kind} among {len(cases):,}. Merge it with another.")
    _require_recorded_before_decision(cases, roles)
    require_sound_strategy(cases, roles)
    require_sound_outcomes(cases, roles)
    return cases


def _leave_out(ledger: Ledger, reason: str, count: int) -> None:
    if count:
        ledger.left_out[reason] = int(count)
        ledger.notices.append(f"Left out {count:,} of {ledger.rows_read:,} rows: {reason}.")


def _complete_rows(table: pd.DataFrame, roles: Roles, ledger: Ledger) -> np.ndarray:
    """Find the rows with a decider, weight, period and every score, as no model can fill those."""
    scores = () if roles.unscored else roles.carried
    # No policy may accept a knocked-out case, so it needs no score.
    barred = marked(table, roles.knockout, "knocked-out rows")
    needed = [policy_numbers(table[name], roles, ledger).mask(barred, 0.0) for name in scores]
    needed += [as_numbers(table[roles.weight])] if roles.weight else []
    labels = (roles.decider, roles.decider_within, roles.cluster, roles.period)
    needed += [as_categories(table[name]) for name in labels if name]
    complete = np.ones(len(table), dtype=bool)
    for column in needed:
        missing = column.isna() & complete
        if missing.any() and not roles.drop_incomplete:
            declare = "say with --unscored what a policy does with them, " * (column.name in scores)
            raise InputError(
                f"Column {column.name!r} is missing in {rows_where(missing)}. Fill it in, {declare}"
                "or pass --drop-incomplete to leave those rows out of every figure."
            )
        _leave_out(ledger, f"{column.name!r} is missing", missing.sum())
        complete &= ~missing.to_numpy()
    if roles.weight:
        weights = frames.as_weights(table[roles.weight])
        ledger.notices += [] if roles.count else notice_of_counts(weights.dropna())
        weightless = (weights == 0).to_numpy() & complete
        _leave_out(ledger, f"the weight {roles.weight!r} is zero", weightless.sum())
        complete &= ~weightless
    return complete


def _timed_rows(table: pd.DataFrame, accepted: Bools, roles: Roles, ledger: Ledger) -> Bools:
    seen, timed = accepted | marked(table, roles.trial, "trial's rows"), np.ones(len(table), bool)
    for reason, rows in untimed_rows(
        table, seen, roles, ledger.read_options.get("date_order")
    ).items():
        _leave_out(ledger, reason, len(rows))
        timed[rows] = False
    return timed


def policy_numbers(column: pd.Series, roles: Roles, ledger: Ledger) -> pd.Series:
    """Read a column that may turn out to be a score or a rule."""
    decisions = ledger.label_codes[roles.decision]
    if not frames.holds_numbers(column) and codes.is_in_labels(column, decisions):
        return codes.as_rule(column, decisions)
    return codes.as_score(column, ledger.label_codes)


def _descriptive_columns(table: pd.DataFrame, roles: Roles, ledger: Ledger) -> dict[str, object]:
    categorical = {*roles.categorical, *roles.strata, *roles.groups, *roles.order}
    columns = {
        name: _within_level_limit(
            frames.as_feature(table[name], categorical=name in categorical, flag="--features"),
            MAX_STRATA if name in roles.strata and name not in roles.groups else MAX_LEVELS,
        )
        for name in roles.modelled
        if name != roles.old_score
    }
    graded = (name for name in roles.order if name != roles.period)
    for name in dict.fromkeys((*roles.carried, *graded, *as_tuple(roles.old_score))):
        columns.setdefault(name, policy_numbers(table[name], roles, ledger))
        if own := ledger.label_codes.get(name):
            listed = quoted(f"{label} = {code:g}" for label, code in own.items())
            ledger.notices.append(f"As a score, {name!r} counts as {listed}.")
    for name in (roles.weight, roles.old_probability):
        if name and name not in columns:
            columns[name] = as_numbers(table[name])
    if roles.decider:
        columns[roles.decider] = _within_decider_limit(deciders_of(table, roles))
    for name, column in columns.items():
        ledger.notices += frames.merged_spellings(table[name], column)
    if roles.exposure and not roles.loss_amount:
        ledger.notices.append("With no --loss-amount, a failure loses its whole exposure.")
    if roles.period:
        columns[PERIOD] = read_periods(table[roles.period], ledger.notices, ledger.label_codes)
    if roles.id and roles.id not in columns:
        columns[roles.id] = _ids(table[roles.id])
    if roles.cluster and roles.cluster not in columns:
        columns[roles.cluster] = as_categories(table[roles.cluster], merge_case=False)
    # Bare arrays, because an index with repeats cannot be aligned.
    return {name: column.array for name, column in columns.items()}


def _within_level_limit(cells: pd.Series, limit: int) -> pd.Series:
    levels = len(cells.cat.categories) if is_categorical(cells) else 0
    if levels > limit:
        raise InputError(
            f"Column {cells.name!r} has {levels:,} levels, and the limit is {limit:,}. "
            "Merge its rare levels, or leave the column out."
        )
    return cells


def _within_decider_limit(deciders: pd.Series) -> pd.Series:
    if len(deciders.cat.categories) > MAX_DECIDERS:
        raise InputError(
            f"Column {deciders.name!r} names {len(deciders.cat.categories):,} deciders, and the "
            f"limit is {MAX_DECIDERS:,}. Check that it is no case id, or group them by office."
        )
    return deciders


def marked(table: pd.DataFrame, name: str | None, rows: str) -> np.ndarray:
    """Read a column that marks some ``rows``. With no column, none is marked."""
    if name is None:
        return np.zeros(len(table), dtype=bool)
    marks = as_categories(table[name])
    keys = [frames.truth_key(label) for label in marks.cat.categories]
    if not set(keys) <= {"0", "1"}:
        raise InputError(
            f"Column {name!r} holds {quoted(marks.cat.categories)}. Mark the {rows} with 1 or yes, "
            "and the others with 0 or no."
        )
    return np.array([*(key == "1" for key in keys), False])[marks.cat.codes]


def _trial_probabilities(column: pd.Series, trial: Bools) -> pd.Series:
    """A blank is a case that could not have been drawn."""
    wrong = (column < 0) | (column > 1) | (trial & ~(column > 0))
    if wrong.any():
        raise InputError(
            f"The trial's probability {column.name!r} is {column[wrong].iloc[0]:g} in "
            f"{rows_where(wrong)}. Give each a number from 0 to 1, and above 0 if it was drawn."
        )
    return column


def _require_both_decisions(accepted: pd.Series) -> None:
    if not accepted.any():
        raise InputError(
            f"Column {accepted.name!r} has no accepted cases among {len(accepted):,} usable rows, "
            "so no outcome is known. Check the file and --accepted."
        )
    if accepted.all():
        raise InputError(
            f"Column {accepted.name!r} has no refused cases. Add them, with --refused-file if they "
            "are kept apart. To try the methods on fully labelled data, use backtest."
        )


def _count_masked(unseen: pd.Series, ledger: Ledger) -> None:
    ledger.masked_outcomes = int(as_categories(unseen).count())
    if ledger.masked_outcomes:
        ledger.notices.append(
            f"{ledger.masked_outcomes:,} refused cases have a value in {unseen.name!r}. "
            "Those values were masked and not used."
        )


def _ids(column: pd.Series) -> pd.Series:
    """Ids go back to the user, so they stay as they came, in a form that can be saved."""
    plain = column.astype(object)
    if pd.api.types.infer_dtype(plain) != "string" and plain.infer_objects().dtype.kind in "iufM":
        return plain.infer_objects()
    return plain.map(lambda cell: valid_text(str(cell)), "ignore").astype("category")


def _require_recorded_before_decision(cases: pd.DataFrame, roles: Roles) -> None:
    """Refuse a feature that only one side has, unless a rule declines the cases that lack it."""
    accepted, by_rule = cases[roles.decision].to_numpy() == 1, ~left_to_deciders(cases, roles)
    for name in roles.modelled:
        missing = cases[name].isna().to_numpy()
        if missing.all() or (roles.old_cutoff is None and np.array_equal(missing, by_rule)):
            continue
        for side, rows in (("refused", ~accepted), ("accepted", accepted)):
            if missing[rows].all():
                rule = " If a rule declines the cases that lack it, declare that with --old-rule."
                flag = "--old-score" if name == roles.old_score else "--features"
                raise InputError(
                    f"Feature {name!r} is missing for all {rows.sum():,} {side} cases. If it "
                    "was recorded after the decision, it reveals the decision. Remove it from "
                    f"{flag}.{rule if side == 'refused' else ''}"
                )
