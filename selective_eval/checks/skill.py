"""Could unequal skill, and not the routing of cases, explain why deciders' results differ?"""

import numpy as np
from scipy.special import betaincinv, chdtrc, ndtri
from scipy.stats import norm

from selective_eval.core import Floats, group_means, ratio
from selective_eval.core.arrays import effective_counts
from selective_eval.core.records import FALSE_ALARM_RATE
from selective_eval.log.caseloads import caseloads
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.plain_terms import case_columns, normal_scores, plain_terms, side_by_side
from selective_eval.policy.logistic import logistic_probabilities

# Decisions that follow the features more loosely than this show nothing of skill.
_WEAKEST_CORRELATION = 0.1
# Between deciders, as a share of that correlation. Equal deciders differ by less.
_NEGLIGIBLE_SPREAD = 0.25


def skill_may_differ(log: DecisionLog) -> bool:
    """False only if the deciders are seen to follow the recorded features about equally closely.

    Routing changes the cases that a decider gets, but hardly how decisions follow the features.
    """
    correlation, precision = _biserial(log, _usual_index(log))
    if np.count_nonzero(precision) < 2:
        return True
    usual = np.average(correlation, weights=precision)
    statistic, df = precision @ (correlation - usual) ** 2, np.count_nonzero(precision) - 1
    variance = (statistic - df) / (precision.sum() - precision @ precision / precision.sum())
    differs = variance > (_NEGLIGIBLE_SPREAD * usual) ** 2
    beyond_chance = chdtrc(df, statistic) < FALSE_ALARM_RATE
    return bool(usual < _WEAKEST_CORRELATION or (differs and beyond_chance))


def saw_the_same_cases(log: DecisionLog) -> bool:
    """Whether all the caseloads of a stratum have the same means, as in a crossed design."""
    names = [n for n in (*log.known_before, log.roles.cluster) if n and n not in log.roles.strata]
    names = [name for name in names if log.cases[name].nunique() > 2]
    terms = side_by_side(len(log), *plain_terms(log, names, slice(None)).values())[:, 1:]
    caseload = caseloads(log).of_case

    def is_matched(values: Floats) -> bool:
        own, usual = (group_means(by, values, log.weights)[by] for by in (caseload, log.stratum))
        return np.allclose(own, usual)

    return bool(names) and all(map(is_matched, terms.T))


def beyond_any_skill(log: DecisionLog, known: KnownOutcomes) -> bool:
    """Whether one decider's bad rate is above the failure rate that a peer leaves room for.

    If both saw like cases and changed no outcome, the first did worse than by guessing.
    """
    loads, seen = caseloads(log), log.accepted & ~known.unknown
    alarm_rate = FALSE_ALARM_RATE / (2 * max(loads.has_peers.sum(), 1))

    def highest_share(rows: Floats, among: Floats) -> Floats:
        cases = effective_counts(loads.of_case, among)
        count, rest = (cases * group_means(loads.of_case, part, among) for part in (rows, 1 - rows))
        lower_limit = np.nan_to_num(betaincinv(count, rest + 1, alarm_rate))
        highest = np.zeros(loads.stratum.max() + 1)
        np.maximum.at(highest, loads.stratum, lower_limit)
        return highest

    bad_rate = highest_share(seen * known.expected, log.weights * log.accepted)
    return bool((bad_rate + highest_share(seen * (1 - known.expected), log.weights) > 1).any())


def _usual_index(log: DecisionLog) -> Floats:
    """How the features make a case look to the deciders as a whole, within its stratum."""
    names = [name for name in case_columns(log) if name not in log.roles.strata]
    if not names:
        return np.zeros(len(log))
    terms = side_by_side(len(log), *plain_terms(log, names, slice(None)).values())
    index = normal_scores(logistic_probabilities(terms, log.accepted, log.weights, log.weights > 0))
    return index - group_means(log.stratum, index, log.weights)[log.stratum]


def _biserial(log: DecisionLog, index: Floats) -> tuple[Floats, Floats]:
    """Each decider's correlation with the index, whatever their leniency, and its precision."""
    decider, weights = log.decider, log.weights
    leniency = group_means(decider, log.accepted, weights).clip(0, 1)
    covariance = group_means(decider, index * (log.accepted - leniency[decider]), weights)
    cases = effective_counts(decider, weights)
    density = norm.pdf(ndtri(leniency))
    return ratio(covariance, density), ratio(cases * density**2, leniency * (1 - leniency))
