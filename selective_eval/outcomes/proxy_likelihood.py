"""The likelihood of the refused cases' proxies, and how it moves a draw of the other stages.

Each draw is moved to the best fit of randomly perturbed proxies ("randomise, then optimise"), so
the draws' spread shrinks as far as the proxies inform it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from selective_eval.core import Floats

_STEPS_FOR_A_DRAW = 3


@dataclass(frozen=True, eq=False)
class ProxyLikelihood:
    """Its parameters are the coefficients of ``terms``, and the log-odds of both accuracies.

    Attributes
    ----------
    least, maturity
        So far, a case with a chance p of failing has a failure to show with chance
        ``least + maturity * p``.
    mean, sd
        The parameters' priors.
    """

    terms: Floats
    flagged: Floats
    weights: Floats
    least: Floats
    maturity: Floats
    mean: Floats
    sd: Floats

    def score(self, log_odds: Floats, parameters: Floats) -> Floats:
        """The log-likelihood's gradient, with a row for each draw."""
        shown, slopes = self._shown(log_odds, parameters)
        d_shown = self.weights * (self.flagged - shown) / (shown * (1 - shown))
        accuracies = [(d_shown * slope).sum(axis=1) for slope in slopes[1:]]
        return np.column_stack([(d_shown * slopes[0]) @ self.terms, *accuracies])

    def mode(self, log_odds: Floats) -> Floats:
        """The likeliest parameters, sought in units of their priors' standard deviations."""

        def loss(z: Floats) -> tuple[float, Floats]:
            parameters = (self.mean + self.sd * z)[None]
            shown = self._shown(log_odds[None], parameters)[0][0]
            likelihood = self.weights @ np.log(np.where(self.flagged, shown, 1 - shown))
            gradient = self.sd * self.score(log_odds[None], parameters)[0]
            return z @ z / 2 - likelihood, z - gradient

        return self.mean + self.sd * minimize(loss, np.zeros(len(self.sd)), jac=True).x

    def sampler(
        self, typical: Floats, rng: np.random.Generator
    ) -> Callable[[Floats, Floats], Floats]:
        """From draws of the log-odds and of the priors' means, to the parameters for each.

        The likelihood is linearised once, at the best fit to ``typical`` log-odds.
        """
        mode = self.mode(typical)
        shown, slopes = self._shown(typical[None], mode[None])
        own, *accuracies = np.vstack(slopes) * np.sqrt(self.weights / (shown * (1 - shown)))
        jacobian = np.column_stack([own[:, None] * self.terms, *accuracies])
        fitted, precision = typical + self.terms @ mode[:-2], self.sd**-2
        information = jacobian.T @ jacobian
        covariance = np.linalg.inv(information + np.diag(precision))

        def sample(log_odds: Floats, means: Floats) -> Floats:
            noise = rng.multivariate_normal(
                0 * mode, information, len(means), check_valid="ignore", method="eigh"
            )
            gap = (fitted - log_odds - means[:, :-2] @ self.terms.T) * own
            parameters = means + gap @ jacobian @ covariance
            for _ in range(_STEPS_FOR_A_DRAW):
                gradient = (
                    self.score(log_odds, parameters) + noise - precision * (parameters - means)
                )
                parameters += (gradient @ covariance).clip(-1, 1)
            return parameters

        return sample

    def _shown(self, log_odds: Floats, parameters: Floats) -> tuple[Floats, list[Floats]]:
        """The chance that a proxy shows a failure, and its slopes in the three log-odds."""
        chance = expit(log_odds + parameters[:, :-2] @ self.terms.T).clip(1e-9, 1 - 1e-9)
        sensitivity, specificity = expit(parameters[:, -2:].T)[:, :, None]
        so_far = self.least + self.maturity * chance
        slopes = [
            (sensitivity + specificity - 1) * self.maturity * chance * (1 - chance),
            so_far * (sensitivity * (1 - sensitivity)),
            (so_far - 1) * (specificity * (1 - specificity)),
        ]
        return shows_failure(so_far, sensitivity, specificity), slopes


def shows_failure(so_far: Floats, sensitivity: Floats, specificity: Floats) -> Floats:
    """The chance that a proxy shows a failure, given the chance that there is one to show."""
    return 1 - specificity + (sensitivity + specificity - 1) * so_far
