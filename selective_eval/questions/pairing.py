"""A policy at a volume, and a policy beside a baseline at volumes that both can reach."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selective_eval.core import DECIDERS, Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import deciders_rate
from selective_eval.policy.policies import Policy
from selective_eval.questions.population import Population
from selective_eval.questions.sums import along_ranking, picks

SAME_RATE = 1e-9


class ThresholdPath:
    """A score's volume and failures, as its threshold moves through all that it can reach."""

    def __init__(
        self, log: DecisionLog, policy: Policy, exact_rates: Floats, steps: int = 200
    ) -> None:
        reach = policy.reach(log.weights)
        rates = np.union1d(np.linspace(*reach, steps + 1), np.clip(exact_rates, *reach))
        self._totals = along_ranking(policy.risk, log.weights, rates)

    def through(self, cases: Population) -> tuple[Floats, Floats]:
        """The volume and the failures, each with shape (thresholds, draws)."""
        failures = self._totals(cases.failing)
        return np.broadcast_to(self._totals(cases.mass), failures.shape), failures

    def failures_at(self, cases: Population, volumes: Floats) -> Floats:
        """Set the threshold afresh in each draw, so as to accept each row of ``volumes``."""
        along, failures = self.through(cases)
        wanted = np.broadcast_to(volumes, (len(volumes), failures.shape[1]))
        draws = zip(wanted.T, along.T, failures.T, strict=True)
        return np.transpose([np.interp(*draw) for draw in draws])


@dataclass(frozen=True, eq=False)
class Side:
    """A policy at one acceptance rate. None stands for the deciders."""

    log: DecisionLog
    policy: Policy | None
    rate: float

    @property
    def name(self) -> str:
        """The policy's name, or the deciders'."""
        return DECIDERS if self.policy is None else self.policy.name

    @cached_property
    def picks(self) -> Floats:
        """How much of each case it accepts."""
        return picks(self.log, self.policy, self.rate)

    @cached_property
    def path(self) -> ThresholdPath | None:
        """None where it has no threshold to move, as with the deciders and with a rule."""
        if self.policy is None or self.policy.kind == "rule":
            return None
        return ThresholdPath(self.log, self.policy, np.array([self.rate]))

    def own_volume(self, cases: Population) -> Floats | None:
        """The share of cases that it accepts, or None if a threshold can be set to any share."""
        return None if self.path else self.picks[None] @ cases.mass

    def failures(self, cases: Population, volume: Floats) -> Floats:
        """Its failures over all cases, with shape (1, draws)."""
        if self.path is None:
            return self.picks[None] @ cases.failing
        return self.path.failures_at(cases, volume)


@dataclass(frozen=True, eq=False)
class Pairing:
    """A policy and its baseline."""

    own: Side
    theirs: Side

    @classmethod
    def of(
        cls, log: DecisionLog, policy: Policy, baseline: Policy | None, rate: float | None = None
    ) -> "Pairing":
        """Match the volumes, at ``rate`` or else the deciders', as far as both can move."""
        theirs = deciders_rate(log)
        if baseline is not None:
            wanted = policy.nearest_rate(rate or theirs, log.weights)
            theirs = baseline.nearest_rate(wanted, log.weights)
        own = policy.nearest_rate(theirs, log.weights)
        return cls(Side(log, policy, own), Side(log, baseline, theirs))

    @property
    def equal_volume(self) -> bool:
        """Whether both accept as many of the log's cases."""
        return abs(self.own.rate - self.theirs.rate) < SAME_RATE

    @property
    def labels(self) -> dict[str, object]:
        """The columns that name it in a table."""
        names = {"policy": self.own.name, "baseline": self.theirs.name}
        return names | {"acceptance_rate": self.own.rate, "baseline_rate": self.theirs.rate}

    def totals(self, cases: Population) -> tuple[Floats, Floats, Floats, Floats]:
        """The policy's volume and failures, and then the baseline's."""
        own, theirs = self._volumes(cases)
        return own, self.own.failures(cases, own), theirs, self.theirs.failures(cases, theirs)

    def _volumes(self, cases: Population) -> tuple[Floats, Floats]:
        """Each side's share of the cases. A score is matched to a rule's volume in every draw."""
        own, theirs = self.own.own_volume(cases), self.theirs.own_volume(cases)
        fixed = theirs if own is None else own
        if fixed is None or not self.equal_volume:
            stated = np.array([[self.own.rate]]), np.array([[self.theirs.rate]])
        else:
            stated = fixed, fixed
        return stated[0] if own is None else own, stated[1] if theirs is None else theirs
