"""The chart of each feature's effect on refusal and on failure."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from selective_eval.core import Floats
from selective_eval.log.terms import MISSING_LEVEL
from selective_eval.outcomes.effects import EQUATIONS, Effect
from selective_eval.report.charts import marks
from selective_eval.report.charts.marks import MUTED, Ax, series_style
from selective_eval.report.words import Words, capitalised
from selective_eval.tables.frames import is_categorical

_FEWEST_VALUES_FOR_A_CURVE = 5
_LETTERS_ACROSS = 28
_SLANTED: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor", "size": 8}


def effects(found: Mapping[str, Effect], words: Words, ax: Ax = None) -> Figure:
    """Plot a curve for each number, and points for a category's levels and for a gap."""
    columns = 2 if len(found) == 4 else min(len(found), 3)
    size = (max(6.4, 2.9 * columns), 0.8 + 2.7 * -(-len(found) // columns))
    panels = marks.panels(ax, size, len(found), columns, sharey=True)
    for panel, (name, effect) in zip(panels, found.items(), strict=True):
        _draw(panel, effect, words)
        rest = f" ({effect.levels_left_out:,} rarer levels left out)" * bool(effect.levels_left_out)
        panel.set_xlabel(marks.label(name + rest, 30))
    marks.label_heights(panels, f"Change from the average\n(points, with {words.range})")
    names = {
        "refusal": capitalised(words.refused),
        "failure": f"{capitalised(words.rate)} if {words.accepted}",
    }
    # The first feature may enter only one equation, so the legend has lines of its own.
    for order, equation in enumerate(EQUATIONS):
        if any(equation in effect.changes for effect in found.values()):
            panels[0].plot([], [], label=marks.short(names[equation], 40), **series_style(order))
    return marks.finished(panels[0], ax)


def _draw(panel: Axes, effect: Effect, words: Words) -> None:
    values = effect.values
    is_curve = not is_categorical(values) and values.count() >= _FEWEST_VALUES_FOR_A_CURVE
    at = _number_axis(panel, values) if is_curve else _level_axis(panel, values)
    on_curve = values.notna().to_numpy() & is_curve
    panel.axhline(0, color=MUTED, linewidth=0.8)
    for equation, rows in effect.changes.items():
        order = EQUATIONS.index(equation)
        rows = 100 * (words.shown(rows, 0) if equation == "failure" else rows)
        colour = series_style(order)["color"]
        if is_curve:
            marks.shade(panel, at[on_curve], rows[on_curve], colour)
            panel.plot(at[on_curve], rows["estimate"][on_curve], **series_style(order, marker=""))
        # Side by side, so that neither range hides the other.
        places = at[~on_curve] + (order - 0.5) * 0.03 * np.ptp(panel.get_xlim())
        points = rows[~on_curve]
        panel.vlines(places, points["lower"], points["upper"], color=colour)
        panel.plot(places, points["estimate"], **series_style(order, linestyle="none"))


def _number_axis(panel: Axes, values: pd.Series) -> Floats:
    """Put the values at their own places, and a gap to the right of them all."""
    low, high = values.min(), values.max()
    gap, margin = high + 0.35 * (high - low), 0.06 * (high - low)
    panel.set_xlim(low - margin, gap + 3 * margin if values.hasnans else high + margin)
    if values.hasnans:
        ticks = [x for x in MaxNLocator(4).tick_values(low, high) if low <= x <= high]
        _name_ticks(panel, [*ticks, gap], [*ticks, np.nan])
    else:
        panel.locator_params(axis="x", nbins=4)
    return values.fillna(gap).to_numpy()


def _level_axis(panel: Axes, values: pd.Series) -> Floats:
    """Put the values one step apart."""
    places = np.arange(len(values), dtype=float)
    _name_ticks(panel, list(places), list(values))
    panel.set_xlim(-0.5, len(values) - 0.5)
    return places


def _name_ticks(panel: Axes, places: list[float], values: list[str | float]) -> None:
    """Slant the names if they would run into each other."""
    names = [_tick(value) for value in values]
    needed = max((len(left + right) / 2 for left, right in pairwise(names)), default=0)
    is_crowded = needed * len(names) > _LETTERS_ACROSS
    panel.set_xticks(places, names, **(_SLANTED if is_crowded else {}))


def _tick(value: str | float) -> str:
    if pd.isna(value):
        return MISSING_LEVEL
    return marks.short(value) if isinstance(value, str) else f"{value:z.10g}"
