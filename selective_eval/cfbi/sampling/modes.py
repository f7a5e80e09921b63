"""Find a posterior's mode by optimisation, and look for any other."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from selective_eval.cfbi.priors import scipy_distribution
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.whitening import Whitening, climb, from_curvature, rough_scales
from selective_eval.core import Floats, Ints

Fixed = Mapping[str, float]

_MOST_DECIDERS_IN_DENSE_MATRIX, _MOST_LEVELS_IN_DENSE_MATRIX = 60, 300
_MOST_CLIMBS = 4
_FEWEST_CASES_PER_LOCAL = 20
# Quantiles of the prior on rho.
_OTHER_STARTS = (0.1, 0.9)
# Two modes are distinct if they are this many standard deviations apart.
_DISTINCT_SDS = 4.0
# A lesser mode still counts if its log mass is within this of the greatest.
_MOST_LOG_MASS_GAP = 3.0


def find_modes(problem: Problem, fixed: Fixed) -> tuple[Whitening, Floats]:
    """Whiten at the mode with most mass. Also locate any others that could matter."""

    def mode_near(position: Floats) -> Whitening:
        return refined(problem, fixed, whitened_at(problem, fixed, [position]))

    found = mode_near(rough_mode(problem, fixed))
    modes = [found, *map(mode_near, [] if "rho" in fixed else _other_modes(problem, found))]
    # Compare Laplace approximations to the mass, as a narrow mode can be high and yet hold little.
    log_masses = np.array([problem.density()(mode.centre)[0] + mode.log_volume for mode in modes])
    best = modes[np.argmax(log_masses)]
    large = compress(modes, log_masses > log_masses.max() - _MOST_LOG_MASS_GAP)
    return best, np.array([mode.centre for mode in large if _is_far(best, mode.centre)])


def has_small_groups(problem: Problem) -> bool:
    """Whether deciders and strata have so few cases each that the mode would overfit them.

    It then lies far from the bulk of the posterior, often at a rho of 1.
    """
    local = sum(map(len, _shared_and_local(problem, {})[1]))
    return bool(problem.data.weights.sum() < _FEWEST_CASES_PER_LOCAL * local)


def rough_mode(problem: Problem, fixed: Fixed, also_held: tuple[str, ...] = ()) -> Floats:
    """Optimise briefly from the priors' medians, with the hardest variables held fixed."""
    flat, priors = problem.flat, problem.request.priors
    held = *fixed, *problem.request.model.held_at_first, *also_held
    medians = {
        name: scipy_distribution(priors[name]).ppf(0.5) for name in flat.places if name in priors
    }
    start = _with_values(problem, np.zeros(flat.size), medians | dict(fixed))
    free = [at for name, at in flat.places.items() if name not in held and len(at)]
    return climb(problem.density(), rough_scales(problem.density(), start, free), steps=100).centre


def refined(problem: Problem, fixed: Fixed, near: Whitening) -> Whitening:
    """Optimise and whiten in turn until the gradient is small, as the curvature can change."""
    for _ in range(_MOST_CLIMBS):
        near = whitened_at(problem, fixed, [climb(problem.density(), near, steps=200).centre])
        _, slope = near.pulled_back(problem.density())(np.zeros(near.size))
        if np.linalg.norm(slope) < 0.5:
            break
    return near


def moved(problem: Problem, near: Whitening, values: Fixed) -> Whitening:
    """The same whitening, with some scalar variables of its centre set to other values."""
    return replace(near, centre=_with_values(problem, near.centre, values))


def whitened_at(problem: Problem, fixed: Fixed, points: list[Floats]) -> Whitening:
    """Whiten by the average curvature at some positions."""
    return from_curvature(problem.density(), points, *_shared_and_local(problem, fixed))


def _other_modes(problem: Problem, found: Whitening) -> list[Floats]:
    """Start again from either end of the hidden correlation, in which modes usually differ."""
    if "rho" not in problem.flat.places:
        return []
    density, ends = (
        problem.density(),
        scipy_distribution(problem.request.priors["rho"]).ppf(_OTHER_STARTS),
    )
    optima = [climb(density, moved(problem, found, {"rho": end}), steps=200).centre for end in ends]
    lowest = density(found.centre)[0] - _MOST_LOG_MASS_GAP
    return [
        optimum for optimum in optima if density(optimum)[0] > lowest and _is_far(found, optimum)
    ]


def _is_far(mode: Whitening, position: Floats) -> bool:
    return bool(np.linalg.norm(mode.coordinates(position)) > _DISTINCT_SDS)


def _with_values(problem: Problem, position: Floats, values: Fixed) -> Floats:
    flat, position = problem.flat, position.copy()
    for name, value in values.items():
        position[flat.places[name]] = problem.request.priors[name].unconstrained(value)
    return position


def _shared_and_local(problem: Problem, fixed: Fixed) -> tuple[Ints, list[Ints]]:
    """Separate the places that all cases share from those of a single decider or stratum."""
    flat, design = problem.flat, problem.data.design
    columns = [np.arange(codes.min(), codes.max() + 1) for codes in design.levels]
    long_columns = [terms for terms in columns if len(terms) > _MOST_LEVELS_IN_DENSE_MATRIX]
    free = {name: places for name, places in flat.places.items() if name not in fixed}
    local = []
    for name, places in free.items():
        if flat.dims[name] == ("decider",) and len(places) > _MOST_DECIDERS_IN_DENSE_MATRIX:
            local.append(places)
        elif flat.dims[name] == ("term",):
            local += [places[terms] for terms in long_columns]
    every = np.concatenate(list(free.values()))
    return np.setdiff1d(every, np.concatenate([every[:0], *local])), local
