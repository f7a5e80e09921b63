"""From the user's tables to the arrays of one evaluation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats, InputError, quoted, unknown_name
from selective_eval.kernel import kernels
from selective_eval.kernel.estimators import KernelProblem
from selective_eval.kernel.kernels import Kernel
from selective_eval.kernel.settings import KernelSettings
from selective_eval.kernel.support import robust_spread
from selective_eval.kernel.targets import Targets
from selective_eval.kernel.weighting import importance_ratios
from selective_eval.ope import columns
from selective_eval.ope.columns import Input
from selective_eval.ope.policies import PolicyReader, PolicyTable, Target, encode_policy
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
) -> BanditStudy:
    """Validate and encode the tables, in an order that does not depend on theirs."""
    log = columns.complete_rows(log, roles.in_log, "log", roles.drop_incomplete, notices)
    rewards = _varying(log, roles.reward, "log")
    options = roles.logged_contexts, roles.drop_incomplete, notices
    tables = PolicyReader(log, roles.context, roles.action, *options).read(target)
    inputs = _describe(log, tables, roles, settings, notices)
    points = np.column_stack([own.encode(log[own.name], "log") for own in inputs])
    propensities = _propensities(log, roles.propensity, discrete=inputs[-1].levels is not None)
    order = np.lexsort((propensities, *points.T, *rewards.T))
    points, rewards, propensities = points[order], rewards[order], propensities[order]

    width = len(roles.context)
    policies = [
        encode_policy(table, inputs, points[:, :width], roles.logged_contexts, notices)
        for table in tables
    ]
    # A linear kernel depends on the origin, so ours are centred. A user's own is left alone.
    is_ours = isinstance(settings.kernel, str)
    origin = points.mean(axis=0) * [is_ours and own.levels is None for own in inputs]
    targets = Targets.of(
        [(rows - origin, mass) for rows, mass in [*policies, (points, None)]], width
    )
    points = points - origin
    start, free = _starting_kernel(points, inputs, roles, settings)
    second = None if outcomes is None else _second(outcomes, roles, notices)
    problem = KernelProblem(points, rewards, targets, start, free, second, settings)
    ratios = None
    if roles.propensity and inputs[-1].levels is not None:
        ratios = importance_ratios(points, propensities, targets)
        ratios[:, -1] = 1.0
    names = tuple(table.name for table in tables)
    return BanditStudy(roles, inputs, names, problem, ratios, propensities, origin)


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
    outcomes: pd.DataFrame, roles: BanditRoles, notices: list[str]
) -> tuple[Floats, Floats]:
    names, table = [*roles.reward, str(roles.outcome)], "second data set"
    frame = columns.complete_rows(outcomes, names, table, roles.drop_incomplete, notices)
    values = _varying(frame, names, table)
    values = values[np.lexsort(values.T)]
    return values[:, :-1], values[:, -1:]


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
