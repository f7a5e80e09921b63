"""Fit a model to a log. Importing this imports PyMC."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
    import pymc as pm

from selective_eval.cfbi import sampling
from selective_eval.cfbi.compiled import FlatModel
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.families import FAMILIES
from selective_eval.cfbi.fit import Fit
from selective_eval.cfbi.kernels.compiling import cache_folder
from selective_eval.cfbi.models import build_model
from selective_eval.cfbi.priors import Priors, default_priors
from selective_eval.cfbi.runner import Runner
from selective_eval.cfbi.sampler import Sampler
from selective_eval.log import DecisionLog
from selective_eval.progress import notify
from selective_eval.results.arviz_seam import group_of

# With one decider these touch no data, and would only show their priors.
_ABOUT_SEVERAL_DECIDERS = ("decider_scale", "skill_scale")


def pymc_model(method: str, log: DecisionLog, priors: Priors, literal: bool = False) -> pm.Model:
    """Build the named model on a log."""
    data = ModelData.of(log, splines=FAMILIES[method].splines, merge_twins=not literal)
    return build_model(method, data, priors, literal)


def fit_model(
    method: str,
    log: DecisionLog,
    priors: Priors,
    sampler: Sampler,
    *,
    seed: int,
    approximate: bool = False,
    progress: bool = False,
) -> Fit:
    """Sample a model's posterior."""
    literal = sampler.literal and method == "cfbi"
    with _sampling_conditions():
        flat = _flat_model(method, log, priors, literal, progress)
        notify(f"Fitting {method}.", progress)
        whitening = sampling.unwhitened(flat) if literal else sampling.at_mode(flat, {})
        if FAMILIES[method].needs_pilot:
            whitening = sampling.after_pilot(flat, whitening, seed)
        run = Runner(flat, sampler, approximate, progress).run(whitening, {}, seed)
    posterior = _informative(run.posterior, log)
    diagnostics = {method: run.diagnostics} if run.diagnostics else {}
    return Fit(
        method, log, posterior, run.stats, priors, diagnostics, seed, (), approximate, literal
    )


def fit_at_fixed_rho(
    log: DecisionLog,
    priors: Priors,
    sampler: Sampler,
    rhos: Sequence[float],
    *,
    seed: int,
    approximate: bool = False,
    progress: bool = False,
) -> Fit:
    """Fit ``cfbi-probit`` at each correlation, and pool the draws so the data favour none."""
    method = "cfbi-probit"
    unrestricted = priors.overridden({"rho": default_priors(method)["rho"]})
    sampler = replace(sampler, chains=min(sampler.chains, 2))
    runs, whitening = {}, None
    with _sampling_conditions():
        flat = _flat_model(method, log, unrestricted, False, progress)
        runner = Runner(flat, sampler, approximate, progress)
        for step, rho in enumerate(rhos):
            name = f"{method} at rho = {rho:g}"
            notify(f"Fitting {name}.", progress)
            whitening = sampling.at_mode(flat, {"rho": rho}, near=whitening)
            runs[name] = runner.run(whitening, {"rho": rho}, seed + step)
    posterior = _informative(_pooled([run.posterior for run in runs.values()]), log)
    stats = xr.Dataset() if approximate else _pooled([run.stats for run in runs.values()])
    diagnostics = {name: run.diagnostics for name, run in runs.items() if run.diagnostics}
    return Fit(method, log, posterior, stats, priors, diagnostics, seed, tuple(rhos), approximate)


def prior_draws(fit: Fit, draws: int) -> xr.Dataset:
    """Draw a fit's parameters from their priors."""
    model, pymc_logger = pymc_model(fit.method, fit.log, fit.priors), logging.getLogger("pymc")
    names = [str(name) for name in fit.posterior if name in model.named_vars]
    level = pymc_logger.level
    with model, _sampling_conditions():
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


@contextmanager
def _sampling_conditions() -> Iterator[None]:
    """Leave the cores to the chains, and hide advice about a BLAS that is never called."""
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        yield


def _flat_model(
    method: str, log: DecisionLog, priors: Priors, literal: bool, progress: bool
) -> FlatModel:
    model = pymc_model(method, log, priors, literal)
    if not any(cache_folder().glob(f"*/{FAMILIES[method].kernel_name}.total*")) and not literal:
        notify(f"Compiling {method} for this machine. It takes a minute, this once.", progress)
    return FlatModel(model, (method, priors, literal))


def _informative(posterior: xr.Dataset, log: DecisionLog) -> xr.Dataset:
    """Drop the variables that this log gives nothing to act on."""
    idle = _ABOUT_SEVERAL_DECIDERS if len(log.deciders) == 1 else ()
    return posterior.drop_vars(idle, errors="ignore")


def _pooled(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """Join the draws in a fixed shuffle, so that thinning keeps every part."""
    joined = xr.concat(parts, "draw", data_vars="all")
    order = np.random.default_rng(0).permutation(joined.sizes["draw"])
    return joined.isel(draw=order).assign_coords(draw=np.arange(len(order)))
