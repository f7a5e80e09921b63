"""Find the posterior's mode and curvature, and from them coordinates that whiten it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from selective_eval.cfbi.likelihoods.compiling import compiled
from selective_eval.core import Floats, Ints

Density = Callable[[Floats], tuple[float, Floats]]

_DIFFERENCE_STEP = 1e-5
# The largest standard deviation, a guard against a flat direction. Collinear terms in a large log
# come near it.
_LARGEST_SD = 1e3
# Their priors alone give the local parameters about twice this curvature, or more.
_LEAST_LOCAL_CURVATURE = 0.5


@dataclass(frozen=True, eq=False)
class Whitening:
    """The map position = centre + dense @ y[:k], plus scales * y[k:] at the ``local`` places.

    The parameters of deciders and strata are local: given the others they are nearly independent,
    so thousands of them cost no square matrix. A place in neither part stays fixed at its centre.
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
        """The number of whitened coordinates."""
        return self.dense.shape[1] + len(self.local)

    @property
    def log_volume(self) -> float:
        """The log of the map's Jacobian determinant."""
        shared = np.linalg.svd(np.delete(self.dense, self.local, axis=0), compute_uv=False)
        return float(np.log(shared).sum() + np.log(self.scales).sum())

    def positions(self, ys: Floats) -> Floats:
        """Map whitened vectors, which lie along the last axis, to the model's coordinates."""
        shared = self.dense.shape[1]
        positions = self.centre + ys[..., :shared] @ self.dense.T
        positions[..., self.local] += self.scales * ys[..., shared:]
        return positions

    def coordinates(self, position: Floats) -> Floats:
        """Undo :meth:`positions`."""
        gap = position - self.centre
        first = self._shared_coordinates(gap)
        return np.append(first, (gap - self.dense @ first)[self.local] / self.scales)

    def along_shared(self, moves: Floats) -> Floats:
        """Keep some columns' moves of the shared places, and have the local places follow them."""
        return self.dense @ self._shared_coordinates(moves)

    def _shared_coordinates(self, moves: Floats) -> Floats:
        dense, moves = (np.delete(part, self.local, axis=0) for part in (self.dense, moves))
        return np.asarray(np.linalg.lstsq(dense, moves, rcond=None)[0], float)

    def pulled_back(self, density: Density) -> Density:
        """Give the same density as a function of the whitened coordinates."""

        def whitened_density(y: Floats) -> tuple[float, Floats]:
            value, gradient = density(self.positions(y))
            parts = gradient @ self.dense, self.scales * gradient[self.local]
            return value, np.concatenate(parts)

        return whitened_density

    def for_sampling(self, density: Density) -> tuple["Whitening", Density]:
        """Round the matrix to single precision, which halves a large one's cost, and pull back.

        Any linear map leaves NUTS exact, as long as it is applied in double precision.
        """
        dense = np.ascontiguousarray(self.dense, dtype=np.float32)
        centre, local, scales = self.centre.copy(), self.local.copy(), self.scales.copy()

        def whitened_density(y: Floats) -> tuple[float, Floats]:
            value, gradient = density(to_position(np.array(y), centre, dense, local, scales))
            return value, to_whitened(gradient, dense, local, scales)

        return replace(self, dense=dense.astype(float)), whitened_density


def climb(density: Density, whitening: Whitening, steps: int) -> Whitening:
    """Move the centre towards the mode."""
    whitened_density = whitening.pulled_back(density)

    def loss(y: Floats) -> tuple[float, Floats]:
        with np.errstate(invalid="ignore", over="ignore"):
            value, gradient = whitened_density(y)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -gradient
        # A large but finite penalty, from which the line search can come back.
        return 1e12 * float(1 + y @ y), 2e12 * y

    options = {"maxiter": steps, "maxcor": 30, "ftol": 0.0, "gtol": 5e-3}
    found = minimize(loss, np.zeros(whitening.size), jac=True, method="L-BFGS-B", options=options)
    return replace(whitening, centre=whitening.positions(found.x))


def from_curvature(
    density: Density, points: Sequence[Floats], shared: Ints, local: Sequence[Ints]
) -> Whitening:
    """Whiten by the Hessian, averaged over ``points`` and centred on their mean.

    The Hessian comes from differences of the gradient. The members of a block of ``local`` places
    hardly interact, so one difference gives its diagonal.
    """
    size, places = len(points[0]), np.concatenate([np.zeros(0, dtype=np.int64), *local])
    gradients = [density(point)[1] for point in points]

    def times_hessian(direction: Floats) -> Floats:
        at = zip(points, gradients, strict=True)
        return np.mean([_curvature(density, *both, direction) for both in at], axis=0)

    diagonal = np.zeros(size)
    for block in local:
        diagonal[block] = np.abs(times_hessian(_random_signs(size, block))[block]).clip(
            _LEAST_LOCAL_CURVATURE
        )
    directions, columns = np.zeros((2, size, len(shared)))
    for k, place in enumerate(shared):
        directions[place, k] = 1.0
        columns[:, k] = times_hessian(directions[:, k])
        # Blocks follow in turn, or two that can each make up for a move would both do so.
        for block in local:
            if columns[block, k].any():
                directions[block, k] = -columns[block, k] / diagonal[block]
                columns[:, k] = times_hessian(directions[:, k])
    marginal = directions.T @ columns
    values, vectors = np.linalg.eigh((marginal + marginal.T) / 2)
    # The symmetric root keeps each whitened coordinate close to one of the model's own.
    root = vectors / np.sqrt(np.maximum(np.abs(values), _LARGEST_SD**-2)) @ vectors.T
    return Whitening(np.mean(points, axis=0), directions @ root, places, diagonal[places] ** -0.5)


def rough_scales(density: Density, start: Floats, blocks: Sequence[Ints]) -> Whitening:
    """Scale each block by its own typical curvature, which is enough for a first climb."""
    gradient = density(start)[1]
    curvatures = [
        np.abs(_curvature(density, start, gradient, _random_signs(len(start), block))[block]).min()
        for block in blocks
    ]
    scales = np.repeat(np.maximum(curvatures, 1.0) ** -0.5, [len(block) for block in blocks])
    return Whitening.diagonal(start, np.concatenate(blocks), scales)


def _curvature(density: Density, point: Floats, gradient: Floats, direction: Floats) -> Floats:
    step = _DIFFERENCE_STEP / np.abs(direction).max()
    return (gradient - density(point + step * direction)[1]) / step


def _random_signs(size: int, places: Ints) -> Floats:
    """Step at each of the places. Mixed signs cancel what they do together, through their mean."""
    steps = np.zeros(size)
    steps[places] = np.random.default_rng(0).choice([-1.0, 1.0], len(places))
    return steps


@compiled
def to_position(y: Floats, centre: Floats, dense: Floats, local: Ints, scales: Floats) -> Floats:
    """:meth:`Whitening.positions` of one vector."""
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
def to_whitened(gradient: Floats, dense: Floats, local: Ints, scales: Floats) -> Floats:
    """The gradient in the whitened coordinates."""
    shared = dense.shape[1]
    pulled = np.zeros(shared + len(local))
    for place in range(len(dense)):
        row, slope = dense[place], gradient[place]
        for k in range(shared):
            pulled[k] += slope * row[k]
    for k in range(len(local)):
        pulled[shared + k] = scales[k] * gradient[local[k]]
    return pulled
