"""A model's log-density and gradient as machine code, compiled once for each machine."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import pymc as pm
import pytensor
from numba.core.errors import TypingError
from pymc.pytensorf import rewrite_pregrad

from selective_eval.cfbi.likelihoods.compiling import compiled
from selective_eval.core.arrays import Floats
from selective_eval.parallel.tasks import fingerprint, source_hash

MachineCode = Callable[[Floats, tuple[Any, ...]], tuple[Any, Floats]]

_LOADED: dict[str, MachineCode] = {}
_CHILD = "import pickle, sys; pickle.load(sys.stdin.buffer)()"


def cache_name(structure: str) -> str:
    """The name under which the density of models that differ only in their data is kept."""
    libraries = pm.__version__, pytensor.__version__, numba.__version__
    return f"of_{fingerprint(structure, source_hash('cfbi'), libraries)}"


def load_density(name: str, example: tuple[Any, ...]) -> MachineCode | None:
    """Load a density from the disk, if it is there. ``example`` gives its arguments' types."""
    if name not in _LOADED:
        try:
            _LOADED[name] = _machine_code(name, example, {})
        except TypingError:  # Numba tried to compile it, and found no graph.
            return None
    return _LOADED[name]


def compile_density(name: str, example: tuple[Any, ...], graph: tuple[Any, Any, list[Any]]) -> None:
    """Compile a symbolic log-density, position and data, and leave the code on the disk."""
    logp, position, data = graph
    logp = rewrite_pregrad(logp)
    outputs = [logp, pytensor.grad(logp, position)]
    function = pm.compile([position, *data], outputs, mode="NUMBA", on_unused_input="ignore")
    _machine_code(name, example, {"compiled_graph": function.vm.jit_fn})


def in_child_process(call: Callable[[], None]) -> None:
    """Compile elsewhere, so that every run loads its code from the disk.

    The process that compiles would run another copy of it, which rounds differently, and a seed
    would give other draws in the first run than in later ones.
    """
    same = {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": numba.config.CACHE_DIR}
    command, task = [sys.executable, "-P", "-c", _CHILD], pickle.dumps(call)
    done = subprocess.run(command, input=task, capture_output=True, env=os.environ | same)
    if done.returncode:
        raise RuntimeError(f"Compiling failed:\n{done.stderr.decode(errors='replace')}")


def _template(position: Floats, data: tuple[Any, ...]) -> Any:
    return compiled_graph(position, *data)  # type: ignore[name-defined]  # noqa: F821


def _machine_code(name: str, example: tuple[Any, ...], names: dict[str, Any]) -> MachineCode:
    """Give numba a function of this name, since it files machine code under a function's name.

    No library promises that, so ``test_compiled.py`` guards it. PyTensor's public cache must first
    rewrite the graph, and ``docs/architecture.md`` has what that costs.
    """
    function = FunctionType(_template.__code__, {"__name__": __name__, **names})
    function.__qualname__ = name
    code = compiled(function)
    code.compile(tuple(map(numba.typeof, example)))
    return code
