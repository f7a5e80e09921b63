"""Write output files so that a crash, an interrupt or a full disk never damages an earlier one."""

import json
import math
import os
import re
import tempfile
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from selective_eval.core.messages import InputError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_OR_LONE_SIGN = re.compile(r"\+|-[0-9.,]*([0-9][eE][-+]?[0-9]+)?%?")


def write_bytes(path: str | Path, content: bytes | memoryview) -> Path:
    """Write beside ``path``, flush to disk and rename, so the file is whole or untouched."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Any earlier file there is unchanged. "
            "Free some space or choose another place with --out."
        ) from error
    finally:
        # Tidying up must not hide the reason why the write failed.
        with suppress(OSError):
            partial.unlink()
    return path


def write_text(path: str | Path, text: str) -> Path:
    """Write UTF-8 text atomically."""
    return write_bytes(path, text.encode("utf-8"))


def write_json(path: str | Path, content: Any) -> Path:
    """Write strict JSON atomically."""
    return write_text(path, to_json(content, indent=2) + "\n")


def write_csv(path: str | Path, table: "pd.DataFrame") -> Path:
    """Write a table atomically."""
    return write_text(path, to_csv(table))


def to_csv(table: "pd.DataFrame") -> str:
    """Serialise a table, with text that a spreadsheet will not run as a formula."""
    safe = table.rename(columns=_inert)
    for position, (_, column) in enumerate(safe.items()):
        if column.dtype.kind not in "biufc":
            safe.isetitem(position, column.map(_inert))
    return safe.to_csv(index=False, lineterminator="\n")


def to_json(content: Any, indent: int | None = None) -> str:
    """Serialise to strict JSON: NumPy values become plain ones, and NaN becomes null."""
    return json.dumps(_plain(content), indent=indent, ensure_ascii=False, allow_nan=False)


def prepare_folder(
    folder: str | Path, outputs: Iterable[str], inputs: Iterable[str | Path] = ()
) -> Path:
    """Create ``folder`` and prove, before any slow work, that ``outputs`` can safely go there."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(b"probe")
    except OSError as error:
        raise InputError(
            f"Cannot write to the folder {folder}: {error.strerror}. Choose another with --out."
        ) from error
    sources = [Path(source) for source in inputs if Path(source).exists()]
    for target in (folder / name for name in outputs):
        if target.is_dir():
            raise InputError(f"Cannot write {target}: it is a folder. Choose another --out.")
        if target.exists() and any(target.samefile(source) for source in sources):
            raise InputError(f"Writing {target} would overwrite an input. Choose another --out.")
    return folder


def _inert(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return value if _NEGATIVE_OR_LONE_SIGN.fullmatch(value) else "'" + value
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
