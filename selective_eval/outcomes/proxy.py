"""``proxy``: correct the refused cases by the outcomes that some of them had elsewhere.

    log-odds of failing = the other stages' + [judged] × level + slope × terms
                          + log(selection) × (chance of having a proxy - has one)
    P(proxy shows a failure) = 1 - specificity + (sensitivity + specificity - 1) × G × P(failure)

G is the share of failures that have come by the proxy's age. The extrapolation's shift is fitted
together with these. The selection is drawn from its prior and never fitted, or it would absorb the
error in the level of risk. ``docs/loan-books.md`` has the measurements.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, logit, ndtri

from selective_eval.cfbi.priors import Priors
from selective_eval.core import Bools, Floats, InputError
from selective_eval.core.arrays import at_effective_size
from selective_eval.core.regression import fit_slopes
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog, Status, numbers_in
from selective_eval.log.known import KnownOutcomes, had_the_event
from selective_eval.log.plain_terms import labelled_terms, policy_ranks, side_by_side
from selective_eval.outcomes.booked import VAGUE_SD
from selective_eval.outcomes.proxy_likelihood import ProxyLikelihood, shows_failure
from selective_eval.outcomes.stage import Addition, Stage, Terms, Variables, matrix, normal_priors

_PRIORS = {
    # These two say how far the proxies may move a draw. With few proxies they add no spread.
    "level": "Normal(mu=0, sigma=1)",
    "slope": "Normal(mu=0, sigma=0.2)",
    # The odds ratio of failing, for a refused case with no proxy against a like case with one.
    # Its 90% range is 0.6 to 12.
    "selection": "LogNormal(mu=0.987, sigma=0.9106)",
    "sensitivity": "Beta(alpha=0.5, beta=0.5)",
    "specificity": "Beta(alpha=0.5, beta=0.5)",
    # In log-odds, how far each of those may differ between accepted and refused cases.
    "accuracy_gap": "Normal(mu=0, sigma=0.15)",
}
_ACCURACIES = ("sensitivity", "specificity")
# The standard deviation that holds a parameter all but fixed.
_FIXED_SD = 1e-4
_HIGHEST_ACCURACY = 1 - 1e-4


@dataclass(frozen=True, eq=False)
class Proxy(Stage):
    """What the accepted cases show of the proxy's errors, and which refused cases have one.

    Attributes
    ----------
    accuracy, accuracy_sd
        The log-odds of the sensitivity and of the specificity.
    centre, availability
        The refused cases' mean terms, and the slopes of their log-odds of having a proxy.
    """

    name = "proxy"
    defaults = Priors.parse(_PRIORS, keep_families=True)
    accuracy: Floats
    accuracy_sd: Floats
    centre: Floats
    availability: Floats

    @classmethod
    def fit(
        cls, log: DecisionLog, known: KnownOutcomes, maturity: Floats, stated: Mapping[str, str]
    ) -> "Proxy":
        """Calibrate the proxy on the cases that have an outcome too, or are on the way to one."""
        priors, refused = _priors(log, stated), log.status >= Status.JUDGED
        columns = _columns(log, log.cases[refused]).to_numpy()
        weights = evidence_weights(log)[refused]
        centre = np.average(columns, axis=0, weights=weights)
        terms = side_by_side(len(columns), columns - centre, ~log.passed[refused])
        availability = fit_slopes(terms, refused_with_proxy(log)[refused], weights, VAGUE_SD).mean
        return cls(log, priors, *_accuracy(log, known, maturity, priors), centre, availability)

    @property
    def selection_range(self) -> tuple[float, float]:
        """The 90% range of the selection's prior."""
        prior = self.priors["selection"]
        low, high = np.exp(prior["mu"] + prior["sigma"] * ndtri([0.05, 0.95]))
        return float(f"{low:.3g}"), float(f"{high:.3g}")

    def rates(self, maturity: float = 1.0) -> Floats:
        """The sensitivity and the specificity of a proxy that has seen this share of the events."""
        so_far = self.least(np.array(maturity)) + maturity * np.array([1, 0])
        return abs(shows_failure(so_far, *expit(self.accuracy)) - [0, 1])

    def draw(
        self,
        cases: DecisionLog,
        upstream: Iterator[Floats],
        loadings: Floats,
        maturity: Floats,
        like: xr.Dataset,
        rng: np.random.Generator,
    ) -> tuple[Variables, Floats]:
        """Fit the refused cases with a proxy, once for each draw of the ``upstream`` log-odds.

        Beside its own variables it gives the standard normal coefficients of ``loadings``.
        """
        # The parameters, in order: the coefficients of the loadings, those of the terms (ending in
        # log selection), and the log-odds of the sensitivity and of the specificity.
        terms, shift_count = self.terms(cases), loadings.shape[1]
        term_mean, term_sd = normal_priors(terms, self.priors)
        mean = np.r_[np.zeros(shift_count), term_mean, self.accuracy]
        sd = np.r_[np.ones(shift_count), term_sd[:-1], _FIXED_SD, self.accuracy_sd]
        # Each draw redraws the prior means of the last three. The selection then stays at its own.
        redrawn_sd = np.r_[term_sd[-1], self.accuracy_sd]
        flagged = numbers_in(cases, self.log.roles.proxy)
        weights = evidence_weights(self.log)[refused_with_proxy(self.log)]
        columns = np.c_[loadings, matrix(terms)]
        likelihood = ProxyLikelihood(
            columns, flagged, weights, self.least(maturity), maturity, mean, sd
        )
        first, blocks = next(upstream), []
        sample = likelihood.sampler(first.mean(axis=0), rng)
        for log_odds in chain([first], upstream):
            means = np.tile(mean, (len(log_odds), 1))
            means[:, -3:] += redrawn_sd * rng.standard_normal((len(means), 3))
            blocks.append(sample(log_odds, means))
        departures, slopes, selection, accuracy = np.split(
            np.vstack(blocks), [shift_count, -3, -2], axis=1
        )
        names = {**terms, **dict.fromkeys(_ACCURACIES, np.zeros(0))}
        values = np.c_[slopes, np.exp(selection), expit(accuracy)]
        return self.named(names, values, like), departures

    def addition(self, cases: DecisionLog, maturity: Floats, draws: xr.Dataset) -> Addition:
        """The correction, and what a case's own proxy says of it."""
        terms, proxies = self.terms(cases), usable_proxies(cases)
        columns, slopes = matrix(terms).T, self.coefficients(draws, terms)
        slopes[:, -1] = np.log(slopes[:, -1])
        sensitivity, specificity = self.coefficients(draws, _ACCURACIES).T[:, :, None]
        # Cases with the same proxy and maturity share a ratio, and with no proxy it is 1.
        seen = np.c_[proxies == 1, maturity * ~np.isnan(proxies)]
        kinds, kind = np.unique(seen, axis=0, return_inverse=True)
        flagged, mature = kinds.T

        def likelihood(failed: int, block: slice) -> Floats:
            """The chance of each kind of proxy, given the true outcome."""
            so_far = self.least(mature) + mature * failed
            shown = shows_failure(so_far, sensitivity[block], specificity[block])
            return abs(1 - flagged - shown)  # shown if flagged, and otherwise 1 - shown

        def added(block: slice) -> Floats:
            log_ratio = np.log(likelihood(1, block) / likelihood(0, block))
            return slopes[block] @ columns + log_ratio[:, kind.ravel()]

        return slice(None), added

    def terms(self, cases: DecisionLog) -> Terms:
        """What each coefficient multiplies."""
        refused = cases.status >= Status.JUDGED
        columns = _columns(self.log, cases.cases) - self.centre
        chance_of_proxy = expit(
            side_by_side(len(cases), columns.to_numpy(), ~cases.passed) @ self.availability
        )
        # Nobody knows yet whether a new case will have a proxy.
        is_known = refused & (self.log.roles.proxy in cases.cases)
        terms = {
            "level": cases.status == Status.JUDGED,
            "slope": columns.mul(refused, axis=0),
            "selection": (chance_of_proxy - refused_with_proxy(cases)) * is_known,
        }
        return {name: block for name, block in terms.items() if name in self.priors}

    def least(self, maturity: Floats) -> Floats:
        """The chance that a case which will succeed looks like a failure so far.

        It is 0 unless the event is a wanted one, which may not have come yet.
        """
        return (1 - maturity) * bool(self.log.roles.wanted)


def usable_proxies(cases: DecisionLog) -> Floats:
    """The proxies of the cases that have no outcome, and are not on their way to one."""
    return np.where(cases.labelled | cases.censored, np.nan, numbers_in(cases, cases.roles.proxy))


def refused_with_proxy(cases: DecisionLog) -> Bools:
    """The refused cases that have a proxy and no outcome."""
    return (cases.status >= Status.JUDGED) & ~np.isnan(usable_proxies(cases))


def _columns(log: DecisionLog, cases: pd.DataFrame) -> pd.DataFrame:
    """Ranks spread out a skewed score's safe end, where its swap-ins lie."""
    ranks = policy_ranks(log, cases).add_suffix(": rank")
    return pd.concat([labelled_terms(log, log.encoding.columns, cases), ranks], axis=1)


def _priors(log: DecisionLog, stated: Mapping[str, str]) -> Priors:
    """A stated accuracy is exact, and a stated selection is that prior's 90% range."""
    roles, priors = log.roles, Proxy.defaults.overridden(stated)
    by_role = [name for name in ("selection", *_ACCURACIES) if getattr(roles, f"proxy_{name}")]
    for name in stated.keys() & by_role:
        raise InputError(f"The proxy's {name} has both a prior and --proxy-{name}. Give one.")
    if roles.proxy_selection:
        low, high = np.log(roles.proxy_selection)
        sigma = max((high - low) / (2 * ndtri(0.95)), _FIXED_SD)
        priors = priors.overridden(
            {"selection": f"LogNormal(mu={(low + high) / 2:.4f}, sigma={sigma:.4f})"}
        )
    unused = [name for name in by_role if name in _ACCURACIES]
    return priors.without(*unused, *([] if (log.status == Status.JUDGED).any() else ["level"]))


def _accuracy(
    log: DecisionLog, known: KnownOutcomes, maturity: Floats, priors: Priors
) -> tuple[Floats, Floats]:
    """Match the flags of the accepted cases to their expected events, censored cases included.

    The observed ones alone are the older, whose proxies have had longer to show an event.
    """
    order, proxies = -1 if log.roles.wanted else 1, numbers_in(log, log.roles.proxy)
    shows = proxies == (order > 0)
    events = maturity * (known.expected if order > 0 else 1 - known.expected)
    both = ~np.isnan(proxies) & ~known.unknown
    eventless = both & log.labelled & ~had_the_event(log)
    (on_events, on_others), gap = _ACCURACIES[::order], priors["accuracy_gap"]

    def posterior(name: str, tally: Callable[[], tuple[float, float]]) -> tuple[float, float]:
        if rate := getattr(log.roles, f"proxy_{name}"):
            return logit(min(rate, _HIGHEST_ACCURACY)), _FIXED_SD
        share, cases = tally()
        right = share * cases + priors[name]["alpha"]
        wrong = (1 - share) * cases + priors[name]["beta"]
        return np.log(right / wrong) + gap["mu"], np.sqrt(1 / right + 1 / wrong + gap["sigma"] ** 2)

    own, rest = log.weights[eventless], both & ~eventless
    true_negatives = posterior(
        on_others,
        lambda: (np.average(~shows[eventless], weights=own), at_effective_size(own).sum()),
    )
    false_alarms = expit(gap["mu"] * (on_others in priors) - true_negatives[0])
    true_positives = posterior(
        on_events, lambda: _hit_rate(shows[rest], events[rest], log.weights[rest], false_alarms)
    )
    means, sds = np.transpose([true_positives, true_negatives][::order])
    return means, sds


def _hit_rate(
    shows: Bools, events: Floats, weights: Floats, false_alarms: float
) -> tuple[float, float]:
    """The share of the events that the proxy shows, and its effective number of events."""
    total = weights @ events
    share = np.clip(false_alarms + weights @ (shows - false_alarms) / total, 0, 1)
    clipped = np.clip(share, 0.02, 0.98)
    chances = false_alarms + (clipped - false_alarms) * events
    effective = clipped * (1 - clipped) * total**2 / (weights**2 @ (chances * (1 - chances)))
    return float(share), float(effective)
