"""The worlds of the accuracy benchmark: decision logs whose hidden outcomes are known."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from selective_eval.simulate.deciders import PAPER_NOISE, assign, decide
from selective_eval.simulate.logs import deal, simulate_log

TAIWAN_FEATURES = [
    *("LIMIT_BAL", "AGE", "EDUCATION", "PAY_3", "PAY_5", "BILL_AMT1", "BILL_AMT3"),
    *("PAY_AMT1", "PAY_AMT2", "PAY_AMT3"),
]
COMPAS_FEATURES = ["age_cat", "race", "sex", "priors_count", "c_charge_degree"]


@dataclass(frozen=True)
class World:
    """One log, with columns decider, accepted, failed, true_failed and score, and its roles."""

    table: pd.DataFrame
    features: list[str]
    extra_roles: dict[str, Any] = field(default_factory=dict)
    # With sampling weights the truth is that of the whole log, from which the table was drawn.
    population: pd.DataFrame | None = None

    @property
    def roles(self) -> dict[str, Any]:
        named = {"decision": "accepted", "outcome": "failed", "decider": "decider"}
        return named | {"features": self.features} | self.extra_roles


def paper(seed: int, data: Path | None = None, **options: Any) -> World:
    """The paper's design: half of 50 deciders train the policy, and the rest are evaluated."""
    table = simulate_log(seed=seed, **options)
    training = table["decider"].isin(sorted(set(table["decider"]))[:25])
    return World(_scored(table[~training], table[training], ["x"]), ["x"])


def variant(
    seed: int,
    data: Path | None = None,
    *,
    hidden: str = "normal",
    outcome: str = "logistic",
    skill: str = "equal",
    deciders: int = 25,
    noise: float = PAPER_NOISE,
    x_weight: float = 1.0,
    hidden_effect: float = 1.0,
    base: float = 0.0,
    court: str | None = None,
    second_variable: bool = False,
    good_accounts_kept: float = 1.0,
    cases: int = 2_500,
    strata: int = 0,
) -> World:
    """Cases before independent deciders, with one of the paper's assumptions broken."""
    rng = np.random.default_rng(seed)
    x, w, decision_noise, outcome_noise = rng.standard_normal((4, cases))
    decider, leniency = assign(cases, deciders, rng), rng.uniform(0.1, 0.9, deciders)
    table = pd.DataFrame({"decider": decider, "x": x, "score": x + w if second_variable else x})
    z = _HIDDEN[hidden](rng, cases)
    risk = x_weight * table["score"].to_numpy() + z
    if strata:  # Each decider sits in one court, whose cases have a risk of their own.
        table["court"] = decider % strata
        risk += rng.normal(0, 0.5, strata)[table["court"]]
    noises = {
        "equal": np.full(deciders, noise),
        "half-guessing": np.where(np.arange(deciders) % 2, 6.0, noise),
        "varied": rng.uniform(0.1, 1.5, deciders),
        "lenient-noisier": 0.1 + 1.4 * (leniency - 0.1) / 0.8,
    }[skill]
    in_safe_court = (decider % 2 == 1) & (court is not None)
    if court:
        # The lenient deciders sit in the court whose cases are safer.
        table["court"] = np.where(in_safe_court, "south", "north")
        leniency = (leniency - 0.1) * 0.625 + np.where(np.arange(deciders) % 2, 0.4, 0.1)
    seen = risk + noises[decider] * decision_noise
    if skill == "half-guessing":  # Such noise would swamp the differences in leniency.
        seen /= np.sqrt(risk.var() + noises**2)[decider]
    accepted = decide("independent", seen, decider, leniency, rng)
    logits = base + risk + PAPER_NOISE * outcome_noise + (0.75 - 1.5 * in_safe_court) * bool(court)
    logits += 0.5 * (x**2 - 1) * (outcome == "quadratic") + (hidden_effect - 1) * z
    fails = logits > 0 if outcome == "threshold" else rng.random(cases) < expit(logits)
    table = table.assign(
        accepted=accepted.astype(int),
        failed=np.where(accepted, fails, np.nan),
        true_failed=fails.astype(int),
    )
    if good_accounts_kept < 1:
        chance = np.where(accepted & ~fails, good_accounts_kept, 1.0)
        sample = table.assign(weight=1 / chance)[rng.random(cases) < chance]
        return World(sample, ["x"], {"weight": "weight"}, population=table)
    return World(table, ["x"], {"strata": ["court"]} if strata or court == "declared" else {})


def compas(seed: int, data: Path, judges: int) -> World:
    """Judges release by COMPAS score. Half train a policy on five features; half are evaluated."""
    table = pd.read_csv(data / "compas.csv").query("-30 <= days_b_screening_arrest <= 30")
    table = deal(
        table.rename(columns={"two_year_recid": "failed"}),
        outcome="failed",
        signal="decile_score",
        deciders=judges,
        leniency=(0.1, 0.5, 0.9),
        seed=seed,
    )
    training = table["decider"].isin(sorted(set(table["decider"]))[: judges // 2])
    return World(_scored(table[~training], table[training], COMPAS_FEATURES), COMPAS_FEATURES)


def taiwan(
    seed: int, data: Path, leniency: tuple[float, float] = (0.1, 0.9), **roles: Any
) -> World:
    """40 deciders rank 8,000 cases by a boosted model's log-odds; the analyst has 10 columns."""
    table = _taiwan_with_signal(data).sample(16_000, random_state=seed)
    options = {"outcome": "failed", "signal": "signal", "leniency": leniency, "noise": 0.3}
    table = deal(table, deciders=80, seed=seed, **options)
    training = table["decider"].isin(sorted(set(table["decider"]))[:40])
    scored = _scored(table[~training], table[training], TAIWAN_FEATURES)
    return World(scored, TAIWAN_FEATURES, roles)


def all_of_taiwan(seed: int, data: Path) -> World:
    """The same with all 30,000 cases. The policy learns from another dealing of 8,000 of them."""
    options = {"outcome": "failed", "signal": "signal", "leniency": (0.1, 0.9), "noise": 0.3}
    table = deal(_taiwan_with_signal(data), deciders=40, seed=seed, **options)
    training = taiwan(seed, data).table.rename(index="training {}".format)
    return World(_scored(table, training, TAIWAN_FEATURES), TAIWAN_FEATURES)


@cache
def _taiwan_with_signal(data: Path) -> pd.DataFrame:
    table = pd.read_csv(data / "taiwan_credit.csv.gz", index_col="ID")
    failed = table.pop("default.payment.next.month")
    model = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)
    risk = cross_val_predict(model, table, failed, cv=2, method="predict_proba")[:, 1]
    return table.assign(failed=failed, signal=logit(risk))


def _scored(table: pd.DataFrame, training: pd.DataFrame, features: list[str]) -> pd.DataFrame:
    """Score ``table`` by a logistic regression on the accepted cases of ``training``."""
    columns = pd.get_dummies(pd.concat([table, training])[features], dtype=float)
    accepted = training[training["accepted"] == 1]
    model = make_pipeline(StandardScaler(), LogisticRegression())
    model.fit(columns.loc[accepted.index], accepted["failed"].astype(int))
    return table.assign(score=model.decision_function(columns.loc[table.index]).round(10))


# Each has mean 0 and variance 1.
_HIDDEN: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "log-normal": lambda rng, n: (rng.lognormal(size=n) - np.e**0.5) / (np.e * (np.e - 1)) ** 0.5,
    "binary": lambda rng, n: ((rng.random(n) < 0.2) - 0.2) / 0.4,
}

PAPER_WORLDS = {
    "batch": partial(paper, kind="batch"),
    "independent": partial(paper, kind="independent"),
    "random": partial(paper, kind="random"),
    "probabilistic": partial(paper, kind="probabilistic"),
    "leniency-capped": partial(paper, leniency=(0.1, 0.5)),
    "hidden-weight-5": partial(paper, hidden_weight=5),
    "compas-12": partial(compas, judges=12),
    "compas-24": partial(compas, judges=24),
    "compas-48": partial(compas, judges=48),
}
WORLDS: dict[str, Callable[..., World]] = PAPER_WORLDS | {
    "threshold-outcome": partial(variant, outcome="threshold"),
    "skill-varies": partial(variant, skill="varied"),
    "lenient-noisier": partial(variant, skill="lenient-noisier"),
    "half-guessing": partial(variant, skill="half-guessing"),
    "quadratic-outcome": partial(variant, outcome="quadratic"),
    "log-normal": partial(variant, hidden="log-normal"),
    "binary": partial(variant, hidden="binary"),
    # Deciders act on a skewed signal that says nothing of risk, or one that points the wrong way.
    "irrelevant-signal": partial(variant, hidden="log-normal", hidden_effect=0.0),
    "misleading-signal": partial(variant, hidden_effect=-0.5),
    "court-left-out": partial(variant, court="left-out"),
    "court-declared": partial(variant, court="declared"),
    "small-caseloads": partial(variant, deciders=500),
    "score-knows-more": partial(variant, second_variable=True),
    "third-fewer-failures": partial(variant, x_weight=2.0, noise=2.2, base=-0.5),
    "good-accounts-sampled": partial(variant, good_accounts_kept=0.25),
    "taiwan": taiwan,
    "taiwan-linear": partial(taiwan, splines=False),
    "taiwan-narrow": partial(taiwan, leniency=(0.7, 0.8)),
    "many-strata": partial(variant, cases=4_800, deciders=800, strata=400),
    "log-normal-large": partial(variant, hidden="log-normal", cases=100_000),
    "binary-large": partial(variant, hidden="binary", cases=100_000),
    "taiwan-large": all_of_taiwan,
}
NEEDS_PUBLIC_DATA = tuple(name for name in WORLDS if name.startswith(("compas", "taiwan")))
