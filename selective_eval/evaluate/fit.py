"""A study together with its outcome models.

A score with information beyond the features must enter the models, and would then move the other
scores' figures. So each has models of its own, and one joint set serves all the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.checks.cutoff import check_evident_cutoff, evident_cutoff
from selective_eval.checks.instrument import INSTRUMENT
from selective_eval.checks.leakage import check_leakage
from selective_eval.checks.overlap import Support, find_support
from selective_eval.core import DECIDERS, Check, notify, quoted
from selective_eval.evaluate.study import Study
from selective_eval.fitting.models import Models, fit_outcome_models
from selective_eval.fitting.plan import make_plan
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import with_columns, with_encoding, with_roles
from selective_eval.methods.registry import STATED
from selective_eval.outcomes.grouped import GroupedFit
from selective_eval.outcomes.stages import fit_stages
from selective_eval.parallel.workers import Workers
from selective_eval.policy.information import term_name, with_policies_as_terms
from selective_eval.policy.policies import Policy


@dataclass(frozen=True, eq=False)
class Fitted(Models):
    """A study and its joint fits, before any policy is scored against them.

    Attributes
    ----------
    recomputed
        If it came from a file of an earlier format, what that did not store.
    run_date
        The day of the fit. Such a file does not hold it.
    own
        By policy, the models that it would have had alone, where those are not the joint ones.
    """

    study: Study
    recomputed: str = ""
    run_date: str = ""
    own: Mapping[str, Models] = field(default_factory=dict)

    @cached_property
    def parts(self) -> dict[str, "Fitted"]:
        """For each policy, the same study under the models that answer for it."""
        study = self.study
        fitted = {
            one: Fitted(
                **vars(one), study=replace(study, log=one.stages.log, known=one.stages.known)
            )
            for one in set(self.own.values())
        }
        return {
            p.name: fitted[self.own[p.name]] if p.name in self.own else self for p in study.policies
        }

    def about(self, *names: str) -> "Fitted":
        """One policy's own fits, against the deciders or the champion. Otherwise the joint ones."""
        policies = set(names) - {DECIDERS, self.study.analysis.champion}
        return self.parts[policies.pop()] if len(policies) == 1 else self

    @property
    def runs(self) -> dict[str, Diagnostics]:
        """The diagnostics of every run of the sampler, the policies' own included."""
        runs = super().runs
        for models in dict.fromkeys(self.own.values()):
            whose = quoted(name for name in self.own if self.own[name] is models)
            runs |= {f"{run} for {whose}": found for run, found in models.runs.items()}
        return runs

    @property
    def assumes_risk_ratio(self) -> bool:
        """Whether more than a hidden signal sets the refused cases' risk."""
        return self.study.log.roles.corrects_models or self.plan.headline == STATED.name

    @cached_property
    def by_group(self) -> GroupedFit | None:
        """What answers the questions about the groups of ``--disparity``."""
        column = self.study.analysis.disparity
        return None if column is None else GroupedFit(self.imputer(None), column, self.group_fits)

    @property
    def instruments(self) -> tuple[str, ...]:
        """The columns that let the log estimate rho, where the deciders' leniency does not."""
        statuses = {check.name: check.status for check in self.plan.checks}
        is_needed = self.study.analysis.estimate_rho and statuses["leniency-spread"] != "pass"
        is_used = is_needed and statuses[INSTRUMENT] == "pass"
        return self.study.log.roles.decision_only if is_used else ()

    @cached_property
    def support(self) -> Support:
        """Which refused cases have no comparable accepted ones."""
        return find_support(self.study.log, self.plan.identified)


def fit_all(study: Study, workers: Workers) -> Fitted:
    """Do all the fitting that an evaluation needs, under one plan."""
    analysis, (study, sound, checks) = study.analysis, _screened(study)
    joint, alone = _logs(study, sound)
    stages = {
        log: fit_stages(log, analysis.priors) for log in dict.fromkeys([joint, *alone.values()])
    }
    plan = make_plan(stages[joint], analysis, len(stages))
    plan = replace(plan, checks=tuple({c.name: c for c in (*plan.checks, *checks)}.values()))
    for name, reason in plan.skipped.items():
        notify(f"Skipped: {name}. {reason}", workers.progress)
    if alone:
        notify(f"The scores get {len(stages)} fits, so that none moves another.", workers.progress)
    models = {log: fit_outcome_models(one, plan, analysis, workers) for log, one in stages.items()}
    study = replace(study, log=joint, known=stages[joint].known)
    own = {name: models[log] for name, log in alone.items()}
    return Fitted(**vars(models[joint]), study=study, own=own, run_date=date.today().isoformat())


def _logs(study: Study, sound: list[Policy]) -> tuple[DecisionLog, dict[str, DecisionLog]]:
    """The log with the ``sound`` policies as terms; and by policy, its own log if that differs."""
    joint = _with_terms(study, sound)
    challengers = [policy for policy in study.policies if policy is not study.champion]
    alone = {one.name: _with_terms(study, [one]) for one in challengers if len(challengers) > 1}
    # The cases are saved once, so all the logs share them, and differ only in their terms.
    further = {
        name: log.cases[name].to_numpy()
        for log in alone.values()
        for name in log.cases.columns.difference(joint.cases.columns)
    }
    joint = with_columns(joint, further, as_terms=False)
    logs = {log.encoding.columns: with_encoding(joint, log.encoding) for log in alone.values()}
    logs.pop(joint.encoding.columns, None)
    terms = {name: log.encoding.columns for name, log in alone.items()}
    return joint, {name: logs[own] for name, own in terms.items() if own in logs}


def _with_terms(study: Study, policies: Sequence[Policy]) -> DecisionLog:
    """Some policies and the champion, in the study's order, and the amounts."""
    analysis = study.analysis
    chosen = [one for one in study.policies if one in policies or one is study.champion]
    amounts = [name for name in (analysis.gain, analysis.loss) if isinstance(name, str)]
    return with_policies_as_terms(study.log, chosen, amounts)


def _screened(study: Study) -> tuple[Study, list[Policy], list[Check]]:
    """Declare an evident cut-off, and find the policies that do not leak the outcome.

    The checks that say so take the place of the plan's.
    """
    log, policies, cutoff = study.log, study.policies, evident_cutoff(study.log)
    if not cutoff and len(policies) == 1:
        return study, policies, []
    leakage, leaking, is_in_the_log = _leakage(study)
    checks = []
    # Columns that go with the cut-off's seem to leak the decision too, until it is declared.
    if (
        cutoff
        and check_leakage(declared := with_roles(log, **cutoff), study.known).status != "fail"
    ):
        study, checks = replace(study, log=declared), [check_evident_cutoff(cutoff)]
        is_in_the_log = False
    if leakage.details.get("offenders"):
        blame = {"failed_for": leaking} if leaking else {"allowed_for": True}
        checks.insert(
            0, replace(leakage, details=leakage.details | ({} if is_in_the_log else blame))
        )
    sound = [policy for policy in policies if policy.name not in leaking]
    has_a_challenger = any(policy is not study.champion for policy in sound)
    return study, sound if has_a_challenger else policies, checks


def _leakage(study: Study) -> tuple[Check, list[str], bool]:
    """The check on all the terms, the policies that it names, and whether it names a feature."""
    log = study.log
    leakage = check_leakage(_with_terms(study, study.policies), study.known)
    offenders = set(leakage.details.get("offenders", ()))
    own = {p.name: term_name(log, p) for p in study.policies if p.name not in log.roles.modelled}
    leaking = [name for name, term in own.items() if term in offenders]
    return leakage, leaking, bool(offenders - set(own.values()))
