"""Lenders' logs with known truth: real applicants and outcomes, under simulated strategies."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.credit_books import read_book

CASES, DEVELOPMENT_ROWS, BOOKED = 6_000, 1_200, 0.65
# The new variable, and what an underwriter sees, are the outcome times these plus normal noise.
NEW_SIGNAL, PRIVATE_SIGNAL = 1.1, 0.8
LOGISTIC = LogisticRegression(C=0.3, max_iter=500)
BOOSTED = HistGradientBoostingClassifier(max_depth=4, max_iter=60, random_state=0)
CHALLENGERS = {"logistic": LOGISTIC, "boosted": BOOSTED, "logistic+new": LOGISTIC}
# A rule's column is drawn from this many that tell most of risk.
_CANDIDATE_COLUMNS = 4
Roles = dict[str, Any]


@dataclass(frozen=True)
class Lender:
    """A log with ``true_failed``, its features, and the roles that declare its strategy."""

    table: pd.DataFrame
    features: list[str]
    strategy: Roles


@dataclass(frozen=True)
class _Applicants:
    """Those who applied, and the earlier ones from whom the old strategy was learnt."""

    table: pd.DataFrame
    earlier: pd.DataFrame
    features: list[str]
    rng: np.random.Generator


def lender(world: str, seed: int, data: Path) -> Lender:
    """The old score is a logistic model of 60% of the columns, fitted to other applicants."""
    book, strategy = world.split()
    everyone, features = read_book(book, data)
    rng = np.random.default_rng([seed, *strategy.encode()])
    shuffled = everyone.iloc[rng.permutation(len(everyone))].reset_index(drop=True)
    first = min(DEVELOPMENT_ROWS, len(everyone) // 4)
    earlier, table = shuffled[:first], shuffled[first:][:CASES].copy()
    inputs = list(rng.choice(features, round(0.6 * len(features)), replace=False))
    terms = _terms(shuffled[inputs])
    old = clone(LOGISTIC).fit(terms[:first], earlier["true_failed"])
    table["old_score"] = old.decision_function(terms[first:][:CASES])
    table["old_probability"] = old.predict_proba(terms[first:][:CASES])[:, 1]
    declared = STRATEGIES[strategy](_Applicants(table, earlier, features, rng))
    if strategy == "lost-inputs":
        features = [name for name in features if name not in inputs[::2]]
    table["failed"] = table["true_failed"].where(table["accepted"] == 1)
    table["new_variable"] = NEW_SIGNAL * table["true_failed"] + rng.standard_normal(len(table))
    scores = {name: _cross_fitted(name, table, features, rng) for name in CHALLENGERS}
    return Lender(table.assign(**scores), features, declared)


def in_sample(name: str, world: Lender) -> np.ndarray:
    """A challenger that was fitted to all the booked loans, and so has seen their outcomes."""
    terms, booked = _inputs(name, world.table, world.features), world.table["accepted"] == 1
    model = clone(CHALLENGERS[name]).fit(terms[booked], world.table["true_failed"][booked])
    return model.predict_proba(terms)[:, 1]


def _cutoff(applicants: _Applicants, booked: float = BOOKED) -> Roles:
    table = applicants.table
    cutoff = float(table["old_score"].quantile(booked))
    table["accepted"] = (table["old_score"] <= cutoff).astype(int)
    return {"old_score": "old_score", "old_cutoff": cutoff}


def _cutoff_as_rule(applicants: _Applicants) -> Roles:
    _cutoff(applicants)
    return _by_rule(applicants.table, applicants.table["accepted"] == 1)


def _with_probability(applicants: _Applicants) -> Roles:
    return _cutoff(applicants) | {"old_probability": "old_probability"}


def _overrides(applicants: _Applicants, kept: float = 0.97) -> Roles:
    """Underwriters book the best 5% of the declined, and keep this share of those who pass."""
    table, declared = applicants.table, _cutoff(applicants)
    opinion, passes = _opinion(applicants), table["accepted"] == 1
    best, worst = opinion[~passes].quantile(0.05), opinion[passes].quantile(kept)
    table["accepted"] = (opinion <= np.where(passes, worst, best)).astype(int)
    return declared


def _judgement(applicants: _Applicants) -> Roles:
    opinion = _opinion(applicants)
    applicants.table["accepted"] = (opinion <= opinion.quantile(BOOKED)).astype(int)
    return {}


def _knock_out(applicants: _Applicants) -> Roles:
    return _by_rule(applicants.table, ~_barred(applicants))


def _both(applicants: _Applicants) -> Roles:
    score, barred = applicants.table["old_score"], _barred(applicants)
    passes = (score <= score[~barred].quantile(0.75)) & ~barred
    return _by_rule(applicants.table, passes) | {"old_score": "old_score"}


def _cap(applicants: _Applicants, declared: str) -> Roles:
    """Decline the riskier 15% to 35% of one number. A blank counts as the median."""
    table, earlier = applicants.table, applicants.earlier
    numbers = earlier[applicants.features].select_dtypes("number")
    numbers = numbers.loc[:, (numbers.nunique() > 20) & (numbers.notna().mean() > 0.7)]
    links = numbers.corrwith(earlier["true_failed"], method="spearman")
    name = applicants.rng.choice(links.abs().nlargest(_CANDIDATE_COLUMNS).index)
    table[name] = table[name].fillna(table[name].median())
    sign, share = np.sign(links[name]), applicants.rng.uniform(0.65, 0.85)
    risk = sign * table[name]
    limit = min(risk.quantile(share, interpolation="lower"), risk[risk < risk.max()].max())
    as_rule = _by_rule(table, risk <= limit)
    as_score = {"old_score": str(name), "old_cutoff": float(sign * limit)}
    as_score["higher_is_safer"] = [str(name)] * int(sign < 0)
    return {"rule": as_rule, "score": as_score, "nothing": {}}[declared]


def _real_rule(applicants: _Applicants) -> Roles:
    """Lending Club's own decisions stay. These thresholds match 94% of them."""
    table = applicants.table
    rule = (table["fico"] >= 660) & (table["inq_last_6mths"] <= 3) & (table["dti"] <= 25)
    table["old_rule"] = rule.astype(int)
    return {"old_rule": "old_rule"}


# The extrapolation's priors are fitted to these.
BY_RULES_ALONE = {
    "cut-off-50": partial(_cutoff, booked=0.5),
    "cut-off": _cutoff,
    "cut-off-85": partial(_cutoff, booked=0.85),
    "cut-off-as-rule": _cutoff_as_rule,
    "with-probability": _with_probability,
    "lost-inputs": _cutoff,
    "knock-out": _knock_out,
    "cut-off+knock-out": _both,
    "cap": partial(_cap, declared="rule"),
    "cap-as-score": partial(_cap, declared="score"),
    "low-overrides": partial(_overrides, kept=1),
}
DECLARED = BY_RULES_ALONE | {"overrides": _overrides}
STRATEGIES = DECLARED | {
    "undeclared-cap": partial(_cap, declared="nothing"),
    "judgement": _judgement,
    "real-rule": _real_rule,
}


def _by_rule(table: pd.DataFrame, passes: pd.Series) -> Roles:
    table["accepted"] = table["old_rule"] = passes.astype(int)
    return {"old_rule": "old_rule"}


def _opinion(applicants: _Applicants) -> pd.Series:
    table = applicants.table
    private = PRIVATE_SIGNAL * table["true_failed"] + applicants.rng.standard_normal(len(table))
    return table["old_score"] + PRIVATE_SIGNAL * private


def _barred(applicants: _Applicants) -> pd.Series:
    """One of the marks that went most clearly with failure among the earlier applicants."""
    everyone = pd.concat([applicants.earlier, applicants.table])
    earlier, best = applicants.earlier, {}
    for name in applicants.features:
        marks = _marks(everyone[name])
        marks = marks.loc[:, marks.mean().between(0.04, 0.3)]
        links = marks.loc[earlier.index].corrwith(earlier["true_failed"]).dropna()
        if len(links):
            best[name] = links.max(), marks[links.idxmax()]
    names = sorted(best, key=lambda name: -best[name][0])[:_CANDIDATE_COLUMNS]
    return best[applicants.rng.choice(names)][1].loc[applicants.table.index]


def _marks(column: pd.Series) -> pd.DataFrame:
    """A category's levels; or a number's blanks, and its values from some point on."""
    if column.dtype.kind not in "if":
        return pd.get_dummies(column, dummy_na=True)
    low, high = column.quantile([0.1, 0.9], interpolation="lower")
    marks = {"blank": column.isna(), "low": column <= low, "high": column >= high}
    return pd.DataFrame(marks | {"very low": column < low, "very high": column > high})


def _terms(columns: pd.DataFrame) -> np.ndarray:
    """As a modeller would prepare them: tails drawn in, gaps marked, and levels as 0 or 1."""
    numbers = columns.select_dtypes("number")
    clipped = numbers.clip(numbers.quantile(0.01), numbers.quantile(0.99), axis=1)
    scaled = ((clipped - clipped.mean()) / clipped.std()).fillna(0)
    levels = [pd.get_dummies(columns[name]) for name in columns.columns.difference(numbers.columns)]
    gaps = numbers.isna().loc[:, numbers.isna().any()]
    return pd.concat([scaled, gaps, *levels], axis=1).to_numpy(float)


def _inputs(challenger: str, table: pd.DataFrame, features: list[str]) -> np.ndarray:
    return _terms(table[features + ["new_variable"] * challenger.endswith("+new")])


def _cross_fitted(
    name: str, table: pd.DataFrame, features: list[str], rng: np.random.Generator
) -> np.ndarray:
    """A challenger, learnt in five folds from the booked loans."""
    terms = _inputs(name, table, features)
    booked, fold = table["accepted"].to_numpy() == 1, rng.permutation(len(table)) % 5
    failed, held_out = table["true_failed"].to_numpy(), np.empty(len(table))
    for rows in (fold == k for k in range(5)):
        model = clone(CHALLENGERS[name]).fit(terms[booked & ~rows], failed[booked & ~rows])
        held_out[rows] = model.predict_proba(terms[rows])[:, 1]
    return held_out
