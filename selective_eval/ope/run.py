"""The steps of an off-policy evaluation, in order."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any

import pandas as pd

from selective_eval.core import notify, unknown_name
from selective_eval.core.options import from_mapping, require_known, take, with_keywords
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.posterior import UNBOUNDED
from selective_eval.kernel.regression import LowRank
from selective_eval.kernel.settings import KernelSettings
from selective_eval.kernel.weighting import weighted_estimate
from selective_eval.methods.off_policy import DEBIASED, OFF_POLICY_METHODS, OffPolicyMethod
from selective_eval.ope import choices, record
from selective_eval.ope.checks import run_checks
from selective_eval.ope.differences import Differences
from selective_eval.ope.own_models import with_estimators_as_functions
from selective_eval.ope.policies import Target
from selective_eval.ope.preparing import prepare
from selective_eval.ope.recommendation import GivenPolicy
from selective_eval.ope.recommending import Chooser
from selective_eval.ope.result import OpeResult
from selective_eval.ope.rewards import outcome_tables, reward_tables
from selective_eval.ope.settings import OPE_OPTIONS, BanditRoles, OpeSettings
from selective_eval.ope.study import BanditStudy
from selective_eval.ope.verdicts import OpeVerdict, judge, judged_pairs
from selective_eval.parallel.context import one_blas_thread
from selective_eval.tables.in_memory import as_pandas, from_foreign, is_column
from selective_eval.tables.reading import Reading


@with_keywords(*OPE_OPTIONS)
def ope(
    log: pd.DataFrame,
    *,
    target: Target,
    outcomes: pd.DataFrame | None = None,
    settings: KernelSettings | Mapping[str, Any] | None = None,
    progress: bool = False,
    **options: Any,
) -> OpeResult:
    """Estimate the value and the reward distribution of policies that were never run.

    Parameters
    ----------
    log
        A pandas, polars, Arrow or DuckDB table with a row for each logged case.
    target
        Rows with the contexts, and the action or a column of probabilities for each action, and
        optionally ``policy`` and ``probability``. Or an array of logged cases by actions. Or the
        names of columns of the log. Or a function from a DataFrame of the logged contexts to
        actions, or to their probabilities. Or a dict of these, by policy name.
    outcomes
        A second data set, with the reward and the ultimate ``outcome``, and any of the contexts.
        A policy's value is then its mean outcome, and otherwise its mean reward.
    settings
        Hyperparameters and the solver, as ``KernelSettings`` or a dict of its fields.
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
    if not isinstance(settings, KernelSettings):
        settings = from_mapping(KernelSettings, settings or {}, "setting")
    named = [OFF_POLICY_METHODS[name] for name in asked.methods]
    choices.require_consistent(outcomes is not None, roles, named, settings)
    choices.require_debiased(asked, roles, named)
    log = as_pandas(log)
    tables = {"log": log, "target": target, "outcomes": outcomes}
    files = {name: Reading.of(own) for name, own in tables.items() if isinstance(own, pd.DataFrame)}
    notices = [f"{name}: {line}" for name, own in files.items() for line in own.notices]
    codes = Reading.of(log).kept_as_codes(log, roles.context)
    roles = replace(roles, categorical=tuple(dict.fromkeys([*roles.categorical, *codes])))
    log, target = _plain(log), _plain(target)
    outcomes = None if outcomes is None else _plain(as_pandas(outcomes)).rename(columns=str)
    reads_propensities = not named or any(not method.from_kernel for method in named)
    if reads_propensities and asked.propensity_model is None:
        roles = choices.with_propensity(log, roles, notices)
    target = with_estimators_as_functions(target)
    study = prepare(log, target, outcomes, roles, settings, notices, asked.baseline)
    study = choices.with_models(study, asked)
    for name in set(asked.out_of_sample) - set(study.policies):
        raise unknown_name("policy", name, study.policies)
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
    sources = {name: own.source for name, own in files.items() if own.source}
    result = _result(study, estimates, asked, {"notices": notices, "files": sources}, log)
    return replace(result, _given={own.name: GivenPolicy(own, roles) for own in study.given})


def _plain(given: Any) -> Any:
    """Tables in pandas, without their ``attrs``, which pandas would compare at every join."""
    if isinstance(given, Mapping):
        return {name: _plain(own) for name, own in given.items()}
    if not is_column(given) and isinstance(given := from_foreign(given), pd.DataFrame):
        given = given.copy(deep=False)
        given.attrs = {}
    return given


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
    study: BanditStudy,
    estimates: dict[str, Gaussian],
    asked: OpeSettings,
    inputs: dict[str, Any],
    log: pd.DataFrame,
) -> OpeResult:
    found = record.posteriors(study, estimates)
    moments, draws = (
        record.moments(study, found),
        record.draws(study, found, asked.draws, asked.seed),
    )
    differences = Differences(moments, draws, study.edges != UNBOUNDED)
    headline, checks = next(iter(estimates)), run_checks(study, estimates, asked)
    tables = record.value_tables(study, found, draws, asked)
    tables |= _distributions(study, found, differences, asked)
    tables["difference_variances"] = record.difference_variances(
        study, estimates[headline], asked.baseline
    )
    verdicts: list[OpeVerdict] = []
    advice = None
    joint_level = differences.joint_level(
        headline, filter(None, judged_pairs(study, asked).values()), asked.level
    )
    if headline == DEBIASED.name:
        verdicts, tables["sensitivity"] = judge(study, differences, checks, asked, joint_level)
        with one_blas_thread():
            tables["strategies"], advice = Chooser(
                study, estimates[headline], checks, asked
            ).advice()
        advice |= _actions(study, log)
    options = {name: getattr(asked, name) for name in ("level", "seed", "lower_is_better", "draws")}
    about = record.description(study) | options | {"joint_level": joint_level} | inputs
    about["run_date"] = date.today().isoformat()
    return OpeResult.assemble(tables, moments, draws, checks, about, verdicts, advice)


def _actions(study: BanditStudy, log: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """What it takes to give actions in the log's own type, and each policy that has only one."""
    if not (study.actions and study.actions.levels):
        return {"actions": {}, "constants": {}}
    logged = log[study.actions.name].dropna().drop_duplicates()
    codes = study.actions.encode(logged, "log").astype(int)
    own = {
        study.actions.levels[k]: x for k, x in zip(codes, logged.tolist(), strict=True) if k >= 0
    }
    chosen = {
        one.name: one.rows[study.actions.name].drop_duplicates().tolist() for one in study.given
    }
    constants = {name: actions[0] for name, actions in chosen.items() if len(actions) == 1}
    return {
        key: {name: x if isinstance(x, int | float) else str(x) for name, x in some.items()}
        for key, some in (("actions", own), ("constants", constants))
    }


def _distributions(
    study: BanditStudy, found: record.Posteriors, differences: Differences, asked: OpeSettings
) -> dict[str, pd.DataFrame]:
    """Describe the reward and any outcome. Effects on the valued mean are the headline's own."""
    headline, has_outcome = next(iter(found)), study.problem.second is not None
    stage = study.debiased if headline == DEBIASED.name else study.problem.embedding
    tables = reward_tables(study, stage, asked)
    if has_outcome:
        tables |= outcome_tables(study, stage, found[headline], asked)
    if has_outcome or headline == DEBIASED.name:
        effects = tables["outcome_effects" if has_outcome else "effects"]
        means = [
            differences.of(headline, pair) for pair in study.roster.pairs(asked.baseline).values()
        ]
        ends = [(own.mean, *own.interval(asked.level)) for own in means]
        effects.loc[:: len(effects) // len(ends), ["value", "lower", "upper"]] = ends
    return tables
