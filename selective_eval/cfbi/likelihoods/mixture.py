"""The likelihood of ``cfbi-flexible``, in which each case belongs to one of a few hidden classes.

Class k has share w_k. In it a case is refused with probability s(skill_j (a + u_k)), and fails
with probability floor + (1 - floor) s(b + v_k). Here s is the logistic function. The shape is u, v
and w, then the floor, then each decider's skill. The loops over classes run in the precision of
their scratch table.
"""

from typing import Any

import numpy as np

from selective_eval.cfbi.likelihoods import blocks, special
from selective_eval.cfbi.likelihoods.blocks import D_A, D_B, SPARE, VALUE, A, B
from selective_eval.cfbi.likelihoods.compiling import compiled
from selective_eval.core import Floats, Ints

CLASSES = 16
_U, _V, _W, _FLOOR = (n * CLASSES for n in range(4))
_SKILL = _FLOOR + 1
# The rows of the classes' scratch table.
_A, _ODDS_B, _SIGNED_SKILL, _CHANCE, _SCALED, _BY_A, _BY_B, _BY_SKILL, _P_DECISION = range(9)
_P_OUTCOME = _P_DECISION + CLASSES
_TABLE = _P_OUTCOME + CLASSES, blocks.BLOCK + 16
# The most that a case's weight / likelihood may be before single precision's cap on odds matters.
_MOST_SCALED = 1e8


@compiled
def _in_double(shape: Floats) -> Floats:
    return np.empty(_TABLE)


@compiled
def _in_single(shape: Floats) -> Floats:
    return np.empty(_TABLE, np.float32)


@compiled
def _values(
    work: Floats,
    decider: Ints,
    weight: Floats,
    refused: float,
    failed: float,
    shape: Floats,
    table: Floats,
    d_shape: Floats,
) -> None:
    """A block without its derivatives."""
    a, b, value, count = work[A], work[B], work[VALUE], len(weight)
    own_a, odds_b, chance, signed_skill = (
        table[_A],
        table[_ODDS_B],
        table[_CHANCE],
        table[_SIGNED_SKILL],
    )
    for i in range(count):
        signed_skill[i] = refused * shape[np.uint64(_SKILL + decider[i])]
    for i in range(count):
        own_a[i], odds_b[i], chance[i] = a[i], special.odds(table.dtype.type(-failed * b[i])), 0
    _class_probabilities(table, count, failed, shape)
    for i in range(count):
        value[i] = special.log(np.float64(chance[i]))


@compiled
def _block(
    work: Floats,
    decider: Ints,
    weight: Floats,
    refused: float,
    failed: float,
    shape: Floats,
    table: Floats,
    d_shape: Floats,
) -> None:
    _values(work, decider, weight, refused, failed, shape, table, d_shape)
    a, d_a, d_b, d_skill, count = work[A], work[D_A], work[D_B], work[SPARE], len(weight)
    chance, signed_skill, scaled = table[_CHANCE], table[_SIGNED_SKILL], table[_SCALED]
    by_a, by_b, by_skill = table[_BY_A], table[_BY_B], table[_BY_SKILL]
    for i in range(count):
        scaled[i] = weight[i] / chance[i]
    for i in range(count):
        by_a[i] = by_b[i] = by_skill[i] = 0
    _class_gradients(table, count, failed, shape, d_shape)
    for i in range(count):
        d_skill[i] = refused * scaled[i] * (by_skill[i] + a[i] * by_a[i])
    for i in range(count):
        d_a[i], d_b[i] = signed_skill[i] * by_a[i] / chance[i], failed * (by_b[i] / chance[i])
    blocks.add_by_position(d_shape[_SKILL:], decider, d_skill)
    if table.itemsize == 4 and _needs_double(work[B, :count], scaled, failed, shape):
        work[VALUE, 0] = np.nan


@compiled
def _needs_double(b: Floats, scaled: Floats, failed: float, shape: Floats) -> bool:
    beyond = 0
    for i in range(len(b)):
        beyond += (scaled[i] > _MOST_SCALED) | (abs(failed * b[i]) > special.SINGLE_CAP)
    for k in range(CLASSES):
        beyond += abs(shape[_V + k]) > special.SINGLE_CAP
    return beyond > 0


@compiled
def _class_probabilities(table: Floats, count: int, failed: float, shape: Floats) -> None:
    """Fill in the chance of the decision and of the outcome in each class, and their mixture."""
    a, odds_b, chance, signed_skill = (
        table[_A],
        table[_ODDS_B],
        table[_CHANCE],
        table[_SIGNED_SKILL],
    )
    real = table.dtype.type
    one, floor, rest = real(1), real(shape[_FLOOR] * (failed > 0)), real(1 - shape[_FLOOR])
    for k in range(CLASSES):
        p_decision, p_outcome = table[_P_DECISION + k], table[_P_OUTCOME + k]
        u, share = real(shape[_U + k]), real(shape[_W + k])
        if failed:
            shift_b = special.odds(real(-failed * shape[_V + k]))
            for i in range(count):
                p_decision[i] = one / (one + special.odds(-signed_skill[i] * (a[i] + u)))
                p_outcome[i] = one / (one + odds_b[i] * shift_b)
                chance[i] += share * p_decision[i] * (floor + rest * p_outcome[i])
        else:
            for i in range(count):
                p_decision[i] = one / (one + special.odds(-signed_skill[i] * (a[i] + u)))
                chance[i] += share * p_decision[i]


@compiled
def _class_gradients(
    table: Floats, count: int, failed: float, shape: Floats, d_shape: Floats
) -> None:
    by_a, by_b, by_skill = table[_BY_A], table[_BY_B], table[_BY_SKILL]
    signed_skill, scaled, real = table[_SIGNED_SKILL], table[_SCALED], table.dtype.type
    one, is_failure, rest = real(1), real(failed > 0), real(1 - shape[_FLOOR])
    floor = is_failure * real(shape[_FLOOR])
    for k in range(CLASSES):
        p_decision, p_outcome = table[_P_DECISION + k], table[_P_OUTCOME + k]
        u, share = real(shape[_U + k]), real(shape[_W + k])
        d_u = d_v = d_w = d_floor = real(0)
        for i in range(count if failed else 0):
            slope = share * rest * p_decision[i] * p_outcome[i] * (one - p_outcome[i])
            d_floor += scaled[i] * p_decision[i] * (is_failure - p_outcome[i])
            d_v += scaled[i] * slope
            by_b[i] += slope
        for i in range(count):
            both = p_decision[i] * (floor + rest * p_outcome[i]) if failed else p_decision[i]
            slope = share * both * (one - p_decision[i])
            d_u += scaled[i] * signed_skill[i] * slope
            d_w += scaled[i] * both
            by_a[i] += slope
            by_skill[i] += slope * u
        d_shape[_U + k] += d_u
        d_shape[_V + k] += failed * d_v
        d_shape[_W + k] += d_w
        d_shape[_FLOOR] += share * d_floor


@compiled
def quick_total(parameters: tuple[Floats, ...], cases: tuple[Any, ...]) -> tuple[Any, ...]:
    """:func:`total` to about seven digits a case, which is plenty for NUTS."""
    found = blocks.total_over_cases(_in_single, _block, parameters, cases)
    return total(parameters, cases) if np.isnan(found[0]) else found


@compiled
def total(parameters: tuple[Floats, ...], cases: tuple[Any, ...]) -> tuple[Any, ...]:
    """The log-likelihood of all cases, and its gradients."""
    return blocks.total_over_cases(_in_double, _block, parameters, cases)


@compiled
def pointwise(cases: tuple[Floats, Floats, Ints], state: tuple[int, int], shape: Floats) -> Floats:
    """The log-likelihood of one state, for each case."""
    return blocks.each_case(_in_double, _values, cases, state, shape)


@compiled
def failure_if_refused(
    cases: tuple[Floats, Floats, Ints], shape: Floats, lenient: Floats, shift: float
) -> Floats:
    """Each refused case's probability of failing.

    In the classes that would be refused even with the predictor ``lenient``, its log-odds are
    higher by ``shift``.
    """
    a, b, decider = cases
    skills, chances = shape[_SKILL:], np.empty(len(a))
    # With exp(-skill u) by class and decider, no exponential is left in the loop over classes.
    shifts = np.empty((CLASSES, len(skills)))
    for k in range(CLASSES):
        for j in range(len(skills)):
            shifts[k, j] = special.odds(-skills[j] * shape[_U + k])
    odds_a, odds_b, own, refusals, failures = np.empty((5, blocks.BLOCK))
    for start in range(0, len(a), blocks.BLOCK):
        who, lenient_a = (
            decider[start : start + blocks.BLOCK],
            lenient[start : start + blocks.BLOCK],
        )
        for i in range(len(who)):
            odds_a[i] = -skills[np.uint64(who[i])] * a[start + i]
            odds_b[i], refusals[i], failures[i] = -b[start + i], 0.0, 0.0
        for i in range(len(who)):
            odds_a[i], odds_b[i] = special.odds(odds_a[i]), special.odds(odds_b[i])
        for k in range(CLASSES):
            u, share, usual = shape[_U + k], shape[_W + k], special.odds(-shape[_V + k])
            shifted = usual * special.exp(-shift)
            for i in range(len(who)):
                own[i] = shifts[k, np.uint64(who[i])]
            for i in range(len(who)):
                over_b = 1 + odds_b[i] * (shifted if lenient_a[i] + u > 0 else usual)
                both = share / ((1 + odds_a[i] * own[i]) * over_b)
                refusals[i] += both * over_b
                failures[i] += both
        for i in range(len(who)):
            chances[start + i] = failures[i] / refusals[i]
    return shape[_FLOOR] + (1 - shape[_FLOOR]) * chances
