"""Open the saved result of either workflow."""

from pathlib import Path
from typing import Any

from selective_eval.core import InputError
from selective_eval.core.options import flag
from selective_eval.core.outputs import prepare_folder
from selective_eval.core.storage import read_saved
from selective_eval.evaluate.outputs import IMPUTED, READABLE, write_readable
from selective_eval.evaluate.result import Evaluation, assessment_of
from selective_eval.evaluate.saved import assessment_from_saved
from selective_eval.ope import result as ope_result


def load(path: str | Path) -> Any:
    """Open a saved result. Nothing in the file is run, and PyMC is not needed.

    Parameters
    ----------
    path
        The ``.nc`` file that :func:`evaluate` or :func:`ope` wrote, under any supported Python.

    Returns
    -------
    Evaluation or OpeResult

    Examples
    --------
    >>> import selective_eval as se
    >>> se.load(se.demo(progress=False).save("evaluation.nc")).policies
    ('score',)
    """
    saved = read_saved(path)
    try:
        if saved.kind == ope_result.KIND:
            return ope_result.OpeResult.from_saved(saved)
        return Evaluation(assessment_from_saved(saved))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a whole result ({error}). Copy it again, or repeat the run."
        ) from error


def report_again(path: Path, folder: Path, changes: dict[str, Any]) -> None:
    """Write a saved result's report and tables, and leave the saved file alone."""
    result = load(path)
    if changes and not isinstance(result, Evaluation):
        raise InputError(f"{flag(next(iter(changes)))} applies only to the result of evaluate.")
    result = result.with_settings(**changes) if changes else result
    prepare_folder(folder, {*READABLE, IMPUTED, *ope_result.READABLE}, [path])
    if isinstance(result, Evaluation):
        write_readable(assessment_of(result), folder)
    else:
        ope_result.write_readable(result, folder)
