"""The cases that were followed for a known time, and what they show with no model."""

from dataclasses import dataclass

import numpy as np

from selective_eval.core import Bools, Floats, ratio
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.known import had_the_event


@dataclass(frozen=True, eq=False)
class Histories:
    """Each case's age and weight, and whether it then had the event, was open, or had closed."""

    age: Floats
    event: Bools
    is_open: Bools
    weights: Floats

    @classmethod
    def of(cls, log: DecisionLog, weights: Floats, among: Bools | bool = True) -> "Histories":
        """Take the cases that have an age."""
        rows = ~np.isnan(log.age) & among
        return cls(log.age[rows], had_the_event(log)[rows], log.censored[rows], weights[rows])

    def still_running(self, ages: Floats) -> Floats:
        """The weight of the cases that were followed up to each age."""
        order = np.argsort(self.age)
        later = np.append(np.cumsum(self.weights[order][::-1])[::-1], 0.0)
        return later[np.searchsorted(self.age[order], ages)]

    def incidence(self, ages: Floats) -> Floats:
        """The Aalen-Johansen estimate of the share that has the event by each age."""
        times, place = np.unique(self.age, return_inverse=True)
        events, ending = (
            np.bincount(place, self.weights * kind) / self.still_running(times)
            for kind in (self.event, ~self.is_open)
        )
        running = np.cumprod(np.append(1.0, 1 - ending[:-1]))
        return np.append(0.0, np.cumsum(running * events))[np.searchsorted(times, ages, "right")]

    def chance_of_follow_up(self) -> Floats:
        """For each case, the Kaplan-Meier chance that a case is followed for as long."""
        times, place = np.unique(self.age, return_inverse=True)
        leaving = np.bincount(place, self.weights * self.is_open)
        ending = np.bincount(place, self.weights * ~self.is_open)
        lost = ratio(leaving, self.still_running(times) - ending)
        return np.cumprod(np.append(1.0, 1 - lost[:-1]))[place]
