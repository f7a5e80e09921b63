"""Open any saved result."""

from pathlib import Path
from typing import Any

from selective_eval.core.messages import InputError
from selective_eval.core.storage import read_saved


def load(path: str | Path) -> Any:
    """Open a saved result. Nothing in the file is run, and PyMC is not needed.

    Parameters
    ----------
    path
        The ``.nc`` file that :func:`evaluate` or :func:`ope` wrote, under any supported Python.

    Returns
    -------
    Evaluation or OpeResult
    """
    saved = read_saved(path)
    try:
        if saved.kind == "ope":
            from selective_eval.ope.result import OpeResult

            return OpeResult.from_saved(saved)
        from selective_eval.evaluate.saved import evaluation_from_saved

        return evaluation_from_saved(saved)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a whole result ({error}). Copy it again, or repeat the run."
        ) from error
