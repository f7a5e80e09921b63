"""Turn a fully labelled table into a decision log, with the truth kept."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from selective_eval.core.messages import InputError
from selective_eval.core.options import require_between, require_count
from selective_eval.simulate.deciders import assign, decide, decider_names, draw_leniencies
from selective_eval.tables.frames import as_numbers, rows_where, select_columns
from selective_eval.tables.labels import as_categories


def deal(
    table: pd.DataFrame,
    *,
    outcome: str,
    signal: str,
    deciders: int = 50,
    kind: str = "batch",
    leniency: Sequence[float] = (0.1, 0.9),
    noise: float = 0.0,
    seed: int = 0,
) -> pd.DataFrame:
    """Deal labelled cases to simulated deciders, and hide the outcomes of those they refuse.

    Parameters
    ----------
    table
        Cases whose outcomes are all known. It is not changed.
    outcome
        The outcome column.
    signal
        The numeric column by which deciders judge, where higher is riskier. Leave it out of the
        features afterwards, and it is the hidden confounder.
    deciders, kind, leniency, seed
        As for :func:`simulate_log`.
    noise
        The standard deviation of normal noise on the signal, in the signal's units.

    Returns
    -------
    pandas.DataFrame
        The table with ``decider`` and ``accepted`` added, the outcome blank where refused, and the
        truth in ``true_<outcome>`` and ``true_leniency``.
    """
    chosen = select_columns(table, (outcome, signal))
    seen = as_numbers(chosen.iloc[:, 1])
    for column in (as_categories(chosen.iloc[:, 0]), seen):
        if column.isna().any():
            raise InputError(
                f"Column {column.name!r} is missing in {rows_where(column.isna())}. "
                "Simulated deciders need it for every case, so remove those rows first."
            )
    if noise != 0:
        require_between("noise", noise, 0, float("inf"))
    rng = np.random.default_rng(require_count("seed", seed, 0))
    decider = assign(len(table), deciders, rng)
    leniencies = draw_leniencies(leniency, deciders, rng)
    noisy = seen.to_numpy() + noise * rng.standard_normal(len(table))
    accepted = decide(kind, noisy, decider, leniencies, rng)
    added = {
        "decider": decider_names(decider),
        "accepted": accepted.astype(int),
        f"true_{outcome}": table[outcome],
        "true_leniency": leniencies[decider],
    }
    for name in added:
        if name in table.columns:
            raise InputError(f"The table already has a column {name!r}. Rename it first.")
    return table.assign(**added, **{outcome: table[outcome].convert_dtypes().where(accepted)})
