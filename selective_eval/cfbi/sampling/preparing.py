"""Get a posterior ready for NUTS: its whitening, its modes, and a subsample's weights."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import xarray as xr

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.sampling.chains import WHITENED_DEPTH, Chain, nuts
from selective_eval.cfbi.sampling.modes import (
    Fixed,
    find_modes,
    has_small_groups,
    moved,
    refined,
    rough_mode,
    whitened_at,
)
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.subsample import raked
from selective_eval.cfbi.sampling.surrogate import QuadraticSurrogate, efficiency
from selective_eval.cfbi.sampling.whitening import Whitening, climb
from selective_eval.core import Floats
from selective_eval.parallel.tasks import Arrays

_DRAWS_FOR_CURVATURE = 8
_PILOT = Sampler(chains=1, tune=40, draws=32)
_SURROGATE_PILOT = Sampler(chains=1, tune=30, draws=80)
# Beyond these, the surrogate would save no time.
_MOST_SURROGATE_PARAMETERS, _FEWEST_CASES_FOR_SURROGATE = 500, 3_000
_PROMISING_EFFICIENCY = 0.65
# For each attempt, the share of cases that keep their exact likelihood. A case's error grows as the
# cube of its predictors' spread, so a few would dominate the importance weights.
_SHARES_KEPT_EXACT = 0.03, 0.03, 0.15
# The subsample's curvature preconditions the optimiser, so few steps are needed.
_STEPS_ON_WHOLE_LOG = 60


@dataclass(frozen=True, eq=False)
class Prepared:
    """What one run needs besides its problem.

    Attributes
    ----------
    other_modes
        Their positions, at which some chains will start.
    weights
        Those of a subsample's cases.
    surrogate
        A quadratic approximation to the likelihood, where one is close enough.
    """

    whitening: Whitening
    other_modes: Floats
    weights: Floats
    surrogate: QuadraticSurrogate | None

    @classmethod
    def from_arrays(cls, arrays: Arrays, step: int) -> "Prepared":
        """Take one run from the result of :func:`prepare`."""

        def stored(kind: Any) -> Any:
            return kind(*(arrays[f"{part.name} {step}"] for part in fields(kind)))

        surrogate = stored(QuadraticSurrogate) if f"hessian {step}" in arrays else None
        return cls(
            stored(Whitening), arrays[f"other_modes {step}"], arrays[f"weights {step}"], surrogate
        )

    def applied_to(self, problem: Problem) -> Problem:
        """The problem with this run's weights and surrogate."""
        weighted = problem.weighted(self.weights) if problem.request.approximate else problem
        return replace(weighted, surrogate=self.surrogate)


def prepare(
    problem: Problem, whole: ModelData | None, runs: Sequence[Fixed], seed: int, exact: bool
) -> Arrays:
    """Prepare a run for each set of fixed values.

    ``whole`` is the full log, if the problem's cases are a subsample.
    ``exact`` rules out a surrogate likelihood.
    """
    arrays: dict[str, Floats] = {}
    near, own = None, problem if whole is None else _roughly_raked(problem, whole, runs[0])
    for step, fixed in enumerate(runs):
        near, other_modes = _modes(own, fixed, near, seed)
        if whole is not None:
            mode = climb(replace(problem, data=whole).density(), near, _STEPS_ON_WHOLE_LOG).centre
            own = _raked_at(problem, whole, problem.flat.dataset(mode[None, None]))
            near = whitened_at(own, fixed, [mode])
        if problem.request.model.held_at_first or near.local.size:
            near = _piloted(own, fixed, near, seed)
        weights = np.zeros(0) if whole is None else own.data.weights
        parts = vars(near) | {"other_modes": other_modes, "weights": weights}
        if "rho" in fixed and not exact and (surrogate := _fit_surrogate(own, near, seed)):
            parts |= vars(surrogate)
        arrays |= {f"{name} {step}": part for name, part in parts.items()}
    return arrays


def whitened_at_draws(problem: Problem, fixed: Fixed, positions: Floats) -> Whitening:
    """Whiten by the average curvature at a few of a run's draws."""
    draws = positions.reshape(-1, problem.flat.size)
    return whitened_at(problem, fixed, list(draws[:: max(1, len(draws) // _DRAWS_FOR_CURVATURE)]))


def _piloted(problem: Problem, fixed: Fixed, near: Whitening, seed: int) -> Whitening:
    pilot = nuts(Chain(problem, near, _PILOT, near.centre, WHITENED_DEPTH - 1, (seed,)))
    return whitened_at_draws(problem, fixed, pilot["positions"])


def _fit_surrogate(problem: Problem, near: Whitening, seed: int) -> QuadraticSurrogate | None:
    """Expand at the mode, and again about a pilot's draws, until a pilot finds it close."""
    size, positions = sum(map(len, problem.flat.parameters)), near.centre[None]
    if size > _MOST_SURROGATE_PARAMETERS or problem.data.design.cases < _FEWEST_CASES_FOR_SURROGATE:
        return None
    for step, share in enumerate(_SHARES_KEPT_EXACT):
        surrogate = QuadraticSurrogate.fitted(problem, positions, share)
        approximate_problem, depth = replace(problem, surrogate=surrogate), WHITENED_DEPTH - 1
        pilot = Chain(
            approximate_problem, near, _SURROGATE_PILOT, near.centre, depth, (seed, 0, step)
        )
        positions = nuts(pilot)["positions"]
        if step and efficiency(surrogate.weights(problem, positions)) >= _PROMISING_EFFICIENCY:
            return surrogate
    return None


def _modes(
    problem: Problem, fixed: Fixed, near: Whitening | None, seed: int
) -> tuple[Whitening, Floats]:
    """``near`` is a whitening for other values of the same fixed variables."""
    if has_small_groups(problem):
        near = whitened_at(problem, fixed, [rough_mode(problem, fixed, also_held=("rho",))])
        return _piloted(problem, fixed, near, seed), np.zeros(0)
    if near is None:
        return find_modes(problem, fixed)
    return refined(problem, fixed, moved(problem, near, fixed)), np.zeros(0)


def _roughly_raked(problem: Problem, whole: ModelData, fixed: Fixed) -> Problem:
    """Rake at a rough mode, found with the weights scaled down to the subsample's real size."""
    sample = problem.data
    share = np.count_nonzero(sample.weights) / whole.design.cases
    downweighted = Problem.of(problem.request, sample.take(np.arange(sample.design.cases), share))
    return _raked_at(
        problem, whole, downweighted.flat.dataset(rough_mode(downweighted, fixed)[None, None])
    )


def _raked_at(problem: Problem, whole: ModelData, draw: xr.Dataset) -> Problem:
    return problem.weighted(raked(problem.data, whole, problem.request.model, draw))
