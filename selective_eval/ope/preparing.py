"""From the user's tables to the arrays of one evaluation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from selective_eval.core import LOGGED, Bools, Floats, InputError, Ints, quoted, unknown_name
from selective_eval.kernel import kernels
from selective_eval.kernel.estimators import KernelProblem, SecondData
from selective_eval.kernel.kernels import Kernel
from selective_eval.kernel.sample import FOLDS, Sample
from selective_eval.kernel.settings import KernelSettings
from selective_eval.kernel.support import robust_spread
from selective_eval.kernel.targets import Cases
from selective_eval.ope import columns
from selective_eval.ope.baselines import with_baselines
from selective_eval.ope.cases import encode_rule, own_cases
from selective_eval.ope.columns import Input
from selective_eval.ope.features import Features
from selective_eval.ope.policies import PolicyReader, PolicyTable, Target
from selective_eval.ope.repeats import id_like
from selective_eval.ope.settings import BanditRoles
from selective_eval.ope.study import BanditStudy

_FAMILIES = {"rbf": kernels.RBF, "matern": kernels.Matern, "linear": kernels.Linear}
_FEWEST_ROWS = 5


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
    rewards, tables = _varying(log, roles.reward, "log"), reader.read(target)
    of_baseline = _baseline_table(reader, tables, baseline)
    inputs = _describe(log, [*tables, *of_baseline], roles, settings, notices)
    points = np.column_stack([own.encode(log[own.name], "log") for own in inputs])
    propensities = _propensities(log, roles.propensity, discrete=inputs[-1].levels is not None)
    order, sample = _sorted(np.c_[propensities, points, rewards], log, roles, "log")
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
    start, free = _starting_kernel(features.points, inputs, roles, settings)
    second = None if outcomes is None else _second(outcomes, features, roles, notices)
    data = features.points, rewards[order], sample, targets
    problem = KernelProblem(*data, start, free, second, settings)
    unused = id_like(log.columns.difference(roles.in_log)) if roles.cluster is None else []
    ids = {name: columns.label_codes(log[name])[order] for name in unused}
    return BanditStudy(roles, features, roster, problem, propensities[order], order, ids)


def _usable_rows(
    log: pd.DataFrame, roles: BanditRoles, notices: list[str]
) -> tuple[pd.DataFrame, PolicyReader]:
    numbered = log.reset_index(drop=True) if isinstance(log, pd.DataFrame) else log
    rows = columns.complete_rows(numbered, roles.in_log, "log", roles.drop_incomplete, notices)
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
    others = [t.rows[context] for t in tables if not t.function and set(context) <= set(t.rows)]
    if own.function is None or not others or not context:
        return [own]
    cases = pd.concat([reader.log[context], *others]).drop_duplicates().reset_index(drop=True)
    return [reader.called(own.name, own.function, cases)]


def _sorted(
    values: Floats, frame: pd.DataFrame, roles: BanditRoles, table: str
) -> tuple[Ints, Sample]:
    """Put rows in an order of their own, and say how they were sampled. The response is last."""
    weights, clusters = columns.design_of(frame, roles, table)
    order = np.lexsort((*([] if clusters is None else [clusters]), weights, *values.T))
    if clusters is not None:
        clusters = pd.factorize(clusters[order])[0]
        if clusters.max() < FOLDS - 1:
            raise InputError(
                f"The cluster {roles.cluster!r} has {clusters.max() + 1} values in the {table}, "
                f"and at least {FOLDS} are needed. Give the column that names each person or group."
            )
    return order, Sample.of(weights[order], clusters, values[order, -1])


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


def _varying(frame: pd.DataFrame, names: Sequence[str], table: str) -> Floats:
    if len(frame) < _FEWEST_ROWS:
        raise InputError(f"The {table} has {len(frame)} rows. At least {_FEWEST_ROWS} are needed.")
    values = np.column_stack([columns.numbers(frame[name], table) for name in names])
    for name, column in zip(names, values.T, strict=True):
        if not np.ptp(column):
            raise InputError(
                f"Column {name!r} of the {table} is always {column[0]:g}, so nothing can be learnt "
                "from it. Check that it is the right column."
            )
    return values


def _second(
    outcomes: pd.DataFrame, features: Features, roles: BanditRoles, notices: list[str]
) -> SecondData:
    """Read the rewards and the outcome, and any of the log's contexts, weights and clusters."""
    names, table = [*roles.reward, str(roles.outcome)], "second data set"
    has = set(map(str, getattr(outcomes, "columns", ()))) - {roles.outcome}
    places = [at for at in range(features.context_columns) if features.inputs[at].name in has]
    inputs, design = [features.inputs[at] for at in places], [n for n in roles.design if n in has]
    read = list(dict.fromkeys([*names, *(own.name for own in inputs), *design]))
    frame = columns.complete_rows(outcomes, read, table, roles.drop_incomplete, notices)[read]
    frame = columns.with_weight(frame, roles.weight, table, notices)
    contexts = np.reshape(
        [own.encode(frame[own.name], table) for own in inputs], (-1, len(frame))
    ).T
    values = np.c_[contexts - features.origin[places], _varying(frame, names, table)]
    order, sample = _sorted(values, frame, roles, table)
    contexts, rewards, outcome = np.split(values[order], [len(places), -1], axis=1)
    kernel = None
    if inputs:
        notices.append(
            f"The link to {roles.outcome!r} also uses {quoted(own.name for own in inputs)}."
        )
        kernel = _context_kernel(features.points[:, places], inputs, len(roles.reward))
    return SecondData(rewards, outcome, sample, contexts, places, kernel)


def _context_kernel(points: Floats, inputs: Sequence[Input], first: int) -> Kernel:
    """The link's kernel on contexts whose columns start at ``first``. They may well not matter."""
    numeric = [at for at, own in enumerate(inputs) if own.levels is None]
    parts: list[Kernel] = [
        kernels.Delta(0.8, [first + at]) for at, own in enumerate(inputs) if own.levels
    ]
    if numeric:
        lengths = [3 * robust_spread(points[:, at]) * len(numeric) ** 0.5 for at in numeric]
        parts.append(kernels.RBF(lengths, [first + at for at in numeric]))
    return kernels.Product(tuple(parts))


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


def _starting_kernel(
    points: Floats, inputs: Sequence[Input], roles: BanditRoles, settings: KernelSettings
) -> tuple[Kernel, Bools]:
    """Multiply a kernel on the numbers by one for each category. Also say what is to be tuned."""
    numeric = {own.name: position for position, own in enumerate(inputs) if own.levels is None}
    _require_applicable(settings, list(numeric), roles.action)
    if isinstance(settings.kernel, Kernel):
        return settings.kernel, np.zeros(len(kernels.parameters_of(settings.kernel)), bool)
    parts: list[Kernel] = []
    free: list[bool] = []
    if numeric:
        spreads = [robust_spread(column) * len(numeric) ** 0.5 for column in points.T]
        lengths = [settings.lengthscales.get(name, spreads[at]) for name, at in numeric.items()]
        smooth = _FAMILIES[settings.kernel](lengths, list(numeric.values()))
        free += [name not in settings.lengthscales for name in numeric]
        # Without an intercept, a linear kernel would make all actions equal at the mean context.
        parts.append(smooth + 1.0 if settings.kernel == "linear" else smooth)
        free += [False] if settings.kernel == "linear" else []
    for position, own in enumerate(inputs):
        if own.levels is not None:
            given = settings.action_correlation if own.name == roles.action else None
            usual = 0.5 if own.name == roles.action else 0.8
            parts.append(kernels.Delta(usual if given is None else given, [position]))
            free.append(given is None)
    kernel: Kernel = kernels.Product(tuple(parts))
    if roles.action and inputs[-1].levels and settings.action_correlation is None:
        kernel += kernels.Popularity.of(points[:, -1], len(inputs[-1].levels))
    return kernel, np.array(free)


def _require_applicable(settings: KernelSettings, numeric: list[str], action: str | None) -> None:
    pooling = settings.action_correlation is not None
    if isinstance(settings.kernel, Kernel) and (settings.lengthscales or pooling):
        raise InputError("A Kernel holds its own lengthscales and correlations. Set them in it.")
    if pooling and (action is None or action in numeric):
        raise InputError("--action-correlation needs discrete actions. Leave it out.")
    for name in settings.lengthscales:
        if name not in numeric:
            raise InputError(f"--lengthscale: {unknown_name('numeric input', name, numeric)}")
