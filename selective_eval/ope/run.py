"""The steps of an off-policy evaluation, in order."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral

import pandas as pd

from selective_eval.core.arrays import Floats
from selective_eval.core.messages import InputError, notify, unknown_name
from selective_eval.kernel.estimators import ESTIMATORS, NEED_OUTCOMES
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.settings import KernelSettings
from selective_eval.kernel.weighting import WEIGHTING, weighted_estimate
from selective_eval.ope import record
from selective_eval.ope.checks import run_checks
from selective_eval.ope.policies import Target
from selective_eval.ope.result import LOGGED, OpeResult
from selective_eval.ope.rewards import Questions, pairs_to_compare, reward_tables
from selective_eval.ope.study import Roles, Study, prepare

METHODS = (*ESTIMATORS, *WEIGHTING)
PROPENSITY_NAMES = ("propensity", "propensity_score")


def ope(
    log: pd.DataFrame,
    *,
    context: str | Sequence[str],
    action: str | None = None,
    reward: str | Sequence[str],
    target: Target,
    outcomes: pd.DataFrame | None = None,
    outcome: str | None = None,
    methods: str | Sequence[str] = (),
    propensity: str | None = None,
    categorical: str | Sequence[str] = (),
    action_kind: str | None = None,
    logged_contexts: bool = False,
    drop_incomplete: bool = False,
    baseline: str | None = None,
    level: float = 0.9,
    quantiles: Sequence[float] = (0.1, 0.5, 0.9),
    tail: float = 0.1,
    thresholds: Sequence[float] = (),
    functions: Mapping[str, Callable[[Floats], Floats]] | None = None,
    settings: KernelSettings | None = None,
    draws: int = 1000,
    seed: int = 0,
    progress: bool = False,
) -> OpeResult:
    """Estimate the value and the reward distribution of policies that were never run.

    Parameters
    ----------
    log
        A row for each logged case.
    context, action, reward
        Column names. With no action, the target is another population, such as the treated, and
        the answer is what it would get if handled as the logged one was. Several reward columns
        need ``outcomes``.
    target
        Rows with the context and action columns, and optionally ``policy`` and ``probability``.
        Or a function from a DataFrame of the logged contexts to an action for each, or to a
        DataFrame or dict of probabilities by action. Or a dict of these, by policy name.
    outcomes, outcome
        A second data set with the reward, and its column of the ultimate outcome. A policy's value
        is then its mean outcome, and otherwise its mean reward.
    methods
        From ``bayes-cfmp``, ``two-stage``, ``cfmp``, ``bayes-rcfme``, ``bayes-cfme``, ``cfme``,
        ``ips``, ``snips`` and ``doubly-robust``. The default is those that suit the data.
    propensity
        The column of the logged action's probability. One named ``propensity`` or
        ``propensity_score`` is found without being named.
    categorical
        Numeric context columns that hold codes.
    action_kind
        ``"discrete"`` or ``"continuous"``. By default, text and whole numbers are discrete,
        unless few of the numbers repeat.
    logged_contexts
        Use the target as a look-up table for the logged contexts, in place of its own.
    drop_incomplete
        Leave out rows with missing values, which are otherwise an error.
    baseline
        The policy to compare the others with. The default is the logging policy, ``"(logged)"``.
    level
        The probability of every interval and band.
    quantiles, tail, thresholds, functions
        What to report of the reward: these quantiles, the mean of this share at each end (CVaR),
        the probability of exceeding each threshold, and the mean of each named function.
    settings
        Hyperparameters and the solver.
    draws, seed
        Posterior draws in each of four chains, and their seed. Estimates depend on neither.
    progress
        Print steps and notices to standard error.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    settings = settings or KernelSettings()
    questions = Questions(level, quantiles, tail, thresholds, functions or {})
    asked = _names(methods)
    _require_consistent(outcomes, outcome, asked, settings)
    _require_count("number of draws", draws, 1)
    _require_count("seed", seed, 0)
    tables = {"log": log, "target": target, "outcomes": outcomes}
    files = {name: own.attrs for name, own in tables.items() if isinstance(own, pd.DataFrame)}
    notices = [f"{name}: {line}" for name, own in files.items() for line in own.get("notices", ())]
    if propensity is None and action and (not asked or set(asked) & set(WEIGHTING)):
        propensity = _find_propensity(log, {*_names(context), action, *_names(reward)}, notices)
    roles = Roles(
        context=_names(context),
        action=action,
        rewards=_names(reward),
        outcome=outcome,
        propensity=propensity,
        categorical=_names(categorical),
        action_kind=action_kind,
        logged_contexts=logged_contexts,
        drop_incomplete=drop_incomplete,
    )
    study = prepare(log, target, outcomes, roles, settings, notices)
    if baseline is not None and baseline not in (*study.policies, LOGGED):
        raise unknown_name("policy", baseline, (*study.policies, LOGGED))
    chosen = _choose_methods(study, asked)
    for notice in notices:
        notify(notice, progress)

    estimates = {method: _estimate(study, method, progress) for method in chosen}
    notify("Estimating the reward's distribution.", progress)
    results = record.value_tables(study, estimates, level)
    results |= reward_tables(study, questions, pairs_to_compare(study.policies, baseline))
    about = record.description(study) | {"level": level, "seed": seed, "notices": notices}
    about["files"] = {name: own["source"] for name, own in files.items() if "source" in own}
    return OpeResult.assemble(
        results,
        record.moments(study, estimates),
        record.posterior(study, estimates, draws, seed),
        run_checks(study, estimates),
        about,
    )


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _require_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"The {name} must be a whole number of {least} or more, not {value!r}.")


def _require_consistent(
    outcomes: pd.DataFrame | None,
    outcome: str | None,
    asked: Sequence[str],
    settings: KernelSettings,
) -> None:
    if (outcomes is None) != (outcome is None):
        raise InputError("--outcomes (the second data set) and --outcome (its column) go together.")
    for method in asked:
        if method not in METHODS:
            raise unknown_name("method", method, METHODS)
        if method in NEED_OUTCOMES and outcomes is None:
            raise InputError(
                f"The method {method!r} needs a second data set. Give --outcomes and --outcome, "
                "or use 'bayes-cfme' for the mean reward."
            )
    for_link = settings.outcome_ridge, settings.measure, None if settings.calibrate else True
    if outcomes is None and any(setting is not None for setting in for_link):
        raise InputError(
            "--outcome-ridge, --measure and --no-calibrate apply only with --outcomes."
        )


def _find_propensity(log: pd.DataFrame, taken: set[str], notices: list[str]) -> str | None:
    for name in PROPENSITY_NAMES:
        if name in getattr(log, "columns", ()) and name not in taken:
            notices.append(f"Column {name!r} was taken as the logged action's propensity.")
            return name
    return None


def _choose_methods(study: Study, asked: Sequence[str]) -> list[str]:
    """Order the methods from the most complete, since the first is the headline."""
    if study.ratios is None and set(asked) & set(WEIGHTING):
        raise InputError(
            "The weighting methods need discrete actions and their logged probabilities. Give "
            "--propensity (and --action-kind discrete for codes), or choose another --method."
        )
    kernel = ("bayes-cfme",) if study.problem.second is None else NEED_OUTCOMES
    wanted = asked or (*kernel, "cfme", *(() if study.ratios is None else WEIGHTING))
    return [method for method in METHODS if method in wanted]


def _estimate(study: Study, method: str, progress: bool) -> Gaussian:
    notify(f"Fitting {method}.", progress)
    if method in ESTIMATORS:
        return ESTIMATORS[method](study.problem)
    assert study.ratios is not None
    return weighted_estimate(method, study.problem, study.ratios)
