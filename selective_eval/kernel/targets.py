"""Target policies as weights on one set of points, and the error from their being samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from selective_eval.core import Bools, Floats, Ints
from selective_eval.kernel.pivots import distinct_rows


@dataclass(frozen=True)
class Targets:
    """Several policies on shared points.

    Attributes
    ----------
    points
        Distinct rows of context columns followed by any action column.
    shares
        A column for each policy, summing to 1: the paper's ``1 / L``.
    contexts
        Numbers each point's context, from 0.
    sizes
        The number of cases behind each policy.
    sampled
        Whether each policy's actions were drawn, rather than listed with their probabilities.
    """

    points: Floats
    shares: Floats
    contexts: Ints
    sizes: Floats
    sampled: Bools

    @classmethod
    def of(
        cls, policies: Sequence[tuple[Floats, Floats | None]], context_columns: int
    ) -> "Targets":
        """Merge policies, each given as its rows and their probabilities (None if sampled)."""
        points, positions = distinct_rows(np.vstack([rows for rows, _ in policies]))
        pieces = np.split(positions, np.cumsum([len(rows) for rows, _ in policies])[:-1])
        masses = np.empty((len(points), len(policies)))
        for column, (own, (_, probabilities)) in enumerate(zip(pieces, policies, strict=True)):
            masses[:, column] = np.bincount(own, probabilities, len(points))
        sizes = masses.sum(axis=0)
        masses /= sizes
        sampled = np.array([probabilities is None for _, probabilities in policies])
        return cls(points, masses, distinct_rows(points[:, :context_columns])[1], sizes, sampled)

    def sampling_covariance(self, values: Floats, contrasts: Floats, functions: Ints) -> Floats:
        """Return the covariance of ``contrasts[:, j]`` of the means of ``values[:, functions[j]]``.

        Policies on the same contexts share that sample's error, so it cancels in a difference.
        Drawn actions add an error within each context, which only identical policies share.
        """
        used = np.flatnonzero(np.any(contrasts, axis=1))
        covariance = np.zeros((len(functions), len(functions)))
        for sample_of, errors_of in (
            (self._same_contexts, self._between_contexts),
            (self._same_rows, self._within_contexts),
        ):
            for sample in np.unique(sample_of[used]):
                errors = sum(
                    errors_of(policy, values)[:, functions] * contrasts[policy]
                    for policy in used[sample_of[used] == sample]
                )
                covariance += np.transpose(errors) @ errors / max(self.sizes[sample] - 1, 1)
        return covariance

    @cached_property
    def context_shares(self) -> Floats:
        """Each policy's share in each context."""
        return self._summing @ self.shares

    @cached_property
    def same_as_last(self) -> Bools:
        """Which policies equal the last one, which in `ope` is the log itself."""
        return np.all(np.isclose(self.shares, self.shares[:, -1:], atol=0), axis=0)

    def places(self, logged: Floats) -> Ints:
        """Find each logged row among the points, which must include it."""
        return distinct_rows(np.vstack([self.points, logged]))[1][len(self.points) :]

    def own_shares(self, logged: Floats) -> Floats:
        """Return each policy's share of each logged row's case, with the action that it had."""
        places = self.places(logged)
        return self.shares[places] / np.bincount(self.contexts[places])[self.contexts[places], None]

    def drawn(self, policy: int, most: int) -> Floats:
        """Draw a point for each of a policy's cases, or for ``most`` of them, with a fixed seed."""
        count = min(round(self.sizes[policy]), most)
        ranks = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        totals = np.cumsum(self.shares[:, policy])
        return self.points[np.searchsorted(totals, ranks * totals[-1])]

    @cached_property
    def _summing(self) -> csr_array:
        count = len(self.contexts)
        return csr_array((np.ones(count), (self.contexts, np.arange(count))))

    @cached_property
    def _same_contexts(self) -> Ints:
        return _first_equal(self.context_shares * self.sizes)

    @cached_property
    def _same_rows(self) -> Ints:
        return _first_equal(self.shares * self.sizes * np.where(self.sampled, 1, -1))

    def _context_means(self, policy: int, values: Floats) -> Floats:
        totals = self._summing @ (self.shares[:, [policy]] * values)
        return totals / np.maximum(self.context_shares[:, [policy]], 1e-300)

    def _between_contexts(self, policy: int, values: Floats) -> Floats:
        deviations = self._context_means(policy, values) - self.shares[:, policy] @ values
        return np.sqrt(self.context_shares[:, [policy]]) * deviations

    def _within_contexts(self, policy: int, values: Floats) -> Floats:
        if not self.sampled[policy]:
            return np.zeros((1, values.shape[1]))
        rows = np.flatnonzero(self.shares[:, policy])
        deviations = values[rows] - self._context_means(policy, values)[self.contexts[rows]]
        return np.sqrt(self.shares[rows, policy])[:, None] * deviations


def _first_equal(columns: Floats) -> Ints:
    """Label each column by the first one that equals it."""
    firsts: list[int] = []
    for position, column in enumerate(columns.T):
        equal = (first for first in set(firsts) if np.allclose(columns[:, first], column, atol=0))
        firsts.append(next(equal, position))
    return np.array(firsts)
