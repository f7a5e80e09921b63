"""Where should the cut-off be?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.core import Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.policy.policies import Policy
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import along_ranking, masses, share_of

_STEPS = 100
_MOST_DECIMALS = 12


@dataclass(frozen=True, eq=False)
class Stakes:
    """What each case gains if it is accepted and succeeds, and loses if it is and fails."""

    gain: Floats
    loss: Floats
    note: str = ""


def profit_curve(log: DecisionLog, policy: Policy, stakes: Stakes) -> Question:
    """Profit over all cases at each cut-off, alone and less the deciders' profit."""
    mass = masses(log)
    rates, thresholds = _cutoffs(policy, mass)
    gained, at_stake = mass * stakes.gain, mass * (stakes.gain + stakes.loss)
    gains, lost, failures = (
        along_ranking(policy.risk, log.weights, rates, values)
        for values in (gained, at_stake, mass)
    )
    if_none_failed = gains(np.ones((len(log), 1)))
    their_gain, their_stake = gained @ log.accepted, at_stake * log.accepted

    def measure(outcomes: Floats) -> Measures:
        profit = if_none_failed - lost(outcomes)
        theirs = their_gain - their_stake @ outcomes
        bad_rate = share_of(failures(outcomes), rates[:, None])
        return {"profit": profit, "extra_profit": profit - theirs, "bad_rate": bad_rate}

    unlabelled = share_of(failures((~log.labelled).astype(float)), rates)
    facts = {"acceptance_rate": rates, "threshold": thresholds, "unlabelled_share": unlabelled}
    subjects = pd.DataFrame({"policy": policy.name, **facts})
    return Question("profit", subjects, measure, note=stakes.note)


def choose_cutoffs(profit: pd.DataFrame, swept: pd.DataFrame | None) -> pd.DataFrame:
    """Pick each policy's cut-off of most expected profit, and of least regret across a sweep.

    A cut-off's regret is the most expected profit that it forgoes at any swept correlation.
    """
    chosen = []
    for policy, rows in profit.groupby("policy", sort=False):
        expected = rows[rows["quantity"] == "profit"].set_index("acceptance_rate")["estimate"]
        rates, regret = {"best": expected.idxmax()}, expected * np.nan
        if swept is not None:
            own = swept[(swept["policy"] == policy) & (swept["quantity"] == "profit")]
            by_rho = own.pivot(index="acceptance_rate", columns="rho", values="estimate")
            regret = (by_rho.max() - by_rho).max(axis=1)
            rates["least-regret"] = regret.idxmin()
        for name, rate in rates.items():
            at_rate = rows[rows["acceptance_rate"] == rate].copy()
            at_rate.insert(1, "subject", name)
            at_rate.insert(at_rate.columns.get_loc("quantity"), "regret", regret[rate])
            chosen.append(at_rate)
    return pd.concat(chosen, ignore_index=True)


def _cutoffs(policy: Policy, mass: Floats) -> tuple[Floats, Floats]:
    """About one cut-off for each percent. None splits a tie, so each is a plain threshold."""
    values, tie = np.unique(policy.risk, return_inverse=True)
    edges = np.cumsum(np.bincount(tie, mass))
    steps = np.arange(1, _STEPS + 1) / _STEPS
    above = np.searchsorted(edges, steps - 1e-9).clip(max=len(edges) - 1)
    # A long tie hides the cut-off just before it from the steps.
    before_tie = above[(above > 0) & (edges[above] - edges[above - 1] > 1 / _STEPS)] - 1
    last = np.union1d(above, before_tie)
    limits = _roundest_between(values[last], np.append(values, np.inf)[last + 1])
    as_given = {"safety-score": 0.0 - limits, "rule": 1 - limits}.get(policy.kind, limits)
    return np.append(0.0, edges[last].round(12)), np.append(np.nan, as_given)


def _roundest_between(accepted: Floats, refused: Floats) -> Floats:
    """A threshold is copied by hand, so it must be short and still separate the same cases."""
    limits = accepted
    for decimals in range(_MOST_DECIMALS, -1, -1):
        rounded = np.ceil((accepted * 10**decimals).round(6)) / 10**decimals
        limits = np.where((accepted <= rounded) & (rounded < refused), rounded, limits)
    return limits
