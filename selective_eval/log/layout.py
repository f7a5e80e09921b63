"""Bring a table, as its user keeps it, to one typed column for each role."""

from dataclasses import replace

import pandas as pd
import pyarrow as pa

from selective_eval.core import as_tuple
from selective_eval.log.meanings import EVERY_OTHER, NO, Meaning, read_meanings
from selective_eval.log.roles import Roles
from selective_eval.tables.cells import is_always_missing, is_missing_among_numbers
from selective_eval.tables.frames import as_categories, select_columns, truth_key
from selective_eval.tables.in_memory import read_frame
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.reading import Reading

_BLANK = "(blank)"


def by_role(table: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, Roles, Reading]:
    """Give the roles' columns as a file's would be read, and the roles that then describe them."""
    reading = Reading.of(table)
    codes = reading.kept_as_codes(table, roles.modelled)
    roles = replace(roles, categorical=tuple(dict.fromkeys([*roles.categorical, *codes])))
    labels = {roles.decision, roles.outcome, *as_tuple(roles.proxy), *as_tuple(roles.trial)}
    names = {*roles.text_columns, *roles.time_columns, *reading.label_codes} - labels
    real = _labels_that_look_missing(roles)
    options = ReadOptions(not_missing=dict.fromkeys(sorted(labels), real) if real else {})
    table = select_columns(table, roles.columns)
    table = read_frame(table, options, reading, labels=labels, names=names)
    if roles.decision == roles.outcome:
        table, roles = _split_status(table, roles, reading.notices)
    return table, roles, reading


def deciders_of(table: pd.DataFrame, roles: Roles) -> pd.Series:
    """Name each row's decider, together with any office within which its id is unique."""
    deciders = as_categories(table[roles.decider])
    if roles.decider_within is None:
        return deciders
    offices = as_categories(select_columns(table, (roles.decider_within,)).iloc[:, 0])
    pairs = offices.astype("string").array + " / " + deciders.astype("string").array
    return as_categories(pd.Series(pairs, table.index, name=roles.decider))


def notice_of_shared_ids(cases: pd.DataFrame, roles: Roles) -> list[str]:
    """Warn of ids that occur in most strata: deciders may move, or each court may reuse the ids."""
    if roles.decider is None or roles.decider_within:
        return []
    deciders = cases[roles.decider].cat.codes
    for name in (name for name in roles.strata if name != roles.period):
        places = cases[name].cat.codes.groupby(deciders.to_numpy()).nunique()
        if (usual := int(places.median())) > max((count := cases[name].nunique()) / 2, 1):
            where = "every one" if places.min() == count else f"about {usual:,}"
            return [
                f"Each id in {roles.decider!r} is read as one person, but occurs in {where} of "
                f"the {count:,} strata of {name!r}. If each of those numbers its own deciders, "
                f"nest them with --decider-within {name!r}."
            ]
    return []


def _labels_that_look_missing(roles: Roles) -> tuple[str, ...]:
    """A label such as ``?`` is not a missing value, once it has been given a meaning."""
    named = [*roles.accepted, *roles.refused, *roles.undecided, *roles.failure, *roles.success]
    texts = pa.array([*named, *roles.pending, *roles.not_taken_up], pa.string())
    return tuple(
        texts.filter(is_always_missing(texts) | is_missing_among_numbers(texts)).to_pylist()
    )


def _split_status(
    table: pd.DataFrame, roles: Roles, notices: list[str]
) -> tuple[pd.DataFrame, Roles]:
    """Give the decision a column of its own. Whatever names an outcome was accepted."""
    status = as_categories(table[roles.outcome])
    outcomes = (*roles.failure, *roles.success, *roles.pending, *roles.not_taken_up)
    labels = set(map(truth_key, status.cat.categories))
    only_outcomes = len(labels) <= 2 or labels <= set(map(truth_key, outcomes))
    if status.hasnans and only_outcomes and not (roles.refused or roles.accepted):
        notices.append(
            f"A blank in {roles.outcome!r} was read as a refusal, as no label means refused."
        )
        status = status.cat.add_categories([_BLANK]).fillna(_BLANK)
        roles = replace(roles, refused=(_BLANK,))
    accepted = roles.accepted or ((EVERY_OTHER,) if roles.refused else outcomes)
    decisions = read_meanings(
        status,
        Meaning("--accepted", accepted),
        Meaning("--refused", roles.refused),
        Meaning("--undecided", roles.undecided),
    )
    roles = replace(roles, decision=f"{roles.outcome} (decision)", accepted=accepted)
    columns = {roles.decision: status.array, roles.outcome: status.mask(decisions == NO).array}
    return table.assign(**columns), roles
