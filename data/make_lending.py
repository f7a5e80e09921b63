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


if __name__ == "__main__":
    lending_log().to_csv(Path(__file__).with_name("lending.csv"), index=False)
    simulate_lender().to_csv(Path(__file__).with_name("scorecard.csv"), index=False)
