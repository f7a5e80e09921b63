"""Fit models to a log. Importing this imports PyMC."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pymc as pm
import xarray as xr

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.fit import Fit, pool_runs
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.sampling.builder import build_model
from selective_eval.cfbi.sampling.chains import whiten
from selective_eval.cfbi.sampling.problem import Problem, working_on_graphs
from selective_eval.cfbi.sampling.runner import Job, Run, run_jobs
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.whitening import Whitening
from selective_eval.core import notify
from selective_eval.core.arviz_seam import group_of
from selective_eval.log.decision_log import DecisionLog
from selective_eval.parallel.context import one_blas_thread
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers


def pymc_model(request: Request, log: DecisionLog) -> pm.Model:
    """Build a model on a log."""
    data = ModelData.of(log, splines=request.model.splines, merge_twins=not request.literal)
    return build_model(request, data)


def fit_models(
    log: DecisionLog, requests: Sequence[Request], sampler: Sampler, seed: int, workers: Workers
) -> list[Fit]:
    """Sample each posterior. All their chains share the workers."""
    with one_blas_thread():
        problems = _problems(log, requests, workers.progress)
        notify(f"Fitting {', '.join(map(str, requests))}.", workers.progress)
        jobs = _jobs(problems, sampler, seed, workers)
        runs = run_jobs([job for request in requests for job in jobs[request]], workers)
    return [
        _fit(log, request, {job: runs[job] for job in jobs[request]}, seed) for request in requests
    ]


def _problems(
    log: DecisionLog, requests: Sequence[Request], progress: bool
) -> dict[Request, Problem]:
    problems, arranged = {}, cache(partial(ModelData.of, log))
    for request in requests:
        priors = request.priors
        if request.rhos:  # A user's prior might rule out one of the fixed values.
            priors = priors.overridden({"rho": request.model.priors["rho"]})
        data = arranged(splines=request.model.splines, merge_twins=not request.literal)
        problems[request] = Problem(replace(request, priors=priors), data, progress=progress)
        problems[request].density()  # Compile here, once, and not in every worker.
    return problems


def _jobs(
    problems: dict[Request, Problem], sampler: Sampler, seed: int, workers: Workers
) -> dict[Request, list[Job]]:
    """Find each run's coordinates. A sweep is one task, as each mode leads to the next."""
    tasks = [
        Task(
            partial(whiten, problem, list(request.runs.values()), seed),
            (problem.structure, problem.data.fingerprint, request.rhos, seed),
        )
        for request, problem in problems.items()
    ]
    jobs = {}
    for request, found in zip(problems, workers.run(tasks, brief=True), strict=True):
        settings = replace(sampler, chains=min(sampler.chains, 2)) if request.rhos else sampler
        jobs[request] = [
            Job(
                name,
                problems[request],
                fixed,
                Whitening(**{part: values[step] for part, values in found.items()}),
                settings,
                seed + step,
            )
            for step, (name, fixed) in enumerate(request.runs.items())
        ]
    return jobs


def _fit(log: DecisionLog, request: Request, runs: dict[Job, Run], seed: int) -> Fit:
    first = next(iter(runs.values()))
    posterior, stats = first.posterior, first.stats
    if request.rhos:
        posterior = pool_runs([run.posterior for run in runs.values()])
        stats = stats if request.approximate else pool_runs([run.stats for run in runs.values()])
    if len(log.deciders) == 1:
        posterior = posterior.drop_vars(request.model.about_several_deciders, errors="ignore")
    diagnostics = {job.name: run.diagnostics for job, run in runs.items() if run.diagnostics}
    return Fit(request, log, posterior, stats, diagnostics, seed)


def prior_draws(request: Request, log: DecisionLog, like: xr.Dataset, seed: int) -> xr.Dataset:
    """Draw the variables of a posterior from their priors, as many as one chain has."""
    model, pymc_logger = pymc_model(replace(request, literal=False), log), logging.getLogger("pymc")
    names, draws = [str(name) for name in like if name in model.named_vars], like.sizes["draw"]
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
    prior = group_of(trace, "prior")
    if request.rhos:
        prior["rho"][:] = np.resize(request.rhos, draws)
    return prior
