"""The cases of which a question is asked: the log's own, or others from the same source."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from selective_eval.core import Floats, Ints
from selective_eval.core.arrays import are_heavy, cases_per_row, ratio
from selective_eval.log.clusters import clusters
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import shuffled_positions

_NUMBERS_IN_A_BLOCK = 4_000_000
# Measures are bound by memory, so narrow blocks that stay in the processor's cache are quickest.
_NUMBERS_IN_THE_CACHE, _USUAL_DRAWS_IN_A_BLOCK = 100_000, 50
_MANY_CLUSTERS, _PRIOR_CASES = 100, 2


@dataclass(frozen=True, eq=False)
class Population:
    """Completed outcomes, and how much each case counts.

    Attributes
    ----------
    outcomes
        1 for a failure and 0 for a success, with shape (cases, draws).
    mass
        Each case's share of all cases. One column serves every draw, unless they are resampled.
    lost
        The amount that each case loses, with the shape of ``outcomes``, where that is known.
    """

    outcomes: Floats
    mass: Floats
    lost: Floats | None = None

    @classmethod
    def of(cls, log: DecisionLog, outcomes: np.ndarray) -> "Population":
        """The log's own cases, with one or more columns of outcomes."""
        columns = np.asarray(outcomes, dtype=float).reshape(len(log), -1)
        return cls(columns, masses(log)[:, None])

    @cached_property
    def failing(self) -> Floats:
        """The mass of the cases that fail."""
        return self.mass * self.outcomes

    @cached_property
    def losing(self) -> Floats:
        """Each case's loss times its mass. A simulation's true outcomes have no known losses."""
        return self.failing * np.nan if self.lost is None else self.mass * self.lost

    def part(self, rows: Ints) -> "Population":
        """Some of the cases, as a population of their own."""
        mass = self.mass[rows]
        return Population(self.outcomes[rows], ratio(mass, mass.sum(axis=0)))


class Resampler:
    """Reweights a log's rows at random, afresh for each draw, and whatever their order."""

    def __init__(self, log: DecisionLog, seed: int) -> None:
        self._log = log
        self._for_new, self._for_rows = (np.random.default_rng([seed, k]) for k in (4, 5))

    def new_cases(self, cases: Population) -> Population:
        """The Bayesian bootstrap (Rubin 1981), with one weight for all of a person's cases."""
        person = clusters(self._log)
        size = person.max() + 1, cases.outcomes.shape[1]
        factors = self._for_new.standard_gamma(_bootstrap_shape(size[0]), size)
        return self._reweighted(cases, factors.take(person, axis=0))

    def unsampled_rows(self, cases: Population) -> Population:
        """Reweight for the cases that were not sampled: a row for c cases has variance 1 - 1/c."""
        places = shuffled_positions(self._log)
        variance = np.empty(len(places))
        variance[places] = np.maximum(1 - 1 / cases_per_row(self._log.weights), 1e-18)
        factors = self._for_rows.gamma(
            1 / variance[:, None], variance[:, None], cases.outcomes.shape
        )
        return self._reweighted(cases, factors.take(places, axis=0))

    def _reweighted(self, cases: Population, factors: Floats) -> Population:
        factors *= self._log.weights[:, None]
        factors /= np.einsum("cd->d", factors)  # Quicker than sum, with so few columns.
        return replace(cases, mass=factors, outcomes=self._with_heavy_rates(cases.outcomes))

    def _with_heavy_rates(self, outcomes: Floats) -> Floats:
        """A row of large weight has one outcome for many cases, so their rate is a beta draw."""
        log, heavy = self._log, are_heavy(self._log.weights)
        if not heavy.any():
            return outcomes
        usual, outcomes = log.failed[log.labelled].mean(), outcomes.copy()
        failures = outcomes[heavy] + _PRIOR_CASES * usual
        outcomes[heavy] = self._for_rows.beta(failures, 1 + _PRIOR_CASES - failures)
        return outcomes


def _bootstrap_shape(clusters: int) -> float:
    """The gamma shape of the weights: 1, or with few clusters less, to match Student's t."""
    if clusters > _MANY_CLUSTERS:
        return 1.0
    freedom = max(clusters - 1, 4)
    return float((freedom * (ndtri(0.95) / stdtrit(freedom, 0.95)) ** 2 - 1) / (freedom + 1))


def draws_in_a_block(log: DecisionLog) -> int:
    """How many draws to measure at once."""
    wanted = max(_USUAL_DRAWS_IN_A_BLOCK, _NUMBERS_IN_THE_CACHE // len(log))
    return max(1, min(_NUMBERS_IN_A_BLOCK // len(log), wanted))


def masses(log: DecisionLog) -> Floats:
    """Each case's share of all cases."""
    return log.weights / log.weights.sum()


def new_cases_with(
    log: DecisionLog, outcomes: np.ndarray, draws: int, seed: int
) -> Iterator[Population]:
    """Resample a log whose outcomes are taken as given, a block of draws at a time."""
    resampler, size = Resampler(log, seed), draws_in_a_block(log)
    for start in range(0, draws, size):
        shape = len(log), min(size, draws - start)
        yield resampler.new_cases(Population.of(log, np.broadcast_to(outcomes[:, None], shape)))
