"""Check a log, plan the run, and fit the models."""

import platform
from importlib.metadata import version
from typing import Any

import pandas as pd

from selective_eval.arrays import Bools
from selective_eval.cfbi.fit import Fit
from selective_eval.errors import InputError
from selective_eval.log import DecisionLog
from selective_eval.log.cases import failure_codes, select_columns
from selective_eval.log.columns import rows_where
from selective_eval.log.labels import NEITHER, YES
from selective_eval.policy.information import with_policies_as_terms
from selective_eval.policy.policies import Policy
from selective_eval.progress import notify
from selective_eval.results.analysis import MODELS, Analysis
from selective_eval.results.fitted import Fitted
from selective_eval.results.kernel_fit import KernelFit
from selective_eval.workflows.check import log_checks
from selective_eval.workflows.plan import Plan, make_plan

_LIBRARIES = ("selective-eval", "pymc", "nutpie", "numba", "numpy", "pandas", "arviz")


def fit_all(
    log: DecisionLog, policies: list[Policy], analysis: Analysis, truth: str | None, progress: bool
) -> Fitted:
    """Do all the sampling that an evaluation needs."""
    true_outcomes = None if truth is None else _true_outcomes(log, truth)
    log = with_policies_as_terms(log, policies)
    checks = log_checks(log)
    plan = make_plan(log, analysis, checks)
    for name, reason in plan.skipped.items():
        notify(f"Skipped: {name}. {reason}", progress)
    fits, sweep = _fit_models(log, analysis, plan, progress)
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
        truth=true_outcomes,
        versions={"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}},
    )


def _fit_models(
    log: DecisionLog, analysis: Analysis, plan: Plan, progress: bool
) -> tuple[dict[str, Any], Fit | None]:
    models = [method for method in plan.methods if method in MODELS]
    if not models and not plan.rhos:
        return {}, None
    from selective_eval.cfbi.fitting import fit_at_fixed_rho, fit_model

    fits, sweep, sampler = {}, None, analysis.sampler
    options: dict[str, Any] = {"seed": analysis.seed, "progress": progress}
    if plan.rhos:
        priors = analysis.priors_of("cfbi-probit")
        sweep = fit_at_fixed_rho(
            log, priors, sampler, plan.rhos, approximate=plan.approximate, **options
        )
    for method in models:
        is_probit = method == "cfbi-probit"
        if is_probit and sweep and not plan.identified:
            fits[method] = sweep
        else:
            approximate = plan.approximate and is_probit
            priors = analysis.priors_of(method)
            fits[method] = fit_model(
                method, log, priors, sampler, approximate=approximate, **options
            )
    return fits, sweep


def _true_outcomes(log: DecisionLog, name: str) -> Bools:
    if name in log.roles.modelled:
        raise InputError(f"Column {name!r} holds the truth, so it cannot also be a feature.")
    column = select_columns(log._rows, (name,))[name]
    codes = failure_codes(column, log.roles)
    if (codes == NEITHER).any():
        unknown = pd.Series(codes == NEITHER, index=column.index)
        raise InputError(f"The truth {name!r} is unknown in {rows_where(unknown)}. Drop --truth.")
    return codes == YES
