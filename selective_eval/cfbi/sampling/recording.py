"""Write a PyMC model out as a tape of arithmetic.

It takes what our models and families of priors need, and refuses anything else by name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor.elemwise import Elemwise

from selective_eval.cfbi.model import Tensor
from selective_eval.cfbi.sampling import tape
from selective_eval.cfbi.sampling.flat import FlatModel
from selective_eval.cfbi.sampling.op import PARAMETERS, LogLikelihood
from selective_eval.core import Ints

# These tables go by the names of PyTensor's operations.
_BINARY = {
    **{"Mul": tape.MULTIPLY, "Add": tape.ADD, "Sub": tape.SUBTRACT, "TrueDiv": tape.DIVIDE},
    **{"Maximum": tape.MAXIMUM, "AND": tape.MULTIPLY},
    **{"LT": tape.BELOW, "LE": tape.AT_MOST, "EQ": tape.EQUAL},
}
_UNARY = {
    **{"Sqrt": tape.ROOT, "Exp": tape.EXP, "Log": tape.LOG, "Log1p": tape.LOG1P},
    **{"Sigmoid": tape.SIGMOID, "Softplus": tape.SOFTPLUS, "Tanh": tape.TANH, "Erfc": tape.ERFC},
}
_REDUCING = {"Sum": tape.ADD, "Max": tape.MAXIMUM}
_REARRANGING = ("DimShuffle", "Subtensor", "AdvancedSubtensor", "Join", "MakeVector", "Alloc")
_CONDITIONS = ("LT", "LE", "GT", "GE", "EQ", "AND")


def flattened(model: pm.Model) -> FlatModel:
    """Record a model: its priors, its named variables, and its fused likelihood's parameters."""
    dims = {name: tuple(model.named_vars_to_dims.get(name, ())) for name in model.named_vars}
    coords = {dim: np.array(labels) for dim, labels in model.coords.items()}
    lengths = {rv.name: _length(rv, dims[rv.name], coords) for rv in model.free_RVs}
    size, ends = sum(lengths.values()), np.cumsum(list(lengths.values()))
    places = dict(zip(lengths, np.split(np.arange(size), ends[:-1]), strict=True))
    recorder = Recorder(size)
    terms = [
        one
        for rv in model.free_RVs
        for one in _log_density_terms(recorder, model, rv, places[rv.name])
    ]
    parameters = [recorder.record(one) for one in _fused_likelihood(model).inputs[:PARAMETERS]]
    prior = recorder.record(pt.add(*(term.sum() for term in terms)))
    shown = [v for v in (*model.free_RVs, *model.deterministics) if not v.name.endswith("_raw")]
    reported = {variable.name: recorder.record(variable) for variable in shown}
    return FlatModel(recorder.tape(), prior, parameters, reported, places, dims, coords)


def _unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"The tape cannot record {what}. Write the model without it, or add it to recording.py "
        "and test_tape.py."
    )


def _length(rv: Tensor, dims: Sequence[str], coords: Mapping[str, np.ndarray]) -> int:
    if rv.ndim > 1 or len(dims) != rv.ndim or not _is_real(rv):
        raise _unsupported(
            f"{rv}, which is neither a real number nor a vector with a named dimension"
        )
    return len(coords[dims[0]]) if dims else 1


def _fused_likelihood(model: pm.Model) -> Apply:
    """The sampler adds this one term to the priors, so any other would be lost."""
    terms = [*model.potentials, *model.observed_RVs]
    if len(terms) != 1 or not isinstance(terms[0].owner.op, LogLikelihood):
        raise _unsupported(f"the terms {terms} in place of one fused likelihood")
    return terms[0].owner


def _log_density_terms(
    recorder: "Recorder", model: pm.Model, rv: Tensor, places: Ints
) -> list[Tensor]:
    """Make a free variable a function of its inputs, and give its terms of the log-density.

    ``model.logp()`` has the same terms, but rewrites the graph first, which takes half a second.
    """
    free, transform = model.rvs_to_values[rv], model.rvs_to_transforms[rv]
    recorder.define(free, Cells(places if rv.ndim else places[0]))
    value = transform.backward(free, *rv.owner.inputs) if transform else free
    cells = recorder.record(value)
    if cells.size != places.size:
        raise _unsupported(f"the transform of {rv}, which changes its length")
    recorder.define(rv, Cells(cells))
    log_jacobian = [transform.log_jac_det(free, *rv.owner.inputs)] if transform else []
    return [pm.logp(rv, value, warn_rvs=False), *log_jacobian]


@dataclass(frozen=True, eq=False)
class Cells:
    """An array that varies with the inputs, as the number of the cell that holds each element."""

    numbers: Ints


class Recorder:
    """Follows a graph. What varies becomes steps of the tape, and the rest is worked out at once.

    Parameters
    ----------
    inputs
        How many cells, numbered from 0, are left for the inputs.
    """

    def __init__(self, inputs: int) -> None:
        self._known: dict[Tensor, Any] = {}
        self._size = inputs
        self._cells = [np.zeros(self._size)]
        self._steps: list[np.ndarray] = [np.zeros((0, 7), dtype=np.uint64)]
        self._done: dict[tuple[int, bytes], Ints] = {}
        self._constants: dict[bytes, Ints] = {}

    def define(self, variable: Tensor, value: Cells) -> None:
        """Give a variable its value, so that the graph is followed no further."""
        self._known[variable] = value

    def record(self, variable: Tensor) -> Ints:
        """Add the steps that work out a variable, and give its cells."""
        return self._numbers(self._value(variable))

    def tape(self) -> tape.Tape:
        """All the steps so far."""
        return tape.Tape(np.concatenate(self._cells), np.concatenate(self._steps))

    def _value(self, variable: Tensor) -> Any:
        if variable not in self._known:
            self._known[variable] = self._follow(variable)
        return self._known[variable]

    def _follow(self, variable: Tensor) -> Any:
        if (node := variable.owner) is None:
            is_shared = hasattr(variable, "get_value")
            return variable.get_value(borrow=True) if is_shared else variable.data
        name = _name(node)
        # A scale that is out of range makes the density NaN, which the sampler rejects too.
        if name in ("ViewOp", "CheckParameterValue"):
            return self._value(node.inputs[0])
        if len(node.outputs) > 1:
            raise _unsupported(name)
        inputs = [self._value(one) for one in node.inputs]
        if name == "Shape" or not any(isinstance(one, Cells) for one in inputs):
            return _performed(node, [getattr(one, "numbers", one) for one in inputs])
        # Cells hold real numbers, and other types have other arithmetic: True + True is True.
        if not (variable.dtype == "bool" if name in _CONDITIONS else _is_real(variable)):
            raise _unsupported(f"{name} of type {variable.dtype}")
        if name in _REARRANGING:
            return self._rearranged(node, inputs)
        if name in _REDUCING:
            return self._reduced(_REDUCING[name], inputs[0].numbers, node.op.axis)
        if name == "CumOp":
            return self._cumulative(node.op.mode, inputs[0].numbers)
        return self._elementwise(name, inputs)

    def _rearranged(self, node: Apply, inputs: Sequence[Any]) -> Cells:
        """Moving values about takes no step: the same is done to their cells' numbers."""
        numbers = list(inputs)
        for place, one in enumerate(inputs):
            if _holds_values(node, place):
                numbers[place] = self._numbers(one).astype(float)
            elif isinstance(one, Cells):
                raise _unsupported(f"{_name(node)} with an index that varies")
        return Cells(np.asarray(_performed(node, numbers)).astype(np.int64))

    def _cumulative(self, mode: str, numbers: Ints) -> Cells:
        if mode != "add" or numbers.ndim != 1:
            raise _unsupported("cumsum of a table" if mode == "add" else "cumprod")
        sums = accumulate(map(Cells, numbers), lambda x, y: self._step(tape.ADD, x, y))
        return Cells(np.array([one.numbers for one in sums], dtype=np.int64))

    def _reduced(self, operation: int, numbers: Ints, axes: Sequence[int] | None) -> Cells:
        for axis in sorted(range(numbers.ndim) if axes is None else axes, reverse=True):
            numbers = self._folded(operation, np.moveaxis(numbers, axis, 0))
        return Cells(numbers)

    def _folded(self, operation: int, rows: Ints) -> Ints:
        """Combine the rows in pairs, until one is left."""
        if not len(rows):
            if operation == tape.MAXIMUM:
                raise _unsupported("Max of no values")
            return self._numbers(np.zeros(rows.shape[1:]))
        while half := len(rows) // 2:
            pairs = self._step(operation, Cells(rows[:half]), Cells(rows[-half:]))
            rows = np.concatenate([pairs.numbers, rows[half:-half]])
        return rows[0]

    def _elementwise(self, name: str, inputs: Sequence[Any]) -> Cells:
        first, last = inputs[0], inputs[-1]
        if name in _BINARY:
            return reduce(lambda x, y: self._step(_BINARY[name], x, y), inputs)
        if name in _UNARY:
            return self._step(_UNARY[name], first, first)
        if name in ("GT", "GE"):
            return self._step(tape.BELOW if name == "GT" else tape.AT_MOST, last, first)
        if name == "Pow":
            return self._power(first, last)
        if name == "Sqr":
            return self._power(first, 2)
        if name == "Neg":
            return self._step(tape.MULTIPLY, first, -1.0)
        if name == "Second":
            return Cells(np.broadcast_arrays(*map(self._numbers, inputs))[1])
        if name == "Switch":
            taken = self._step(tape.IF, first, inputs[1]), self._step(tape.UNLESS, first, last)
            return self._step(tape.ADD, *taken)
        raise _unsupported(name)

    def _power(self, base: Any, exponent: Any) -> Cells:
        if _is_constant(exponent, 2) or _is_constant(exponent, 0.5):
            # Exponents that are all alike may still give the result its shape.
            base = Cells(np.broadcast_arrays(base.numbers, exponent)[0])
            return self._step(tape.MULTIPLY if _is_constant(exponent, 2) else tape.ROOT, base, base)
        # exp(exponent * log(base)) would be NaN for a negative base.
        if isinstance(base, Cells) or not np.all(base > 0):
            raise _unsupported("Pow, other than x**2, x**0.5 and a positive constant to a power")
        product = self._step(tape.MULTIPLY, self._step(tape.LOG, base, base), exponent)
        return self._step(tape.EXP, product, product)

    def _step(self, operation: int, x: Any, y: Any) -> Cells:
        """Apply an operation element by element, unless it changes nothing or was done before."""
        neutral = {tape.ADD: 0, tape.SUBTRACT: 0, tape.MULTIPLY: 1, tape.DIVIDE: 1}
        if operation in (tape.ADD, tape.MULTIPLY) and not isinstance(x, Cells):
            x, y = y, x
        operands = np.array(np.broadcast_arrays(self._numbers(x), self._numbers(y)))
        if _is_constant(y, neutral.get(operation)):
            return Cells(operands[0])
        key = operation, operands.tobytes()
        if key not in self._done:
            results = self._done[key] = self._new_cells(np.zeros(operands[0].size))
            self._steps.append(_in_runs(operation, results, *operands.reshape(2, -1)))
        return Cells(self._done[key].reshape(operands.shape[1:]))

    def _numbers(self, value: Any) -> Ints:
        if isinstance(value, Cells):
            return np.asarray(value.numbers)
        constants = np.asarray(value, dtype=float)
        if (key := constants.tobytes()) not in self._constants:
            self._constants[key] = self._new_cells(constants.ravel())
        return self._constants[key].reshape(constants.shape)

    def _new_cells(self, values: np.ndarray) -> Ints:
        self._cells.append(values)
        self._size += len(values)
        return np.arange(self._size - len(values), self._size)


def _in_runs(operation: int, results: Ints, x: Ints, y: Ints) -> Ints:
    """Make one step of each stretch in which both operands stay put, or go on to the next cell."""
    strides = np.diff([x, y], append=-1)
    is_last = np.array(((strides < 0) | (strides > 1)).any(axis=0))
    is_last[1:] |= np.diff(strides).any(axis=0) & ~is_last[:-1]
    ends = np.flatnonzero(is_last) + 1
    starts = np.append(0, ends)[:-1]
    x_stride, y_stride = strides[:, starts].clip(0, 1)
    columns = ends - starts, results[starts], x[starts], x_stride, y[starts], y_stride
    return np.column_stack([np.full(len(starts), operation), *columns]).astype(np.uint64)


def _name(node: Apply) -> str:
    """A sum and a product also have a scalar operation, but must not be taken for it."""
    return type(node.op.scalar_op if isinstance(node.op, Elemwise) else node.op).__name__


def _holds_values(node: Apply, place: int) -> bool:
    """Whether a rearrangement's input is what it moves, and not an index, an axis or a length."""
    if _name(node) == "Join":
        return node.inputs[place].ndim > 0
    return place == 0 or _name(node) == "MakeVector"


def _is_real(variable: Tensor) -> bool:
    return variable.dtype.startswith("float")


def _is_constant(value: Any, number: float | None) -> bool:
    return not isinstance(value, Cells) and bool(np.all(value == number))


def _performed(node: Apply, inputs: Sequence[Any]) -> Any:
    outputs: list[list[Any]] = [[None]]
    if isinstance(node.op, Elemwise) and _is_real(node.outputs[0]):
        # NumPy would take the logarithm of a small integer in half precision.
        inputs = [np.asarray(one, dtype=float) for one in inputs]
    with np.errstate(all="ignore"):
        node.op.perform(node, inputs, outputs)
    return outputs[0][0]
