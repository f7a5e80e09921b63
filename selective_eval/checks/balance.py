"""Whether the deciders of a stratum saw the same kinds of case."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from selective_eval.core import Check, group_means, quoted
from selective_eval.core.records import FALSE_ALARM_RATE, chance_of, rounded
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import with_roles
from selective_eval.log.dispersion import DeciderComparison, Dispersion
from selective_eval.log.periods import PERIOD
from selective_eval.tables.frames import is_categorical

# Deciders this far either side of the mean differ by 0.1 standard deviations, the usual limit
# of a negligible difference.
NEGLIGIBLE_IMBALANCE = 0.05
_MOST_LEVELS_TESTED = 20
# Where a band routes cases, the deciders' shares of it spread by far more than this.
_SPECIALISED = 0.3


def check_balance(log: DecisionLog) -> Check:
    """Test each column known before the decision for differences between the deciders of a stratum.

    It fails on a difference that is beyond chance and not negligible, and warns of one that is
    beyond chance only. Columns declared to affect only the decision cannot bias an outcome, and
    are passed over.
    """
    found = _within_strata(log)
    if found.status == "fail" or log.roles.random_assignment:
        return found
    if not (bands := [name for name in log.roles.strata if _merely_bands_a_number(log, name)]):
        return found
    strata = tuple(name for name in log.roles.strata if name not in bands)
    if (unbanded := _within_strata(with_roles(log, strata=strata))).status != "fail":
        return found
    message = (
        f"Deciders saw different cases, by {quoted(unbanded.details['offenders'])}. The strata "
        f"{quoted(bands)} hide that, but are only bands of a number and do not route cases: every "
        "decider sees them all. So something else does, and no range compares the deciders. If "
        "cases were dealt at random within those bands by design, add --random-assignment."
    )
    return replace(unbanded, message=message)


def _merely_bands_a_number(log: DecisionLog, name: str) -> bool:
    """Whether a column of strata cuts a number into ranges in which no decider specialises."""
    level, comparison = (
        log.cases[name].cat.codes.to_numpy(),
        DeciderComparison(with_roles(log, strata=())),
    )
    numbers = (log.cases[n] for n in log.known_before if not is_categorical(log.cases[n]))
    for column in (column for column in numbers if column.nunique() > 2 * (level.max() + 1)):
        ends = column.groupby(level).agg(["min", "max"]).sort_values(["min", "max"]).to_numpy()
        if len(ends) > 1 and (ends[1:, 0] >= ends[:-1, 1]).all() and comparison.possible:
            return max(comparison.dispersion(x).relative for x in _levels(level + 1)) < _SPECIALISED
    return False


def _within_strata(log: DecisionLog) -> Check:
    roles, comparison = log.roles, DeciderComparison(log)
    if not comparison.possible:
        return _not_testable("no two deciders can be compared within a stratum", "--decider")
    names = [n for n in log.known_before if n not in (*roles.strata, *roles.decision_only)]
    if not names:
        return _not_testable("the log has no feature that varies", "--features")
    shown = {roles.period if name == PERIOD else name: log.cases[name] for name in names}
    results = {
        str(name): _column_result(log, comparison, x, len(names)) for name, x in shown.items()
    }
    names = list(results)
    real = [name for name in names if results[name].p_value < FALSE_ALARM_RATE]
    real.sort(key=lambda name: -rounded(results[name].relative))
    offenders = [name for name in real if results[name].relative >= NEGLIGIBLE_IMBALANCE]
    details = {
        "offenders": offenders,
        "slight": real[len(offenders) :],
        "columns": {
            name: {"imbalance": rounded(result.relative), "p_value": rounded(result.p_value)}
            for name, result in results.items()
        },
    }
    if not real:
        message = (
            f"No recorded column ({len(names)} tested) differs between the deciders of a stratum "
            "by more than chance. That fits random assignment, but cannot prove it for what was "
            "not recorded."
        )
        return Check("balance", "pass", message, details)
    traits = [name for name in offenders if _describes_the_decider(log, shown[name])]
    if traits and not roles.random_assignment:
        message = (
            f"{quoted(traits)} never varies within a decider's cases, so balance cannot hold for "
            "it. If it describes the decider, move it to --decision-only. If it is a place with "
            "its own kind of case, such as a court, move it to --strata."
        )
        return Check("balance", "fail", message, details | {"constant_within_decider": traits})
    worst = results[real[0]]
    found = (
        f"Deciders in the same stratum saw different cases, by {quoted(offenders or real)}. Their "
        f"averages of {real[0]!r} spread by {worst.relative:.2f} of its standard deviation "
        f"({chance_of(worst.p_value)})."
    )
    remedy = "Add to --strata whatever routes cases to deciders, such as the place or the shift."
    if roles.random_assignment:
        meaning = "Assignment is declared to be random, so every figure takes that for chance."
        return Check("balance", "warn", f"{found} {meaning}", details)
    if offenders:
        meaning = "Assignment is not random, so no range compares the deciders."
        return Check("balance", "fail", f"{found} {meaning} {remedy}", details)
    meaning = (
        f"That is beyond chance but slight (under {NEGLIGIBLE_IMBALANCE:g}), so distrust only a "
        "close verdict."
    )
    return Check("balance", "warn", f"{found} {meaning} {remedy}", details)


def _describes_the_decider(log: DecisionLog, column: pd.Series) -> bool:
    return bool((column.groupby(log.decider).nunique(dropna=False) == 1).all())


def _not_testable(reason: str, flag: str) -> Check:
    message = f"Random assignment cannot be checked, because {reason}. The check needs {flag}."
    return Check("balance", "not-testable", message)


def _column_result(
    log: DecisionLog, comparison: DeciderComparison, column: pd.Series, columns: int
) -> Dispersion:
    """The column's largest real difference, or else its least likely, corrected by Bonferroni."""
    raw = [comparison.dispersion(values) for values in _aspects(log, column)]
    results = [
        Dispersion(x.between, x.overall, min(x.p_value * len(raw) * columns, 1.0)) for x in raw
    ]
    return min(results, key=lambda x: (max(rounded(x.p_value), FALSE_ALARM_RATE), -x.relative))


def _aspects(log: DecisionLog, column: pd.Series) -> Iterator[np.ndarray]:
    """A category's levels; or a number's rank, its distance from the middle, and its gaps."""
    if is_categorical(column):
        yield from _levels(column.cat.codes.to_numpy(np.int64) + 1)
        return
    missing = column.isna().to_numpy()
    if missing.any():
        yield missing
    distinct = column.nunique()
    if distinct > 1:
        rank = column.rank(pct=True).fillna(0.0).to_numpy()
        rank = rank - rank[~missing].mean()
        # The distance from the middle finds the night shift, whose mean hour is near noon.
        for values in (rank, np.abs(rank))[: distinct - 1]:
            usual = group_means(log.stratum, values, log.weights * ~missing)
            yield np.where(missing, usual[log.stratum], values)


def _levels(codes: np.ndarray) -> Iterator[np.ndarray]:
    """Mark each common level, and all the rare ones together."""
    counts = np.bincount(codes)
    ranked = np.sort(counts)[::-1]
    common = counts > (ranked[_MOST_LEVELS_TESTED] if len(ranked) > _MOST_LEVELS_TESTED else 0)
    if not common.any():
        common = counts == ranked[0]
    merged = np.where(common[codes], codes, -1)
    levels = np.unique(merged)
    for level in levels[: 1 if len(levels) == 2 else None]:
        yield merged == level
