"""A quadratic surrogate for the log-likelihood, and the importance weights that correct for it.

At a fixed rho the log-likelihood is concave in the coefficients, and with enough cases it is nearly
quadratic. The priors, which are not, stay exact. NUTS then reads few cases, and the true likelihood
is needed once for each draw and not for each of its steps.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from selective_eval.cfbi.sampling.flat import Likelihood
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.core import Bools, Floats, Ints
from selective_eval.core.arrays import at_effective_size

_DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class QuadraticSurrogate:
    """A second-order expansion in the likelihood's parameters, for all but its ``exact_rows``."""

    about: Floats
    slope: Floats
    hessian: Floats
    exact_rows: Ints

    @classmethod
    def fitted(
        cls, problem: Problem, positions: Floats, exact_share: float
    ) -> "QuadraticSurrogate":
        """Take the curvature at the positions' mean, and match their average gradient.

        That average takes up most of the cubic term, which an expansion at one point would leave.
        """
        parts = problem.flat.tape.values(positions, problem.flat.parameters)
        is_exact = _least_certain(problem, parts, exact_share)
        of_other_rows = problem.likelihood(np.flatnonzero(~is_exact))
        points, ends = np.hstack(parts), np.cumsum([part.shape[1] for part in parts])[:-1]

        def gradient(point: Floats) -> Floats:
            return np.concatenate(of_other_rows(tuple(np.split(point, ends)))[1:])

        about = points.mean(axis=0)
        nudged = np.array(
            [gradient(about + step) for step in _DIFFERENCE_STEP * np.eye(len(about))]
        )
        hessian = (nudged - gradient(about)) / _DIFFERENCE_STEP
        slope = np.mean([gradient(point) for point in points], axis=0)
        return cls(about, slope, (hessian + hessian.T) / 2, np.flatnonzero(is_exact))

    def likelihood(self, problem: Problem) -> Likelihood:
        """The expansion, plus the exact rows."""
        of_exact_rows = problem.likelihood(self.exact_rows)

        def of_all(parameters: tuple[Floats, ...]) -> tuple[Any, ...]:
            value, *gradients = of_exact_rows(parameters)
            gap = np.concatenate(parameters) - self.about
            slope = self.slope + self.hessian.dot(gap)
            return value + gap.dot(self.slope + slope) / 2, np.concatenate(gradients) + slope

        return of_all

    def weights(self, problem: Problem, positions: Floats) -> Floats:
        """The importance weights, summing to 1, of draws that were made under the surrogate."""
        true, used = problem.likelihood(), self.likelihood(problem)
        parts = problem.flat.tape.values(positions, problem.flat.parameters)
        errors = np.array([true(point)[0] - used(point)[0] for point in zip(*parts, strict=True)])
        weights = np.exp(errors - errors.max())
        return weights / weights.sum()


def efficiency(weights: Floats) -> float:
    """Kish's effective sample size, as a share of the draws."""
    return float(at_effective_size(weights).mean())


def resampled(weights: Floats, rng: np.random.Generator) -> Ints:
    """Resample systematically. That keeps a chain's order, so its diagnostics see any repeats."""
    steps = (rng.random() + np.arange(len(weights))) / len(weights)
    return np.searchsorted(np.cumsum(weights)[:-1], steps)


def _least_certain(problem: Problem, parameters: list[Floats], share: float) -> Bools:
    """Mark the cases whose linear predictors vary most over some draws."""
    data, (intercepts, refusal_slopes, level, failure_slopes, _) = problem.data, parameters
    refusal = (intercepts[:, data.decider] + data.design.times(refusal_slopes)).std(axis=0)
    failure = (level + data.design.times(failure_slopes)).std(axis=0) * (data.states[1] != 0)
    ranks = np.maximum(refusal, failure).argsort(kind="stable").argsort()
    return ranks >= (1 - share) * len(ranks)
