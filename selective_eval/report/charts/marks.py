"""What every chart shares: a plain look, marks that work without colour, and literal text."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cbook import flatten
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.text import Text

from selective_eval.core import InputError

INK = "#1b1f24"
MUTED = "#5c6570"
# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", MUTED)
_DASHES = ("-", "--", "-.", ":")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X")
SIZE = (6.4, 4.0)
LENIENCY = "The decider's leniency: cases accepted (%), partially pooled"
TRUTH: dict[str, Any] = {"color": INK, "marker": "x", "markersize": 5, "label": "Truth"}
# The user's own axes, one for each panel of a chart. With none, the chart makes a figure.
Ax = Axes | Iterable[Axes] | None


class Chart(Figure):
    """A figure that a notebook can show although pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        return png(self, dpi=90)


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7.2, 4.2), **shared: Any
) -> tuple[Figure, np.ndarray]:
    """Make a figure and a flat array of its axes, leaving pyplot's global state alone."""
    figure = Chart(figsize=size, layout="constrained")
    FigureCanvasAgg(figure)
    axes = figure.subplots(rows, columns, squeeze=False, **shared).ravel()
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="#e6e9ed", linewidth=0.6)
        panel.set_axisbelow(True)
    return figure, axes


def panels(
    ax: Ax, size: tuple[float, float], count: int = 1, columns: int = 1, **shared: Any
) -> list[Axes]:
    """Give the user's axes as they are styled, or else those of a new figure, row by row."""
    if ax is not None:
        return _users_axes(ax, count)
    _, axes = new_figure(-(-count // columns), columns, size, **shared)
    for spare in axes[count:]:
        spare.set_visible(False)
    return list(axes[:count])


def _users_axes(ax: Any, count: int) -> list[Axes]:
    given = list(flatten([ax]))
    if not all(isinstance(one, Axes) for one in given):
        raise InputError(
            f"ax is a {type(ax).__name__}, and must be matplotlib axes or a list of them. "
            "Make them with figure, ax = plt.subplots()."
        )
    if not len(given) == len(set(given)) == count:
        raise InputError(
            f"This plot needs {count} axes, one for each panel, and ax holds {len(given)}"
            f"{'' if len(given) == len(set(given)) else ' with repeats'}. "
            f"Give those of plt.subplots({count}), or leave out ax."
        )
    return given


def finished(panel: Axes, ax: Ax, columns: int = 3) -> Figure:
    """Add a panel's legend, and give the whole figure.

    In our own figure the legend goes above, where it hides nothing. That of a user is not ours to
    add to, so there it goes inside the panel.
    """
    figure = cast(Figure, panel.figure.figure)  # The panel may lie in a subfigure.
    handles, labels = panel.get_legend_handles_labels()
    if handles and ax is None:
        look: dict[str, Any] = {"ncols": columns, "frameon": False, "fontsize": 9.5}
        figure.legend(handles, labels, loc="outside upper center", **look)
    elif handles:
        panel.legend(handles, labels, fontsize="small")
    return figure


def series_style(position: int, **changes: Any) -> dict[str, Any]:
    """Give a series its own colour, dash and marker, so that none relies on colour alone."""
    return {
        "color": COLOURS[position % len(COLOURS)],
        "linestyle": _DASHES[position % len(_DASHES)],
        "marker": _MARKERS[position % len(_MARKERS)],
        "markersize": 4,
        # Once the colours run out, hollow markers tell the rest apart.
        **({"markerfacecolor": "white"} if position >= len(COLOURS) else {}),
        **changes,
    }


def literal(text: object) -> str:
    """Protect a user's text from matplotlib, which reads ``$`` as maths and hides ``_names``."""
    escaped = str(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped


def data_uri(figure: Figure) -> str:
    """Encode a figure for an ``<img>`` tag, so that the page needs no other file."""
    with warnings.catch_warnings():
        # The page says so in its own words.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        image = png(figure, dpi=130)
    return "data:image/png;base64," + base64.b64encode(image).decode("ascii")


def undrawable(figure: Figure) -> list[str]:
    """The texts in a figure that has been drawn, for which the default font lacks a character."""
    known = get_font(findfont("DejaVu Sans")).get_charmap()
    texts = dict.fromkeys(" ".join(item.get_text().split()) for item in figure.findobj(Text))
    return [text for text in texts if not all(ord(letter) in known for letter in text)]


def png(figure: Figure, dpi: int) -> bytes:
    """Encode a figure."""
    buffer, own_dpi, own_canvas = io.BytesIO(), figure.dpi, figure.canvas
    figure.set_dpi(dpi)
    # savefig would draw everything twice.
    FigureCanvasAgg(figure).print_png(buffer, metadata={"Software": None})
    figure.set_canvas(own_canvas)
    figure.set_dpi(own_dpi)
    return buffer.getvalue()


def shade(panel: Axes, at: Any, ends: pd.DataFrame, colour: str, label: str = "") -> None:
    """Shade between the columns ``lower`` and ``upper``."""
    panel.fill_between(at, ends["lower"], ends["upper"], color=colour, alpha=0.2, lw=0, label=label)


def band(panel: Axes, at: Any, rows: pd.DataFrame, scale: float, order: int, name: str) -> None:
    """Draw a line of estimates inside its shaded interval."""
    style = series_style(order, markevery=max(1, len(rows) // 10))
    ends = scale * rows[["lower", "upper"]]
    if len(rows) == 1:
        panel.vlines(at, ends["lower"], ends["upper"], color=style["color"])
    shade(panel, at, ends, style["color"])
    panel.plot(at, scale * rows["estimate"], label=name, **style)


def intervals(
    panel: Axes, rows: pd.DataFrame, scale: float, order: int = 0, name: str = "", shift: float = 0
) -> None:
    """Draw one horizontal interval for each row, from the top down."""
    style, places = series_style(order), np.arange(len(rows)) + shift
    panel.hlines(places, scale * rows["lower"], scale * rows["upper"], color=style["color"], lw=2)
    style |= {"linestyle": "none", "markersize": 6}
    panel.plot(scale * rows["estimate"], places, label=name, **style)


def each_decider(panel: Axes, at: Any, rows: pd.DataFrame, scale: float, interval: str) -> None:
    """Draw one upright interval for each decider, fainter if there are many."""
    colour, crowded = COLOURS[0], len(rows) > 100
    ends = scale * rows["lower"], scale * rows["upper"]
    panel.vlines(at, *ends, color=colour, alpha=0.12 if crowded else 0.6, linewidth=1)
    style: dict[str, Any] = {"color": colour, "markersize": 2 if crowded else 4}
    panel.plot(at, scale * rows["estimate"], "o", label=f"One decider, with {interval}", **style)


def name_rows(panel: Axes, names: Sequence[object], width: int = 28) -> None:
    """Label the rows that :func:`intervals` drew."""
    panel.set_yticks(range(len(names)), [short(name, width) for name in names])
    panel.set_ylim(max(len(names), 1) - 0.5, -0.5)


def label_heights(panels: Sequence[Axes], text: str) -> None:
    """Name the upright axis of several panels, on the first and on any others at the left."""
    for panel in panels:
        place = panel.get_subplotspec()
        if panel is panels[0] or (place and place.is_first_col()):
            panel.set_ylabel(text)


def label(text: str, width: int = 45) -> str:
    """Wrap an axis label that may hold a user's words."""
    return literal(textwrap.fill(text, width, max_lines=3, placeholder="…"))


def short(name: object, width: int = 28) -> str:
    """Cut a user's name to fit a legend or a tick."""
    text = " ".join(str(name).split())
    return literal(text if len(text) <= width else text[: width - 1] + "…")
