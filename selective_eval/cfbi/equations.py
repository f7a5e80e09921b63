"""Evaluate a model's two equations for some cases, one posterior draw at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from selective_eval.cfbi.families import Family
from selective_eval.core.arrays import Floats, Ints
from selective_eval.log.design import Design

_NUMBERS_IN_A_BLOCK = 4_000_000


@dataclass(frozen=True, eq=False)
class Draw:
    """The linear predictors of refusal, ``a``, and of failure, ``b``, under one draw."""

    family: Family
    a: Floats
    b: Floats
    decider: Ints
    shape: Floats

    def log_chance(self, refused: Ints | int, failed: Ints | int) -> Floats:
        """The log-probability of each case's state, with Z integrated out.

        Refused is +1 and accepted -1. Failed is +1, fine -1, and 0 leaves the outcome open.
        """
        states = np.broadcast_to(3 * refused + failed + 1, self.a.shape)
        if states.min() == states.max():
            return self._one_state(slice(None), int(states[0]))
        values = np.empty(len(self.a))
        for state in np.unique(states):
            values[states == state] = self._one_state(states == state, int(state))
        return values

    def failure_given(self, refused: Ints | int) -> Floats:
        """The probability of failing if accepted, given the decision that was made."""
        return np.exp(np.minimum(self.log_chance(refused, 1) - self.log_chance(refused, 0), 0.0))

    def _one_state(self, rows: slice | np.ndarray, state: int) -> Floats:
        cases = self.a[rows], self.b[rows], self.decider[rows]
        return self.family.kernel.pointwise(cases, (state // 3, state % 3 - 1), self.shape)


def each_draw(
    family: Family, posterior: xr.Dataset, design: Design, decider: Ints
) -> Iterator[Draw]:
    """Stream the draws, chain after chain. Only a few are in memory at a time."""

    def flat(name: str) -> Floats:
        if name not in posterior:  # slopes, in a log with no features
            return np.zeros((count, 0))
        return posterior[name].transpose("chain", "draw", ...).values.reshape(count, -1)

    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    intercepts, levels = flat("refusal_intercept"), flat("failure_intercept")
    refusal_slopes, failure_slopes = flat("refusal_slope"), flat("failure_slope")
    shapes = np.ascontiguousarray(np.hstack([flat(name) for name in family.shape]))
    decider, size = decider.astype(np.int64), max(8, _NUMBERS_IN_A_BLOCK // design.cases)
    for block in (slice(start, start + size) for start in range(0, count, size)):
        a = design.times(refusal_slopes[block]) + intercepts[block][:, decider]
        b = design.times(failure_slopes[block]) + levels[block]
        for row, shape in enumerate(shapes[block]):
            yield Draw(family, a[row].copy(), b[row].copy(), decider, shape)
