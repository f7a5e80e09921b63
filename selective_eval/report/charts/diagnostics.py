"""Charts of the sampler's behaviour and of the model's fit."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy.stats import rankdata

from selective_eval.cfbi.fit import SignalFit
from selective_eval.cfbi.model import draw_sizes
from selective_eval.cfbi.priors import Prior, scipy_distribution
from selective_eval.cfbi.sampling.diagnostics import relative_jump_size
from selective_eval.core import InputError
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.report.charts import marks
from selective_eval.report.charts.marks import INK, Ax, series_style
from selective_eval.report.findings import rows_of
from selective_eval.report.words import Words, capitalised

MOST_PRIORS = 6
_MOST_PARAMETERS = 4
_RANK_BINS = 10


def traces(fit: SignalFit, ax: Ax = None) -> Figure:
    """Plot each chain's draws and ranks, for the main parameters and the slowest one.

    Of a sweep, the run with the highest R-hat is shown.
    """
    run, parameters = _chains_of(fit)
    size = (6.4, 0.9 + 1.05 * len(parameters))
    panels = marks.panels(ax, size, 2 * len(parameters), 2, sharex="col", width_ratios=(2, 1))
    for trace, rank, name in zip(panels[::2], panels[1::2], parameters, strict=True):
        values = parameters[name]
        ranks = (rankdata(values).reshape(values.shape) - 0.5) / values.size
        for chain, (draws, own) in enumerate(zip(values, ranks, strict=True)):
            style = series_style(chain, marker="")
            trace.plot(draws, linewidth=0.6, **style)
            heights, edges = np.histogram(own, _RANK_BINS, (0, 1), density=True)
            rank.plot(edges[1:] - 0.5 / _RANK_BINS, heights, label=f"Chain {chain + 1}", **style)
        trace.set_title(name, loc="left", fontsize=9, y=1)
        trace.locator_params(axis="y", nbins=3)
        rank.set_ylim(0, max(2, rank.get_ylim()[1]))
        rank.set_yticks([1], ["even"])
    panels[-2].set_xlabel(f"Draw of {run}")
    panels[-1].set(xlabel="Rank", xticks=(0, 0.5, 1))
    return marks.finished(panels[1], ax, columns=4)


def priors(fit: OutcomeModel, ax: Ax = None) -> Figure:
    """Plot up to six priors against their posteriors: the hidden signal's, or else the stages'."""
    if fit.sampled and not fit.sampled.request.priors:
        raise InputError("This fit was sampled elsewhere, so its priors are not known.")
    # A stage lists its regression first, and its assumptions are of more interest.
    stated = (
        scalars_with_priors(fit.sampled)
        if fit.sampled
        else dict(reversed(fit.stage_priors.items()))
    )
    posterior = fit.posterior
    names = [name for name in stated if posterior[name].size == fit.size][:MOST_PRIORS]
    if not names:
        raise InputError(
            f"The {fit.method} method has no parameter with a prior. Choose a cfbi model."
        )
    rows = -(-len(names) // 3)
    panels = marks.panels(ax, (6.4, 0.4 + 1.5 * rows), len(names), columns=3)
    for panel, name in zip(panels, names, strict=True):
        prior, draws = scipy_distribution(stated[name]), posterior[name].values.ravel()
        ends = [*prior.ppf([0.005, 0.995]), *np.quantile(draws, [0.005, 0.995])]
        grid = np.linspace(min(ends), max(ends), 200)
        heights, edges = np.histogram(draws, 25, density=True)
        panel.stairs(heights, edges, fill=True, color=series_style(0)["color"], label="Posterior")
        panel.plot(grid, prior.pdf(grid), color=INK, linestyle="--", label="Prior")
        panel.set(xlabel=name.replace("extrapolation_", ""), yticks=(), xlim=(grid[0], grid[-1]))
        panel.locator_params(axis="x", nbins=4)
    return marks.finished(panels[0], ax)


def worded_predictive(rows: pd.DataFrame, words: Words) -> pd.DataFrame:
    """A predictive check, with the bad rate worded for the event."""
    outcomes = words.shown(rows_of(rows, quantity="bad_rate"), 1)
    outcomes["observed"] = words.turned(outcomes["observed"], 1)
    return pd.concat([rows_of(rows, quantity="accepted"), outcomes])


def predictive(table: pd.DataFrame, words: Words, ax: Ax = None) -> Figure:
    """Plot the rows of :func:`worded_predictive`."""
    panels = marks.panels(ax, (6.4, 3.0), 2, columns=2)
    titles = {"accepted": "Accepted", "bad_rate": f"{capitalised(words.rate)} of the accepted"}
    for panel, (quantity, title) in zip(panels, titles.items(), strict=True):
        rows = rows_of(table, quantity=quantity)
        marks.band(panel, rows["band"], rows, 100, 0, f"Model, with {words.range}")
        panel.plot(rows["band"], 100 * rows["observed"], "x", color=INK, label="Observed")
        panel.set(xlabel="Band of the score", ylabel=marks.label(f"{title} (%)", 26))
        panel.set_xticks(rows["band"])
    return marks.finished(panels[0], ax)


def _chains_of(fit: SignalFit) -> tuple[str, dict[str, np.ndarray]]:
    """Name one run of the sampler, and give its slowest and its main parameters, by chain."""
    if not fit.diagnostics:
        raise InputError("A Laplace approximation has no chains. Evaluate with --exact.")
    runs = list(fit.diagnostics)
    worst = max(runs, key=lambda run: np.nan_to_num(fit.diagnostics[run].r_hat, nan=np.inf))
    posterior = fit.posterior.isel(rho=runs.index(worst), drop=True, missing_dims="ignore")
    slowest = fit.diagnostics[worst].slowest
    names = dict.fromkeys(["rho", slowest, "failure_intercept", *scalars_with_priors(fit)])
    chosen = dict(_least_mixed(posterior[name]) for name in names if name in posterior)
    return worst, dict(list(chosen.items())[:_MOST_PARAMETERS])


def scalars_with_priors(fit: SignalFit) -> dict[str, Prior]:
    """The single parameters that were estimated under a stated prior, ``rho`` first."""
    priors, count = fit.request.priors, len(draw_sizes(fit.posterior))
    names = [n for n in priors if n in fit.posterior.data_vars and fit.posterior[n].ndim == count]
    return {name: priors[name] for name in sorted(names, key=lambda name: name != "rho")}


def _least_mixed(variable: xr.DataArray) -> tuple[str, np.ndarray]:
    """Of a vector, take the element whose draws are most alike from one step to the next."""
    values = variable.values.reshape(*variable.shape[:2], -1)
    slowest = np.argmin(relative_jump_size(np.moveaxis(values, -1, 0)))
    return f"{variable.name}{' (slowest)' if variable.ndim > 2 else ''}", values[..., slowest]
