"""The steps of an off-policy evaluation, in order."""

from typing import Any

import pandas as pd

from selective_eval.core import LOGGED, notify, unknown_name
from selective_eval.core.options import require_known, take, with_keywords
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.regression import LowRank
from selective_eval.kernel.settings import KernelSettings
from selective_eval.kernel.weighting import weighted_estimate
from selective_eval.methods.off_policy import DEBIASED, OFF_POLICY_METHODS, OffPolicyMethod
from selective_eval.ope import choices, record
from selective_eval.ope.checks import run_checks
from selective_eval.ope.policies import Target
from selective_eval.ope.preparing import prepare
from selective_eval.ope.result import OpeResult
from selective_eval.ope.rewards import reward_tables
from selective_eval.ope.settings import OPE_OPTIONS, BanditRoles, OpeSettings
from selective_eval.ope.study import BanditStudy
from selective_eval.ope.verdicts import OpeVerdict, judge


@with_keywords(*OPE_OPTIONS)
def ope(
    log: pd.DataFrame,
    *,
    target: Target,
    outcomes: pd.DataFrame | None = None,
    settings: KernelSettings | None = None,
    progress: bool = False,
    **options: Any,
) -> OpeResult:
    """Estimate the value and the reward distribution of policies that were never run.

    Parameters
    ----------
    log
        A row for each logged case.
    target
        Rows with the context and action columns, and optionally ``policy`` and ``probability``.
        Or a function from a DataFrame of the logged contexts to an action for each, or to a
        DataFrame or dict of probabilities by action. Or a dict of these, by policy name.
    outcomes
        A second data set, with the reward and the ultimate ``outcome``. A policy's value is then
        its mean outcome, and otherwise its mean reward.
    settings
        Hyperparameters and the solver.
    progress
        Print steps and notices to standard error.

    Returns
    -------
    OpeResult

    Examples
    --------
    >>> import numpy as np, pandas as pd, selective_eval as se
    >>> rng = np.random.default_rng(0)
    >>> log = pd.DataFrame({"x": rng.normal(size=300), "offer": rng.choice(["a", "b"], 300)})
    >>> log["paid"] = (log["offer"] == "b") + rng.normal(0, 0.1, 300)
    >>> result = se.ope(log, context="x", action="offer", reward="paid", target=lambda rows: "b")
    >>> result.values[["method", "value"]].round(1).head(1)
         method  value
    0  bayes-dr    1.0
    """
    require_known(options, OPE_OPTIONS, "option")
    asked, roles = take(OpeSettings, options), take(BanditRoles, options)
    settings = settings or KernelSettings()
    named = [OFF_POLICY_METHODS[name] for name in asked.methods]
    choices.require_consistent(outcomes is not None, roles, named, settings)
    choices.require_debiased(asked, roles, named)
    tables = {"log": log, "target": target, "outcomes": outcomes}
    files = {name: own.attrs for name, own in tables.items() if isinstance(own, pd.DataFrame)}
    notices = [f"{name}: {line}" for name, own in files.items() for line in own.get("notices", ())]
    reads_propensities = not named or any(not method.from_kernel for method in named)
    if reads_propensities and asked.propensity_model is None:
        roles = choices.with_propensity(log, roles, notices)
    study = choices.with_models(prepare(log, target, outcomes, roles, settings, notices), asked)
    if asked.baseline is not None and asked.baseline not in (*study.policies, LOGGED):
        raise unknown_name("policy", asked.baseline, (*study.policies, LOGGED))
    chosen = choices.choose_methods(study, named)
    if DEBIASED in chosen and study.estimates_propensities:
        notices.append(f"{DEBIASED.name} estimated the propensities from the contexts.")
    for notice in notices:
        notify(notice, progress)

    estimates = {method.name: estimate(study, method, progress) for method in chosen}
    exact = not any(isinstance(own.regression, LowRank) for own in study.problem.first_stages)
    if exact and settings.max_rank != KernelSettings.max_rank:
        notices.append("--max-rank does not apply: the dense solver was used, which is exact.")
        notify(notices[-1], progress)
    notify("Estimating the reward's distribution.", progress)
    sources = {name: own["source"] for name, own in files.items() if "source" in own}
    return _result(study, estimates, asked, {"notices": notices, "files": sources})


def estimate(study: BanditStudy, method: OffPolicyMethod, progress: bool) -> Gaussian:
    """Value every policy by one method."""
    notify(f"Fitting {method.name}.", progress)
    if method.from_debiased:
        return method.from_debiased(study.problem, study.debiased)
    if method.from_kernel:
        return method.from_kernel(study.problem)
    assert method.by_weighting is not None and study.ratios is not None
    return weighted_estimate(method.by_weighting, study.problem, study.ratios)


def _result(
    study: BanditStudy, estimates: dict[str, Gaussian], asked: OpeSettings, inputs: dict[str, Any]
) -> OpeResult:
    debiased = estimates.get(DEBIASED.name)
    tables = record.value_tables(study, estimates, asked.level)
    tables |= reward_tables(study, study.debiased if debiased else study.problem.embedding, asked)
    checks = run_checks(study, estimates)
    verdicts: list[OpeVerdict] = []
    if debiased:
        verdicts, tables["sensitivity"] = judge(study, debiased, checks, asked)
    options = {"level": asked.level, "seed": asked.seed, "lower_is_better": asked.lower_is_better}
    return OpeResult.assemble(
        tables,
        record.moments(study, estimates),
        record.posterior(study, estimates, asked.draws, asked.seed),
        checks,
        record.description(study) | options | inputs,
        verdicts,
    )
