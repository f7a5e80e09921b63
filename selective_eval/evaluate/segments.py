"""One evaluation for each segment of a log."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core.arrays import Bools
from selective_eval.core.messages import InputError, notify
from selective_eval.evaluate.check import log_checks
from selective_eval.evaluate.fit import announce_compiling
from selective_eval.evaluate.plan import make_plan
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.segments_result import Segments
from selective_eval.evaluate.settings import Analysis
from selective_eval.evaluate.study import Study
from selective_eval.loading import load
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.terms import MISSING_LEVEL
from selective_eval.parallel.tasks import Format, Task
from selective_eval.parallel.workers import Workers
from selective_eval.tables.frames import select_columns
from selective_eval.tables.labels import as_categories

MAX_SEGMENTS = 500
_EVALUATION = Format(".nc", Evaluation.save, load)


def evaluate_segments(
    table: pd.DataFrame | DecisionLog,
    *,
    by: str,
    scores: Any = None,
    rules: Any = None,
    higher_is_safer: Sequence[str] = (),
    truth: str | None = None,
    scheduler: str | None = None,
    checkpoints: str | Path | None = None,
    progress: bool = True,
    **options: Any,
) -> Segments:
    """Evaluate the policies in each segment of a log, with a separate fit for each.

    Parameters
    ----------
    by
        The column whose values make the segments. Cases with no value form one too.
    table, scores, rules, higher_is_safer, truth, scheduler, checkpoints, progress, **options
        As for :func:`evaluate`, with its other settings and the roles among the ``options``.

    Returns
    -------
    Segments
        Each segment's :class:`Evaluation`, and the reason for any that could not be evaluated.
    """
    settings = {f.name: options.pop(f.name) for f in fields(Analysis) if f.name in options}
    analysis = Analysis(**{name: value for name, value in settings.items() if value is not None})
    workers = Workers(analysis.sampler.cores, scheduler, checkpoints, progress)
    whole = Study.of(table, options, (scores, rules, higher_is_safer), analysis, truth, progress)
    rows = _rows_of_segments(whole.log, by)
    studies, skipped = _studies(whole, by, rows)
    announce_compiling(analysis.methods, progress)
    tasks = [Task(partial(_run, s), s.fingerprint, format=_EVALUATION) for s in studies.values()]
    evaluations = dict(zip(studies, workers.run(tasks, "Segments"), strict=True))
    for name, evaluation in evaluations.items():
        evaluation.log._rejoin(whole.log._rows[rows[name]])
        notify(f"The sampler did not converge in the segment {name!r}.", not evaluation.converged)
    cases = {name: int(chosen.sum()) for name, chosen in rows.items()}
    return Segments(by, skipped, evaluations, cases, whole.log.ledger)


def _run(study: Study) -> Evaluation:
    return study.run(Workers())


def _rows_of_segments(log: DecisionLog, by: str) -> dict[str, Bools]:
    if not isinstance(by, str):
        raise InputError(f"--by takes the name of one column, not {by!r}.")
    if by in (log.roles.decision, log.roles.outcome):
        raise InputError(f"{by!r} is the decision or the outcome. Give --by another column.")
    labels = as_categories(select_columns(log._rows, (by,))[by])
    names, codes = [*labels.cat.categories, MISSING_LEVEL], labels.cat.codes.to_numpy()
    if len(names) - 1 > MAX_SEGMENTS:
        raise InputError(
            f"Column {by!r} has {len(names) - 1:,} values, and the limit for --by is "
            f"{MAX_SEGMENTS}. Merge them into fewer segments."
        )
    named = np.array(names, dtype=object)[codes]
    return {name: rows for name in names if (rows := named == name).any()}


def _studies(
    whole: Study, by: str, rows: dict[str, Bools]
) -> tuple[dict[str, Study], dict[str, str]]:
    """Find, before any sampling, which segments can be evaluated."""
    studies, skipped = {}, {}
    for name, chosen in rows.items():
        try:
            study = whole.part(chosen, f"{by!r} is {name!r}")
            make_plan(study.log, study.analysis, log_checks(study.log))
            studies[name] = study.with_a_policy()
        except InputError as error:
            skipped[name] = str(error)
    if not studies:
        name, reason = next(iter(skipped.items()))
        raise InputError(f"No segment of {by!r} can be evaluated. In {name!r}: {reason}")
    return studies, skipped
