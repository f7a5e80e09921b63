"""Bounds on a policy's failure rate that need no model of what the deciders knew."""

from collections.abc import Sequence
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
    bad_rates = [
        _bad_rates(log, peers, ranking.shares(rate), widest, options.standard_errors)
        for rate, widest in zip(
            rates, (np.array([worst.lower, worst.upper]) / rates).T, strict=True
        )
    ]
    lower, low, high, upper = np.clip(np.transpose(bad_rates) * rates, worst.lower, worst.upper)
    return Curve(worst.estimate, lower, upper, (low - lower, upper - high))


def _worst_case(log: DecisionLog, ranking: Ranking, rates: Floats) -> Curve:
    lower = ranking.totals(log.failed, rates)
    return Curve(np.full(len(rates), np.nan), lower, lower + ranking.totals(~log.labelled, rates))


def _bad_rates(
    log: DecisionLog, peers: Peers, shares: Floats, widest: Floats, errors: float
) -> Sequence[float]:
    """Known failures bound the bad rate from below, and known successes from above.

    The four figures rise: the lower end, both ends without their margins, and the upper end.
    """
    unimproved = np.repeat(widest, 2).tolist()
    if not shares.any():
        return unimproved
    picks = Picks(log, peers, shares)
    failures = picks.end(log.failed, peers.failing, errors)
    successes = picks.end(log.labelled & ~log.failed, 1 - peers.failing, errors)
    if max(failures.least(errors), widest[0]) > min(1 - successes.least(errors), widest[1]):
        return unimproved
    # An end that chance has carried past the other must not eat into the margin of error.
    low, high = np.sort(np.clip([failures.share, 1 - successes.share], *widest))
    failures = replace(failures, share=min(low, failures.share))
    successes = replace(successes, share=min(1 - high, successes.share))
    return failures.least(errors), failures.share, 1 - successes.share, 1 - successes.least(errors)
