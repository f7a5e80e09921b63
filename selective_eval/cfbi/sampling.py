"""Sample a model by NUTS, in coordinates where its posterior is nearly round."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import nutpie
import xarray as xr
from joblib import cpu_count
from nutpie.compiled_pyfunc import from_pyfunc

from selective_eval.arrays import Floats, Ints
from selective_eval.cfbi.compiled import FlatModel
from selective_eval.cfbi.sampler import Sampler
from selective_eval.cfbi.whitening import Whitening, climb, from_curvature, rough_scales
from selective_eval.results.arviz_seam import group_of, sample_stats_of

_MOST_DECIDERS_IN_DENSE_MATRIX = 60
# A round posterior is crossed in 15 steps. One that needs hundreds will not converge, and
# the cap lets the diagnostics say so in minutes instead of hours.
_DEPTH_WHEN_ROUND, _DEPTH = 6, 10
_DRAWS_FOR_CURVATURE = 8
_DRAWS_FOR_THE_MEAN = 100


def at_mode(
    flat: FlatModel, fixed: Mapping[str, float], near: Whitening | None = None
) -> Whitening:
    """Whiten at the mode. ``near`` is a whitening for other values of the same fixed variables."""
    start = np.zeros(flat.size) if near is None else near.centre.copy()
    for name, value in fixed.items():
        start[flat.places[name]] = flat.unconstrained(name, value)
    shared, local = _split(flat, fixed)
    if near is None:
        free = [places for name, places in flat.places.items() if name not in fixed and len(places)]
        rough = climb(flat.density, rough_scales(flat.density, start, free), steps=100)
        near = from_curvature(flat.density, [rough.centre], shared, local)
    else:
        near = replace(near, centre=start)
    mode = climb(flat.density, near, steps=200).centre
    return from_curvature(flat.density, [mode], shared, local)


def after_pilot(flat: FlatModel, whitening: Whitening, seed: int) -> Whitening:
    """Whiten along a short pilot run, for a posterior whose mode is a poor guide."""
    pilot, _ = nuts(flat, whitening, Sampler(chains=1, tune=40, draws=32), seed, progress=False)
    return along_draws(flat, {}, pilot)


def along_draws(flat: FlatModel, fixed: Mapping[str, float], positions: Floats) -> Whitening:
    """Whiten by the average curvature at a few of a run's draws."""
    draws = positions.reshape(-1, flat.size)
    spaced = draws[:: max(1, len(draws) // _DRAWS_FOR_CURVATURE)]
    return from_curvature(flat.density, list(spaced), *_split(flat, fixed))


def unwhitened(flat: FlatModel) -> Whitening:
    """Leave the coordinates as they are."""
    return Whitening.diagonal(np.zeros(flat.size), np.arange(flat.size), np.ones(flat.size))


def nuts(
    flat: FlatModel, whitening: Whitening, sampler: Sampler, seed: int, *, progress: bool
) -> tuple[Floats, xr.Dataset]:
    """Run the chains in parallel. Gives positions by chain and draw, and the statistics."""
    density, size = whitening.pulled_back(flat.density), whitening.size
    compiled = from_pyfunc(
        size,
        lambda: density,
        lambda *seeds: lambda y: {"y": np.array(y)},
        [np.dtype(float)],
        [(size,)],
        ["y"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1.5, 1.5, size),
    )
    running = nutpie.sample(
        compiled,
        draws=sampler.draws,
        tune=sampler.tune,
        chains=sampler.chains,
        cores=min(sampler.cores or cpu_count(), sampler.chains),
        target_accept=sampler.target_accept,
        maxdepth=_DEPTH_WHEN_ROUND if whitening.dense.size else _DEPTH,
        seed=seed,
        save_warmup=False,
        progress_bar=progress,
        blocking=False,
    )
    try:
        trace = running.wait()
    except BaseException:
        # Left to itself, nutpie answers an interrupt with the draws so far, as if all were well.
        running.cancel()
        raise
    return whitening.positions(group_of(trace, "posterior")["y"].values), sample_stats_of(trace)


def laplace(flat: FlatModel, whitening: Whitening, draws: int, seed: int) -> Floats:
    """Draw from the normal with the mode's curvature, moved from the mode to the mean.

    At the mean the gradient averages zero, so in round coordinates its average is the step
    to take. Mirrored pairs of draws cancel most of the noise in that average.
    """
    rng, density = np.random.default_rng(seed), whitening.pulled_back(flat.density)

    def mirrored(count: int) -> Floats:
        half = rng.standard_normal(((count + 1) // 2, whitening.size))
        return np.concatenate([half, -half])[:count]

    step = np.mean([density(y)[1] for y in mirrored(_DRAWS_FOR_THE_MEAN)], axis=0)
    return whitening.positions(step + mirrored(draws)[None])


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
