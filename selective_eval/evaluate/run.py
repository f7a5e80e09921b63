"""Evaluate policies on a decision log."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.core.messages import notify
from selective_eval.core.options import as_tuple
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.settings import DEFAULT_RATES, Analysis
from selective_eval.evaluate.study import Study
from selective_eval.log.decision_log import DecisionLog
from selective_eval.parallel.workers import Workers


def evaluate(
    table: pd.DataFrame | DecisionLog,
    *,
    scores: Any = None,
    rules: Any = None,
    higher_is_safer: Sequence[str] = (),
    rates: Sequence[float] = DEFAULT_RATES,
    methods: Sequence[str] = (),
    level: float = 0.9,
    rho: Sequence[float] = (),
    parcelling_factor: float = 2.0,
    gain: float | str | None = None,
    loss: float | str | None = None,
    operating_rate: float | None = None,
    target_width: float | None = None,
    imputations: int = 0,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    sampler: Mapping[str, Any] | None = None,
    seed: int = 0,
    truth: str | None = None,
    scheduler: str | None = None,
    checkpoints: str | Path | None = None,
    progress: bool = True,
    **roles: Any,
) -> Evaluation:
    """Estimate the failure rate that each policy would have had, at each acceptance rate.

    Parameters
    ----------
    table
        A :class:`DecisionLog`, or a DataFrame with its ``roles`` as keyword arguments.
    scores
        Risk scores: one, a list, or a dict by name. Each is a column's name, a Series (matched by
        index), a function of the table, or a fitted scikit-learn estimator. With no scores and no
        rules, the policy is a logistic model of the features, cross-fitted on accepted cases.
    rules
        Policies that say 1 to accept and 0 to refuse, in the same forms.
    higher_is_safer
        The names of the scores on which a higher value means less risk.
    rates
        The acceptance rates of the curve.
    methods
        The methods to run. By default, all that suit the log's size and design.
    level
        The probability inside each equal-tailed interval.
    rho
        Hidden correlations for the sensitivity sweep: the two ends of a range, or any other
        number of single values. Where the log cannot estimate it, the default is 0 to 0.6.
    parcelling_factor
        How many times as often ``parcelling`` takes refused cases to fail.
    gain, loss
        What an accepted case earns if it succeeds, and costs if it fails: each a positive number
        or a column's name. With them the report recommends a cut-off.
    operating_rate
        The acceptance rate at which swap sets, groups and pairs of policies are compared. By
        default, the deciders' rate, or a rule's own.
    target_width
        The width of interval, as a failure rate, for which to size a trial.
    imputations
        How many imputed sets of outcomes :meth:`Evaluation.write` exports. By default, none.
    priors
        Overrides, as ``{model: {name: "Normal(mu=0, sigma=1)"}}``. See :func:`default_priors`.
    sampler
        Any of ``draws``, ``tune``, ``chains``, ``cores``, ``target_accept``, ``literal`` and
        ``exact``.
    seed
        Fixes every random choice.
    truth
        In a simulation, the column of every case's true outcome. It adds the true curve.
    scheduler
        The address of a Dask scheduler, whose cluster then runs the fits.
    checkpoints
        A folder in which to keep each finished fit. After an interruption, the same call takes
        them up again.
    progress
        Whether to show notices and progress bars, on standard error.

    Returns
    -------
    Evaluation
    """
    analysis = Analysis(
        rates=as_tuple(rates),
        methods=as_tuple(methods),
        level=level,
        seed=seed,
        rho=as_tuple(rho),
        parcelling_factor=parcelling_factor,
        sampler=sampler or {},  # type: ignore[arg-type]
        priors=priors or {},
        gain=gain,
        loss=loss,
        operating_rate=operating_rate,
        target_width=target_width,
        imputations=imputations,
    )
    workers = Workers(analysis.sampler.cores, scheduler, checkpoints, progress)
    study = Study.of(table, roles, (scores, rules, higher_is_safer), analysis, truth, progress)
    evaluation = study.with_a_policy().run(workers)
    for check in evaluation.checks:
        # A fit that did not converge is never kept quiet.
        notify(str(check), check.status == "fail" and (progress or check.name == "convergence"))
    return evaluation
