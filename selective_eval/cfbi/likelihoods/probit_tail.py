"""The bivariate normal probability where it is too small for the quick formula.

A floor on the probability would leave flat ground on which chains stick. So the integral of
phi(z) Phi((k - r z) / s) up to h, with s² = 1 - r², is taken in logarithms, outwards from its peak.
"""

import math

import numpy as np

from selective_eval.cfbi.likelihoods import special
from selective_eval.cfbi.likelihoods.compiling import compiled

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_LOG_ROOT_2PI = math.log(special.ROOT_2PI)
_NEGLIGIBLE_DROP = 30.0
# Above this argument Phi is 1 to within rounding, and its cliff is not yet felt.
_CLIFF_EDGE = 7.0


@compiled
def far_case(h: float, k: float, r: float) -> tuple[float, float, float, float]:
    """Give log Phi2(h, k; r) and its derivatives in h, k and r."""
    s = math.sqrt(1 - r * r)
    peak = _peak(h, k / s, r / s)
    top = _height(peak, k / s, r / s)[0]
    area = _side(peak, -math.inf, top, k / s, r / s) + _side(peak, h, top, k / s, r / s)
    value = top + math.log(area) - _LOG_ROOT_2PI
    d_h = math.exp(_height(h, k / s, r / s)[0] - _LOG_ROOT_2PI - value)
    d_k = math.exp(_height(k, h / s, r / s)[0] - _LOG_ROOT_2PI - value)
    d_r = math.exp(-(h * h + ((k - r * h) / s) ** 2) / 2 - 2 * _LOG_ROOT_2PI - value) / s
    return value, d_h, d_k, d_r


@compiled
def _height(z: float, offset: float, tilt: float) -> tuple[float, float, float]:
    """The log-integrand, without its constant, with its slope and its downward curvature."""
    argument = offset - tilt * z
    log_cdf, mills = special.log_normal_cdf_and_slope(argument)
    bend = min(max(mills * (argument + mills), 0.0), 1.0)
    return log_cdf - z * z / 2, -z - tilt * mills, 1 + tilt * tilt * bend


@compiled
def _peak(h: float, offset: float, tilt: float) -> float:
    """Newton's method. The slope is monotone and bends one way only, so it cannot cycle."""
    z = min(h, 0.0)
    for _ in range(60):
        _, slope, curvature = _height(z, offset, tilt)
        moved = min(h, z + slope / curvature)
        if abs(moved - z) * math.sqrt(curvature) < 1e-3:
            return moved
        z = moved
    return z


@compiled
def _side(start: float, end: float, top: float, offset: float, tilt: float) -> float:
    """Integrate from the peak towards ``end``, in panels as wide as the integrand allows."""
    area, z, way = 0.0, start, 1.0 if end > start else -1.0
    for _ in range(200):
        height, slope, curvature = _height(z, offset, tilt)
        if z == end or not height > top - _NEGLIGIBLE_DROP:
            break
        width = 1 / (abs(slope) / 12 + math.sqrt(curvature) / 3)
        argument = offset - tilt * z
        if argument < _CLIFF_EDGE or way * tilt > 0:
            width = min(width, max(3.0, argument - _CLIFF_EDGE + 2) / abs(tilt))
        further = end if width >= abs(end - z) else z + way * width
        for n in range(len(_NODES)):
            node = z + (further - z) * (_NODES[n] + 1) / 2
            log_cdf = special.log_normal_cdf_and_slope(offset - tilt * node)[0]
            area += _WEIGHTS[n] * abs(further - z) / 2 * special.exp(log_cdf - node**2 / 2 - top)
        z = further
    return area
