"""Fit models to a log. Importing this imports PyMC."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pymc as pm
import xarray as xr

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.families import FAMILIES
from selective_eval.cfbi.fit import Fit
from selective_eval.cfbi.priors import Priors, default_priors
from selective_eval.cfbi.sampling.chains import whiten
from selective_eval.cfbi.sampling.problem import Problem, working_on_graphs
from selective_eval.cfbi.sampling.runner import Job, Run, run_jobs
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.whitening import Whitening
from selective_eval.core.arviz_seam import group_of
from selective_eval.core.messages import notify
from selective_eval.log.decision_log import DecisionLog
from selective_eval.parallel.context import one_blas_thread
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers

# With one decider these touch no data, and would only show their priors.
_ABOUT_SEVERAL_DECIDERS = ("decider_scale", "skill_scale")


@dataclass(frozen=True)
class Request:
    """A fit that is wanted.

    With ``rhos``, the model is fitted at each of those correlations, and the draws are pooled so
    that the data favour none.
    """

    method: str
    priors: Priors
    rhos: tuple[float, ...] = ()
    approximate: bool = False

    @property
    def points(self) -> dict[str, dict[str, float]]:
        """Each run's name, and the values that it holds fixed."""
        swept = {f"{self.method} at rho = {rho:g}": {"rho": rho} for rho in self.rhos}
        return swept or {self.method: {}}

    def __str__(self) -> str:
        return self.method + (f" at {len(self.rhos)} values of rho" if self.rhos else "")


def pymc_model(method: str, log: DecisionLog, priors: Priors, literal: bool = False) -> pm.Model:
    """Build the named model on a log."""
    data = ModelData.of(log, splines=FAMILIES[method].splines, merge_twins=not literal)
    return Problem(method, priors, literal, data).model()


def fit_models(
    log: DecisionLog, requests: Sequence[Request], sampler: Sampler, seed: int, workers: Workers
) -> list[Fit]:
    """Sample each posterior. All their chains share the workers."""
    with one_blas_thread():
        problems = _problems(log, requests, sampler, workers.progress)
        notify(f"Fitting {', '.join(map(str, requests))}.", workers.progress)
        jobs = _jobs(problems, sampler, seed, workers)
        runs = run_jobs([job for request in requests for job in jobs[request]], workers)
    return [
        _fit(log, request, {job: runs[job] for job in jobs[request]}, seed) for request in requests
    ]


def _problems(
    log: DecisionLog, requests: Sequence[Request], sampler: Sampler, progress: bool
) -> dict[Request, Problem]:
    problems, arranged = {}, cache(partial(ModelData.of, log))
    for request in requests:
        method, priors = request.method, request.priors
        if request.rhos:  # A user's prior might rule out one of the fixed values.
            priors = priors.overridden({"rho": default_priors(method)["rho"]})
        literal = sampler.literal and method == "cfbi"
        data = arranged(splines=FAMILIES[method].splines, merge_twins=not literal)
        problems[request] = Problem(method, priors, literal, data, progress=progress)
        _ = problems[request].flat  # Compile here, once, and not in every worker.
    return problems


def _jobs(
    problems: dict[Request, Problem], sampler: Sampler, seed: int, workers: Workers
) -> dict[Request, list[Job]]:
    """Find each run's coordinates. A sweep is one task, as each mode leads to the next."""
    tasks = [
        Task(
            partial(whiten, problem, list(request.points.values()), seed),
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
                request.approximate,
            )
            for step, (name, fixed) in enumerate(request.points.items())
        ]
    return jobs


def _fit(log: DecisionLog, request: Request, runs: dict[Job, Run], seed: int) -> Fit:
    first_job, first = next(iter(runs.items()))
    posterior, stats = first.posterior, first.stats
    if request.rhos:
        posterior = _pooled([run.posterior for run in runs.values()])
        stats = stats if request.approximate else _pooled([run.stats for run in runs.values()])
    return Fit(
        request.method,
        log,
        _informative(posterior, log),
        stats,
        request.priors,
        {job.name: run.diagnostics for job, run in runs.items() if run.diagnostics},
        seed,
        request.rhos,
        request.approximate,
        first_job.problem.literal,
    )


def prior_draws(fit: Fit, draws: int) -> xr.Dataset:
    """Draw a fit's parameters from their priors."""
    model, pymc_logger = pymc_model(fit.method, fit.log, fit.priors), logging.getLogger("pymc")
    names = [str(name) for name in fit.posterior if name in model.named_vars]
    level = pymc_logger.level
    with model, working_on_graphs():
        # The likelihood is a Potential, and leaving it out is the very point.
        warnings.filterwarnings("ignore", "The effect of Potentials")
        pymc_logger.setLevel(logging.WARNING)
        try:
            trace = pm.sample_prior_predictive(
                draws,
                var_names=names,
                random_seed=fit.seed,
                compile_kwargs={"mode": "FAST_COMPILE"},
            )
        finally:
            pymc_logger.setLevel(level)
    prior = group_of(trace, "prior")
    if fit.assumed_rho:
        prior["rho"][:] = np.resize(fit.assumed_rho, draws)
    return prior


def _informative(posterior: xr.Dataset, log: DecisionLog) -> xr.Dataset:
    """Drop the variables that this log gives nothing to act on."""
    idle = _ABOUT_SEVERAL_DECIDERS if len(log.deciders) == 1 else ()
    return posterior.drop_vars(idle, errors="ignore")


def _pooled(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """Join the draws in a fixed shuffle, so that thinning keeps every part."""
    joined = xr.concat(parts, "draw", data_vars="all")
    order = np.random.default_rng(0).permutation(joined.sizes["draw"])
    return joined.isel(draw=order).assign_coords(draw=np.arange(len(order)))
