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
STRONGEST = 20.0
_ROWS_A_BAND, _MOST_BANDS = 100, 20


@dataclass(frozen=True)
class Leeway:
    """How far the mean could be from each row's, given ``values`` and held-out ``predictions``.

    Rows with the same inputs have the same number in ``places``.
    """

    values: Floats
    predictions: Floats
    places: Ints
    sample: Sample

    def at(self, odds_ratio: float) -> tuple[Floats, Floats]:
        """Return each row's term in the downward and in the upward bound."""
        share, factor = odds_ratio / (odds_ratio + 1), odds_ratio - 1 / odds_ratio
        return factor * self._losses(1 - share), factor * self._losses(share)

    def _losses(self, share: float) -> Floats:
        deviations, bands, ordered = self._banded
        quantiles = [own[np.searchsorted(below, share, "right")] for own, below in ordered]
        gaps = deviations - np.array(quantiles)[bands]
        return gaps * (share - (gaps < 0))

    @cached_property
    def _banded(self) -> tuple[Floats, Ints, list[tuple[Floats, Floats]]]:
        """Quantiles are taken within bands of the prediction. Those of an event are 0 or 1."""
        count = int(np.clip(len(self.values) // _ROWS_A_BAND, 1, _MOST_BANDS))
        # Holding a row out moves its prediction away from its value. Sorting on such small moves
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
    """A difference in value, with each row's net weight in it and the exposed part of that.

    ``interval`` gives the ends of its posterior interval at any level.
    """

    mean: float
    interval: Callable[[float], tuple[float, float]]
    weights: Floats
    exposure: Floats
    leeway: Leeway

    def bounds(self, odds_ratio: float, level: float) -> tuple[float, float, float, float]:
        """Return the lowest and highest estimate, and the ends of an interval around both."""
        (down, up), (lower, upper) = self.leeway.at(odds_ratio), self.interval(level)
        helps, reach = self.exposure > 0, ndtri((1 + level) / 2)
        lowest, low_sd = self._moved(-np.where(helps, down, up))
        highest, high_sd = self._moved(np.where(helps, up, down))
        below = np.hypot(self.mean - lower, reach * low_sd)
        above = np.hypot(upper - self.mean, reach * high_sd)
        return lowest, highest, lowest - below, highest + above

    def break_even(self, level: float) -> float | None:
        """Return the odds ratio at which the interval reaches zero, or None if over `STRONGEST`."""

        def clearance(odds_ratio: float) -> float:
            *_, lower, upper = self.bounds(odds_ratio, level)
            return lower if self.mean > 0 else -upper

        if clearance(1.0) <= 0:
            return 1.0
        return None if clearance(STRONGEST) > 0 else brentq(clearance, 1, STRONGEST, rtol=1e-4)

    def _moved(self, terms: Floats) -> tuple[float, float]:
        """Add the weighted terms to the mean. Also return the sd that their sampling error adds."""
        moves, sample = np.abs(self.exposure) * terms, self.leeway.sample
        errors = self.weights * (self.leeway.values - self.leeway.predictions)
        noise, errors = sample.totals(moves - sample.shares * moves.sum()), sample.totals(errors)
        return self.mean + float(moves.sum()), float(
            np.sqrt(np.maximum(noise @ (noise + 2 * errors), 0))
        )
