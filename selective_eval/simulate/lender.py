"""A lender's log with known truth: a scorecard, a cut-off, a knock-out rule and overrides."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

_CUTOFF = 620
LENDER_OPTIONS: dict[str, Any] = {
    "decision": "approved",
    "outcome": "failed",
    "features": ["income", "debt_ratio", "late_payments"],
    "old_score": "old_points",
    "old_cutoff": _CUTOFF,
    "knockout": "insolvent",
    "scores": "new_points",
    "higher_is_safer": ["old_points", "new_points"],
    "gain": 400,
    "loss": 2_500,
}


def simulate_lender(cases: int = 5_000, seed: int = 0) -> pd.DataFrame:
    """Simulate applications. The challenger also reads overdraft use, as the old score did not.

    Underwriters overturn a few decisions near the cut-off, on an interview that is not recorded.
    """
    rng = np.random.default_rng(seed)
    wealth, statements, interview = rng.standard_normal((3, cases))
    debt_ratio, late_payments = rng.beta(2, 5, cases).round(2), rng.poisson(0.6, cases)
    insolvent = rng.random(cases) < 0.02
    on_paper = 3 * (debt_ratio - 0.29) - 0.4 * wealth + 0.5 * late_payments
    log_odds = -3.0 + on_paper + 1.3 * statements + 0.5 * interview + 2 * insolvent
    failed = rng.random(cases) < expit(log_odds)
    old_points = (645 - 40 * on_paper).round()
    passes, is_close = old_points >= _CUTOFF, abs(old_points - _CUTOFF) < 25
    overturned = is_close & np.where(passes, interview > 1.7, interview < -1.4)
    approved = (passes != overturned) & ~insolvent
    return pd.DataFrame(
        {
            "income": np.exp(10.6 + 0.35 * wealth).round(-2).astype(int),
            "debt_ratio": debt_ratio,
            "late_payments": late_payments,
            "overdraft_use": expit(statements).round(3),
            "insolvent": insolvent.astype(int),
            "old_points": old_points.astype(int),
            "new_points": (645 - 40 * (on_paper + 1.3 * statements)).round().astype(int),
            "approved": approved.astype(int),
            "failed": pd.Series(failed, dtype="Int64").where(approved),
            "true_failed": failed.astype(int),
        }
    )
