"""What would each cut-off earn?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from selective_eval.core import Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import deciders_rate
from selective_eval.policy.policies import Policy
from selective_eval.questions.pairing import Side
from selective_eval.questions.population import Population, masses
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import along_ranking, share_of

_STEPS = 100
_MOST_DECIMALS = 12


@dataclass(frozen=True, eq=False)
class Stakes:
    """What each case gains if it is accepted and succeeds, and loses if it is and fails."""

    gain: Floats
    loss: Floats
    note: str = ""

    def earnings(self, cases: Population) -> Floats:
        """What accepting each case adds to the profit over all cases."""
        return self.gain[:, None] * cases.mass - (self.gain + self.loss)[:, None] * cases.failing


def profit_curve(log: DecisionLog, policy: Policy, stakes: Stakes | None) -> Question:
    """The bad rate and any profit at each cut-off, and in a last row, at today's decisions."""
    rates, thresholds = _cutoffs(log, policy)
    along = along_ranking(policy.risk, log.weights, rates)

    def totals(mass: Floats) -> Floats:
        return np.vstack([along(mass), log.accepted @ mass])

    def measure(cases: Population) -> Measures:
        bad_rate = share_of(totals(cases.failing), totals(cases.mass))
        if stakes is None:
            return {"bad_rate": bad_rate}
        profit = totals(stakes.earnings(cases))
        return {"profit": profit, "extra_profit": profit - profit[-1], "bad_rate": bad_rate}

    facts = {
        "policy": policy.name,
        "acceptance_rate": np.append(rates, deciders_rate(log)),
        "threshold": np.append(thresholds, np.nan),
        "unlabelled_share": measure(Population.of(log, ~log.labelled))["bad_rate"][:, 0],
        "keeps_today": np.arange(len(rates) + 1) == len(rates),
    }
    return Question("profit", pd.DataFrame(facts), measure, note=stakes.note if stakes else "")


def books(sides: Mapping[str, Side], names: dict, stakes: Stakes | None) -> Question:
    """The book of accepted cases that each side would hold."""
    into_books = sparse.csr_array(np.array([side.picks for side in sides.values()]))

    def measure(cases: Population) -> Measures:
        failures = into_books @ cases.failing
        found = {"failure_rate": failures, "bad_rate": share_of(failures, into_books @ cases.mass)}
        return found | ({"profit": into_books @ stakes.earnings(cases)} if stakes else {})

    facts = {"subject": list(sides), "acceptance_rate": [side.rate for side in sides.values()]}
    return Question("books", pd.DataFrame(names | facts), measure)


def _cutoffs(log: DecisionLog, policy: Policy) -> tuple[Floats, Floats]:
    """About one cut-off for each percent. None splits a tie, so each is a plain threshold.

    The first has no threshold: it accepts only the cases that the policy must.
    """
    least, most = policy.reach(log.weights)
    if policy.kind == "rule":
        return np.array([0.0, most]), np.array([np.nan, 1.0])
    free = np.isfinite(policy.risk)
    values, tie = np.unique(policy.risk[free], return_inverse=True)
    edges = least + np.cumsum(np.bincount(tie, masses(log)[free]))
    steps = np.arange(1, _STEPS + 1) / _STEPS
    above = np.searchsorted(edges, steps - 1e-9).clip(max=len(edges) - 1)
    # A long tie hides the cut-off just before it from the steps.
    before_tie = above[(above > 0) & (edges[above] - edges[above - 1] > 1 / _STEPS)] - 1
    last = np.union1d(above, before_tie)
    limits = _roundest_between(values[last], np.append(values, np.inf)[last + 1])
    return np.append(least, edges[last].round(12)), np.append(np.nan, policy.as_given(limits))


def _roundest_between(accepted: Floats, refused: Floats) -> Floats:
    """A threshold is copied by hand, so it must be short and still separate the same cases."""
    limits = accepted
    for decimals in range(_MOST_DECIMALS, -1, -1):
        rounded = np.ceil((accepted * 10**decimals).round(6)) / 10**decimals
        limits = np.where((accepted <= rounded) & (rounded < refused), rounded, limits)
    return limits
