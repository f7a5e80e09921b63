"""Gaussian-process regression, exact or of low rank. Both stages of every estimator use it.

A response is ``N(mean, scale * (K + ridge / evidence))``, and covariances here are for a scale of
1. A row's evidence is 1 unless it is weighted or clustered. An unknown constant mean amounts to
centring the kernel's features on the training points.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import pinvh, solve_triangular

from selective_eval.core import Floats, InputError, Ints
from selective_eval.kernel.blocks import blocks, fill_by_blocks, sum_over_blocks
from selective_eval.kernel.kernels import Kernel
from selective_eval.kernel.likelihood import best_ridge
from selective_eval.kernel.pivots import Basis, distinct_rows, missed_variance, pivoted_basis
from selective_eval.kernel.sample import Sample

_DENSE_ROWS = 1500
_DENSE_TARGETS = 8000
# The exact solver holds about five square matrices, which at this size fill 6 GB.
_MOST_DENSE_ROWS = 12_000


@dataclass(frozen=True)
class Average:
    """The posterior of weighted averages over target points, a column for each policy.

    Attributes
    ----------
    weights
        On the training responses: the paper's E.
    covariance
        The paper's F - G.
    bound
        The most that each variance can be, given the low-rank error.
    """

    weights: Floats
    covariance: Floats
    bound: Floats


@dataclass(frozen=True)
class Regression(ABC):
    """A factorised model, ready for any response observed at ``points``.

    The posterior mean is a sum of kernels at the ``anchors``, whose mean values over the points
    are ``anchor_means``. ``root`` is a root of the inverse that each solver needs.
    """

    kernel: Kernel
    points: Floats
    sample: Sample
    ridge: float
    centre: bool
    anchors: Floats
    anchor_means: Floats
    root: Floats

    @abstractmethod
    def coefficients(self, responses: Floats) -> Floats:
        """Return the posterior mean's weights on the anchors."""

    @abstractmethod
    def explained_root(self) -> Floats:
        """Return ``M``, where the data explain ``k(·, anchors) M M' k(anchors, ·)``."""

    @abstractmethod
    def average(self, targets: Floats, shares: Floats) -> Average:
        """Return the posterior of ``shares.T @ function(targets)``."""

    @property
    @abstractmethod
    def leverage(self) -> Floats:
        """Each response's weight in its own fitted value."""

    @property
    def one_minus_leverage(self) -> Floats:
        """Dividing a residual by this gives the leave-one-out residual."""
        return np.maximum(1 - self.leverage, 1e-6)

    @abstractmethod
    def _without_each_fold(self, residuals: Floats) -> Floats: ...

    def held_out(self, residuals: Floats) -> Floats:
        """Turn residuals into those of a fit without the row, or without its cluster's fold."""
        if self.sample.clusters is None:
            return residuals / self.one_minus_leverage[:, None]
        return self._without_each_fold(residuals)

    def on_responses(self, on_residuals: Floats) -> Floats:
        """Return the weights on the responses that equal these weights on their residuals."""
        evidence = self.sample.evidence[:, None]
        return on_residuals - evidence * self.predict(on_residuals / evidence, self.points)

    def noise(self, left: Floats, right: Floats) -> Floats:
        """Return the covariance that noise gives two sets of weighted sums of the responses."""
        return self.ridge * left.T @ (right / self.sample.evidence[:, None])

    def predict(self, responses: Floats, at: Floats) -> Floats:
        """Return the posterior mean of each column of ``responses``."""
        coefficients = self.coefficients(responses)
        constant = self.centre * (self.sample.shares @ responses - self.anchor_means @ coefficients)
        predicted = self.kernel.apply(at, self.anchors, coefficients)
        predicted += constant
        return predicted

    def _constant_terms(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return the weight and the covariance that estimating the constant adds."""
        totals = self.centre * shares.sum(axis=0)
        variance = self.ridge / self.sample.evidence.sum()
        return np.outer(self.sample.shares, totals), variance * np.outer(totals, totals)


class Dense(Regression):
    """The exact solver: every point is an anchor."""

    def coefficients(self, responses: Floats) -> Floats:
        return self.root @ (self.root.T @ responses)

    def explained_root(self) -> Floats:
        return self.root

    def average(self, targets: Floats, shares: Floats) -> Average:
        totals = self.centre * shares.sum(axis=0)
        cross = self.kernel.apply(self.points, targets, shares)
        prior = _quadratic_form(self.kernel, targets, shares)
        logged = self.sample.shares
        overlap = np.outer(logged @ cross - logged @ self.anchor_means * totals / 2, totals)
        whitened = self.root.T @ (cross - np.outer(self.anchor_means, totals))
        even, constant = self._constant_terms(shares)
        covariance = prior - overlap - overlap.T - whitened.T @ whitened + constant
        return Average(self.root @ whitened + even, covariance, np.diag(covariance))

    @cached_property
    def leverage(self) -> Floats:
        return 1 - self.ridge * np.sum(self.root**2, axis=1) / self.sample.evidence

    def _without_each_fold(self, residuals: Floats) -> Floats:
        found = self.sample.evidence[:, None] * residuals / self.ridge
        for rows, inverse in self._folds:
            found[rows] = inverse @ found[rows]
        return found

    @cached_property
    def _folds(self) -> list[tuple[Ints, Floats]]:
        """Each fold's rows, and the inverse of their block of the precision."""
        folds = self.sample.folds()
        return [(rows, pinvh(self.root[rows] @ self.root[rows].T)) for _, rows in folds]


@dataclass(frozen=True)
class LowRank(Regression):
    """The solver for large data. Rows stream through, so no rows-by-rank matrix is held."""

    basis: Basis

    def coefficients(self, responses: Floats) -> Floats:
        weighted = responses - self.centre * self.sample.shares @ responses
        weighted *= self.sample.evidence[:, None]
        moments = self.basis.whiten(self.kernel.apply(self.anchors, self.points, weighted))
        return self._on_anchors(self.root @ (self.root.T @ moments))

    def explained_root(self) -> Floats:
        precisions = np.sum(self.root**2, axis=0)
        learnt = np.maximum(1 / precisions - self.ridge, 0.0)
        return self._on_anchors(self.root * np.sqrt(learnt))

    def average(self, targets: Floats, shares: Floats) -> Average:
        cross = self.kernel.apply(self.anchors, targets, shares)
        cross -= self.centre * np.outer(self.anchor_means, shares.sum(axis=0))
        whitened = self.root.T @ self.basis.whiten(cross)
        coefficients = self._on_anchors(self.root @ whitened)
        even, constant = self._constant_terms(shares)
        weights = self.kernel.apply(self.points, self.anchors, coefficients)
        weights -= self.centre * self.anchor_means @ coefficients
        weights = self.sample.evidence[:, None] * weights + even
        kept = self.ridge * whitened.T @ whitened + constant
        missed, bound = self._missed(targets, shares, weights, np.diag(kept))
        return Average(weights, kept + missed, np.diag(kept) + bound)

    def _missed(
        self, targets: Floats, shares: Floats, weights: Floats, kept: Floats
    ) -> tuple[Floats, Floats]:
        """Net the weights at each distinct point, where their low-rank errors cancel."""
        points, positions = distinct_rows(np.vstack([self.points, targets]))
        logged, wanted = np.split(positions, [len(self.points)])
        imbalance = np.zeros((len(points), shares.shape[1]))
        np.add.at(imbalance, wanted, shares)
        np.subtract.at(imbalance, logged, weights)
        return missed_variance(self.basis, points, imbalance, kept)

    @cached_property
    def leverage(self) -> Floats:
        triangle = np.asarray(np.linalg.qr(self._on_anchors(self.root).T, mode="r"))
        # Multiplying in strips skips most of the triangle's zeros, and lets other threads run.
        starts = np.linspace(0, len(triangle), 5).astype(int).tolist()

        def squared_norms(rows: slice) -> Floats:
            centred = self.kernel(self.points[rows], self.anchors)
            centred -= self.centre * self.anchor_means
            parts = (centred[:, a:] @ triangle[a:b, a:].T for a, b in pairwise(starts))
            return np.sum([np.einsum("ij,ij->i", part, part) for part in parts], axis=0)

        squares = fill_by_blocks(np.zeros(len(self.points)), squared_norms, len(self.anchors))
        return self.sample.evidence * squares + self.centre * self.sample.shares

    def _without_each_fold(self, residuals: Floats) -> Floats:
        """With a hat matrix of ``Z Z' W``, add ``Z (I - Z' W Z)⁻¹ Z' W e`` within each fold."""
        found, (loadings, offsets) = residuals.copy(), self._hat_factor
        for rows, inverse in self._folds:
            points, weighted = self.points[rows], self.sample.evidence[rows, None] * residuals[rows]
            moments = loadings.T @ self.kernel.apply(self.anchors, points, weighted)
            change = inverse @ (moments + np.outer(offsets, weighted.sum(axis=0)))
            found[rows] += self.kernel.apply(points, self.anchors, loadings @ change)
            found[rows] += offsets @ change
        return found

    @cached_property
    def _hat_factor(self) -> tuple[Floats, Floats]:
        """The loadings and offsets in ``Z = kernel(points, anchors) @ loadings + offsets``."""
        loadings = np.c_[self._on_anchors(self.root), np.zeros(len(self.anchors))]
        offsets = -self.anchor_means @ loadings
        offsets[-1] = self.sample.evidence.sum() ** -0.5
        return loadings, self.centre * offsets

    @cached_property
    def _folds(self) -> list[tuple[Ints, Floats]]:
        (loadings, offsets), found = self._hat_factor, []
        for _, rows in self.sample.folds():
            complement = np.eye(len(offsets))
            for block in blocks(len(rows), len(offsets)):
                part = rows[block]
                factor = self.kernel(self.points[part], self.anchors) @ loadings + offsets
                factor *= np.sqrt(self.sample.evidence[part, None])
                complement -= factor.T @ factor
            found.append((rows, pinvh(complement)))
        return found

    def _on_anchors(self, on_features: Floats) -> Floats:
        return solve_triangular(self.basis.factor, on_features, lower=True, trans="T")


def fit_regression(
    kernel: Kernel,
    points: Floats,
    responses: Floats,
    targets: Floats,
    *,
    ridge: float | None = None,
    centre: bool = True,
    solver: str = "auto",
    max_rank: int = 1000,
    ridge_guess: float = 0.0,
    sample: Sample | None = None,
) -> Regression:
    """Factorise the model for use at ``targets``. With no ``ridge``, the responses choose it.

    ``ridge_guess`` only tells the low-rank solver how fine a basis is worth having.
    """
    sample = sample or Sample(np.ones(len(points)))
    shares, roots = sample.shares, np.sqrt(sample.evidence)[:, None]
    responses = roots * (responses - centre * shares @ responses)

    def root_of(values: Floats, vectors: Floats, loadings: Floats) -> tuple[float, Floats]:
        variance = float(np.mean(kernel.diagonal(points)))
        total, freedom = float(np.sum(responses**2)), max(sample.evidence.sum() - centre, 1)
        chosen = ridge or best_ridge(values, loadings, total, freedom, variance)[0]
        return chosen, vectors / np.sqrt(values + chosen)

    if solver == "dense" and len(points) > _MOST_DENSE_ROWS:
        raise InputError(
            f"The dense solver takes up to {_MOST_DENSE_ROWS:,} rows, and was given "
            f"{len(points):,}. Leave out --solver."
        )
    small = len(points) <= _DENSE_ROWS and len(targets) <= _DENSE_TARGETS
    if solver == "dense" or (solver == "auto" and small):
        gram = kernel(points)
        means = shares @ gram
        gram -= centre * (means + means[:, None] - shares @ means)
        values, vectors = _spectrum(roots * gram * roots.T)
        loadings = values * np.sum((vectors.T @ responses) ** 2, axis=1)
        vectors = roots * vectors
        vectors -= centre * np.outer(shares, vectors.sum(axis=0))
        chosen, root = root_of(values, vectors, loadings)
        return Dense(kernel, points, sample, chosen, centre, points, means, root)

    # An average's variance is at least ridge / rows, and the basis need only be small beside that.
    # Few rows make a finer basis cheap.
    tolerance = float(np.clip(0.2 * ridge_guess / len(points), 1e-11, 1e-11 * len(points)))
    basis = pivoted_basis(kernel, points, targets, max_rank, tolerance)
    means = kernel.apply(basis.pivots, points, shares)
    gram, moments = _moments(basis, points, roots, responses, centre * basis.whiten(means))
    values, vectors = _spectrum(gram)
    chosen, root = root_of(values, vectors, np.sum((vectors.T @ moments) ** 2, axis=1))
    return LowRank(kernel, points, sample, chosen, centre, basis.pivots, means, root, basis)


def _quadratic_form(kernel: Kernel, points: Floats, weights: Floats) -> Floats:
    """Return ``weights.T @ kernel(points) @ weights``, from half of the matrix."""
    half = np.zeros((weights.shape[1],) * 2)
    for rows in blocks(len(points), len(points)):
        upper = kernel(points[rows], points[rows.start :])
        upper[:, : len(upper)] /= 2
        half += weights[rows].T @ (upper @ weights[rows.start :])
    return half + half.T


def _spectrum(gram: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(gram)
    return np.maximum(values, 0.0), vectors


def _moments(
    basis: Basis, points: Floats, roots: Floats, responses: Floats, mean: Floats
) -> tuple[Floats, Floats]:
    def products(rows: slice) -> Floats:
        features = basis.features(points[rows])
        features -= mean
        features *= roots[rows]
        return np.hstack([features.T @ features, features.T @ responses[rows]])

    rank = len(basis.pivots)
    both = sum_over_blocks(products, len(points), rank)
    return both[:, :rank], both[:, rank:]
