"""Charts over time: failures by age, and the comparison by period."""

from matplotlib import colormaps
from matplotlib.figure import Figure

from selective_eval.core import InputError
from selective_eval.log.description import ALL_VINTAGES
from selective_eval.log.times import horizon_in_units
from selective_eval.report.charts import marks
from selective_eval.report.charts.marks import INK, Ax, series_style
from selective_eval.report.findings import Findings, rows_of
from selective_eval.report.words import FEWEST_ROWS_SHOWN, capitalised

_MOST_LINES = 12


def ages(findings: Findings, ax: Ax = None) -> Figure:
    """Plot the share that has failed by each age, for each vintage and for all together."""
    if findings.by_age is None:
        raise InputError("The log has no ages. Give --horizon, with --duration or dates.")
    words, (panel,) = findings.words, marks.panels(ax, marks.SIZE)
    table = findings.by_age[findings.by_age["rows"] >= FEWEST_ROWS_SHOWN]
    table = table.assign(bad_rate=words.turned(table["bad_rate"], 1))
    names = [name for name in table["vintage"].unique() if name != ALL_VINTAGES]
    names = names[:: -(-len(names) // _MOST_LINES) or 1]
    for order, name in enumerate(names):
        rows, shade = rows_of(table, vintage=name), 0.85 * order / max(len(names) - 1, 1)
        style = series_style(order, color=colormaps["viridis"](shade), linewidth=1)
        panel.plot(rows["age"], 100 * rows["bad_rate"], label=marks.short(name, 12), **style)
    rows = rows_of(table, vintage=ALL_VINTAGES)
    panel.plot(rows["age"], 100 * rows["bad_rate"], color=INK, linewidth=2.5, label="All")
    unit = horizon_in_units(findings.log.roles)[1] or f"as in {findings.log.roles.duration}"
    panel.set_xlabel(marks.label(f"Age ({unit})"))
    panel.set_ylabel(
        marks.label(f"{capitalised(words.accepted)} cases that {words.timed} by then (%)", 40)
    )
    panel.set(xlim=(0, None), ylim=(0, None))
    return marks.finished(panel, ax, columns=5)


def periods(findings: Findings, policy: str | None = None, ax: Ax = None) -> Figure:
    """Plot a policy's difference from its baseline in each period."""
    if findings.log.roles.period is None:
        raise InputError("The log has no periods. Give their column with --period.")
    words, name = findings.words, findings.chosen(policy)[0]
    rows = words.shown(findings.answer("periods", policy=name, quantity="difference"), 0)
    rows = rows[rows["rows"] >= FEWEST_ROWS_SHOWN]
    (panel,) = marks.panels(ax, (6.4, 1.4 + 0.22 * len(rows)))
    marks.intervals(panel, rows, 1000, name=f"Estimate and {words.range}")
    marks.name_rows(panel, list(rows["subject"]))
    if rows["truth"].notna().any():
        panel.plot(1000 * rows["truth"], range(len(rows)), linestyle="none", **marks.TRUTH)
    panel.axvline(0, color=INK, linewidth=1, linestyle="--", label="No change")
    panel.set_xlabel(marks.label(f"Change in {words.events} per 1,000 cases"))
    return marks.finished(panel, ax)
