"""Marks that several charts draw in the same way."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selective_eval.report.figures import INK, literal, series_style

SIZE = (6.4, 4.0)
TRUTH: dict[str, Any] = {"color": INK, "marker": "x", "markersize": 5, "label": "Truth"}


def band(panel: Axes, at: Any, rows: pd.DataFrame, scale: float, order: int, name: str) -> None:
    """Draw a line of estimates inside its shaded interval."""
    style: dict[str, Any] = series_style(order) | {"markevery": max(1, len(rows) // 10)}
    lower, upper = scale * rows["lower"], scale * rows["upper"]
    if len(rows) == 1:
        panel.vlines(at, lower, upper, color=style["color"])
    panel.fill_between(at, lower, upper, color=style["color"], alpha=0.2, linewidth=0)
    panel.plot(at, scale * rows["estimate"], label=name, **style)


def intervals(
    panel: Axes, rows: pd.DataFrame, scale: float, order: int = 0, name: str = "", shift: float = 0
) -> None:
    """Draw one horizontal interval for each row, from the top down."""
    style, places = series_style(order), np.arange(len(rows)) + shift
    panel.hlines(places, scale * rows["lower"], scale * rows["upper"], color=style["color"], lw=2)
    style |= {"linestyle": "none", "markersize": 6}
    panel.plot(scale * rows["estimate"], places, label=name, **style)


def name_rows(panel: Axes, names: Sequence[object]) -> None:
    """Label the rows that :func:`intervals` drew."""
    panel.set_yticks(range(len(names)), [short(name) for name in names])
    panel.set_ylim(max(len(names), 1) - 0.5, -0.5)


def legend(figure: Figure, panel: Axes, columns: int = 3) -> None:
    """Put one panel's legend above the figure, where it hides nothing."""
    handles, labels = panel.get_legend_handles_labels()
    if handles:
        look: dict[str, Any] = {"ncols": columns, "frameon": False, "fontsize": 9.5}
        figure.legend(handles, labels, loc="outside upper center", **look)


def label(text: str, width: int = 45) -> str:
    """Wrap an axis label that may hold a user's words."""
    return literal(textwrap.fill(text, width, max_lines=3, placeholder="…"))


def short(name: object, width: int = 28) -> str:
    """Cut a user's name to fit a legend or a tick."""
    text = " ".join(str(name).split())
    return literal(text if len(text) <= width else text[: width - 1] + "…")
