"""The frontier of volume against failures or profit."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from selective_eval.core import InputError
from selective_eval.report.charts import marks
from selective_eval.report.charts.marks import COLOURS, INK, Ax, series_style
from selective_eval.report.findings import Findings, rows_of

_LINES = {"any": "Best strategy", "cut-off": "Best plain cut-off"}
# The chart spans this much volume on each side of the two marks. Failures rise so steeply with
# volume that a wide span would hide the gain.
_MARGIN_FOR_PROFIT, _MARGIN_FOR_FAILURES = 0.2, 0.08


def frontier(findings: Findings, ax: Ax = None) -> Figure:
    """Plot the best strategies at each volume, with today's and the recommended one."""
    advice, words = findings.advice, findings.words
    if advice is None or advice.frontier.empty or advice.distrust:
        raise InputError("There is no frontier, as no model or no score could be relied on.")
    today, own, is_profit = advice.row("today"), advice.row(), advice.objective == "profit"
    failures = today["accepted"] * today["book_bad_rate"]

    def height(added: np.ndarray, volume: np.ndarray) -> np.ndarray:
        return 1000 * (
            today["value"] + added if is_profit else words.turned(failures - added, volume)
        )

    (panel,) = marks.panels(ax, (6.8, 3.9))
    least, most = sorted([today["accepted"], own["accepted"]])
    margin = _MARGIN_FOR_PROFIT if is_profit else _MARGIN_FOR_FAILURES
    for order, (among, label) in enumerate(_LINES.items()):
        if len(rows := rows_of(advice.frontier, among=among)):
            span = np.clip([least - margin, most + margin], *rows["accepted"].iloc[[0, -1]])
            at = np.linspace(span[0], span[1], 81)
            heights = height(np.interp(at, rows["accepted"], rows["added"]), at)
            panel.plot(100 * at, heights, label=label, **series_style(order, marker=""))
    mark: dict[str, Any] = {"markersize": 12, "linestyle": "none", "color": INK, "zorder": 3}
    at = today["accepted"]
    panel.plot(100 * at, height(np.zeros(1), at), "*", mfc="white", label="Today", **mark)
    if not advice.keeps_today:
        at, added = own["accepted"], own[["gain", "gain_lower", "gain_upper"]].to_numpy(float)
        if advice.objective == "volume":
            added = failures - at * own.filter(like="book_bad_rate").to_numpy(float)
        middle, *span = height(added, at)
        panel.vlines(100 * at, *span, color=COLOURS[2], linewidth=2.5)
        panel.plot(100 * at, middle, "P", mfc=COLOURS[2], label="Recommended", **mark)
    panel.yaxis.set_major_formatter("{x:z,.12g}")
    panel.set_xlabel(marks.label(words.volume))
    panel.set_ylabel(marks.label("Profit per 1,000 cases" if is_profit else words.count, 30))
    return marks.finished(panel, ax, columns=4)
