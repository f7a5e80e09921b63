"""A quadratic change of coordinates, for a banana-shaped posterior that whitening leaves curved.

A large log identifies some nonlinear functions of a few parameters, but not each of them. The
posterior then lies along a curve, its ridge. With z the first few whitened coordinates, rotated to
point along that ridge, the map

    y'[t] = y[t] + z @ curves[t] @ z / 2

follows it to second order. Only earlier coordinates move a later one, so the Jacobian is 1, and
NUTS stays exact whatever the curves are.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from selective_eval.cfbi.sampling.whitening import Density, Whitening
from selective_eval.core import Floats, Ints

_DIRECTIONS = 6
# In standard deviations. The curves matter most near the ends of the ridge.
_DIFFERENCE_STEP = 2.0
_TRIAL_POINTS = 16


@dataclass(frozen=True, eq=False)
class QuadraticMap:
    """The ``curves`` have shape (whitened coordinates, directions, directions)."""

    curves: Floats

    @classmethod
    def of(cls, whitened_density: Density, size: int, directions: int) -> "QuadraticMap":
        """The gradient points back to the ridge, so its second differences are the curves."""
        curves, axes = np.zeros((size, directions, directions)), np.eye(directions, size)

        def on_both_sides(step: Floats) -> Floats:
            return (
                whitened_density(_DIFFERENCE_STEP * step / 2)[1]
                + whitened_density(-_DIFFERENCE_STEP * step / 2)[1]
            )

        for a, b in combinations_with_replacement(range(directions), 2):
            curve = on_both_sides(axes[a] + axes[b]) - on_both_sides(axes[a] - axes[b])
            curves[b + 1 :, a, b] = curves[b + 1 :, b, a] = curve[b + 1 :] / _DIFFERENCE_STEP**2
        return cls(np.nan_to_num(curves, posinf=0, neginf=0))

    def if_it_helps(self, whitened_density: Density) -> "QuadraticMap":
        """Keep the map only if it raises the log-density. Poor whitening makes it overshoot."""
        size, directions, _ = self.curves.shape
        along = np.random.default_rng(0).standard_normal((_TRIAL_POINTS, directions))
        trials = along @ np.eye(directions, size)

        def mean_log_density(ys: Floats) -> float:
            return float(np.mean([whitened_density(y)[0] for y in ys]))

        helps = directions and mean_log_density(self.applied(trials)) > mean_log_density(trials)
        return self if helps else QuadraticMap(np.zeros((size, 0, 0)))

    def applied(self, ys: Floats) -> Floats:
        """Map vectors, one in each row, to the whitened coordinates."""
        z = ys[:, : self.curves.shape[1]]
        return (
            ys + np.einsum("tab,na,nb->nt", self.curves, z, z / 2, optimize=True) if z.size else ys
        )

    def pulled_back(self, whitened_density: Density) -> Density:
        """Give the same density as a function of the straight coordinates."""
        size, directions, _ = self.curves.shape
        stacked = self.curves.reshape(size * directions, directions)

        def straight_density(y: Floats) -> tuple[float, Floats]:
            slopes = stacked.dot(y[:directions]).reshape(size, directions)
            value, gradient = whitened_density(y + slopes.dot(y[:directions] / 2))
            with np.errstate(over="ignore", invalid="ignore"):  # NUTS rejects such a path.
                gradient[:directions] += gradient.dot(slopes)
            return value, gradient

        return straight_density if directions else whitened_density


def along_ridge(whitening: Whitening, places: Ints) -> tuple[Whitening, int]:
    """Rotate the first few coordinates to where ``places`` vary most, and count them."""
    if not len(places):
        return whitening, 0
    widest = np.linalg.svd(whitening.dense[places], full_matrices=False)[2][:_DIRECTIONS]
    rotation = np.linalg.qr(widest.T, mode="complete")[0]
    return replace(whitening, dense=whitening.dense @ rotation), len(widest)
