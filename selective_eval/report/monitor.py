"""The page of a monitoring run."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from selective_eval.core import Check
from selective_eval.report.charts import marks
from selective_eval.report.numbers import number, whole
from selective_eval.report.page import render, table, with_default_look
from selective_eval.report.terminal import monitor_lead
from selective_eval.report.words import FEWEST_ROWS_SHOWN, capitalised


@with_default_look
def monitor_page(checks: Sequence[Check], sets: pd.DataFrame, about: Mapping[str, Any]) -> str:
    """The checks, and each set's events beside those forecast."""
    sets, events = sets[sets["cases"] >= FEWEST_ROWS_SHOWN], f"{about['event']}s"
    names = {"all": "All accepted", "swap-ins": "Swap-ins"}
    labels = sets["by"].map(names).fillna(sets["subject"])
    forecast = sets[["expected", "lower", "upper"]].to_numpy()
    columns = {
        "Set": labels,
        "Cases": sets["cases"].map(whole),
        f"{capitalised(events)} so far": sets["observed"].map(whole),
        f"Forecast, with its {100 * about['level']:g}% range": [number(*own) for own in forecast],
    }
    return render(
        "monitor.html",
        lead=monitor_lead(checks, about),
        checks=checks,
        events=events,
        sets=table(columns).content,
        figure=_chart(sets, labels, events) if len(sets) else None,
    )


def _chart(sets: pd.DataFrame, labels: pd.Series, events: str) -> Figure:
    (panel,) = marks.panels(None, (7.2, 1.4 + 0.28 * len(sets)))
    rates = sets[["expected", "lower", "upper", "observed"]].div(sets["cases"], axis=0)
    marks.intervals(panel, rates.rename(columns={"expected": "estimate"}), 100, name="Forecast")
    seen: dict[str, Any] = marks.TRUTH | {"label": "So far", "markersize": 8}
    panel.plot(100 * rates["observed"], range(len(sets)), linestyle="none", **seen)
    marks.name_rows(panel, list(labels), 42)
    panel.set_xlabel(marks.label(f"{capitalised(events)} so far (% of the cases)"))
    panel.set_xlim(left=0)
    return marks.finished(panel, None)
