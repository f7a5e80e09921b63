"""A trial's chance of settling the question, against its cost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from selective_eval.report.charts import marks
from selective_eval.report.charts.marks import INK, Ax, series_style


def trial(plan: Mapping[str, Any], ax: Ax = None) -> Figure:
    """Plot trials of every size, with the planned one marked."""
    (panel,), curve = marks.panels(ax, marks.SIZE), plan["curve"]
    chances, chance = 100 * np.array(curve["chance_of_settling"]), 100 * plan["chance_of_settling"]
    sizes = f"Trials of {curve['cases'][0]:,} to {curve['cases'][-1]:,} cases"
    panel.plot(curve["expected_loss"], chances, label=sizes, **series_style(0, marker=""))
    panel.hlines(chance, plan["loss_lower"], plan["loss_upper"], color=INK, linewidth=1.5)
    own = f"This plan, of {plan['cases']:,}, with its {100 * plan['level']:g}% range"
    panel.plot(plan["expected_loss"], chance, "o", color=INK, label=own)
    panel.xaxis.set_major_formatter("{x:z,.12g}")
    panel.set(ylabel="Chance of settling (%)", ylim=(0, 103), xlim=(0, None))
    panel.set_xlabel("Expected loss" if plan["in_money"] else "Expected failures")
    return marks.finished(panel, ax, columns=2)
