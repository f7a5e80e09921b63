"""Turn a fully labelled table into a decision log, with the truth kept."""

from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core.messages import InputError
from selective_eval.core.options import from_mapping, options_of, with_keywords
from selective_eval.simulate.deciders import assign, decide, decider_names, draw_leniencies
from selective_eval.simulate.settings import Dealing
from selective_eval.tables.frames import as_numbers, rows_where, select_columns
from selective_eval.tables.labels import as_categories


@with_keywords(*options_of(Dealing))
def deal(table: pd.DataFrame, **options: Any) -> pd.DataFrame:
    """Deal labelled cases to simulated deciders, and hide the outcomes of those they refuse.

    The deciders are those of :func:`simulate_log`. Leave the ``signal`` out of the features
    afterwards, and it is the hidden confounder.

    Parameters
    ----------
    table
        Cases whose outcomes are all known. It is not changed.

    Returns
    -------
    pandas.DataFrame
        The table with ``decider`` and ``accepted`` added, the outcome blank where refused, and the
        truth in ``true_<outcome>`` and ``true_leniency``.

    Examples
    --------
    >>> import pandas as pd, selective_eval as se
    >>> loans = pd.DataFrame({"debt": [4, 1, 3, 2], "bad": [1, 0, 0, 1]})
    >>> se.deal(loans, outcome="bad", signal="debt", deciders=1, leniency=[0.5])["bad"].tolist()
    [<NA>, 0, <NA>, 1]
    """
    dealing = from_mapping(Dealing, options, "option")
    outcome = dealing.outcome
    chosen = select_columns(table, (outcome, dealing.signal))
    seen = as_numbers(chosen.iloc[:, 1])
    for column in (as_categories(chosen.iloc[:, 0]), seen):
        if column.isna().any():
            raise InputError(
                f"Column {column.name!r} is missing in {rows_where(column.isna())}. "
                "Simulated deciders need it for every case, so remove those rows first."
            )
    rng = np.random.default_rng(dealing.seed)
    decider = assign(len(table), dealing.deciders, rng)
    leniencies = draw_leniencies(dealing.leniency, dealing.deciders, rng)
    noisy = seen.to_numpy() + dealing.noise * rng.standard_normal(len(table))
    accepted = decide(dealing.kind, noisy, decider, leniencies, rng)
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
