"""Outcomes for the cases that the old strategy declines, where no accepted case is like them.

    log-odds of failing = what the booked cases suggest
                          + trust × (the old score's further worry)
                          + step + bend × (distance beyond the cut-off) + bar × (unexplained)

Only a trial can inform the last four coefficients, so their priors make the range.
``docs/cut-offs.md`` gives the reasons and the measurements.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from selective_eval.core import Floats, Ints, once_per_argument
from selective_eval.core.regression import Slopes
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import within_strategy
from selective_eval.log.maturing import as_counted
from selective_eval.methods.book import Book, RaisedCutoff

# The means and standard deviations of trust, step, bend and bar, on the scale of log-odds.
_PRIORS = np.array([(0.3, 0.45), (0.05, 0.3), (0.15, 0.6), (0.7, 1.3)])
_PRIORS_WITH_A_CLAIM = np.array([(0.45, 0.5), (0.0, 0.3), (0.0, 0.25), (0.7, 1.3)])
# Overrides take the best of the declined, which leaves the rest worse.
_STEP_PER_OVERRIDE_SHARE, _LARGEST_OVERRIDE_STEP = 4.0, 0.25


@dataclass(frozen=True, eq=False)
class Extrapolation:
    """A normal posterior for the log-odds of the declined cases whose outcome is unknown.

    Attributes
    ----------
    terms, slopes
        The matrix of those cases, whose last four columns are the unknown shifts'.
    least_shift
        Overrides are picked as the best of their kind, so the others fare no better than this.
    """

    terms: Floats
    slopes: Slopes
    least_shift: float
    raised_cutoff: RaisedCutoff

    @property
    def like_the_booked(self) -> Floats:
        """Each case's chance of failing, if the booked cases' pattern simply carried on."""
        shifts = len(_PRIORS)
        return expit(self.terms[:, :-shifts] @ self.slopes.mean[:-shifts])

    def failure_probabilities(self, seed: int) -> Iterator[Floats]:
        """Stream draws without end."""
        rng, shifts = np.random.default_rng([seed, 3]), len(_PRIORS)
        while True:
            slopes = self.slopes.draw(rng)
            shift = np.maximum(self.terms[:, -shifts:] @ slopes[-shifts:], self.least_shift)
            yield expit(self.terms[:, :-shifts] @ slopes[:-shifts] + shift)


def with_extrapolation(log: DecisionLog, draws: Iterator[Floats], seed: int) -> Iterator[Floats]:
    """Complete a model's probabilities with the unlabelled cases that the old strategy declines."""
    declined = ~within_strategy(log)[~log.labelled]
    if not declined.any():
        yield from draws
        return
    for chances, beyond in zip(draws, extrapolation(log).failure_probabilities(seed), strict=False):
        chances[declined] = beyond
        yield chances


@once_per_argument
def extrapolation(log: DecisionLog) -> Extrapolation:
    """For the log's own declined cases whose outcome is unknown."""
    return _fitted(Book.of(as_counted(log)), np.flatnonzero(~within_strategy(log) & ~log.labelled))


def extrapolation_to(log: DecisionLog, new: pd.DataFrame) -> Extrapolation:
    """For new cases that the old strategy declines."""
    return _fitted(Book.of(as_counted(log), new), len(log) + np.arange(len(new)))


def _fitted(book: Book, rows: Ints) -> Extrapolation:
    """Fit the booked cases, and put priors on what they cannot show."""
    log, passed = book.log, within_strategy(book.log)
    new = np.ones(len(book.cases) - len(log), dtype=bool)
    overrides, declined = np.append(log.accepted & ~passed, ~new), ~log.accepted & ~passed
    terms, scales = np.column_stack([book.terms, overrides]), np.append(book.scales, 1.0)
    booked = book.fit(terms, scales, log.labelled & ~declined)
    distance, is_unexplained = book.how_far_beyond(np.flatnonzero(passed))
    worry = np.maximum(book.old_scores_reading(passed) - terms @ booked.mean, 0)
    shifts = np.column_stack([worry, np.ones(len(terms)), distance, is_unexplained])
    terms = np.column_stack([terms, shifts * np.append(declined, new)[:, None]])
    raised = book.raise_the_cutoff(passed)
    means, spreads = _priors_of_shifts(log, raised)
    slopes = book.fit(terms, np.append(scales, spreads), log.labelled, np.append(0 * scales, means))
    least_shift = booked.mean[-1] - 2 * np.sqrt(booked.covariance[-1, -1])
    return Extrapolation(terms[rows], slopes, least_shift, raised)


def _priors_of_shifts(log: DecisionLog, raised: RaisedCutoff) -> tuple[Floats, Floats]:
    """The error made within the booked cases stretches the step's range on that side."""
    means, spreads = (_PRIORS_WITH_A_CLAIM if log.roles.old_probability else _PRIORS).T.copy()
    error, declined = logit(raised.observed) - logit(raised.predicted), ~within_strategy(log)
    overridden = np.average(log.accepted[declined], weights=log.weights[declined])
    means[1] += error / 2 + min(_STEP_PER_OVERRIDE_SHARE * overridden, _LARGEST_OVERRIDE_STEP)
    spreads[1] += abs(error) / 3
    return means, spreads
