"""The Gini on all applicants of a learner that is trained in each way, on the real loan books.

    python -m benchmarks.reject_inference --data DIR

It resumes from benchmarks/runs/reject_inference, and writes
benchmarks/results/reject_inference.csv.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import selective_eval as se
from benchmarks.accuracy import run_missing
from benchmarks.credit_books import BOOKS
from benchmarks.for_docs import print_markdown
from benchmarks.kernel_shared import timed
from benchmarks.lending_priors import priors_without
from benchmarks.lending_worlds import BOOSTED, LOGISTIC, lender
from benchmarks.measure import RESULTS, RUNS
from selective_eval.core.outputs import write_csv
from selective_eval.parallel.workers import Workers
from selective_eval.simulate.lender import simulate_lender

WAYS = "cut-off", "knock-out", "overrides"
SEEDS = 2
LEARNERS = {"logistic": LOGISTIC, "boosted": BOOSTED}
OURS = "model", "fuzzy", "parcelling", "reweighting"
METHODS = "accepts only", *OURS, "self-labelling", "every outcome"
PREPARED = make_column_transformer(
    (
        make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()),
        make_column_selector(dtype_include="number"),
    ),
    remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
)


def self_labelled(cases: pd.DataFrame, failed: np.ndarray, seed: int) -> np.ndarray:
    """Bias-aware self-labelling (Kozodoi et al. 2025), for five rounds and with no early stop.

    The twentieth of the refused least like the accepted are set aside. In each round a lasso
    labels the safest 1% and the riskiest 2% of a sample of four fifths of the rest.
    """
    terms, failed, rng = (
        clone(PREPARED).fit_transform(cases),
        failed.copy(),
        np.random.default_rng(seed),
    )
    known = ~np.isnan(failed)
    likeness = IsolationForest(random_state=seed).fit(terms[known]).score_samples(terms)
    is_open = ~known & (likeness > np.quantile(likeness[~known], 0.05))
    for _ in range(5):
        known = ~np.isnan(failed)
        lasso = LogisticRegression(solver="liblinear", l1_ratio=1).fit(terms[known], failed[known])
        rows = np.flatnonzero(is_open & ~known & (rng.random(len(failed)) < 0.8))
        rows, count = rows[lasso.decision_function(terms[rows]).argsort()], max(len(rows) // 100, 1)
        failed[rows[:count]], failed[rows[-2 * count :]] = 0, 1
    return failed


def run(book: str, way: str, seed: int, data: Path) -> pd.DataFrame:
    """Train on two thirds of the applicants, and test on every true outcome of the rest."""
    warnings.simplefilter("ignore")
    world, rows = lender(f"{book} {way}", seed, data), []
    is_test = np.arange(len(world.table)) % 3 == 0
    train, test, features = world.table[~is_test], world.table[is_test], world.features
    roles = world.strategy | {"decision": "accepted", "features": features}
    roles |= {
        "priors": {"extrapolation": priors_without(book)},
        "sampler": {"chains": 1, "draws": 200},
    }
    outcomes = {"accepts only": train["failed"], "every outcome": train["true_failed"]}
    outcomes["self-labelling"] = self_labelled(train[features], train["failed"].to_numpy(), seed)
    for name, learner in LEARNERS.items():
        model, fitted = make_pipeline(PREPARED, learner), {}
        for method, y in outcomes.items():
            known = ~np.isnan(np.asarray(y, float))
            fitted[method] = clone(model).fit(train[features][known], np.asarray(y)[known])
        for method in OURS:
            fitted[method] = se.RejectInference(model, method, **roles).fit(train, train["failed"])
        ginis = {
            method: 2 * roc_auc_score(test["true_failed"], own.predict_proba(test[features])[:, 1])
            - 1
            for method, own in fitted.items()
        }
        rows.append({"book": book, "way": way, "learner": name} | ginis)
    return pd.DataFrame(rows)


def seconds_for_a_large_book() -> float:
    """50,000 applicants under a cut-off, with a learner that takes next to no time."""
    table = simulate_lender(50_000, 2027)
    table["approved"] = 1 * (table["old_points"] >= 620)
    roles = {"decision": "approved", "features": ["income", "debt_ratio", "late_payments"]}
    roles |= {"old_score": "old_points", "old_cutoff": 620, "higher_is_safer": "old_points"}
    model = se.RejectInference(make_pipeline(StandardScaler(), LOGISTIC), **roles)
    return timed(model.fit, table, table["true_failed"].where(table["approved"] == 1))[1]["wall_s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    options = parser.parse_args()
    print(f"50,000 applicants: {seconds_for_a_large_book():.1f} s")
    folder = RUNS / "reject_inference"
    calls = {
        folder / f"{book} {way}.{seed}.csv": partial(run, book, way, seed, options.data)
        for seed in range(SEEDS)
        for way in WAYS
        for book in BOOKS
    }
    run_missing(calls, Workers())
    runs = pd.concat(map(pd.read_csv, calls), ignore_index=True)[
        ["book", "way", "learner", *METHODS]
    ]
    write_csv(RESULTS / "reject_inference.csv", runs.round(4))
    for key in ("learner", "way", "book"):
        means = runs.groupby(key, sort=False)[list(METHODS)].mean().map("{:.3f}".format)
        print_markdown([key, *means], means.reset_index().to_numpy().tolist())


if __name__ == "__main__":
    main()
