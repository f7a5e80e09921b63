"""Charts of the failure rate: along the acceptance rate, by method, and across the sweep."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selective_eval.core.messages import unknown_name
from selective_eval.core.options import as_tuple
from selective_eval.evaluate.asking import sweep_of
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.settings import BOUNDS, IMPUTERS
from selective_eval.report.charts import marks
from selective_eval.report.figures import INK, MUTED, new_figure, series_style
from selective_eval.report.reading import deciders_failures, one_policy, rows_of
from selective_eval.report.words import Words

MOST_POLICIES = 6


def curve(
    evaluation: Evaluation, policy: str | None = None, *, methods: Sequence[str] = ()
) -> Figure:
    """Plot the failure rate against the acceptance rate, beside the deciders' own.

    Parameters
    ----------
    policy
        By default the only one, or else the headline's curve for each of the first six.
    methods
        By default the headline, the tightest bounds and ``labelled-only``.
    """
    words, ran = Words.of(evaluation), evaluation._fitted.methods
    for method in set(as_tuple(methods)) - set(ran):
        raise unknown_name("method that ran", method, ran)
    table, (figure, (panel,)) = words.curve(evaluation.curve), new_figure(size=marks.SIZE)
    if policy is None and not methods and len(evaluation.policies) > 1:
        for order, name in enumerate(evaluation.policies[:MOST_POLICIES]):
            rows = rows_of(table, policy=name, method=leading_methods(evaluation)[0])
            _draw_method(panel, rows, order, marks.short(name), shaded=True)
    else:
        own = rows_of(table, policy=one_policy(evaluation, policy))
        for order, method in enumerate(as_tuple(methods) or leading_methods(evaluation)):
            rows = rows_of(own, method=method)
            _draw_method(panel, rows, order, method_name(evaluation, method), shaded=order == 0)
        if "truth" in rows:
            panel.plot(100 * rows["acceptance_rate"], 1000 * rows["truth"], lw=1, **marks.TRUTH)
    _draw_deciders(panel, evaluation, words)
    beyond = 100 * table.loc[table["beyond_lenient"].astype(bool), "acceptance_rate"]
    if len(beyond):
        name = (
            "Beyond lenient deciders" if evaluation.log.roles.decider else "Beyond today's volume"
        )
        panel.axvspan(beyond.min(), 100, color=MUTED, alpha=0.1, lw=0, label=name, zorder=0)
    panel.set(xlabel="Cases accepted (%)", ylabel=marks.label(words.count, 36), xlim=(0, 100))
    panel.set_ylim(bottom=0)
    marks.legend(figure, panel)
    return figure


def ladder(evaluation: Evaluation, policy: str | None = None) -> Figure:
    """Plot each method's interval at the deciders' acceptance rate, weakest assumption first."""
    words, rows = Words.of(evaluation), rungs(evaluation, one_policy(evaluation, policy))
    figure, (panel,) = new_figure(size=(6.4, 1.3 + 0.27 * len(rows)))
    marks.intervals(panel, rows, 1000)
    marks.name_rows(panel, [method_name(evaluation, method) for method in rows["method"]])
    rate = evaluation.incumbent["acceptance_rate"]
    theirs, *ends = 1000 * words.turned(np.array(deciders_failures(evaluation)), rate)
    panel.axvline(theirs, color=series_style(1)["color"], linestyle="--", label="Deciders")
    panel.axvspan(min(ends), max(ends), color=series_style(1)["color"], alpha=0.15, lw=0)
    if "truth" in rows:
        panel.axvline(1000 * rows["truth"].iloc[0], color=INK, linestyle=":", label="Truth")
    panel.set_xlabel(marks.label(words.count))
    marks.legend(figure, panel)
    return figure


def sensitivity(evaluation: Evaluation, policy: str | None = None) -> Figure:
    """Plot the difference from the deciders against the assumed hidden correlation."""
    sweep_of(evaluation)
    words, (figure, (panel,)) = Words.of(evaluation), new_figure(size=marks.SIZE)
    table = words.swept(evaluation.sensitivity)
    for order, chosen in enumerate(evaluation._chosen(policy)[:MOST_POLICIES]):
        rows = rows_of(table, policy=chosen.name)
        marks.band(panel, rows["rho"], rows, 1000, order, marks.short(chosen.name))
    panel.axhline(0, color=INK, linewidth=1, linestyle="--", label="Same as the deciders")
    ticks = rows.iloc[:: -(-len(rows) // 7)]
    names = [f"{row.risk_ratio:.2f}×\n({row.rho:.2g})" for row in ticks.itertuples()]
    panel.set_xticks(ticks["rho"], names)
    across = marks.label(f"How much likelier refused cases are to {words.bad}", 66)
    panel.set_xlabel(f"{across}\n(and the hidden correlation)")
    panel.set_ylabel(marks.label(f"Change in {words.events} per 1,000 cases", 36))
    sides = ("↑ Better", "↓ Worse") if words.wanted else ("↑ Worse", "↓ Better")
    for side, offset in zip(sides, (7, -14), strict=True):
        panel.annotate(side, (1, 0), (4, offset), ("axes fraction", "data"), "offset points")
    panel.margins(y=0.1)
    marks.legend(figure, panel)
    return figure


def leading_methods(evaluation: Evaluation) -> list[str]:
    """The headline, the tightest bounds and the naive curve. With no model, all that ran."""
    ran = list(evaluation._fitted.methods)
    if evaluation.headline is None:
        return sorted(ran, key=lambda method: method in BOUNDS)
    stands = not rows_of(evaluation._estimates, method="robust-range")["note"].any()
    bounds = [method for method in BOUNDS if method in ran and (stands or method == "worst-case")]
    return [evaluation.headline, *bounds[:1], *(m for m in ran if m == "labelled-only")]


def method_name(evaluation: Evaluation, method: str) -> str:
    """A method's name, with any reason to disregard it wherever it is shown."""
    notes = rows_of(evaluation._estimates, method=method)["note"].iloc[0]
    flags = {
        "did not converge": "unconverged",
        "unidentified": "unidentified",
        "withdrawn": "withdrawn",
    }
    return method + next((f" ({word})" for note, word in flags.items() if note in notes), "")


def rungs(evaluation: Evaluation, policy: str) -> pd.DataFrame:
    """One policy's figures at the deciders' rate: the bounds, the models, then the baselines."""
    order = dict.fromkeys(
        [*BOUNDS[::-1], evaluation.headline, *IMPUTERS, *evaluation._fitted.methods]
    )
    rows = rows_of(Words.of(evaluation).curve(evaluation.at_incumbent_rate), policy=policy)
    return rows.sort_values("method", key=lambda methods: methods.map(list(order).index))


def _draw_method(panel: Axes, rows: pd.DataFrame, order: int, name: str, shaded: bool) -> None:
    at = 100 * rows["acceptance_rate"]
    style: dict[str, Any] = series_style(order) | {"linewidth": 1.1}
    if rows["method"].iloc[0] in BOUNDS:
        style |= {"marker": "_" if len(rows) == 1 else "", "markersize": 12}
        panel.plot(at, 1000 * rows["lower"], label=name, **style)
        panel.plot(at, 1000 * rows["upper"], **style)
    elif shaded:
        marks.band(panel, at, rows, 1000, order, name)
    else:
        panel.plot(at, 1000 * rows["estimate"], label=name, markevery=2, **style)


def _draw_deciders(panel: Axes, evaluation: Evaluation, words: Words) -> None:
    rate = evaluation.incumbent["acceptance_rate"]
    theirs, *ends = 1000 * words.turned(np.array(deciders_failures(evaluation)), rate)
    panel.vlines(100 * rate, *ends, color=INK)
    star = {"marker": "*", "markersize": 14, "markerfacecolor": "white", "linestyle": "none"}
    panel.plot(100 * rate, theirs, color=INK, label="Deciders", zorder=5, **star)  # type: ignore[arg-type]
