"""What a hidden-confounder model must supply, and its equations under one posterior draw."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from math import prod
from types import ModuleType
from typing import Any

import numpy as np
import xarray as xr

from selective_eval.cfbi.priors import Priors
from selective_eval.core import Bools, Floats, Ints
from selective_eval.log.design import Design

Rng = np.random.Generator
Evidence = Callable[[Floats], Floats] | None
# A PyTensor variable. Models reach PyMC only through the builder, so that importing one is quick.
Tensor = Any
# The logistic curve is close to a normal one stretched by this much.
LOGIT_UNIT = 1.7
EQUATIONS = ("refusal_intercept", "refusal_slope", "failure_intercept", "failure_slope")
_NUMBERS_IN_A_BLOCK = 200_000


@dataclass(frozen=True, eq=False)
class Model:
    """One hidden-confounder model. Each file in ``models/`` defines one.

    Attributes
    ----------
    priors
        The defaults.
    build
        Adds its variables to a ``Builder``, in the sampler's coordinates.
    likelihood
        The name of its module in ``likelihoods/``.
    shape
        The posterior variables that, end to end, make the likelihood's shape vector.
    draw_z
        ``(draw, refused, evidence, rng)`` to one draw of Z given each case's decision. Any
        ``evidence`` gives the log-chance of the outcomes, for Z of shape (values, cases).
    refusal_given_z
        ``(draw, z)`` to the probability of being refused.
    failure_given_z
        ``(draw, z, refused)`` to the probability of failing if accepted.
    failure_if_refused, beyond_likelihood
        For a model that shifts the refused cases' risk outside its likelihood: a function from a
        draw to their probability of failing, and the posterior variables that it needs.
    new_deciders
        ``(posterior, noise)`` to unseen deciders' parameters. ``noise()`` is standard normal.
    refusal_intercepts
        The variables that must rise if a constant is taken out of the refusal's slopes.
    about_several_deciders
        Variables that touch no data when there is one decider, and are then left out.
    splines
        Whether it uses the encoding's splines.
    held_at_first
        Variables that make its posterior far from normal. The first search for the mode holds them
        fixed, and the sampler's coordinates come from a pilot run and not from the mode.
    nonlinear
        Variables that depend nonlinearly on each other in the posterior of a large log. The
        sampler's coordinates then get a quadratic correction (``sampling/bending.py``).
    listing_unit
        One probit, in the units of the slopes of its plain PyMC twin.
    with_free_variables
        Adds to a posterior every variable that is free in that twin.
    """

    name: str
    priors: Priors
    build: Callable[[Any], None]
    likelihood: str
    shape: tuple[str, ...]
    draw_z: Callable[["Draw", Ints, Evidence, Rng], Floats]
    refusal_given_z: Callable[["Draw", Floats], Floats]
    failure_given_z: Callable[["Draw", Floats, Ints], Floats]
    new_deciders: Callable[[xr.Dataset, Callable[[], xr.DataArray]], dict[str, xr.DataArray]]
    failure_if_refused: Callable[["Draw"], Floats] | None = None
    beyond_likelihood: tuple[str, ...] = ()
    refusal_intercepts: tuple[str, ...] = ("refusal_intercept",)
    about_several_deciders: tuple[str, ...] = ()
    splines: bool = True
    held_at_first: tuple[str, ...] = ()
    nonlinear: tuple[str, ...] = ()
    listing_unit: float = 1.0
    with_free_variables: Callable[[xr.Dataset], xr.Dataset] = xr.Dataset.copy


@dataclass(frozen=True)
class Request:
    """A model, and how it is to be fitted.

    Attributes
    ----------
    rhos
        Correlations to assume. It is then fitted at each, and the posterior has a dimension for
        them.
    approximate
        Whether it is fitted to a weighted subsample of the log.
    for_comparison
        Whether it is only shown beside the headline, and so needs fewer draws.
    """

    model: Model
    priors: Priors
    rhos: tuple[float, ...] = ()
    approximate: bool = False
    for_comparison: bool = False

    @property
    def runs(self) -> dict[str, dict[str, float]]:
        """The name of each run of the sampler, and the values that it holds fixed."""
        swept = {f"{self.model.name} at rho = {rho:g}": {"rho": rho} for rho in self.rhos}
        return swept or {self.model.name: {}}

    def chains(self, usual: int) -> int:
        """How many chains each run has."""
        return min(usual, 2) if self.rhos or self.for_comparison else usual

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
    beyond_likelihood: tuple[Floats, ...] = ()

    def log_chance(self, refused: Ints | int, failed: Ints | int) -> Floats:
        """The log-probability of each case's state, with Z integrated out.

        Refused is +1 and accepted -1. Failed is +1, fine -1, and 0 leaves the outcome open.
        """
        if isinstance(refused, int) and isinstance(failed, int):
            pointwise = likelihood_module(self.model.likelihood).pointwise
            return pointwise((self.a, self.b, self.decider), (refused, failed), self.shape)
        states, values = (
            np.broadcast_to(3 * refused + failed + 1, self.a.shape),
            np.empty(len(self.a)),
        )
        for state in np.unique(states).tolist():
            rows = states == state
            values[rows] = self._part(rows).log_chance(state // 3, state % 3 - 1)
        return values

    def failure_given(self, refused: Ints | int) -> Floats:
        """The probability of failing if accepted, given the decision that was made."""
        if not isinstance(refused, int):
            chances, is_refused = np.empty(len(self.a)), refused > 0
            for rows, decision in ((is_refused, 1), (~is_refused, -1)):
                if rows.any():
                    chances[rows] = self._part(rows).failure_given(decision)
            return chances
        if refused > 0 and self.model.failure_if_refused:
            return self.model.failure_if_refused(self)
        return np.exp(np.minimum(self.log_chance(refused, 1) - self.log_chance(refused, 0), 0.0))

    def _part(self, rows: Bools) -> "Draw":
        if rows.all():
            return self
        cases = self.a[rows], self.b[rows], self.decider[rows]
        return Draw(self.model, *cases, self.shape, self.beyond_likelihood)


@cache
def likelihood_module(name: str) -> ModuleType:
    """A module of ``likelihoods/``. Models hold its name, so that they can be pickled."""
    return import_module(f"selective_eval.cfbi.likelihoods.{name}")


def draw_from_grid(nodes: Floats, log_density: Floats, evidence: Evidence, rng: Rng) -> Floats:
    """Draw one node for each case. The first axis of both arrays runs along the grid."""
    log_posterior = log_density + evidence(nodes) if evidence else log_density
    masses = np.exp(log_posterior - log_posterior.max(axis=0)).cumsum(axis=0)
    chosen = (masses < masses[-1] * rng.random(masses.shape[1])).sum(axis=0)
    return np.take_along_axis(nodes, chosen[None], axis=0)[0]


def draw_sizes(posterior: xr.Dataset | xr.DataArray) -> dict[str, int]:
    """The dimensions along which a posterior has its draws, and their lengths."""
    return {dim: posterior.sizes[dim] for dim in ("chain", "draw", "rho") if dim in posterior.dims}


def draw_count(posterior: xr.Dataset) -> int:
    """The number of draws, over all chains and assumed correlations."""
    return prod(draw_sizes(posterior).values())


def stacked(posterior: xr.Dataset, name: str) -> Floats:
    """A variable with one row for each draw. It has no columns if the posterior lacks it.

    An assumed rho varies fastest, so that any stretch of the rows holds all its values.
    """
    sizes = draw_sizes(posterior)
    if name not in posterior:  # as do the slopes of a log with no features
        return np.zeros((draw_count(posterior), 0))
    variable = posterior[name].variable
    own = {dim: size for dim, size in variable.sizes.items() if dim not in sizes}
    return variable.set_dims(sizes | own).values.reshape(draw_count(posterior), -1)


def unstacked(values: np.ndarray, like: xr.Dataset, **labels: Any) -> xr.DataArray:
    """Undo :func:`stacked`. ``labels`` name any further dimensions."""
    coords = {dim: like[dim].values for dim in draw_sizes(like)} | labels
    return xr.DataArray(np.reshape(values, [len(x) for x in coords.values()]), coords, list(coords))


def each_draw(model: Model, posterior: xr.Dataset, design: Design, decider: Ints) -> Iterator[Draw]:
    """Stream the draws, chain after chain. Only a few are in memory at a time."""
    intercepts, refusal_slopes, levels, failure_slopes = (stacked(posterior, n) for n in EQUATIONS)
    shapes = np.hstack([stacked(posterior, name) for name in model.shape]).copy(order="C")
    others, count = [stacked(posterior, name) for name in model.beyond_likelihood], len(shapes)
    decider = decider.astype(np.int64)
    size = max(8, _NUMBERS_IN_A_BLOCK // max(1, design.cases))
    for block in (slice(start, start + size) for start in range(0, count, size)):
        # One product serves both equations, as a large log's terms are slow to read.
        a, b = np.split(design.times(np.vstack([refusal_slopes[block], failure_slopes[block]])), 2)
        for row, shape in enumerate(shapes[block]):
            beyond = tuple(values[block][row] for values in others)
            own, level = intercepts[block][row], levels[block][row]
            yield Draw(model, a[row] + own[decider], b[row] + level, decider, shape, beyond)
