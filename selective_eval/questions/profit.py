"""What would each cut-off earn?"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from selective_eval.core import Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import deciders_rate, exposures
from selective_eval.policy.policies import Policy
from selective_eval.questions.comparison import swapped
from selective_eval.questions.pairing import Pairing, Side
from selective_eval.questions.population import Population, masses
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import along_ranking, share_of

_STEPS = 100
_MOST_DECIMALS = 12


@dataclass(frozen=True, eq=False)
class Stakes:
    """What each case gains if accepted and it succeeds, and loses if accepted and it fails.

    With no ``loss``, a failure loses its drawn share of the exposure.
    """

    gain: Floats
    loss: Floats | None
    note: str = ""

    def earnings(self, cases: Population) -> Floats:
        """What accepting each case adds to the profit over all cases."""
        losing = cases.losing if self.loss is None else self.loss[:, None] * cases.failing
        return self.gain[:, None] * (cases.mass - cases.failing) - losing


def profit_curve(log: DecisionLog, policy: Policy, stakes: Stakes | None) -> Question:
    """The bad rate and any profit at each cut-off, and in a last row, at today's decisions."""
    rates, thresholds = _cutoffs(log, policy)
    along = along_ranking(policy.risk, log.weights, rates)

    def totals(mass: Floats) -> Floats:
        return np.vstack([along(mass), log.accepted @ mass])

    def measure(cases: Population) -> Measures:
        found = rates_among(log, cases, totals)
        if stakes is None:
            return found
        profit = totals(stakes.earnings(cases))
        return {"profit": profit, "extra_profit": profit - profit[-1]} | found

    facts = {
        "policy": policy.name,
        "acceptance_rate": np.append(rates, deciders_rate(log)),
        "threshold": np.append(thresholds, np.nan),
        "unlabelled_share": measure(Population.of(log, ~log.labelled))["bad_rate"][:, 0],
        "keeps_today": np.arange(len(rates) + 1) == len(rates),
    }
    note, in_money = stakes.note if stakes else "", bool(log.roles.exposure)
    return Question("profit", pd.DataFrame(facts), measure, note=note, in_money=in_money)


def books(sides: Mapping[str, Side], names: dict, stakes: Stakes | None) -> Question:
    """The book of accepted cases that each side would hold."""
    into_books = sparse.csr_array(np.array([side.picks for side in sides.values()]))
    log = sides["today"].log

    def measure(cases: Population) -> Measures:
        found = {"failure_rate": into_books @ cases.failing}
        found |= rates_among(log, cases, into_books.dot)
        return found | ({"profit": into_books @ stakes.earnings(cases)} if stakes else {})

    facts = {"subject": list(sides), "acceptance_rate": [side.rate for side in sides.values()]}
    return Question(
        "books", pd.DataFrame(names | facts), measure, in_money=bool(log.roles.exposure)
    )


def money(pair: Pairing, stakes: Stakes | None) -> Question:
    """The balances, losses and any profit of both sides' books and of their swap sets."""
    log, own, theirs = pair.own.log, pair.own.picks, pair.theirs.picks
    sets = {"baseline": theirs, "policy": own} | swapped(own, theirs)
    into_sets, size = sparse.csr_array(np.array(list(sets.values()))), log.weights.sum()
    exposure = exposures(log)

    def measure(cases: Population) -> Measures:
        losses = into_sets @ cases.losing
        found = {
            "loss_rate": rates_among(log, cases, into_sets.dot)["loss_rate"],
            "lost_share": share_of(losses, into_sets @ (exposure[:, None] * cases.failing)),
            "total_loss": size * losses,
        }
        return found | (
            {"total_profit": size * into_sets @ stakes.earnings(cases)} if stakes else {}
        )

    facts = {"subject": list(sets), "cases": into_sets @ log.weights}
    facts["balance"] = into_sets @ (log.weights * exposure)
    note = stakes.note if stakes else ""
    return Question("money", pd.DataFrame(pair.labels | facts), measure, note=note, in_money=True)


def rates_among(
    log: DecisionLog, cases: Population, totals: Callable[[Floats], Floats]
) -> dict[str, Floats]:
    """The bad rate, and any loss rate on balances, of the sets over which ``totals`` sums."""
    found = {"bad_rate": share_of(totals(cases.failing), totals(cases.mass))}
    if log.roles.exposure:
        balances = totals(exposures(log)[:, None] * cases.mass)
        found["loss_rate"] = share_of(totals(cases.losing), balances)
    return found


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
    # Steps that fall within a very common score would miss the cut-off just below it.
    before_tie = above[(above > 0) & (edges[above] - edges[above - 1] > 1 / _STEPS)] - 1
    last = np.union1d(above, before_tie)
    limits = roundest_between(values[last], np.append(values, np.inf)[last + 1])
    return np.append(least, edges[last].round(12)), np.append(np.nan, policy.as_given(limits))


def roundest_between(accepted: Floats, refused: Floats) -> Floats:
    """A threshold is copied by hand, so it must be short and still separate the same cases."""
    limits = accepted
    for decimals in range(_MOST_DECIMALS, -1, -1):
        rounded = np.ceil((accepted * 10**decimals).round(6)) / 10**decimals
        limits = np.where((accepted <= rounded) & (rounded < refused), rounded, limits)
    return limits
