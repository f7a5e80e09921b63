"""Correct a model's view of the refused cases by the outcomes that some had elsewhere.

    log-odds of failing = the model's + terms @ slopes + selection × (chance of a proxy - has one)
    P(proxy shows a failure) = sensitivity × P(failure) + (1 - specificity) × P(success)

Each draw of the model is moved to the best fit of randomly perturbed proxies ("randomise, then
optimise"), so its spread shrinks as far as they inform it. The selection is drawn from its stated
range and never fitted, or it would absorb the model's error about the level of risk.
``docs/loan-books.md`` has the measurements.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit

from selective_eval.core import Bools, Floats, once_per_argument
from selective_eval.core.regression import fit_slopes
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import within_strategy
from selective_eval.log.maturing import as_counted, expected_outcomes, open_cases
from selective_eval.log.outcomes import proxy_tallies
from selective_eval.log.plain_terms import normal_scores, terms_like_the_logs
from selective_eval.log.roles import Roles
from selective_eval.methods.baselines import failure_chances

DEFAULT_SELECTION = (1.0, 4.0)
_ENDS_OF_A_RANGE = 2 * NormalDist().inv_cdf(0.95)
# How far the proxies may move the level, a term's slope, and the cases beyond an old strategy.
_LEVEL_SD, _SLOPE_SD, _DECLINED_SD = 1.0, 0.2, 0.4
# In log-odds, how far the proxy's accuracy on refused cases may differ from that on the accepted.
_CARRY_OVER_SD = 0.15
_EXACT = 1e-4
_STEPS_FOR_A_DRAW = 3


@dataclass(frozen=True)
class Accuracy:
    """The log-odds of the sensitivity and of the specificity, with their standard deviations."""

    mean: Floats
    sd: Floats

    @classmethod
    def of(cls, log: DecisionLog) -> "Accuracy":
        """Take each as stated, or else learn it from the cases that have both outcomes."""
        stated, found = (log.roles.proxy_sensitivity, log.roles.proxy_specificity), []
        for rate, is_right in zip(stated, proxy_tallies(log.cases, log.roles), strict=True):
            right, wrong = is_right.sum() + 0.5, (~is_right).sum() + 0.5
            learnt = np.log(right / wrong), np.sqrt(1 / right + 1 / wrong + _CARRY_OVER_SD**2)
            found.append(learnt if rate is None else (logit(min(rate, 1 - _EXACT)), _EXACT))
        return cls(*np.transpose(found))

    @property
    def rates(self) -> Floats:
        """The sensitivity and the specificity."""
        return expit(self.mean)


@dataclass(frozen=True, eq=False)
class ProxyEvidence:
    """The refused cases that have a proxy. Parameters run: slopes, selection, both accuracies.

    Attributes
    ----------
    terms
        What the slopes and the selection multiply.
    mean, sd
        The parameters' priors. That of the selection holds it still.
    """

    terms: Floats
    flagged: Floats
    weights: Floats
    mean: Floats
    sd: Floats

    def score(self, log_odds: Floats, parameters: Floats) -> Floats:
        """The log-likelihood's gradient, with a row for each draw."""
        shown, slopes = self._shown(log_odds, parameters)
        pulls = self.weights * (self.flagged - shown) / (shown * (1 - shown))
        accuracies = [(pulls * slope).sum(axis=1) for slope in slopes[1:]]
        return np.column_stack([(pulls * slopes[0]) @ self.terms, *accuracies])

    def jacobian(self, log_odds: Floats, parameters: Floats) -> tuple[Floats, Floats]:
        """How the standardised proxies move with the parameters, and with their own log-odds."""
        shown, slopes = self._shown(log_odds[None], parameters[None])
        own, *accuracies = np.vstack(slopes) * np.sqrt(self.weights / (shown * (1 - shown)))
        return np.column_stack([own[:, None] * self.terms, *accuracies]), own

    def mode(self, log_odds: Floats) -> Floats:
        """The likeliest parameters, sought in units of their priors' standard deviations."""

        def loss(units: Floats) -> tuple[float, Floats]:
            parameters = (self.mean + self.sd * units)[None]
            shown = self._shown(log_odds[None], parameters)[0][0]
            likelihood = self.weights @ np.log(np.where(self.flagged, shown, 1 - shown))
            gradient = self.sd * self.score(log_odds[None], parameters)[0]
            return units @ units / 2 - likelihood, units - gradient

        return self.mean + self.sd * minimize(loss, np.zeros(len(self.sd)), jac=True).x

    def _shown(self, log_odds: Floats, parameters: Floats) -> tuple[Floats, list[Floats]]:
        """The chance that a proxy shows a failure, and its slopes in the three log-odds."""
        chance = expit(log_odds + parameters[:, :-2] @ self.terms.T).clip(1e-9, 1 - 1e-9)
        found, cleared = expit(parameters[:, -2:].T)[:, :, None]
        slopes = [
            (found + cleared - 1) * chance * (1 - chance),
            chance * found * (1 - found),
            (chance - 1) * cleared * (1 - cleared),
        ]
        return found * chance + (1 - cleared) * (1 - chance), slopes


@dataclass(frozen=True, eq=False)
class ProxyUpdate:
    """The proxies' pull on the draws. Its arrays are of the cases whose outcome is unknown.

    Attributes
    ----------
    terms
        What the slopes and the selection multiply. Zero for the cases that were accepted.
    proxies, informing
        Each case's proxy or NaN, and whether it is among the ``evidence``.
    centre
        The refused cases' mean terms, which are measured from it.
    fitted, jacobian, sensitivity
        The best fit's log-odds for the ``evidence``, and its slopes there.
    """

    evidence: ProxyEvidence
    terms: Floats
    proxies: Floats
    informing: Bools
    centre: Floats
    fitted: Floats
    jacobian: Floats
    sensitivity: Floats
    selection_sd: float

    def draw(self, log_odds: Floats, rng: np.random.Generator) -> Floats:
        """Give the parameters that correct each row of a model's ``log_odds``."""
        evidence, own = self.evidence, log_odds[:, self.informing]
        information, precision = self.jacobian.T @ self.jacobian, evidence.sd**-2
        covariance = np.linalg.inv(information + np.diag(precision))
        noise = rng.standard_normal((len(own), 3 + len(own.T)))
        # The model's draws already carry the spread of the slopes.
        prior = np.tile(evidence.mean, (len(own), 1))
        prior[:, -3:] += np.append(self.selection_sd, evidence.sd[-2:]) * noise[:, :3]
        jitter = noise[:, 3:] @ self.jacobian
        gap = (self.fitted - own - prior[:, :-2] @ evidence.terms.T) * self.sensitivity
        parameters = prior + gap @ self.jacobian @ covariance
        for _ in range(_STEPS_FOR_A_DRAW):
            pull = evidence.score(own, parameters) + jitter - precision * (parameters - prior)
            parameters += (pull @ covariance).clip(-1, 1)
        return parameters

    def shifts(self, parameters: Floats) -> Floats:
        """What those add to each case's log-odds, with what its own proxy says."""
        found, cleared = expit(parameters[:, -2:].T)[:, :, None]
        if_flagged, if_clear = np.log(found / (1 - cleared)), np.log((1 - found) / cleared)
        own = if_flagged * (self.proxies == 1) + if_clear * (self.proxies == 0)
        return parameters[:, :-2] @ self.terms.T + own


def usable_proxies(log: DecisionLog) -> Floats:
    """The proxies of the cases that have no outcome, and are not on their way to one."""
    return np.where(expected_outcomes(log)[1], log.cases[log.roles.proxy], np.nan)


def selection_range(roles: Roles) -> tuple[float, ...]:
    """The odds of failing of refused cases with no proxy, over those of similar ones with one."""
    return roles.proxy_selection or DEFAULT_SELECTION


def slope_terms(log: DecisionLog, cases: pd.DataFrame, declined: Bools) -> Floats:
    """The level, the models' columns, the policies' ranks, and whether the old strategy declines.

    Ranks spread out a skewed score's safe end, where its swap-ins lie.
    """
    ranks = [
        normal_scores(cases[term.name].to_numpy(float), log.cases[term.name].to_numpy(float))
        for term in log.encoding.numeric
        if term.by_rank
    ]
    columns = terms_like_the_logs(log, log.encoding.columns, cases)
    return np.column_stack([columns, *ranks, declined])


@once_per_argument
def proxy_update(log: DecisionLog) -> ProxyUpdate:
    """Find the best fit once, so that each draw needs only a few cheap steps."""
    rows = np.flatnonzero(~log.labelled)
    proxies, weights = usable_proxies(log)[rows], evidence_weights(log)[rows]
    refused = (~log.accepted & ~open_cases(log))[rows]
    has_one = refused & ~np.isnan(proxies)
    terms = slope_terms(log, log.cases.iloc[rows], ~within_strategy(log)[rows])
    centre = np.append(0.0, np.average(terms[refused, 1:], axis=0, weights=weights[refused]))
    terms -= centre
    borrowing = fit_slopes(terms[refused], has_one[refused], weights[refused], 3.0).mean
    terms = np.column_stack([terms, expit(terms @ borrowing) - has_one]) * refused[:, None]
    priors = _priors(log, len(centre))
    evidence = ProxyEvidence(terms[has_one], proxies[has_one], weights[has_one], *priors)
    start = logit(failure_chances(as_counted(log))[rows][has_one].clip(1e-6, 1 - 1e-6))
    mode = evidence.mode(start)
    fitted = start + evidence.terms @ mode[:-2]
    linear = evidence.jacobian(start, mode)
    selection_sd = np.ptp(np.log(selection_range(log.roles))) / _ENDS_OF_A_RANGE
    return ProxyUpdate(evidence, terms, proxies, has_one, centre, fitted, *linear, selection_sd)


def _priors(log: DecisionLog, slopes: int) -> tuple[Floats, Floats]:
    accuracy, selection = Accuracy.of(log), np.log(selection_range(log.roles)).mean()
    sd = [_LEVEL_SD, *[_SLOPE_SD] * (slopes - 2), _DECLINED_SD, _EXACT, *accuracy.sd]
    return np.array([*np.zeros(slopes), selection, *accuracy.mean]), np.array(sd)
