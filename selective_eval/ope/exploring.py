"""A multinomial logit for a policy that sometimes picks an action at random."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from selective_eval.core import Floats, Ints


@dataclass
class ExploringLogit:
    """``P(a | x) = (1 - ε) softmax(x B)_a + ε / K``, with a ridge ``penalty`` on the slopes.

    The random picks would flatten a plain logit's slopes. This has scikit-learn's interface, and
    predicts the softmax part alone.
    """

    penalty: float

    def fit(self, inputs: Floats, labels: Ints) -> Self:
        """Maximise the penalised likelihood. It need not converge, as held-out rows weigh it."""
        self.classes_, codes = np.unique(labels, return_inverse=True)
        design, taken = np.c_[inputs, np.ones(len(inputs))], np.eye(len(self.classes_))[codes]
        at_random = 1 / len(self.classes_)

        def loss(guess: Floats) -> tuple[float, Floats]:
            epsilon, slopes = expit(guess[0]), guess[1:].reshape(design.shape[1], -1)
            rule = softmax(design @ slopes, axis=1)
            by_rule = (1 - epsilon) * rule[np.arange(len(codes)), codes]
            chances = by_rule + epsilon * at_random
            followed, shrunk = by_rule / chances, self.penalty * np.r_[slopes[:-1], 0 * slopes[-1:]]
            gradient = design.T @ (followed[:, None] * (rule - taken)) + shrunk
            value = np.vdot(shrunk, slopes) / 2 - np.log(chances).sum()
            return value, np.r_[np.sum(epsilon - 1 + followed), gradient.ravel()]

        start = np.r_[-1.5, np.zeros(design.shape[1] * taken.shape[1])]
        bounds = [(-20, 20)] + [(None, None)] * (len(start) - 1)
        options = {"maxiter": 60, "ftol": 1e-7}
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        self.slopes_ = found.x[1:].reshape(design.shape[1], -1)
        return self

    def predict_proba(self, inputs: Floats) -> Floats:
        """Return the rule's probabilities, a column for each of ``classes_``."""
        return softmax(inputs @ self.slopes_[:-1] + self.slopes_[-1], axis=1)
