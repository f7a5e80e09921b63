"""The steps of an off-policy evaluation, in order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from selective_eval.core import LOGGED, InputError, notify, unknown_name
from selective_eval.core.options import require_known, take, with_keywords
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.regression import LowRank
from selective_eval.kernel.settings import KernelSettings
from selective_eval.kernel.weighting import weighted_estimate
from selective_eval.methods.off_policy import DEBIASED, OFF_POLICY_METHODS, OffPolicyMethod
from selective_eval.ope import record
from selective_eval.ope.checks import run_checks
from selective_eval.ope.policies import Target
from selective_eval.ope.result import OpeResult
from selective_eval.ope.rewards import reward_tables
from selective_eval.ope.settings import OPE_OPTIONS, BanditRoles, OpeSettings
from selective_eval.ope.study import BanditStudy, prepare
from selective_eval.ope.verdicts import OpeVerdict, judge

PROPENSITY_NAMES = ("propensity", "propensity_score")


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
    _require_consistent(outcomes is not None, roles, named, settings)
    _require_debiased(asked, roles, named)
    tables = {"log": log, "target": target, "outcomes": outcomes}
    files = {name: own.attrs for name, own in tables.items() if isinstance(own, pd.DataFrame)}
    notices = [f"{name}: {line}" for name, own in files.items() for line in own.get("notices", ())]
    reads_propensities = not named or any(not method.from_kernel for method in named)
    if reads_propensities and asked.propensity_model is None:
        roles = _with_propensity(log, roles, notices)
    study = _with_models(prepare(log, target, outcomes, roles, settings, notices), asked)
    if asked.baseline is not None and asked.baseline not in (*study.policies, LOGGED):
        raise unknown_name("policy", asked.baseline, (*study.policies, LOGGED))
    chosen = choose_methods(study, named)
    if DEBIASED in chosen and study.estimates_propensities:
        notices.append(f"{DEBIASED.name} estimated the propensities from the contexts.")
    for notice in notices:
        notify(notice, progress)

    estimates = {method.name: estimate(study, method, progress) for method in chosen}
    notify("Estimating the reward's distribution.", progress)
    stage = study.debiased if DEBIASED in chosen else study.problem.embedding
    results = record.value_tables(study, estimates, asked.level) | reward_tables(
        study, stage, asked
    )
    checks, verdicts = run_checks(study, estimates), list[OpeVerdict]()
    if DEBIASED in chosen:
        verdicts, results["sensitivity"] = judge(study, estimates[DEBIASED.name], checks, asked)
    exact = not any(isinstance(own.regression, LowRank) for own in study.problem.first_stages)
    if exact and settings.max_rank != KernelSettings.max_rank:
        notices.append("--max-rank does not apply: the dense solver was used, which is exact.")
        notify(notices[-1], progress)
    about = dict(record.description(study), level=asked.level, seed=asked.seed, notices=notices)
    about["lower_is_better"] = asked.lower_is_better
    about["files"] = {name: own["source"] for name, own in files.items() if "source" in own}
    posterior = record.posterior(study, estimates, asked.draws, asked.seed)
    moments = record.moments(study, estimates)
    return OpeResult.assemble(results, moments, posterior, checks, about, verdicts)


def _require_debiased(
    asked: OpeSettings, roles: BanditRoles, named: Sequence[OffPolicyMethod]
) -> None:
    has_model = asked.reward_model is not None or asked.propensity_model is not None
    if named and DEBIASED not in named and (has_model or asked.lower_is_better):
        raise InputError(
            f"--lower-is-better, reward_model and propensity_model apply only to "
            f"{DEBIASED.name!r}. Add that method, or leave them out."
        )
    if roles.propensity and asked.propensity_model is not None:
        raise InputError(
            f"Give the propensities in {roles.propensity!r} or a propensity_model, not both."
        )


def _with_models(study: BanditStudy, asked: OpeSettings) -> BanditStudy:
    if asked.propensity_model is not None and study.actions is None:
        raise InputError(
            "A propensity_model needs discrete actions; otherwise the kernel balances the log. "
            "Leave it out, or set --action-kind discrete for codes."
        )
    return replace(study, reward_model=asked.reward_model, propensity_model=asked.propensity_model)


def _require_consistent(
    has_outcomes: bool,
    roles: BanditRoles,
    named: Sequence[OffPolicyMethod],
    settings: KernelSettings,
) -> None:
    if has_outcomes != (roles.outcome is not None):
        raise InputError("--outcomes (the second data set) and --outcome (its column) go together.")
    if has_outcomes:
        return
    for method in named:
        if method.needs_outcomes:
            raise InputError(
                f"The method {method.name!r} needs a second data set. Give --outcomes and "
                "--outcome, or use 'bayes-dr' for the mean reward."
            )
    if settings.outcome_ridge or settings.measure or not settings.calibrate:
        raise InputError(
            "--outcome-ridge, --measure and --no-calibrate apply only with --outcomes."
        )


def _with_propensity(log: pd.DataFrame, roles: BanditRoles, notices: list[str]) -> BanditRoles:
    if roles.propensity is None and roles.action:
        for name in PROPENSITY_NAMES:
            if name in getattr(log, "columns", ()) and name not in roles.in_log:
                notices.append(f"Column {name!r} was taken as the logged action's propensity.")
                return replace(roles, propensity=name)
    return roles


def choose_methods(study: BanditStudy, named: Sequence[OffPolicyMethod]) -> list[OffPolicyMethod]:
    """Take those named, or else those that suit, in order: the first is the headline."""
    can_weight, has_outcomes = study.ratios is not None, study.problem.second is not None
    if not can_weight and any(method.by_weighting for method in named):
        raise InputError(
            "The weighting methods need discrete actions and their logged probabilities. Give "
            "--propensity (and --action-kind discrete for codes), or choose another --method: "
            f"{DEBIASED.name!r} learns its own weights."
        )

    def suits(method: OffPolicyMethod) -> bool:
        if method.by_weighting:
            return can_weight
        return method.default_with_outcomes if has_outcomes else not method.needs_outcomes

    return [m for m in OFF_POLICY_METHODS.values() if (m in named if named else suits(m))]


def estimate(study: BanditStudy, method: OffPolicyMethod, progress: bool) -> Gaussian:
    """Value every policy by one method."""
    notify(f"Fitting {method.name}.", progress)
    if method.from_debiased:
        return method.from_debiased(study.problem, study.debiased)
    if method.from_kernel:
        return method.from_kernel(study.problem)
    assert method.by_weighting is not None and study.ratios is not None
    return weighted_estimate(method.by_weighting, study.problem, study.ratios)
