"""Immutable kernels that combine by ``+`` and ``*``. Points are the rows of a 2-D array."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from selective_eval.core import Floats, InputError
from selective_eval.kernel.blocks import fill_by_blocks, sum_over_blocks

# A matrix product finds distances fastest, but loses digits in step with the squared norms.
_SAFE_SQUARED_NORM = 300.0
SomeKernel = TypeVar("SomeKernel", bound="Kernel")
# The prior sd of the reward's slope on an action's log frequency, in the reward's prior sds.
_SLOPE_SD = 3.0


def as_points(values: ArrayLike, name: str = "points") -> Floats:
    """Return finite numbers with one row per point. A flat array is one column."""
    points = np.asarray(values, dtype=float)
    if points.ndim > 2 or not np.isfinite(points).all():
        raise InputError(f"The {name} must be finite numbers, with one row per point.")
    return points if points.ndim == 2 else points.reshape(-1, 1)


class Kernel(ABC):
    """A covariance function. ``kernel(a, b)`` is the matrix between the rows of ``a`` and ``b``."""

    def __call__(self, left: ArrayLike, right: ArrayLike | None = None) -> Floats:
        points = as_points(left)
        return self._matrix(points, points if right is None else as_points(right))

    def __add__(self, other: "Kernel | float") -> "Kernel":
        return Sum((self, other if isinstance(other, Kernel) else Constant(other)))

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Product((self, other if isinstance(other, Kernel) else Constant(other)))

    __radd__ = __add__
    __rmul__ = __mul__

    def diagonal(self, points: Floats) -> Floats:
        """Return each point's prior variance."""
        return np.ones(len(points))

    def apply(self, left: Floats, right: Floats, weights: Floats) -> Floats:
        """Return ``kernel(left, right) @ weights`` without holding the whole matrix."""
        total = np.zeros((len(left), *weights.shape[1:]))
        if len(left) >= len(right):
            return fill_by_blocks(total, lambda rows: self(left[rows], right) @ weights, len(right))
        return total + sum_over_blocks(
            lambda rows: self(left, right[rows]) @ weights[rows], len(right), len(left)
        )

    @abstractmethod
    def _matrix(self, left: Floats, right: Floats) -> Floats: ...

    @abstractmethod
    def _parameters(self) -> Floats:
        """Return the hyperparameters on an unbounded scale."""

    @abstractmethod
    def _with_parameters(self, parameters: Floats) -> Self: ...

    def _gradient(self, points: Floats, sensitivity: Floats) -> Floats:
        """Differentiate ``sum(sensitivity * kernel(points))``, by central differences."""
        centre, step = self._parameters(), 1e-5
        changes = (
            self._with_parameters(centre + move)(points)
            - self._with_parameters(centre - move)(points)
            for move in step * np.eye(len(centre))
        )
        return np.array([np.vdot(sensitivity, change) / (2 * step) for change in changes])


@dataclass(frozen=True)
class _Scaled(Kernel):
    """A kernel of some columns, each divided by its lengthscale."""

    lengthscales: float | Sequence[float] = 1.0
    columns: Sequence[int] | None = None

    def __post_init__(self) -> None:
        lengths = np.atleast_1d(np.asarray(self.lengthscales, dtype=float))
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            raise InputError(f"Lengthscales must be positive numbers, not {self.lengthscales}.")
        object.__setattr__(self, "lengthscales", tuple(lengths.tolist()))
        if self.columns is not None:
            object.__setattr__(self, "columns", tuple(self.columns))

    def _scaled(self, points: Floats) -> Floats:
        chosen, lengths = _select(points, self.columns), np.asarray(self.lengthscales)
        if len(lengths) not in (1, chosen.shape[1]):
            raise InputError(
                f"The kernel has {len(lengths)} lengthscales for {chosen.shape[1]} columns. "
                "Give one for all, or one for each."
            )
        return chosen / lengths

    def _parameters(self) -> Floats:
        return np.log(np.asarray(self.lengthscales))

    def _with_parameters(self, parameters: Floats) -> Self:
        return replace(self, lengthscales=np.exp(parameters).tolist())


class RBF(_Scaled):
    """The Gaussian kernel ``exp(-d² / 2)``, where ``d`` is the distance in lengthscales.

    Parameters
    ----------
    lengthscales
        One for all columns, or one for each.
    columns
        Positions of the columns that the kernel reads. The default is all.
    """

    def _matrix(self, left: Floats, right: Floats) -> Floats:
        left, right = self._scaled(left), self._scaled(right)
        own, other = np.sum(left**2, axis=1), np.sum(right**2, axis=1)
        if max(own.max(initial=0), other.max(initial=0)) < _SAFE_SQUARED_NORM:
            padded = np.column_stack([left, -own / 2, np.ones(len(left))])
            exponent = padded @ np.vstack([right.T, np.ones(len(right)), -other / 2])
        else:
            # The cap keeps out subnormal numbers, which slow every later product.
            exponent = -0.5 * np.minimum(cdist(left, right, "sqeuclidean"), 400.0)
        return np.exp(exponent, out=exponent)

    def _gradient(self, points: Floats, sensitivity: Floats) -> Floats:
        scaled = self._scaled(points)
        scaled = scaled - scaled.mean(axis=0)
        weighted = sensitivity * self(points)
        by_column = 2 * (weighted.sum(axis=1) @ scaled**2 - np.sum(scaled * (weighted @ scaled), 0))
        return by_column if np.size(self.lengthscales) > 1 else by_column.sum(keepdims=True)


@dataclass(frozen=True)
class Matern(_Scaled):
    """The Matérn kernel, for responses that are rougher than the RBF allows.

    Parameters
    ----------
    lengthscales, columns
        As for `RBF`.
    smoothness
        0.5, 1.5 or 2.5.
    """

    smoothness: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.smoothness not in (0.5, 1.5, 2.5):
            raise InputError(f"The smoothness must be 0.5, 1.5 or 2.5, not {self.smoothness}.")

    def _matrix(self, left: Floats, right: Floats) -> Floats:
        distance = np.sqrt(2 * self.smoothness) * cdist(self._scaled(left), self._scaled(right))
        polynomial = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1 / 3, 1.0, 1.0]}[self.smoothness]
        return np.polyval(polynomial, distance) * np.exp(-np.minimum(distance, 200.0))


class Linear(_Scaled):
    """The dot product of the columns, each divided by its lengthscale. Parameters as for `RBF`."""

    def _matrix(self, left: Floats, right: Floats) -> Floats:
        return self._scaled(left) @ self._scaled(right).T

    def diagonal(self, points: Floats) -> Floats:
        return np.sum(self._scaled(points) ** 2, axis=1)


@dataclass(frozen=True)
class Delta(Kernel):
    """The kernel for categories and discrete actions: 1 if the codes match, else ``shared``.

    Parameters
    ----------
    shared
        The correlation between different codes, from 0 (nothing pooled) to 1.
    columns
        Positions of the columns that must all match. The default is all.
    """

    shared: float = 0.0
    columns: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.shared <= 1:
            raise InputError(f"The shared correlation must be from 0 to 1, not {self.shared}.")

    def _matches(self, left: Floats, right: Floats) -> np.ndarray:
        pairs = zip(_select(left, self.columns).T, _select(right, self.columns).T, strict=True)
        return reduce(np.logical_and, (np.equal.outer(a, b) for a, b in pairs))

    def _matrix(self, left: Floats, right: Floats) -> Floats:
        codes = _select(left, self.columns)
        if codes.shape[1] > 1:
            return np.maximum(self._matches(left, right), float(self.shared))
        # Codes repeat, and copying rows is quicker than comparing them.
        _, firsts, positions = np.unique(codes[:, 0], return_index=True, return_inverse=True)
        return np.maximum(self._matches(left[firsts], right), float(self.shared))[positions]

    def _parameters(self) -> Floats:
        return logit(np.clip([self.shared], 1e-9, 1 - 1e-9))

    def _with_parameters(self, parameters: Floats) -> Self:
        return replace(self, shared=float(expit(parameters[0])))

    def _gradient(self, points: Floats, sensitivity: Floats) -> Floats:
        apart = np.sum(sensitivity * ~self._matches(points, points))
        return np.array([apart * self.shared * (1 - self.shared)])


@dataclass(frozen=True)
class Constant(Kernel):
    """What a number becomes in ``2 * kernel`` or ``1 + kernel``."""

    variance: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.variance < np.inf:
            raise InputError(f"A kernel's amplitude must be positive, not {self.variance}.")

    def _matrix(self, left: Floats, right: Floats) -> Floats:
        return np.full((len(left), len(right)), float(self.variance))

    def diagonal(self, points: Floats) -> Floats:
        return np.full(len(points), float(self.variance))

    def _parameters(self) -> Floats:
        return np.log([self.variance])

    def _with_parameters(self, parameters: Floats) -> Self:
        return replace(self, variance=float(np.exp(parameters[0])))


@dataclass(frozen=True)
class _Combination(Kernel):
    parts: tuple[Kernel, ...]

    def _parameters(self) -> Floats:
        return np.concatenate([part._parameters() for part in self.parts])

    def _with_parameters(self, parameters: Floats) -> Self:
        ends = np.cumsum([len(part._parameters()) for part in self.parts])
        pieces = zip(self.parts, np.split(parameters, ends[:-1]), strict=True)
        return replace(self, parts=tuple(part._with_parameters(own) for part, own in pieces))


class Sum(_Combination):
    """The sum of kernels."""

    def _matrix(self, left: Floats, right: Floats) -> Floats:
        return reduce(np.ndarray.__iadd__, (part._matrix(left, right) for part in self.parts))

    def diagonal(self, points: Floats) -> Floats:
        return np.sum([part.diagonal(points) for part in self.parts], axis=0)

    def _gradient(self, points: Floats, sensitivity: Floats) -> Floats:
        return np.concatenate([part._gradient(points, sensitivity) for part in self.parts])


class Product(_Combination):
    """The product of kernels."""

    def _matrix(self, left: Floats, right: Floats) -> Floats:
        return reduce(np.ndarray.__imul__, (part._matrix(left, right) for part in self.parts))

    def diagonal(self, points: Floats) -> Floats:
        return np.prod([part.diagonal(points) for part in self.parts], axis=0)

    def _gradient(self, points: Floats, sensitivity: Floats) -> Floats:
        matrices = [part(points) for part in self.parts]
        # Running products from both ends give each part the product of all the others.
        after = [sensitivity]
        for matrix in matrices[:0:-1]:
            after.append(after[-1] * matrix)
        before: Floats | float = 1.0
        gradients = []
        for part, matrix in zip(self.parts, matrices, strict=True):
            gradients.append(part._gradient(points, before * after.pop()))
            before = before * matrix
        return np.concatenate(gradients)


def _select(points: Floats, columns: Sequence[int] | None) -> Floats:
    if columns is None:
        return points
    if max(columns, default=-1) >= points.shape[1]:
        raise InputError(
            f"The kernel reads column {max(columns)}, but the points have {points.shape[1]} "
            "columns. Positions start at 0."
        )
    return points[:, list(columns)]


# Kernel is public, so what only the tuning needs of it is kept off the class.
def parameters_of(kernel: Kernel) -> Floats:
    """Return a kernel's hyperparameters, on an unbounded scale."""
    return kernel._parameters()


def with_parameters(kernel: SomeKernel, parameters: Floats) -> SomeKernel:
    """Undo `parameters_of`, with other values."""
    return kernel._with_parameters(parameters)


def gradient_of(kernel: Kernel, points: Floats, sensitivity: Floats) -> Floats:
    """Differentiate ``sum(sensitivity * kernel(points))`` by the hyperparameters."""
    return kernel._gradient(points, sensitivity)


@dataclass(frozen=True)
class FrequencyTrend(Kernel):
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
