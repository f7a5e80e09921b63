"""Every choice that the kernel estimators make, with defaults that need no tuning."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real

import numpy as np

from selective_eval.core.messages import InputError, unknown_name
from selective_eval.kernel.kernels import RBF, Kernel, Linear, Matern
from selective_eval.kernel.regression import SOLVERS

FAMILIES = {"rbf": RBF, "matern": Matern, "linear": Linear}
_SMALLEST_RIDGE = 1e-10


@dataclass(frozen=True, kw_only=True)
class KernelSettings:
    """Settings for `selective_eval.ope`. A value left as None is fitted to the data.

    Attributes
    ----------
    kernel
        ``"rbf"``, ``"matern"`` or ``"linear"``, for the numeric inputs. A `Kernel` is used as it
        stands, on the context columns in the order given and then the action.
    lengthscales
        Fixed lengthscales of numeric inputs, by column name and in the column's units.
    action_correlation
        The prior correlation between discrete actions. At 0, nothing is pooled across them.
        Setting it also removes the default trend in how often each action was logged.
    ridge, outcome_ridge
        Noise variance relative to the kernel, in the log and in the second data set: the paper's
        ``λ`` and ``λ_f``.
    reward_lengthscale
        Of the kernel on rewards.
    measure
        Mean and standard deviation of the nuclear-dominant kernel's measure ``ν``.
    centre
        Fit constant means. The paper's prior mean is zero.
    calibrate
        Fit the scale of each variance to the data. The paper's kernels have an amplitude of 1.
    sampling_error
        Treat the target's rows as a sample. Turn it off to ask about those very rows.
    solver
        ``"dense"``, ``"low-rank"``, or ``"auto"`` to choose by size.
    max_rank
        The most basis functions that the low-rank solver may use.
    """

    kernel: str | Kernel = "rbf"
    lengthscales: Mapping[str, float] = field(default_factory=dict)
    action_correlation: float | None = None
    ridge: float | None = None
    outcome_ridge: float | None = None
    reward_lengthscale: float | None = None
    measure: tuple[float, float] | None = None
    centre: bool = True
    calibrate: bool = True
    sampling_error: bool = True
    solver: str = "auto"
    max_rank: int = 1000

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel) and self.kernel not in FAMILIES:
            raise unknown_name("kernel", self.kernel, FAMILIES)
        if self.solver not in SOLVERS:
            raise unknown_name("solver", self.solver, SOLVERS)
        for name in ("ridge", "outcome_ridge", "reward_lengthscale", "max_rank"):
            require_positive(name.replace("_", " "), getattr(self, name))
        if not isinstance(self.max_rank, Integral):
            raise InputError(f"The max rank must be a whole number, not {self.max_rank!r}.")
        if min(self.ridge or 1.0, self.outcome_ridge or 1.0) < _SMALLEST_RIDGE:
            raise InputError(f"A ridge below {_SMALLEST_RIDGE:g} is lost in rounding. Raise it.")
        for column, length in self.lengthscales.items():
            require_positive(f"lengthscale of {column!r}", length)
        if self.action_correlation is not None and not 0 <= self.action_correlation < 1:
            raise InputError(
                f"The action correlation must be at least 0 and below 1, "
                f"not {self.action_correlation}."
            )
        if self.measure is not None:
            if np.shape(self.measure) != (2,):
                raise InputError(f"Give the measure as a mean and an sd, not {self.measure}.")
            require_positive("measure's standard deviation", self.measure[1])


def require_positive(name: str, value: object) -> None:
    """Refuse a setting that is given but is not a finite, positive number."""
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise InputError(f"The {name} must be a positive number, not {value!r}.")
