"""Encode a policy's table as cases, and apply one policy's rule to another's cases."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from selective_eval.core import Floats, InputError, Ints, quoted
from selective_eval.kernel.pivots import distinct_rows
from selective_eval.kernel.targets import Cases
from selective_eval.ope.columns import design_of
from selective_eval.ope.features import Features
from selective_eval.ope.misread import SUM_TOLERANCE
from selective_eval.ope.policies import PolicyTable
from selective_eval.ope.settings import BanditRoles

_MOST_ROWS = 20_000_000


class Rule(NamedTuple):
    """A policy's cases, with only the contexts at the positions ``keys``."""

    cases: Cases
    keys: list[int]

    def applied_to(self, others: Cases, width: int) -> Cases | None:
        """Look up other cases' ``width`` contexts. Return None if the rule lacks some of them."""
        cases, rows = contexts_of(others, width), self.cases.rows
        matched = distinct_rows(np.vstack([cases.rows[:, self.keys], rows[:, :-1]]))[1]
        keys = pd.DataFrame({"key": matched[: len(cases.rows)]})
        rule = pd.DataFrame({"key": matched[len(cases.rows) :], "action": rows[:, -1]})
        rule = rule.assign(mass=self.cases.masses).groupby(["key", "action"], as_index=False).sum()
        rule["mass"] /= rule.groupby("key")["mass"].transform("sum")
        options = keys["key"].map(rule["key"].value_counts())
        if options.isna().any():
            return None
        if options.sum() > _MOST_ROWS:
            raise InputError(
                f"Listing every action in every context needs {options.sum():,} rows. Give the "
                "context columns in the target, with one drawn action for each case."
            )
        joined = keys.reset_index(names="case").merge(rule, on="key")
        return with_actions(
            cases, *(joined[name].to_numpy() for name in ("case", "action", "mass"))
        )


def contexts_of(cases: Cases, width: int) -> Cases:
    """Merge the rows that have the same context and cluster, and leave out their actions."""
    contexts, clusters = cases.rows[:, :width], cases.clusters
    merged, places = distinct_rows(contexts if clusters is None else np.c_[contexts, clusters])
    clusters = None if clusters is None else merged[:, -1].astype(int)
    masses = np.bincount(places, cases.masses).astype(float)
    return Cases(merged[:, :width], masses, cases.size, np.inf, clusters)


def with_actions(contexts: Cases, which: Ints, actions: Floats, chances: Floats | float) -> Cases:
    """Give the contexts at the positions ``which`` these actions, with these probabilities."""
    return contexts.taken(which)._replace(
        rows=np.c_[contexts.rows[which], actions],
        masses=contexts.masses[which] * chances,
    )


def encode_rule(
    table: PolicyTable, features: Features, roles: BanditRoles, notices: list[str]
) -> Rule:
    """Encode the columns that a policy's table has."""
    inputs = features.inputs
    given = [position for position, own in enumerate(inputs) if own.name in table.rows.columns]
    rows = np.column_stack(
        [inputs[at].encode(table.rows[inputs[at].name], "target") for at in given]
    )
    rows -= features.origin[given]
    keys, chances = [at for at in given if at < len(roles.context)], table.probabilities
    if chances is not None:
        chances = _normalised_probabilities(
            table, distinct_rows(rows[:, : len(keys)])[1], chances, notices
        )
    cases = Cases.of(rows, chances, *design_of(table.rows, roles, "target"))
    return Rule(cases.taken(np.flatnonzero(cases.masses)), keys)


def own_cases(
    table: PolicyTable, rule: Rule, logged: Cases, roles: BanditRoles, notices: list[str]
) -> Cases:
    """Return the cases on which a policy is valued: its own rows, or the log's."""
    width = len(roles.context)
    if roles.logged_contexts or len(rule.keys) < width or not width:
        if width:
            notices.append(f"The policy {table.name!r} was applied to the logged contexts.")
    elif lacking := [name for name in roles.design if name not in table.rows.columns]:
        has_weights = roles.weight in table.rows.columns
        if has_weights or not (rows := _same_rows(table.name, rule, logged, roles)).any():
            notices.append(
                f"The rows of {table.name!r} have no {quoted(lacking)}, and were taken as they "
                "are, without copying it from the log."
            )
            return rule.cases
        logged = logged.taken(np.flatnonzero(rows))
        logged = Cases.of(logged.rows, None, logged.masses, logged.clusters)
        if roles.action is None:
            return logged
    else:
        return rule.cases
    if (found := rule.applied_to(logged, width)) is None:
        raise InputError(
            f"The policy {table.name!r} gives no action for some logged contexts. Add those to "
            "it, or leave out --logged-contexts."
        )
    return found


def _same_rows(name: str, rule: Rule, logged: Cases, roles: BanditRoles) -> np.ndarray:
    """Mark the logged rows that are a policy's cases, if each context is as frequent in both."""
    width, count = len(roles.context), len(logged.rows)
    places = distinct_rows(np.vstack([logged.rows[:, :width], rule.cases.rows[:, :width]]))[1]
    in_log = np.bincount(places[:count], minlength=places.max() + 1)
    own = np.bincount(places[count:], rule.cases.masses, len(in_log)).round()
    share = own[own == in_log].sum() / own.sum()
    if 0.5 < share < 1 and roles.weight:
        raise InputError(
            f"{share:.0%} of the cases of {name!r} are logged rows, so their weights are unclear. "
            f"Give the target a column {roles.weight!r} too."
        )
    return (own > 0)[places[:count]] & (share == 1)


def _normalised_probabilities(
    table: PolicyTable, contexts: np.ndarray, masses: Floats, notices: list
) -> Floats:
    """Check that each context's probabilities sum to 1 for every case that has it."""
    totals = np.bincount(contexts, masses)
    cases = np.maximum(np.round(totals), 1.0)
    errors = np.abs(totals / cases - 1)
    if errors.max() > SUM_TOLERANCE:
        first = table.rows.iloc[int(np.argmax(contexts == errors.argmax())), :-1]
        where = ", ".join(f"{name}={value}" for name, value in first.items()) or "every context"
        raise InputError(
            f"The probabilities of policy {table.name!r} sum to {totals[errors.argmax()]:.4g} for "
            f"{where}. List each case's actions with probabilities that sum to 1."
        )
    if errors.max() > 1e-3:
        notices.append(f"The probabilities of {table.name!r} were rescaled to sum to 1.")
    return masses * (cases / totals)[contexts]
