"""``ageing``: what it means that a case is still open, younger than the horizon.

Let p be its chance of the event by the horizon, and a and b the shares of the events and of the
other outcomes that come after its age. With no early closures b is 1, and a is 1 - G(age).

    likelihood = p a + (1 - p) b
    q = p a / likelihood, the chance of the event given that the case is open

The stage acts twice. Before the other stages are fitted, it gives them a weight with the same score
as that likelihood: 1 - q / p on no event, or (q - p) / (1 - p) on the event where q exceeds p.
Afterwards it turns each draw of p into q. ``docs/loan-books.md`` has the measurements.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from selective_eval.cfbi.model import draw_count
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Bools, Floats, Ints, group_means
from selective_eval.core.regression import Slopes
from selective_eval.log.caseloads import caseloads
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog, with_cases
from selective_eval.log.derived import shuffled_positions
from selective_eval.log.histories import Histories
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.plain_terms import labelled_terms
from selective_eval.outcomes.life_table import KINDS, LifeTable, closed_early, span_edges
from selective_eval.outcomes.stage import Addition, Stage, Terms, Variables, matrix, regress

_HAZARD = {
    "hazard": "Normal(mu=0, sigma=5)",
    "step": "Normal(mu=0, sigma=0.6)",
    "band": "Normal(mu=0, sigma=0.3)",
    "risk": "Normal(mu=0, sigma=2)",
    "risk_by_age": "Normal(mu=0, sigma=1)",
    "risk_by_age_squared": "Normal(mu=0, sigma=0.3)",
}
_PRIORS = {f"{kind}_{name}": prior for kind in KINDS for name, prior in _HAZARD.items()}
# Of the regression that sorts cases into bands. Only its mode is used.
_PRIORS |= {"intercept": "Normal(mu=0, sigma=3)", "slope": "Normal(mu=0, sigma=0.5)"}
_BANDS, _ROUNDS = 6, 3
_CASES_FOR_THE_LEVEL, _DRAWS_FOR_AN_ERROR = 500, 100


@dataclass(frozen=True, eq=False)
class Ageing(Stage):
    """A quick regression for p, and a normal posterior for the life table within its bands.

    Attributes
    ----------
    slopes, cuts
        The regression's coefficients, and the log-odds at which its bands meet.
    edges, risks
        The fields of the :class:`LifeTable`.
    """

    name = "ageing"
    defaults = Priors.parse(_PRIORS, keep_families=True)
    slopes: Floats
    cuts: Floats
    edges: Floats
    risks: Floats
    mean: Floats
    covariance: Floats

    @classmethod
    def fit(cls, log: DecisionLog, stated: Mapping[str, str]) -> "Ageing":
        """Fit the timing within bands of risk, and the risk given the timing, in turn."""
        cases = Histories.of(log, evidence_weights(log))
        unused = [] if closed_early(cases).any() else [f"closure_{name}" for name in _HAZARD]
        priors, edges = cls.defaults.overridden(stated).without(*unused), span_edges(cases)
        terms = _terms(log, with_cases(log, log.cases[~np.isnan(log.age)]))

        def given(slopes: Floats) -> "Ageing":
            log_odds = _log_odds(terms, slopes)
            cuts = _cuts(log_odds, cases.weights)
            band, usual = (
                np.searchsorted(cuts, log_odds),
                np.average(log_odds, weights=cases.weights),
            )
            risks = group_means(band, log_odds, cases.weights) - usual
            found = LifeTable(edges, risks).fit(cases, band, priors)
            return cls(log, priors, slopes, cuts, edges, risks, found.mean, found.covariance)

        level = logit(cases.incidence(np.ones(1)).clip(0.001, 0.999))
        stage = given(np.append(level, np.zeros(terms["slope"].shape[1])))
        share, event, is_open = ~cases.is_open * 1.0, cases.event.copy(), cases.is_open
        for _ in range(_ROUNDS):
            log_odds = _log_odds(terms, stage.slopes)[is_open]
            after = stage._given_open(stage.mean[None], log_odds, cases.age[is_open])[0]
            share[is_open], event[is_open] = _equivalent(expit(log_odds), after)
            stage = given(regress(terms, priors, event, cases.weights * share).mean)
        return stage

    @cached_property
    def known(self) -> KnownOutcomes:
        """The observed outcomes, with each censored case's weight and chance of failing."""
        log, rows, wanted = self.log, self.log.censored, bool(self.log.roles.wanted)
        after = self._given_open(self.mean[None], self._own_log_odds[rows], log.age[rows])[0]
        share, failed, expected = (
            log.labelled.astype(float),
            log.failed.copy(),
            log.failed.astype(float),
        )
        expected[rows] = 1 - after if wanted else after
        share[rows], event = _equivalent(expit(self._own_log_odds[rows]), after)
        failed[rows] = event != wanted
        known = KnownOutcomes(share, failed, expected, ~log.labelled & ~rows)
        values = Slopes(self.mean, self.covariance).draw(
            _DRAWS_FOR_AN_ERROR, np.random.default_rng(0)
        )
        totals = self._open_events(values, self._level(values, share))
        return (
            replace(known, timing_error=float(totals.std() / totals.mean()))
            if rows.any()
            else known
        )

    def draw(self, like: xr.Dataset, rng: np.random.Generator) -> Variables:
        """Draw the life table, and the ``level`` that it adds to all log-odds of failing."""
        values = Slopes(self.mean, self.covariance).draw(draw_count(like), rng)
        level = self._direction * self._level(values, self.known.share)
        return self.named({**self._hazard_terms, "level": level}, np.c_[values, level], like)

    def additions(self, cases: DecisionLog, draws: xr.Dataset) -> list[Addition]:
        """The level, and for the censored cases the step from p to q."""
        level = self.coefficients(draws, ["level"])
        found: list[Addition] = [(slice(None), lambda block: level[block])]
        if cases.censored.any():
            shares = self.still_open(cases, draws)
            found.append((cases.censored, lambda block: np.log(np.divide(*shares(block)))))
        return found

    def still_open(self, cases: DecisionLog, draws: xr.Dataset) -> Callable[[slice], list[Floats]]:
        """For a block of draws, each censored case's chance of being so if it fails, and if not."""
        cases = with_cases(cases, cases.cases[cases.censored])
        band, values = self._bands(cases), self.coefficients(draws, self._hazard_terms)
        return lambda block: self._table.yet_to_come(values[block], band, cases.age)[
            :: self._direction
        ]

    def share_by(self, cases: DecisionLog, ages: Floats) -> Floats:
        """G: the share of the events of cases like each that have come by its age."""
        return 1 - self._table.yet_to_come(self.mean[None], self._bands(cases), ages)[0][0]

    def _level(self, values: Floats, share: Floats) -> Floats:
        """If more events are yet to come, the known ones imply a higher level for all cases."""
        chances = expit(self._own_log_odds)
        information = (evidence_weights(self.log) * share) @ (chances * (1 - chances))
        return (self._open_events(values) - self._open_events(self.mean[None])) / information

    def _open_events(self, values: Floats, level: Floats | float = 0.0) -> Floats:
        """The censored cases' expected events in each draw, from a fixed sample of them."""
        log, weights = self.log, evidence_weights(self.log)
        rows = np.flatnonzero(log.censored)
        rows = rows[np.argsort(shuffled_positions(log)[rows])[:_CASES_FOR_THE_LEVEL]]
        chances = self._given_open(values, self._own_log_odds[rows], log.age[rows], np.c_[level])
        return chances @ (weights[rows] / weights[rows].sum()) * (weights @ log.censored)

    def _given_open(
        self, values: Floats, log_odds: Floats, ages: Floats, level: Floats | float = 0.0
    ) -> Floats:
        events, others = self._table.yet_to_come(values, np.searchsorted(self.cuts, log_odds), ages)
        return expit(log_odds + level + np.log(events / others))

    def _bands(self, cases: DecisionLog) -> Ints:
        return np.searchsorted(self.cuts, _log_odds(_terms(self.log, cases), self.slopes))

    @cached_property
    def _own_log_odds(self) -> Floats:
        return _log_odds(_terms(self.log, self.log), self.slopes)

    @cached_property
    def _table(self) -> LifeTable:
        return LifeTable(self.edges, self.risks)

    @property
    def _hazard_terms(self) -> Terms:
        terms = {**self._table.terms("event"), **self._table.terms("closure")}
        return {name: block for name, block in terms.items() if name in self.priors}

    @property
    def _direction(self) -> int:
        return -1 if self.log.roles.wanted else 1


def _equivalent(before: Floats, after: Floats) -> tuple[Floats, Bools]:
    """An open case counts towards the event if its posterior chance exceeds its prior chance."""
    return np.maximum(1 - after / before, (after - before) / (1 - before)).round(9), after > before


def _terms(log: DecisionLog, cases: DecisionLog) -> Terms:
    """The models' columns, and the ways in which a case's acceptance can speak of its risk."""
    # Times four, a gap in acceptance rates is about one in log-odds.
    leniency = 4 * caseloads(log).decider_effects[cases.decider]
    picked = {"(leniency)": leniency, "(refused)": ~cases.accepted, "(declined)": ~cases.passed}
    slopes = labelled_terms(log, log.encoding.columns, cases.cases).assign(**picked)
    return {"intercept": np.ones(len(cases)), "slope": slopes}


def _log_odds(terms: Terms, slopes: Floats) -> Floats:
    """Rounding keeps the order of the rows out of the bands."""
    return (matrix(terms) @ slopes).clip(-15, 15).round(6)


def _cuts(log_odds: Floats, weights: Floats) -> Floats:
    """Where bands that hold about equally many events meet."""
    steps, events = np.arange(1, _BANDS) / _BANDS, weights * expit(log_odds)
    cuts = np.unique(np.quantile(log_odds, steps, weights=events, method="inverted_cdf"))
    return cuts[cuts < log_odds.max()]
