"""When failures come, and when cases close early, in each band of risk.

In each span of age a case may fail, and otherwise close. Both chances are logistic: they wander
with age, differ by band, and can tilt with age, so that risky cases may fail earlier.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from selective_eval.core import Bools, Floats, Ints, group_means, ratio
from selective_eval.core.regression import Slopes, fit_slopes

_SPANS = 12
# The prior standard deviations of the level, each step in age, a band's own shift, and the slope
# on risk with its linear and quadratic change with age.
_LEVEL, _STEP, _BAND, _RISK = 5.0, 0.6, 0.3, (2.0, 1.0, 0.3)


@dataclass(frozen=True, eq=False)
class Histories:
    """The cases that have an age: how each stands at it, and its weight."""

    age: Floats
    failed: Bools
    is_open: Bools
    weights: Floats

    def take(self, rows: Bools) -> "Histories":
        """Keep some cases."""
        return Histories(self.age[rows], self.failed[rows], self.is_open[rows], self.weights[rows])

    def span_edges(self) -> Floats:
        """Ages that cut both the horizon and the failures evenly.

        Each is an age that occurs, so that whole months are never split.
        """
        steps = np.arange(1, _SPANS) / _SPANS
        wanted = np.append(steps, np.quantile(self.age[self.failed], steps))
        ages = np.union1d(self.age, [0.0])
        return np.union1d(ages[np.searchsorted(ages, wanted + 1e-9) - 1], [0.0, 1.0])

    def still_running(self, ages: Floats) -> Floats:
        """The weight of the cases that were followed up to each age."""
        order = np.argsort(self.age)
        later = np.append(np.cumsum(self.weights[order][::-1])[::-1], 0.0)
        return later[np.searchsorted(self.age[order], ages)]

    def failed_by(self, ages: Floats) -> Floats:
        """The Aalen-Johansen estimate of the share that fails by each age. It needs no model."""
        times, place = np.unique(self.age, return_inverse=True)
        failing, ending = (
            np.bincount(place, self.weights * event) / self.still_running(times)
            for event in (self.failed, ~self.is_open)
        )
        running = np.cumprod(np.append(1.0, 1 - ending[:-1]))
        return np.append(0.0, np.cumsum(running * failing))[np.searchsorted(times, ages, "right")]

    def chance_of_follow_up(self) -> Floats:
        """For each case, the Kaplan-Meier chance that a case is followed for as long."""
        times, place = np.unique(self.age, return_inverse=True)
        leaving = np.bincount(place, self.weights * self.is_open)
        ending = np.bincount(place, self.weights * ~self.is_open)
        lost = ratio(leaving, self.still_running(times) - ending)
        return np.cumprod(np.append(1.0, 1 - lost[:-1]))[place]


@dataclass(frozen=True, eq=False)
class Hazards:
    """The posterior of both chances, with the places of the open cases in their table."""

    terms: Floats
    offset: Floats
    failing: Slopes
    closing: Slopes | None
    band: Ints
    span: Ints
    fraction: Floats

    @classmethod
    def fit(cls, cases: Histories, band: Ints, log_odds: Floats) -> "Hazards":
        """Fit a life table, in which an open case counts for its share of its last span."""
        edges, weights, is_open = cases.span_edges(), cases.weights, cases.is_open
        span, widths = np.searchsorted(edges[1:], cases.age), np.diff(edges)
        fraction = np.where(is_open, (cases.age - edges[span]) / widths[span], 1.0)
        risks = group_means(band, log_odds, weights) - np.average(log_odds, weights=weights)

        def table(values: np.ndarray) -> Floats:
            cells = np.bincount(band * len(widths) + span, values, len(risks) * len(widths))
            return cells.reshape(len(risks), -1).astype(float)

        leaving = table(weights)
        at_risk = _from_here_on(leaving) - leaving + table(weights * fraction)
        failures = table(weights * cases.failed)
        closures = table(weights * (~cases.failed & ~is_open & (cases.age < 1)))
        terms, scales = _terms(risks, edges)
        offset = np.tile(np.log(widths), len(risks))

        def fitted(events: Floats, trials: Floats) -> Slopes:
            return fit_slopes(
                terms, ratio(events, trials).ravel(), trials.ravel(), scales, 0, offset
            )

        closing = fitted(closures, at_risk - failures) if closures.any() else None
        places = band[is_open], span[is_open], fraction[is_open]
        return cls(
            terms, offset.reshape(at_risk.shape), fitted(failures, at_risk), closing, *places
        )

    def log_odds_ratios(self, rng: np.random.Generator | None = None) -> Floats:
        """What being still open adds to each open case's log-odds: at the mode, or in one draw.

        It is the log of the share of failures yet to come, over the share of successes.
        """
        failing, closing = (self._chances(part, rng) for part in (self.failing, self.closing))
        staying = np.cumprod((1 - failing) * (1 - closing), axis=1)
        running = np.column_stack([np.ones(len(staying)), staying[:, :-1]])
        failures = np.column_stack([running * failing, np.zeros(len(staying))])
        successes = np.column_stack([running * (1 - failing) * closing, staying[:, -1]])
        return np.log(self._share_to_come(failures) / self._share_to_come(successes))

    def _chances(self, slopes: Slopes | None, rng: np.random.Generator | None) -> Floats:
        if slopes is None:
            return np.zeros(self.offset.shape)
        chosen = slopes.mean if rng is None else slopes.draw(rng)
        log_odds = (self.terms @ chosen).reshape(self.offset.shape) + self.offset
        return expit(log_odds.clip(-25, 10))

    def _share_to_come(self, masses: Floats) -> Floats:
        later, place = _from_here_on(masses), (self.band, self.span)
        return (
            np.maximum(later[place] - self.fraction * masses[place], 1e-300) / later[self.band, 0]
        )


def _from_here_on(table: Floats) -> Floats:
    return np.cumsum(table[:, ::-1], axis=1)[:, ::-1]


def _terms(risks: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """One row for each band and span, and the prior standard deviation of each column."""
    band, span = np.divmod(np.arange(len(risks) * (len(edges) - 1)), len(edges) - 1)
    age = (edges[span] + edges[span + 1]) - 1
    steps, bands = span[:, None] >= np.arange(1, len(edges) - 1), np.eye(len(risks))[band]
    tilts = risks[band, None] * np.column_stack([np.ones(len(age)), age, 1.5 * age**2 - 0.5])
    scales = [_LEVEL, *[_STEP] * steps.shape[1], *[_BAND] * len(risks), *_RISK]
    return np.column_stack([np.ones(len(age)), steps, bands, tilts]), np.array(scales)
