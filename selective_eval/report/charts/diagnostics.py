"""Charts of the sampler's behaviour and of the model's fit."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import rankdata

from selective_eval.evaluate.result import Evaluation
from selective_eval.questions.predictive import predictive_check
from selective_eval.report.charts import marks
from selective_eval.report.charts.chains import (
    chains_of,
    distribution,
    model_fit,
    scalars_with_priors,
)
from selective_eval.report.figures import INK, new_figure, series_style
from selective_eval.report.reading import rows_of
from selective_eval.report.words import Words, capitalised

MOST_PRIORS = 6
_RANK_BINS = 10


def traces(evaluation: Evaluation, method: str | None = None) -> Figure:
    """Plot each chain's draws and ranks, for the main parameters and the slowest one.

    Of a sweep, the run with the highest R-hat is shown.
    """
    run, parameters = chains_of(model_fit(evaluation, method))
    size = (6.4, 0.9 + 1.05 * len(parameters))
    figure, panels = new_figure(len(parameters), 2, size, sharex="col", width_ratios=(2, 1))
    pairs = panels.reshape(-1, 2)
    for (trace, rank), (name, values) in zip(pairs, parameters.items(), strict=True):
        ranks = (rankdata(values).reshape(values.shape) - 0.5) / values.size
        for chain, (draws, own) in enumerate(zip(values, ranks, strict=True)):
            style = series_style(chain) | {"marker": ""}
            trace.plot(draws, linewidth=0.6, **style)
            heights, edges = np.histogram(own, _RANK_BINS, (0, 1), density=True)
            rank.plot(edges[1:] - 0.5 / _RANK_BINS, heights, label=f"Chain {chain + 1}", **style)
        trace.set_title(name, loc="left", fontsize=9, y=1)
        trace.locator_params(axis="y", nbins=3)
        rank.set_ylim(0, max(2, rank.get_ylim()[1]))
        rank.set_yticks([1], ["even"])
    pairs[-1, 0].set_xlabel(f"Draw of {run}")
    pairs[-1, 1].set(xlabel="Rank", xticks=(0, 0.5, 1))
    marks.legend(figure, pairs[0, 1], columns=4)
    return figure


def priors(evaluation: Evaluation, method: str | None = None) -> Figure:
    """Plot the prior against the posterior, for up to six single parameters."""
    fit = model_fit(evaluation, method)
    names = scalars_with_priors(fit)[:MOST_PRIORS]
    rows = max(1, -(-len(names) // 3))
    figure, panels = new_figure(rows, 3, size=(6.4, 0.4 + 1.5 * rows))
    for panel, name in zip(panels, names, strict=False):
        prior, draws = distribution(fit.priors[name]), fit.posterior[name].values.ravel()
        ends = [*prior.ppf([0.005, 0.995]), *np.quantile(draws, [0.005, 0.995])]
        grid = np.linspace(min(ends), max(ends), 200)
        heights, edges = np.histogram(draws, 25, density=True)
        panel.stairs(heights, edges, fill=True, color=series_style(0)["color"], label="Posterior")
        panel.plot(grid, prior.pdf(grid), color=INK, linestyle="--", label="Prior")
        panel.set(xlabel=name, yticks=(), xlim=(grid[0], grid[-1]))
        panel.locator_params(axis="x", nbins=4)
    for panel in panels[len(names) :]:
        panel.set_visible(False)
    marks.legend(figure, panels[0])
    return figure


def predictive(evaluation: Evaluation, method: str | None = None) -> Figure:
    """Plot what the model would reproduce against what was observed, along the first policy."""
    return predictive_figure(predictive_rows(evaluation, method), Words.of(evaluation))


def predictive_rows(evaluation: Evaluation, method: str | None) -> pd.DataFrame:
    """The predictive check, with the bad rate worded for the event."""
    words, fit = Words.of(evaluation), model_fit(evaluation, method)
    rows = predictive_check(fit, evaluation._policies[0], words.level)
    outcomes = words.shown(rows_of(rows, quantity="bad_rate"), 1)
    outcomes["observed"] = words.turned(outcomes["observed"], 1)
    return pd.concat([rows_of(rows, quantity="accepted"), outcomes])


def predictive_figure(table: pd.DataFrame, words: Words) -> Figure:
    """Draw the rows of :func:`predictive_rows`."""
    figure, panels = new_figure(1, 2, size=(6.4, 3.0))
    titles = {"accepted": "Accepted", "bad_rate": f"{capitalised(words.rate)} of the accepted"}
    for panel, (quantity, title) in zip(panels, titles.items(), strict=True):
        rows = rows_of(table, quantity=quantity)
        marks.band(panel, rows["band"], rows, 100, 0, f"Model, with {words.range}")
        panel.plot(rows["band"], 100 * rows["observed"], "x", color=INK, label="Observed")
        panel.set(xlabel="Band of the score", ylabel=marks.label(f"{title} (%)", 26))
        panel.set_xticks(rows["band"])
    marks.legend(figure, panels[0])
    return figure
