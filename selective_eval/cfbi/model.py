"""What a hidden-confounder model must supply, and its equations under one posterior draw."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from selective_eval.cfbi.priors import Priors
from selective_eval.core import Floats, Ints
from selective_eval.log.design import Design

if TYPE_CHECKING:
    from selective_eval.cfbi.sampling.builder import Builder

Rng = np.random.Generator
# A PyTensor variable. Models reach PyMC only through the builder, so that importing one is quick.
Tensor = Any
# The logistic curve is close to a normal one stretched by this much.
LOGIT_UNIT = 1.7
_NUMBERS_IN_A_BLOCK = 4_000_000


@dataclass(frozen=True, eq=False)
class Model:
    """One hidden-confounder model. Each file in ``models/`` defines one.

    Attributes
    ----------
    priors
        The defaults.
    build, build_literal
        Add its variables to a PyMC model. The second, if there is one, keeps one Z for each case.
    likelihood
        The name of its module in ``likelihoods/``.
    shape
        The posterior variables that, end to end, make the likelihood's shape vector.
    draw_z
        ``(a, decider, refused, shape, rng)`` to one draw of Z given each case's decision.
    failure_given_z
        ``(b, z, shape)`` to the probability of failing if accepted.
    new_deciders
        The posterior and a source of standard normal noise, to unseen deciders' parameters.
    about_several_deciders
        Variables that touch no data when there is one decider, and are then left out.
    splines
        Whether it uses the encoding's splines.
    needs_pilot
        Whether its posterior is too far from normal for the mode alone to guide the sampler.
    """

    name: str
    priors: Priors
    build: Callable[["Builder"], None]
    likelihood: str
    shape: tuple[str, ...]
    draw_z: Callable[[Floats, Ints, Ints, Floats, Rng], Floats]
    failure_given_z: Callable[[Floats, Floats, Floats], Floats]
    new_deciders: Callable[[xr.Dataset, Callable[[], xr.DataArray]], dict[str, xr.DataArray]]
    build_literal: Callable[["Builder"], None] | None = None
    about_several_deciders: tuple[str, ...] = ()
    splines: bool = True
    needs_pilot: bool = False


@dataclass(frozen=True)
class Request:
    """A model, and how it is to be fitted.

    Attributes
    ----------
    rhos
        Correlations to assume. It is then fitted at each, and the draws are pooled so that the
        data favour none.
    approximate, literal
        Whether to take the Laplace approximation, and whether to keep one Z for each case.
    """

    model: Model
    priors: Priors
    rhos: tuple[float, ...] = ()
    approximate: bool = False
    literal: bool = False

    @property
    def runs(self) -> dict[str, dict[str, float]]:
        """The name of each run of the sampler, and the values that it holds fixed."""
        swept = {f"{self.model.name} at rho = {rho:g}": {"rho": rho} for rho in self.rhos}
        return swept or {self.model.name: {}}

    def __str__(self) -> str:
        return self.model.name + (f" at {len(self.rhos)} values of rho" if self.rhos else "")


@dataclass(frozen=True, eq=False)
class Draw:
    """The linear predictors of refusal, ``a``, and of failure, ``b``, under one draw."""

    model: Model
    a: Floats
    b: Floats
    decider: Ints
    shape: Floats

    def log_chance(self, refused: Ints | int, failed: Ints | int) -> Floats:
        """The log-probability of each case's state, with Z integrated out.

        Refused is +1 and accepted -1. Failed is +1, fine -1, and 0 leaves the outcome open.
        """
        states = np.broadcast_to(3 * refused + failed + 1, self.a.shape)
        if states.min() == states.max():
            return self._one_state(slice(None), int(states[0]))
        values = np.empty(len(self.a))
        for state in np.unique(states):
            values[states == state] = self._one_state(states == state, int(state))
        return values

    def failure_given(self, refused: Ints | int) -> Floats:
        """The probability of failing if accepted, given the decision that was made."""
        return np.exp(np.minimum(self.log_chance(refused, 1) - self.log_chance(refused, 0), 0.0))

    def _one_state(self, rows: slice | np.ndarray, state: int) -> Floats:
        pointwise = likelihood_module(self.model.likelihood).pointwise
        cases = self.a[rows], self.b[rows], self.decider[rows]
        return pointwise(cases, (state // 3, state % 3 - 1), self.shape)


def likelihood_module(name: str) -> ModuleType:
    """A module of ``likelihoods/``. Models hold its name, so that they can be pickled."""
    return import_module(f"selective_eval.cfbi.likelihoods.{name}")


def draw_columns(log_heights: Floats, rng: Rng) -> Ints:
    """Draw one column for each row, in proportion to the exponentials of its entries."""
    masses = np.exp(log_heights - log_heights.max(axis=1, keepdims=True)).cumsum(axis=1)
    return (masses < masses[:, -1:] * rng.random((len(masses), 1))).sum(axis=1)


def each_draw(model: Model, posterior: xr.Dataset, design: Design, decider: Ints) -> Iterator[Draw]:
    """Stream the draws, chain after chain. Only a few are in memory at a time."""

    def flat(name: str) -> Floats:
        if name not in posterior:  # slopes, in a log with no features
            return np.zeros((count, 0))
        return posterior[name].transpose("chain", "draw", ...).values.reshape(count, -1)

    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    intercepts, levels = flat("refusal_intercept"), flat("failure_intercept")
    refusal_slopes, failure_slopes = flat("refusal_slope"), flat("failure_slope")
    shapes = np.ascontiguousarray(np.hstack([flat(name) for name in model.shape]))
    decider, size = decider.astype(np.int64), max(8, _NUMBERS_IN_A_BLOCK // design.cases)
    for block in (slice(start, start + size) for start in range(0, count, size)):
        a = design.times(refusal_slopes[block]) + intercepts[block][:, decider]
        b = design.times(failure_slopes[block]) + levels[block]
        for row, shape in enumerate(shapes[block]):
            yield Draw(model, a[row].copy(), b[row].copy(), decider, shape)
