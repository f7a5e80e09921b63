"""Whether one column gives away the decision or the outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Check, Floats, Ints, group_means, quoted, ratio
from selective_eval.core.records import rounded
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.known import KnownOutcomes
from selective_eval.tables.frames import is_categorical

LEAKING_SHARE, _BEYOND_ANY_FEATURE = 0.7, 0.85
_BINS = 50
_CASES_PER_BIN = 20
_FEWEST_OF_EACH_KIND = 10
_SMALLEST_PURE_LEVEL = 0.05
_EXPECTED_EXCEPTIONS = 25
# For `_deciders_saw`: the bad rate of a band whose outcome is near certain, the cases needed in
# such bands, and the share of the decisions' variance that the column must explain there.
_CLEAR_BAND, _FEWEST_IN_CLEAR_BANDS, _LEAST_EXPLAINED = 0.15, 1_000, 0.03


@dataclass(frozen=True, eq=False)
class _Target:
    """The decision or the outcome, on the rows where a ``share`` of it is known."""

    rows: Bools
    share: Floats
    values: Bools
    weights: Floats
    stratum: Ints


def check_leakage(log: DecisionLog, known: KnownOutcomes) -> Check:
    """Predict the decision and the outcome from each column alone.

    It fails when a column explains 70% of the variance of either, out of sample. It warns when a
    common value of a column always goes with the same decision or the same outcome, and when the
    deciders evidently saw the column that explains the outcome.
    """
    # A yes-or-no policy can leak the outcome too.
    names = sorted(set(log.encoding.columns) - set(log.roles.known_beforehand))
    targets = _targets(log, known)
    if not names or not targets:
        reason = "too few cases of each kind" if names else "no undeclared feature that varies"
        return Check(
            "leakage", "not-testable", f"Leakage cannot be tested, as the log has {reason}."
        )
    explained: dict[str, dict[str, float]] = {kind: {} for kind in targets}
    pure: dict[str, list[str]] = {kind: [] for kind in targets}
    seen = []
    for name in names:
        value, band = _values_and_bands(log.cases[name])
        for kind, target in targets.items():
            # A score may well be the very rule that the deciders followed.
            if kind == "decision" and name not in log.roles.modelled:
                continue
            explained[kind][name] = rounded(_explained_share(band[target.rows], target))
            if _has_pure_value(value[target.rows], target):
                pure[kind].append(name)
        is_strong = LEAKING_SHARE <= explained.get("outcome", {}).get(name, 0) < _BEYOND_ANY_FEATURE
        if is_strong and _deciders_saw(log, known, band):
            seen.append(name)
    return _finding(explained, pure, seen)


def _deciders_saw(log: DecisionLog, known: KnownOutcomes, band: Ints) -> bool:
    """Whether decisions follow a column even among the bands of it that turn out alike.

    A copy of the outcome says nothing more there. Bands with one decision only are passed over, as
    a column that is filled in after acceptance has such bands.
    """
    bad_rate = group_means(band, known.failed, log.weights * known.share, 0.5)
    accepted = group_means(band, log.accepted, log.weights).round(9)
    is_clear = (np.minimum(bad_rate, 1 - bad_rate) < _CLEAR_BAND) & (accepted > 0) & (accepted < 1)
    rows = is_clear[band] & log.passed
    if rows.sum() < _FEWEST_IN_CLEAR_BANDS:
        return False
    fails = (bad_rate > 0.5).astype(np.int64)[band[rows]]
    decisions = _Target(rows, np.ones(rows.sum()), log.accepted[rows], log.weights[rows], fails)
    return _gain(band[rows], fails, decisions) >= _LEAST_EXPLAINED


def _finding(
    explained: dict[str, dict[str, float]], pure: dict[str, list[str]], seen: list[str]
) -> Check:
    ranked = sorted(
        ((share, name, kind) for kind in explained for name, share in explained[kind].items()),
        key=lambda entry: -entry[0],
    )
    strong = [entry for entry in ranked if entry[0] >= LEAKING_SHARE]
    leaks = [entry for entry in strong if entry[1] not in seen or entry[2] == "decision"]
    offenders = list(dict.fromkeys(name for _, name, _ in leaks))
    details = {"offenders": offenders, "separating": pure, "explained": explained}
    found = "; ".join(
        f"{name!r} alone explains {share:.0%} of the variation in the {kind}"
        for share, name, kind in leaks or strong or ranked[:1]
    )
    remedy = (
        "Remove from --features any column that was recorded after the decision. If it was known "
        "before and acted as a rule, keep it, and declare the rule with --old-score and "
        "--old-cutoff, or with --old-rule. Leaving it out would only hide that. If it is only a "
        "strong feature, name it in --known-beforehand."
    )
    if leaks:
        return Check("leakage", "fail", f"Column {found}. {remedy}", details)
    if strong:
        meaning = (
            "But decisions follow it even among cases that turn out alike, so the deciders saw "
            "it, and it is taken for a strong feature. If so, name it in --known-beforehand."
        )
        return Check("leakage", "warn", f"Column {found}. {meaning}", details)
    separating = [
        f"A common value of {quoted(names)} always goes with the same {kind}."
        for kind, names in pure.items()
        if names
    ]
    if separating:
        return Check("leakage", "warn", " ".join([*separating, remedy]), details)
    message = f"No single column gives away the decision or the outcome. At most, {found}."
    return Check("leakage", "pass", message, details)


def _targets(log: DecisionLog, known: KnownOutcomes) -> dict[str, _Target]:
    # A declared rule is no leak, so only the decisions that it left open are predicted.
    kinds = {
        "decision": (log.passed.astype(float), log.accepted),
        "outcome": (known.share, known.failed),
    }
    targets = {}
    for kind, (share, values) in kinds.items():
        if np.bincount(values, share, minlength=2).min() >= _FEWEST_OF_EACH_KIND:
            rows, weights = share > 0, log.weights * share
            targets[kind] = _Target(
                rows, share[rows], values[rows], weights[rows], log.stratum[rows]
            )
    return targets


def _values_and_bands(column: pd.Series) -> tuple[Ints, Ints]:
    """Number a column's distinct values, and bands of them. A missing cell is 0 in both."""
    if is_categorical(column):
        value = column.cat.codes.to_numpy(np.int64) + 1
        return value, value
    value = np.unique(column.fillna(-np.inf).to_numpy(), return_inverse=True)[1]
    value += not column.isna().any()
    counts = np.bincount(value)[1:]
    bins = np.clip(len(column) // _CASES_PER_BIN, 2, _BINS)
    # A value that fills a band by itself, such as a zero balance, keeps that band to itself.
    large = counts * bins >= counts.sum()
    starts = large | np.append(True, large[:-1])
    starts |= np.diff((np.cumsum(counts) - counts) * bins // counts.sum(), prepend=0) > 0
    return value, np.append(0, np.cumsum(starts))[value]


def _explained_share(band: Ints, target: _Target) -> float:
    """The better of the column's predictions over the whole log and within strata."""
    share = _gain(band, np.zeros_like(band), target)
    if target.stratum.any():
        within = pd.factorize(target.stratum * (band.max() + 1) + band)[0]
        share = max(share, _gain(within, target.stratum, target))
    return max(share, 0.0)


def _gain(cell: Ints, stratum: Ints, target: _Target) -> float:
    """The fall in squared error from predicting each case by the others in its cell."""
    weights, values = target.weights, target.values
    usual = group_means(stratum, values, weights)[stratum]
    others = (np.bincount(cell, weights)[cell] - weights) * (np.bincount(cell)[cell] > 1)
    predicted = ratio(np.bincount(cell, weights * values)[cell] - weights * values, others, usual)
    return 1 - float(ratio(weights @ (values - predicted) ** 2, weights @ (values - usual) ** 2, 1))


def _has_pure_value(value: Ints, target: _Target) -> bool:
    """Find a common value with no exception, where the rest of its strata would give many."""
    rows, positives = np.bincount(value), np.bincount(value, target.values)
    usual = group_means(target.stratum, target.values, target.share)[target.stratum]
    surprise = np.abs(np.bincount(value, target.share * (target.values - usual))).round(8)
    uniform = (positives == 0) | (positives == rows)
    common = np.bincount(value, target.weights) >= _SMALLEST_PURE_LEVEL * target.weights.sum()
    return bool((uniform & common & (surprise >= _EXPECTED_EXCEPTIONS)).any())
