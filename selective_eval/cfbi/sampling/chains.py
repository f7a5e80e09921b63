"""Sample a model by NUTS, in coordinates where its posterior is close to a standard normal."""

import ctypes
import threading
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie.compiled_pyfunc import from_pyfunc

from selective_eval.cfbi.sampling.bending import QuadraticMap, along_ridge
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.surrogate import efficiency, resampled
from selective_eval.cfbi.sampling.whitening import Density, Whitening
from selective_eval.core import Floats, Ints
from selective_eval.core.arviz_seam import KEPT_SAMPLE_STATS
from selective_eval.parallel.context import current_context
from selective_eval.parallel.tasks import Arrays

# Tree depths. A whitened posterior is crossed in 15 steps, so a first try stops at 127.
WHITENED_DEPTH, MAX_DEPTH = 7, 10
# Below this, a surrogate's importance weights rest on too few draws.
_LEAST_EFFICIENCY = 0.5
_THREAD = threading.local()


@dataclass(frozen=True, eq=False)
class Chain:
    """One run of NUTS, which starts at a random point about ``start``.

    The coordinates at any ``nonlinear`` places get a :class:`QuadraticMap`.
    """

    problem: Problem
    whitening: Whitening
    sampler: Sampler
    start: Floats
    depth: int
    seeds: tuple[int, ...]
    nonlinear: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    thin: int = 1


def draws_of(chain: Chain) -> Arrays:
    """Run one chain, and correct for any surrogate. Where that fails, run it again without."""
    found, problem = nuts(chain), chain.problem
    if problem.surrogate is None:
        return found
    weights = problem.surrogate.weights(problem, found["positions"])
    if not efficiency(weights) >= _LEAST_EFFICIENCY:
        return nuts(replace(chain, problem=replace(problem, surrogate=None)))
    kept = resampled(weights, np.random.default_rng(chain.seeds))
    # Resampling must hide no divergence.
    return {name: x if name == "diverging" else x[kept] for name, x in found.items()}


def nuts(chain: Chain) -> Arrays:
    """Run one chain. Gives its thinned ``positions``, and the statistics of every draw."""
    whitening, directions = along_ridge(chain.whitening, chain.nonlinear)
    whitening, density = whitening.for_sampling(chain.problem.density(quick=True))
    size, start, context = whitening.size, whitening.coordinates(chain.start), current_context()
    sampler, seeds = chain.sampler, chain.seeds
    quadratic = QuadraticMap.of(density, size, directions).if_it_helps(density)

    def record(y: Floats) -> dict[str, Floats]:
        if context:
            context.step()
        return {"y": np.array(y)}

    compiled = from_pyfunc(
        size,
        partial(_in_lasting_thread, quadratic.pulled_back(density)),
        lambda *seeds: record,
        [np.dtype(float)],
        [(size,)],
        ["y"],
        make_initial_point_fn=lambda seed: (
            start + np.random.default_rng(seed).uniform(-1.5, 1.5, size)
        ),
    )
    running = nutpie.sample(
        compiled,
        draws=sampler.draws,
        tune=sampler.tune,
        chains=1,
        cores=1,
        target_accept=sampler.target_accept,
        maxdepth=chain.depth,
        seed=int(np.random.SeedSequence([len(seeds), *seeds]).generate_state(1)[0]),
        save_warmup=False,
        progress_bar=False,
        blocking=False,
        return_raw_trace=True,
    )
    (draws,), (stats,) = finished(running).get_arrow_trace()
    draws, stats = (pyarrow.record_batch(batch)[-sampler.draws :] for batch in (draws, stats))
    ys = draws["y"].flatten().to_numpy().reshape(-1, size)[:: chain.thin]
    kept = {name: np.array(stats[own]) for own, name in KEPT_SAMPLE_STATS.items()}
    return {"positions": whitening.positions(quadratic.applied(ys)), **kept}


def finished(running: Any) -> Any:
    """Wait for nutpie, which by itself answers an interrupt with the draws so far."""
    try:
        return running.wait()
    except BaseException:
        running.cancel()
        raise


def _in_lasting_thread(density: Density) -> Density:
    """Keep Python's record of nutpie's thread, at the price of a few kilobytes for each chain.

    Otherwise it is made and unmapped for every gradient, and each unmapping stalls all chains.
    Python has no other way to ask for this. ``docs/architecture.md`` has the gain.
    """
    if not hasattr(_THREAD, "is_kept"):
        ctypes.pythonapi.PyGILState_Ensure()
        _THREAD.is_kept = True
    return density
