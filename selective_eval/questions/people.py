"""How does a policy treat each group, and how does each decider do against it?"""

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import betaln
from scipy.stats import beta

from selective_eval.core import DECIDERS, Floats, Ints
from selective_eval.core.arrays import effective_counts, group_means, ratio
from selective_eval.log.decision_log import DecisionLog
from selective_eval.outcomes.grouped import numbered_groups
from selective_eval.policy.policies import Policy
from selective_eval.questions.population import Population, masses
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import by_group, picks, share_of, without_rounding_error


def largest_group(log: DecisionLog, group: Ints) -> int:
    """The reference, from which the other groups' gaps are measured."""
    return int(np.argmax(np.bincount(group, masses(log)).round(12)))


def group_rates(
    log: DecisionLog, policy: Policy | None, rate: float, column: pd.Series, note: str = ""
) -> Question:
    """Acceptance, failure and error rates by group, and each one's gap from the largest group's."""
    group, names = numbered_groups(column)
    mass = masses(log)
    into_all = by_group(group, np.ones(len(log)))
    into_taken = by_group(group, picks(log, policy, rate))
    reference = largest_group(log, group)

    def measure(cases: Population) -> Measures:
        size, accepted = into_all @ cases.mass, into_taken @ cases.mass
        bad, bad_taken = into_all @ cases.failing, into_taken @ cases.failing
        rates = {
            "accepted": np.broadcast_to(accepted / size, bad.shape),
            "failure_rate": bad_taken / size,
            "bad_rate": share_of(bad_taken, accepted),
            "good_refused": 1 - share_of(accepted - bad_taken, size - bad),
            "bad_accepted": share_of(bad_taken, bad),
        }
        return rates | {f"{name}_gap": rate - rate[reference] for name, rate in rates.items()}

    subjects = pd.DataFrame(
        {
            "policy": DECIDERS if policy is None else policy.name,
            "acceptance_rate": rate,
            "group": str(column.name),
            "subject": names,
            "reference": names[reference],
            "rows": np.bincount(group),
            "cases": np.bincount(group, log.weights),
            "unlabelled_share": group_means(group, ~log.labelled, mass),
        }
    )
    return Question("fairness", subjects, measure, note=note, group=str(column.name))


def own_caseloads(log: DecisionLog, policy: Policy, level: float) -> Question:
    """Each decider against the policy on the same caseload, at the nearest volume it can reach."""
    picked, accepted = picks_within_caseloads(log, policy), log.accepted.astype(float)
    own, theirs, every = (by_group(log.decider, x) for x in (picked, accepted, np.ones(len(log))))
    mass = masses(log)
    matched = np.isclose(own @ mass, theirs @ mass, rtol=1e-6, atol=0) & (policy.kind != "rule")

    def measure(cases: Population) -> Measures:
        size = every @ cases.mass
        # Among new cases a score would still be held to the decider's volume.
        volume_ratio = np.where(matched[:, None], ratio(theirs @ cases.mass, own @ cases.mass), 1.0)
        failures, baseline = (
            volume_ratio * (own @ cases.failing) / size,
            theirs @ cases.failing / size,
        )
        return {
            "failure_rate": failures,
            "baseline_failure_rate": baseline,
            "difference": failures - baseline,
        }

    facts = {
        "policy": policy.name,
        "subject": log.deciders,
        "rows": np.bincount(log.decider),
        "cases": every @ log.weights,
        "acceptance_rate": group_means(log.decider, picked, mass),
        "baseline_rate": group_means(log.decider, accepted, mass),
        **pooled_leniency(log, level),
        "unlabelled_share": share_of(own @ (mass * ~log.labelled), own @ mass),
    }
    return Question("caseloads", pd.DataFrame(facts), measure)


def pooled_leniency(log: DecisionLog, level: float) -> dict[str, Floats]:
    """Each decider's leniency, with its interval."""
    a, b = leniency_posterior(log)
    lower, upper = (beta.ppf(tail, a, b) for tail in ((1 - level) / 2, (1 + level) / 2))
    return {"leniency": a / (a + b), "leniency_lower": lower, "leniency_upper": upper}


def leniency_posterior(log: DecisionLog) -> tuple[Floats, Floats]:
    """A beta for each acceptance rate, shrunk towards what is usual in the decider's strata.

    This is an empirical Bayes beta-binomial model. It reads only decisions, so it is the same
    under every model of the outcomes.
    """
    weights, total = log.weights, np.bincount(log.decider, log.weights)
    stratum_sizes = np.bincount(log.stratum, weights)
    by_stratum = np.bincount(log.stratum, weights * log.accepted) / stratum_sizes
    prior_mean = np.bincount(log.decider, weights * by_stratum[log.stratum]) / total
    prior_mean = prior_mean.clip(1e-6, 1 - 1e-6)
    effective = effective_counts(log.decider, weights)
    accepted = effective * np.bincount(log.decider, weights * log.accepted) / total

    def prior(prior_cases: float) -> tuple[Floats, Floats]:
        return prior_cases * prior_mean, prior_cases * (1 - prior_mean)

    def posterior(prior_cases: float) -> tuple[Floats, Floats]:
        a, b = prior(prior_cases)
        return a + accepted, b + effective - accepted

    def cost(log_prior_cases: float) -> float:
        prior_cases = np.exp(log_prior_cases)
        log_evidence = betaln(*posterior(prior_cases)) - betaln(*prior(prior_cases))
        # A weak prior keeps a few similar deciders from being declared exactly alike.
        return float(np.log1p(prior_cases) - log_evidence.sum())

    return posterior(np.exp(minimize_scalar(cost, bounds=(-2, 12), method="bounded").x))


def picks_within_caseloads(log: DecisionLog, policy: Policy) -> Floats:
    """What a policy accepts, if held as nearly as it can be to each decider's volume."""
    if policy.kind == "rule":
        return 1 - policy.risk
    rank = np.unique(policy.risk, return_inverse=True)[1]
    keys, tie = np.unique(log.decider * len(log) + rank, return_inverse=True)
    decider, size = keys // len(log), np.bincount(tie, log.weights)
    total = np.bincount(log.decider, log.weights)
    safer = np.cumsum(size) - size - (np.cumsum(total) - total)[decider]
    places = np.bincount(log.decider, log.weights * log.accepted)[decider]
    shares = without_rounding_error(np.clip((places - safer) / size, 0, 1))[tie]
    return np.where(np.isinf(policy.risk), policy.risk < 0, shares)
