"""The cases that one decider saw in one stratum."""

from dataclasses import dataclass

import numpy as np

from selective_eval.core import Bools, Floats, Ints, group_means, once_per_argument
from selective_eval.log.decision_log import DecisionLog

LENIENT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Caseloads:
    """One entry for each pair of a decider and a stratum that occurs.

    Attributes
    ----------
    of_case
        Each case's caseload.
    rows, weight, leniency
        The number of rows, their total weight, and the weighted share that was accepted.
    """

    of_case: Ints
    stratum: Ints
    decider: Ints
    rows: Ints
    weight: Floats
    leniency: Floats

    @property
    def has_peers(self) -> Bools:
        """Whether another decider works in the same stratum."""
        return np.bincount(self.stratum)[self.stratum] > 1

    @property
    def usual_leniency(self) -> Floats:
        """The acceptance rate of each caseload's stratum."""
        return group_means(self.stratum, self.leniency, self.weight)[self.stratum]

    @property
    def decider_effects(self) -> Floats:
        """How much more each decider accepts than is usual, over all strata with peers."""
        surplus = self.leniency - self.usual_leniency
        return group_means(self.decider, surplus, self.weight * self.has_peers)

    def total(self, values: np.ndarray) -> Floats:
        """Sum the cases' values by caseload."""
        return np.bincount(self.of_case, values).astype(float, copy=False)


@once_per_argument
def caseloads(log: DecisionLog) -> Caseloads:
    """Group the cases by stratum, and then by decider."""
    pairs, of_case = np.unique(log.stratum * len(log.deciders) + log.decider, return_inverse=True)
    stratum, decider = np.divmod(pairs, len(log.deciders))
    weight = np.bincount(of_case, log.weights).astype(float)
    leniency = np.bincount(of_case, log.weights * log.accepted) / weight
    return Caseloads(of_case, stratum, decider, np.bincount(of_case), weight, leniency)
