"""A trial plan's stated chance of settling, and its cost, against the real books' true outcomes.

    python -m benchmarks.trial_plans --data DIR

It plans on the unseen halves of `benchmarks.strategies`, whose fits it shares, and writes
benchmarks/results/trial_plans.csv.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

import selective_eval as se
from benchmarks.kernel_shared import publish
from benchmarks.strategies import LENDERS, Split, splits
from selective_eval.evaluate.result import assessment_of
from selective_eval.evaluate.trials import trial_design
from selective_eval.strategies.trial_plan import TrialDesign

SHARES, REPEATS = (0.25, 0.75), 1_000


def true_chance(design: TrialDesign, probabilities: np.ndarray, failed: np.ndarray) -> float:
    """Resample the swap-ins, draw the trial, and test its weighted bad rate."""
    rng, null = np.random.default_rng(0), design.break_even
    rows = rng.choice(np.flatnonzero(design.swap_in), (REPEATS, design.swap_in.sum()))
    weights = (rng.random(rows.shape) < probabilities[rows]) / probabilities[rows]
    weights = weights[is_drawn := weights.any(axis=1)]
    weights /= weights.sum(axis=1, keepdims=True)
    rates = (weights * failed[rows[is_drawn]]).sum(axis=1)
    variances = null * (1 - null) * (weights**2).sum(axis=1) + design.break_even_error**2
    return np.sum(abs(rates - null) > ndtri(0.95) * np.sqrt(variances)) / REPEATS


def cost_ratio(design: TrialDesign, probabilities: np.ndarray, failed: np.ndarray) -> float:
    """The true loss, over that of a uniform draw among the refused with the same true variance."""
    own = design.swap_in
    squares = (failed[own] - failed[own].mean()) ** 2 + 1e-12
    uniform = squares.sum() / (squares / probabilities[own]).sum()
    return (probabilities @ (failed * design.losses)) / (uniform * failed @ design.losses)


def run(split: Split, stakes: dict) -> Iterator[dict]:
    unseen = split.table[~split.is_seen]
    try:
        design, rows, _ = trial_design(assessment_of(split.fitted(**stakes)), unseen)
    except se.InputError as error:
        print(split.name, error)
        return
    failed = unseen["true_failed"].to_numpy()[rows]
    for share in SHARES:
        probabilities = design.probabilities(size := max(round(share * design.swap_in.sum()), 1))
        drawn = design.draw(probabilities, 0)
        _, lower, upper = design.loss(drawn, 0)
        yield {
            "book": split.name,
            "half": split.half,
            "objective": "profit" if stakes else "failures",
            "cases": size,
            "stated": design.chance_of_settling(probabilities),
            "true": true_chance(design, probabilities, failed),
            "cost_ratio": cost_ratio(design, probabilities, failed),
            "cost_in_range": lower - 1e-9 <= (failed * design.losses) @ drawn <= upper + 1e-9,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    warnings.simplefilter("ignore", UserWarning)
    runs = pd.DataFrame(
        row
        for split in splits(parser.parse_args().data, 1)
        if split.panel == LENDERS
        for stakes in ({}, split.stakes)
        for row in run(split, stakes)
    )
    publish("trial_plans", runs)
    runs["gap"] = (runs["stated"] - runs["true"]).abs()
    figures = ["stated", "true", "gap", "cost_ratio", "cost_in_range"]
    print(runs[figures].mean(), (runs["gap"] <= 0.1).mean(), runs["cost_ratio"].max())
    print(runs.groupby(pd.cut(runs["stated"], [0, 0.33, 0.67, 1]))[figures].agg("mean"))
