"""A model's log-density and gradient as machine code, compiled once for each machine."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import pymc as pm
import pytensor
from numba.core.errors import TypingError
from pymc.pytensorf import rewrite_pregrad

from selective_eval.cfbi.likelihoods.compiling import entry_point
from selective_eval.core.arrays import Floats
from selective_eval.parallel.tasks import fingerprint, source_hash

Compiled = Callable[[Floats, tuple[Any, ...]], tuple[Any, Floats]]

_LOADED: dict[str, Compiled] = {}


def compiled_density(
    structure: str, example: tuple[Floats, tuple[Any, ...]], graph: Callable[[], tuple[Any, ...]]
) -> Compiled:
    """Load a density from the disk, or compile it.

    PyTensor caches machine code too, but must rewrite a graph for seconds to find out which.

    Parameters
    ----------
    structure
        Equal for models that differ only in their data.
    example
        A position and the data, for their types.
    graph
        Gives the symbolic log-density, position and data. It is called only when compiling.
    """
    if structure not in _LOADED:
        types = tuple(map(numba.typeof, example))
        try:
            _LOADED[structure] = _machine_code(structure, types, {})
        except TypingError:  # It is not on the disk, and cannot be compiled without the graph.
            names = {"compiled_graph": _with_gradient(*graph())}
            _LOADED[structure] = _machine_code(structure, types, names)
    return _LOADED[structure]


def _template(position: Floats, data: tuple[Any, ...]) -> Any:
    return compiled_graph(position, *data)  # type: ignore[name-defined]  # noqa: F821


def _machine_code(structure: str, types: tuple[Any, ...], names: dict[str, Any]) -> Compiled:
    """Numba files machine code under a function's name, so each structure gets its own."""
    libraries = pm.__version__, pytensor.__version__, numba.__version__
    settings = pytensor.config.floatX, pytensor.config.numba__fastmath
    function = FunctionType(_template.__code__, {"__name__": __name__, **names})
    function.__qualname__ = f"of_{fingerprint(structure, source_hash('cfbi'), libraries, settings)}"
    compiled = entry_point(function)
    compiled.compile(types)
    return compiled


def _with_gradient(logp: Any, position: Any, data: list[Any]) -> Any:
    logp = rewrite_pregrad(logp)
    outputs = [logp, pytensor.grad(logp, position)]
    return pm.compile([position, *data], outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn
