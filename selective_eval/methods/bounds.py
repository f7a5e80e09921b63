"""Bounds on a policy's failure rate that need no model of what the deciders knew."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from selective_eval.core import Curve, Floats
from selective_eval.core.arrays import at_effective_size
from selective_eval.log.decision_log import Status
from selective_eval.methods.peers import Peers, find_peers
from selective_eval.methods.reweighting import Picks
from selective_eval.methods.settings import CurveSettings
from selective_eval.outcomes.proxy import refused_with_proxy
from selective_eval.outcomes.stages import Stages
from selective_eval.policy.ranking import Ranking


def worst_case(stages: Stages, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Let every unknown outcome succeed, and then let every one fail. This assumes nothing.

    With a horizon, open cases count for their expected failures, within a margin for chance.
    """
    ranking = Ranking(risk, stages.log.weights)
    return _allowing_for_open(stages, ranking, rates, _worst_case(stages, ranking, rates), options)


def proxy_range(stages: Stages, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Use the refused cases' proxies as outcomes, corrected for the proxy's known errors.

    Those with none fail at least as often as those with one, or as the stated selection allows.
    """
    ranking = Ranking(risk, stages.log.weights)
    worst = _worst_case(stages, ranking, rates)
    if stages.proxy:
        parts = [_by_proxy(stages, ranking.shares(rate), options.standard_errors) for rate in rates]
        lower, low, high, upper = np.transpose(parts)
        lower, low = (np.clip(worst.lower + x, worst.lower, worst.upper) for x in (lower, low))
        high, upper = (np.clip(worst.upper - x, lower, worst.upper) for x in (high, upper))
        worst = Curve(worst.estimate, lower, upper, (low - lower, upper - high))
    return _allowing_for_open(stages, ranking, rates, worst, options)


def robust_range(stages: Stages, risk: Floats, rates: Floats, options: CurveSettings) -> Curve:
    """Bound the failure rate by the worst case of lenient deciders, widened by sampling error.

    It assumes that cases reach deciders at random within strata, and that deciders affect
    outcomes only by accepting. Each end holds with probability ``(1 + level) / 2`` at each rate.
    The range lies within the worst case. It equals it when deciders do not differ in leniency,
    and at any rate where its ends cross, which is evidence against random assignment.
    """
    ranking = Ranking(risk, stages.log.weights)
    worst = _worst_case(stages, ranking, rates)
    peers = find_peers(stages.log, stages.known, ranking)
    if peers is None:
        return _allowing_for_open(stages, ranking, rates, worst, options)
    bad_rates = [
        _bad_rates(stages, peers, ranking.shares(rate), widest, options.standard_errors)
        for rate, widest in zip(
            rates, (np.array([worst.lower, worst.upper]) / rates).T, strict=True
        )
    ]
    lower, low, high, upper = np.clip(np.transpose(bad_rates) * rates, worst.lower, worst.upper)
    curve = Curve(worst.estimate, lower, upper, (low - lower, upper - high))
    return _allowing_for_open(stages, ranking, rates, curve, options)


def _worst_case(stages: Stages, ranking: Ranking, rates: Floats) -> Curve:
    lower, unknown = (
        ranking.totals(x, rates) for x in (stages.known.expected, stages.known.unknown)
    )
    return Curve(np.full(len(rates), np.nan), lower, lower + unknown)


def _allowing_for_open(
    stages: Stages, ranking: Ranking, rates: Floats, curve: Curve, options: CurveSettings
) -> Curve:
    """Add the error of the open cases' expected failures, but never pass what is certain."""
    log = stages.log
    if not log.censored.any():
        return curve
    errors = np.array([stages.known.standard_error(log, ranking.shares(rate)) for rate in rates])
    margin = options.standard_errors * errors
    certain = (ranking.totals(x, rates) for x in (log.failed, log.failed | ~log.labelled))
    lower, upper = np.clip(curve.widened(margin, margin), *certain)
    low, high = curve.margins
    margins = low + curve.lower - lower, high + upper - curve.upper
    return Curve(curve.estimate, lower, upper, margins)


def _by_proxy(stages: Stages, shares: Floats, errors: float) -> Sequence[float]:
    """The failures that the proxies add to the lower end, and the successes for the upper end.

    Each comes twice. The first and the last of the four include sampling error.
    """
    log, proxy = stages.log, stages.proxy
    assert proxy is not None
    refused = shares * log.weights / log.weights.sum() * (log.status >= Status.JUDGED)
    mass = refused * refused_with_proxy(log)
    if not mass.any():
        return 0.0, 0.0, 0.0, 0.0
    accuracy = proxy.rates(np.average(stages.own_maturity, weights=mass))
    sensitivity, specificity = accuracy
    count, youden = at_effective_size(mass).sum(), sensitivity + specificity - 1
    shown = np.average(log.cases[log.roles.proxy] == 1, weights=mass)
    # The Rogan-Gladen estimate. Its delta-method error counts the sample and both accuracies.
    rate = np.clip((shown + specificity - 1) / youden, 0, 1)
    smoothed = (shown * count + 2) / (count + 4)
    by_accuracy = np.array([rate, 1 - rate]) * accuracy * (1 - accuracy) * proxy.accuracy_sd
    error = np.sqrt(smoothed * (1 - smoothed) / count + by_accuracy @ by_accuracy) / youden
    least, low, high, most = np.clip(rate + errors * error * np.array([-1, 0, 0, 1]), 0, 1)
    # The refused with no proxy fail at no less than this odds ratio to those with one.
    odds_ratio, others = min(proxy.selection_range[0], 1.0), refused.sum() - mass.sum()
    failures = [
        x * mass.sum() + others * odds_ratio * x / (1 - x + odds_ratio * x) for x in (least, low)
    ]
    return *failures, (1 - high) * mass.sum(), (1 - most) * mass.sum()


def _bad_rates(
    stages: Stages, peers: Peers, shares: Floats, widest: Floats, errors: float
) -> Sequence[float]:
    """Known failures bound the bad rate from below, and known successes from above.

    The four figures rise: the lower end, both ends without their margins, and the upper end.
    """
    unimproved = np.repeat(widest, 2).tolist()
    if not shares.any():
        return unimproved
    picks = Picks(stages.log, peers, shares)
    failed, unknown = stages.known.expected, stages.known.unknown
    failures = picks.end(failed, peers.guessed_bad_rate, errors)
    successes = picks.end(1 - failed - unknown, 1 - peers.guessed_bad_rate, errors)
    if max(failures.lower_limit(errors), widest[0]) > min(
        1 - successes.lower_limit(errors), widest[1]
    ):
        return unimproved
    # An end that chance has carried past the other must not eat into the margin of error.
    low, high = np.sort(np.clip([failures.share, 1 - successes.share], *widest))
    failures = replace(failures, share=min(low, failures.share))
    successes = replace(successes, share=min(1 - high, successes.share))
    return (
        failures.lower_limit(errors),
        failures.share,
        1 - successes.share,
        1 - successes.lower_limit(errors),
    )
