"""All that one evaluation needs, validated, and free of the user's own objects."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from selective_eval.core.arrays import Bools
from selective_eval.core.messages import InputError, notify
from selective_eval.core.options import as_tuple
from selective_eval.evaluate.assess import assess
from selective_eval.evaluate.check import as_log
from selective_eval.evaluate.fit import fit_all
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.settings import Analysis
from selective_eval.log.cases import failure_codes
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.meanings import NEITHER, YES
from selective_eval.parallel.tasks import fingerprint
from selective_eval.parallel.workers import Workers
from selective_eval.policy.policies import Policy, column_names, default_policy, read_policies
from selective_eval.questions.columns import with_amounts_kept
from selective_eval.tables.frames import rows_where, select_columns


@dataclass(frozen=True, eq=False)
class Study:
    """A log, the policies to try on it, and the settings."""

    log: DecisionLog
    policies: list[Policy]
    analysis: Analysis
    truth: Bools | None

    @classmethod
    def of(
        cls,
        table: pd.DataFrame | DecisionLog,
        roles: dict[str, Any],
        policies: tuple[Any, Any, Sequence[str]],
        analysis: Analysis,
        truth: str | None,
        progress: bool,
    ) -> "Study":
        """Read the log. ``policies`` are the scores, the rules, and the names of safety scores."""
        if not isinstance(table, DecisionLog):
            carried = [*as_tuple(roles.get("carried")), *column_names(*policies[:2])]
            roles = roles | {"carried": carried}
        log = with_amounts_kept(as_log(table, roles), analysis.gain, analysis.loss)
        for notice in log.ledger.notices:
            notify(notice, progress)
        true_outcomes = None if truth is None else _true_outcomes(log, truth)
        return cls(log, read_policies(log, *policies), analysis, true_outcomes)

    @property
    def fingerprint(self) -> str:
        """A hash of everything that the evaluation depends on."""
        log, policies = self.log, [vars(policy) for policy in self.policies]
        analysis = replace(self.analysis, sampler=replace(self.analysis.sampler, cores=None))
        settings = repr((log.roles, asdict(log.ledger), analysis))
        return fingerprint(log.cases, settings, policies, self.truth)

    def part(self, rows: Bools, description: str) -> "Study":
        """The same study on some of the cases."""
        policies = [replace(policy, risk=policy.risk[rows]) for policy in self.policies]
        for policy in policies:
            if policy.own_rate(self.log.weights[rows]) == 0:
                raise InputError(f"The rule {policy.name!r} accepts none of these cases.")
        truth = None if self.truth is None else self.truth[rows]
        return Study(self.log._part(rows, description), policies, self.analysis, truth)

    def with_a_policy(self) -> "Study":
        """Fit the default policy, if none was given."""
        return replace(self, policies=self.policies or [default_policy(self.log)])

    def run(self, workers: Workers) -> Evaluation:
        """Fit the models and score the policies."""
        fitted = fit_all(self.log, self.policies, self.analysis, self.truth, workers)
        return assess(fitted, self.policies)


def _true_outcomes(log: DecisionLog, name: str) -> Bools:
    if name in log.roles.modelled:
        raise InputError(f"Column {name!r} holds the truth, so it cannot also be a feature.")
    column = select_columns(log._rows, (name,))[name]
    codes = failure_codes(column, log.roles)
    if (codes == NEITHER).any():
        unknown = pd.Series(codes == NEITHER, index=column.index)
        raise InputError(f"The truth {name!r} is unknown in {rows_where(unknown)}. Drop --truth.")
    return codes == YES
