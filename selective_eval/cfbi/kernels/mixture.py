"""The likelihood of ``cfbi-flexible``, in which each case belongs to one of a few hidden classes.

Class k has share w_k. In it a case is refused with probability s(skill_j (a + u_k)), and fails
with probability s(b + v_k). The shape is u, then v, then w, then each decider's skill.
"""

from typing import Any

import numpy as np

from selective_eval.arrays import Floats, Ints
from selective_eval.cfbi.kernels import special
from selective_eval.cfbi.kernels.blocks import (
    D_A,
    D_B,
    SPARE,
    VALUE,
    A,
    B,
    add_by_position,
    each_case,
    total_over_cases,
)
from selective_eval.cfbi.kernels.compiling import kernel, scalar

CLASSES = 16
_U, _V, _W, _SKILL = (n * CLASSES for n in range(4))
_CHANCE, _SHARPNESS, _D_SKILL, _ODDS, _SCALED = range(SPARE, SPARE + 5)
_DECIDED, _ENDED = SPARE + 8, SPARE + 8 + CLASSES


@scalar
def _odds(log_odds: float) -> float:
    """Capped at odds that no posterior reaches, so that products of them stay finite."""
    return special.exp(170.0 if log_odds > 170.0 else log_odds)


@kernel
def _prepare(shape: Floats) -> Floats:
    """Tabulate exp(v_k) and exp(-v_k)."""
    rule = np.empty((2, CLASSES))
    for k in range(CLASSES):
        rule[0, k], rule[1, k] = _odds(shape[_V + k]), _odds(-shape[_V + k])
    return rule


@kernel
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
    value, d_a, d_b, d_skill = work[VALUE], work[D_A], work[D_B], work[_D_SKILL]
    chance, sharpness, scaled, count = work[_CHANCE], work[_SHARPNESS], work[_SCALED], len(weight)
    for i in range(count):
        sharpness[i] = refused * shape[np.uint64(_SKILL + decider[i])]
    for i in range(count):
        chance[i] = d_a[i] = d_b[i] = d_skill[i] = 0.0
    _class_probabilities(work, count, failed, shape, rule)
    for i in range(count):
        value[i], scaled[i] = special.log(chance[i]), weight[i] / chance[i]
    _class_gradients(work, count, failed, shape, d_shape)
    for i in range(count):
        inverse = 1 / chance[i]
        d_skill[i] = refused * scaled[i] * (d_skill[i] + work[A, i] * d_a[i])
        d_a[i] *= sharpness[i] * inverse
        d_b[i] *= failed * inverse
    add_by_position(d_shape[_SKILL:], decider, d_skill)


@kernel
def _class_probabilities(
    work: Floats, count: int, failed: float, shape: Floats, rule: Floats
) -> None:
    """Fill in the chance of the decision and of the outcome in each class, and their mixture."""
    a, b, chance, sharpness, odds = work[A], work[B], work[_CHANCE], work[_SHARPNESS], work[_ODDS]
    if failed:
        for i in range(count):
            odds[i] = _odds(-failed * b[i])
    for k in range(CLASSES):
        decided, ended, u, share = work[_DECIDED + k], work[_ENDED + k], shape[k], shape[_W + k]
        for i in range(count):
            decided[i] = 1 + _odds(-sharpness[i] * (a[i] + u))
        if failed:
            shift = rule[1 if failed > 0 else 0, k]
            for i in range(count):
                over_a, over_b = decided[i], 1 + odds[i] * shift
                both = 1 / (over_a * over_b)
                decided[i], ended[i] = over_b * both, over_a * both
                chance[i] += share * both
        else:
            for i in range(count):
                decided[i] = 1 / decided[i]
                chance[i] += share * decided[i]


@kernel
def _class_gradients(
    work: Floats, count: int, failed: float, shape: Floats, d_shape: Floats
) -> None:
    d_a, d_b, d_skill = work[D_A], work[D_B], work[_D_SKILL]
    sharpness, scaled = work[_SHARPNESS], work[_SCALED]
    for k in range(CLASSES):
        decided, ended, u, share = work[_DECIDED + k], work[_ENDED + k], shape[k], shape[_W + k]
        d_u = d_v = d_w = 0.0
        if failed:
            for i in range(count):
                both = decided[i] * ended[i]
                pull = share * both * (1 - ended[i])
                d_b[i] += pull
                d_v += scaled[i] * pull
        for i in range(count):
            both = decided[i] * ended[i] if failed else decided[i]
            pull = share * both * (1 - decided[i])
            d_a[i] += pull
            d_skill[i] += pull * u
            d_u += scaled[i] * sharpness[i] * pull
            d_w += scaled[i] * both
        d_shape[_U + k] += d_u
        d_shape[_V + k] += failed * d_v
        d_shape[_W + k] += d_w


@kernel
def total(parameters: tuple[Floats, ...], cases: tuple[Any, ...]) -> tuple[Any, ...]:
    """The log-likelihood of all cases, and its gradients."""
    return total_over_cases(_prepare, _block, parameters, cases)


@kernel
def pointwise(cases: tuple[Floats, Floats, Ints], state: tuple[int, int], shape: Floats) -> Floats:
    """The log-likelihood of one state, for each case."""
    return each_case(_prepare, _block, cases, state, shape)
