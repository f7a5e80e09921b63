"""What kind of case a strategy swaps in, and what kind it swaps out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.strategies.bands import FEWEST_IN_A_BAND
from selective_eval.tables.frames import is_categorical

COLUMNS = ["feature", "level", "swap_in", "swap_out", "accepted_today", "difference"]
_MOST_LEVELS = 8


def profile(log: DecisionLog, accepted: Bools) -> pd.DataFrame:
    """Each number's mean, and each common category's share, in both swap sets and today's book.

    ``difference`` is the larger of the two sets' distances from today's book, in standard
    deviations.
    """
    sets = np.array([accepted & ~log.accepted, log.accepted & ~accepted, log.accepted])
    rows = []
    for name, level, values in _measures(log):
        weights = sets * log.weights * ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            means = weights @ np.nan_to_num(values) / weights.sum(axis=1)
            gaps = np.nan_to_num(abs(means[:2] - means[2]) / np.nanstd(values))
        rows.append((name, level, *means, gaps.max()))
    table = pd.DataFrame(rows, columns=COLUMNS).round(10)
    return table.sort_values("difference", ascending=False, kind="stable", ignore_index=True)


def _measures(log: DecisionLog) -> Iterator[tuple[str, str, Floats]]:
    for name in sorted(set(log.roles.modelled) - set(log.roles.strata)):
        column = log.cases[name]
        if not is_categorical(column):
            if column.notna().any():
                yield name, "", column.to_numpy(float)
            continue
        counts = column.value_counts(sort=False)
        for level in counts[counts >= FEWEST_IN_A_BAND].nlargest(_MOST_LEVELS).index:
            yield name, str(level), (column == level).to_numpy(float)
