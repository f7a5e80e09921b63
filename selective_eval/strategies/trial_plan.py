"""Plan a trial that tests whether a strategy's swap-ins fail less often than its break-even rate.

A swap-in whose outcome has variance v, and whose expected loss is c, is drawn with a probability in
proportion to sqrt(v / c). That is Neyman's allocation: the most precision for the expected loss.
The trial settles the question if the range of its own weighted bad rate excludes the break-even.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from selective_eval.core import Bools, Floats
from selective_eval.outcomes.imputer import summarise

_SIZES_ON_THE_CURVE = 30
# No case counts as safer than this share of the average, or a few would take the whole trial.
_LEAST_RISK = 0.1
# So small a weight that other refused cases are drawn only once every swap-in is.
_WEIGHT_OF_OTHERS = 1e-9


@dataclass(frozen=True, eq=False)
class TrialDesign:
    """The refused applicants who may be drawn.

    Attributes
    ----------
    chances, rho
        The chances of failing, by draw and case, and the correlation that each draw assumes.
    losses
        What each costs if it fails.
    break_even, break_even_error
        The swap-ins' bad rate that is tested, and its own standard error.
    """

    chances: Floats
    rho: Floats | None
    losses: Floats
    swap_in: Bools
    break_even: float
    break_even_error: float
    level: float

    def probabilities(self, cases: float) -> Floats:
        """Each case's chance of being drawn, in a trial of this many."""
        return self._scaled(np.ones(len(self.swap_in)), cases)

    def cases_within(self, budget: float) -> int:
        """The largest trial of swap-ins whose expected loss is within a budget."""
        costs = self._chance * self.losses
        return int(self._scaled(costs, min(budget, costs[self.swap_in].sum())).sum() + 1e-4)

    def draw(self, probabilities: Floats, seed: int) -> Bools:
        """Systematic sampling in a random order, which gives exactly the planned number."""
        rng = np.random.default_rng([seed, 14])
        order, drawn = rng.permutation(len(probabilities)), np.zeros(len(probabilities), bool)
        steps = np.floor(np.cumsum(probabilities[order]) + rng.uniform(1e-4, 1 - 1e-4))
        drawn[order] = np.diff(steps, prepend=0) > 0
        return drawn & (probabilities > 0)

    def loss(self, drawn: Bools, seed: int) -> tuple[float, ...]:
        """The expected loss on the cases drawn, and its predictive interval."""
        chances, rng = self.chances[:, drawn], np.random.default_rng([seed, 15])
        lost = (rng.random(chances.shape) < chances) @ self.losses[drawn]
        _, lower, upper = summarise(lost, self.level, self.rho)
        return float(chances.mean(axis=0) @ self.losses[drawn]), float(lower), float(upper)

    def chance_of_settling(self, probabilities: Floats) -> float:
        """Average, over the posterior, the power of the score test that Wilson's range inverts."""
        inverse = 1 / probabilities[self.swap_in] / self.swap_in.sum() ** 2
        chances, null = self._of_swap_ins, self.break_even
        rates = chances.mean(axis=1)
        variances = (chances @ inverse) * (1 - 2 * rates) + rates**2 * inverse.sum()
        under_null = null * (1 - null) * inverse.sum() + self.break_even_error**2
        margin, sd = ndtri((1 + self.level) / 2) * np.sqrt(under_null), np.sqrt(variances + 1e-12)
        return float(
            np.mean(ndtr((null - margin - rates) / sd) + ndtr((rates - null - margin) / sd))
        )

    def curve(self) -> pd.DataFrame:
        """The chance of settling against the expected loss, up to a trial of all the swap-ins."""
        most = int(self.swap_in.sum())
        sizes = np.unique(np.geomspace(min(5, most), most, _SIZES_ON_THE_CURVE).round())
        rows = []
        for size in sizes:
            probabilities = self.probabilities(size)
            loss = probabilities @ (self._chance * self.losses)
            rows.append((int(size), loss, self.chance_of_settling(probabilities)))
        return pd.DataFrame(rows, columns=["cases", "expected_loss", "chance_of_settling"])

    def _scaled(self, costs: Floats, total: float) -> Floats:
        """Scale the allocation, capped at 1, so that the expected sum of ``costs`` is ``total``."""
        is_enough = costs @ self.swap_in >= total
        shape = self._allocation * np.where(self.swap_in, 1, 0 if is_enough else _WEIGHT_OF_OTHERS)

        def excess(log_scale: float) -> float:
            return float(np.minimum(shape * np.exp(log_scale), 1) @ costs - total * (1 - 1e-12))

        return np.minimum(shape * np.exp(brentq(excess, -60, 90)), 1)

    @cached_property
    def _allocation(self) -> Floats:
        chance, rate = self._chance, self._chance[self.swap_in].mean()
        chance = np.maximum(chance, _LEAST_RISK * rate)
        variance = chance * (1 - chance) + (chance - rate) ** 2
        losses = np.maximum(self.losses / self.losses.mean(), _LEAST_RISK)
        return np.sqrt(variance / (chance * losses))

    @cached_property
    def _chance(self) -> Floats:
        return self.chances.mean(axis=0, dtype=float)

    @cached_property
    def _of_swap_ins(self) -> Floats:
        return self.chances[:, self.swap_in]
