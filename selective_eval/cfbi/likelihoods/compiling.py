"""Compile kernels once for each machine, and keep them where a read-only install can too."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Numba notices a change only in a function's own file, and these kernels call across files.
SOURCE_HASH = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]


def cache_folder() -> Path:
    """Where this version of the kernels is kept once compiled."""
    root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(root)) / "selective-eval" / SOURCE_HASH  # noqa: PTH111


def kernel(function: Callable[..., Any], **more: Any) -> Any:
    """Compile loops. Sums may be reordered, so that they can use vector instructions."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder())
    try:
        return numba.njit(cache=True, **options, **more)(function)
    finally:
        numba.config.CACHE_DIR = usual


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a kernel that Python calls, and whose last digits must be the same in every run.

    Numba copies each kernel into its callers, and runs whichever copy it met first. Copies round
    differently, so a seed would give other draws in the run that compiles than in later ones.
    """
    return kernel(function, pipeline_class=_SelfContainedCompiler)


def scalar(function: Callable[..., Any]) -> Any:
    """Compile a formula that is pasted into loops, with its arithmetic left in order."""
    return numba.njit(forceinline=True, error_model="numpy", fastmath={"contract"})(function)


def template(function: Callable[..., Any]) -> Any:
    """Mark a function that takes other kernels as arguments, and is compiled into its caller."""
    return numba.njit(inline="always")(function)


class _SelfContainedLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        # Only now: optimised as internal functions, the copies corrupt memory.
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN"):
                function.linkage = "internal"


class _SelfContainedCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: None, *rest: Any) -> None:
        own = _SelfContainedLibrary(target.codegen(), "entry point")
        own.enable_object_caching()
        super().__init__(typing, target, own, *rest)
