"""Have the compiled loops ready: from the disk, or else compiled side by side."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from typing import Any

import numba
import numpy as np
from numba.core import event

from selective_eval.cfbi.model import likelihood_module
from selective_eval.cfbi.sampling import tape, whitening
from selective_eval.core import notify
from selective_eval.core.caching import provide_caches
from selective_eval.parallel.context import require_running
from selective_eval.parallel.workers import map_in_threads

_SHARED = "the sampler"
_EVERY_RUN = "in every run, until XDG_CACHE_HOME names a folder that you can write to"
_CHILD = """
import sys
from selective_eval.parallel.local import end_with_parent
end_with_parent(int(sys.argv[1]))
from selective_eval.cfbi.sampling.machine_code import make_ready
make_ready(sys.argv[2])
"""
_LOCK = threading.Lock()
_READY: set[str] = set()


def load_or_compile(
    likelihoods: Iterable[str], cores: int | None = None, progress: bool = False
) -> None:
    """Load these likelihoods and the sampler's own loops, which serve any log and any priors."""
    with _LOCK:
        parts = [part for part in dict.fromkeys([*likelihoods, _SHARED]) if part not in _READY]
        if missing := [part for part in parts if not _loads(part)]:
            when = "this once" if provide_caches() or numba.config.CACHE_DIR else _EVERY_RUN
            notify(f"Compiling for this machine. It takes about half a minute, {when}.", progress)
            map_in_threads(_compile_in_child, missing, cores)
            for part in missing:
                make_ready(part)
        _READY.update(parts)


def make_ready(part: str) -> None:
    """Have numba load or compile each function of a part, for the types that it is called with."""
    vector, table, index = np.zeros(0), np.zeros((0, 0)), np.zeros(0, np.int64)
    numbers, steps = table.astype(np.float32), table.astype(np.uint64)
    calls: dict[Any, tuple[Any, ...]] = {
        tape.forwards: (steps, table, vector, index, vector),
        tape.backwards: (steps, table, index, vector, 0),
        whitening.to_position: (vector, vector, numbers, index, vector),
        whitening.to_whitened: (vector, numbers, index, vector),
    }
    if part != _SHARED:
        module, predictors = likelihood_module(part), (vector, vector, index)
        cases = numbers, table.astype(np.int64), index, vector, table.astype(np.int64)
        calls = {
            module.total: ((vector,) * 5, cases),
            module.pointwise: (predictors, (0, 0), vector),
        }
        if hasattr(module, "quick_total"):
            calls[module.quick_total] = calls[module.total]
        if hasattr(module, "failure_if_refused"):
            calls[module.failure_if_refused] = predictors, vector, vector, 0.0
    for function, arguments in calls.items():
        function.compile(tuple(map(numba.typeof, arguments)))


class _NotOnDiskError(Exception):
    """Numba was about to compile."""


class _RefuseToCompile(event.Listener):
    """Stops numba, in this thread only, when it finds no code on the disk."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, _: Any) -> None:
        if threading.current_thread() is self._thread:
            raise _NotOnDiskError

    def on_end(self, _: Any) -> None:
        pass


def _loads(part: str) -> bool:
    try:
        with event.install_listener("numba:compile", _RefuseToCompile()):
            make_ready(part)
    except _NotOnDiskError:
        return False
    return True


def _compile_in_child(part: str) -> None:
    """Numba compiles on one core of a process, so each part gets a process of its own.

    Every run then loads its code from the disk. The process that compiles would run another copy,
    which rounds differently, and a seed would give other draws in the first run than in later ones.
    """
    same = {"PYTHONPATH": os.pathsep.join(map(str, filter(None, sys.path)))}
    same["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR
    command = [sys.executable, "-P", "-c", _CHILD, str(os.getpid()), part]
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | same)
        try:
            while child.poll() is None:
                require_running()
                time.sleep(0.1)
        finally:
            child.kill()
            child.wait()
        if child.returncode:
            output.seek(0)
            raise RuntimeError(f"Compiling failed:\n{output.read().decode(errors='replace')}")
