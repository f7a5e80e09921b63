"""The kernels on a log's columns, before any tuning."""

from collections.abc import Sequence

import numpy as np

from selective_eval.core import Bools, Floats, InputError, unknown_name
from selective_eval.kernel import kernels
from selective_eval.kernel.kernels import Kernel
from selective_eval.kernel.settings import KernelSettings
from selective_eval.kernel.support import robust_spread
from selective_eval.ope.columns import Input
from selective_eval.ope.settings import BanditRoles

# Starting correlations between different actions, and between different levels of a context.
_ACTION_CORRELATION = 0.5
_LEVEL_CORRELATION = 0.8
_FAMILIES = {"rbf": kernels.RBF, "matern": kernels.Matern, "linear": kernels.Linear}


def starting_kernel(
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
            usual = _ACTION_CORRELATION if own.name == roles.action else _LEVEL_CORRELATION
            parts.append(kernels.Delta(usual if given is None else given, [position]))
            free.append(given is None)
    kernel: Kernel = kernels.Product(tuple(parts))
    if roles.action and inputs[-1].levels and settings.action_correlation is None:
        kernel += kernels.FrequencyTrend.of(points[:, -1], len(inputs[-1].levels))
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


def link_kernel(points: Floats, inputs: Sequence[Input], first: int) -> Kernel:
    """The link's kernel on contexts whose columns start at ``first``.

    Its lengthscales start long, since the contexts may well not matter.
    """
    numeric = [at for at, own in enumerate(inputs) if own.levels is None]
    parts: list[Kernel] = [
        kernels.Delta(_LEVEL_CORRELATION, [first + at])
        for at, own in enumerate(inputs)
        if own.levels
    ]
    if numeric:
        lengths = [3 * robust_spread(points[:, at]) * len(numeric) ** 0.5 for at in numeric]
        parts.append(kernels.RBF(lengths, [first + at for at in numeric]))
    return kernels.Product(tuple(parts))
