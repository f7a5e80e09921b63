"""Open the saved result of either workflow, and work from it with files."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.core import InputError, as_tuple, notify
from selective_eval.core.folder import publishing
from selective_eval.core.options import flag
from selective_eval.core.outputs import prepare_folder
from selective_eval.core.storage import read_saved
from selective_eval.evaluate.monitor import Monitoring, banded_score
from selective_eval.evaluate.outputs import (
    READABLE,
    SAVED,
    recommendation_of,
    with_a_key,
    write_readable,
)
from selective_eval.evaluate.recommendation import columns_read
from selective_eval.evaluate.recommending import advice_of
from selective_eval.evaluate.result import Evaluation, assessment_of
from selective_eval.evaluate.saved import assessment_from_saved
from selective_eval.evaluate.settings import Predicting
from selective_eval.evaluate.stakes import stake_columns
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.later import decision_column, outcome_columns
from selective_eval.log.new_cases import described_columns, label_columns, strategy_columns
from selective_eval.log.roles import FILE_OF_ORIGIN
from selective_eval.ope import result as ope_result
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.read import read_table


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
    result = _with_changes(load(path), changes)
    is_evaluation = isinstance(result, Evaluation)
    outputs = READABLE if is_evaluation else ope_result.READABLE
    with publishing(prepare_folder(folder, outputs, [path]), outputs, saved=path) as stage:
        if is_evaluation:
            write_readable(assessment_of(result), stage)
        else:
            ope_result.write_readable(result, stage)


def recommend_again(path: Path, folder: Path | None, changes: dict[str, Any]) -> Any:
    """Recommend from a saved result. A ``folder`` gets a copy that holds the recommendation."""
    result = _with_changes(load(path), changes)
    advised = result.recommend()
    if folder:
        saved = SAVED if isinstance(result, Evaluation) else ope_result.SAVED
        result.write(prepare_folder(folder, [saved], [path]))
    return advised


def _with_changes(result: Any, changes: dict[str, Any]) -> Any:
    if changes and not isinstance(result, Evaluation):
        raise InputError(f"{flag(next(iter(changes)))} applies only to the result of evaluate.")
    return result.with_settings(**changes) if changes else result


def predict_file(saved: Path, file: Path, read: ReadOptions, chosen: Predicting) -> pd.DataFrame:
    """Predict the cases in a file from a saved evaluation, and print any warning as a notice."""
    result = _evaluation(saved)
    found, key = assessment_of(result), chosen.id or result.log.roles.id
    log = found.fitted.assuming(chosen.method, chosen.rho).log
    table = _new_cases(log, file, read, as_tuple(key), recommendation_of(found).columns, key)
    with _warnings_as_notices():
        return with_a_key(result.predict(table, **vars(chosen)), key)


def plan_trial_file(
    saved: Path, file: Path, read: ReadOptions, size: dict[str, Any]
) -> pd.DataFrame:
    """Plan a trial among the applicants in a file."""
    result = _evaluation(saved)
    found, log = assessment_of(result), result.log
    needed = columns_read(found.fitted.study, advice_of(found).contender.columns)
    optional = [*as_tuple(log.roles.id), decision_column(log)]
    table = _new_cases(log, file, read, [*needed, *stake_columns(found)], optional, log.roles.id)
    with _warnings_as_notices():
        plan = result.plan_trial(table, **size)
    return with_a_key(plan, log.roles.id if log.roles.id in plan else None)


def monitor_file(
    saved: Path, file: Path, refused: Path | None, read: ReadOptions, as_of: str | None
) -> Monitoring:
    """Check the later cases in a file, and in any other of the ``refused``."""
    result = _evaluation(saved)
    found, log = assessment_of(result), result.log
    names = [*advice_of(found).strategy.columns, str(banded_score(found).name)]
    needed = [
        *outcome_columns(log),
        *columns_read(found.fitted.study, names),
        *stake_columns(found),
    ]
    optional = list(filter(None, [log.roles.id, log.roles.period, log.roles.trial]))
    table = _new_cases(log, file, read, needed, optional, log.roles.id)
    if refused and log.roles.decision != FILE_OF_ORIGIN:
        raise InputError(f"The log has its decisions in {log.roles.decision!r}. Give one file.")
    if refused:
        before = [name for name in needed if name not in outcome_columns(log)]
        others = _new_cases(
            log, refused, read, [*before, *as_tuple(log.roles.weight)], optional, log.roles.id
        )
        parts = {"accepted": table, "refused": others}
        table = pd.concat(
            [own.assign(**{FILE_OF_ORIGIN: label}) for label, own in parts.items()],
            ignore_index=True,
        )
    return result.monitor(table, as_of=as_of)


def _evaluation(saved: Path) -> Evaluation:
    if not isinstance(result := load(saved), Evaluation):
        raise InputError(f"{saved} is the result of ope. Give the evaluation.nc of evaluate.")
    return result


def _new_cases(
    log: DecisionLog,
    file: Path,
    read: ReadOptions,
    needed: Sequence[str],
    optional: list[str],
    key: str | None,
) -> pd.DataFrame:
    """Read the columns that the models need, and some further ones."""
    columns = list(dict.fromkeys([*needed, *described_columns(log), *strategy_columns(log)]))
    labels = (*as_tuple(key), decision_column(log), log.roles.outcome)
    table = _read_like(log, file, read, columns, optional, labels)
    for notice in table.attrs["notices"]:
        notify(notice)
    return table


@contextmanager
def _warnings_as_notices() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        notify(f"Warning: {warning.message}")


def _read_like(
    log: DecisionLog,
    file: Path,
    flags: ReadOptions,
    columns: list[str],
    optional: list[str],
    ids: tuple[str, ...],
) -> pd.DataFrame:
    """Read a file with the options of the log's own, under any that were given now."""
    own = ReadOptions.from_dict(log.ledger.read_options).restricted_to([*columns, *optional])
    optional = [name for name in optional if name not in columns]
    text = [name for name in (*ids, *label_columns(log)) if name in (*columns, *optional)]
    # The new file need not be laid out as the log was, so first see what it shows by itself.
    plain = replace(own, sheet=None, delimiter=None, header_row=None, names=())
    read = partial(read_table, file, columns=columns, optional_columns=optional, text_columns=text)
    try:
        return read(plain.overridden_by(flags))
    except InputError:
        if own == plain or flags.names or flags.header_row:
            raise
    return read(own.overridden_by(flags))
