"""How rows were sampled: what each stands for, and which belong together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from selective_eval.core import Floats, Ints
from selective_eval.core.arrays import at_effective_size, variance_inflation
from selective_eval.kernel.pivots import spread_sample

FOLDS = 5


def small_sample_factor(count: int) -> float:
    """Return the factor that gives a sum over so many clusters the variance of Student's t."""
    return count / max(count - 3, 1)


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows' sampling weights, and their clusters, numbered from 0. Seeds here are fixed.

    ``design_effect`` is how many times the clusters inflate the variance of the mean response.
    """

    weights: Floats
    clusters: Ints | None = None
    design_effect: float = 1.0

    @classmethod
    def of(cls, weights: Floats, clusters: Ints | None, responses: Floats) -> "Sample":
        """Measure the design effect on some ``responses``."""
        sample = cls(weights, clusters)
        return replace(sample, design_effect=sample.inflation(responses))

    @cached_property
    def shares(self) -> Floats:
        """The weights, scaled to sum to 1."""
        return self.weights / self.weights.sum()

    @cached_property
    def relative(self) -> Floats:
        """The weights, scaled to average 1."""
        return self.shares * len(self.shares)

    @cached_property
    def evidence(self) -> Floats:
        """The weights, scaled to the effective number of independent cases."""
        return at_effective_size(self.weights) / self.design_effect

    def inflation(self, values: Floats) -> float:
        """Return the design effect of the clusters on the mean of some values."""
        if self.clusters is None:
            return 1.0
        return variance_inflation(self.clusters, self.shares * (values - self.shares @ values))

    def totals(self, columns: Floats) -> Floats:
        """Sum each column within the clusters."""
        return columns if self.clusters is None else self._summing @ columns

    def sandwich(self, errors: Floats) -> Floats:
        """Return the covariance of the columns' sums."""
        totals = self.totals(errors)
        factor = 1.0 if self.clusters is None else small_sample_factor(len(totals))
        return factor * (totals.T @ totals)

    @cached_property
    def fold(self) -> Ints:
        """Each row's fold in cross-fitting. A cluster stays whole."""
        units = np.arange(len(self.weights)) if self.clusters is None else self.clusters
        return np.argsort(spread_sample(units.max() + 1, units.max() + 1))[units] % FOLDS

    def folds(self) -> Iterator[tuple[Ints, Ints]]:
        """Yield rows to train on, in random order and repeated by weight, and rows to hold out."""
        rows = spread_sample(len(self.weights), len(self.weights))
        for fold in np.unique(self.fold):
            yield self._by_weight(rows[self.fold[rows] != fold]), np.flatnonzero(self.fold == fold)

    @cached_property
    def representative(self) -> Ints:
        """Rows in random order, repeated by weight, for models that take no weights."""
        return self._by_weight(spread_sample(len(self.weights), len(self.weights)))

    def _by_weight(self, rows: Ints) -> Ints:
        totals = np.cumsum(self.weights[rows])
        return rows[np.searchsorted(totals, (np.arange(len(rows)) + 0.5) / len(rows) * totals[-1])]

    def independent_rows(self, most: int) -> Ints:
        """Pick as many rows as the effective sample size, from each cluster in turn."""
        rows = spread_sample(len(self.weights), len(self.weights))
        if self.clusters is None:
            return rows[:most]
        turn = pd.Series(rows).groupby(self.clusters[rows]).cumcount()
        effective_size = max(round(len(rows) / self.design_effect), 5)
        return rows[np.argsort(turn.to_numpy(), kind="stable")][: min(most, effective_size)]

    @cached_property
    def _summing(self) -> csr_array:
        count = len(self.weights)
        return csr_array((np.ones(count), (self.clusters, np.arange(count))))
