"""Evaluate policies on a decision log."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.core import notify
from selective_eval.core.options import document, given_keywords, options_of, require_known, take
from selective_eval.evaluate.assess import assess
from selective_eval.evaluate.fit import fit_all
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.settings import EVALUATE_OPTIONS, Analysis, Candidates, Running
from selective_eval.evaluate.study import Study
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.roles import Roles
from selective_eval.parallel.context import one_blas_thread
from selective_eval.parallel.workers import Workers

Names = str | Iterable[str]
Labels = str | float | Iterable[str | float]
Numbers = float | Iterable[float]
_OPTIONS = {one.name: one for one in (*options_of(Roles), *EVALUATE_OPTIONS, *options_of(Running))}


# The keywords are written out because editors read the source. A test holds them to the options.
def evaluate(
    table: pd.DataFrame | DecisionLog,
    *,
    decision: str | None = None,
    outcome: str | None = None,
    features: Names = (),
    decider: str | None = None,
    scores: Any = None,
    higher_is_safer: Names = (),
    # Labels
    accepted: Labels = (),
    refused: Labels = (),
    undecided: Labels = (),
    failure: Labels = (),
    success: Labels = (),
    pending: Labels = (),
    not_taken_up: Labels = (),
    wanted: str | None = None,
    # Rows and features
    id: str | None = None,
    cluster: str | None = None,
    weight: str | None = None,
    count: str | None = None,
    drop_incomplete: bool = False,
    categorical: Names = (),
    order: Mapping[str, Labels] | None = None,
    known_beforehand: Names = (),
    decision_only: Names = (),
    outcome_only: Names = (),
    carried: Names = (),
    splines: bool | None = None,
    # Deciders and groups
    strata: Names = (),
    decider_within: str | None = None,
    random_assignment: bool = False,
    groups: Names = (),
    disparity: str | None = None,
    # The old strategy
    old_score: str | None = None,
    old_cutoff: float | None = None,
    old_rule: str | None = None,
    old_probability: str | None = None,
    knockout: str | None = None,
    # Ages and periods
    horizon: float | str | timedelta | None = None,
    duration: str | None = None,
    start: str | None = None,
    end: str | None = None,
    as_of: str | date | None = None,
    entry: str | None = None,
    period: str | None = None,
    # Bureau outcomes, losses and trials
    proxy: str | None = None,
    proxy_age: str | None = None,
    proxy_sensitivity: float | None = None,
    proxy_specificity: float | None = None,
    proxy_selection: Numbers | None = None,
    exposure: str | None = None,
    loss_amount: str | None = None,
    trial: str | None = None,
    trial_probability: str | None = None,
    target_width: float | None = None,
    # Policies and the recommendation
    rules: Any = None,
    champion: str | None = None,
    out_of_sample: Names = (),
    unscored: str | None = None,
    rates: Numbers | None = None,
    operating_rate: float | None = None,
    gain: float | str | None = None,
    loss: float | str | None = None,
    target_bad_rate: float | None = None,
    objective: str | None = None,
    split_on: Names = (),
    max_referred: float | None = None,
    max_swap_ins: float | None = None,
    max_gap: float | None = None,
    # Methods and assumptions
    methods: Names = (),
    level: float = 0.9,
    parcelling_factor: float = 2.0,
    seed: int = 0,
    rho: Numbers = (),
    refused_multiple: Numbers = (),
    base_rate: Numbers = (),
    estimate_rho: bool = False,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    sampler: Mapping[str, Any] | Sampler | None = None,
    # Outputs, and where it runs
    words: Names = (),
    failure_definition: str | None = None,
    truth: str | None = None,
    imputations: int = 0,
    training_set: bool = False,
    scheduler: Any = None,
    checkpoints: str | Path | None = None,
    progress: bool = True,
    **misspelt: Any,
) -> Evaluation:
    """Estimate how each policy would have done, and recommend a strategy.

    ``scores`` and ``rules`` are each one policy, a list, or a dict by name. A policy is a column's
    name, a Series (matched by index), a function of the table, or a scikit-learn estimator. An
    unfitted estimator, like the default score, is cross-fitted on the cases with an outcome.

    Parameters
    ----------
    table
        A pandas, polars, Arrow or DuckDB table with a row for each case, which needs ``decision``
        and ``outcome``. Or a :class:`DecisionLog`, whose roles are already set.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=1_500, deciders=15)
    >>> roles = dict(decision="accepted", outcome="failed", decider="decider", features="x")
    >>> result = se.evaluate(table, **roles, scores="score", methods="cfbi-probit", progress=False)
    >>> result.headline, result.converged
    ('cfbi-probit', True)
    """
    options = given_keywords(evaluate, locals())
    require_known(misspelt, _OPTIONS.values(), "keyword")
    analysis, candidates = take(Analysis, options), take(Candidates, options)
    workers = take(Running, options).workers(analysis.sampler)
    study = Study.of(table, options, candidates, analysis, workers.progress)
    # On matrices of this shape, further BLAS threads mostly spin, and they would ignore `cores`.
    with one_blas_thread():
        evaluation = run_study(study.with_a_policy(), workers)
    for one in evaluation.checks:
        # A fit that did not converge is never kept quiet.
        notify(str(one), one.status == "fail" and (workers.progress or one.name == "convergence"))
    return evaluation


document(evaluate, [_OPTIONS[name] for name in evaluate.__kwdefaults__ or ()])


def run_study(study: Study, workers: Workers) -> Evaluation:
    """Fit the models and score the policies."""
    return Evaluation(assess(fit_all(study, workers)))
