"""Charts of the failure rate: along the acceptance rate, by method, and across the sweep."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selective_eval.core import as_tuple, unknown_name
from selective_eval.core.records import DECIDERS
from selective_eval.methods.registry import LABELLED_ONLY, METHODS
from selective_eval.report.charts import marks
from selective_eval.report.charts.marks import INK, MUTED, Ax, series_style
from selective_eval.report.findings import Findings, rows_of
from selective_eval.report.words import Words

MOST_POLICIES = 6


def curve(
    findings: Findings, policy: str | None = None, *, methods: Sequence[str] = (), ax: Ax = None
) -> Figure:
    """The failure rate against the acceptance rate, beside the deciders' own."""
    words, ran = findings.words, findings.methods
    for method in set(as_tuple(methods)) - set(ran):
        raise unknown_name("method that ran", method, ran)
    table, (panel,) = words.curve(findings.curve), marks.panels(ax, marks.SIZE)
    if policy is None and not methods and len(findings.policies) > 1:
        for order, name in enumerate(findings.policies[:MOST_POLICIES]):
            rows = rows_of(table, policy=name, method=leading_methods(findings)[0])
            _draw_method(panel, rows, order, marks.short(name), shaded=True)
    else:
        own = rows_of(table, policy=findings.chosen(policy)[0])
        for order, method in enumerate(as_tuple(methods) or leading_methods(findings)):
            rows = rows_of(own, method=method)
            _draw_method(panel, rows, order, method_name(findings, method), shaded=order == 0)
        if "truth" in rows:
            panel.plot(100 * rows["acceptance_rate"], 1000 * rows["truth"], lw=1, **marks.TRUTH)
    _draw_deciders(panel, findings, words)
    beyond = 100 * table.loc[table["beyond_lenient"].astype(bool), "acceptance_rate"]
    if len(beyond):
        name = "Beyond lenient deciders" if findings.log.roles.decider else "Beyond today's volume"
        panel.axvspan(beyond.min(), 100, color=MUTED, alpha=0.1, lw=0, label=name, zorder=0)
    panel.set(xlabel=marks.label(words.volume), ylabel=marks.label(words.count, 36), xlim=(0, 100))
    panel.set_ylim(bottom=0)
    return marks.finished(panel, ax)


def ladder(findings: Findings, policy: str | None = None, ax: Ax = None) -> Figure:
    """Plot each method's interval at the deciders' acceptance rate, weakest assumption first."""
    words, rows = findings.words, by_assumption(findings, findings.chosen(policy)[0])
    (panel,) = marks.panels(ax, (6.4, 1.3 + 0.27 * len(rows)))
    marks.intervals(panel, rows, 1000)
    marks.name_rows(panel, [method_name(findings, method) for method in rows["method"]])
    rate = findings.deciders_rate
    theirs, *ends = 1000 * words.turned(np.array(findings.deciders_failures), rate)
    panel.axvline(theirs, color=series_style(1)["color"], linestyle="--", label="Today")
    panel.axvspan(min(ends), max(ends), color=series_style(1)["color"], alpha=0.15, lw=0)
    if "truth" in rows:
        panel.axvline(1000 * rows["truth"].iloc[0], color=INK, linestyle=":", label="Truth")
    panel.set_xlabel(marks.label(words.count))
    return marks.finished(panel, ax)


def sensitivity(findings: Findings, policy: str | None = None, ax: Ax = None) -> Figure:
    """Plot the difference from the deciders against the assumed hidden correlation."""
    words, (panel,) = findings.words, marks.panels(ax, marks.SIZE)
    table = rows_of(words.swept(findings.sensitivity), baseline=DECIDERS)
    for order, chosen in enumerate(findings.chosen(policy)[:MOST_POLICIES]):
        rows = rows_of(table, policy=chosen)
        marks.band(panel, rows["rho"], rows, 1000, order, marks.short(chosen))
    panel.axhline(0, color=INK, linewidth=1, linestyle="--", label="Same as today")
    ticks = rows.iloc[:: -(-len(rows) // 7)]
    names = [f"{row.risk_ratio:.2f}×\n({row.rho:.2g})" for row in ticks.itertuples()]
    panel.set_xticks(ticks["rho"], names)
    across = marks.label(f"Risk ratio of the cases that deciders {words.refused}", 66)
    panel.set_xlabel(f"{across}\n(and the hidden correlation)")
    panel.set_ylabel(marks.label(f"Change in {words.events} per 1,000 cases", 36))
    sides = ("↑ Better", "↓ Worse") if words.wanted else ("↑ Worse", "↓ Better")
    for side, offset in zip(sides, (7, -14), strict=True):
        panel.annotate(side, (1, 0), (4, offset), ("axes fraction", "data"), "offset points")
    panel.margins(y=0.1)
    return marks.finished(panel, ax)


def leading_methods(findings: Findings) -> list[str]:
    """The headline, the tightest bounds and the naive curve. With no model, all that ran."""
    ran = findings.methods
    if findings.headline is None:
        return sorted(ran, key=lambda name: METHODS[name].bounds)
    standing = [
        name
        for name in ran
        if METHODS[name].bounds and not {*findings.caveats[name]} - {"open-cases"}
    ]
    models = dict.fromkeys([findings.headline, str(findings.model)])
    return [*models, *standing[:1], *(m for m in ran if m == LABELLED_ONLY.name)]


def method_name(findings: Findings, method: str) -> str:
    """A method's name, with any reason to disregard it wherever it is shown."""
    serious = (
        c for c in findings.caveats[method] if c in ("unconverged", "unidentified", "withdrawn")
    )
    return method + next((f" ({caveat})" for caveat in serious), "")


def by_assumption(findings: Findings, policy: str) -> pd.DataFrame:
    """One policy's figures at the deciders' rate: the bounds, the models, then the baselines."""
    bounds = [name for name, method in METHODS.items() if method.bounds]
    order = list(dict.fromkeys([*bounds[::-1], findings.headline, *METHODS]))
    rows = rows_of(findings.words.curve(findings.at_deciders_rate), policy=policy)
    return rows.sort_values("method", key=lambda methods: methods.map(order.index))


def _draw_method(panel: Axes, rows: pd.DataFrame, order: int, name: str, shaded: bool) -> None:
    at = 100 * rows["acceptance_rate"]
    style = series_style(order, linewidth=1.1)
    if METHODS[rows["method"].iloc[0]].bounds:
        style |= {"marker": "_" if len(rows) == 1 else "", "markersize": 12}
        panel.plot(at, 1000 * rows["lower"], label=name, **style)
        panel.plot(at, 1000 * rows["upper"], **style)
    elif shaded:
        marks.band(panel, at, rows, 1000, order, name)
    else:
        panel.plot(at, 1000 * rows["estimate"], label=name, markevery=2, **style)


def _draw_deciders(panel: Axes, findings: Findings, words: Words) -> None:
    rate = findings.deciders_rate
    theirs, *ends = 1000 * words.turned(np.array(findings.deciders_failures), rate)
    panel.vlines(100 * rate, *ends, color=INK)
    star = {"marker": "*", "markersize": 14, "markerfacecolor": "white", "linestyle": "none"}
    panel.plot(100 * rate, theirs, color=INK, label="Today", zorder=5, **star)  # type: ignore[arg-type]
