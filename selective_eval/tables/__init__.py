"""Read the files that analysts have into DataFrames. Nothing here knows about decisions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from selective_eval.tables.options import ReadOptions

if TYPE_CHECKING:
    from selective_eval.tables.read import read_table
    from selective_eval.tables.stack import read_stacked

__all__ = ["ReadOptions", "read_stacked", "read_table"]

# The readers import pandas, which `--help` should not wait for.
_LAZY_MODULES = {"read_table": "read", "read_stacked": "stack"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
