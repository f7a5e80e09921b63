"""The likelihood of ``cfbi-probit``, a bivariate normal probability. Its shape is ``[rho]``.

References
----------
Genz, A. (2004). Numerical computation of rectangular bivariate and trivariate normal and t
probabilities. Statistics and Computing 14, 251-260.
"""

import math
from typing import Any

import numpy as np

from selective_eval.cfbi.likelihoods import blocks, special
from selective_eval.cfbi.likelihoods.blocks import D_A, D_B, SPARE, VALUE, A, B
from selective_eval.cfbi.likelihoods.compiling import compiled
from selective_eval.core import Floats, Ints

# The quick formula is good to about 1e-15 in absolute terms, which is not enough below this.
_TAIL_CHANCE = 1e-6
_SHORT, _MEDIUM, _LONG = (np.array(np.polynomial.legendre.leggauss(n)) for n in (6, 12, 20))
_LONG_RULE_LIMIT = 0.925
_MOST_PANELS = 20
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_LOG_ROOT_2PI = math.log(special.ROOT_2PI)
_NEGLIGIBLE_DROP = 30.0
# Above this argument Phi is 1 to within rounding, so it sets no limit on the width of a panel.
_PHI_IS_ONE = 7.0


@compiled
def _prepare(shape: Floats) -> Floats:
    """Tabulate Gauss-Legendre nodes for the integral over angles from 0 to asin(rho)."""
    size = abs(shape[0])
    rule = np.empty((3, 20 + 12 * _MOST_PANELS))
    reached, goal = math.asin(min(size, _LONG_RULE_LIMIT)), math.asin(size)
    if size < 0.3:
        count = _add_panel(rule, 0, _SHORT, 0.0, reached)
    elif size < 0.75:
        count = _add_panel(rule, 0, _MEDIUM, 0.0, reached)
    else:
        count = _add_panel(rule, 0, _LONG, 0.0, reached)
    # The integrand steepens towards a right angle, so each further panel goes only part way there.
    while reached < goal and count < rule.shape[1]:
        further = min(goal, reached + 0.6 * (math.pi / 2 - reached))
        count, reached = _add_panel(rule, count, _MEDIUM, reached, further), further
    return np.ascontiguousarray(rule[:, :count])


@compiled
def _add_panel(rule: Floats, count: int, legendre: Floats, start: float, stop: float) -> int:
    for n in range(legendre.shape[1]):
        angle = start + (stop - start) * (legendre[0, n] + 1) / 2
        rule[0, count + n] = math.sin(angle)
        rule[1, count + n] = 1 / math.cos(angle) ** 2
        rule[2, count + n] = legendre[1, n] * (stop - start) / (4 * math.pi)
    return count + legendre.shape[1]


@compiled
def _block(
    work: Floats,
    decider: Ints,
    weight: Floats,
    refused: float,
    failed: float,
    shape: Floats,
    rule: Floats,
    d_shape: Floats,
) -> None:
    a, b, value, d_a, d_b = work[A], work[B], work[VALUE], work[D_A], work[D_B]
    if not failed:
        for i in range(len(weight)):
            value[i], slope = special.log_normal_cdf_and_slope(refused * a[i])
            d_a[i] = refused * slope
        return
    chance, d_r, r = work[SPARE], work[SPARE + 1], refused * failed * shape[0]
    for i in range(len(weight)):
        a[i] *= refused
        b[i] *= failed
    _bivariate_normal(work, len(weight), r, rule)
    for i in range(len(weight)):
        if not chance[i] > _TAIL_CHANCE:
            value[i], d_a[i], d_b[i], d_r[i] = _tail_case(a[i], b[i], r)
    total = 0.0
    for i in range(len(weight)):
        d_a[i] *= refused
        d_b[i] *= failed
        total += weight[i] * d_r[i]
    d_shape[0] += refused * failed * total


@compiled
def _bivariate_normal(work: Floats, count: int, r: float, rule: Floats) -> None:
    """Fill in Phi2(h, k; r), its logarithm, and the logarithm's three derivatives."""
    h, k, value, d_h, d_k = work[A], work[B], work[VALUE], work[D_A], work[D_B]
    chance, d_r = work[SPARE], work[SPARE + 1]
    sign, inverse_sd = math.copysign(1.0, r), 1 / math.sqrt(1 - r * r)
    # Many short loops, because the processor overlaps the turns of a short loop.
    for i in range(count):
        chance[i], d_h[i] = special.normal_cdf_and_density(h[i])
    for i in range(count):
        below, d_k[i] = special.normal_cdf_and_density(k[i])
        chance[i] *= below
    for n in range(rule.shape[1]):
        cross, square, weight = sign * rule[0, n] * rule[1, n], rule[1, n] / 2, sign * rule[2, n]
        for i in range(count):
            exponent = cross * h[i] * k[i] - square * (h[i] * h[i] + k[i] * k[i])
            chance[i] += weight * special.exp(exponent)
    for i in range(count):
        below, density = special.normal_cdf_and_density((k[i] - r * h[i]) * inverse_sd)
        d_r[i] = d_h[i] * density * inverse_sd
        d_h[i] *= below
    for i in range(count):
        d_k[i] *= special.normal_cdf_and_density((h[i] - r * k[i]) * inverse_sd)[0]
    for i in range(count):
        value[i], inverse = special.log(chance[i]), 1 / chance[i]
        d_h[i] *= inverse
        d_k[i] *= inverse
        d_r[i] *= inverse


@compiled
def total(parameters: tuple[Floats, ...], cases: tuple[Any, ...]) -> tuple[Any, ...]:
    """The log-likelihood of all cases, and its gradients."""
    return blocks.total_over_cases(_prepare, _block, parameters, cases)


@compiled
def pointwise(cases: tuple[Floats, Floats, Ints], state: tuple[int, int], shape: Floats) -> Floats:
    """The log-likelihood of one state, for each case."""
    return blocks.each_case(_prepare, _block, cases, state, shape)


@compiled
def _tail_case(h: float, k: float, r: float) -> tuple[float, float, float, float]:
    """Give log Phi2(h, k; r) and its derivatives in h, k and r."""
    s = math.sqrt(1 - r * r)
    peak = _peak(h, k / s, r / s)
    log_peak = _log_integrand(peak, k / s, r / s)[0]
    area = _side(peak, -math.inf, log_peak, k / s, r / s) + _side(peak, h, log_peak, k / s, r / s)
    value = log_peak + math.log(area) - _LOG_ROOT_2PI
    d_h = math.exp(_log_integrand(h, k / s, r / s)[0] - _LOG_ROOT_2PI - value)
    d_k = math.exp(_log_integrand(k, h / s, r / s)[0] - _LOG_ROOT_2PI - value)
    d_r = math.exp(-(h * h + ((k - r * h) / s) ** 2) / 2 - 2 * _LOG_ROOT_2PI - value) / s
    return value, d_h, d_k, d_r


@compiled
def _log_integrand(z: float, offset: float, tilt: float) -> tuple[float, float, float]:
    """The log-integrand, without its constant, with its slope and its downward curvature."""
    argument = offset - tilt * z
    log_cdf, mills = special.log_normal_cdf_and_slope(argument)
    cdf_curvature = min(max(mills * (argument + mills), 0.0), 1.0)
    return log_cdf - z * z / 2, -z - tilt * mills, 1 + tilt * tilt * cdf_curvature


@compiled
def _peak(h: float, offset: float, tilt: float) -> float:
    """Newton's method. The slope is monotone, and convex or concave, so it cannot cycle."""
    z = min(h, 0.0)
    for _ in range(60):
        _, slope, curvature = _log_integrand(z, offset, tilt)
        moved = min(h, z + slope / curvature)
        if abs(moved - z) * math.sqrt(curvature) < 1e-3:
            return moved
        z = moved
    return z


@compiled
def _side(start: float, end: float, log_peak: float, offset: float, tilt: float) -> float:
    """Integrate from the peak towards ``end``, in panels as wide as the integrand allows."""
    area, z, direction = 0.0, start, 1.0 if end > start else -1.0
    for _ in range(200):
        height, slope, curvature = _log_integrand(z, offset, tilt)
        if z == end or not height > log_peak - _NEGLIGIBLE_DROP:
            break
        width = 1 / (abs(slope) / 12 + math.sqrt(curvature) / 3)
        argument = offset - tilt * z
        if argument < _PHI_IS_ONE or direction * tilt > 0:
            width = min(width, max(3.0, argument - _PHI_IS_ONE + 2) / abs(tilt))
        further = end if width >= abs(end - z) else z + direction * width
        for n in range(len(_NODES)):
            node = z + (further - z) * (_NODES[n] + 1) / 2
            log_cdf = special.log_normal_cdf_and_slope(offset - tilt * node)[0]
            area += (
                _WEIGHTS[n] * abs(further - z) / 2 * special.exp(log_cdf - node**2 / 2 - log_peak)
            )
        z = further
    return area
