"""A smoothed life table: when the event comes, and when cases close early, in each band of risk.

In each span of age a case may have the event, and otherwise close. Both chances are logistic:

    hazard + the steps so far + band
    + (risk + risk_by_age × age + risk_by_age_squared × age²) × the band's log-odds

so risky cases may fail earlier. Age runs from -1 to 1, and age² is the second Legendre polynomial.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import expit

from selective_eval.cfbi.priors import Priors
from selective_eval.core import Floats, Ints, ratio
from selective_eval.core.regression import Slopes
from selective_eval.log.histories import Histories
from selective_eval.outcomes.stage import Terms, matrix, regress

KINDS = ("event", "closure")
_SPANS = 12


def span_edges(cases: Histories) -> Floats:
    """Ages that cut both the horizon and the events evenly, and never split a whole month."""
    steps = np.arange(1, _SPANS) / _SPANS
    wanted = np.append(steps, np.quantile(cases.age[cases.event], steps))
    ages = np.union1d(cases.age, [0.0])
    return np.union1d(ages[np.searchsorted(ages, wanted + 1e-9) - 1], [0.0, 1.0])


@dataclass(frozen=True, eq=False)
class LifeTable:
    """The ages at which spans meet, and each band's log-odds measured from the average."""

    edges: Floats
    risks: Floats

    def terms(self, kind: str) -> Terms:
        """One row for each band and span."""
        edges, bands = self.edges, np.arange(len(self.risks))
        band, span = np.divmod(np.arange(len(bands) * (len(edges) - 1)), len(edges) - 1)
        age, risk = edges[span] + edges[span + 1] - 1, self.risks[band]
        steps = span[:, None] >= np.arange(1, len(edges) - 1)
        return {
            f"{kind}_hazard": np.ones(len(age)),
            f"{kind}_step": pd.DataFrame(steps, columns=edges[1:-1]),
            f"{kind}_band": pd.DataFrame(band[:, None] == bands, columns=bands + 1),
            f"{kind}_risk": risk,
            f"{kind}_risk_by_age": risk * age,
            f"{kind}_risk_by_age_squared": risk * (1.5 * age**2 - 0.5),
        }

    def counts(self, cases: Histories, band: Ints) -> dict[str, tuple[Floats, Floats]]:
        """By band and span, the events and any closures, and the cases that were at risk of each.

        An open case counts for its share of its last span.
        """
        (span, fraction), spans = self.place(cases.age), len(self.edges) - 1

        def table(shares: np.ndarray | float) -> Floats:
            cells = np.bincount(band * spans + span, cases.weights * shares, len(self.offset))
            return cells.reshape(-1, spans).astype(float)

        at_risk = _reverse_cumsum(table(1)) - table(cases.is_open * (1 - fraction))
        events, closures = table(cases.event), table(closed_early(cases))
        counts = {"event": (events, at_risk), "closure": (closures, at_risk - events)}
        return {kind: pair for kind, pair in counts.items() if pair[0].any()}

    def fit(self, cases: Histories, band: Ints, priors: Priors) -> Slopes:
        """Fit the events, and any closures."""
        fits = [
            regress(
                self.terms(kind), priors, ratio(hits, trials).ravel(), trials.ravel(), self.offset
            )
            for kind, (hits, trials) in self.counts(cases, band).items()
        ]
        return Slopes(np.hstack([x.mean for x in fits]), block_diag(*(x.covariance for x in fits)))

    def yet_to_come(self, coefficients: Floats, band: Ints, age: Floats) -> list[Floats]:
        """By draw and case, the shares of the events and of the other outcomes that come later."""
        by_kind = coefficients.reshape(len(coefficients), -1, self._matrix.shape[1])
        hazards = expit((by_kind @ self._matrix.T + self.offset).clip(-25, 10))
        hazards = hazards.reshape(*by_kind.shape[:2], len(self.risks), -1)
        event, closing = hazards[:, 0], hazards[:, 1:].sum(axis=1)
        survival = np.cumprod((1 - event) * (1 - closing), axis=-1)
        survival_at_start = survival / ((1 - event) * (1 - closing))
        (span, fraction), shares = self.place(age), []
        for mass, at_the_end in (
            (survival_at_start * event, 0),
            (survival_at_start * (1 - event) * closing, survival[..., -1:]),
        ):
            later = _reverse_cumsum(mass) + at_the_end
            whole = later[..., :1]
            left = (later / whole)[:, band, span] - fraction * (mass / whole)[:, band, span]
            shares.append(np.maximum(left, 1e-300))
        return shares

    def place(self, age: Floats) -> tuple[Ints, Floats]:
        """The span in which each age lies, and how far into it."""
        span = np.searchsorted(self.edges[1:], age)
        return span, (age - self.edges[span]) / np.diff(self.edges)[span]

    @cached_property
    def _matrix(self) -> Floats:
        return matrix(self.terms(""))

    @cached_property
    def offset(self) -> Floats:
        return np.tile(np.log(np.diff(self.edges)), len(self.risks))


def closed_early(cases: Histories) -> np.ndarray:
    """The cases that ended before the horizon without the event."""
    return ~cases.event & ~cases.is_open & (cases.age < 1)


def _reverse_cumsum(table: Floats) -> Floats:
    return np.cumsum(table[..., ::-1], axis=-1)[..., ::-1]
