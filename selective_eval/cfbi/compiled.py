"""A PyMC model's log-density as a fast function of one flat vector."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import clone_replace, vectorize_graph
from pytensor.graph.traversal import graph_inputs

from selective_eval.arrays import Floats, Ints

_COMPILED: dict[Hashable, "_Functions"] = {}


@dataclass(frozen=True)
class _Functions:
    """Compiled once for a model's structure. Each takes a position, then the named data."""

    density: Callable[..., Any]
    values: Callable[..., Any]
    data_names: tuple[str, ...]


class FlatModel:
    """A model over the unconstrained values of its free variables, laid end to end.

    Parameters
    ----------
    model
        Its free variables must be scalars or have one named dimension.
    structure
        Equal for models that differ only in their data, which then share one compilation.
    """

    def __init__(self, model: pm.Model, structure: Hashable) -> None:
        if structure not in _COMPILED:
            _COMPILED[structure] = _compile(model)
        self._model, self._functions = model, _COMPILED[structure]
        shared = _shared_by_name(model)
        self._data = tuple(
            np.require(shared[name].get_value(borrow=True), requirements=["C", "W"])
            for name in self._functions.data_names
        )
        self.places: dict[str, Ints] = {}
        self.size = 0
        for rv in model.free_RVs:
            length = len(model.coords[self.dims(rv.name)[0]]) if rv.ndim else 1
            self.places[rv.name] = np.arange(self.size, self.size + length)
            self.size += length

    def dims(self, name: str) -> tuple[str, ...]:
        """The named dimensions of a variable."""
        return tuple(self._model.named_vars_to_dims.get(name, ()))

    def density(self, position: Floats) -> tuple[float, Floats]:
        """The log-density and its gradient. Other threads run meanwhile."""
        value, gradient = self._functions.density(position, *self._data)
        return float(value), gradient

    def unconstrained(self, name: str, value: float) -> float:
        """The coordinate at which a scalar variable has the given value."""
        rv = self._model[name]
        forward = self._model.rvs_to_transforms[rv].forward(pt.as_tensor(value), *rv.owner.inputs)
        return float(forward.eval(mode="FAST_COMPILE"))

    def dataset(self, positions: Floats) -> xr.Dataset:
        """Turn positions of shape (chains, draws, size) into named variables."""
        chains, draws, _ = positions.shape
        with np.errstate(over="ignore"):
            values = self._functions.values(positions.reshape(-1, self.size), *self._data)
        variables = {}
        for variable, value in zip(_reported(self._model), values, strict=True):
            dims = ("chain", "draw", *self.dims(variable.name))
            if value.size:  # not the slopes of a log with no features
                variables[variable.name] = dims, value.reshape(chains, draws, *value.shape[1:])
        used = {dim for dims, _ in variables.values() for dim in dims[2:]}
        coords = {dim: np.array(self._model.coords[dim]) for dim in sorted(used)}
        return xr.Dataset(variables, {"chain": range(chains), "draw": range(draws), **coords})


def _reported(model: pm.Model) -> list[Any]:
    return [v for v in (*model.free_RVs, *model.deterministics) if not v.name.endswith("_raw")]


def _shared_by_name(model: pm.Model) -> dict[str, Any]:
    return {**model.dim_lengths, **{data.name: data for data in model.data_vars}}


def _compile(model: pm.Model) -> _Functions:
    position, start = pt.dvector("position"), 0
    replacements = {}
    for rv in model.free_RVs:
        length = model.dim_lengths[model.named_vars_to_dims[rv.name][0]] if rv.ndim else 1
        part = position[start : start + length] if rv.ndim else position[start]
        replacements[model.rvs_to_values[rv]], start = part, start + length
    outputs = [model.logp(), *model.replace_rvs_by_values(_reported(model))]
    outputs = clone_replace(outputs, replacements)
    used = set(graph_inputs(outputs))
    shared = {name: data for name, data in _shared_by_name(model).items() if data in used}
    inputs = {data: data.type(name) for name, data in shared.items()}
    logp, *values = clone_replace(outputs, inputs)
    positions = pt.dmatrix("positions")
    stacked = vectorize_graph(values, {position: positions})
    return _Functions(
        _compile_density(logp, position, list(inputs.values())),
        # These run once, on all draws together, so plain NumPy is quicker than compiling.
        pytensor.function(
            [positions, *inputs.values()],
            stacked,
            mode=pytensor.compile.Mode(linker="py", optimizer=None),
            on_unused_input="ignore",
        ),
        tuple(shared),
    )


def _compile_density(logp: Any, position: Any, data: list[Any]) -> Callable[..., Any]:
    logp = rewrite_pregrad(logp)
    outputs = [logp, pytensor.grad(logp, position)]
    function = pm.compile([position, *data], outputs, mode="NUMBA", on_unused_input="ignore")
    compiled = function.vm.jit_fn
    # Numba compiles on the first call. Releasing the interpreter's lock lets chains overlap.
    compiled.targetoptions["nogil"] = True
    return compiled
