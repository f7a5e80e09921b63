"""How many events the fit expects among later cases, by the ages that they have reached.

With no times, a case with an outcome adds its chance p. With times, it adds its hazard over the
spans of age that it was seen in. In span k that is

    p (a[k] - a[k + 1]) / (p a[k] + (1 - p) b[k]),

where a and b are the shares of the events and of the other outcomes that are yet to come. The count
less that sum is a martingale, so it needs neither a common age nor the date on which the file ends.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import gammainc, gammaincc
from scipy.stats import gamma

from selective_eval.core import Bools, Floats, ratio
from selective_eval.log.clusters import design_effect
from selective_eval.log.follow_up import AGE
from selective_eval.log.known import had_the_event
from selective_eval.log.later import Later
from selective_eval.outcomes.ageing import Ageing
from selective_eval.outcomes.model import OutcomeModel


@dataclass(frozen=True, eq=False)
class Counts:
    """For each of some sets of cases: the events so far, and by draw their mean and variance."""

    cases: Floats
    observed: Floats
    means: Floats
    variances: Floats

    @property
    def expected(self) -> Floats:
        """The mean over the draws."""
        return self.means.mean(axis=1)

    def tails(self) -> tuple[Floats, Floats]:
        """P(count >= observed) and P(count <= observed), for a scaled Poisson count."""
        scale = np.maximum(ratio(self.variances, self.means, 1.0), 1e-9)
        count, means = self.observed[:, None] / scale, self.means / scale + 1e-12
        at_least = np.where(count > 0, gammainc(np.maximum(count, 1e-12), means), 1.0)
        return at_least.mean(axis=1), gammaincc(count + 1, means).mean(axis=1)

    def ranges(self, level: float) -> Floats:
        """The ends of the predictive interval, from a gamma with the same mean and variance."""
        variance = self.variances.mean(axis=1) + self.means.var(axis=1) + 1e-12
        mean, tails = self.expected + 1e-9, np.array([[(1 - level) / 2], [(1 + level) / 2]])
        return gamma.ppf(tails, mean**2 / variance, scale=variance / mean)


def counts(
    fit: OutcomeModel, later: Later, by_rule: Bools, sets: list[Bools]
) -> tuple[Counts, Floats]:
    """The observed and expected events in each set, and each case's mean chance of failing.

    ``by_rule`` marks the cases that a rule accepted, so that no decider screened them.
    """
    cases, weights = later.log, later.weights * later.began
    is_timed = cases.roles.horizon is not None
    weights = weights * (~np.isnan(cases.age) if is_timed else cases.labelled)
    summing = sparse.csr_array(np.array(sets) * weights)
    hazards = _hazards(fit, later) if is_timed else None
    means, variances, total = [], [], np.zeros(len(cases))
    without_ages = cases.cases.drop(columns=AGE)
    decisions = np.where(by_rule, np.nan, cases.accepted)
    for failing in fit.forecasts(without_ages, decisions):
        chances = 1 - failing if cases.roles.wanted else failing
        if hazards:
            summed_hazard = next(hazards)
            mean, variance = summed_hazard(chances)
        else:
            mean, variance = chances, chances * (1 - chances)
        means.append(summing @ mean)
        variances.append(summing @ (weights * variance) * design_effect(fit.log))
        total += failing
    found = summing.sum(axis=1), summing @ had_the_event(cases), np.transpose(means)
    return Counts(*found, np.transpose(variances)), total / len(means)


def _hazards(fit: OutcomeModel, later: Later) -> Iterator:
    """For each draw, the function from chances to each case's summed hazard, and its variance."""
    # A log whose cases had all matured has no ageing stage, but still shows when they failed.
    ageing, cases = fit.stages.ageing or Ageing.fit(fit.log, {}), later.log
    edges, band = ageing.edges, ageing.bands(cases)
    span, fraction = ageing.table.place(np.nan_to_num(cases.age))
    # As in the life table, a case that ended was at risk for the whole of its last span.
    last = np.where(cases.labelled, 1.0, fraction)[:, None]
    spans = np.arange(len(edges) - 1)
    exposure = (spans < span[:, None]) + (spans == span[:, None]) * last
    for events, others in ageing.timing_draws(fit.size, np.random.default_rng([fit.seed, 16])):

        def summed(
            chances: Floats, a: Floats = events, b: Floats = others
        ) -> tuple[Floats, Floats]:
            p = chances[:, None]
            at_risk = p * a[band, :-1] + (1 - p) * b[band, :-1]
            hazard = exposure * p * -np.diff(a)[band] / at_risk
            return hazard.sum(axis=1), (hazard * (1 - hazard)).sum(axis=1)

        yield summed
