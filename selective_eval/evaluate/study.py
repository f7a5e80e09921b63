"""All that one evaluation needs, validated, and free of the user's own objects."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from selective_eval.core import Bools, InputError, as_tuple, notify, quoted, unknown_name
from selective_eval.core.records import Vocabulary
from selective_eval.evaluate.settings import Analysis, Candidates
from selective_eval.log.decision_log import DecisionLog, user_table
from selective_eval.log.derived import part_of_log
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.outcomes import like_the_outcome
from selective_eval.outcomes.stages import known_outcomes
from selective_eval.parallel.tasks import fingerprint
from selective_eval.policy.in_sample import SIGNS, with_training_tested
from selective_eval.policy.policies import (
    Policy,
    by_name,
    column_names,
    default_policy,
    read_policies,
)
from selective_eval.questions.columns import require_both_stakes, with_amounts_kept
from selective_eval.questions.pairing import Pairing
from selective_eval.strategies.space import require_sound_aims
from selective_eval.tables.frames import rows_where


@dataclass(frozen=True, eq=False)
class Study:
    """A log, the policies to try on it, and the settings.

    Attributes
    ----------
    known
        The weights of the log's outcomes. After the fit, they are those that it used.
    truth
        In a simulation, whether each case would have failed. No estimate reads it.
    segments
        How many segments are evaluated side by side.
    """

    log: DecisionLog
    known: KnownOutcomes
    policies: list[Policy]
    analysis: Analysis
    truth: Bools | None
    segments: int = 1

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
        analysis.require_within_limits()
        given = vars(table.roles) if isinstance(table, DecisionLog) else roles
        candidates = with_champion(candidates, analysis.champion, given.get("old_rule"))
        if not isinstance(table, DecisionLog):
            roles = roles_for(roles, candidates)
        log = with_amounts_kept(as_log(table, roles), analysis.gain, analysis.loss)
        require_sound_aims(analysis, log.roles, analysis.gain is not None)
        policies = [*by_name(candidates.scores), *by_name(candidates.rules)]
        for name in set(log.roles.known_beforehand) - {*log.cases, *policies}:
            raise unknown_name("feature or score", name, [*log.roles.modelled, *policies])
        for notice in log.ledger.notices:
            notify(notice, progress)
        truth = None if candidates.truth is None else _true_outcomes(log, candidates.truth)
        known = known_outcomes(log, analysis.priors)
        return cls(log, known, _policies(log, known, candidates, analysis.seed), analysis, truth)

    @property
    def champion(self) -> Policy | None:
        """The policy that the others must beat, if one is named."""
        return None if self.analysis.champion is None else self.chosen(self.analysis.champion)[0]

    @property
    def contenders(self) -> int:
        """The number of comparisons, for the Bonferroni correction."""
        eligible = [p for p in self.policies if p is not self.champion and p.training not in SIGNS]
        return max(len(eligible), 1) * self.segments

    @property
    def cores(self) -> int | None:
        """How many cores may work on it. By default, all."""
        return self.analysis.sampler.cores

    @property
    def words(self) -> Vocabulary:
        """The words that were given, or else the decision's labels, or else a lender's."""
        roles = self.log.roles
        labels = [label.lower() for label in (*roles.accepted, *roles.refused)]
        if self.analysis.words:
            return Vocabulary(*self.analysis.words)
        if len(roles.accepted) == len(roles.refused) == 1 and all(map(_is_participle, labels)):
            return Vocabulary(*labels)
        is_lender = roles.has_strategy or roles.knockout or self.analysis.champion
        return Vocabulary("approved", "declined") if is_lender else Vocabulary()

    def pairing(self, policy: Policy, baseline: Policy | None = None) -> Pairing:
        """A policy beside the deciders at their rate, or beside another at the operating rate."""
        return Pairing.of(self.log, policy, baseline, self.analysis.operating_rate)

    @property
    def challenges(self) -> list[Pairing]:
        """Each policy beside the champion, if there is one."""
        champion = self.champion
        return [self.pairing(p, champion) for p in self.policies if champion not in (None, p)]

    @property
    def fingerprint(self) -> str:
        """A hash of everything that the evaluation depends on."""
        log, policies = self.log, [vars(policy) for policy in self.policies]
        analysis = replace(self.analysis, sampler=replace(self.analysis.sampler, cores=None))
        settings = repr((log.roles, asdict(log.ledger), analysis, self.segments))
        return fingerprint(log.cases, settings, policies, self.truth)

    def part(self, rows: Bools, description: str) -> "Study":
        """The same study on some of the cases."""
        policies = [policy.part(rows) for policy in self.policies]
        for policy in policies:
            if policy.reach(self.log.weights[rows])[1] == 0 or not policy.scored.any():
                raise InputError(f"The policy {policy.name!r} accepts none of these cases.")
        truth = None if self.truth is None else self.truth[rows]
        log = part_of_log(self.log, rows, description)
        return Study(log, known_outcomes(log, self.analysis.priors), policies, self.analysis, truth)

    def chosen(self, name: str | None) -> list[Policy]:
        """The policy named, or else all."""
        names = [policy.name for policy in self.policies]
        if name is not None and (not isinstance(name, str) or name not in names):
            raise unknown_name("policy", name, names)
        return [policy for policy in self.policies if name in (None, policy.name)]

    def with_late_policies(self, candidates: Candidates) -> "Study":
        """Add policies that the fits have not seen."""
        added = _policies(self.log, self.known, candidates, self.analysis.seed)
        if not added:
            raise InputError("There is no policy to add. Give scores or rules.")
        for name in {policy.name for policy in added} & {policy.name for policy in self.policies}:
            raise InputError(f"There is already a policy {name!r}. Name this one in a dict.")
        return replace(self, policies=[*self.policies, *(replace(p, late=True) for p in added)])

    def with_settings(self, changes: Mapping[str, Any]) -> "Study":
        """Change settings that no fit depends on. Any column that they name must have been kept."""
        analysis, cases = replace(self.analysis, **changes), self.log.cases
        if (stakes := (analysis.gain, analysis.loss)) != (None, None):
            require_both_stakes(self.log.roles, *stakes)
        for name in stakes:
            if isinstance(name, str) and name not in cases:
                raise InputError(
                    f"The evaluation does not hold the column {name!r}. Give a number, or one of "
                    f"{quoted(cases.select_dtypes('number'), 20)}, or evaluate again."
                )
        require_sound_aims(analysis, self.log.roles, analysis.gain is not None)
        return replace(self, analysis=analysis)

    def with_a_policy(self) -> "Study":
        """Fit the default policy, if none but the champion was given."""
        if any(policy.name != self.analysis.champion for policy in self.policies):
            return self
        return replace(self, policies=[default_policy(self.log, self.known), *self.policies])


def with_champion(candidates: Candidates, champion: str | None, old_rule: str | None) -> Candidates:
    """Take a champion that is not among the policies to be a column: the old rule, or a score."""
    scores, rules = by_name(candidates.scores), by_name(candidates.rules)
    if champion is not None and champion not in scores | rules:
        (rules if champion == old_rule else scores)[champion] = champion
    return replace(candidates, scores=scores, rules=rules)


def roles_for(roles: dict[str, Any], candidates: Candidates) -> dict[str, Any]:
    """Keep the policies' columns with the log, and tell it which way the old score runs."""
    carried = [*as_tuple(roles.get("carried")), *column_names(candidates.scores, candidates.rules)]
    safer = [name for name in candidates.higher_is_safer if name == roles.get("old_score")]
    return {"higher_is_safer": safer} | roles | {"carried": carried}


def _policies(
    log: DecisionLog, known: KnownOutcomes, candidates: Candidates, seed: int
) -> list[Policy]:
    """Read the policies, and test those that are not known to predate the outcomes."""
    scores, old = by_name(candidates.scores), log.roles.higher_is_safer
    safer = [name for name in candidates.higher_is_safer if name not in old]
    safer += [name for name, given in scores.items() if isinstance(given, str) and given in old]
    policies = read_policies(log, known, scores, candidates.rules, safer, seed)
    names = [policy.name for policy in policies]
    for name in set(candidates.out_of_sample) - set(names):
        raise unknown_name("policy", name, names)
    exempt = (*candidates.out_of_sample, *log.roles.strategy_columns)
    return [
        replace(one, training="declared") if one.name in exempt else with_training_tested(log, one)
        for one in policies
    ]


def _is_participle(label: str) -> bool:
    return label.isalpha() and label.endswith("ed")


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
    values = like_the_outcome(column, log.cases[log.roles.outcome].to_numpy(), log.roles, [])
    if (unknown := pd.Series(values, index=column.index).isna()).any():
        raise InputError(f"The truth {name!r} is unknown in {rows_where(unknown)}. Drop --truth.")
    return values == 1
