"""The risk ratio of refused cases to similar accepted ones: its assumed range, and break-even."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.core import Floats, once_per_argument
from selective_eval.log.decision_log import with_cases
from selective_eval.log.derived import refused_by_choice
from selective_eval.outcomes.model import OutcomeModel

_DRAWS_FOR_A_RATIO = 200


@dataclass(frozen=True)
class Assumption:
    """The range of the risk ratio that an answer assumes, and where the policy breaks even.

    It is that of all refused cases, or ``of_swap_ins``: those that the policy alone accepts.
    """

    lowest: float
    highest: float
    break_even: float | None
    of_swap_ins: bool = False


def risk_ratios(fit: OutcomeModel) -> Floats:
    """For each draw: how many times likelier refused cases are to fail than similar accepted."""
    log, rows = fit.log, refused_by_choice(fit.log)
    rows = rows & ~log.labelled if log.roles.proxy else rows
    if not rows.any():
        return np.full(fit.size, np.nan)
    cases = with_cases(log, log.cases[rows])
    draws = fit.require_sampled().equations(cases)
    refused, accepted = np.array(
        [[cases.weights @ d.failure_given(s) for s in (1, -1)] for d in draws]
    ).T
    if log.roles.proxy:  # It moves them from what the correlation alone would say.
        refused = np.array([chances @ cases.weights for chances in fit.failure_chances(cases)])
    return refused / accepted


@once_per_argument
def risk_ratio_by_rho(sweep: OutcomeModel) -> pd.Series:
    """The mean risk ratio at each assumed correlation."""
    few = sweep.thinned(max(1, sweep.size // _DRAWS_FOR_A_RATIO))
    return pd.Series(risk_ratios(few)).groupby(few.rho_of_draws).mean()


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


def swept_assumption(table: pd.DataFrame, column: str) -> Assumption:
    """Read one policy's sweep. Failures grow in step with the ratio, so the line extends."""
    ratios, values = table["risk_ratio"].to_numpy(), table[column].to_numpy()
    break_even = found[1] if (found := crossing(table, column)) else None
    if values.max() < 0 and values[-1] > values[0]:
        break_even = ratios[-1] - values[-1] * (ratios[-1] - ratios[0]) / (values[-1] - values[0])
    return Assumption(float(ratios[0]), float(ratios[-1]), break_even and float(break_even))
