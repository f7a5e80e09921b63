"""From the user's tables to the arrays of one evaluation."""

from dataclasses import replace

import numpy as np
import pandas as pd

from selective_eval.core import LOGGED, Floats, InputError, quoted, unknown_name
from selective_eval.kernel.estimators import KernelProblem
from selective_eval.kernel.settings import KernelSettings
from selective_eval.kernel.targets import Cases
from selective_eval.ope import columns
from selective_eval.ope.baselines import with_baselines
from selective_eval.ope.blanks import Blanks
from selective_eval.ope.cases import encode_rule, own_cases
from selective_eval.ope.columns import Input
from selective_eval.ope.features import Features
from selective_eval.ope.policies import PolicyReader, PolicyTable, Target
from selective_eval.ope.repeats import id_codes
from selective_eval.ope.second_data import read_second_data
from selective_eval.ope.settings import BanditRoles
from selective_eval.ope.starting_kernels import starting_kernel
from selective_eval.ope.study import BanditStudy


def prepare(
    log: pd.DataFrame,
    target: Target,
    outcomes: pd.DataFrame | None,
    roles: BanditRoles,
    settings: KernelSettings,
    notices: list[str],
    baseline: str | None = None,
) -> BanditStudy:
    """Validate and encode the tables, in an order that does not depend on theirs."""
    log, reader = _usable_rows(log, roles, notices)
    rewards, tables = columns.varying_numbers(log, roles.reward, "log"), reader.read(target)
    of_baseline = _baseline_table(reader, tables, baseline)
    given, others = tables, [table.rows for table in (*tables, *of_baseline)]
    blanks = Blanks.of(log, others if outcomes is None else [*others, outcomes], roles, notices)
    log, roles = blanks.filled(log), blanks.roles(roles)
    outcomes = None if outcomes is None else blanks.filled(outcomes)
    tables, of_baseline = (
        [replace(own, rows=blanks.filled(own.rows)) for own in some]
        for some in (tables, of_baseline)
    )
    inputs = _describe(log, [*tables, *of_baseline], roles, settings, notices)
    points = np.column_stack([own.encode(log[own.name], "log") for own in inputs])
    propensities = _propensities(log, roles.propensity, discrete=inputs[-1].levels is not None)
    order, sample = columns.sorted_sample(np.c_[propensities, points, rewards], log, roles, "log")
    # A linear kernel depends on the origin, so ours are centred. A user's own is left alone.
    is_ours = isinstance(settings.kernel, str)
    origin = points[order].mean(axis=0) * [is_ours and own.levels is None for own in inputs]
    features = Features(inputs, points[order] - origin, origin, sample, roles.action is not None)

    logged = Cases.of(features.points, None, sample.weights, sample.clusters)
    logged = logged._replace(draws=logged.size / sample.inflation(features.points[:, -1]))
    policies = {
        own.name: own_cases(own, encode_rule(own, features, roles, notices), logged, roles, notices)
        for own in tables
    }
    rules = {own.name: encode_rule(own, features, roles, []) for own in of_baseline}
    roster, targets = with_baselines(policies, logged, rules, features)
    start, free = starting_kernel(features.points, inputs, roles, settings)
    second = None if outcomes is None else read_second_data(outcomes, features, roles, notices)
    data = features.points, rewards[order], sample, targets
    problem = KernelProblem(*data, start, free, second, settings)
    ids = {} if roles.cluster else id_codes(log.drop(columns=roles.in_log), order)
    return BanditStudy(roles, features, roster, problem, propensities[order], order, ids, given)


def _usable_rows(
    log: pd.DataFrame, roles: BanditRoles, notices: list[str]
) -> tuple[pd.DataFrame, PolicyReader]:
    numbered = log.reset_index(drop=True)
    rows = columns.complete_rows(numbered, roles.in_log, "log", roles, notices)
    rows = columns.with_weight(rows, roles.weight, "log", notices)
    rows, kept = rows.loc[:, ~rows.columns.duplicated()], rows.index.to_numpy()
    rows = rows.set_axis(log.index[kept])
    return rows, PolicyReader(rows, kept, log.index, roles, notices)


def _baseline_table(
    reader: PolicyReader, tables: list[PolicyTable], baseline: str | None
) -> list[PolicyTable]:
    """Return the named baseline, if any. A function is asked about the other policies' cases."""
    names, context = [table.name for table in tables], list(reader.roles.context)
    if baseline in (None, LOGGED):
        return []
    if baseline not in names:
        raise unknown_name("policy", baseline, (*names, LOGGED))
    own = tables[names.index(baseline)]
    others = [table.rows[context] for table in tables if set(context) <= set(table.rows)]
    if own.function is None or not context:
        return [own]
    cases = pd.concat([reader.log[context], *others])
    new = cases[~cases.duplicated().to_numpy() & (np.arange(len(cases)) >= len(reader.log))]
    if new.empty:
        return [own]
    more = reader.called(own.name, own.function, new)
    rows = pd.concat([own.rows[more.rows.columns], more.rows])
    chances = None if own.probabilities is None else np.r_[own.probabilities, more.probabilities]
    return [PolicyTable(own.name, rows, chances)]


def _describe(
    log: pd.DataFrame,
    tables: list[PolicyTable],
    roles: BanditRoles,
    settings: KernelSettings,
    notices: list[str],
) -> tuple[Input, ...]:
    def in_targets(name: str) -> list[pd.Series]:
        return [table.rows[name] for table in tables if name in table.rows.columns]

    # Only a user's own kernel refers to columns by position.
    names = sorted(roles.context) if isinstance(settings.kernel, str) else roles.context
    inputs = [
        columns.describe_context(log[name], in_targets(name), name in roles.categorical, notices)
        for name in names
    ]
    if roles.action:
        actions = log[roles.action], in_targets(roles.action)
        inputs.append(columns.describe_action(*actions, roles.action_kind, notices))
    return tuple(inputs)


def _propensities(log: pd.DataFrame, name: str | None, discrete: bool) -> Floats:
    if name is None:
        return np.ones(len(log))
    values = columns.numbers(log[name], "log")
    outside = (values <= 0) | (discrete & (values > 1))
    if outside.any():
        allowed = "probability of the logged action, in (0, 1]" if discrete else "density, above 0"
        raise InputError(
            f"Column {name!r} has {quoted(np.unique(values[outside]), 4)} in {outside.sum():,} "
            f"rows. A propensity is the logging policy's {allowed}. Correct those rows."
        )
    return values
