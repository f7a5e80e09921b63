"""A study together with its outcome models."""

from dataclasses import dataclass, replace
from functools import cached_property

from selective_eval.checks.instrument import INSTRUMENT
from selective_eval.checks.overlap import Support, find_support
from selective_eval.evaluate.study import Study
from selective_eval.fitting.models import Models, fit_outcome_models
from selective_eval.outcomes.grouped import GroupedFit
from selective_eval.parallel.workers import Workers
from selective_eval.policy.information import with_policies_as_terms


@dataclass(frozen=True, eq=False)
class Fitted(Models):
    """A study and its fits, before any policy is scored against them.

    Attributes
    ----------
    recomputed
        If it came from a file of an earlier format, what that did not store.
    """

    study: Study
    recomputed: str = ""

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
        """Which refused cases have no like among the accepted."""
        return find_support(self.study.log, self.plan.identified)


def fit_all(study: Study, workers: Workers) -> Fitted:
    """Do all the fitting that an evaluation needs."""
    log = with_policies_as_terms(study.log, study.policies)
    models = fit_outcome_models(log, study.analysis, workers)
    return Fitted(**vars(models), study=replace(study, log=log, known=models.stages.known))
