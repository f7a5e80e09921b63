"""Run a list of arithmetic steps, and go back through it for the gradient.

A model's priors and transforms are a few hundred such steps. Compiling them would take a minute
for each set of priors, whereas these two loops are compiled once and serve every model.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from selective_eval.cfbi.likelihoods.compiling import compiled, scalar
from selective_eval.core import Floats, Ints

MULTIPLY, ADD, SUBTRACT, DIVIDE, MAXIMUM, BELOW, AT_MOST, EQUAL, IF, UNLESS = range(10)
# These ignore their second operand.
ROOT, EXP, LOG, LOG1P, SIGMOID, SOFTPLUS, TANH, ERFC = range(10, 18)
# The columns of a step. Each operand's first cell is followed by its stride, which is 0 or 1.
OPERATION, LENGTH, RESULT, X, _, Y, _ = range(7)


class Tape(NamedTuple):
    """Arithmetic on a row of numbered cells, of which the first hold the inputs.

    Attributes
    ----------
    cells
        The row, with its constants filled in.
    steps
        Each applies one operation along a run of cells, with the columns that are named above.
    """

    cells: Floats
    steps: Ints

    def workspace(self) -> tuple[Ints, Floats]:
        """One thread's own steps, and its rows for the cells' values and their derivatives."""
        # A cluster sends arrays read-only, for which numba would compile afresh.
        return self.steps.copy(), np.vstack([self.cells, np.zeros_like(self.cells)])

    def values(self, inputs: Floats, wanted: Sequence[Ints]) -> list[Floats]:
        """A table for each set of wanted cells, with a row for each row of inputs."""
        (steps, work), cells = self.workspace(), np.hstack(wanted)
        found = np.empty((len(inputs), len(cells)))
        for row, one in enumerate(inputs):
            forwards(steps, work, np.array(one), cells, found[row])
        ends = np.cumsum([one.size for one in wanted])[:-1]
        return [table.copy() for table in np.hsplit(found, ends)]


@scalar
def _result(operation: int, x: float, y: float) -> float:
    if operation == MULTIPLY:
        return x * y
    if operation == ADD:
        return x + y
    if operation == SUBTRACT:
        return x - y
    if operation == DIVIDE:
        return x / y
    if operation == ROOT:
        return math.sqrt(x)
    if operation == EXP:
        return math.exp(x)
    if operation == LOG:
        return math.log(x)
    if operation == LOG1P:
        return math.log1p(x)
    if operation == SIGMOID:
        return 1 / (1 + math.exp(-x))
    if operation == SOFTPLUS:
        return max(x, 0.0) + math.log1p(math.exp(-abs(x)))
    if operation == TANH:
        return math.tanh(x)
    if operation == ERFC:
        return math.erfc(x)
    if operation == MAXIMUM:
        # Unlike max, this passes on a NaN from either side.
        return x if x >= y or math.isnan(x) else y
    if operation >= IF:
        return y if (x != 0) == (operation == IF) else 0.0
    return 1.0 * (x < y if operation == BELOW else x <= y if operation == AT_MOST else x == y)


@scalar
def _derivative(operation: int, operand: int, x: float, y: float, result: float) -> float:
    if operation == MULTIPLY:
        return y if operand == X else x
    if operation == ADD:
        return 1.0
    if operation == SUBTRACT:
        return 1.0 if operand == X else -1.0
    if operation == DIVIDE:
        return (1.0 if operand == X else -result) / y
    if operation == ROOT:
        return 0.5 / result
    if operation == EXP:
        return result
    if operation == LOG:
        return 1 / x
    if operation == LOG1P:
        return 1 / (1 + x)
    if operation == SIGMOID:
        return result * (1 - result)
    if operation == SOFTPLUS:
        return 1 / (1 + math.exp(-x))
    if operation == TANH:
        return 1 - result * result
    if operation == ERFC:
        return -2 / math.sqrt(math.pi) * math.exp(-x * x)
    if operation == MAXIMUM:
        return 1.0 * ((x >= y) == (operand == X))
    return 1.0 * (operation >= IF and operand == Y and (x != 0) == (operation == IF))


@scalar
def _take_step(operation: int, steps: Ints, n: int, work: Floats) -> None:
    result, x, x_stride = steps[n, RESULT], steps[n, X], steps[n, X + 1]
    y, y_stride = steps[n, Y], steps[n, Y + 1]
    for i in range(steps[n, LENGTH]):
        operands = work[0, x + i * x_stride], work[0, y + i * y_stride]
        work[0, result + i] = _result(operation, *operands)


@scalar
def _pass_back(operation: int, operand: int, steps: Ints, n: int, work: Floats) -> None:
    result, x, x_stride = steps[n, RESULT], steps[n, X], steps[n, X + 1]
    y, y_stride = steps[n, Y], steps[n, Y + 1]
    first, stride, gathered = steps[n, operand], steps[n, operand + 1], 0.0
    for i in range(steps[n, LENGTH]):
        values = work[0, x + i * x_stride], work[0, y + i * y_stride], work[0, result + i]
        slope = work[1, result + i]
        # A branch that was not taken may hold infinities, and must add nothing.
        contribution = slope * _derivative(operation, operand, *values) if slope != 0 else 0.0
        if stride:
            work[1, first + i] += contribution
        else:
            gathered += contribution
    work[1, first] += gathered


@compiled
def forwards(steps: Ints, work: Floats, inputs: Floats, wanted: Ints, found: Floats) -> None:
    """Work out every cell, and copy the wanted ones into ``found``."""
    for cell in range(len(inputs)):
        work[0, cell] = inputs[cell]
    for n in range(len(steps)):
        # Named outright, the commonest operations get loops of their own, with no test inside.
        if steps[n, OPERATION] == MULTIPLY:
            _take_step(int(MULTIPLY), steps, n, work)
        elif steps[n, OPERATION] == ADD:
            _take_step(int(ADD), steps, n, work)
        elif steps[n, OPERATION] == SUBTRACT:
            _take_step(int(SUBTRACT), steps, n, work)
        else:
            _take_step(np.int64(steps[n, OPERATION]), steps, n, work)
    for k in range(len(wanted)):
        found[k] = work[0, wanted[k]]


@compiled
def backwards(steps: Ints, work: Floats, wanted: Ints, slopes: Floats, inputs: int) -> Floats:
    """After :func:`forwards`, the inputs' gradient of anything with these slopes on ``wanted``."""
    for cell in range(work.shape[1]):
        work[1, cell] = 0.0
    for k in range(len(wanted)):
        work[1, wanted[k]] += slopes[k]
    for n in range(len(steps) - 1, -1, -1):
        operation = np.int64(steps[n, OPERATION])
        for operand in range(X, (Y if operation < ROOT else X) + 1, Y - X):
            if operation == MULTIPLY:
                _pass_back(int(MULTIPLY), operand, steps, n, work)
            elif operation == ADD:
                _pass_back(int(ADD), operand, steps, n, work)
            elif operation == SUBTRACT:
                _pass_back(int(SUBTRACT), operand, steps, n, work)
            else:
                _pass_back(operation, operand, steps, n, work)
    return work[1, :inputs].copy()
