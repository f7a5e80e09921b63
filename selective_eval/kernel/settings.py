"""Every choice that the kernel estimators make, with defaults that need no tuning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import TYPE_CHECKING, Any

from selective_eval.core import InputError, as_tuple, kinds
from selective_eval.core.kinds import POSITIVE, SHARE, SWITCH, Kind
from selective_eval.core.options import Options, document, option

if TYPE_CHECKING:
    from selective_eval.kernel.kernels import Kernel

_FAMILIES, _SOLVERS = ("rbf", "matern", "linear"), ("auto", "dense", "low-rank")
_SMALLEST_RIDGE = 1e-10


def _kernel(name: str, given: Any) -> "str | Kernel":
    from selective_eval.kernel.kernels import Kernel  # ``--help`` should not wait for SciPy.

    return (
        given if isinstance(given, Kernel) else kinds.one_of("kernel", _FAMILIES).check(name, given)
    )


def _lengthscales(name: str, given: Any) -> dict[str, float]:
    if not hasattr(given, "items"):
        raise InputError(f"{name} is {given!r}. Give a number for each column, in a dict.")
    return {key: POSITIVE.check(f"The lengthscale of {key!r}", x) for key, x in given.items()}


def _typed_lengthscales(texts: Sequence[str]) -> dict[str, float]:
    pairs = [text.rpartition("=") for text in kinds.split_names(texts)]
    if not all(column for column, _, _ in pairs):
        raise ValueError("write it as COLUMN=VALUE, such as income=5000.")
    return {column: kinds.parse_number(value) for column, _, value in pairs}


def _ridge(name: str, given: Any) -> float:
    if POSITIVE.check(name, given) < _SMALLEST_RIDGE:
        raise InputError(f"A ridge below {_SMALLEST_RIDGE:g} is lost in rounding. Raise {name}.")
    return float(given)


def _measure(name: str, given: Any) -> tuple[float, float]:
    if len(as_tuple(given)) != 2:
        raise InputError(f"Give the measure as a mean and an sd, not {given}.")
    mean = kinds.require_between("The measure's mean", given[0], -inf, inf)
    return mean, POSITIVE.check("The measure's standard deviation", given[1])


_RIDGE = replace(POSITIVE, check=_ridge)


@document
@dataclass(frozen=True, kw_only=True)
class KernelSettings(Options):
    """Settings for `selective_eval.ope`. A value left as None is fitted to the data.

    ``kernel`` may also be a `Kernel`, which is used as it stands, on the context columns in the
    order given and then the action.

    Examples
    --------
    >>> from selective_eval.kernel import KernelSettings
    >>> KernelSettings(kernel="matern", lengthscales={"income": 5_000}).lengthscales
    {'income': 5000.0}
    """

    kernel: "str | Kernel" = option(
        Kind(_kernel, kinds.last_text, "|".join(_FAMILIES)), "For the numeric inputs.", "rbf"
    )
    lengthscales: Mapping[str, float] = option(
        Kind(_lengthscales, _typed_lengthscales, "COL=X"),
        "Fixed lengthscales of numeric inputs, by column and in its units.",
        {},
        flag="--lengthscale",
    )
    action_correlation: float | None = option(
        kinds.or_zero(SHARE),
        "The prior correlation between discrete actions; 0 pools nothing. It also removes the "
        "trend in how often each action was logged.",
        None,
    )
    ridge: float | None = option(
        _RIDGE, "The log's noise variance, relative to the kernel: the paper's lambda.", None
    )
    outcome_ridge: float | None = option(_RIDGE, "The ridge of the second data set.", None)
    reward_lengthscale: float | None = option(
        POSITIVE, "The lengthscale of the kernel on rewards.", None
    )
    measure: tuple[float, float] | None = option(
        Kind(_measure, kinds.split_numbers, "MEAN,SD"),
        "The Gaussian measure of the nuclear-dominant kernel.",
        None,
    )
    centre: bool = option(SWITCH, "Fit constant means. The paper's prior mean is zero.", True)
    calibrate: bool = option(
        SWITCH, "Fit each variance's scale. The paper's kernels have an amplitude of 1.", True
    )
    sampling_error: bool = option(
        SWITCH, "Treat the target's rows as a sample, and not as the very cases in question.", True
    )
    solver: str = option(kinds.one_of("solver", _SOLVERS), "auto chooses by size.", "auto")
    max_rank: int = option(
        kinds.whole_number(1), "The most basis functions of the low-rank solver.", 1000
    )
