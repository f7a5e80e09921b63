"""Sample a model by NUTS, in coordinates where its posterior is nearly round."""

import ctypes
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from selective_eval.cfbi.sampling.flat import FlatModel
from selective_eval.cfbi.sampling.problem import Problem, working_on_graphs
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.whitening import (
    Density,
    Whitening,
    climb,
    from_curvature,
    rough_scales,
)
from selective_eval.core import Floats, Ints
from selective_eval.core.arviz_seam import group_of, sample_stats_of
from selective_eval.parallel.context import current_context
from selective_eval.parallel.tasks import Arrays

_MOST_DECIDERS_IN_DENSE_MATRIX = 60
# A round posterior is crossed in 15 steps. One that needs hundreds will not converge, and
# the cap lets the diagnostics say so in minutes instead of hours.
_DEPTH_WHEN_ROUND, _DEPTH = 6, 10
_DRAWS_FOR_CURVATURE = 8
_DRAWS_FOR_THE_MEAN = 100
_PILOT = Sampler(chains=1, tune=40, draws=32)
_THREAD = threading.local()

Seeds = tuple[int, ...]


def whiten(problem: Problem, points: Sequence[Mapping[str, float]], seed: int) -> Arrays:
    """Find round coordinates for each set of fixed values, and stack their parts."""
    flat, found = problem.flat, list[Whitening]()
    for fixed in points:
        near = found[-1] if found else None
        whitening = _unwhitened(flat) if problem.request.literal else _at_mode(problem, fixed, near)
        if problem.request.model.needs_pilot:
            pilot = nuts(problem, whitening, _PILOT, (seed,))
            whitening = along_draws(problem, fixed, pilot["positions"])
        found.append(whitening)
    return {part: np.stack([vars(one)[part] for one in found]) for part in vars(found[0])}


def along_draws(problem: Problem, fixed: Mapping[str, float], positions: Floats) -> Whitening:
    """Whiten by the average curvature at a few of a run's draws."""
    draws = positions.reshape(-1, problem.flat.size)
    spaced = draws[:: max(1, len(draws) // _DRAWS_FOR_CURVATURE)]
    return from_curvature(_density(problem), list(spaced), *_split(problem.flat, fixed))


def nuts(problem: Problem, whitening: Whitening, sampler: Sampler, seeds: Seeds) -> Arrays:
    """Run one chain. Gives its ``positions`` and the sampler's statistics, each by draw."""
    whitening, density = whitening.for_sampling(_density(problem))
    size, context = whitening.size, current_context()

    def record(y: Floats) -> dict[str, Floats]:
        if context:
            context.step()
        return {"y": np.array(y)}

    compiled = from_pyfunc(
        size,
        partial(_in_lasting_thread, density),
        lambda *seeds: record,
        [np.dtype(float)],
        [(size,)],
        ["y"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1.5, 1.5, size),
    )
    running = nutpie.sample(
        compiled,
        draws=sampler.draws,
        tune=sampler.tune,
        chains=1,
        cores=1,
        target_accept=sampler.target_accept,
        maxdepth=_DEPTH_WHEN_ROUND if whitening.dense.size else _DEPTH,
        seed=int(np.random.SeedSequence([len(seeds), *seeds]).generate_state(1)[0]),
        save_warmup=False,
        progress_bar=False,
        blocking=False,
    )
    try:
        trace = running.wait()
    except BaseException:
        # Left to itself, nutpie answers an interrupt with the draws so far, as if all were well.
        running.cancel()
        raise
    stats = {str(name): values.values[0] for name, values in sample_stats_of(trace).items()}
    return {"positions": whitening.positions(group_of(trace, "posterior")["y"].values[0]), **stats}


def laplace(problem: Problem, whitening: Whitening, sampler: Sampler, seeds: Seeds) -> Arrays:
    """Draw from the normal with the mode's curvature, moved from the mode to the mean.

    At the mean the gradient averages zero, so in round coordinates its average is the step
    to take. Mirrored pairs of draws cancel most of the noise in that average.
    """
    rng, density = np.random.default_rng(seeds), whitening.pulled_back(_density(problem))

    def mirrored(count: int) -> Floats:
        half = rng.standard_normal(((count + 1) // 2, whitening.size))
        return np.concatenate([half, -half])[:count]

    step = np.mean([density(y)[1] for y in mirrored(_DRAWS_FOR_THE_MEAN)], axis=0)
    return {"positions": whitening.positions(step + mirrored(sampler.draws))}


def _in_lasting_thread(density: Density) -> Density:
    """Keep Python's record of nutpie's thread, at the price of a few kilobytes for each chain.

    Otherwise it is made and unmapped for every gradient, and each unmapping stalls all chains.
    Python has no other way to ask for this. ``docs/architecture.md`` has the gain.
    """
    if not hasattr(_THREAD, "is_kept"):
        ctypes.pythonapi.PyGILState_Ensure()
        _THREAD.is_kept = True
    return density


def _density(problem: Problem) -> Density:
    context = current_context()
    return problem.density(threads=context.cores if context else 1)


def _at_mode(problem: Problem, fixed: Mapping[str, float], near: Whitening | None) -> Whitening:
    """Whiten at the mode. ``near`` is a whitening for other values of the same fixed variables."""
    flat = problem.flat
    start = np.zeros(flat.size) if near is None else near.centre.copy()
    with working_on_graphs():
        for name, value in fixed.items():
            start[flat.places[name]] = flat.unconstrained(name, value)
    density, (shared, local) = _density(problem), _split(flat, fixed)
    if near is None:
        free = [places for name, places in flat.places.items() if name not in fixed and len(places)]
        rough = climb(density, rough_scales(density, start, free), steps=100)
        near = from_curvature(density, [rough.centre], shared, local)
    else:
        near = replace(near, centre=start)
    return from_curvature(density, [climb(density, near, steps=200).centre], shared, local)


def _unwhitened(flat: FlatModel) -> Whitening:
    return Whitening.diagonal(np.zeros(flat.size), np.arange(flat.size), np.ones(flat.size))


def _split(flat: FlatModel, fixed: Mapping[str, float]) -> tuple[Ints, list[Ints]]:
    """Separate the places that all cases share from those of a single decider."""
    free = {name: places for name, places in flat.places.items() if name not in fixed}
    local = [
        name
        for name, places in free.items()
        if flat.dims(name) == ("decider",) and len(places) > _MOST_DECIDERS_IN_DENSE_MATRIX
    ]
    shared = np.concatenate([places for name, places in free.items() if name not in local])
    return shared, [free[name] for name in local]
