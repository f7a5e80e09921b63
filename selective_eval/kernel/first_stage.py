"""BayesCFME put to work: the posterior mean of any known function of the reward, by policy."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from selective_eval.core import Bools, Floats, Ints
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.pivots import distinct_rows
from selective_eval.kernel.regression import Average, Regression
from selective_eval.kernel.targets import Targets


def is_event(values: Floats) -> Bools:
    """Say which columns hold only 0 and 1."""
    return np.all((values == 0) | (values == 1), axis=0)


@dataclass(frozen=True)
class Smoothed:
    """Functions of the logged rewards (a column each), regressed on the inputs.

    ``scale`` is their most likely covariance scale. It takes the place of the nuclear-dominant
    kernel, which fixes that scale in the paper. ``held_out`` are the residuals of fits that saw
    neither the row nor its cluster.
    """

    values: Floats
    residuals: Floats
    held_out: Floats
    at_targets: Floats
    scale: Floats


@dataclass(frozen=True)
class FirstStage:
    """A regression and the target policies that it serves. It is fitted once for all of them.

    ``known`` keeps each single function that was smoothed, since many methods ask for the same.
    """

    regression: Regression
    targets: Targets
    sampling_error: bool = True
    known: dict[bytes, Smoothed] = field(default_factory=dict)

    @cached_property
    def average(self) -> Average:
        """Each policy's weights on the logged rows, and their error covariance."""
        return self.regression.average(self.targets.points, self.targets.shares)

    @cached_property
    def _distinct_points(self) -> tuple[Floats, Ints]:
        return distinct_rows(np.vstack([self.regression.points, self.targets.points]))

    def smooth(self, values: Floats) -> Smoothed:
        """Regress each column of ``values`` on the inputs."""
        if values.shape[1] > 1:
            return self._regress(values)
        if (key := values.tobytes()) not in self.known:
            self.known[key] = self._regress(values)
        return self.known[key]

    def _regress(self, values: Floats) -> Smoothed:
        model, sample, count = self.regression, self.regression.sample, len(values)
        points, positions = self._distinct_points
        fitted = model.predict(values, points)
        residuals = values - fitted[positions[:count]]
        centred = values - model.centre * sample.shares @ values
        squares = centred.T @ (sample.evidence[:, None] * residuals)
        # An event that was seldom or never logged is not thereby impossible: add one case.
        squares += np.diag(is_event(values))
        # Two degrees of freedom fewer give the variance of Student's t.
        freedom = max(sample.evidence.sum() - model.centre - 2, 1)
        scale = (squares + squares.T) / 2 / model.ridge / freedom
        at_targets = fitted[positions[count:]]
        return Smoothed(values, residuals, model.held_out(residuals), at_targets, scale)

    def held_out(self, values: Floats) -> Floats:
        """Return one function's residuals, with each row's cluster left out of its prediction."""
        return self.smooth(values[:, None]).held_out[:, 0]

    def by_policy(self, values: Floats) -> Gaussian:
        """Return the joint posterior of one function's mean under every policy."""
        count, smoothed = len(self.targets.sizes), self.smooth(values.reshape(-1, 1))
        if (key := values.tobytes()) not in self._by_policy:
            self._by_policy[key] = self.expect(smoothed, np.eye(count), np.zeros(count, int))
        return self._by_policy[key]

    @cached_property
    def _by_policy(self) -> dict[bytes, Gaussian]:
        return {}

    def by_function(self, smoothed: Smoothed, contrast: Floats) -> Gaussian:
        """Return the joint posterior of every function's mean under one contrast of policies."""
        count = smoothed.values.shape[1]
        return self.expect(smoothed, np.tile(contrast[:, None], count), np.arange(count))

    def expect(self, smoothed: Smoothed, contrasts: Floats, functions: Ints) -> Gaussian:
        """Return the joint posterior of each ``functions[j]`` under ``contrasts[:, j]``."""
        weights = self.average.weights @ contrasts
        sources = {"log": self._from_log(smoothed, contrasts, functions)}
        if self.sampling_error:
            sources["target"] = self.targets.sampling_covariance(
                smoothed.at_targets, contrasts, functions
            )
        return Gaussian(np.einsum("ij,ij->j", weights, smoothed.values[:, functions]), sources)

    def _from_log(self, smoothed: Smoothed, contrasts: Floats, functions: Ints) -> Floats:
        scale, weights = smoothed.scale[np.ix_(functions, functions)], self.average.weights
        extra = self._extra_noise(
            weights @ contrasts, smoothed.held_out[:, functions], np.diag(scale)
        )
        return scale * (contrasts.T @ self.average.covariance @ contrasts) + extra

    def _extra_noise(self, weights: Floats, held_out: Floats, scales: Floats) -> Floats:
        """Top up to the sandwich variance where a policy leans on noisy or correlated rows."""
        model = self.regression
        sandwich = model.sample.sandwich(weights * held_out * np.sqrt(model.unfitted)[:, None])
        modelled = scales * np.diag(model.noise(weights, weights))
        observed = np.maximum(np.diag(sandwich), 1e-300)
        shortfall = np.sqrt(np.clip(observed - modelled, 0.0, observed) / observed)
        return sandwich * np.outer(shortfall, shortfall)
