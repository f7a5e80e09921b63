"""Say what a log holds and test its design, before anything is sampled."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from selective_eval.checks.design import log_checks
from selective_eval.checks.overlap import check_log_overlap, find_support
from selective_eval.core.messages import in_python_words
from selective_eval.core.options import options_of, with_keywords
from selective_eval.evaluate.study import as_log
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.description import describe_log
from selective_eval.log.roles import Roles
from selective_eval.outcomes.stages import stages_for_checks
from selective_eval.policy.information import with_policies_as_terms
from selective_eval.policy.policies import Policy
from selective_eval.report.terminal import check_text


@with_keywords(*options_of(Roles))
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
