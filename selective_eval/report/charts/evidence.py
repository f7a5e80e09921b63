"""The chart of the one assumption that matters: its range, the break-even, and the evidence."""

import pandas as pd
from matplotlib.figure import Figure

from selective_eval.core import InputError
from selective_eval.report.charts import marks
from selective_eval.report.charts.marks import INK, Ax, series_style
from selective_eval.report.findings import Findings

_MOST_FEATURES = 4


def evidence(findings: Findings, policy: str | None = None, ax: Ax = None) -> Figure:
    """Plot the assumed range of the risk ratio, beside the break-even and the log's benchmarks."""
    verdict = findings.lead if policy is None else findings.verdicts[findings.chosen(policy)[0]]
    if verdict.assumed_risk_ratios is None:
        raise InputError(f"The figures for {verdict.policy!r} assume no range of the risk ratio.")
    known, own = benchmarks(findings, _MOST_FEATURES), findings.words.own
    (panel,) = marks.panels(ax, (6.4, 1.7 + 0.3 * (len(known) + 1)))
    lowest, highest = verdict.assumed_risk_ratios
    colour = series_style(0)["color"]
    panel.axvspan(lowest, highest, color=colour, alpha=0.12, lw=0)
    panel.plot([lowest, highest], [0, 0], color=colour, lw=4, marker="|", markersize=12)
    panel.plot(known, range(1, len(known) + 1), "D", color=INK, label="Seen in this log")
    if ratio := verdict.break_even_risk_ratio:
        label = f"Break-even, {ratio:.2f}×"
        panel.axvline(ratio, color=series_style(1)["color"], linestyle="--", lw=2, label=label)
    marks.name_rows(panel, ["Range assumed", *known.index])
    panel.xaxis.set_major_formatter("{x:g}×")
    across = f"Risk ratio: {own.refused} cases against similar {own.accepted} cases"
    panel.set_xlabel(marks.label(across, 48))
    return marks.finished(panel, ax)


def benchmarks(findings: Findings, most_features: int) -> pd.Series:
    """The risk ratios that the log itself shows, by what they come from."""
    raised = findings.raised_cutoff
    known = {"Raising the cut-off": raised.multiple} if raised else {}
    features = list(findings.hiding.items())[:most_features]
    return pd.Series(known | {f"Hiding {name}": ratio for name, ratio in features}, dtype=float)


def caption(findings: Findings) -> str:
    """Say how to read the chart."""
    raised = ", or the riskiest known outcomes," if findings.raised_cutoff else ""
    return (
        "The policy gains if the true risk ratio lies to the left of any break-even. For "
        "comparison, each diamond is the risk ratio that would have appeared had one recorded "
        f"feature{raised} been hidden from the model."
    )
