"""How far hidden confounding could move a difference in value: the marginal sensitivity model.

Something unrecorded may change the odds of an action by a factor of up to Γ. Cases that
did not get an action could then differ from like cases that did, in their mean under it, by up to

    (Γ - 1/Γ) E[ρ_τ(Y - Q_τ)],    τ = Γ / (Γ + 1),

upwards, and likewise with 1 - τ downwards. ρ is the quantile loss and Q the conditional quantile.
The true Q minimises that loss, so a rough one only widens the bound.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from selective_eval.core import Floats, Ints
from selective_eval.kernel.first_stage import is_event
from selective_eval.kernel.sample import Sample

# Beyond this, the bounds rest on quantiles that few logs can estimate.
MAX_ODDS_RATIO = 20.0
_ROWS_PER_BAND, _MOST_BANDS = 100, 20


@dataclass(frozen=True)
class BiasBounds:
    """Each row's term in the bounds on confounding bias, from its held-out prediction.

    Rows with the same inputs have the same number in ``places``.
    """

    values: Floats
    predictions: Floats
    places: Ints
    sample: Sample

    def at(self, odds_ratio: float) -> tuple[Floats, Floats]:
        """Return each row's term in the downward and in the upward bound."""
        tau, factor = odds_ratio / (odds_ratio + 1), odds_ratio - 1 / odds_ratio
        return factor * self._quantile_losses(1 - tau), factor * self._quantile_losses(tau)

    def _quantile_losses(self, tau: float) -> Floats:
        deviations, bands, ordered = self._banded
        quantiles = [own[np.searchsorted(below, tau, "right")] for own, below in ordered]
        gaps = deviations - np.array(quantiles)[bands]
        return gaps * (tau - (gaps < 0))

    @cached_property
    def _banded(self) -> tuple[Floats, Ints, list[tuple[Floats, Floats]]]:
        """Each row's deviation and band of the prediction, and each band's empirical CDF.

        An event's quantiles are 0 or 1, so its values stand in for the deviations.
        """
        count = int(np.clip(len(self.values) // _ROWS_PER_BAND, 1, _MOST_BANDS))
        # Holding a row out shifts its prediction away from its value. Sorting on such small shifts
        # would sort the values themselves, so pool like rows and round.
        pooled = np.bincount(self.places, self.predictions) / np.bincount(self.places).clip(1)
        step = max(np.std(self.values - self.predictions) / 4, 1e-300)
        rounded = np.round((pooled[self.places] - self.values.mean()) / step)
        cuts = np.quantile(rounded, np.arange(1, count) / count)
        bands = np.unique(np.searchsorted(cuts, rounded), return_inverse=True)[1]
        deviations = self.values if is_event(self.values) else self.values - self.predictions
        order, ordered = np.argsort(deviations), []
        for rows in (order[bands[order] == band] for band in range(bands.max() + 1)):
            below = np.cumsum(self.sample.weights[rows])
            ordered.append((deviations[rows], below / below[-1]))
        return deviations, bands, ordered


@dataclass(frozen=True)
class Difference:
    """A difference in value, with each row's net weight in it.

    ``counterfactual_weights`` is the part of each weight that stands for cases which did not get
    the row's action. ``interval`` gives the ends of the posterior interval at any level.
    """

    mean: float
    interval: Callable[[float], tuple[float, float]]
    weights: Floats
    counterfactual_weights: Floats
    bias_bounds: BiasBounds

    def bounds(self, odds_ratio: float, level: float) -> tuple[float, float, float, float]:
        """Return the lowest and highest estimate, and the ends of an interval around both."""
        (down, up), (lower, upper) = self.bias_bounds.at(odds_ratio), self.interval(level)
        is_positive, z = self.counterfactual_weights > 0, ndtri((1 + level) / 2)
        lowest, low_sd = self._shifted(-np.where(is_positive, down, up))
        highest, high_sd = self._shifted(np.where(is_positive, up, down))
        below = np.hypot(self.mean - lower, z * low_sd)
        above = np.hypot(upper - self.mean, z * high_sd)
        return lowest, highest, lowest - below, highest + above

    def break_even(self, level: float) -> float | None:
        """Return the odds ratio at which the interval reaches zero, or None if it is too large."""

        def margin_from_zero(odds_ratio: float) -> float:
            *_, lower, upper = self.bounds(odds_ratio, level)
            return lower if self.mean > 0 else -upper

        if margin_from_zero(1.0) <= 0:
            return 1.0
        return (
            None
            if margin_from_zero(MAX_ODDS_RATIO) > 0
            else brentq(margin_from_zero, 1, MAX_ODDS_RATIO, rtol=1e-4)
        )

    def _shifted(self, terms: Floats) -> tuple[float, float]:
        """Add the weighted terms to the mean. Also return the sd that their sampling error adds."""
        shifts, sample = np.abs(self.counterfactual_weights) * terms, self.bias_bounds.sample
        errors = self.weights * (self.bias_bounds.values - self.bias_bounds.predictions)
        noise, errors = sample.totals(shifts - sample.shares * shifts.sum()), sample.totals(errors)
        return self.mean + float(shifts.sum()), float(
            np.sqrt(np.maximum(noise @ (noise + 2 * errors), 0))
        )
