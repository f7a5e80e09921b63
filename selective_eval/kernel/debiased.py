"""BayesCFME made doubly robust: its posterior, recentred on weighted held-out residuals.

For a function ``f`` of the reward, with a regression ``m`` and weights ``u`` on the logged rows,

    value = mean of m over the target + Σ u_i (f_i - m_i),

where ``m_i`` never saw row ``i``. ``m`` is the kernel regression, moved towards a second reward
model as far as that explains its residuals. All of this is linear in ``f``, so one set of weights
serves the mean, the distribution and the link to an outcome.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from selective_eval.core import Floats, Ints
from selective_eval.kernel.first_stage import FirstStage, Smoothed, is_event
from selective_eval.kernel.regression import Average
from selective_eval.kernel.reweighting import Reweighting

_UNSEEN_CASES = 2
# Weights that were learnt leave some bias, with this variance as a share of the squared correction.
_BIAS_LEFT = 0.25


class Predictions(NamedTuple):
    """A model's values at the logged rows, each held out, and at the target points."""

    logged: Floats
    targets: Floats


@dataclass(frozen=True, kw_only=True)
class DebiasedStage(FirstStage):
    """A first stage whose averages are corrected, with the Gaussian process's variance for them.

    ``doubted`` holds the correction's weights, for the policies whose weights were learnt.
    """

    reweighting: Reweighting
    corrected: Average
    doubted: Floats

    @cached_property
    def average(self) -> Average:
        """Each policy's corrected weights on the logged rows."""
        return self.corrected

    def _from_log(self, smoothed: Smoothed, contrasts: Floats, functions: Ints) -> Floats:
        correction = np.einsum("ij,ij->j", self.doubted @ contrasts, smoothed.values[:, functions])
        bias = _BIAS_LEFT * np.outer(correction, correction)
        return self._from_chance(smoothed, contrasts, functions) + bias

    def _from_chance(self, smoothed: Smoothed, contrasts: Floats, functions: Ints) -> Floats:
        return super()._from_log(smoothed, contrasts, functions)


@dataclass(frozen=True, kw_only=True)
class WeightedStage(DebiasedStage):
    """The same for discrete actions, where held-out residuals give the variance.

    Attributes
    ----------
    gap
        The second reward model less the kernel's, scaled to a sum of squares of 1 in the log.
    moves
        How far the second model would move each policy's value, on that scale.
    """

    gap: Predictions
    moves: Floats

    def smooth(self, values: Floats) -> Smoothed:
        """Predict each column from both models. The residuals are held out."""
        plain = super().smooth(values)
        held_out = plain.residuals / self.regression.unfitted[:, None]
        blend = self.gap.logged @ held_out
        return replace(
            plain,
            residuals=held_out - np.outer(self.gap.logged, blend),
            at_targets=plain.at_targets + np.outer(self.gap.targets, blend),
        )

    def held_out(self, values: Floats) -> Floats:
        """Return one function's residuals from both models."""
        return self.smooth(values[:, None]).residuals[:, 0]

    def _from_chance(self, smoothed: Smoothed, contrasts: Floats, functions: Ints) -> Floats:
        residuals, pairs = smoothed.residuals[:, functions], np.ix_(functions, functions)
        influence, weights = self._influence, self.reweighting.weights
        errors = (influence @ contrasts) * residuals
        errors -= influence @ (contrasts * (influence.T @ residuals))
        # Cases that the weights did not reach could all err one way, by a typical residual.
        missed = (self.reweighting.shortfalls * np.sqrt(np.abs(weights))) @ contrasts * residuals
        # A few heavy rows can agree by luck, so count some more with large residuals.
        heavy = (influence * np.sqrt(np.abs(influence))) @ contrasts
        unseen = _UNSEEN_CASES * (heavy.T @ heavy) * _large_residuals(smoothed)[pairs]
        extrapolated = smoothed.scale[pairs] * (contrasts.T @ self._imbalance @ contrasts)
        return errors.T @ errors + missed.T @ missed + unseen + extrapolated

    @cached_property
    def _influence(self) -> Floats:
        """Each held-out residual's part in each policy's error."""
        # Balancing weights already allow for the regression's error, which those residuals hold.
        shrink = np.where(self.reweighting.balanced, np.sqrt(self.regression.unfitted)[:, None], 1)
        return self.reweighting.weights * shrink + np.outer(self.gap.logged, self.moves)

    @cached_property
    def _imbalance(self) -> Floats:
        """The prior covariance of what the weights miss, for policies that rest on the kernel."""
        on_kernel, weights = self.reweighting.on_kernel, self.average.weights
        noise = self.regression.ridge * weights.T @ weights
        return (self.average.covariance - noise) * np.outer(on_kernel, on_kernel)


def debias(
    stage: FirstStage, reweighting: Reweighting, rewards: Floats, second: Predictions | None
) -> DebiasedStage:
    """Correct ``stage``. A ``second`` model of the ``rewards`` is needed for propensity weights."""
    model, plain, on_residuals = stage.regression, stage.average, reweighting.on_residuals
    if second is not None:
        gap, moves = _second_opinion(stage, reweighting, rewards, second)
        on_residuals = on_residuals + np.outer(gap.logged / model.unfitted, moves)
    step = model.residuals(on_residuals)
    # The step is independent of the posterior's own error, so its prior variance adds.
    added = model.ridge * on_residuals.T @ step
    covariance = plain.covariance + (added + added.T) / 2
    corrected = Average(plain.weights + step, covariance, plain.bound + np.diag(added))
    shared = model, stage.targets, stage.sampling_error, stage.known
    parts: dict[str, Any] = {"reweighting": reweighting, "corrected": corrected}
    parts["doubted"] = step * reweighting.learnt
    if reweighting.balanced.all():
        return DebiasedStage(*shared, **parts)
    return WeightedStage(*shared, **parts, gap=gap, moves=moves)


def _second_opinion(
    stage: FirstStage, reweighting: Reweighting, rewards: Floats, second: Predictions
) -> tuple[Predictions, Floats]:
    """Return how the second model differs from the kernel's, and how its estimates would."""
    fit = stage.smooth(rewards[:, None])
    residuals, left = fit.residuals[:, 0], rewards - second.logged
    by_kernel = rewards @ stage.average.weights + residuals @ reweighting.on_residuals
    by_second = second.targets @ stage.targets.shares + left @ reweighting.weights
    held_out = stage.held_out(rewards)
    logged = held_out - left
    # The extra terms are a unit normal prior on the blend, and a guard against rounding.
    size = np.sqrt(len(rewards) * logged.var() + held_out.var() + 1e-6 * rewards.var())
    at_targets = second.targets - fit.at_targets[:, 0]
    gap = Predictions((logged - logged.mean()) / size, (at_targets - logged.mean()) / size)
    return gap, (by_second - by_kernel) / size * ~stage.targets.same_as_last


def _large_residuals(smoothed: Smoothed) -> Floats:
    """Return ``E e⁴ / E e²`` and its like between functions: 1 for a rare event, 3σ² if normal."""
    residuals, one_case = smoothed.residuals, is_event(smoothed.values)
    sizes = np.sqrt(np.maximum(np.sum(residuals**2, axis=0) + one_case, 1e-300))
    squares = residuals * np.abs(residuals) / sizes
    return squares.T @ squares + np.diag(one_case / np.maximum(sizes, 1.0) ** 2)
