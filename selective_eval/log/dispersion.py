"""How much a quantity truly differs between the deciders of a stratum, net of chance.

The statistic sums the products of the deviations of every two cases that share a decider. No case
is paired with itself, so chance adds nothing to its mean however small the caseloads are.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from selective_eval.core import Floats, group_means, ratio
from selective_eval.log.caseloads import caseloads
from selective_eval.log.decision_log import DecisionLog


@dataclass(frozen=True)
class Dispersion:
    """The standard deviations between deciders and between cases, and the test of the first."""

    between: float
    overall: float
    p_value: float

    @property
    def relative(self) -> float:
        """The spread between deciders, in standard deviations of the cases."""
        return self.between / self.overall if self.between else 0.0


class DeciderComparison:
    """Compares deciders with their peers. Strata with one decider take no part."""

    def __init__(self, log: DecisionLog) -> None:
        self._log, self._caseloads = log, caseloads(log)
        loads = self._caseloads
        self._weights = log.weights / log.weights.mean() * loads.has_peers[loads.of_case]
        self._load_weight = loads.total(self._weights)
        self._load_squares = loads.total(self._weights**2)
        self._stratum_weight = np.bincount(loads.stratum, self._load_weight)
        squares = np.bincount(loads.decider, self._load_squares)
        rows = np.bincount(loads.decider, loads.rows * loads.has_peers)
        # Dividing by rows weights the deciders about equally. Dividing by sampling weights would
        # bias the statistic wherever those depend on the outcome.
        self._decider_weight = ratio(rows > 1, rows)
        self._pairs = self._decider_weight @ (
            np.bincount(loads.decider, self._load_weight) ** 2 - squares
        )

    @property
    def possible(self) -> bool:
        """Whether any decider with peers has two cases."""
        return bool(self._decider_weight.any())

    def dispersion(self, values: np.ndarray) -> Dispersion:
        """Measure how far the deciders' means of ``values`` spread about their strata's."""
        log, loads, weights = self._log, self._caseloads, self._weights
        centred = values - group_means(log.stratum, values, weights)[log.stratum]
        deviations = weights * centred
        if not self.possible or np.abs(deviations).max() < 1e-9:
            return Dispersion(0.0, 0.0, 1.0)
        squared = deviations**2
        squares = loads.total(squared)
        products = np.bincount(log.decider, deviations) ** 2 - np.bincount(loads.decider, squares)
        excess = float(
            self._decider_weight @ (products - self._expected_products(squared, squares))
        )
        return Dispersion(
            between=float(np.sqrt(max(excess, 0.0) / self._pairs)),
            overall=float(np.sqrt(deviations @ centred / weights.sum())),
            p_value=self._p_value(excess, squared, squares),
        )

    def _expected_products(self, squared: Floats, squares: Floats) -> Floats:
        """Deviations from a stratum's mean sum to zero, so products have a negative mean."""
        loads, weight = self._caseloads, self._load_weight
        whole = self._stratum_weight[loads.stratum]
        mean_variance = ratio(np.bincount(loads.stratum, squares)[loads.stratum], whole**2)
        own = ratio(weight * squares - loads.total(self._weights * squared), whole)
        expected = (weight**2 - self._load_squares) * mean_variance - 2 * own
        rows = np.bincount(loads.stratum, loads.rows)[loads.stratum]
        return np.bincount(loads.decider, expected * ratio(rows, rows - 1)).astype(float)

    def _p_value(self, excess: float, squared: Floats, squares: Floats) -> float:
        """Refer to a chi-square, with the larger of the expected and the observed variance.

        The observed one keeps a lone coincidence in a rare level from looking significant.
        """
        loads = self._caseloads
        observed = np.bincount(loads.decider, squares) ** 2
        observed -= np.bincount(self._log.decider, squared**2)
        per_weight = ratio(
            np.bincount(loads.stratum, squares), np.bincount(loads.stratum, self._load_squares)
        )
        typical = self._load_squares * per_weight[loads.stratum]
        expected = np.bincount(loads.decider, typical) ** 2
        expected -= np.bincount(loads.decider, typical**2 / loads.rows)
        parts = 2 * self._decider_weight**2 * np.maximum(expected, 0.0)
        if parts.sum() < 1e-18:
            return 1.0
        variance = max(parts.sum(), 2 * self._decider_weight**2 @ observed)
        freedom = parts.sum() ** 3 / (parts**1.5).sum() ** 2
        return float(chdtrc(freedom, max(freedom + excess * np.sqrt(2 * freedom / variance), 0.0)))
