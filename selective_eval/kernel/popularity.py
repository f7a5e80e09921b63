"""A prior that lets an action's reward depend on how often the logging policy chose it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from selective_eval.core.arrays import Floats
from selective_eval.kernel.kernels import Kernel

# In prior standard deviations of the reward surface, for each factor of e in frequency.
_SLOPE_SD = 3.0


@dataclass(frozen=True)
class Popularity(Kernel):
    """A linear trend in the log frequency of the action, whose code is the last column.

    Logging policies favour good actions. Without this term, rare actions shrink towards the
    logged average, and a policy that takes them looks better than it is.
    """

    scores: tuple[float, ...]

    @classmethod
    def of(cls, logged_codes: Floats, levels: int) -> Self:
        """Score every action. One that was never logged counts as the rarest that was."""
        counts = np.bincount(logged_codes.astype(int), minlength=levels)
        scores = np.log(np.maximum(counts, counts[counts > 0].min()))
        return cls(tuple(_SLOPE_SD * (scores - np.average(scores, weights=counts))))

    def diagonal(self, points: Floats) -> Floats:
        return self._score(points) ** 2

    def _score(self, points: Floats) -> Floats:
        return np.array(self.scores)[points[:, -1].astype(int)]

    def _matrix(self, left: Floats, right: Floats) -> Floats:
        return self._score(left)[:, None] * self._score(right)

    def _parameters(self) -> Floats:
        return np.zeros(0)

    def _with_parameters(self, parameters: Floats) -> Self:
        return self
