"""Target policies as weights on one set of points, and the error from their being samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from selective_eval.core import Bools, Floats, Ints
from selective_eval.kernel.pivots import distinct_rows
from selective_eval.kernel.sample import small_sample_factor

_FEWEST_DRAWN = 10
# Points times functions whose errors are worked out at once.
_MOST_CELLS = 8_000_000


class Cases(NamedTuple):
    """One policy's rows of context columns, followed by any action column.

    Attributes
    ----------
    masses
        Each row's probability times its case's weight.
    size
        The effective number of cases.
    draws
        How many independent draws gave the actions. It is infinite if they are listed with their
        probabilities.
    clusters
        Labels the rows whose cases were sampled together.
    """

    rows: Floats
    masses: Floats
    size: float
    draws: float
    clusters: Ints | None

    @classmethod
    def of(
        cls,
        rows: Floats,
        chances: Floats | None = None,
        weights: Floats | None = None,
        clusters: Ints | None = None,
    ) -> "Cases":
        """The size is Kish's effective one. With no ``chances``, each row's action was drawn."""
        weights = np.ones(len(rows)) if weights is None else weights
        masses = weights if chances is None else weights * chances
        size = float(masses.sum() ** 2 / (masses @ weights))
        return cls(rows, masses, size, size if chances is None else np.inf, clusters)

    def taken(self, rows: Ints) -> "Cases":
        """Keep some rows, and the same size."""
        clusters = None if self.clusters is None else self.clusters[rows]
        return self._replace(rows=self.rows[rows], masses=self.masses[rows], clusters=clusters)


@dataclass(frozen=True)
class Targets:
    """Several policies on shared points.

    Attributes
    ----------
    points
        The distinct rows of all the policies.
    shares
        A column for each policy, summing to 1: the paper's ``1 / L``.
    contexts
        Numbers each point's context, from 0.
    sizes, draws
        Each policy's, as in `Cases`.
    clustered
        For each policy that has clusters, their shares in each context.
    """

    points: Floats
    shares: Floats
    contexts: Ints
    sizes: Floats
    draws: Floats
    clustered: Mapping[int, csr_array] = field(default_factory=dict)

    @classmethod
    def of(cls, cases: Sequence[Cases], context_columns: int) -> "Targets":
        """Merge policies."""
        points, positions = distinct_rows(np.vstack([own.rows for own in cases]))
        pieces = np.split(positions, np.cumsum([len(own.rows) for own in cases])[:-1])
        contexts = distinct_rows(points[:, :context_columns])[1]
        shares, clustered = np.empty((len(points), len(cases))), {}
        for column, (places, own) in enumerate(zip(pieces, cases, strict=True)):
            masses = own.masses / own.masses.sum()
            shares[:, column] = np.bincount(places, masses, len(points))
            if own.clusters is not None:
                clusters = np.unique(own.clusters, return_inverse=True)[1]
                shape = clusters.max() + 1, contexts.max() + 1
                clustered[column] = csr_array((masses, (clusters, contexts[places])), shape)
        sizes, draws = np.array([(own.size, own.draws) for own in cases]).T
        return cls(points, shares, contexts, sizes, draws, clustered)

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
                policies = used[sample_of[used] == sample]
                columns = np.flatnonzero(np.any(contrasts[policies], axis=0))
                own = contrasts[:, columns]
                errors = _summed_errors(errors_of, values, policies, own, functions[columns])
                covariance[np.ix_(columns, columns)] += errors.T @ errors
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

    def own_shares(
        self, logged: Floats, weights: Floats, any_action: Bools | bool = False
    ) -> Floats:
        """Return each policy's share of each logged row's case, with the action that it had.

        For the policies marked in ``any_action``, it is their share of the case itself.
        """
        places = self.places(logged)
        contexts = self.contexts[places]
        shares = np.where(any_action, self.context_shares[contexts], self.shares[places])
        return shares * (weights / np.bincount(contexts, weights)[contexts])[:, None]

    def drawn(self, policy: int, most: int) -> Floats:
        """Draw a point for each of a policy's cases, or for ``most`` of them, with a fixed seed."""
        count = int(np.clip(round(self.sizes[policy]), _FEWEST_DRAWN, most))
        ranks = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        totals = np.cumsum(self.shares[:, policy])
        return self.points[np.searchsorted(totals, ranks * totals[-1])]

    @cached_property
    def _summing(self) -> csr_array:
        count = len(self.contexts)
        return csr_array((np.ones(count), (self.contexts, np.arange(count))))

    @cached_property
    def _same_contexts(self) -> Ints:
        return first_equal(np.vstack([self.context_shares, self.sizes]))

    @cached_property
    def _clusters_by_sample(self) -> dict[int, csr_array]:
        """Policies on the same contexts share the clusters of the first that has any."""
        return {self._same_contexts[at]: own for at, own in reversed(list(self.clustered.items()))}

    @cached_property
    def _same_rows(self) -> Ints:
        return first_equal(np.vstack([self.shares, 1 / self.draws]))

    def _context_means(self, policy: int, values: Floats) -> Floats:
        rows = np.flatnonzero(self.shares[:, policy])
        within = self.shares[rows, policy] / self.context_shares[self.contexts[rows], policy]
        shape = len(self.context_shares), len(values)
        return csr_array((within, (self.contexts[rows], rows)), shape) @ values

    def _between_contexts(self, policy: int, values: Floats) -> Floats:
        deviations = self._context_means(policy, values) - self.shares[:, policy] @ values
        if (clusters := self._clusters_by_sample.get(self._same_contexts[policy])) is not None:
            return clusters @ deviations * np.sqrt(small_sample_factor(clusters.shape[0]))
        freedom = max(self.sizes[policy] - 1, 1)
        return np.sqrt(self.context_shares[:, [policy]] / freedom) * deviations

    def _within_contexts(self, policy: int, values: Floats) -> Floats:
        if np.isinf(self.draws[policy]):
            return np.zeros((1, values.shape[1]))
        rows = np.flatnonzero(self.shares[:, policy])
        deviations = values[rows] - self._context_means(policy, values)[self.contexts[rows]]
        return (
            np.sqrt(self.shares[rows, policy] / max(self.draws[policy] - 1, 1))[:, None]
            * deviations
        )


def _summed_errors(
    errors_of: Callable[[int, Floats], Floats],
    values: Floats,
    policies: Ints,
    contrasts: Floats,
    functions: Ints,
) -> Floats:
    """Add up the errors of policies that share a sample. Each reads only its own functions."""
    total = None
    for policy in policies:
        used = np.flatnonzero(contrasts[policy])
        for columns in np.array_split(used, 1 + (len(used) - 1) * len(values) // _MOST_CELLS):
            errors = errors_of(policy, values[:, functions[columns]])
            errors *= contrasts[policy, columns]
            total = np.zeros((len(errors), len(functions)), order="F") if total is None else total
            total[:, columns] += errors
    return np.asarray(total)


def first_equal(columns: Floats) -> Ints:
    """Label each column, which has no negative entry, by the first one that equals it."""
    # Equal columns have equal weighted sums, so few pairs need a closer look.
    sums = np.random.default_rng(0).random(len(columns)) @ columns
    firsts: list[int] = []
    for position, column in enumerate(columns.T):
        near = np.flatnonzero(np.isclose(sums[:position], sums[position], 1e-4, 0)).tolist()
        alike = (k for k in near if firsts[k] == k and np.allclose(columns[:, k], column, atol=0))
        firsts.append(next(alike, position))
    return np.array(firsts)
