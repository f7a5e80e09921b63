"""``extrapolation``: outcomes for the cases that a rule declines, which no booked case is like.

    log-odds of failing = the booked cases' regression + [declined] × shift
    shift = step + flattening × excess_risk + bend × distance + unexplained + knockout
            + trust × old_model_gap + after_overrides × overridden + screening

``excess_risk`` is how far the regression's log-odds exceed those of 95% of the booked cases, and
``distance`` is in standard deviations of the old score past the cut-off. ``old_model_gap`` is the
recalibrated log-odds of ``--old-probability``, less the regression's.

Only a trial or a proxy can inform the shift, so its priors make the range. ``screening`` comes from
the hidden signal: the booked got past a decider, and the declined never met one. With no model of
that signal, the regression also fills in the cases that pass. ``docs/cut-offs.md`` has the reasons.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from selective_eval.cfbi.fit import SignalFit
from selective_eval.cfbi.model import draw_count
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Bools, Floats
from selective_eval.core.regression import Slopes, fit_slopes
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog, with_cases
from selective_eval.log.derived import knocked_out, refused_by_choice, some_of
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.strategy import passed_by_strategy
from selective_eval.outcomes.booked import VAGUE_SD, BookedTerms, recalibration_terms, rule_slopes
from selective_eval.outcomes.stage import Addition, Stage, Terms, Variables, matrix, regress

_BOOKED = {
    "intercept": "Normal(mu=0, sigma=3)",
    "old_score": "Normal(mu=0, sigma=1)",
    "policy": "Normal(mu=0, sigma=3)",
    "number": "Normal(mu=0, sigma=0.25)",
    "category": "Normal(mu=0, sigma=0.6)",
    "tail": "Normal(mu=0, sigma=0.5)",
    "override": "Normal(mu=0, sigma=1)",
}
# Fitted by ``python -m benchmarks.lending_priors``, except ``knockout``, which is a judgement.
_SHIFT = {
    # The jump in log-odds at the cut-off.
    "step": "Normal(mu=0.1, sigma=0.2)",
    # Negative if risk rises more slowly, beyond the booked cases, than the regression says.
    "flattening": "Normal(mu=-0.28, sigma=0.2)",
    # The change in the old score's slope past the cut-off.
    "bend": "Normal(mu=0, sigma=0.2)",
    # For a decline by a rule that no distance accounts for, such as on a flag.
    "unexplained": "Normal(mu=1.42, sigma=1.16)",
    "knockout": "Normal(mu=0, sigma=1)",
    # The weight on the old probability, as against the regression.
    "trust": "Normal(mu=0.13, sigma=0.2)",
    # Overrides take the best of the declined, which leaves the rest worse.
    "after_overrides": "Normal(mu=0.07, sigma=0.2)",
}
# The fit holds the screening at 0, and each draw is then conditioned on the hidden signal's value.
_SCREENING_PRIOR = Priors.parse({"screening": "Normal(mu=0, sigma=0.001)"})
# The share of the declined that must be overridden for ``after_overrides`` to apply in full.
_FULLY_OVERRIDDEN = 1 / 16
# The riskiest share of the booked cases, which the backtest holds out.
_BACKTEST_SHARE = 0.3
_RISKIEST_QUANTILE = 0.95
# The sizes of the samples from which the screening is computed.
_JUDGED_CASES, _PASSED_CASES = 300, 2_000


@dataclass(frozen=True)
class RaisedCutoff:
    """A backtest: the riskiest booked cases' bad rate, and that predicted from the safer ones."""

    cases: int
    predicted: float
    observed: float

    @property
    def multiple(self) -> float:
        """How many times as often they failed as predicted."""
        return self.observed / self.predicted


@dataclass(frozen=True, eq=False)
class Extrapolation(Stage):
    """A normal posterior for the regression's coefficients, followed by the shift's.

    Attributes
    ----------
    rule_slopes, claim_slopes, booked_slopes
        Of the three regressions behind the shift's terms: the old rule on the features, the
        recalibration of the old probability, and the booked cases' outcomes.
    riskiest
        The log-odds that only one booked case in twenty exceeds.
    backtest
        The fields of :class:`RaisedCutoff`.
    least_shift
        A floor on the shift: the overrides' coefficient less two standard errors, since the other
        declined cases are taken to do no better than the overrides.
    """

    name = "extrapolation"
    defaults = Priors.parse(_BOOKED | _SHIFT, keep_families=True)
    rule_slopes: Floats
    claim_slopes: Floats
    booked_slopes: Floats
    riskiest: float
    backtest: Floats
    least_shift: float
    mean: Floats
    covariance: Floats

    @classmethod
    def fit(
        cls, log: DecisionLog, known: KnownOutcomes, stated: Mapping[str, str]
    ) -> "Extrapolation":
        """Fit the booked cases, and then the shift, of which only a trial says anything."""
        priors = cls.defaults.overridden(stated).without(*_without_a_term(log))
        of_rule = rule_slopes(log)
        scales = BookedTerms(log, of_rule)
        terms = scales.of(log)
        weights = evidence_weights(log) * known.share * ~refused_by_choice(log)
        booked = regress(terms, priors, known.failed, weights * log.accepted)
        override, override_variance = booked.mean[-1], booked.covariance[-1, -1]

        rows = log.passed & (weights > 0)
        columns, offset = (part[rows] for part in recalibration_terms(log, terms))
        recalibration = fit_slopes(columns, known.failed[rows], weights[rows], VAGUE_SD, 0, offset)
        log_odds = (matrix(terms) @ booked.mean)[rows]
        stage = cls(
            log,
            priors,
            rule_slopes=of_rule,
            claim_slopes=recalibration.mean,
            booked_slopes=booked.mean,
            riskiest=np.quantile(
                log_odds, _RISKIEST_QUANTILE, weights=weights[rows], method="inverted_cdf"
            ),
            backtest=_backtest(known, terms, priors, weights * log.passed, scales.old_risk(log)),
            least_shift=override - 2 * np.sqrt(override_variance),
            # The shift's terms need the fields above, so these two are filled in below.
            mean=np.zeros(0),
            covariance=np.zeros(0),
        )
        both = {**terms, **stage._shift_terms(log, terms)}
        found = regress(
            both, Priors(priors.entries + _SCREENING_PRIOR.entries), known.failed, weights
        )
        return replace(stage, mean=found.mean, covariance=found.covariance)

    @property
    def raised_cutoff(self) -> RaisedCutoff:
        """The test of the regression within the booked cases."""
        return RaisedCutoff(int(self.backtest[0]), *self.backtest[1:].tolist())

    def terms(self, cases: DecisionLog) -> Terms:
        """The regression's, followed by the shift's."""
        booked = self._scales.of(cases)
        return {**booked, **self._shift_terms(cases, booked)}

    @property
    def booked_names(self) -> list[str]:
        """The regression's terms, as apart from the shift's."""
        return [name for name in self.priors if name in _BOOKED]

    def like_the_booked(self, cases: DecisionLog) -> Floats:
        """Each case's chance of failing, if the booked cases' pattern simply carried on."""
        return expit(matrix(self._scales.of(cases)) @ self.mean[: len(self.booked_slopes)])

    def error_of_total(self, cases: DecisionLog) -> float:
        """The standard error of the failures that :meth:`like_the_booked` gives some cases."""
        chances, booked = self.like_the_booked(cases), slice(len(self.booked_slopes))
        gradient = (cases.weights * chances * (1 - chances)) @ matrix(self._scales.of(cases))
        return float(np.sqrt(gradient @ self.covariance[booked, booked] @ gradient))

    def draw(
        self, like: xr.Dataset, signal: SignalFit | None, rng: np.random.Generator
    ) -> Variables:
        """Draw the coefficients, given the screening that each of a signal's draws implies."""
        is_screened = refused_by_choice(self.log).any()
        screening = (
            self._screening(signal) if signal and is_screened else np.zeros(draw_count(like))
        )
        values = Slopes(self.mean, self.covariance).draw(len(screening), rng)
        values += np.outer(screening - values[:, -1], self.covariance[-1] / self.covariance[-1, -1])
        return self.named(self.terms(with_cases(self.log, self.log.cases.head(1))), values, like)

    def addition(self, cases: DecisionLog, rows: Bools, draws: xr.Dataset) -> Addition:
        """The whole log-odds of some ``rows``."""
        cases = with_cases(cases, cases.cases[rows])
        terms = self._scales.of(cases)
        shift = self._shift_terms(cases, terms)
        slopes, shifts = self.coefficients(draws, terms), self.coefficients(draws, shift)
        booked, beyond = matrix(terms).T, matrix(shift).T
        least = np.where(shift["screening"], self.least_shift, -np.inf)
        return (
            rows,
            lambda block: slopes[block] @ booked + np.maximum(shifts[block] @ beyond, least),
        )

    def shift_loadings(self, cases: DecisionLog) -> Floats:
        """What standard normal departures from a draw of the shift add to the cases' log-odds."""
        return matrix(self._shift_terms(cases, self._scales.of(cases))) @ self._shift_cholesky

    def moved(self, draws: xr.Dataset, departures: Floats) -> Variables:
        """The shift's draws after such departures."""
        names = [*(name for name in _SHIFT if name in self.priors), *_SCREENING_PRIOR]
        values = self.coefficients(draws, names) + departures @ self._shift_cholesky.T
        return self.named(dict.fromkeys(names, np.zeros(0)), values, draws)

    def _screening(self, signal: SignalFit) -> Floats:
        """The shift at which the regression matches the signal's bad rate for all who pass."""
        log, refused = signal.log, refused_by_choice(signal.log)
        judged = some_of(log, refused, _JUDGED_CASES)
        passed = some_of(log, log.passed, _PASSED_CASES)
        gaps = np.array(list(signal.failure_chances(judged))) - self.like_the_booked(judged)
        excess = np.average(gaps, axis=1, weights=judged.weights)
        excess *= log.weights @ refused / (log.weights @ log.passed)
        usual, shifts = self.like_the_booked(passed), np.linspace(-4, 4, 161)
        rises = expit(logit(usual) + shifts[:, None]) - usual
        return np.interp(excess, np.average(rises, axis=1, weights=passed.weights), shifts)

    @property
    def _shift_cholesky(self) -> Floats:
        """A Cholesky factor of the shift's covariance, with a last row of zeros for screening."""
        first = len(self.booked_slopes)
        root = np.linalg.cholesky(self.covariance[first:-1, first:-1])
        return np.vstack([root, np.zeros(len(root))])

    @cached_property
    def _scales(self) -> BookedTerms:
        return BookedTerms(self.log, self.rule_slopes)

    def _shift_terms(self, cases: DecisionLog, terms: Terms) -> Terms:
        log = self.log
        by_strategy = ~passed_by_strategy(cases.cases, log.roles)
        log_odds = matrix(terms) @ self.booked_slopes
        columns, offset = recalibration_terms(cases, terms)
        distance, is_unexplained = self._scales.distance(cases, terms)
        overridden = np.average(log.accepted[~log.passed], weights=log.weights[~log.passed])
        shift: dict[str, Floats | Bools | float] = {
            "step": by_strategy,
            "flattening": np.maximum(log_odds - self.riskiest, 0) * by_strategy,
            "bend": distance * by_strategy,
            "unexplained": is_unexplained & by_strategy,
            "knockout": knocked_out(cases),
            "trust": (columns @ self.claim_slopes + offset - log_odds) * by_strategy,
            "after_overrides": min(overridden / _FULLY_OVERRIDDEN, 1),
        }
        declined = 1.0 * (~cases.accepted & ~cases.passed)
        used = {name: term * declined for name, term in shift.items() if name in self.priors}
        return used | {"screening": declined}


def _without_a_term(log: DecisionLog) -> list[str]:
    """The coefficients that would multiply nothing, whatever the case."""
    roles = log.roles
    used = dict.fromkeys(("step", "flattening", "bend"), roles.has_strategy)
    used |= {"unexplained": bool(roles.old_rule), "knockout": bool(roles.knockout)}
    used["trust"] = bool(roles.old_probability)
    used["after_overrides"] = bool((log.accepted & ~log.passed).any())
    used["old_score"] = bool(roles.old_score or roles.old_probability)
    return [name for name in used if not used[name]]


def _backtest(
    known: KnownOutcomes, terms: Terms, priors: Priors, booked: Floats, old: Floats
) -> Floats:
    """Hide the outcomes of the riskiest booked cases, and predict them from the rest."""
    hidden = (booked > 0) & (old >= np.quantile(old[booked > 0], 1 - _BACKTEST_SHARE))
    if not (booked * ~hidden).any():  # Nothing ranks the booked cases, so there is no test.
        return np.array([0, 0.5, 0.5])
    slopes = regress(terms, priors, known.failed, booked * ~hidden).mean
    cases, weights = known.share[hidden].sum(), booked[hidden]
    predicted = np.average(expit(matrix(terms)[hidden] @ slopes), weights=weights)
    # One pseudo-case at the predicted rate keeps the observed rate off 0 and 1.
    observed = (cases * np.average(known.failed[hidden], weights=weights) + predicted) / (cases + 1)
    return np.array([round(cases), predicted, observed])
