"""The stages that a log needs beside the hidden signal. All its outcome models share them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from selective_eval.core import Floats
from selective_eval.log.decision_log import DecisionLog, numbers_in, with_cases
from selective_eval.log.follow_up import PROXY_AGE
from selective_eval.log.known import KnownOutcomes
from selective_eval.outcomes.ageing import Ageing
from selective_eval.outcomes.extrapolation import Extrapolation
from selective_eval.outcomes.losses import Losses
from selective_eval.outcomes.missing import Missing
from selective_eval.outcomes.proxy import Proxy
from selective_eval.outcomes.stage import Stage
from selective_eval.policy.logistic import failure_chances

STAGES: dict[str, type[Stage]] = {
    one.name: one for one in (Extrapolation, Ageing, Missing, Proxy, Losses)
}
StatedPriors = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True, eq=False)
class Stages:
    """A log and its fitted stages. One that has no case to fill in is None."""

    log: DecisionLog
    known: KnownOutcomes
    extrapolation: Extrapolation | None = None
    ageing: Ageing | None = None
    missing: Missing | None = None
    proxy: Proxy | None = None
    losses: Losses | None = None

    @classmethod
    def of(cls, log: DecisionLog, **stages: Any) -> "Stages":
        """Gather stages that are fitted already."""
        known = stages["ageing"].known if stages.get("ageing") else KnownOutcomes.observed(log)
        return cls(log, known, **stages)

    @property
    def in_use(self) -> dict[str, Stage]:
        """Those that were fitted, by name."""
        return {name: stage for name in STAGES if (stage := getattr(self, name))}

    @cached_property
    def logistic_chances(self) -> Floats:
        """Each case's chance of failing by a logistic model, as if nothing were hidden."""
        return failure_chances(self.log, self.known)

    @cached_property
    def like_the_booked(self) -> Floats:
        """The same, but by the extrapolation's regression for the cases that a rule declines."""
        log, chances = self.log, self.logistic_chances.copy()
        if self.extrapolation:
            declined = with_cases(log, log.cases[~log.passed])
            chances[~log.passed] = self.extrapolation.like_the_booked(declined)
        return chances

    @cached_property
    def own_maturity(self) -> Floats:
        """The :meth:`maturity` of the log's own cases."""
        return self.maturity(self.log)

    def maturity(self, cases: DecisionLog) -> Floats:
        """The share of the events that each case's proxy has had time to see."""
        if self.ageing is None or PROXY_AGE not in cases.cases:
            return np.ones(len(cases))
        return self.ageing.share_by(cases, np.nan_to_num(numbers_in(cases, PROXY_AGE), nan=1))


def fit_stages(log: DecisionLog, priors: StatedPriors, only: Collection[str] = STAGES) -> Stages:
    """Fit each stage that has a case to fill in. Ageing goes first, for the others' weights."""
    stated, roles = {name: priors.get(name, {}) for name in STAGES}, log.roles
    has_young = log.censored.any() or (numbers_in(log, PROXY_AGE) < 1).any()
    stages = Stages.of(log, ageing=Ageing.fit(log, stated["ageing"]) if has_young else None)
    known, found = stages.known, dict[str, Any]()
    if "extrapolation" in only and not log.passed.all():
        found["extrapolation"] = Extrapolation.fit(log, known, stated["extrapolation"])
    if "missing" in only:
        found["missing"] = Missing.fit(log, stated["missing"])
    if "proxy" in only and roles.proxy:
        found["proxy"] = Proxy.fit(log, known, stages.own_maturity, stated["proxy"])
    if "losses" in only and roles.loss_amount:
        found["losses"] = Losses.fit(log, known, stated["losses"])
    return replace(stages, **found)


def stages_for_checks(log: DecisionLog, priors: StatedPriors) -> Stages:
    """Only those that the design checks read."""
    return fit_stages(log, priors, only=["proxy"])


def known_outcomes(log: DecisionLog, priors: StatedPriors) -> KnownOutcomes:
    """The weights of a log's outcomes, for what must be learnt before its other stages."""
    return fit_stages(log, priors, only=()).known
