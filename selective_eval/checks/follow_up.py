"""Whether the accepted cases were followed for long enough."""

import numpy as np
from scipy.special import ndtr

from selective_eval.core import Check
from selective_eval.core.records import FALSE_ALARM_RATE, rounded
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog, Status
from selective_eval.log.known import KnownOutcomes, had_the_event
from selective_eval.log.periods import VINTAGE
from selective_eval.outcomes.stages import Stages

_LARGE_PENDING_SHARE = 0.1
# How many cases, and what share of them, must have been followed to the horizon.
_FEWEST_MATURE, _FEW_MATURE, _SMALL_MATURE_SHARE = 20, 100, 0.1
_NEGLIGIBLE_CHANGE = 0.15


def check_pending(log: DecisionLog, known: KnownOutcomes) -> Check | None:
    """Size the bias from accepted cases that have neither an outcome nor an age."""
    failed, pending = known.expected, known.unknown & log.accepted
    weights = log.weights * (log.accepted & (log.status != Status.NEVER_BEGAN))
    share, count = rounded(weights @ pending / weights.sum()), int((weights * pending > 0).sum())
    if not count:
        return None
    least = float(weights @ failed / weights.sum())
    among_known = least / (1 - share) if share < 1 else 1.0
    remedy = (
        "Give their times." if log.roles.horizon else "Give --duration or dates, with --horizon."
    )
    message = (
        f"{count:,} accepted cases ({share:.0%}) have no outcome yet in {log.roles.outcome!r}. The "
        f"models take them to be like those with one, of which {among_known:.1%} failed. Failures "
        "are usually known first, so bad rates are likely too high, by up to "
        f"{100 * (among_known - least):.1f} points: today's is {least:.1%} if no pending case "
        f"fails. {remedy} If a blank means success, fill it in."
    )
    details = {"pending": count, "share": share}
    details |= {"bad_rate_among_known": rounded(among_known), "least_bad_rate": rounded(least)}
    return Check(
        "pending-outcomes", "fail" if share >= _LARGE_PENDING_SHARE else "warn", message, details
    )


def check_not_taken_up(log: DecisionLog) -> Check | None:
    """Say how the accepted cases that never began are counted."""
    rows = (log.status == Status.NEVER_BEGAN) & log.accepted
    if not rows.any():
        return None
    share = rounded(log.weights @ rows / (log.weights @ log.accepted))
    message = (
        f"{rows.sum():,} accepted cases ({share:.0%}) were never taken up. Every figure is as if "
        "all accepted cases began: the models take these to be like those that did, and the "
        "bounds assume nothing. If the safest went elsewhere, bad rates are too high."
    )
    details = {"cases": int(rows.sum()), "share": share}
    return Check(
        "not-taken-up", "warn" if share >= _LARGE_PENDING_SHARE else "pass", message, details
    )


def check_follow_up(stages: Stages) -> Check | None:
    """Judge whether the older cases can speak for the open ones."""
    log, is_open = stages.log, stages.log.censored
    if log.roles.horizon is None:
        return None
    if not is_open.any():
        return Check(
            "follow-up", "pass", "Every case with a time has a known outcome.", {"open": 0}
        )
    mature, chances = int((log.age == 1).sum()), stages.known.expected[is_open]
    later = log.weights[is_open] @ (1 - chances if log.roles.wanted else chances)
    to_come = rounded(later / (later + log.weights @ had_the_event(log)))
    details = {"open": int(is_open.sum()), "mature": mature, "failures_to_come": to_come}
    found = (
        f"{is_open.sum():,} cases are still open, and {mature:,} have reached the horizon. If the "
        f"young go on as the older did, {to_come:.0%} of the {log.roles.event}s are yet to come."
    )
    if mature < _FEW_MATURE or mature < _SMALL_MATURE_SHARE * is_open.sum():
        message = f"{found} That rests on few cases. A shorter --horizon would be surer."
        return Check("follow-up", "fail" if mature < _FEWEST_MATURE else "warn", message, details)
    if changed := _changed_vintage(stages):
        message = f"{found} But {changed} Give --period, so that the models can follow the change."
        return Check("follow-up", "warn", message, details)
    return Check("follow-up", "pass", found, details)


def _changed_vintage(stages: Stages) -> str:
    """Describe the vintage that departs most clearly from what the features and ages predict."""
    log, known = stages.log, stages.known
    if log.roles.period or VINTAGE not in log.cases:
        return ""
    vintages = log.cases[VINTAGE].cat
    rows = vintages.codes.to_numpy() >= 0
    weights, chances = (evidence_weights(log) * known.share)[rows], stages.logistic_chances[rows]
    failed, expected, variance = (
        np.bincount(vintages.codes[rows], weights * values)
        for values in (known.failed[rows], chances, chances * (1 - chances))
    )
    # One more failure's worth of variance tames the vintages that have hardly begun.
    surprise = (abs(failed - expected) / np.sqrt(variance + 1)).round(8)
    surprise *= abs(failed - expected) > _NEGLIGIBLE_CHANGE * expected
    worst = int(surprise.argmax())
    if 2 * ndtr(-surprise[worst]) * len(surprise) >= FALSE_ALARM_RATE:
        return ""
    return (
        f"the vintage {vintages.categories[worst]} has failed "
        f"{failed[worst] / expected[worst]:.2f} times as often as its features and ages predict."
    )
