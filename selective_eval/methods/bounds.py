"""Bounds on a policy's failure rate that need no model of what the deciders knew."""

from dataclasses import replace

import numpy as np

from selective_eval.core import Curve, Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.peers import Peers, find_peers
from selective_eval.methods.reweighting import Picks
from selective_eval.methods.settings import CurveSettings
from selective_eval.policy.ranking import Ranking


def worst_case(log: DecisionLog, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Let every unknown outcome succeed, and then let every one fail. This assumes nothing."""
    return _worst_case(log, Ranking(risk, log.weights), rates)


def robust_range(log: DecisionLog, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Bound the failure rate by the worst case of lenient deciders, widened by sampling error.

    It assumes that cases reach deciders at random within strata, and that deciders affect
    outcomes only by accepting. Each end holds with probability ``(1 + level) / 2`` at each rate.
    The range lies within the worst case. It equals it when deciders do not differ in leniency,
    and at any rate where its ends cross, which is evidence against random assignment.
    """
    ranking = Ranking(risk, log.weights)
    worst = _worst_case(log, ranking, rates)
    peers = find_peers(log, ranking)
    if peers is None:
        return worst
    lower, upper = worst.lower.copy(), worst.upper.copy()
    for k, rate in enumerate(rates):
        widest = lower[k] / rate, upper[k] / rate
        least, most = _bad_rates(log, peers, ranking.shares(rate), widest, options.standard_errors)
        lower[k], upper[k] = np.clip([least * rate, most * rate], lower[k], upper[k])
    return Curve(worst.estimate, lower, upper)


def _worst_case(log: DecisionLog, ranking: Ranking, rates: Floats) -> Curve:
    lower = ranking.totals(log.failed, rates)
    return Curve(np.full(len(rates), np.nan), lower, lower + ranking.totals(~log.labelled, rates))


def _bad_rates(
    log: DecisionLog, peers: Peers, shares: Floats, widest: tuple[float, float], errors: float
) -> tuple[float, float]:
    """Known failures bound the bad rate from below, and known successes from above."""
    if not shares.any():
        return widest
    picks = Picks(log, peers, shares)
    failures = picks.end(log.failed, peers.failing, errors)
    successes = picks.end(log.labelled & ~log.failed, 1 - peers.failing, errors)
    if max(failures.least(errors), widest[0]) > min(1 - successes.least(errors), widest[1]):
        return widest
    # An end that chance has carried past the other must not eat into the margin of error.
    low, high = np.sort(np.clip([failures.share, 1 - successes.share], *widest))
    return (
        replace(failures, share=min(low, failures.share)).least(errors),
        1 - replace(successes, share=min(1 - high, successes.share)).least(errors),
    )
