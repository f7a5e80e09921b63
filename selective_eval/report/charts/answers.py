"""Charts of the answers to the questions."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from selective_eval.core import DECIDERS, InputError, unknown_name
from selective_eval.report.charts import marks
from selective_eval.report.charts.marks import INK, MUTED, Ax, series_style
from selective_eval.report.findings import MOST_GROUPS_SHOWN, Findings, largest, rows_of
from selective_eval.report.words import FEWEST_ROWS_SHOWN, Words, capitalised

_CUTOFF_MARKS = {
    "best": ("D", "Most expected profit"),
    "recommended": ("P", "Best with a clear gain"),
    "today": ("*", "Today"),
}


def swaps(findings: Findings, policy: str | None = None, ax: Ax = None) -> Figure:
    """Plot the bad rates of the cases whose decision would change, and of the others."""
    words = findings.words
    name = findings.chosen(policy)[0]
    rows = words.shown(findings.answer("swaps", policy=name, baseline=DECIDERS), 1)
    (panel,) = marks.panels(ax, (6.4, 2.3))
    marks.intervals(panel, rows, 100, name=f"Estimate and {words.range}")
    marks.name_rows(panel, list(rows["subject"].map(words.sets)))
    if rows["truth"].notna().any():
        panel.plot(100 * rows["truth"], range(len(rows)), linestyle="none", **marks.TRUTH)
    panel.set_xlabel(marks.label(f"{capitalised(words.rate)} if {words.accepted} (%)"))
    panel.set_xlim(left=0)
    return marks.finished(panel, ax)


def profit(findings: Findings, policy: str | None = None, ax: Ax = None) -> Figure:
    """Plot profit against the acceptance rate, with the gain and loss given to ``evaluate``."""
    name = findings.chosen(policy)[0]
    rows = findings.answer("profit", policy=name, quantity="profit")
    if rows.empty:
        raise InputError("There is no profit to plot. Evaluate with --gain and --loss.")
    (panel,) = marks.panels(ax, marks.SIZE)
    at = 100 * rows["acceptance_rate"]
    marks.band(panel, at, rows, 1000, 0, f"Estimate and {findings.words.range}")
    swept = findings.answer("profit", swept=True, policy=name, quantity="profit")
    ends = dict.fromkeys(swept["rho"].agg(["min", "max"]).dropna())
    for order, rho in enumerate(ends, start=1):
        style = series_style(order, marker="", linewidth=1.1)
        estimates = 1000 * rows_of(swept, rho=rho)["estimate"]
        panel.plot(at, estimates, label=f"Hidden correlation {rho:g}", **style)
    if rows["truth"].notna().any():
        panel.plot(at, 1000 * rows["truth"], linewidth=1, markevery=10, **marks.TRUTH)
    chosen = findings.answer("cutoffs", policy=name, quantity="profit")
    for row in chosen[chosen["subject"].isin(_CUTOFF_MARKS)].itertuples():
        marker, text = _CUTOFF_MARKS[str(row.subject)]
        style = {"marker": marker, "markersize": 9, "mfc": "white", "color": INK, "ls": "none"}
        panel.plot(100 * row.acceptance_rate, 1000 * row.estimate, label=text, **style)
    panel.yaxis.set_major_formatter("{x:z,.12g}")
    panel.axhline(0, color=MUTED, linewidth=0.8)
    panel.set_xlabel(marks.label(findings.words.volume))
    panel.set(ylabel="Profit per 1,000 cases", xlim=(0, 100))
    return marks.finished(panel, ax)


def calibration(findings: Findings, policy: str | None = None, ax: Ax = None) -> Figure:
    """Plot the bad rate in each tenth of the score, for all cases and for the accepted alone."""
    words = findings.words
    rows = words.shown(findings.answer("calibration", policy=findings.chosen(policy)[0]), 1)
    (panel,) = marks.panels(ax, (6.4, 3.6))
    at = np.arange(len(rows)) + 1
    marks.band(panel, at, rows, 100, 0, "All cases")
    only = marks.short(f"{capitalised(words.accepted)} only")
    panel.plot(at, 100 * rows["accepted_only"], label=only, **series_style(1))
    if rows["predicted"].notna().any():
        panel.plot(at, 100 * rows["predicted"], label="Predicted by the score", **series_style(2))
    if rows["truth"].notna().any():
        panel.plot(at, 100 * rows["truth"], linestyle="none", **marks.TRUTH)
    panel.set(xlabel="Band of the score, from the safest", xticks=at, ylim=(0, None))
    panel.set_ylabel(marks.label(f"{capitalised(words.rate)} (%)", 30))
    return marks.finished(panel, ax, columns=4)


def fairness(
    findings: Findings, policy: str | None = None, *, group: str | None = None, ax: Ax = None
) -> Figure:
    """Plot acceptance and error rates by group. ``group`` is by default the log's first."""
    words, groups = findings.words, findings.log.roles.groups
    if not groups:
        raise InputError("There are no groups to plot. Evaluate with --group.")
    if group is not None and group not in groups:
        raise unknown_name("group", group, groups)
    rows = largest(findings.answer("fairness", group=group or groups[0]), MOST_GROUPS_SHOWN)
    names, name = list(rows["subject"].unique()), findings.chosen(policy)[0]
    panels = marks.panels(ax, (7.2, 1.7 + 0.36 * len(names)), 3, columns=3, sharey=True)
    titles = error_titles(words)
    for panel, quantity in zip(panels, ("accepted", "good_refused", "bad_accepted"), strict=True):
        own, theirs = (rows_of(rows, quantity=quantity, policy=p) for p in (name, DECIDERS))
        marks.intervals(panel, own, 100, 0, marks.short(name), shift=-0.16)
        marks.intervals(panel, theirs, 100, 1, "Deciders", shift=0.16)
        panel.set_xlabel(marks.label(f"{titles[quantity]} (%)", 21), fontsize=9)
        marks.name_rows(panel, names)
    return marks.finished(panels[0], ax)


def caseloads(findings: Findings, policy: str | None = None, ax: Ax = None) -> Figure:
    """Plot each decider against the policy on the same caseload, by the decider's leniency."""
    if findings.log.roles.decider is None:
        raise InputError("The log names no deciders. Give their column with --decider.")
    words = findings.words
    rows = caseload_differences(findings, findings.chosen(policy)[0])
    (panel,) = marks.panels(ax, (6.4, 3.6))
    marks.each_decider(panel, 100 * rows["leniency"], rows, 1000, words.range)
    panel.axhline(0, color=INK, linewidth=1, linestyle="--", label="Same as the decider")
    panel.set_xlabel(marks.LENIENCY)
    panel.set_ylabel(marks.label(f"Change in {words.events} per 1,000 cases", 26))
    return marks.finished(panel, ax)


def caseload_differences(findings: Findings, policy: str) -> pd.DataFrame:
    """The policy less each decider whose caseload is large enough to show."""
    rows = findings.answer("caseloads", policy=policy, quantity="difference")
    return findings.words.shown(rows[rows["rows"] >= FEWEST_ROWS_SHOWN], 0)


def error_titles(words: Words) -> dict[str, str]:
    """Name the rates by group."""
    return {
        "accepted": capitalised(words.accepted),
        "failure_rate": f"{capitalised(words.events)}, of all cases",
        "bad_rate": capitalised(words.rate),
        "good_refused": f"{capitalised(words.refused)}, of those who would {words.good}",
        "bad_accepted": f"{capitalised(words.accepted)}, of those who would {words.bad}",
    }
