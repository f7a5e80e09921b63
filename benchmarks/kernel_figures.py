"""Redraw Figures 1 to 6 of Martinez-Taboada and Sejdinovic (2022) into ``docs/figures``.

python -m benchmarks.kernel_figures

The paper gives neither hyperparameters nor the data of Figures 1 and 2, so these are re-runs
and cannot match its figures point for point. Every one uses seed 0.
"""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from benchmarks.kernel_shared import HERE
from benchmarks.kernel_worlds import setting_a, setting_b
from selective_eval import ope
from selective_eval.kernel import RBF, MeanEmbedding, NuclearDominant
from selective_eval.report.charts.marks import COLOURS, INK, new_figure

METHODS = ("bayes-cfmp", "cfmp", "bayes-rcfme")
GRID = np.linspace(-3, 3, 120)
NOISE = 0.3


def small_model(rows):
    """Covariates are N(0, 3²), and the reward is sin(x / 2) plus noise."""
    rng = np.random.default_rng(0)
    x = rng.normal(0, 3, rows)
    reward = np.sin(x / 2) + rng.normal(0, NOISE, rows)
    return x, MeanEmbedding(x, reward, RBF(2.0), NuclearDominant(0.5, 0, 1), 0.1, literal=True)


def draw_posterior(panel, at, mean, lower, upper, label):
    panel.plot(at, mean, color=COLOURS[0], label=label)
    panel.fill_between(at, lower, upper, color=COLOURS[0], alpha=0.2, lw=0, label="95% band")


def shifts():
    x, model = small_model(100)
    figure, panels = new_figure(1, 4, (9, 2.8), sharey=True)
    for panel, shift in zip(panels, (5, 7, 9, 11), strict=True):
        posterior = model.counterfactual(x + shift, GRID)
        draw_posterior(panel, GRID, posterior.mean, *posterior.interval(0.95), "BayesCFME")
        panel.set(title=f"shift = {shift}", xlabel="reward")
    return figure


def against_truth():
    x, model = small_model(8)
    targets, variance = x + 1, 0.5**2 + NOISE**2
    truth = 0.5 / np.sqrt(variance) * RBF(np.sqrt(variance))(GRID, np.sin(targets / 2)).mean(axis=1)
    figure, (panel,) = new_figure(size=(6, 3.4))
    posterior = model.counterfactual(targets, GRID)
    draw_posterior(panel, GRID, posterior.mean, *posterior.interval(0.95), "BayesCFME")
    frequentist = replace(model, literal=False).counterfactual(targets, GRID).mean
    panel.plot(GRID, frequentist, "-.", color=COLOURS[1], label="CFME")
    panel.plot(GRID, truth, "--", color=INK, label="truth")
    panel.set(xlabel="reward", ylabel="embedding")
    return figure


@cache
def values(setting, logged, second):
    world = setting(logged, second)
    roles = {"context": "u", "action": "action", "reward": "reward", "outcome": "outcome"}
    tables = {"target": world.target, "outcomes": world.outcomes}
    found = ope(world.log, **roles, **tables, methods=METHODS, level=0.95).values
    return found.assign(alpha=found["policy"].astype(float), truth=found["policy"].map(world.truth))


def by_policy(setting, sizes):
    size = (9, 0.8 + 2 * len(sizes))
    figure, panels = new_figure(len(sizes), 3, size, sharex=True, sharey=True)
    for panel, ((logged, second), method) in zip(panels, product(sizes, METHODS), strict=True):
        table = values(setting, logged, second)
        rows = table[table["method"] == method]
        draw_posterior(
            panel, rows["alpha"], rows["value"], rows["lower"], rows["upper"], "estimate"
        )
        panel.plot(rows["alpha"], rows["truth"], "--", color=INK, label="truth")
        panel.set_title(f"{method}, N = {logged}, M = {second}", fontsize="medium")
    figure.supxlabel("α")
    figure.supylabel("mean outcome")
    return figure


if __name__ == "__main__":
    grid = list(product((100, 200), repeat=2))
    figures = [shifts(), against_truth()]
    figures += [
        by_policy(own, sizes) for sizes in (grid[:1], grid) for own in (setting_a, setting_b)
    ]
    folder = HERE.parent / "docs" / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    for number, figure in enumerate(figures, 1):
        legend = figure.axes[0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside upper center", ncols=4, frameon=False)
        figure.savefig(folder / f"kernel-{number}.png", dpi=90, metadata={"Software": None})
