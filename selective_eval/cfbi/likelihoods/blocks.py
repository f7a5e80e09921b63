"""Walk through the cases in blocks that fit the processor's cache, for any likelihood.

A likelihood is two functions. ``prepare(shape)`` makes the table that blocks share. ``block(...)``
reads rows ``A`` and ``B`` of a scratch table, and fills rows ``VALUE``, ``D_A`` and ``D_B`` with
each case's log-likelihood and its derivatives. It adds the weighted derivatives of the shape.
"""

from typing import Any

import numpy as np

from selective_eval.cfbi.likelihoods.compiling import compiled, template
from selective_eval.core import Floats, Ints

BLOCK = 256
A, B, VALUE, D_A, D_B, SPARE = range(6)
_ROWS = SPARE + 5
# Rows a power of two apart would compete for the same cache lines.
_ROW_LENGTH = BLOCK + 8


@template
def total_over_cases(
    prepare: Any, block: Any, parameters: tuple[Floats, ...], cases: tuple[Any, ...]
) -> tuple[float, Floats, Floats, Floats, Floats, Floats]:
    """Sum the weighted log-likelihood, and its gradient for each of the five parameters."""
    refusal_intercept, refusal_slope, failure_intercept, failure_slope, shape = parameters
    numbers, levels, decider, weights, runs = cases
    d_refusal_intercept = np.zeros(len(refusal_intercept))
    d_refusal_slope = np.zeros(len(refusal_slope))
    d_failure_intercept = np.zeros(1)
    d_failure_slope = np.zeros(len(failure_slope))
    d_shape = np.zeros(len(shape))
    rule, work, total = prepare(shape), np.zeros((_ROWS, _ROW_LENGTH)), 0.0
    for run in range(len(runs)):
        refused, failed = float(runs[run, 2]), float(runs[run, 3])
        for start in range(runs[run, 0], runs[run, 1], BLOCK):
            stop = min(start + BLOCK, runs[run, 1])
            who, weight = decider[start:stop], weights[start:stop]
            for i in range(len(who)):
                work[A, i] = refusal_intercept[np.uint64(who[i])]
                work[B, i] = failure_intercept[0]
            _add_terms(work[A], refusal_slope, numbers, levels, start, stop)
            if failed:
                _add_terms(work[B], failure_slope, numbers, levels, start, stop)
            block(work, who, weight, refused, failed, shape, rule, d_shape)
            total += _apply_weights(work[VALUE], weight)
            _apply_weights(work[D_A], weight)
            add_by_position(d_refusal_intercept, who, work[D_A])
            _add_gradients(d_refusal_slope, work[D_A], numbers, levels, start, stop)
            if failed:
                d_failure_intercept[0] += _apply_weights(work[D_B], weight)
                _add_gradients(d_failure_slope, work[D_B], numbers, levels, start, stop)
    return (
        total,
        d_refusal_intercept,
        d_refusal_slope,
        d_failure_intercept,
        d_failure_slope,
        d_shape,
    )


@template
def each_case(
    prepare: Any, block: Any, cases: tuple[Floats, Floats, Ints], state: Any, shape: Floats
) -> Floats:
    """Give the log-likelihood of one state at each pair of linear predictors."""
    a, b, decider = cases
    rule, work = prepare(shape), np.zeros((_ROWS, _ROW_LENGTH))
    values, ones, unused = np.empty(len(a)), np.ones(BLOCK), np.zeros(len(shape))
    for start in range(0, len(a), BLOCK):
        who = decider[start : start + BLOCK]
        for i in range(len(who)):
            work[A, i], work[B, i] = a[start + i], b[start + i]
        block(work, who, ones[: len(who)], float(state[0]), float(state[1]), shape, rule, unused)
        for i in range(len(who)):
            values[start + i] = work[VALUE, i]
    return values


@template
def _four_terms(numbers: Floats, first: int, start: int, stop: int) -> tuple[Floats, ...]:
    return (
        numbers[first, start:stop],
        numbers[first + 1, start:stop],
        numbers[first + 2, start:stop],
        numbers[first + 3, start:stop],
    )


@compiled
def _add_terms(
    predictor: Floats, slopes: Floats, numbers: Floats, levels: Ints, start: int, stop: int
) -> None:
    # Four terms in each pass keep several streams from memory going at once.
    in_fours = len(numbers) // 4 * 4
    for t in range(0, in_fours, 4):
        w, x, y, z = _four_terms(numbers, t, start, stop)
        sw, sx, sy, sz = slopes[t], slopes[t + 1], slopes[t + 2], slopes[t + 3]
        for i in range(len(w)):
            predictor[i] += sw * w[i] + sx * x[i] + sy * y[i] + sz * z[i]
    for term in range(in_fours, len(numbers)):
        values, slope = numbers[term, start:stop], slopes[term]
        for i in range(len(values)):
            predictor[i] += slope * values[i]
    for column in range(len(levels)):
        positions = levels[column, start:stop]
        for i in range(len(positions)):
            predictor[i] += slopes[np.uint64(positions[i])]


@compiled
def _add_gradients(
    gradients: Floats, by_case: Floats, numbers: Floats, levels: Ints, start: int, stop: int
) -> None:
    in_fours = len(numbers) // 4 * 4
    for t in range(0, in_fours, 4):
        w, x, y, z = _four_terms(numbers, t, start, stop)
        dw = dx = dy = dz = 0.0
        for i in range(len(w)):
            d_case = by_case[i]
            dw, dx, dy, dz = (
                dw + d_case * w[i],
                dx + d_case * x[i],
                dy + d_case * y[i],
                dz + d_case * z[i],
            )
        for k, total in enumerate((dw, dx, dy, dz)):
            gradients[t + k] += total
    for term in range(in_fours, len(numbers)):
        values, total = numbers[term, start:stop], 0.0
        for i in range(len(values)):
            total += by_case[i] * values[i]
        gradients[term] += total
    # Case by case, neighbouring writes go to different columns and need not wait for each other.
    for i in range(stop - start if len(levels) else 0):
        d_case, case = by_case[i], np.uint64(start + i)
        for column in range(len(levels)):
            gradients[np.uint64(levels[column, case])] += d_case


@compiled
def add_by_position(totals: Floats, positions: Ints, values: Floats) -> None:
    # Cases are sorted, so neighbours often share a position, and one write serves them all.
    position, running = positions[0], 0.0
    for i in range(len(positions)):
        if positions[i] != position:
            totals[np.uint64(position)] += running
            position, running = positions[i], 0.0
        running += values[i]
    totals[position] += running


@compiled
def _apply_weights(values: Floats, weights: Floats) -> float:
    """Multiply by the weights in place, and return the sum."""
    total = 0.0
    for i in range(len(weights)):
        values[i] *= weights[i]
        total += values[i]
    return total
