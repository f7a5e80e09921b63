"""The overview of a log's segments, as a page and as text."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from selective_eval.core.records import failed_names
from selective_eval.evaluate.result import Evaluation
from selective_eval.report.page import render
from selective_eval.report.reading import deciders_failures
from selective_eval.report.words import FEWEST_ROWS_SHOWN, NOTHING, Words, per_thousand

if TYPE_CHECKING:
    from selective_eval.evaluate.segments_result import Segments

_MANY_VERDICTS = "Each segment is judged alone, so among many, a few verdicts may be due to chance."


def segments_page(segments: "Segments") -> str:
    """One row for each segment and policy, which links to that segment's report."""
    named = {n: r for n, r in segments.skipped.items() if segments._cases[n] >= FEWEST_ROWS_SHOWN}
    return render(
        "segments.html",
        by=segments.by,
        explanation=_explanation(segments),
        table=_overview(segments),
        folders=segments._folders,
        unconverged=[name for name, evaluation in segments.items() if not evaluation.converged],
        skipped=named,
        tiny=len(segments.skipped) - len(named),
        fewest=FEWEST_ROWS_SHOWN,
        notices=segments._ledger.notices,
    )


def segments_text(segments: "Segments") -> str:
    """The same overview, for a terminal or a notebook."""
    skipped = [f"Not evaluated: {name!r}. {reason}" for name, reason in segments.skipped.items()]
    table = _overview(segments).to_string(index=False)
    return "\n".join([*_explanation(segments), "", table, *([""] if skipped else []), *skipped])


def _explanation(segments: "Segments") -> list[str]:
    words = Words.of(next(iter(segments.values())))
    return [
        f"{words.count}, at the deciders' volume, with the model's {words.range}. {words.better}",
        _MANY_VERDICTS,
    ]


def _overview(segments: "Segments") -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Segment": name,
            "Policy": policy,
            "Verdict": verdict.finding.replace("-", " "),
            "Failed checks": ", ".join(failed_names(evaluation.checks)) or "none",
            "Cases": f"{len(evaluation.log):,}",
            "As decided": _worded(evaluation, deciders_failures(evaluation)),
            "With the policy": _worded(evaluation, verdict.failure_rate),
        }
        for name, evaluation in segments.items()
        for policy, verdict in evaluation.verdicts.items()
    )


def _worded(evaluation: Evaluation, failure_rates: tuple[float, ...] | None) -> str:
    if failure_rates is None:
        return NOTHING
    rate = evaluation.incumbent["acceptance_rate"]
    middle, *ends = Words.of(evaluation).turned(np.array(failure_rates), rate)
    return per_thousand(middle, *sorted(ends))
