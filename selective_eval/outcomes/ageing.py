"""``ageing``: what it means that a case is still open, younger than the horizon.

Let p be its chance of the event by the horizon, and a and b the shares of the events and of the
other outcomes that come after its age. With no early closures b is 1, and a is 1 - G(age).

    likelihood = p a + (1 - p) b
    q = p a / likelihood, the chance of the event given that the case is open

The stage acts twice. Before the other stages are fitted, it gives each open case a fractional
outcome with the same gradient as that log-likelihood: a weight of 1 - q / p on no event, or of
(q - p) / (1 - p) on the event where q exceeds p. Afterwards it adds to each draw of p the
uncertainty that those weights leave out, and turns p into q.
It also adds what only it models: a random walk over the vintages, and a drift of the open cases
from the older ones that no outcome can show yet.
``docs/loan-books.md`` has the measurements.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, logit

from selective_eval.cfbi.model import draw_count
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Floats, Ints, group_means
from selective_eval.core.regression import Slopes
from selective_eval.log.caseloads import caseloads
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog, numbers_in, with_cases
from selective_eval.log.derived import exposures
from selective_eval.log.histories import Histories
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.periods import VINTAGE
from selective_eval.log.plain_terms import labelled_terms, normal_scores
from selective_eval.outcomes.censoring import CensoredRegression, equivalent_outcomes
from selective_eval.outcomes.life_table import KINDS, LifeTable, closed_early, span_edges
from selective_eval.outcomes.stage import Addition, Stage, Terms, Variables, matrix, normal_priors

_HAZARD = {
    "hazard": "Normal(mu=0, sigma=5)",
    "step": "Normal(mu=0, sigma=0.6)",
    "band": "Normal(mu=0, sigma=0.3)",
    "risk": "Normal(mu=0, sigma=2)",
    "risk_by_age": "Normal(mu=0, sigma=1)",
    "risk_by_age_squared": "Normal(mu=0, sigma=0.3)",
}
_PRIORS = {f"{kind}_{name}": prior for kind in KINDS for name, prior in _HAZARD.items()}
_PRIORS |= {"intercept": "Normal(mu=0, sigma=3)", "slope": "Normal(mu=0, sigma=0.5)"}
# A vintage's step is for a year, and shrinks with the square root of a shorter time.
_PRIORS |= {"vintage": "Normal(mu=0, sigma=0.6)"}
# Large loans can fail later than others of like risk, which the life table does not know.
_PRIORS |= {"drift": "Normal(mu=0, sigma=0.2)", "drift_by_size": "Normal(mu=0, sigma=0.4)"}
# The draws of what is added to the other stages' log-odds, by the regression's terms.
_ADJUSTMENTS = {"intercept": "level_adjustment", "slope": "slope_adjustment", "vintage": "vintage"}
_BANDS, _ROUNDS = 6, 2
_DRAWS_FOR_AN_ERROR = 100


@dataclass(frozen=True, eq=False)
class Ageing(Stage):
    """A quick regression for p, and a normal posterior for the life table within its bands.

    Attributes
    ----------
    slopes, cuts
        The regression's coefficients, and the log-odds at which its bands meet.
    edges, risks
        The fields of the :class:`LifeTable`.
    mean, covariance
        Of the table's coefficients, followed by the adjustments.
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
        unused += [] if _has_vintages(log) else ["vintage"]
        unused += [] if log.roles.exposure else ["drift_by_size"]
        priors, edges = cls.defaults.overridden(stated).without(*unused), span_edges(cases)
        terms = _terms(log, with_cases(log, log.cases[~np.isnan(log.age)]))
        regression = CensoredRegression(cases, matrix(terms), *normal_priors(terms, priors))
        level = logit(cases.incidence(np.ones(1)).clip(0.001, 0.999))
        slopes = np.append(level, np.zeros(regression.columns.shape[1] - 1))
        for round_ in range(_ROUNDS + 1):
            log_odds = _log_odds(regression.columns, slopes)
            cuts = _cuts(log_odds, cases.weights)
            band = np.searchsorted(cuts, log_odds)
            mean_log_odds = np.average(log_odds, weights=cases.weights)
            table = LifeTable(edges, group_means(band, log_odds, cases.weights) - mean_log_odds)
            hazards = table.fit(cases, band, priors)
            still_open = partial(
                table.yet_to_come, band=band[cases.is_open], age=cases.age[cases.is_open]
            )
            if round_ < _ROUNDS:
                slopes = regression.mode(slopes, *np.vstack(still_open(hazards.mean[None])))
        shared = 1 + terms["slope"].shape[1]
        error = regression.with_error(slopes, hazards, still_open, shared)
        return cls(log, priors, slopes, cuts, edges, table.risks, error.mean, error.covariance)

    @cached_property
    def known(self) -> KnownOutcomes:
        """The observed outcomes, with each censored case's weight and chance of failing."""
        log, known = self.log, KnownOutcomes.observed(self.log)
        if not (rows := log.censored).any():
            return known
        cases, wanted = with_cases(log, log.cases[rows]), bool(log.roles.wanted)
        columns, band = matrix(_terms(log, cases)), self.bands(cases)
        log_odds = _log_odds(columns, self.slopes)

        def given_open(values: Floats) -> Floats:
            hazards, adjustments = np.split(values, [-len(self.slopes)])
            adjustments = adjustments - self.mean[-len(self.slopes) :]  # The slopes have that part.
            events, others = np.vstack(self.table.yet_to_come(hazards[None], band, cases.age))
            return expit(log_odds + columns @ adjustments + np.log(events / others))

        after, failed = given_open(self.mean), log.failed.copy()
        known.share[rows], is_event = equivalent_outcomes(expit(log_odds), after)
        known.expected[rows], failed[rows] = 1 - after if wanted else after, is_event != wanted
        draws = Slopes(self.mean, self.covariance).draw(
            _DRAWS_FOR_AN_ERROR, np.random.default_rng(0)
        )
        totals = [cases.weights @ given_open(values) for values in draws]
        drift = self.priors["drift"]["sigma"] * (1 - np.average(after, weights=after))
        return replace(
            known,
            failed=failed,
            unknown=known.unknown & ~rows,
            timing_error=float(np.hypot(np.std(totals) / np.mean(totals), drift)),
        )

    def draw(self, like: xr.Dataset, rng: np.random.Generator) -> Variables:
        """Draw the life table, and the adjustments to the log-odds of the event."""
        count, first = draw_count(like), with_cases(self.log, self.log.cases.head(1))
        regression, drifts = _terms(self.log, first), self.drifts(first)
        terms = {**self._hazard_terms, **{_ADJUSTMENTS[n]: x for n, x in regression.items()}}
        values = Slopes(self.mean, self.covariance).draw(count, rng)
        unfitted = rng.normal(*normal_priors(drifts, self.priors), (count, len(drifts)))
        return self.named(terms | drifts, np.c_[values, unfitted], like)

    def additions(self, cases: DecisionLog, draws: xr.Dataset) -> list[Addition]:
        """The adjustments, and for the censored cases the drift and the step from p to q."""
        terms = {_ADJUSTMENTS[name]: x for name, x in _terms(self.log, cases).items()}
        terms |= self.drifts(cases)
        slopes = self.direction * self.coefficients(draws, terms)
        columns, shares = matrix(terms).T, self.still_open(cases, draws)
        return [
            (slice(None), lambda block: slopes[block] @ columns),
            (cases.censored, lambda block: np.log(np.divide(*shares(block)))),
        ]

    def still_open(self, cases: DecisionLog, draws: xr.Dataset) -> Callable[[slice], list[Floats]]:
        """By block of draws, the censored cases' P(open | failure) and P(open | success)."""
        cases = with_cases(cases, cases.cases[cases.censored])
        band, values = self.bands(cases), self.coefficients(draws, self._hazard_terms)

        def chances(block: slice) -> list[Floats]:
            if_event, if_not = self.table.yet_to_come(values[block], band, cases.age)
            return [if_not, if_event] if self.log.roles.wanted else [if_event, if_not]

        return chances

    def share_by(self, cases: DecisionLog, ages: Floats) -> Floats:
        """G: the share of the events of cases like each that have come by its age."""
        hazards = self.mean[None, : -len(self.slopes)]
        return 1 - self.table.yet_to_come(hazards, self.bands(cases), ages)[0][0]

    def timing_draws(self, count: int, rng: np.random.Generator) -> Floats:
        """By draw, band and edge of age, the shares of the events and of the others yet to come."""
        hazards = Slopes(self.mean, self.covariance).draw(count, rng)[:, : -len(self.slopes)]
        band, edge = np.indices((len(self.risks), len(self.edges))).reshape(2, -1)
        shares = np.stack(self.table.yet_to_come(hazards, band, self.edges[edge]), axis=1)
        return shares.reshape(count, 2, len(self.risks), -1)

    def terms(self, cases: DecisionLog) -> Terms:
        """Those of the quick regression."""
        return _terms(self.log, cases)

    def drifts(self, cases: DecisionLog) -> dict[str, Floats]:
        """The terms by which open cases may differ from older ones."""
        terms = {"drift": cases.censored.astype(float)}
        if "drift_by_size" in self.priors:
            sizes = normal_scores(numbers_in(cases, cases.roles.exposure), exposures(self.log))
            terms["drift_by_size"] = sizes * cases.censored
        return terms

    def bands(self, cases: DecisionLog) -> Ints:
        """Each case's band of risk."""
        return np.searchsorted(self.cuts, _log_odds(matrix(_terms(self.log, cases)), self.slopes))

    @cached_property
    def table(self) -> LifeTable:
        return LifeTable(self.edges, self.risks)

    @property
    def _hazard_terms(self) -> Terms:
        terms = {**self.table.terms("event"), **self.table.terms("closure")}
        return {name: block for name, block in terms.items() if name in self.priors}

    @property
    def direction(self) -> int:
        """1 if the event is a failure, and -1 if it is wanted."""
        return -1 if self.log.roles.wanted else 1


def _terms(log: DecisionLog, cases: DecisionLog) -> Terms:
    """The models' columns, and what selection says of risk: leniency, refusal and decline."""
    # Times four, a gap in acceptance rates is about one in log-odds. A new case has no decider.
    has_deciders = cases.roles.decider in cases.cases
    leniency = 4 * caseloads(log).decider_effects[cases.decider] if has_deciders else 0.0
    selection = {"(leniency)": leniency, "(refused)": ~cases.accepted, "(declined)": ~cases.passed}
    slopes = labelled_terms(log, log.encoding.columns, cases.cases).assign(**selection)
    terms: Terms = {"intercept": np.ones(len(cases)), "slope": slopes}
    return {**terms, "vintage": _vintage_steps(log, cases)} if _has_vintages(log) else terms


def _has_vintages(log: DecisionLog) -> bool:
    return VINTAGE in log.cases and log.cases[VINTAGE].nunique() > 1


def _vintage_steps(log: DecisionLog, cases: DecisionLog) -> pd.DataFrame:
    """A column for each step. A refused case has the average vintage, a new one the latest."""
    own, labels = log.cases[VINTAGE].cat.codes.to_numpy(), log.cases[VINTAGE].cat.categories
    codes = cases.cases[VINTAGE].cat.codes if VINTAGE in cases.cases else [len(labels)] * len(cases)
    codes, steps = np.array(codes)[:, None], np.arange(1, len(labels))
    usual = np.average(own[:, None] >= steps, axis=0, weights=log.weights * (own >= 0))
    years = np.diff([pd.Period(label).start_time.toordinal() for label in labels]) / 365
    return pd.DataFrame(
        ((codes >= steps) - usual) * (codes >= 0) * np.sqrt(years), columns=labels[1:]
    )


def _log_odds(columns: Floats, slopes: Floats) -> Floats:
    """Rounding keeps the order of the rows out of the bands."""
    return (columns @ slopes).clip(-15, 15).round(6)


def _cuts(log_odds: Floats, weights: Floats) -> Floats:
    """Where bands that hold about equally many events meet."""
    steps, events = np.arange(1, _BANDS) / _BANDS, weights * expit(log_odds)
    cuts = np.unique(np.quantile(log_odds, steps, weights=events, method="inverted_cdf"))
    return cuts[cuts < log_odds.max()]
