"""Whether the outcomes that some refused cases have can speak for the others."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from selective_eval.cfbi.models.flexible import MIN_TRIAL_CASES
from selective_eval.core import Bools, Check, quoted, ratio
from selective_eval.core.arrays import at_effective_size
from selective_eval.core.records import FALSE_ALARM_RATE, rounded
from selective_eval.log.decision_log import DecisionLog, Status
from selective_eval.log.derived import knocked_out
from selective_eval.log.periods import PERIOD
from selective_eval.log.plain_terms import plain_terms
from selective_eval.log.trial import probabilities
from selective_eval.outcomes.proxy import refused_with_proxy
from selective_eval.outcomes.stages import Stages

_NEGLIGIBLE_GAP = 0.1
# A trial that takes nearly all the cases in a score's range was picked by that score.
_FULLEST_TARGETED_TRIAL = 0.8
_NEARLY_ALL = 0.8
_FEW_PROXIES = 100


def check_trial(log: DecisionLog) -> Check | None:
    """Test that a trial's rows look like the other refused cases, and that there are enough."""
    if log.roles.trial is None:
        return None
    size, tried = int((log.labelled & ~log.accepted).sum()), log.cases[log.roles.trial] == 1
    refused = ~log.accepted & (~knocked_out(log) | tried.to_numpy())
    found, details = f"{size:,} refused cases in the trial have an outcome.", {"cases": size}
    if log.roles.trial_probability:
        return _check_probabilities(log, found, details)
    if gaps := _differences(log, refused):
        return _unlike_the_rest(log, refused, found, gaps, details)
    if size < MIN_TRIAL_CASES:
        message = (
            f"{found} They are used, but it takes {MIN_TRIAL_CASES} to learn the hidden "
            "confounding from a trial alone."
        )
        return Check("trial", "warn", message, details)
    message = (
        f"{found} By the recorded columns they look drawn at random, so the hidden confounding is "
        "learnt from them. No check can see a choice made on something unrecorded."
    )
    return Check("trial", "pass", message, details)


def check_proxy(stages: Stages) -> Check | None:
    """Say how many refused cases have a proxy, how well it works, and what is assumed."""
    log, proxy = stages.log, stages.proxy
    if proxy is None:
        return None
    refused, has_one = log.status >= Status.JUDGED, refused_with_proxy(log)
    share = rounded(log.weights @ has_one / (log.weights @ refused))
    (found, cleared), (low, high) = proxy.rates(), proxy.selection_range
    message = (
        f"{has_one.sum():,} refused cases ({share:.0%}) have a proxy in {log.roles.proxy!r}. It is "
        f"taken to mark {found:.0%} of their failures and {1 - cleared:.0%} of their successes. "
        f"Those with none are assumed to have {low:g} to {high:g} times the odds of failing of "
        "similar ones with a proxy, which the log cannot show. --proxy-selection changes that."
    )
    if log.censored.any() and log.roles.proxy_age is None:
        message += (
            " It is taken to have watched refused cases for as long as accepted ones. Give "
            "--proxy-age, so that a young case's clean record counts for less than an old one's."
        )
    details = {"cases": int(has_one.sum()), "share": share, "selection": [low, high]}
    details |= {"sensitivity": round(found, 6), "specificity": round(cleared, 6)}
    if has_one.sum() < _FEW_PROXIES:
        return Check("proxy", "warn", f"{message} So few add little.", details)
    return Check("proxy", "pass", message, details)


def _check_probabilities(log: DecisionLog, found: str, details: dict[str, Any]) -> Check:
    """If the stated chances are right, drawn less chance sums to nothing against any column."""
    chances = probabilities(log)
    rows = np.flatnonzero(chances)
    chances, tried = chances[rows], log.cases[log.roles.trial].to_numpy()[rows]
    if tried.all() and (chances < 1).any():
        message = f"{found} Their probabilities are used. To test them, give the others' too."
        return Check("trial", "warn", message, details)
    terms = {"their number": np.ones((len(rows), 1)), **plain_terms(log, log.known_before, rows)}
    needed = -ndtri(FALSE_ALARM_RATE / 2 / sum(block.shape[1] for block in terms.values()))
    gaps = {}
    for name, block in terms.items():
        # Allowing for one stray case keeps a rare level from raising the alarm.
        gap = abs((tried - chances) @ block) - abs(block).max(axis=0, initial=0)
        if (z := ratio(gap, np.sqrt(chances * (1 - chances) @ block**2)).max(initial=0)) > needed:
            gaps[name] = rounded(z)
    if gaps:
        message = (
            f"{found} They do not look drawn with the chances in {log.roles.trial_probability!r}, "
            f"going by {quoted(gaps)}. Give each refused case the chance that its plan gave it."
        )
        return Check("trial", "fail", message, details | {"gaps": gaps})
    reached = rounded(np.average(probabilities(log) > 0, weights=log.weights * ~log.accepted))
    message = f"{found} They look drawn with the stated chances, from {reached:.0%} of the refused."
    is_small = details["cases"] < MIN_TRIAL_CASES
    message += " Beyond those the models extrapolate." * (reached < _NEARLY_ALL)
    return Check(
        "trial",
        "warn" if is_small or reached < _NEARLY_ALL else "pass",
        message,
        details | {"reached": reached},
    )


def _unlike_the_rest(
    log: DecisionLog, refused: Bools, found: str, gaps: dict[str, float], details: dict[str, Any]
) -> Check:
    """A trial may rightly be drawn from only the cases that a policy would accept."""
    tried, details = log.cases[log.roles.trial].to_numpy() == 1, details | {"gaps": gaps}
    for name in _policy_columns(log):
        values = log.cases[name]
        within = refused & values.between(values[tried].min(), values[tried].max()).to_numpy()
        if tried[within].mean() <= _FULLEST_TARGETED_TRIAL and not _differences(log, within):
            message = (
                f"{found} They look drawn at random only from the {within.sum():,} refused cases "
                f"in one range of {name!r}. Beyond that range the models extrapolate."
            )
            return Check("trial", "warn", message, details | {"within": name})
    worst = next(iter(gaps))
    message = (
        f"{found} They do not look drawn at random: they differ from the other refused cases in "
        f"{quoted(gaps)}, and in {worst!r} by {gaps[worst]:.2f} standard deviations. Give "
        "overrides as accepted cases, and outcomes seen elsewhere as --proxy. If the trial was "
        "drawn from the cases that a score would accept, give that score, and if with unequal "
        "chances, --trial-probability."
    )
    return Check("trial", "fail", message, details)


def _policy_columns(log: DecisionLog) -> list[str]:
    ranked = (term.name for term in log.encoding.numeric if term.by_rank)
    others = {*log.roles.strategy_columns, log.roles.exposure}
    return sorted({*log.roles.carried, *ranked} - others)


def _differences(log: DecisionLog, among: Bools) -> dict[str, float]:
    """The columns in which the trial differs from the rest beyond chance, by the gap's size."""
    rows = np.flatnonzero(among)
    tried, weights = log.cases[log.roles.trial].to_numpy()[rows] == 1, log.weights[rows]
    if tried.all() or not tried.any():
        return {}
    # A trial may well run for only some of the log's time.
    names = {*log.known_before, *_policy_columns(log)} - {PERIOD, log.roles.period}
    terms, gaps = plain_terms(log, sorted(names), rows), {}
    sizes = np.array([at_effective_size(weights[side]).sum() for side in (tried, ~tried)])
    tests = max(sum(block.shape[1] for block in terms.values()), 1)
    needed = max(-ndtri(FALSE_ALARM_RATE / 2 / tests) * np.sqrt((1 / sizes).sum()), _NEGLIGIBLE_GAP)
    for name, block in terms.items():
        own, rest = (np.average(block[s], axis=0, weights=weights[s]) for s in (tried, ~tried))
        # Allowing for one stray case keeps a rare level from raising the alarm.
        stray = np.ptp(block, axis=0) / (2 * sizes.min())
        gap, spread = abs(own - rest), block.std(axis=0)
        if (ratio(gap - stray, spread) > needed).any():
            gaps[name] = rounded(ratio(gap, spread).max())
    return dict(sorted(gaps.items(), key=lambda item: -item[1]))
