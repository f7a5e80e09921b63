"""Propositions 1, 2, 4 and 5 as the paper derives them, with its misprints corrected.

They invert Gram matrices of the rewards, which are singular in float64 beyond about a dozen
scalar rewards. Jitter then stands in for the lost rank. Names follow the paper, with ``s`` for
its r-tilde and ``h`` for its r-hat.
"""

from dataclasses import dataclass

import numpy as np

from selective_eval.core import Floats, InputError
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.nuclear import NuclearDominant

MOST_ROWS = 1000
_JITTER = 1e-9


@dataclass(frozen=True)
class Literal:
    """A first stage: the weights E, the prior covariance F and its explained part G."""

    rewards: Floats
    nuclear: NuclearDominant
    weights: Floats
    prior: Floats
    explained: Floats

    def embedding(self, points: Floats) -> Gaussian:
        """Propositions 1 and 2, ordered by target and then by reward point."""
        mean, projected = self._at(points)
        covariance = np.kron(self.prior, self.nuclear(points)) - np.kron(self.explained, projected)
        return Gaussian(mean.T.ravel(), {"log": covariance})

    def bayes_rcfme(self, second: Floats, outcomes: Floats, ridge: float) -> Gaussian:
        """Proposition 4."""
        ridged = self.nuclear.base(second) + ridge * np.eye(len(second))
        coefficients = np.linalg.solve(ridged, outcomes[:, 0])
        embedding = self.embedding(second)
        variance = coefficients @ embedding.covariance @ coefficients
        return Gaussian(np.array([coefficients @ embedding.mean]), {"log": np.array([[variance]])})

    def bayes_cfmp(self, second: Floats, outcomes: Floats, ridge: float) -> Gaussian:
        """Proposition 5: the moments of ``f(h)' K_hh⁻¹ μ(h)`` for independent Gaussians."""
        both = np.vstack([self.rewards, second])
        r_hs = self.nuclear(both, second)
        gain = np.linalg.solve(self.nuclear(second) + ridge * np.eye(len(second)), r_hs.T).T
        link_mean, link_covariance = gain @ outcomes[:, 0], self.nuclear(both) - gain @ r_hs.T
        embedding, k_hh = self.embedding(both), self.nuclear.base(both)
        theta_1, theta_4 = _solve(k_hh, np.c_[embedding.mean, link_mean]).T
        variances = {
            "log": theta_4 @ embedding.covariance @ theta_4,
            "outcomes": theta_1 @ link_covariance @ theta_1,
            "interaction": np.trace(
                _solve(k_hh, embedding.covariance) @ _solve(k_hh, link_covariance)
            ),
        }
        sources = {name: np.array([[variance]]) for name, variance in variances.items()}
        return Gaussian(np.array([theta_1 @ link_mean]), sources)

    def _at(self, points: Floats) -> tuple[Floats, Floats]:
        r_rt = self.nuclear(self.rewards, points)
        interpolation = _solve(self.nuclear(self.rewards), r_rt).T
        return interpolation @ self.nuclear.base(self.rewards) @ self.weights, interpolation @ r_rt


def require_small(rows: int) -> None:
    """Refuse data on which the literal algebra is slow and gains nothing."""
    if rows > MOST_ROWS:
        raise InputError(
            f"The literal propositions take at most {MOST_ROWS:,} rows, not {rows:,}. "
            "Use the inverse-free form (literal=False), which they approach as rewards get dense."
        )


def _solve(gram: Floats, right: Floats) -> Floats:
    """Solve exactly if the matrix allows it, and otherwise with the least jitter that is safe."""
    require_small(len(gram))
    floor = _JITTER * np.mean(np.diag(gram))
    jitter = floor if np.linalg.eigvalsh(gram)[0] < floor else 0.0
    return np.asarray(np.linalg.solve(gram + jitter * np.eye(len(gram)), right), float)
