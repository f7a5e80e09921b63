"""Gaussian-process regression, exact or of low rank. Both stages of every estimator use it.

A response is ``N(mean, scale * (K + ridge * I))``, and covariances here are for a scale of 1. An
unknown constant mean amounts to centring the kernel's features on the training points.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from selective_eval.core import Floats, InputError
from selective_eval.kernel.kernels import Kernel, blocks
from selective_eval.kernel.likelihood import best_ridge
from selective_eval.kernel.pivots import Basis, distinct_rows, missed_variance, pivoted_basis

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
    def unfitted(self) -> Floats:
        """One less the leverage. A residual over this is what leaving its row out would give."""
        return np.maximum(1 - self.leverage, 1e-6)

    def residuals(self, responses: Floats) -> Floats:
        """Return each column less its fitted values. This map is its own transpose."""
        return responses - self.predict(responses, self.points)

    def predict(self, responses: Floats, at: Floats) -> Floats:
        """Return the posterior mean of each column of ``responses``."""
        coefficients = self.coefficients(responses)
        constant = self.centre * (responses.mean(axis=0) - self.anchor_means @ coefficients)
        return self.kernel.apply(at, self.anchors, coefficients) + constant

    def _constant_terms(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return the weight and the covariance that estimating the constant adds."""
        totals = self.centre * shares.sum(axis=0)
        return totals / len(self.points), self.ridge / len(self.points) * np.outer(totals, totals)


class Dense(Regression):
    """The exact solver: every point is an anchor."""

    def coefficients(self, responses: Floats) -> Floats:
        return self.root @ (self.root.T @ responses)

    def explained_root(self) -> Floats:
        return self.root

    def average(self, targets: Floats, shares: Floats) -> Average:
        totals = self.centre * shares.sum(axis=0)
        cross = self.kernel.apply(self.points, targets, shares)
        prior = shares.T @ self.kernel.apply(targets, targets, shares)
        overlap = np.outer(cross.mean(axis=0) - self.anchor_means.mean() * totals / 2, totals)
        whitened = self.root.T @ (cross - np.outer(self.anchor_means, totals))
        even, constant = self._constant_terms(shares)
        covariance = prior - overlap - overlap.T - whitened.T @ whitened + constant
        return Average(self.root @ whitened + even, covariance, np.diag(covariance))

    @cached_property
    def leverage(self) -> Floats:
        return 1 - self.ridge * np.sum(self.root**2, axis=1)


@dataclass(frozen=True)
class LowRank(Regression):
    """The solver for large data. Rows stream through, so no rows-by-rank matrix is held."""

    basis: Basis

    def coefficients(self, responses: Floats) -> Floats:
        centred = responses - self.centre * responses.mean(axis=0)
        moments = self.basis.whiten(self.kernel.apply(self.anchors, self.points, centred))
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
        weights += even - self.centre * self.anchor_means @ coefficients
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
        residuals = np.full(len(points), np.nan)
        residuals[logged] = self._by_point[1]
        unlogged = np.isnan(residuals)
        residuals[unlogged] = self.basis.residuals(points[unlogged])
        return missed_variance(self.basis, points, imbalance, kept, residuals)

    @property
    def leverage(self) -> Floats:
        return self._by_point[0]

    @cached_property
    def _by_point(self) -> tuple[Floats, Floats]:
        """Find each point's leverage and residual prior variance, in one pass."""
        mean = self.centre * self.basis.whiten(self.anchor_means)
        leverage, kept = np.zeros((2, len(self.points)))
        for rows in blocks(len(self.points), len(self.anchors)):
            features = self.basis.features(self.points[rows])
            kept[rows] = np.sum(features**2, axis=1)
            leverage[rows] = np.sum(((features - mean) @ self.root) ** 2, axis=1)
        residuals = np.abs(self.kernel.diagonal(self.points) - kept)
        return leverage + self.centre / len(self.points), residuals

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
) -> Regression:
    """Factorise the model for use at ``targets``. With no ``ridge``, the responses choose it.

    ``ridge_guess`` only tells the low-rank solver how fine a basis is worth having.
    """
    responses = responses - centre * responses.mean(axis=0)

    def root_of(values: Floats, vectors: Floats, loadings: Floats) -> tuple[float, Floats]:
        variance = float(np.mean(kernel.diagonal(points)))
        total, freedom = float(np.sum(responses**2)), len(points) - centre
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
        means = gram.mean(axis=0)
        values, vectors = _spectrum(gram - centre * (means + means[:, None] - means.mean()))
        loadings = values * np.sum((vectors.T @ responses) ** 2, axis=1)
        chosen, root = root_of(values, vectors - centre * vectors.mean(axis=0), loadings)
        return Dense(kernel, points, chosen, centre, points, means, root)

    # An average's variance is at least ridge / rows, and the basis need only be small beside that.
    # Few rows make a finer basis cheap.
    tolerance = float(np.clip(0.2 * ridge_guess / len(points), 1e-11, 1e-11 * len(points)))
    basis = pivoted_basis(kernel, points, targets, max_rank, tolerance)
    means = kernel.apply(basis.pivots, points, np.full(len(points), 1 / len(points)))
    gram, moments = _moments(basis, points, responses, centre * basis.whiten(means))
    values, vectors = _spectrum(gram)
    chosen, root = root_of(values, vectors, np.sum((vectors.T @ moments) ** 2, axis=1))
    return LowRank(kernel, points, chosen, centre, basis.pivots, means, root, basis)


def _spectrum(gram: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(gram)
    return np.maximum(values, 0.0), vectors


def _moments(
    basis: Basis, points: Floats, responses: Floats, mean: Floats
) -> tuple[Floats, Floats]:
    rank = len(basis.pivots)
    gram, moments = np.zeros((rank, rank)), np.zeros((rank, responses.shape[1]))
    for rows in blocks(len(points), rank):
        features = basis.features(points[rows]) - mean
        gram += features.T @ features
        moments += features.T @ responses[rows]
    return gram, moments
