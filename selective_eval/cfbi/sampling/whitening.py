"""Find the posterior's mode and curvature, and from them coordinates in which it is round."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from selective_eval.cfbi.likelihoods.compiling import compiled
from selective_eval.core import Floats, Ints

Density = Callable[[Floats], tuple[float, Floats]]

_NUDGE = 1e-5
# Guards against a flat direction. Collinear terms in a large log come near it.
_WIDEST = 1e3


@dataclass(frozen=True, eq=False)
class Whitening:
    """The map position = centre + dense @ y[:k], plus scales * y[k:] at the ``local`` places.

    Deciders' parameters are local: given the others they are independent, so thousands of
    them cost no square matrix. A place in neither part stays fixed at its centre.
    """

    centre: Floats
    dense: Floats
    local: Ints
    scales: Floats

    @classmethod
    def diagonal(cls, centre: Floats, free: Ints, scales: Floats) -> "Whitening":
        """Only shift and scale."""
        return cls(centre, np.zeros((len(centre), 0)), free, scales)

    @property
    def size(self) -> int:
        """The number of round coordinates."""
        return self.dense.shape[1] + len(self.local)

    def positions(self, ys: Floats) -> Floats:
        """Map round vectors, which lie along the last axis, to the model's coordinates."""
        shared = self.dense.shape[1]
        positions = self.centre + ys[..., :shared] @ self.dense.T
        positions[..., self.local] += self.scales * ys[..., shared:]
        return positions

    def pulled_back(self, density: Density) -> Density:
        """Give the same density as a function of the round coordinates."""

        def round_density(y: Floats) -> tuple[float, Floats]:
            value, gradient = density(self.positions(y))
            parts = gradient @ self.dense, self.scales * gradient[self.local]
            return value, np.concatenate(parts)

        return round_density

    def for_sampling(self, density: Density) -> tuple["Whitening", Density]:
        """Round the matrix to single precision, which halves a large one's cost, and pull back.

        Any linear map leaves NUTS exact, as long as it is applied in double precision.
        """
        dense = np.ascontiguousarray(self.dense, dtype=np.float32)
        centre, local, scales = self.centre.copy(), self.local.copy(), self.scales.copy()

        def round_density(y: Floats) -> tuple[float, Floats]:
            value, gradient = density(_forwards(np.array(y), centre, dense, local, scales))
            return value, _backwards(gradient, dense, local, scales)

        return replace(self, dense=dense.astype(float)), round_density


def climb(density: Density, whitening: Whitening, steps: int) -> Whitening:
    """Move the centre towards the mode."""
    round_density = whitening.pulled_back(density)

    def loss(y: Floats) -> tuple[float, Floats]:
        value, gradient = round_density(y)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -gradient
        # A steep but finite wall, from which the line search can come back.
        return 1e12 * float(1 + y @ y), 2e12 * y

    options = {"maxiter": steps, "maxcor": 30, "ftol": 0.0, "gtol": 5e-3}
    found = minimize(loss, np.zeros(whitening.size), jac=True, method="L-BFGS-B", options=options)
    return replace(whitening, centre=whitening.positions(found.x))


def from_curvature(
    density: Density, points: Sequence[Floats], shared: Ints, local: Sequence[Ints]
) -> Whitening:
    """Whiten by the Hessian, averaged over ``points`` and centred on their mean.

    The Hessian comes from differences of the gradient: one for each ``shared`` place, and one for
    each block of ``local`` places, whose members do not interact.
    """
    size, places = len(points[0]), np.concatenate([np.zeros(0, dtype=np.int64), *local])
    columns, diagonal = np.zeros((size, len(shared))), np.zeros(size)
    for point in points:
        gradient = density(point)[1]
        for column, place in enumerate(shared):
            columns[:, column] += _curvature(density, point, gradient, place) / len(points)
        for block in local:
            diagonal[block] += _curvature(density, point, gradient, block)[block] / len(points)
    diagonal = np.maximum(np.abs(diagonal[places]), _WIDEST**-2)
    following = -columns[places] / diagonal[:, None]
    marginal = columns[shared] + columns[places].T @ following
    values, vectors = np.linalg.eigh((marginal + marginal.T) / 2)
    # The symmetric root keeps each round coordinate close to one of the model's own.
    root = vectors / np.sqrt(np.maximum(np.abs(values), _WIDEST**-2)) @ vectors.T
    dense = np.zeros((size, len(shared)))
    dense[shared], dense[places] = root, following @ root
    return Whitening(np.mean(points, axis=0), dense, places, 1 / np.sqrt(diagonal))


def rough_scales(density: Density, start: Floats, blocks: Sequence[Ints]) -> Whitening:
    """Scale each block by its own typical curvature, which is enough for a first climb."""
    gradient = density(start)[1]
    curvatures = [np.abs(_curvature(density, start, gradient, b)[b]).min() for b in blocks]
    scales = np.repeat(np.maximum(curvatures, 1.0) ** -0.5, [len(block) for block in blocks])
    return Whitening.diagonal(start, np.concatenate(blocks), scales)


def _curvature(density: Density, point: Floats, gradient: Floats, places: Ints) -> Floats:
    nudged = point.copy()
    nudged[places] += _NUDGE
    return (gradient - density(nudged)[1]) / _NUDGE


@compiled
def _forwards(y: Floats, centre: Floats, dense: Floats, local: Ints, scales: Floats) -> Floats:
    position, shared = centre.copy(), dense.shape[1]
    for place in range(len(dense)):
        row, total = dense[place], 0.0
        for k in range(shared):
            total += row[k] * y[k]
        position[place] += total
    for k in range(len(local)):
        position[local[k]] += scales[k] * y[shared + k]
    return position


@compiled
def _backwards(gradient: Floats, dense: Floats, local: Ints, scales: Floats) -> Floats:
    shared = dense.shape[1]
    pulled = np.zeros(shared + len(local))
    for place in range(len(dense)):
        row, slope = dense[place], gradient[place]
        for k in range(shared):
            pulled[k] += slope * row[k]
    for k in range(len(local)):
        pulled[shared + k] = scales[k] * gradient[local[k]]
    return pulled
