"""How much of each outcome is known. Code below ``outcomes/`` sees censoring only through this."""

from dataclasses import dataclass, replace

import numpy as np

from selective_eval.core import Bools, Floats, Ints
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.trial import outcome_shares


@dataclass(frozen=True, eq=False)
class KnownOutcomes:
    """Weights for whatever learns from outcomes, and expected values for whatever totals them.

    Attributes
    ----------
    share, failed
        The weight of each case's outcome in a likelihood, and whether that weight is on failure.
        It is 1 for an observed case, a fraction for a censored one or for one that a trial drew
        with unequal probabilities, and otherwise 0.
    expected
        1 for an observed failure, a censored case's chance of one, and otherwise 0.
    unknown
        The cases that are neither observed nor censored.
    timing_error
        The relative standard error of the censored cases' expected events, from event timing.
    """

    share: Floats
    failed: Bools
    expected: Floats
    unknown: Bools
    timing_error: float = 0.0

    @classmethod
    def observed(cls, log: DecisionLog) -> "KnownOutcomes":
        """The observed outcomes alone."""
        share = log.labelled * outcome_shares(log)
        return cls(share, log.failed, log.failed.astype(float), ~log.labelled)

    def take(self, rows: Bools | Ints) -> "KnownOutcomes":
        """Keep some cases."""
        arrays = ("share", "failed", "expected", "unknown")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def standard_error(self, log: DecisionLog, shares: Floats) -> float:
        """The error of the censored cases' failures among ``shares``, over all cases.

        It adds three variances: of their outcomes, of the timing, and of the level of risk. The
        last is taken separately for positive and for negative ``shares``.
        """
        rows = log.censored
        if not rows.any():
            return 0.0
        mass, chances = (shares * log.weights / log.weights.sum())[rows], self.expected[rows]
        events = 1 - chances if log.roles.wanted else chances
        variance = mass**2 @ (chances * (1 - chances)) + (self.timing_error * mass @ events) ** 2
        for side in (shares > 0, shares < 0):
            seen = (abs(shares) * side) @ had_the_event(log)
            variance += ((mass * side[rows]) @ events) ** 2 / (seen + 1)
        return float(np.sqrt(variance))


def had_the_event(log: DecisionLog) -> Bools:
    """The cases with the outcome that has a time: a failure, or else the wanted event."""
    return log.labelled & (log.failed != bool(log.roles.wanted))
