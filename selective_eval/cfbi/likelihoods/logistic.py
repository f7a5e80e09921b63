"""The likelihood of ``cfbi``, with Z integrated out. Its shape is the two loadings on Z.

The trapezoid rule is very accurate for smooth integrands if its step follows the steepest of them.
With g and h the loadings of refusal and failure, logistic(a + g z) = 1 / (1 + exp(-a) exp(-g z)).
So the loop over nodes needs no exponential.
"""

import math
from typing import Any

import numpy as np

from selective_eval.cfbi.likelihoods import blocks, special
from selective_eval.cfbi.likelihoods.blocks import D_A, D_B, SPARE, VALUE, A, B
from selective_eval.cfbi.likelihoods.compiling import compiled, scalar
from selective_eval.core import Floats, Ints

_HALF_WIDTH = 5.8
# A case less likely than this may have its mass beyond the shared grid, and gets its own.
_TAIL_CHANCE = 1e-4
# Within these limits, no product of exponentials overflows.
_LARGEST_PREDICTOR, _LARGEST_SHIFT = 100.0, 150.0
# The priors give no mass to speak of beyond this, and the grid would grow without end.
_LARGEST_LOADING = 500.0


@scalar
def _step(refusal_loading: float, failure_loading: float) -> float:
    """A step that varies smoothly with the loadings, so that the likelihood has no jumps."""
    steepest = min(max(abs(refusal_loading), abs(failure_loading)), _LARGEST_LOADING)
    return 1 / math.sqrt(1.2 + (steepest / 1.35) ** 2)


@compiled
def _prepare(shape: Floats) -> Floats:
    """Tabulate each node, its weight, and exp(-loading z) for both loadings."""
    step = _step(shape[0], shape[1])
    half = int(_HALF_WIDTH / step + 0.5) if step > 0 else 0
    rule = np.empty((4, 2 * half + 1))
    for n in range(2 * half + 1):
        z = (n - half) * step
        rule[0, n], rule[1, n] = z, step * math.exp(-z * z / 2) / special.ROOT_2PI
        for side in range(2):
            shift = min(max(shape[side] * z, -_LARGEST_SHIFT), _LARGEST_SHIFT)
            rule[2 + side, n] = math.exp(-shift)
    return rule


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
    chance, d_g, d_h = work[SPARE], work[SPARE + 1], work[SPARE + 2]
    count = len(weight)
    for i in range(count):
        chance[i] = d_a[i] = d_b[i] = d_g[i] = d_h[i] = 0.0
    if failed:
        _sum_both(work, count, refused, failed, rule)
    else:
        _sum_decision(work, count, refused, rule)
    for i in range(count):
        value[i], inverse = special.log(chance[i]), 1 / chance[i]
        d_a[i] *= refused * inverse
        d_g[i] *= refused * inverse
        d_b[i] *= failed * inverse
        d_h[i] *= failed * inverse
    for i in range(count):
        if not (
            chance[i] > _TAIL_CHANCE and max(abs(a[i]), abs(failed * b[i])) < _LARGEST_PREDICTOR
        ):
            value[i], d_a[i], d_b[i], d_g[i], d_h[i] = _tail_case(
                a[i], b[i], refused, failed, shape
            )
    total_g = total_h = 0.0
    for i in range(count):
        total_g += weight[i] * d_g[i]
        total_h += weight[i] * d_h[i]
    d_shape[0] += total_g
    d_shape[1] += total_h
    if max(abs(shape[0]), abs(shape[1])) > _LARGEST_LOADING:
        value[0] = -math.inf


@compiled
def _sum_decision(work: Floats, count: int, refused: float, rule: Floats) -> None:
    a, d_a, chance, d_g, odds_a = work[A], work[D_A], work[SPARE], work[SPARE + 1], work[SPARE + 3]
    for i in range(count):
        odds_a[i] = special.exp(-refused * a[i])
    for n in range(rule.shape[1]):
        z, weight, shift_a = rule[0, n], rule[1, n], rule[2, n if refused > 0 else -1 - n]
        for i in range(count):
            against = odds_a[i] * shift_a
            decided = 1 / (1 + against)
            slope = weight * decided * (1 - decided)
            chance[i] += weight * decided
            d_a[i] += slope
            d_g[i] += slope * z


@compiled
def _sum_both(work: Floats, count: int, refused: float, failed: float, rule: Floats) -> None:
    a, b, d_a, d_b, chance = work[A], work[B], work[D_A], work[D_B], work[SPARE]
    d_g, d_h, odds_a, odds_b = work[SPARE + 1], work[SPARE + 2], work[SPARE + 3], work[SPARE + 4]
    for i in range(count):
        odds_a[i] = special.exp(-refused * a[i])
        odds_b[i] = special.exp(-failed * b[i])
    for n in range(rule.shape[1]):
        z, weight = rule[0, n], rule[1, n]
        # The grid is symmetric, so the mirrored node holds the reciprocal.
        shift_a, shift_b = (
            rule[2, n if refused > 0 else -1 - n],
            rule[3, n if failed > 0 else -1 - n],
        )
        for i in range(count):
            over_a, over_b = 1 + odds_a[i] * shift_a, 1 + odds_b[i] * shift_b
            both = 1 / (over_a * over_b)
            mass = weight * both
            slope_a, slope_b = mass * (1 - over_b * both), mass * (1 - over_a * both)
            chance[i] += mass
            d_a[i] += slope_a
            d_b[i] += slope_b
            d_g[i] += slope_a * z
            d_h[i] += slope_b * z


@scalar
def _log_logistic_and_slope(x: float) -> tuple[float, float]:
    small = math.exp(-abs(x))
    return min(x, 0.0) - math.log1p(small), (small if x > 0 else 1.0) / (1 + small)


@compiled
def _tail_case(
    a: float, b: float, refused: float, failed: float, shape: Floats
) -> tuple[float, float, float, float, float]:
    """Integrate in logarithms, outwards from the peak of this case's own integrand."""
    a, b, g, h = refused * a, failed * b, refused * shape[0], failed * shape[1]
    step = _step(g, h)
    low, high = -abs(g) - abs(h), abs(g) + abs(h)
    while step < high - low < math.inf:
        z = (low + high) / 2
        rise = g * _log_logistic_and_slope(a + g * z)[1] + h * _log_logistic_and_slope(b + h * z)[1]
        low, high = (z, high) if rise > z else (low, z)
    log_peak = mass = d_a = d_b = d_g = d_h = 0.0
    for direction in (1, -1):
        for n in range(direction < 0, int(2 * _HALF_WIDTH / step) if step > 0 else 0):
            z = low + direction * n * step
            log_a, slope_a = _log_logistic_and_slope(a + g * z)
            log_b, slope_b = _log_logistic_and_slope(b + h * z) if failed else (0.0, 0.0)
            log_integrand = log_a + log_b - z * z / 2
            log_peak = log_integrand if n == 0 else log_peak
            if log_integrand < log_peak - 18:
                break
            share = math.exp(log_integrand - log_peak)
            mass += share
            d_a, d_g = d_a + share * slope_a, d_g + share * slope_a * z
            d_b, d_h = d_b + share * slope_b, d_h + share * slope_b * z
    value = log_peak + math.log(mass * step / special.ROOT_2PI)
    return (
        value,
        refused * d_a / mass,
        failed * d_b / mass,
        refused * d_g / mass,
        failed * d_h / mass,
    )


@compiled
def total(parameters: tuple[Floats, ...], cases: tuple[Any, ...]) -> tuple[Any, ...]:
    """The log-likelihood of all cases, and its gradients."""
    return blocks.total_over_cases(_prepare, _block, parameters, cases)


@compiled
def pointwise(cases: tuple[Floats, Floats, Ints], state: tuple[int, int], shape: Floats) -> Floats:
    """The log-likelihood of one state, for each case."""
    return blocks.each_case(_prepare, _block, cases, state, shape)
