"""Fit models to a log. Importing this imports PyMC."""

import logging
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from timeit import repeat

import numpy as np
import pymc as pm
import xarray as xr
from joblib import cpu_count

from selective_eval.cfbi.contrasts import as_contrasts
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.fit import SignalFit, fit_of_runs
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.sampling.builder import build_model, working_on_graphs
from selective_eval.cfbi.sampling.machine_code import load_or_compile
from selective_eval.cfbi.sampling.preparing import Prepared, prepare
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.runner import Job, Run, run_jobs
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.subsample import subsample_of
from selective_eval.cfbi.sampling.subsample_error import MOST_ERROR
from selective_eval.core import InputError, notify
from selective_eval.core.arviz_seam import group_of
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.known import KnownOutcomes
from selective_eval.parallel.context import one_blas_thread
from selective_eval.parallel.tasks import Arrays, Task
from selective_eval.parallel.workers import Workers

_CASES_TO_THIN, _THINNEST, _FEWEST_KEPT = 50_000, 5, 200
# The factor by which a subsample must shrink the log, to repay its passes over all of it. A sweep
# needs more, as its surrogate likelihood already saves time.
_LEAST_SAVING, _LEAST_SAVING_AT_A_RHO = 2.5, 5.0
_GROWTH = 4
_USUAL_STEPS = 15


def fit_models(
    log: DecisionLog,
    known: KnownOutcomes,
    requests: Sequence[Request],
    sampler: Sampler,
    seed: int,
    workers: Workers,
    growth: int = 1,
) -> list[SignalFit]:
    """Sample each posterior. All their chains share the workers.

    An ``approximate`` request on a large log gets a subsample, of ``growth`` times the usual size.
    If that proves too far off it gets a larger one, and in the end the whole log.
    """
    # Compile here, once, and not in every worker.
    load_or_compile([one.model.likelihood for one in requests], workers.cores, workers.progress)
    with one_blas_thread():
        arranged = cache(partial(ModelData.of, log, known))
        jobs = _jobs(arranged, requests, sampler, seed, workers, growth)
        runs = run_jobs([job for request in requests for job in jobs[request]], workers)
    fits = {one: _fit(log, known, one, {job: runs[job] for job in jobs[one]}, seed) for one in jobs}
    if to_refit := [request for request, fit in fits.items() if _subsample_too_small(fit)]:
        names = ", ".join(map(str, to_refit))
        notify(f"The subsample was too small for {names}. Taking more cases.", workers.progress)
        again = fit_models(log, known, to_refit, sampler, seed, workers, growth * _GROWTH)
        fits |= dict(zip(to_refit, again, strict=True))
    return [fits[request] for request in requests]


def _subsample_too_small(fit: SignalFit) -> bool:
    """Only chains that converged can show the subsample's error."""
    runs = fit.diagnostics.values()
    return any(run.converged and not run.subsample_error <= MOST_ERROR for run in runs)


def _jobs(
    arranged: Callable[..., ModelData],
    requests: Sequence[Request],
    sampler: Sampler,
    seed: int,
    workers: Workers,
    growth: int,
) -> dict[Request, list[Job]]:
    """Find each run's coordinates. A sweep is one task, as each mode leads to the next."""
    subsample, problems, tasks = cache(subsample_of), [], []
    notify(f"Fitting {', '.join(map(str, requests))}.", workers.progress)
    for request in requests:
        whole = arranged(splines=request.model.splines)
        least_saving = _LEAST_SAVING_AT_A_RHO if request.rhos else _LEAST_SAVING
        part = subsample(whole, seed, least_saving, growth) if request.approximate else None
        problem = _problem(replace(request, approximate=bool(part)), part or whole)
        settings = list(request.runs.values()), seed, sampler.exact
        identity = problem.identity, whole.fingerprint, problem.data.fingerprint, settings
        problems.append((problem, part and whole))
        tasks.append(Task(partial(prepare, problem, part and whole, *settings), identity))
    _announce_a_long_wait([problem for problem, _ in problems], sampler, workers)
    found = workers.run(tasks, brief=True)
    return {
        request: _jobs_of(*problem, arrays, sampler, seed)
        for request, problem, arrays in zip(requests, problems, found, strict=True)
    }


def _announce_a_long_wait(problems: Sequence[Problem], sampler: Sampler, workers: Workers) -> None:
    """Time a gradient of each problem that reads a whole log."""
    seconds = 0.0
    for problem in (one for one in problems if not one.request.approximate):
        density, request = problem.density(quick=True), problem.request
        each = min(repeat(partial(density, np.zeros(problem.flat.size)), number=1, repeat=2))
        chains = len(request.runs) * request.chains(sampler.chains)
        seconds += each * _USUAL_STEPS * chains * (sampler.tune + sampler.draws)
    if minutes := int(seconds / 60 / (workers.cores or cpu_count())):
        reason = "--exact asks for it" if sampler.exact else "no subsample can stand in for it"
        wait = f"Expect {minutes} to {3 * (minutes + 1)} minutes on this machine."
        notify(f"The whole log is sampled, as {reason}. {wait}", workers.progress)


def _problem(request: Request, data: ModelData) -> Problem:
    priors = request.priors
    if request.rhos:  # A user's prior might rule out one of the fixed values.
        priors = priors.overridden({"rho": request.model.priors["rho"]})
    return Problem.of(replace(request, priors=priors), data)


def _jobs_of(
    problem: Problem, whole: ModelData | None, prepared: Arrays, sampler: Sampler, seed: int
) -> list[Job]:
    request = problem.request
    runs = [Prepared.from_arrays(prepared, step) for step in range(len(request.runs))]
    sampler = replace(sampler, chains=request.chains(sampler.chains))
    return [
        Job(
            name,
            run.applied_to(problem),
            fixed,
            run.whitening,
            [run.whitening.centre, *run.other_modes],
            sampler,
            seed + step,
            whole,
        )
        for step, ((name, fixed), run) in enumerate(zip(request.runs.items(), runs, strict=True))
    ]


def _fit(
    log: DecisionLog, known: KnownOutcomes, request: Request, runs: dict[Job, Run], seed: int
) -> SignalFit:
    request = replace(request, approximate=next(iter(runs)).problem.request.approximate)
    parts = [_thinned(run, len(log) if request.approximate else 0) for run in runs.values()]
    return fit_of_runs(
        request, log, known, parts, {j.name: r.diagnostics for j, r in runs.items()}, seed
    )


def _thinned(run: Run, cases: int) -> tuple[xr.Dataset, xr.Dataset]:
    """Thin the draws of a very large log, since each one imputes every outcome."""
    thin = max(1, min(cases // _CASES_TO_THIN, _THINNEST, run.diagnostics.draws // _FEWEST_KEPT))
    posterior, stats = (
        part.isel(draw=slice(None, None, thin)) for part in (run.posterior, run.stats)
    )
    draws = np.arange(posterior.sizes["draw"])
    return posterior.assign_coords(draw=draws), stats.assign_coords(draw=draws)


def prior_draws(fit: SignalFit) -> xr.Dataset:
    """Draw the variables of a posterior from their priors, as many as one chain has."""
    request, log, like, seed = fit.request, fit.log, fit.posterior, fit.seed
    if not request.priors:
        raise InputError("This fit was sampled elsewhere. Use pm.sample_prior_predictive there.")
    own = Request(request.model, request.model.priors.overridden(request.priors))
    model = build_model(own, ModelData.of(log, fit.known, splines=request.model.splines))
    names, draws = [str(name) for name in like if name in model.named_vars], like.sizes["draw"]
    pymc_logger = logging.getLogger("pymc")
    level = pymc_logger.level
    with model, working_on_graphs():
        # The likelihood is a Potential, and leaving it out is the very point.
        warnings.filterwarnings("ignore", "The effect of Potentials")
        pymc_logger.setLevel(logging.WARNING)
        try:
            trace = pm.sample_prior_predictive(
                draws, var_names=names, random_seed=seed, compile_kwargs={"mode": "FAST_COMPILE"}
            )
        finally:
            pymc_logger.setLevel(level)
    prior = as_contrasts(request.model, log, group_of(trace, "prior"))
    return prior.expand_dims(rho=list(request.rhos), axis=2) if request.rhos else prior
