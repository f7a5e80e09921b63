"""Regenerate the simulated loan books: ``python data/make_lending.py``.

In ``lending.csv``, underwriters saw an interview that was never recorded, and gave too little
weight to late payments. The file does not say who decided.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from selective_eval.simulate.lender import simulate_lender

CASES = 3_000
HIDDEN_CORRELATION = 0.3


def lending_log(seed: int = 0) -> pd.DataFrame:
    """Simulate applications, with every applicant's true outcome in ``true_default``."""
    rng = np.random.default_rng(seed)
    young = rng.random(CASES) < 0.3
    income = np.exp(rng.normal(10.6 - 0.2 * young, 0.35)).round(-2)
    debt_ratio = rng.beta(2, 5, CASES).round(2)
    late_payments = rng.poisson(0.6, CASES)
    amount = (income * rng.uniform(0.05, 0.3, CASES)).round(-2)
    interview, luck = rng.standard_normal((2, CASES))
    on_paper = 2.2 * (debt_ratio - 0.29) - (income - 40_000) / 40_000
    refusal = -0.75 + 1.2 * on_paper + 0.1 * late_payments + 0.3 * young + interview
    hidden = HIDDEN_CORRELATION * interview + np.sqrt(1 - HIDDEN_CORRELATION**2) * luck
    default = -1.45 + on_paper + 0.5 * late_payments + hidden > 0
    return pd.DataFrame(
        {
            "application": [f"A{number:04d}" for number in range(CASES)],
            "age_band": np.where(young, "under 30", "30 and over"),
            "income": income.astype(int),
            "debt_ratio": debt_ratio,
            "late_payments": late_payments,
            "amount": amount.astype(int),
            "margin": (0.18 * amount).round().astype(int),
            "exposure": (0.7 * amount).round().astype(int),
            "points": (640 - 60 * (on_paper + 0.5 * late_payments)).round().astype(int),
            "approved": (refusal < 0).astype(int),
            "default": pd.Series(default, dtype="Int64").where(refusal < 0),
            "true_default": default.astype(int),
        }
    )


def extract(cases: int = 8_000, seed: int = 1) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two years of a scorecard's applications on 2025-12-31: the booked, and the declined."""
    table, rng = simulate_lender(cases, seed), np.random.default_rng([seed, 1])
    bad, booked = table["true_failed"] == 1, table["approved"] == 1
    applied = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        np.sort(rng.integers(0, 715, cases)), "D"
    )
    amount = (table["income"] * rng.uniform(0.05, 0.3, cases)).round(-2).astype(int)
    # Other lenders take the better of the declined, and their loans do not end quite as ours would.
    appeal = (table["new_points"] - 600) / 80 - 0.5 * bad + rng.standard_normal(cases)
    bureau = pd.Series(np.where(rng.random(cases) < np.where(bad, 0.8, 0.04), "Y", "N"))
    bureau = bureau.where(np.where(booked, rng.random(cases) < 0.4, appeal > 0))
    table = table.drop(columns=["overdraft_use", "approved", "failed", "true_failed"]).assign(
        applied=applied,
        amount=amount,
        margin=(0.08 * amount).round().astype(int),
        bureau_bad=bureau,
    )
    table.insert(0, "application", [f"A{number:04d}" for number in range(cases)])
    return table.join(_performance(table, bad, rng))[booked], table[~booked]


def _performance(table: pd.DataFrame, bad: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    """The bad default within a year, and riskier ones sooner. A few others default later."""
    cases, opened = len(table), table["applied"] + pd.Timedelta(days=7)
    soon = 60 + 300 * rng.beta(1.6, np.exp((700 - table["new_points"]) / 200))
    defaults = bad | (rng.random(cases) < 0.03)
    days = np.where(
        defaults, np.where(bad, soon, rng.uniform(370, 730, cases)), rng.exponential(1_500, cases)
    )
    closed = opened + pd.to_timedelta(days.round(), "D")
    taken_up = rng.random(cases) > 0.04
    has_ended = taken_up & (closed <= "2025-12-31")
    lost = table["amount"] * (1 - days / 1_100) * rng.beta(3, 0.8, cases)
    conditions = [~taken_up, ~has_ended, defaults]
    return pd.DataFrame(
        {
            "status": np.select(conditions, ["Not taken up", "Live", "Default"], "Settled"),
            "opened": opened.where(taken_up),
            "closed": closed.where(has_ended),
            "written_off": lost.where(has_ended & defaults).round().astype("Int64"),
        }
    )


if __name__ == "__main__":
    lending_log().to_csv(Path(__file__).with_name("lending.csv"), index=False)
    simulate_lender().to_csv(Path(__file__).with_name("scorecard.csv"), index=False)
    simulate_lender(seed=2).to_csv(Path(__file__).with_name("later.csv"), index=False)
    for name, part in zip(("booked", "declined"), extract(), strict=True):
        part.to_csv(Path(__file__).with_name(f"{name}.csv"), index=False)
