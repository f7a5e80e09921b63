"""Lenders' logs with known truth: real applicants and outcomes, under simulated strategies."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

CASES, DEVELOPMENT_ROWS, BOOKED = 6_000, 1_200, 0.65
STRATEGIES = ("cut-off", "overrides", "knock-out", "judgement")
WORLDS = (
    *(f"{book} {strategy}" for book in ("taiwan", "lendingclub") for strategy in STRATEGIES),
    "lendingclub real-rule",
)
# The new variable, and what an underwriter sees, are the outcome times these plus normal noise.
NEW_SIGNAL, PRIVATE_SIGNAL = 1.1, 0.8
LEARNERS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)),
    "boosted": HistGradientBoostingClassifier(max_depth=4, learning_rate=0.08, random_state=0),
}


@dataclass(frozen=True)
class Lender:
    """A log with ``true_failed``, its features, and the roles that declare its strategy."""

    table: pd.DataFrame
    features: list[str]
    strategy: dict[str, Any]
    challengers: list[str]


def lender(world: str, seed: int, data: Path) -> Lender:
    book, strategy = world.split()
    return lender_on(*_read(book, data), strategy, seed)


def lender_on(everyone: pd.DataFrame, features: list[str], strategy: str, seed: int) -> Lender:
    """The old score is a logistic model of 60% of the columns, fitted to other applicants."""
    rng = np.random.default_rng(seed)
    shuffled = everyone.iloc[rng.permutation(len(everyone))].reset_index(drop=True)
    earlier, table = shuffled[:DEVELOPMENT_ROWS], shuffled[DEVELOPMENT_ROWS:][:CASES].copy()
    inputs = list(rng.choice(features, round(0.6 * len(features)), replace=False))
    old = clone(LEARNERS["logistic"]).fit(earlier[inputs], earlier["true_failed"])
    table["old_score"] = old.decision_function(table[inputs])
    table["old_probability"] = old.predict_proba(table[inputs])[:, 1]
    declared = _decide(table, strategy, rng)
    table["failed"] = table["true_failed"].where(table["accepted"] == 1)
    table["new_variable"] = NEW_SIGNAL * table["true_failed"] + rng.standard_normal(len(table))
    challengers = _challengers(table, features, rng)
    return Lender(table.assign(**challengers), features, declared, list(challengers))


def _read(book: str, data: Path) -> tuple[pd.DataFrame, list[str]]:
    if book == "taiwan":
        table = pd.read_csv(data / "taiwan_credit.csv.gz").drop(columns="ID")
        features = list(table.columns[:-1])
        failed = table.pop("default.payment.next.month")
        return table.assign(true_failed=failed, barred=table["PAY_0"] >= 2), features
    table = pd.read_csv(data / "lendingclub_policy.csv.gz")
    table["small_business"] = (table["purpose"] == "small_business").astype(int)
    # The interest rate is left out, as it was set with the decision.
    features = [*table.loc[:, "installment":"pub_rec"].columns, "small_business"]
    barred = (table["small_business"] == 1) | (table["inq_last_6mths"] > 5)
    return table.assign(barred=barred), features


def _decide(table: pd.DataFrame, strategy: str, rng: np.random.Generator) -> dict[str, Any]:
    """Add the decisions to the table, and give the roles that declare them."""
    score = table["old_score"]
    private = PRIVATE_SIGNAL * table["true_failed"] + rng.standard_normal(len(table))
    opinion, cutoff = score + PRIVATE_SIGNAL * private, float(score.quantile(BOOKED))
    passes = score <= cutoff
    if strategy == "real-rule":
        rule = (table["fico"] >= 660) & (table["inq_last_6mths"] <= 3) & (table["dti"] <= 25)
        table["old_rule"] = rule.astype(int)
        return {"old_rule": "old_rule"}
    if strategy == "judgement":
        table["accepted"] = (opinion <= opinion.quantile(BOOKED)).astype(int)
        return {}
    if strategy == "knock-out":
        passes = (score <= score[~table["barred"]].quantile(0.75)) & ~table["barred"]
        table["accepted"] = table["old_rule"] = passes.astype(int)
        return {"old_rule": "old_rule", "old_score": "old_score"}
    if strategy == "overrides":
        best, worst = opinion[~passes].quantile(0.05), opinion[passes].quantile(0.97)
        passes = opinion <= np.where(passes, worst, best)
    table["accepted"] = passes.astype(int)
    return {"old_score": "old_score", "old_cutoff": cutoff}


def _challengers(
    table: pd.DataFrame, features: list[str], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each learner on the booked loans: cross-fitted or not, with the new variable or not."""
    booked, fold = table["accepted"].to_numpy() == 1, rng.permutation(len(table)) % 5
    failed, scores = table["true_failed"].to_numpy(), {}
    for name, learner in LEARNERS.items():
        for suffix, columns in (("", features), ("+new", [*features, "new_variable"])):
            x, held_out = table[columns].to_numpy(float), np.empty(len(table))
            for rows in (fold == k for k in range(5)):
                model = clone(learner).fit(x[booked & ~rows], failed[booked & ~rows])
                held_out[rows] = model.predict_proba(x[rows])[:, 1]
            scores[name + suffix] = held_out
            model = clone(learner).fit(x[booked], failed[booked])
            scores[f"{name}{suffix} in-sample"] = model.predict_proba(x)[:, 1]
    return scores
