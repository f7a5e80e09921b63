"""How does each decider do?"""

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import betaln
from scipy.stats import beta

from selective_eval.core.arrays import Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.policy.policies import Policy
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import by_group, share_of, without_slivers


def own_caseloads(log: DecisionLog, policy: Policy, level: float) -> Question:
    """Each decider against the policy, which accepts as many cases of the same caseload."""
    total = np.bincount(log.decider, log.weights)
    within = log.weights / total[log.decider]
    picked = within * _picks_within_caseloads(log, policy.risk)
    own, theirs = by_group(log.decider, picked), by_group(log.decider, within * log.accepted)

    def measure(outcomes: Floats) -> Measures:
        failures, baseline = own @ outcomes, theirs @ outcomes
        return {
            "failure_rate": failures,
            "baseline_failure_rate": baseline,
            "difference": failures - baseline,
        }

    rate = np.bincount(log.decider, within * log.accepted)
    facts = {
        "policy": policy.name,
        "subject": log.deciders,
        "rows": np.bincount(log.decider),
        "cases": total,
        "acceptance_rate": rate,
        **pooled_leniency(log, level),
        "unlabelled_share": share_of(own @ (1.0 - log.labelled), rate),
    }
    return Question("caseloads", pd.DataFrame(facts), measure)


def pooled_leniency(log: DecisionLog, level: float) -> dict[str, Floats]:
    """Shrink each acceptance rate towards what is usual in the decider's strata.

    This is an empirical Bayes beta-binomial model. It reads only decisions, so it is the same
    under every model of the outcomes.
    """
    weights, total = log.weights, np.bincount(log.decider, log.weights)
    by_stratum = np.bincount(log.stratum, weights * log.accepted) / np.bincount(
        log.stratum, weights
    )
    usual = (np.bincount(log.decider, weights * by_stratum[log.stratum]) / total).clip(
        1e-6, 1 - 1e-6
    )
    effective = total**2 / np.bincount(log.decider, weights**2)
    accepted = effective * np.bincount(log.decider, weights * log.accepted) / total

    def posterior(strength: float) -> tuple[Floats, Floats]:
        return strength * usual + accepted, strength * (1 - usual) + effective - accepted

    def cost(log_strength: float) -> float:
        strength = np.exp(log_strength)
        evidence = betaln(*posterior(strength)) - betaln(strength * usual, strength * (1 - usual))
        # A weak prior keeps a few similar deciders from being declared exactly alike.
        return float(np.log1p(strength) - evidence.sum())

    a, b = posterior(np.exp(minimize_scalar(cost, bounds=(-2, 12), method="bounded").x))
    lower, upper = (beta.ppf(tail, a, b) for tail in ((1 - level) / 2, (1 + level) / 2))
    return {"leniency": a / (a + b), "leniency_lower": lower, "leniency_upper": upper}


def _picks_within_caseloads(log: DecisionLog, risk: Floats) -> Floats:
    rank = np.unique(risk, return_inverse=True)[1]
    keys, tie = np.unique(log.decider * len(log) + rank, return_inverse=True)
    decider, size = keys // len(log), np.bincount(tie, log.weights)
    total = np.bincount(log.decider, log.weights)
    safer = np.cumsum(size) - size - (np.cumsum(total) - total)[decider]
    places = np.bincount(log.decider, log.weights * log.accepted)[decider]
    return without_slivers(np.clip((places - safer) / size, 0, 1))[tie]
