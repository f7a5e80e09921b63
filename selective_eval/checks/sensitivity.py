"""How the answer moves with the hidden correlation, and where it changes sign."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from selective_eval.cfbi.fit import Fit, draws_for
from selective_eval.core import Floats
from selective_eval.methods.imputer import summarise

SENSITIVITY_COLUMNS = (
    *("policy", "rho", "risk_ratio", "failure_rate", "lower", "upper"),
    *("difference", "difference_lower", "difference_upper"),
)
_DRAWS_FOR_A_RATIO = 200


def risk_ratios(fit: Fit) -> Floats:
    """For each draw: how many times likelier refused cases are to fail than accepted lookalikes."""
    rows = np.flatnonzero(~fit.log.accepted)
    weights, draws = fit.log.weights[rows], draws_for(fit, rows)
    return np.array([weights @ d.failure_given(1) / (weights @ d.failure_given(-1)) for d in draws])


def sensitivity_table(
    sweep: Fit, policies: Sequence[str], failures: Floats, incumbent: Floats, level: float
) -> pd.DataFrame:
    """Tabulate each policy at the incumbent's acceptance rate, for each assumed correlation.

    ``failures`` has shape (draws, policies), and ``incumbent`` has one entry for each draw.
    """
    few = sweep.thinned(max(1, int(np.prod(sweep.layout)) // _DRAWS_FOR_A_RATIO))
    ratios = pd.Series(risk_ratios(few)).groupby(few.rho_of_draws).mean()
    rho, rows = sweep.rho_of_draws, []
    for policy, draws in zip(policies, failures.T, strict=True):
        for value in sweep.assumed_rho:
            own, gap = draws[rho == value], (draws - incumbent)[rho == value]
            summaries = (*summarise(own, level), *summarise(gap, level))
            rows.append((policy, value, ratios.get(value, np.nan), *map(float, summaries)))
    return pd.DataFrame(rows, columns=SENSITIVITY_COLUMNS)


def crossing(table: pd.DataFrame, column: str) -> tuple[float, float] | None:
    """Interpolate the correlation and risk ratio at which one policy's ``column`` turns positive.

    None if it is positive from the start, or negative throughout.
    """
    values = table[column].to_numpy()
    if not len(values) or values[0] >= 0 or values.max() < 0:
        return None
    after = int(np.argmax(values >= 0))
    pair = table.iloc[[after - 1, after]]
    rho, ratio = (np.interp(0, pair[column], pair[name]) for name in ("rho", "risk_ratio"))
    return float(rho), float(ratio)
