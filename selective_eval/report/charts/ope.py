"""Charts of an off-policy evaluation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selective_eval.core import LOGGED, InputError
from selective_eval.report.charts import marks
from selective_eval.report.charts.marks import INK, Ax, literal, series_style, shade, short
from selective_eval.report.findings import OpeFindings

MOST_CURVES = 4
_MOST_WITNESSES = 6
_FEW_VALUES = 10


def marked(rows: pd.DataFrame) -> pd.Series:
    """Name each row's method, with what it leaves out."""
    notes = rows["leaves_out"].map(" (leaves out {})".format, na_action="ignore")
    return rows["method"] + notes.astype(object).where(notes.notna(), "")


def values(result: OpeFindings, ax: Ax = None, methods: Sequence[str] = ()) -> Figure:
    """Plot value against policy: as curves if the names are numbers, or else as intervals."""
    methods = methods or result.methods
    table = result.values[result.values["method"].isin(methods)]
    positions = pd.to_numeric(table["policy"], errors="coerce")
    as_curves = len(result.policies) > 3 and np.isfinite(positions).all()
    height = 4.2 if as_curves else min(1.5 + len(result.policies) * (0.2 + 0.13 * len(methods)), 30)
    columns = 4 if table["leaves_out"].isna().all() else 1
    (panel,) = marks.panels(ax, (7.2, height + 0.2 * len(methods) * (columns == 1)))
    for order, method in enumerate(methods):
        rows, style = table[table["method"] == method], series_style(order)
        name = marked(rows).iloc[0]
        if as_curves:
            rows = rows.assign(position=positions).sort_values("position")
            panel.plot(rows["position"], rows["value"], label=name, zorder=20 - order, **style)
            if order == 0:
                shade(panel, rows["position"], rows, style["color"], label=f"{method} interval")
        else:
            places = np.arange(len(rows)) + 0.8 * ((order + 0.5) / len(methods) - 0.5)
            panel.hlines(places, rows["lower"], rows["upper"], color=style["color"])
            panel.plot(rows["value"], places, label=name, **{**style, "linestyle": "none"})
    label = f"Mean {literal(result.about['outcome'] or result.about['rewards'][0])}"
    if as_curves:
        panel.set(xlabel="Policy", ylabel=label)
    else:
        panel.set_yticks(range(len(result.policies)), [short(name) for name in result.policies])
        panel.set(xlabel=label, ylim=(len(result.policies) - 0.5, -0.5))
    return marks.finished(panel, ax, columns)


def distributions(result: OpeFindings, ax: Ax = None) -> Figure:
    """Plot the reward's embedding and CDF, each with its band, for a spread of policies."""
    tables = {"Mean embedding": result.embedding, "Cumulative probability": result.cdf}
    return _by_policy(result, tables, result.about["rewards"][0], ax)


def outcomes(result: OpeFindings, ax: Ax = None) -> Figure:
    """Plot the ultimate outcome's CDF in the same way."""
    if result.outcome_cdf.empty:
        raise InputError("This result has no outcome's distribution. Run `ope` with --outcomes.")
    table = result.outcome_cdf.rename(columns={"outcome": "reward"})
    return _by_policy(result, {"Cumulative probability": table}, result.about["outcome"], ax)


def _by_policy(
    result: OpeFindings, tables: dict[str, pd.DataFrame], quantity: str, ax: Ax
) -> Figure:
    panels = marks.panels(ax, (7.6, 3.8), len(tables), columns=len(tables))
    names = [*_spread(list(result.policies), MOST_CURVES), LOGGED]
    for panel, (title, table) in zip(panels, tables.items(), strict=True):
        for order, name in enumerate(names):
            style = series_style(order) | ({"color": INK} if name == LOGGED else {})
            nudge = order - len(names) / 2 + 0.5
            _curve(panel, table[table["policy"] == name], style, short(name), nudge)
        panel.set(xlabel=literal(quantity), ylabel=title)
    return marks.finished(panels[0], ax)


def witnesses(result: OpeFindings, ax: Ax = None) -> Figure:
    """Plot the witness function and its simultaneous band for a spread of the compared pairs."""
    pairs = _spread(
        list(result.witness.groupby(["policy", "baseline"], sort=False)), _MOST_WITNESSES
    )
    columns = 2 if len(pairs) == 4 else min(len(pairs), 3)
    rows = -(-len(pairs) // columns)
    panels = marks.panels(ax, (7.6, 0.3 + 2.5 * rows), len(pairs), columns, sharey=True)
    for panel, ((policy, baseline), table) in zip(panels, pairs, strict=True):
        panel.axhline(0.0, color=INK, linewidth=0.8)
        _curve(panel, table, series_style(0), None, 0.0)
        panel.set_title(f"{short(policy)}\nminus {short(baseline)}", fontsize="small")
        panel.set_xlabel(marks.label(result.about["rewards"][0], 28))
    marks.label_heights(panels, "Witness")
    return marks.finished(panels[0], ax)


def _curve(panel: Axes, rows: pd.DataFrame, style: dict, label: str | None, nudge: float) -> None:
    """Draw a line and its band, or separate intervals for a reward with few values."""
    if len(rows) > _FEW_VALUES:
        line = {key: style[key] for key in ("color", "linestyle")}
        panel.plot(rows["reward"], rows["value"], label=label, **line)
        shade(panel, rows["reward"], rows, style["color"])
        return
    places = rows["reward"] + 0.02 * nudge * np.ptp(rows["reward"])
    panel.vlines(places, rows["lower"], rows["upper"], color=style["color"])
    panel.plot(places, rows["value"], label=label, **{**style, "linestyle": "none"})
    panel.set_xticks(rows["reward"])


def _spread(items: list, most: int) -> list:
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, most).round().astype(int))]
