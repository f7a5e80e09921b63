"""Which methods, columns and models a run uses, and which options cannot go together."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from selective_eval.core import InputError
from selective_eval.kernel.settings import KernelSettings
from selective_eval.methods.off_policy import DEBIASED, OFF_POLICY_METHODS, OffPolicyMethod
from selective_eval.ope.own_models import OwnModel
from selective_eval.ope.settings import BanditRoles, OpeSettings
from selective_eval.ope.study import BanditStudy

PROPENSITY_NAMES = ("propensity", "propensity_score")


def require_consistent(
    has_outcomes: bool,
    roles: BanditRoles,
    named: Sequence[OffPolicyMethod],
    settings: KernelSettings,
) -> None:
    """Refuse what needs a second data set, if there is none."""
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


def require_debiased(
    asked: OpeSettings, roles: BanditRoles, named: Sequence[OffPolicyMethod]
) -> None:
    """Refuse options of the debiased method that would go unused."""
    has_model = asked.reward_model is not None or asked.propensity_model is not None
    if (
        named
        and DEBIASED not in named
        and (has_model or asked.lower_is_better or asked.out_of_sample)
    ):
        raise InputError(
            "--lower-is-better, --out-of-sample, reward_model and propensity_model apply only to "
            f"{DEBIASED.name!r}. Add that method, or leave them out."
        )
    if roles.propensity and asked.propensity_model is not None:
        raise InputError(
            f"Give the propensities in {roles.propensity!r} or a propensity_model, not both."
        )


def with_propensity(log: pd.DataFrame, roles: BanditRoles, notices: list[str]) -> BanditRoles:
    """Take a column with one of the usual names as the propensity, if none was named."""
    if roles.propensity is None and roles.action:
        for name in PROPENSITY_NAMES:
            if name in getattr(log, "columns", ()) and name not in roles.in_log:
                notices.append(f"Column {name!r} was taken as the logged action's propensity.")
                return replace(roles, propensity=name)
    return roles


def with_models(study: BanditStudy, asked: OpeSettings) -> BanditStudy:
    """Attach the user's own models."""
    if asked.propensity_model is not None and study.actions is None:
        raise InputError(
            "A propensity_model needs discrete actions; other logs get kernel balancing weights. "
            "Leave it out, or set --action-kind discrete for codes."
        )
    reward_model, propensity_model = (
        OwnModel.of(name, getattr(asked, name), study.features, asked.seed)
        for name in ("reward_model", "propensity_model")
    )
    return replace(study, reward_model=reward_model, propensity_model=propensity_model)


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
