"""The likelihood of ``cfbi-flexible``, in which each case belongs to one of a few hidden classes.

Class k has share w_k. In it a case is refused with probability s(skill_j (a + u_k)), and fails
with probability floor + (1 - floor) s(b + v_k). The shape is u, v and w, then the floor, then each
decider's skill.
"""

from typing import Any

import numpy as np

from selective_eval.cfbi.likelihoods import blocks, special
from selective_eval.cfbi.likelihoods.blocks import D_A, D_B, SPARE, VALUE, A, B
from selective_eval.cfbi.likelihoods.compiling import compiled, scalar
from selective_eval.core import Floats, Ints

CLASSES = 16
_U, _V, _W, _FLOOR = (n * CLASSES for n in range(4))
_SKILL = _FLOOR + 1
_CHANCE, _SHARPNESS, _D_SKILL, _ODDS_A, _ODDS_B, _SCALED = range(SPARE, SPARE + 6)
_DECIDED, _ENDED = SPARE + 8, SPARE + 8 + CLASSES


@scalar
def _odds(log_odds: float) -> float:
    """Capped at odds that no posterior reaches, so that products of them stay finite."""
    return special.exp(170.0 if log_odds > 170.0 else log_odds)


@compiled
def _prepare(shape: Floats) -> Floats:
    """Tabulate exp(skill_j u_k) by class and decider, with exp(v_k) in a last column.

    The reciprocals follow in further rows. No exponential is then left inside the classes' loop.
    """
    skills = shape[_SKILL:]
    rule = np.empty((2 * CLASSES, len(skills) + 1))
    for row in range(2 * CLASSES):
        sign, k = 1.0 if row < CLASSES else -1.0, row % CLASSES
        shifts, u = rule[row], sign * shape[_U + k]
        for j in range(len(skills)):
            shifts[j] = _odds(skills[j] * u)
        shifts[-1] = _odds(sign * shape[_V + k])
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
    value, d_a, d_b, d_skill = work[VALUE], work[D_A], work[D_B], work[_D_SKILL]
    chance, sharpness, scaled, count = work[_CHANCE], work[_SHARPNESS], work[_SCALED], len(weight)
    for i in range(count):
        sharpness[i] = refused * shape[np.uint64(_SKILL + decider[i])]
    for i in range(count):
        chance[i] = d_a[i] = d_b[i] = d_skill[i] = 0.0
    _class_probabilities(work, decider, refused, failed, shape, rule)
    for i in range(count):
        value[i], scaled[i] = special.log(chance[i]), weight[i] / chance[i]
    _class_gradients(work, count, failed, shape, d_shape)
    for i in range(count):
        inverse = 1 / chance[i]
        d_skill[i] = refused * scaled[i] * (d_skill[i] + work[A, i] * d_a[i])
        d_a[i] *= sharpness[i] * inverse
        d_b[i] *= failed * inverse
    blocks.add_by_position(d_shape[_SKILL:], decider, d_skill)


@compiled
def _class_probabilities(
    work: Floats, decider: Ints, refused: float, failed: float, shape: Floats, rule: Floats
) -> None:
    """Fill in the chance of the decision and of the outcome in each class, and their mixture."""
    a, b, chance, sharpness = work[A], work[B], work[_CHANCE], work[_SHARPNESS]
    odds_a, odds_b, count = work[_ODDS_A], work[_ODDS_B], len(decider)
    luck, rest = shape[_FLOOR] * (failed > 0), 1 - shape[_FLOOR]
    for i in range(count):
        odds_a[i] = _odds(-sharpness[i] * a[i])
    for i in range(count if failed else 0):
        odds_b[i] = _odds(-failed * b[i])
    for k in range(CLASSES):
        decided, ended, share = work[_DECIDED + k], work[_ENDED + k], shape[_W + k]
        shifts_a, shift_b = rule[k + CLASSES * (refused > 0)], rule[k + CLASSES * (failed > 0), -1]
        for i in range(count):
            decided[i] = shifts_a[np.uint64(decider[i])]
        if failed:
            for i in range(count):
                over_a, over_b = 1 + odds_a[i] * decided[i], 1 + odds_b[i] * shift_b
                both = 1 / (over_a * over_b)
                decided[i], ended[i] = over_b * both, over_a * both
                chance[i] += share * both * (luck * over_b + rest)
        else:
            for i in range(count):
                decided[i] = 1 / (1 + odds_a[i] * decided[i])
                chance[i] += share * decided[i]


@compiled
def _class_gradients(
    work: Floats, count: int, failed: float, shape: Floats, d_shape: Floats
) -> None:
    d_a, d_b, d_skill = work[D_A], work[D_B], work[_D_SKILL]
    sharpness, scaled = work[_SHARPNESS], work[_SCALED]
    luck, rest, if_lucky = shape[_FLOOR] * (failed > 0), 1 - shape[_FLOOR], 1.0 * (failed > 0)
    for k in range(CLASSES):
        decided, ended, u, share = work[_DECIDED + k], work[_ENDED + k], shape[k], shape[_W + k]
        d_u = d_v = d_w = d_floor = 0.0
        for i in range(count if failed else 0):
            pull = share * rest * decided[i] * ended[i] * (1 - ended[i])
            d_floor += scaled[i] * decided[i] * (if_lucky - ended[i])
            d_v += scaled[i] * pull
            d_b[i] += pull
        for i in range(count):
            both = decided[i] * (luck + rest * ended[i]) if failed else decided[i]
            pull = share * both * (1 - decided[i])
            d_u += scaled[i] * sharpness[i] * pull
            d_w += scaled[i] * both
            d_a[i] += pull
            d_skill[i] += pull * u
        d_shape[_U + k] += d_u
        d_shape[_V + k] += failed * d_v
        d_shape[_W + k] += d_w
        d_shape[_FLOOR] += share * d_floor


@compiled
def total(parameters: tuple[Floats, ...], cases: tuple[Any, ...]) -> tuple[Any, ...]:
    """The log-likelihood of all cases, and its gradients."""
    return blocks.total_over_cases(_prepare, _block, parameters, cases)


@compiled
def pointwise(cases: tuple[Floats, Floats, Ints], state: tuple[int, int], shape: Floats) -> Floats:
    """The log-likelihood of one state, for each case."""
    return blocks.each_case(_prepare, _block, cases, state, shape)


@compiled
def failure_if_refused(
    cases: tuple[Floats, Floats, Ints], shape: Floats, lenient: Floats, shift: float
) -> Floats:
    """Each refused case's probability of failing.

    In the classes that would be refused even with the predictor ``lenient``, its log-odds are
    higher by ``shift``.
    """
    a, b, decider = cases
    rule, chances, lowered = _prepare(shape), np.empty(len(a)), np.exp(-shift)
    odds_a, odds_b, refusals, failures = np.empty((4, blocks.BLOCK))
    for start in range(0, len(a), blocks.BLOCK):
        who, reach = decider[start : start + blocks.BLOCK], lenient[start : start + blocks.BLOCK]
        for i in range(len(who)):
            odds_a[i] = -shape[np.uint64(_SKILL + who[i])] * a[start + i]
            odds_b[i], refusals[i], failures[i] = -b[start + i], 0.0, 0.0
        for i in range(len(who)):
            odds_a[i], odds_b[i] = _odds(odds_a[i]), _odds(odds_b[i])
        for k in range(CLASSES):
            shifts, u, share = rule[CLASSES + k], shape[_U + k], shape[_W + k]
            for i in range(len(who)):
                refused = share / (1 + odds_a[i] * shifts[np.uint64(who[i])])
                against = odds_b[i] * shifts[-1] * (lowered if reach[i] + u > 0 else 1.0)
                refusals[i] += refused
                failures[i] += refused / (1 + against)
        for i in range(len(who)):
            chances[start + i] = failures[i] / refusals[i]
    return shape[_FLOOR] + (1 - shape[_FLOOR]) * chances
