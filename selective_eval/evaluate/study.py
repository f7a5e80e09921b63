"""All that one evaluation needs, validated, and free of the user's own objects."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from selective_eval.core import Bools, InputError, as_tuple, notify, quoted, unknown_name
from selective_eval.evaluate.settings import Analysis, Candidates
from selective_eval.log.cases import failure_codes
from selective_eval.log.decision_log import DecisionLog, user_table
from selective_eval.log.derived import part_of_log
from selective_eval.log.meanings import NEITHER, YES
from selective_eval.parallel.tasks import fingerprint
from selective_eval.policy.policies import Policy, column_names, default_policy, read_policies
from selective_eval.questions.columns import with_amounts_kept
from selective_eval.tables.frames import rows_where


@dataclass(frozen=True, eq=False)
class Study:
    """A log, the policies to try on it, and the settings.

    Attributes
    ----------
    truth
        In a simulation, whether each case would have failed. No estimate reads it.
    """

    log: DecisionLog
    policies: list[Policy]
    analysis: Analysis
    truth: Bools | None

    @classmethod
    def of(
        cls,
        table: pd.DataFrame | DecisionLog,
        roles: dict[str, Any],
        candidates: Candidates,
        analysis: Analysis,
        progress: bool,
    ) -> "Study":
        """Read the log and the policies."""
        scores, rules = candidates.scores, candidates.rules
        if not isinstance(table, DecisionLog):
            carried = [*as_tuple(roles.get("carried")), *column_names(scores, rules)]
            roles = roles | {"carried": carried}
        log = with_amounts_kept(as_log(table, roles), analysis.gain, analysis.loss)
        for notice in log.ledger.notices:
            notify(notice, progress)
        truth = None if candidates.truth is None else _true_outcomes(log, candidates.truth)
        policies = read_policies(log, scores, rules, candidates.higher_is_safer)
        return cls(log, policies, analysis, truth)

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
        return Study(part_of_log(self.log, rows, description), policies, self.analysis, truth)

    def chosen(self, name: str | None) -> list[Policy]:
        """The policy named, or else all."""
        names = [policy.name for policy in self.policies]
        if name is not None and (not isinstance(name, str) or name not in names):
            raise unknown_name("policy", name, names)
        return [policy for policy in self.policies if name in (None, policy.name)]

    def with_late_policies(
        self, scores: Any, rules: Any, higher_is_safer: Sequence[str]
    ) -> "Study":
        """Add policies that the fits have not seen."""
        added = read_policies(self.log, scores, rules, higher_is_safer)
        if not added:
            raise InputError("There is no policy to add. Give scores or rules.")
        for name in {policy.name for policy in added} & {policy.name for policy in self.policies}:
            raise InputError(f"There is already a policy {name!r}. Name this one in a dict.")
        return replace(self, policies=[*self.policies, *(replace(p, late=True) for p in added)])

    def with_a_policy(self) -> "Study":
        """Fit the default policy, if none was given."""
        return replace(self, policies=self.policies or [default_policy(self.log)])


def as_log(table: pd.DataFrame | DecisionLog, roles: dict[str, Any]) -> DecisionLog:
    """Validate a table, or take a log as it is."""
    if not isinstance(table, DecisionLog):
        return DecisionLog(table, **roles)
    if roles:
        raise InputError(
            f"{quoted(roles)} cannot be given with a DecisionLog, whose roles are already set. "
            "Check the spelling, or pass the DataFrame."
        )
    return table


def _true_outcomes(log: DecisionLog, name: str) -> Bools:
    if name in log.roles.modelled:
        raise InputError(f"Column {name!r} holds the truth, so it cannot also be a feature.")
    column = user_table(log).column(name)
    codes = failure_codes(column, log.roles)
    if (codes == NEITHER).any():
        unknown = pd.Series(codes == NEITHER, index=column.index)
        raise InputError(f"The truth {name!r} is unknown in {rows_where(unknown)}. Drop --truth.")
    return codes == YES
