"""Logistic regression with censored cases, and the weights that pass them on to other models."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from selective_eval.core import Bools, Floats
from selective_eval.core.regression import Slopes, fit_slopes
from selective_eval.log.histories import Histories

_DIFFERENCE_STEP = 1e-4


def equivalent_outcomes(prior: Floats, posterior: Floats) -> tuple[Floats, Bools]:
    """The weight and the outcome that give the same gradient as a censored case's likelihood.

    An open case counts towards the event if its posterior chance exceeds its prior chance.
    """
    return np.maximum(1 - posterior / prior, (posterior - prior) / (1 - prior)).round(
        9
    ), posterior > prior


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
            prior, posterior, likelihood = self._chances(slopes, *left)
            z, weights = (slopes - self.prior_mean) / self.prior_sd, self.cases.weights
            gradient = z / self.prior_sd - (weights * (posterior - prior)) @ self.columns
            return float(z @ z / 2 - weights @ np.log(likelihood)), gradient

        def hessian(slopes: Floats) -> Floats:
            return self._observed_precision(*self._chances(slopes, *left)[:2])

        return minimize(loss, start, jac=True, hess=hessian, method="trust-exact", tol=1e-7).x

    def with_error(
        self, slopes: Floats, hazards: Slopes, left: Callable[[Floats], list[Floats]], shared: int
    ) -> Slopes:
        """The hazards, followed by the error in slopes that are fitted to equivalent outcomes.

        Such a fit has only the first ``shared`` columns, and takes the timing as known. It is also
        overconfident: its weights match the censored cases' gradient but exceed their information.
        """

        def posterior_given(coefficients: Floats) -> Floats:
            return self._chances(slopes, *np.vstack(left(coefficients[None])))[1]

        prior, posterior = expit(self.columns @ slopes), posterior_given(hazards.mean)
        share, is_event = equivalent_outcomes(prior, posterior)
        share, first = np.where(self.cases.is_open, share, 1), slice(shared)
        priors, rest = (self.prior_sd[first], self.prior_mean[first]), (0, len(slopes) - shared)
        weighted_fit = fit_slopes(
            self.columns[:, first], is_event, share * self.cases.weights, *priors
        )
        exact = np.linalg.inv(self._observed_precision(prior, posterior))
        conditional = np.linalg.inv(self._precision(share * prior * (1 - prior))[first, first])
        nudged = hazards.mean + _DIFFERENCE_STEP * np.eye(len(hazards.mean))
        scores = np.array(
            [(self.cases.weights * (posterior_given(x) - posterior)) @ self.columns for x in nudged]
        )
        loadings = np.vstack([np.eye(len(nudged)), exact @ scores.T / _DIFFERENCE_STEP])
        covariance = loadings @ hazards.covariance @ loadings.T
        covariance[len(nudged) :, len(nudged) :] += (
            exact - np.pad(conditional, rest) + 1e-9 * np.eye(len(slopes))
        )
        error = slopes - np.pad(weighted_fit.mean, rest) if rest[1] else 0 * slopes
        return Slopes(np.append(hazards.mean, error), covariance)

    def _chances(
        self, slopes: Floats, events_left: Floats, others_left: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The event's prior and posterior chances, and the likelihood of each case's history."""
        prior, cases = expit((self.columns @ slopes).clip(-30, 30)), self.cases
        if_event, if_not = cases.event * prior, ~cases.event * (1 - prior)
        if_event[cases.is_open] = events_left * prior[cases.is_open]
        if_not[cases.is_open] *= others_left
        return prior, if_event / (if_event + if_not), if_event + if_not

    def _observed_precision(self, prior: Floats, posterior: Floats) -> Floats:
        return self._precision(prior * (1 - prior) - posterior * (1 - posterior))

    def _precision(self, information: Floats) -> Floats:
        weighted = self.columns.T * (self.cases.weights * information)
        return weighted @ self.columns + np.diag(self.prior_sd**-2)
