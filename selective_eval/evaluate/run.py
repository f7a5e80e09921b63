"""Check a decision log, and evaluate policies on it."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from selective_eval.checks.design import log_checks
from selective_eval.checks.overlap import check_log_overlap, find_support
from selective_eval.core import notify
from selective_eval.core.messages import in_python_words
from selective_eval.core.options import options_of, take, with_keywords
from selective_eval.evaluate.assess import assess
from selective_eval.evaluate.fit import fit_all
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.settings import EVALUATE_OPTIONS, Analysis, Candidates, Demo, Running
from selective_eval.evaluate.study import Study, as_log
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.description import describe_log
from selective_eval.outcomes.stages import stages_for_checks
from selective_eval.parallel.context import one_blas_thread
from selective_eval.parallel.workers import Workers
from selective_eval.policy.information import with_policies_as_terms
from selective_eval.policy.policies import Policy
from selective_eval.report.terminal import check_text
from selective_eval.simulate.lender import LENDER_OPTIONS, simulate_lender
from selective_eval.simulate.logs import simulate_log


@with_keywords(*EVALUATE_OPTIONS, *options_of(Running))
def evaluate(table: pd.DataFrame | DecisionLog, **options: Any) -> Evaluation:
    """Estimate the failure rate that each policy would have had, at each acceptance rate.

    ``scores`` and ``rules`` are each one policy, a list, or a dict by name. A policy is a column's
    name, a Series (matched by index), a function of the table, or a scikit-learn estimator. An
    unfitted estimator, like the default score, is cross-fitted on the cases with an outcome.

    Parameters
    ----------
    table
        A :class:`DecisionLog`; or a DataFrame, with the roles of :class:`DecisionLog` as keywords.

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


def run_study(study: Study, workers: Workers) -> Evaluation:
    """Fit the models and score the policies."""
    return Evaluation(assess(fit_all(study, workers)))


def check(table: pd.DataFrame | DecisionLog, **roles: Any) -> dict[str, Any]:
    """Say what a log holds, and whether its design can answer the question.

    Parameters
    ----------
    table
        A :class:`DecisionLog`, or a DataFrame with its ``roles`` as keyword arguments.

    Returns
    -------
    dict
        What ``selective-eval check --json`` prints: ``cases``, ``deciders``, ``accepted``,
        ``failures``, ``features``, ``checks`` and the account of the rows left out. It prints as
        the command's plain text.

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=1_500, deciders=15)
    >>> roles = dict(decision="accepted", outcome="failed", decider="decider", features="x")
    >>> found = se.check(table, **roles)
    >>> found["cases"], found["checks"][0]["name"], found["checks"][0]["status"]
    (1500, 'leniency-spread', 'pass')
    """
    log = as_log(table, roles)
    # The checks read the same columns as in an evaluation of these scores.
    scores = [
        Policy(n, log.cases[n].to_numpy(float))
        for n in log.roles.carried
        if n not in log.roles.modelled
    ]
    log = with_policies_as_terms(log, scores)
    stages = stages_for_checks(log, {})
    checks = [asdict(one) for one in (*log_checks(stages), check_log_overlap(find_support(log)))]
    return _Checked(
        describe_log(log, stages.known), checks=checks, notices=list(log.ledger.notices)
    )


class _Checked(dict[str, Any]):
    """A dict that prints as the command does."""

    def __repr__(self) -> str:
        return in_python_words("\n".join([check_text(self), *self.get("notices", ())]))


def demo(*, seed: int = 0, progress: bool = True, world: str = "judges") -> Evaluation:
    """Evaluate a score on a simulated log, beside the true curve.

    Parameters
    ----------
    world
        ``"judges"``, where 25 deciders get cases at random; or ``"lending"``, where a scorecard
        with a cut-off, a knock-out rule and overrides meets a challenger.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.demo(progress=False).headline
    'cfbi-flexible'
    """
    settings = {"truth": "true_failed", "seed": seed, "progress": progress}
    if Demo(world).world == "lending":
        return evaluate(simulate_lender(seed=seed), **LENDER_OPTIONS, **settings)
    table = simulate_log(cases=2_500, deciders=25, kind="probabilistic", seed=seed)
    roles = {"decision": "accepted", "outcome": "failed", "decider": "decider", "features": ["x"]}
    return evaluate(table, **roles, scores="score", **settings)
