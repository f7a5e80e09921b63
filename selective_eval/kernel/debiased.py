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

from selective_eval.core import Bools, Floats, Ints, ratio
from selective_eval.kernel.first_stage import FirstStage, Smoothed, is_event
from selective_eval.kernel.regression import Average
from selective_eval.kernel.reweighting import Reweighting

# The variance counts this many pseudo-cases, each with a heavy weight and a large residual.
_PSEUDO_CASES = 2
# Below this frequency an event is rare. Its rate then errs by far less than a typical residual,
# and its skewed posterior needs only a fraction of a pseudo-case, at the mean weight.
_RARE_FREQUENCY = 0.1
_PSEUDO_CASES_IF_RARE = 0.2
# Where an action was not logged, the sd of its mean is this many of the values' own sds, or
# this share of their range if that is less.
_GAP_SDS = 2.5
_GAP_SHARE_OF_RANGE = 0.36
# Weights that were learnt leave some bias, with this variance as a share of the squared correction.
_REMAINING_BIAS = 0.25


class Predictions(NamedTuple):
    """A model's values at the logged rows, each held out, and at the target points."""

    logged: Floats
    targets: Floats


@dataclass(frozen=True, kw_only=True)
class DebiasedStage(FirstStage):
    """A first stage whose averages are corrected, with the Gaussian process's variance for them.

    ``learnt_correction`` holds the correction's weights, or 0 for a policy with known weights.
    ``gaps`` holds, for each action, each policy's share where the log lacks that action.
    """

    reweighting: Reweighting
    corrected: Average
    learnt_correction: Floats
    gaps: Floats

    @cached_property
    def average(self) -> Average:
        """Each policy's corrected weights on the logged rows."""
        return self.corrected

    def _from_log(self, smoothed: Smoothed, contrasts: Floats, functions: Ints) -> Floats:
        correction = np.sum(
            contrasts * (self.learnt_correction.T @ smoothed.values)[:, functions], axis=0
        )
        bias = _REMAINING_BIAS * np.outer(correction, correction)
        if (gaps := self.gaps @ contrasts).any():
            bias += self._from_gaps(smoothed.values[:, functions], gaps)
        return self._from_noise(smoothed, contrasts, functions) + bias

    def _from_gaps(self, values: Floats, gaps: Floats) -> Floats:
        """The variance of the actions' means in the gaps, of which the log says nothing."""
        spread = np.atleast_2d(np.cov(values.T, aweights=self.regression.sample.weights))
        widest = ratio(_GAP_SHARE_OF_RANGE * np.ptp(values, axis=0), np.sqrt(np.diag(spread)))
        sds = np.minimum(_GAP_SDS, widest)
        sds *= np.sqrt(self._rare_event_discount(values))
        return (gaps.T @ gaps) * spread * np.outer(sds, sds)

    def _rare_event_discount(self, values: Floats) -> Floats:
        """Return 1 for each column, falling to 0 as it becomes a rare event."""
        shares = self.regression.sample.shares
        usual = np.maximum(*(shares @ (values == end(values, 0)) for end in (np.min, np.max)))
        return np.clip((1 - usual) / _RARE_FREQUENCY, 0, 1)

    def _from_noise(self, smoothed: Smoothed, contrasts: Floats, functions: Ints) -> Floats:
        return super()._from_log(smoothed, contrasts, functions)


@dataclass(frozen=True, kw_only=True)
class WeightedStage(DebiasedStage):
    """The same for discrete actions, where held-out residuals give the variance.

    Attributes
    ----------
    model_difference
        The second reward model minus the kernel's, scaled to a sum of squares of 1 in the log.
    value_shifts
        How far the second model would move each policy's value, on that scale.
    """

    model_difference: Predictions
    value_shifts: Floats

    def smooth(self, values: Floats) -> Smoothed:
        """Predict each column by the kernel, plus a fitted multiple of the models' difference."""
        plain = super().smooth(values)
        leave_one_out = plain.residuals / self.regression.one_minus_leverage[:, None]
        blend = (self.model_difference.logged * self.regression.sample.relative) @ leave_one_out
        return replace(
            plain,
            held_out=plain.held_out - np.outer(self.model_difference.logged, blend),
            at_targets=plain.at_targets + np.outer(self.model_difference.targets, blend),
        )

    def _from_noise(self, smoothed: Smoothed, contrasts: Floats, functions: Ints) -> Floats:
        residuals, pairs = smoothed.held_out[:, functions], np.ix_(functions, functions)
        influence, weights = self._influence, self.reweighting.weights
        errors = (influence @ contrasts) * residuals
        errors -= influence @ (contrasts * (influence.T @ residuals))
        # Where the weights sum to under 1, the cases left out could all err by a typical residual.
        missed = (self.reweighting.shortfalls * np.sqrt(np.abs(weights))) @ contrasts * residuals
        missed *= np.sqrt(self._rare_event_discount(smoothed.values[:, functions]))
        extrapolated = smoothed.scale[pairs] * (contrasts.T @ self._imbalance @ contrasts)
        pseudo_cases = self._pseudo_case_variance(smoothed, contrasts, functions)
        return (
            self.regression.sample.sandwich(errors)
            + missed.T @ missed
            + pseudo_cases
            + extrapolated
        )

    def _pseudo_case_variance(
        self, smoothed: Smoothed, contrasts: Floats, functions: Ints
    ) -> Floats:
        """Add variance, since a few heavy rows or clusters can have small residuals by chance."""
        sample, values = self.regression.sample, smoothed.values
        are_events = is_event(values)
        units = [(self._influence, smoothed.held_out, are_events)]
        if sample.clusters is not None:
            shares = sample.shares[:, None]
            means = sample.totals(shares * smoothed.held_out) / sample.totals(shares)
            units.append((sample.totals(self._influence), means, np.zeros(means.shape[1], bool)))
        total, pairs = np.zeros((len(functions),) * 2), np.ix_(functions, functions)
        for influence, residuals, events in units:
            heavy = (influence * np.sqrt(np.abs(influence))) @ contrasts
            total += (heavy.T @ heavy) * _large_residuals(residuals, events)[pairs]
        common, own = self._rare_event_discount(values[:, functions]), self._influence @ contrasts
        rare = np.sqrt(1 - common**2)
        large = _large_residuals(smoothed.held_out, are_events)[pairs]
        if_rare = _PSEUDO_CASES_IF_RARE * (own.T @ own) ** 2 * large
        return _PSEUDO_CASES * total * np.outer(common, common) + if_rare * np.outer(rare, rare)

    @cached_property
    def _influence(self) -> Floats:
        """Each held-out residual's part in each policy's error."""
        # Balancing weights already allow for the regression's error, which those residuals hold.
        shrink = np.where(
            self.reweighting.balanced, np.sqrt(self.regression.one_minus_leverage)[:, None], 1
        )
        by_blend = np.outer(
            self.model_difference.logged * self.regression.sample.relative, self.value_shifts
        )
        return self.reweighting.weights * shrink + by_blend

    @cached_property
    def _imbalance(self) -> Floats:
        """The prior covariance of the remaining imbalance, for policies that extrapolate."""
        extrapolates = self.reweighting.extrapolates
        return (self.average.covariance - self._noise) * np.outer(extrapolates, extrapolates)


def debias(
    stage: FirstStage,
    reweighting: Reweighting,
    rewards: Floats,
    second: Predictions | None,
    gaps: Floats | None = None,
) -> DebiasedStage:
    """Correct ``stage``. A ``second`` model of the ``rewards`` is needed for propensity weights."""
    model, plain, on_residuals = stage.regression, stage.average, reweighting.on_residuals
    if second is not None:
        difference, value_shifts = _compare_models(stage, reweighting, rewards, second)
        on_residuals = on_residuals + np.outer(
            difference.logged * stage.regression.sample.relative / model.one_minus_leverage,
            value_shifts,
        )
    step = model.on_responses(on_residuals)
    # The step is independent of the posterior's own error, so its prior variance adds.
    added = model.noise(on_residuals, step)
    covariance = plain.covariance + (added + added.T) / 2
    corrected = Average(plain.weights + step, covariance, plain.bound + np.diag(added))
    shared = model, stage.targets, stage.sampling_error, stage.cache
    parts: dict[str, Any] = {"reweighting": reweighting, "corrected": corrected}
    parts["learnt_correction"] = step * reweighting.learnt
    parts["gaps"] = np.zeros((1, step.shape[1])) if gaps is None else gaps
    if reweighting.balanced.all():
        return DebiasedStage(*shared, **parts)
    return WeightedStage(*shared, **parts, model_difference=difference, value_shifts=value_shifts)


def _compare_models(
    stage: FirstStage, reweighting: Reweighting, rewards: Floats, second: Predictions
) -> tuple[Predictions, Floats]:
    """Return how the second model differs from the kernel's, and how its estimates would."""
    fit = stage.smooth(rewards[:, None])
    residuals, second_residuals = fit.residuals[:, 0], rewards - second.logged
    by_kernel = rewards @ stage.average.weights + residuals @ reweighting.on_residuals
    by_second = second.targets @ stage.targets.shares + second_residuals @ reweighting.weights
    held_out, shares = (
        residuals / stage.regression.one_minus_leverage,
        stage.regression.sample.shares,
    )
    centre = shares @ (held_out - second_residuals)
    logged = held_out - second_residuals - centre
    # The extra terms are a unit normal prior on the blend, and a guard against rounding.
    size = np.sqrt(
        stage.regression.sample.relative @ logged**2 + held_out.var() + 1e-6 * rewards.var()
    )
    difference = Predictions(logged / size, (second.targets - fit.at_targets[:, 0] - centre) / size)
    return difference, (by_second - by_kernel) / size * ~stage.targets.same_as_last


def _large_residuals(residuals: Floats, is_binary: Bools) -> Floats:
    """Return ``E e⁴ / E e²`` with its cross terms: 1 for a rare event, and 3σ² if normal.

    The columns marked in ``is_binary`` get one more residual of 1, in case no event was seen.
    """
    sizes = np.sqrt(np.maximum(np.sum(residuals**2, axis=0) + is_binary, 1e-300))
    squares = residuals * np.abs(residuals) / sizes
    return squares.T @ squares + np.diag(is_binary / np.maximum(sizes, 1.0) ** 2)
