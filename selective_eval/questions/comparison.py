"""How does a policy do at each volume, is it better than a baseline, and who changes?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from selective_eval.core import DECIDERS, Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.description import strategy_sets, vintage_sets
from selective_eval.policy.policies import Policy
from selective_eval.questions.pairing import SAME_RATE, Pairing, Side, ThresholdPath
from selective_eval.questions.population import Population, masses
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import picks, share_of

_FINE_STEPS = 1_000


def comparison(pair: Pairing) -> Question:
    """Pair a policy with a baseline at equal volume, at equal failures and at equal successes."""
    log, policy, path = pair.own.log, pair.own.policy, None
    if policy and pair.own.path:
        path = ThresholdPath(log, policy, np.array([pair.own.rate]), _FINE_STEPS)

    def measure(cases: Population) -> Measures:
        _, failures, their_volume, theirs = pair.totals(cases)
        same_failures = same_successes = np.full(failures.shape, np.nan)
        if path:
            rates, along = path.through(cases)
            same_failures = _rate_reaching(along, rates, theirs, their_volume)
            same_successes = _rate_reaching(
                rates - along, rates, their_volume - theirs, their_volume
            )
        return {
            "failure_rate": failures,
            "baseline_failure_rate": theirs,
            "difference": failures - theirs,
            "extra_acceptance": same_failures - their_volume,
            "saved_acceptance": their_volume - same_successes,
        }

    unlabelled = (masses(log) * pair.own.picks) @ ~log.labelled / pair.own.rate
    facts = pair.labels | {"unlabelled_share": unlabelled}
    return Question("compare", pd.DataFrame([facts]), measure)


def contest(pair: Pairing) -> Question:
    """What a verdict needs. The policy wins if ``to_win`` < 0, and loses if ``to_lose`` > 0.

    At equal volume both are the difference in failures. Otherwise the side that accepts more wins
    by a lower bad rate, and the side that accepts fewer only if it keeps as many successes.
    ``unseen`` counts the failures among the refused cases that the policy alone accepts.
    """
    unseen = unlabelled_swap_ins(pair)[None]

    def measure(cases: Population) -> Measures:
        volume, failures, their_volume, theirs = pair.totals(cases)
        break_evens = break_even_failures(theirs, volume, their_volume)
        return {
            "failure_rate": failures,
            "difference": failures - theirs,
            "to_win": failures - np.minimum(*break_evens),
            "to_lose": failures - np.maximum(*break_evens),
            "unseen": unseen @ cases.failing,
        }

    return Question("contest", pd.DataFrame([pair.labels]), measure)


def break_even_failures(their_failures: Any, volume: Any, their_volume: Any) -> tuple[Any, Any]:
    """The break-even failures: to match the baseline's bad rate, and to match its successes."""
    return their_failures * volume / their_volume, their_failures + volume - their_volume


def unlabelled_swap_ins(pair: Pairing) -> Floats:
    """How much more than the baseline the policy accepts of each refused case with no outcome."""
    log = pair.own.log
    return np.maximum(pair.own.picks - pair.theirs.picks, 0) * (~log.accepted & ~log.labelled)


def failure_curve(log: DecisionLog, policy: Policy, places: pd.DataFrame) -> Question:
    """The failure rate at each ``acceptance_rate``, or NaN at one that the policy cannot reach."""
    rates, (least, most) = places["acceptance_rate"].to_numpy(), policy.reach(log.weights)
    reachable = (rates > least - SAME_RATE) & (rates < most + SAME_RATE)
    path, own = ThresholdPath(log, policy, rates), Side(log, policy, most)

    def measure(cases: Population) -> Measures:
        side = own.failures if policy.kind == "rule" else path.failures_at
        return {"failure_rate": np.where(reachable[:, None], side(cases, rates[:, None]), np.nan)}

    unlabelled = measure(Population.of(log, ~log.labelled))["failure_rate"][:, 0] / rates
    return Question("curve", places.assign(unlabelled_share=unlabelled), measure)


def swap_sets(log: DecisionLog, policy: Policy, baseline: Policy | None, rate: float) -> Question:
    """Split the cases by who accepts them: both, the policy alone, the baseline alone, neither."""
    sets = swapped(picks(log, policy, rate), picks(log, baseline, rate))
    labels = {"policy": policy.name, "baseline": DECIDERS if baseline is None else baseline.name}
    return _bad_rates("swaps", log, sets, labels | {"acceptance_rate": rate})


def swapped(own: Floats, theirs: Floats) -> dict[str, Floats]:
    """How much of each case is in each swap set."""
    # Where both split a tie, they break it the same way, so a policy never differs from itself.
    both, either = np.minimum(own, theirs), np.maximum(own, theirs)
    return {"both": both, "swap-in": own - both, "swap-out": theirs - both, "neither": 1 - either}


def overrides(log: DecisionLog) -> Question:
    """Split the cases by what the old strategy said, and whether the deciders followed it."""
    return _bad_rates("overrides", log, strategy_sets(log), {"policy": DECIDERS})


def vintages(log: DecisionLog) -> Question:
    """The bad rate by the horizon of each vintage of accepted cases, beside that so far."""
    sets = vintage_sets(log)
    question = _bad_rates("vintages", log, sets, {"policy": DECIDERS})
    so_far = question.measure(Population.of(log, log.failed))["bad_rate"][:, 0]
    rows = [int(members.sum()) for members in sets.values()]
    return replace(question, subjects=question.subjects.assign(rows=rows, failed_so_far=so_far))


def _bad_rates(
    name: str, log: DecisionLog, sets: Mapping[str, np.ndarray], labels: dict[str, Any]
) -> Question:
    into_sets, mass = sparse.csr_array(np.array(list(sets.values()), dtype=float)), masses(log)
    sizes = into_sets @ mass
    unlabelled = share_of(into_sets @ (mass * ~log.labelled), sizes)
    facts = {
        "subject": list(sets),
        "cases": sizes * log.weights.sum(),
        "share": sizes,
        "unlabelled_share": unlabelled,
    }

    def measure(cases: Population) -> Measures:
        return {"bad_rate": share_of(into_sets @ cases.failing, into_sets @ cases.mass)}

    return Question(name, pd.DataFrame(labels | facts), measure)


def _rate_reaching(curves: Floats, rates: Floats, targets: Floats, starts: Floats) -> Floats:
    """Where each rising curve meets its target. On a flat stretch, the point nearest its start."""
    rising, ends = np.maximum.accumulate(curves), np.empty((2, curves.shape[1]))
    for draw, target in enumerate(targets[0]):
        ends[:, draw] = np.interp([target - 1e-11, target + 1e-11], rising[:, draw], rates[:, draw])
    return np.clip(starts, *ends)
