"""Do deciders differ in skill or only in leniency, and do their departures from a score help?"""

import numpy as np
import pandas as pd
from scipy import sparse

from selective_eval.core import Floats
from selective_eval.core.arrays import effective_counts, ratio
from selective_eval.core.records import ALL_DECIDERS
from selective_eval.log.decision_log import DecisionLog
from selective_eval.policy.policies import Policy
from selective_eval.policy.ranking import Ranking
from selective_eval.questions.people import leniency_posterior, picks_within_caseloads
from selective_eval.questions.population import Population, masses
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.signal_detection import Records, bad_rate, clip_shares, pooled_skills
from selective_eval.questions.sums import by_group, share_of

_MOST_BANDS, _CASES_IN_A_BAND = 50, 100


def decider_skill(log: DecisionLog, seed: int) -> Question:
    """Each decider's skill and leniency, and first those of all deciders together.

    Under random assignment a caseload has its strata's failure rate. So a model supplies only
    those rates, and what it assumes of the deciders' skill does not make them look alike.
    """
    into_strata = by_group(log.stratum, np.ones(len(log)))
    into_accepted = by_group(log.decider, log.accepted.astype(float))
    rows, caseloads = np.bincount(log.decider), np.bincount(log.decider, log.weights)
    mix = sparse.csr_array((log.weights / caseloads[log.decider], (log.decider, log.stratum)))

    def measure(cases: Population) -> Measures:
        return {
            "bad_rate": ratio(into_accepted @ cases.failing, into_accepted @ cases.mass),
            "base_rate": mix @ (into_strata @ cases.failing / (into_strata @ cases.mass)),
        }

    def infer(rates: Measures) -> Measures:
        rng = np.random.default_rng([seed, 9])
        alpha, beta = (values[:, None] for values in leniency_posterior(log))
        mean = alpha / (alpha + beta)
        accepted = effective_counts(log.decider, log.weights * log.accepted)[:, None]
        variance = mean * (1 - mean) / (alpha + beta + 1)
        skill = pooled_skills(Records(mean, variance, accepted, **rates), rng)
        return _skill_and_leniency(
            skill, clip_shares(rng.beta(alpha, beta, skill.shape)), rates["base_rate"]
        )

    facts = {"subject": [ALL_DECIDERS, *log.deciders], "rows": [len(log), *rows]}
    subjects = pd.DataFrame(facts | {"cases": [caseloads.sum(), *caseloads]})
    return Question("skill", subjects, measure, infer=infer)


def _skill_and_leniency(skill: Floats, leniency: Floats, base_rate: Floats) -> Measures:
    """Each cause's share is the variance of failure rates that it would produce on its own."""
    usual_skill, usual_leniency, base = (
        x.mean(axis=0) for x in (skill, leniency, clip_shares(base_rate))
    )
    by_skill = (usual_leniency * bad_rate(usual_leniency, base, skill)).var(axis=0)
    by_leniency = (leniency * bad_rate(leniency, base, usual_skill)).var(axis=0)
    overall = {
        "skill_spread": skill.std(axis=0),
        "leniency_spread": leniency.std(axis=0),
        "skill_share": share_of(by_skill, by_skill + by_leniency),
        "leniency_share": share_of(by_leniency, by_skill + by_leniency),
    }
    each = {
        "skill": np.vstack([usual_skill, skill]),
        "leniency": np.vstack([usual_leniency, leniency]),
    }
    return each | {name: draws[None] for name, draws in overall.items()}


def departures(log: DecisionLog, policy: Policy) -> Question:
    """The cases on which deciders went against a policy that accepts as many of their caseloads."""
    extra_accepted = log.accepted - picks_within_caseloads(log, policy)
    against = np.array([extra_accepted.clip(0), (-extra_accepted).clip(0)])
    bands = int(np.clip(len(log) // _CASES_IN_A_BAND, 2, _MOST_BANDS))
    band = Ranking(policy.risk, log.weights).bands(bands)
    into_bands, *of_sides = (by_group(band, x) for x in (np.ones(len(log)), *against))

    def measure(cases: Population) -> Measures:
        usual = ratio(into_bands @ cases.failing, into_bands @ cases.mass)
        sizes = np.array([into @ cases.mass for into in of_sides])
        found = share_of(against @ cases.failing, sizes.sum(axis=1))
        beyond = found - share_of((sizes * usual).sum(axis=1), sizes.sum(axis=1))
        return {
            "accepted_against": found[:1],
            "refused_against": found[1:],
            "gain": np.diff(found, axis=0),
            "beyond_score": np.diff(beyond, axis=0),
        }

    facts = {"policy": [policy.name], "share": against.sum(axis=0) @ masses(log)}
    return Question("departures", pd.DataFrame(facts), measure)
