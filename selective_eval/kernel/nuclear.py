"""The nuclear-dominant kernel of an RBF under a Gaussian measure, in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import qmc

from selective_eval.core import Floats, InputError
from selective_eval.kernel.kernels import RBF, Kernel, parameters_of


@dataclass(frozen=True)
class _Quadratic:
    """The kernel ``scale * exp(-t'Pt/2 - u'Pu/2 + t'Qu)`` of points centred on the measure.

    ``own`` is P, and ``cross`` is Q.
    """

    scale: float
    own: Floats
    cross: Floats

    def convolved(self, spread: Floats) -> "_Quadratic":
        """Convolve the kernel with itself under ``N(0, spread)``."""
        stretch = np.eye(len(spread)) + 2 * spread @ self.own
        cross = self.cross @ np.linalg.solve(stretch, spread @ self.cross)
        return _Quadratic(self.scale**2 / np.sqrt(np.linalg.det(stretch)), self.own - cross, cross)

    def decay(self, points: Floats) -> Floats:
        """Return ``t'(P - Q)t``, by which the log of the prior variance falls at each point."""
        return np.sum(points @ (self.own - self.cross) * points, axis=1)

    def matrix(self, left: Floats, right: Floats) -> Floats:
        root = np.linalg.cholesky((self.cross + self.cross.T) / 2)
        exponent = cdist(left @ root, right @ root, "sqeuclidean")
        exponent += self.decay(left)[:, None] + self.decay(right)
        return self.scale * np.exp(-0.5 * np.minimum(exponent, 400.0))


@dataclass(frozen=True, eq=False)
class NuclearDominant(Kernel):
    """The kernel ``∫ k(t, u) k(u, t') ν(du)`` for an RBF ``k`` and a Gaussian measure ``ν``.

    Draws from a Gaussian process with this covariance lie in the RKHS of ``k``, as a mean
    embedding must. Its variance fades away from ``ν``, so ``ν`` must cover all the rewards.

    Parameters
    ----------
    lengthscales
        Of ``k``: one for all reward dimensions, or one for each.
    mean
        Of ``ν``, with one entry for each reward dimension.
    covariance
        Of ``ν``: a variance, one variance for each dimension, or a matrix.
    """

    lengthscales: float | Sequence[float] = 1.0
    mean: ArrayLike = 0.0
    covariance: ArrayLike = 1.0

    def __post_init__(self) -> None:
        size = np.size(self.mean)
        shapes = {(), (1,), (size,), (size, size)}
        if (
            np.size(self.base.lengthscales) not in (1, size)
            or np.shape(self.covariance) not in shapes
        ):
            raise InputError(
                f"The measure's mean has {size} entries. Give lengthscales and "
                "a covariance to match."
            )
        spread = self._spread
        finite = np.isfinite(spread).all() and np.isfinite(self.mean).all()
        if not (finite and np.allclose(spread, spread.T) and np.linalg.eigvalsh(spread)[0] > 0):
            raise InputError("The measure needs a finite mean and a positive-definite covariance.")

    @property
    def base(self) -> RBF:
        """The kernel ``k`` that this one dominates."""
        return RBF(self.lengthscales)

    def diagonal(self, points: Floats) -> Floats:
        form = self._form
        return form.scale * np.exp(-np.minimum(form.decay(self._centred(points)), 200.0))

    def convolved(self, points: Floats) -> Floats:
        """Return the Gram matrix of this kernel convolved with itself under the measure."""
        centred = self._centred(points)
        return self._form.convolved(self._spread).matrix(centred, centred)

    def trace(self) -> float:
        """Return the integral of the prior variance under the measure."""
        form, spread = self._form, self._spread
        stretch = np.eye(len(spread)) + 2 * spread @ (form.own - form.cross)
        return float(form.scale / np.sqrt(np.linalg.det(stretch)))

    def nodes(self, count: int) -> Floats:
        """Return quadrature points under the measure. ``count`` must be a power of two."""
        uniform = qmc.Sobol(np.size(self.mean), scramble=False).random(count) + 0.5 / count
        return np.asarray(self.mean) + ndtri(uniform) @ np.linalg.cholesky(self._spread).T

    @property
    def _spread(self) -> Floats:
        given = np.asarray(self.covariance, dtype=float)
        return given if given.ndim == 2 else given * np.eye(np.size(self.mean))

    @property
    def _form(self) -> _Quadratic:
        precision = np.eye(np.size(self.mean)) / np.square(self.lengthscales)
        return _Quadratic(1.0, precision, precision).convolved(self._spread)

    def _centred(self, points: Floats) -> Floats:
        if points.shape[1] != np.size(self.mean):
            raise InputError(
                f"The rewards have {points.shape[1]} columns, but the measure's mean has "
                f"{np.size(self.mean)} entries. Give one for each column."
            )
        return points - np.asarray(self.mean)

    def _matrix(self, left: Floats, right: Floats) -> Floats:
        return self._form.matrix(self._centred(left), self._centred(right))

    def _parameters(self) -> Floats:
        return parameters_of(self.base)

    def _with_parameters(self, parameters: Floats) -> Self:
        return replace(self, lengthscales=np.exp(parameters).tolist())
