"""The posterior of the mean of any known function of the reward, by policy (BayesCFME)."""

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

    ``cache`` keeps each single function that was smoothed, since many methods ask for the same.
    """

    regression: Regression
    targets: Targets
    sampling_error: bool = True
    cache: dict[bytes, Smoothed] = field(default_factory=dict)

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
        if (key := values.tobytes()) not in self.cache:
            self.cache[key] = self._regress(values)
        return self.cache[key]

    def _regress(self, values: Floats) -> Smoothed:
        model, sample, count = self.regression, self.regression.sample, len(values)
        points, positions = self._distinct_points
        fitted = model.predict(values, points)
        residuals, at_targets = fitted[positions[:count]], fitted[positions[count:]]
        del fitted  # On a large log, each of these arrays is a good part of the memory.
        np.subtract(values, residuals, out=residuals)
        weighted = values - model.centre * sample.shares @ values
        weighted *= sample.evidence[:, None]
        squares = weighted.T @ residuals
        del weighted
        # An event that was seldom or never logged is not thereby impossible: add one case.
        squares += np.diag(is_event(values))
        # Two degrees of freedom fewer give the variance of Student's t.
        freedom = max(sample.evidence.sum() - model.centre - 2, 1)
        scale = (squares + squares.T) / 2 / model.ridge / freedom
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
        mean = np.sum(contrasts * (self.average.weights.T @ smoothed.values)[:, functions], axis=0)
        sources = {"log": self._from_log(smoothed, contrasts, functions)}
        if self.sampling_error:
            sources["target"] = self.targets.sampling_covariance(
                smoothed.at_targets, contrasts, functions
            )
        return Gaussian(mean, sources)

    def _from_log(self, smoothed: Smoothed, contrasts: Floats, functions: Ints) -> Floats:
        scale, weights = smoothed.scale[np.ix_(functions, functions)], self.average.weights
        errors = weights @ contrasts
        errors *= smoothed.held_out[:, functions]
        modelled = np.diag(scale) * np.sum(contrasts * (self._noise @ contrasts), axis=0)
        extra = self._extra_noise(errors, modelled)
        return scale * (contrasts.T @ self.average.covariance @ contrasts) + extra

    @cached_property
    def _noise(self) -> Floats:
        """The covariance that noise gives the policies' weighted sums."""
        return self.regression.noise(self.average.weights, self.average.weights)

    def _extra_noise(self, errors: Floats, modelled: Floats) -> Floats:
        """Return the excess of the sandwich variance over the model's, which assumes even noise."""
        model = self.regression
        errors *= np.sqrt(model.one_minus_leverage)[:, None]
        sandwich = model.sample.sandwich(errors)
        observed = np.maximum(np.diag(sandwich), 1e-300)
        shortfall = np.sqrt(np.clip(observed - modelled, 0.0, observed) / observed)
        return sandwich * np.outer(shortfall, shortfall)
