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
from selective_eval.cfbi.likelihoods.probit_tail import far_case
from selective_eval.core.arrays import Floats, Ints

# The quick formula is good to about 1e-15 in absolute terms, which is not enough below this.
_FAR = 1e-6
_SHORT, _MEDIUM, _LONG = (np.array(np.polynomial.legendre.leggauss(n)) for n in (6, 12, 20))
_LONG_RULE_REACH = 0.925
_MOST_PANELS = 20


@compiled
def _prepare(shape: Floats) -> Floats:
    """Tabulate Gauss-Legendre nodes for the integral over angles from 0 to asin(rho)."""
    size = abs(shape[0])
    rule = np.empty((3, 20 + 12 * _MOST_PANELS))
    reached, goal = math.asin(min(size, _LONG_RULE_REACH)), math.asin(size)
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
        if not chance[i] > _FAR:
            value[i], d_a[i], d_b[i], d_r[i] = far_case(a[i], b[i], r)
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
    sign, sharpness = math.copysign(1.0, r), 1 / math.sqrt(1 - r * r)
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
        below, density = special.normal_cdf_and_density((k[i] - r * h[i]) * sharpness)
        d_r[i] = d_h[i] * density * sharpness
        d_h[i] *= below
    for i in range(count):
        d_k[i] *= special.normal_cdf_and_density((h[i] - r * k[i]) * sharpness)[0]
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
