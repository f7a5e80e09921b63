"""Score strategies on the cases that had no part in choosing them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from selective_eval.core import Bools, Floats, Ints, ratio
from selective_eval.log.derived import exposures, knocked_out
from selective_eval.questions.population import Population, masses
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import share_of
from selective_eval.strategies.folds import choices_by_fold
from selective_eval.strategies.objective import Objective
from selective_eval.strategies.search import Search, accepted_by

CHOSEN = "chosen"


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each case's decision under the strategy that the other folds chose.

    Attributes
    ----------
    planned
        The extra volume, over today's, that those strategies had in their training folds.
    """

    accepted: Bools
    planned: float


def held_out(search: Search, table: pd.DataFrame, fold: Ints, rows: Ints) -> dict[str, HeldOut]:
    """Repeat the whole search without each fold: for its choice, and for each family's best."""
    log, names = search.effects.objective.log, [CHOSEN, *search.finalists]
    accepted = {name: log.accepted.copy() for name in names}
    planned = dict.fromkeys(names, 0.0)
    for number, own in choices_by_fold(search.part, fold[rows]):
        unseen = fold == number
        cases = table[unseen], log.accepted[unseen], knocked_out(log)[unseen]
        for name, found in ({CHOSEN: own.choice} | own.finalists).items():
            if name in names:
                accepted[name][unseen] = accepted_by(found.strategy, *cases)
                extra = max(float(own.effects.volume_change(found.totals)), 0.0)
                planned[name] += extra * masses(log)[unseen].sum()
    return {name: HeldOut(accepted[name], planned[name]) for name in names}


def gains(objective: Objective, strategies: Mapping[str, HeldOut]) -> Question:
    """Each strategy's gain, and the rates of the book that it accepts. The last subject is today's.

    The gain splits into ``certain``, from known outcomes, and ``unknown``, from imputed ones.

    Among held-out or new cases a strategy misses its planned volume by chance. Failures are
    corrected for that, at the bad rate of the cases whose decision it changes.
    """
    log = objective.log
    books = np.array([*(own.accepted for own in strategies.values()), log.accepted])
    changes = sparse.csr_array(books.astype(np.int8) - log.accepted)
    known, swap_ins = changes * log.labelled, changes.maximum(0)
    planned = np.array([[*(own.planned for own in strategies.values()), 0.0]]).T

    def of_books(terms: Floats) -> Floats:
        return log.accepted @ terms + changes @ terms

    def measure(drawn: Population) -> Measures:
        cases = objective.assumed(drawn)
        values, zero = objective.values(cases), np.zeros((1, cases.outcomes.shape[1]))
        volume = changes @ cases.mass + zero
        gain, certain = changes @ values, known @ values
        if objective.name == "volume":
            certain = gain
        if objective.name == "failures":
            rate = ratio(abs(changes) @ cases.failing, abs(changes) @ cases.mass)
            gain, certain = (own + rate * (volume - planned) for own in (gain, certain))
        in_money = {}
        if log.roles.exposure:
            balances = of_books(exposures(log)[:, None] * cases.mass)
            in_money["book_loss_rate"] = share_of(of_books(cases.losing), balances)
        return in_money | {
            "gain": gain,
            "certain": certain,
            "unknown": gain - certain,
            "swap_in_bad_rate": share_of(swap_ins @ cases.failing, swap_ins @ cases.mass),
            "book_bad_rate": share_of(of_books(cases.failing), of_books(cases.mass)),
            "value": log.accepted @ values + gain,
        }

    return Question(
        "gains",
        pd.DataFrame({"subject": [*strategies, "today"]}),
        measure,
        in_money=bool(log.roles.exposure),
    )


def break_even(
    objective: Objective,
    accepted: Bools,
    failure_costs: Floats,
    own: Mapping[str, float],
    limit: float,
) -> float:
    """The swap-ins' bad rate at which the gain is zero, or the book's bad rate is at its ``limit``.

    ``failure_costs`` is what each case costs by failing, and ``own`` has the estimates of `gains`.
    """
    log = objective.log
    swap_ins = masses(log) * (accepted & ~log.accepted)
    headroom, cost_if_all_fail = own["gain"], float(swap_ins @ failure_costs)
    if objective.name == "volume":
        headroom = (limit - own["book_bad_rate"]) * float(masses(log) @ accepted)
        cost_if_all_fail = swap_ins.sum()
    return own["swap_in_bad_rate"] + headroom / cost_if_all_fail if cost_if_all_fail > 0 else np.nan
