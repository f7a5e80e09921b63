"""What must be known of each model to use its posterior. Nothing here needs PyMC."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import xarray as xr
from scipy.special import expit, log_expit, log_ndtr, ndtr, ndtri_exp

from selective_eval.cfbi.likelihoods import logistic, mixture, probit
from selective_eval.core.arrays import Floats, Ints

# In ``cfbi-flexible``, the bulk of the hidden signal spans this many logits of refusal. With the
# logistic noise, whose spread is 1.7, that makes one probit unit.
FLEXIBLE_LOADING = 7.0
FLEXIBLE_REFUSAL_UNIT = (FLEXIBLE_LOADING**2 + 1.7**2) ** 0.5

Rng = np.random.Generator
Drawn = dict[str, xr.DataArray]


@dataclass(frozen=True)
class Family:
    """One model's likelihood and structural equations.

    Attributes
    ----------
    kernel
        The module of its compiled likelihood.
    shape
        The posterior variables that, end to end, make the kernel's shape vector.
    draw_z
        ``(a, decider, refused, shape, rng)`` to one draw of Z given each case's decision.
    failure_given_z
        ``(b, z, shape)`` to the probability of failing if accepted.
    new_deciders
        The posterior and two arrays of standard normal noise, to unseen deciders' parameters.
    splines
        Whether it uses the encoding's splines.
    needs_pilot
        Whether its posterior is too far from normal for the mode alone to guide the sampler.
    """

    kernel: ModuleType
    shape: tuple[str, ...]
    draw_z: Callable[[Floats, Ints, Ints, Floats, Rng], Floats]
    failure_given_z: Callable[[Floats, Floats, Floats], Floats]
    new_deciders: Callable[[xr.Dataset, xr.DataArray, xr.DataArray], Drawn]
    splines: bool = True
    needs_pilot: bool = False

    @property
    def kernel_name(self) -> str:
        """The name of the kernel's module."""
        return self.kernel.__name__.rpartition(".")[2]


def _probit_z(a: Floats, decider: Ints, refused: Ints, shape: Floats, rng: Rng) -> Floats:
    """A standard normal, cut off where the decision would have gone the other way."""
    return -refused * ndtri_exp(np.log1p(-rng.random(len(a))) + log_ndtr(refused * a))


def _probit_failure(b: Floats, z: Floats, shape: Floats) -> Floats:
    return ndtr((b + shape[0] * z) / np.sqrt(1 - shape[0] ** 2))


def _logistic_z(a: Floats, decider: Ints, refused: Ints, shape: Floats, rng: Rng) -> Floats:
    """Invert the posterior's distribution on a fine grid, which a decision can pull outwards."""
    step, reach = 0.3 / max(shape[0], 1.5), 5 + min(shape[0], np.abs(a).max() / shape[0])
    nodes = np.arange(-reach, reach, step)
    heights = log_expit(refused[:, None] * (a[:, None] + shape[0] * nodes)) - nodes**2 / 2
    return nodes[_pick(heights, rng)] + step * (rng.random(len(a)) - 0.5)


def _logistic_failure(b: Floats, z: Floats, shape: Floats) -> Floats:
    return expit(b + shape[1] * z)


def _classes(shape: Floats) -> tuple[Floats, ...]:
    """Each hidden class's Z, its two shifts and its share; then the floor and the skills."""
    u, v, shares, rest = np.split(shape, mixture.CLASSES * np.arange(1, 4))
    centred = u - shares @ u
    return centred / np.sqrt(shares @ centred**2), u, v, shares, rest[0], rest[1:]


def _mixture_z(a: Floats, decider: Ints, refused: Ints, shape: Floats, rng: Rng) -> Floats:
    z, u, _, shares, _, skill = _classes(shape)
    heights = log_expit((refused * skill[decider])[:, None] * (a[:, None] + u)) + np.log(shares)
    return z[_pick(heights, rng)]


def _mixture_failure(b: Floats, z: Floats, shape: Floats) -> Floats:
    nodes, _, v, _, floor, _ = _classes(shape)
    return floor + (1 - floor) * expit(b + np.interp(z, nodes, v))


def _published_deciders(p: xr.Dataset, noise: xr.DataArray, _: xr.DataArray) -> Drawn:
    return {"refusal_intercept": p["decider_variance"] ** 0.5 * noise}


def _probit_deciders(p: xr.Dataset, noise: xr.DataArray, _: xr.DataArray) -> Drawn:
    return {"refusal_intercept": p["decider_mean"] + p.get("decider_scale", 0) * noise}


def _mixture_deciders(p: xr.Dataset, noise: xr.DataArray, skill_noise: xr.DataArray) -> Drawn:
    intercept = _probit_deciders(p, noise, skill_noise)["refusal_intercept"]
    skill = xr.apply_ufunc(np.exp, p.get("skill_scale", 0) * skill_noise)
    return {"refusal_intercept": FLEXIBLE_REFUSAL_UNIT * intercept, "skill": skill}


def _pick(log_heights: Floats, rng: Rng) -> Ints:
    """Draw one column for each row."""
    masses = np.exp(log_heights - log_heights.max(axis=1, keepdims=True)).cumsum(axis=1)
    return (masses < masses[:, -1:] * rng.random((len(masses), 1))).sum(axis=1)


FAMILIES = {
    "cfbi": Family(
        logistic,
        ("refusal_loading", "failure_loading"),
        _logistic_z,
        _logistic_failure,
        _published_deciders,
        splines=False,
    ),
    "cfbi-probit": Family(probit, ("rho",), _probit_z, _probit_failure, _probit_deciders),
    "cfbi-flexible": Family(
        mixture,
        ("class_refusal_shift", "class_failure_shift", "class_share", "floor", "skill"),
        _mixture_z,
        _mixture_failure,
        _mixture_deciders,
        needs_pilot=True,
    ),
}
