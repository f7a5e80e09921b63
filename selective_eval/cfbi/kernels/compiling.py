"""Compile kernels once for each machine, and keep them where a read-only install can too."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Numba notices a change only in a function's own file, and these kernels call across files.
SOURCE_HASH = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]


def cache_folder() -> Path:
    """Where this version of the kernels is kept once compiled."""
    root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(root)) / "selective-eval" / SOURCE_HASH  # noqa: PTH111


def kernel(function: Callable[..., Any]) -> Any:
    """Compile loops. Sums may be reordered, so that they can use vector instructions."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder())
    try:
        return numba.njit(cache=True, **options)(function)
    finally:
        numba.config.CACHE_DIR = usual


def scalar(function: Callable[..., Any]) -> Any:
    """Compile a formula that is pasted into loops, with its arithmetic left in order."""
    return numba.njit(forceinline=True, error_model="numpy", fastmath={"contract"})(function)


def template(function: Callable[..., Any]) -> Any:
    """Mark a function that takes other kernels as arguments, and is compiled into its caller."""
    return numba.njit(inline="always")(function)
