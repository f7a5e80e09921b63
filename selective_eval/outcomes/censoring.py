"""Logistic regression with censored cases, and the weights that pass them on to other models."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from selective_eval.core import Bools, Floats
from selective_eval.core.regression import Slopes, fit_slopes
from selective_eval.log.histories import Histories

_NUDGE = 1e-4


def equivalent_outcomes(before: Floats, after: Floats) -> tuple[Floats, Bools]:
    """The weight of a known outcome that has a censored case's score, and whether it is the event.

    An open case counts towards the event if its posterior chance exceeds its prior chance.
    """
    return np.maximum(1 - after / before, (after - before) / (1 - before)).round(9), after > before


@dataclass(frozen=True, eq=False)
class CensoredRegression:
    """Each case's likelihood is p a + (1 - p) b, where a and b are 1 and 0 once it has ended."""

    cases: Histories
    columns: Floats
    prior_mean: Floats
    prior_sd: Floats

    def mode(self, start: Floats, events_left: Floats, others_left: Floats) -> Floats:
        """The likeliest slopes, given the open cases' a and b."""
        left = events_left, others_left

        def loss(slopes: Floats) -> tuple[float, Floats]:
            before, after, likelihood = self._chances(slopes, *left)
            units, weights = (slopes - self.prior_mean) / self.prior_sd, self.cases.weights
            gradient = units / self.prior_sd - (weights * (after - before)) @ self.columns
            return float(units @ units / 2 - weights @ np.log(likelihood)), gradient

        def hessian(slopes: Floats) -> Floats:
            return self._observed_precision(*self._chances(slopes, *left)[:2])

        return minimize(loss, start, jac=True, hess=hessian, method="trust-exact", tol=1e-7).x

    def with_error(
        self, slopes: Floats, hazards: Slopes, left: Callable[[Floats], list[Floats]], shared: int
    ) -> Slopes:
        """The hazards, followed by the error in slopes that are fitted to equivalent outcomes.

        Such a fit has only the first ``shared`` columns, and takes the timing as known. It is also
        too sure, since its weights have the censored cases' score but more than their information.
        """

        def after(coefficients: Floats) -> Floats:
            return self._chances(slopes, *np.vstack(left(coefficients[None])))[1]

        before, usual = expit(self.columns @ slopes), after(hazards.mean)
        share, is_event = equivalent_outcomes(before, usual)
        share, first = np.where(self.cases.is_open, share, 1), slice(shared)
        priors, rest = (self.prior_sd[first], self.prior_mean[first]), (0, len(slopes) - shared)
        claimed = fit_slopes(self.columns[:, first], is_event, share * self.cases.weights, *priors)
        exact = np.linalg.inv(self._observed_precision(before, usual))
        conditional = np.linalg.inv(self._precision(share * before * (1 - before))[first, first])
        nudged = hazards.mean + _NUDGE * np.eye(len(hazards.mean))
        scores = np.array(
            [(self.cases.weights * (after(x) - usual)) @ self.columns for x in nudged]
        )
        loadings = np.vstack([np.eye(len(nudged)), exact @ scores.T / _NUDGE])
        covariance = loadings @ hazards.covariance @ loadings.T
        covariance[len(nudged) :, len(nudged) :] += (
            exact - np.pad(conditional, rest) + 1e-9 * np.eye(len(slopes))
        )
        error = slopes - np.pad(claimed.mean, rest) if rest[1] else 0 * slopes
        return Slopes(np.append(hazards.mean, error), covariance)

    def _chances(
        self, slopes: Floats, events_left: Floats, others_left: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Of the event before and after a case's history is seen, and that history's likelihood."""
        before, cases = expit((self.columns @ slopes).clip(-30, 30)), self.cases
        if_event, if_not = cases.event * before, ~cases.event * (1 - before)
        if_event[cases.is_open] = events_left * before[cases.is_open]
        if_not[cases.is_open] *= others_left
        return before, if_event / (if_event + if_not), if_event + if_not

    def _observed_precision(self, before: Floats, after: Floats) -> Floats:
        return self._precision(before * (1 - before) - after * (1 - after))

    def _precision(self, information: Floats) -> Floats:
        weighted = self.columns.T * (self.cases.weights * information)
        return weighted @ self.columns + np.diag(self.prior_sd**-2)
