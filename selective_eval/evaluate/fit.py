"""Check a log, plan the run, and fit the models."""

import platform
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from selective_eval.cfbi.fit import Fit
from selective_eval.cfbi.likelihoods.compiling import cache_folder
from selective_eval.core.arrays import Bools
from selective_eval.core.messages import notify
from selective_eval.evaluate.check import log_checks
from selective_eval.evaluate.fitted import Fitted
from selective_eval.evaluate.plan import Plan, make_plan
from selective_eval.evaluate.settings import MODELS, Analysis
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.kernel_fit import KernelFit
from selective_eval.parallel.workers import Workers
from selective_eval.policy.information import with_policies_as_terms
from selective_eval.policy.policies import Policy

_LIBRARIES = ("selective-eval", "pymc", "nutpie", "numba", "numpy", "pandas", "arviz")


def fit_all(
    log: DecisionLog,
    policies: list[Policy],
    analysis: Analysis,
    truth: Bools | None,
    workers: Workers,
) -> Fitted:
    """Do all the sampling that an evaluation needs."""
    progress = workers.progress
    log = with_policies_as_terms(log, policies)
    checks = log_checks(log)
    plan = make_plan(log, analysis, checks)
    for name, reason in plan.skipped.items():
        notify(f"Skipped: {name}. {reason}", progress)
    fits, sweep = _fit_models(log, analysis, plan, workers)
    if "kernel" in plan.methods:
        notify("Fitting kernel.", progress)
        layout = analysis.sampler.chains, analysis.sampler.draws
        fits["kernel"] = KernelFit.of(log, analysis.seed, layout)
    return Fitted(
        log=log,
        analysis=analysis,
        methods=plan.methods,
        skipped=plan.skipped,
        headline=plan.headline,
        identified=plan.identified,
        design_checks=checks,
        fits=fits,
        sweep=sweep,
        truth=truth,
        versions={"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}},
    )


def _fit_models(
    log: DecisionLog, analysis: Analysis, plan: Plan, workers: Workers
) -> tuple[dict[str, Any], Fit | None]:
    models = [method for method in plan.methods if method in MODELS]
    if not models and not plan.rhos:
        notify("No model is sampled, so the cluster is not used.", bool(workers.scheduler))
        return {}, None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        from selective_eval.cfbi.sampling.fitting import Request, fit_models

    requests = {
        m: Request(m, analysis.priors_of(m), approximate=plan.approximate and m == "cfbi-probit")
        for m in models
    }
    sweep = Request("cfbi-probit", analysis.priors_of("cfbi-probit"), plan.rhos, plan.approximate)
    if "cfbi-probit" in requests and not plan.identified:
        requests["cfbi-probit"] = sweep
    wanted = list(dict.fromkeys([*requests.values(), *[sweep] * bool(plan.rhos)]))
    found = fit_models(log, wanted, analysis.sampler, analysis.seed, workers)
    fits = dict(zip(wanted, found, strict=True))
    return {m: fits[request] for m, request in requests.items()}, fits[sweep] if plan.rhos else None


def announce_compiling(methods: Sequence[str], progress: bool) -> None:
    """Speak for tasks that will have to compile, since they run in silence."""
    samples = not methods or set(methods) & set(MODELS)
    if samples and not any(cache_folder().glob("*/density.*")):
        notify("Compiling for this machine first. It takes a few minutes, this once.", progress)
