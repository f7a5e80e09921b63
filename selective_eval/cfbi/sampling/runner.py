"""Run the sampler on several posteriors at once, and once more on any that falls short."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.sampling.chains import MAX_DEPTH, WHITENED_DEPTH, Chain, draws_of
from selective_eval.cfbi.sampling.diagnostics import MOST_CUT_SHORT, Diagnostics
from selective_eval.cfbi.sampling.modes import has_small_groups
from selective_eval.cfbi.sampling.preparing import whitened_at_draws
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.subsample_error import subsample_error
from selective_eval.cfbi.sampling.whitening import Whitening
from selective_eval.core import Floats, Ints, notify
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers, map_in_threads

# A second try has this many times the draws, and this many more levels of tree depth.
_RETRY_DRAWS_FACTOR, _RETRY_EXTRA_DEPTH = 4, 2
_RETRY_TARGET_ACCEPT = 0.95
_FEWEST_CASES_FOR_QUADRATIC_MAP = 20_000
# Cases times iterations, over all chains. Below this, starting processes would cost a good part
# of the time that sampling takes.
_WORTH_PROCESSES = 2e8


@dataclass(frozen=True, eq=False)
class Job:
    """One posterior to draw from, with the variables in ``fixed`` held by ``whitening``.

    The chains take turns to begin about each of the positions in ``starts``. ``whole`` is the
    full log, if the problem's cases are a subsample.
    """

    name: str
    problem: Problem
    fixed: Mapping[str, float]
    whitening: Whitening
    starts: Sequence[Floats]
    sampler: Sampler
    seed: int
    whole: ModelData | None = None
    thin: int = 1
    extra_depth: int = 0

    def tasks(self) -> list[Task]:
        """One for each chain."""
        problem, sampler = self.problem, replace(self.sampler, cores=None)
        if problem.request.model.nonlinear and not has_small_groups(problem):
            # Halving the rejection rate avoids most divergences, and seldom takes more steps.
            sampler = replace(sampler, target_accept=(1 + sampler.target_accept) / 2)
        depth = WHITENED_DEPTH + self.extra_depth if self.whitening.dense.size else MAX_DEPTH
        coordinates = [part.tobytes() for part in (*vars(self.whitening).values(), *self.starts)]
        identity = problem.identity, problem.data.fingerprint, coordinates, vars(sampler), depth
        nonlinear = self._nonlinear_places
        chains = [
            Chain(
                problem, self.whitening, sampler, start, depth, (self.seed, k), nonlinear, self.thin
            )
            for k, start in zip(range(sampler.chains), cycle(self.starts))
        ]
        steps = sampler.tune + sampler.draws
        return [Task(partial(draws_of, one), (*identity, one.seeds), steps) for one in chains]

    @property
    def _nonlinear_places(self) -> Ints:
        """Those for a quadratic map. A small log needs none, and one map fits only one mode."""
        problem = self.problem
        needs_map = (
            problem.data.weights.sum() >= _FEWEST_CASES_FOR_QUADRATIC_MAP
            and not has_small_groups(problem)
        )
        names = problem.request.model.nonlinear if needs_map and len(self.starts) == 1 else ()
        return np.array([place for name in names for place in problem.flat.places[name]], np.int64)


@dataclass(frozen=True, eq=False)
class Run:
    """Draws and what is known of their quality."""

    positions: Floats
    posterior: xr.Dataset
    stats: xr.Dataset
    diagnostics: Diagnostics


def run_jobs(jobs: Sequence[Job], workers: Workers) -> dict[Job, Run]:
    """Draw from every job's posterior."""
    runs = _run_once(jobs, workers)
    short = [job for job in jobs if _deserves_another_try(job, runs[job].diagnostics)]
    for job in short:
        found = f"Not converged yet: {job.name} ({runs[job].diagnostics})."
        notify(f"{found} Trying again, for longer.", workers.progress)
    again = _run_once([_longer(job, runs[job]) for job in short], workers)
    return runs | dict(zip(short, again.values(), strict=True))


def _deserves_another_try(job: Job, found: Diagnostics) -> bool:
    """Someone who asked for a handful of draws wants speed, and could not pass anyway."""
    # A fit for comparison began with fewer chains, which must not earn it a caution.
    is_enough = found.flawless if job.problem.request.for_comparison else found.converged
    return not (is_enough or found.too_short)


def _run_once(jobs: Sequence[Job], workers: Workers) -> dict[Job, Run]:
    tasks = {job: job.tasks() for job in jobs}
    work = sum(job.problem.data.design.cases * task.steps for job in jobs for task in tasks[job])
    every = [task for job in jobs for task in tasks[job]]
    chains = iter(workers.run(every, "Sampling" if work else None, brief=work < _WORTH_PROCESSES))
    by_job = {job: [next(chains) for _ in tasks[job]] for job in jobs}
    runs = map_in_threads(lambda job: _gathered(job, by_job.pop(job)), jobs, workers.cores)
    return dict(zip(jobs, runs, strict=True))


def _longer(job: Job, first: Run) -> Job:
    """Allow longer paths, with no surrogate, in coordinates learnt from the first try."""
    usual, whitening, problem = job.sampler, job.whitening, replace(job.problem, surrogate=None)
    diverged = bool(first.stats["diverging"].any())
    accept = max(usual.target_accept, _RETRY_TARGET_ACCEPT) if diverged else usual.target_accept
    # More draws are thinned back. Paths that were cut short take several times the work already,
    # and chains that only diverged need no more.
    has_mixed = replace(first.diagnostics, divergences=0).flawless
    thin = 1 if first.diagnostics.cut_short > MOST_CUT_SHORT or has_mixed else _RETRY_DRAWS_FACTOR
    longer = replace(usual, draws=thin * usual.draws, tune=2 * usual.tune, target_accept=accept)
    if whitening.dense.size:
        whitening = whitened_at_draws(problem, job.fixed, first.positions)
    starts = job.starts if len(job.starts) > 1 else [whitening.centre]
    return replace(
        job,
        problem=problem,
        whitening=whitening,
        starts=starts,
        sampler=longer,
        thin=thin,
        extra_depth=_RETRY_EXTRA_DEPTH,
    )


def _gathered(job: Job, chains: Sequence[Mapping[str, Any]]) -> Run:
    stacked = {name: np.stack([chain[name] for chain in chains]) for name in chains[0]}
    positions = stacked.pop("positions")
    posterior = job.problem.flat.dataset(positions)
    posterior = posterior.assign({n: xr.full_like(posterior[n], x) for n, x in job.fixed.items()})
    kept: dict[str, Any] = {name: values[:, :: job.thin] for name, values in stacked.items()}
    # Thinning must hide no divergence.
    kept["diverging"] = stacked["diverging"].reshape(len(chains), -1, job.thin).any(axis=2)
    dims = ("chain", "draw")
    stats = xr.Dataset({n: (dims, x) for n, x in kept.items()}, {d: posterior[d] for d in dims})
    found, plain = Diagnostics.of(posterior, stats), replace(job.problem, surrogate=None)
    error = subsample_error(plain, job.whole, job.whitening, positions) if job.whole else 0.0
    return Run(positions, posterior, stats, replace(found, subsample_error=error))
