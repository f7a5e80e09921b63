"""Charts of the deciders' skill, and of how groups are scored and treated."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from selective_eval.core import InputError
from selective_eval.core.records import ALL_DECIDERS
from selective_eval.report.charts import marks
from selective_eval.report.charts.marks import INK, Ax
from selective_eval.report.findings import Findings, largest, rows_of
from selective_eval.report.words import FEWEST_ROWS_SHOWN, capitalised

_MOST_LINES = 3


def skill(findings: Findings, ax: Ax = None) -> Figure:
    """Plot each decider's skill against their leniency."""
    every = findings.answer("skill")
    if every.empty:
        raise InputError("There are no deciders to compare. Give their column with --decider.")
    usual = rows_of(every, subject=ALL_DECIDERS, quantity="skill")["estimate"].item()
    rows = every[(every["subject"] != ALL_DECIDERS) & (every["rows"] >= FEWEST_ROWS_SHOWN)]
    (panel,) = marks.panels(ax, (6.4, 3.6))
    at = 100 * rows_of(rows, quantity="leniency")["estimate"]
    marks.each_decider(panel, at, rows_of(rows, quantity="skill"), 1, findings.words.range)
    panel.axhline(usual, color=INK, linewidth=1, linestyle="--", label="Average")
    panel.set(xlabel=marks.LENIENCY, ylabel="Skill (0 is guessing)")
    return marks.finished(panel, ax)


def disparity(findings: Findings, subject: str) -> Figure:
    """Plot each decider's disparate impact on one group, from the lowest up."""
    rows = impact_by_decider(findings, subject).sort_values("estimate")
    (panel,) = marks.panels(None, (6.4, 3.4))
    marks.each_decider(panel, np.arange(len(rows)), rows, 100, findings.words.range)
    panel.axhline(0, color=INK, linewidth=1, linestyle="--", label="No disparate impact")
    panel.set(xlabel="Deciders, in order of their estimates", xticks=())
    panel.set_ylabel(marks.label(f"Disparate impact on {subject} (points)", 30))
    return marks.finished(panel, None)


def impact_by_decider(findings: Findings, subject: str) -> pd.DataFrame:
    """The deciders with enough cases of both groups to show."""
    rows = findings.answer("disparity", subject=subject, quantity="disparate_impact")
    return rows[rows["rows"] >= FEWEST_ROWS_SHOWN].dropna(subset=["decider", "estimate"])


def calibration_by_group(findings: Findings, policy: str, group: str) -> Figure:
    """Plot the bad rate in each band of the score, for each of the largest groups."""
    words = findings.words
    rows = words.shown(findings.answer("calibration-by-group", policy=policy, group=group), 1)
    sizes = rows.assign(rows=rows.groupby("subject")["rows"].transform("sum"))
    (panel,) = marks.panels(None, (6.4, 3.6))
    for order, name in enumerate(largest(sizes, _MOST_LINES)["subject"].unique()):
        own = rows[(rows["subject"] == name) & (rows["rows"] >= FEWEST_ROWS_SHOWN)]
        marks.band(panel, own["band"].astype(int), own, 100, order, marks.short(name))
    panel.set(xlabel="Band of the score, from the safest", ylim=(0, None))
    panel.set_xticks(rows["band"].astype(int).unique())
    panel.set_ylabel(marks.label(f"{capitalised(words.rate)} (%)", 30))
    return marks.finished(panel, None)
