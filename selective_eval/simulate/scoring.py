"""Score estimates against a known truth."""

import numpy as np
import pandas as pd

MEASURES = ("error", "bias", "coverage", "width", "interval_score")


def accuracy(curves: pd.DataFrame, by: list[str], level: float) -> pd.DataFrame:
    """Average each measure over the rows that a method filled, within each group.

    ``error`` is the mean absolute error. ``interval_score`` (Gneiting and Raftery 2007) is the
    width plus a penalty for each miss, so lower is better. ``answered`` is the share filled.
    """
    truth, lower, upper = curves["true_failure_rate"], curves["lower"], curves["upper"]
    miss = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    scored = curves[by].assign(
        error=(curves["failure_rate"] - truth).abs(),
        bias=curves["failure_rate"] - truth,
        # The truth can sit exactly on a bound, give or take rounding.
        coverage=(miss < 1e-9).where(miss.notna()).astype(float),
        width=upper - lower,
        interval_score=upper - lower + 2 / (1 - level) * miss,
        answered=curves["failure_rate"].notna() | miss.notna(),
    )
    return scored.groupby(by, sort=False).mean().reset_index()
