"""The overview of a log's segments, as a page and as text."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from selective_eval.core import failed_names
from selective_eval.core.records import DECIDERS
from selective_eval.report.findings import Findings, rows_of
from selective_eval.report.numbers import NOTHING, per_thousand, ranged
from selective_eval.report.page import render, with_default_look
from selective_eval.report.words import FEWEST_ROWS_SHOWN

_MANY_VERDICTS = "Each segment is judged alone, so among many, a few verdicts may be due to chance."


@with_default_look
def segments_page(
    by: str,
    segments: Mapping[str, Findings],
    folders: Mapping[str, str],
    skipped: Mapping[str, tuple[int, str]],
    notices: Sequence[str],
) -> str:
    """One row for each segment and policy, with a link. ``skipped`` holds sizes and reasons."""
    named = {name: why for name, (cases, why) in skipped.items() if cases >= FEWEST_ROWS_SHOWN}
    return render(
        "segments.html",
        by=by,
        explanation=_explanation(segments),
        table=_overview(segments),
        folders=folders,
        unconverged=[name for name, findings in segments.items() if not findings.converged],
        skipped=named,
        tiny=len(skipped) - len(named),
        fewest=FEWEST_ROWS_SHOWN,
        notices=notices,
    )


def segments_text(segments: Mapping[str, Findings], reasons: Mapping[str, str]) -> str:
    """The same overview, for a terminal or a notebook."""
    skipped = [f"Not evaluated: {name!r}. {reason}" for name, reason in reasons.items()]
    table = _overview(segments).to_string(index=False)
    return "\n".join([*_explanation(segments), "", table, *([""] if skipped else []), *skipped])


def _explanation(segments: Mapping[str, Findings]) -> list[str]:
    words = next(iter(segments.values())).words
    return [
        f"{words.count}, at the deciders' volume or a rule's own, with the model's {words.range} "
        f"for new cases. {words.better}",
        _MANY_VERDICTS,
    ]


def _overview(segments: Mapping[str, Findings]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Segment": name,
            "Policy": policy,
            "Verdict": verdict.finding.replace("-", " ")
            + ("" if verdict.baseline == DECIDERS else f", against {verdict.baseline}"),
            "Failed checks": ", ".join(failed_names(findings.checks)) or "none",
            "Cases": f"{len(findings.log):,}",
            "As decided": _as_decided(findings),
            "With the policy": _with_policy(findings, policy),
        }
        for name, findings in segments.items()
        for policy, verdict in findings.verdicts.items()
    )


def _as_decided(findings: Findings) -> str:
    failures, rate = np.array(findings.deciders_failures), findings.deciders_rate
    middle, *ends = findings.words.turned(failures, rate)
    return per_thousand(middle, *sorted(ends))


def _with_policy(findings: Findings, policy: str) -> str:
    rows = rows_of(findings.at_deciders_rate, policy=policy, method=findings.headline)
    return next(iter(ranged(findings.words.curve(rows), per_thousand)), NOTHING)
