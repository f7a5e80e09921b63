"""Say what a log holds."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core.arrays import Bools
from selective_eval.log.decision_log import DecisionLog, Status
from selective_eval.log.derived import deciders_rate
from selective_eval.log.histories import Histories
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.periods import PERIOD, VINTAGE
from selective_eval.log.times import horizon_in_units
from selective_eval.tables.frames import is_categorical

ALL_VINTAGES = "(all)"
_AGES = 12


def describe_log(log: DecisionLog, known: KnownOutcomes) -> dict[str, Any]:
    """Count the cases and summarise each feature, as JSON-ready data."""
    never_began = int((log.status == Status.NEVER_BEGAN).sum())
    return {
        "cases": len(log),
        "deciders": len(log.deciders) if log.roles.decider else 0,
        "accepted": int(log.accepted.sum()),
        "failures": int(log.failed.sum()),
        "pending": int((log.accepted & (log.status == Status.OPEN)).sum()),
        **({"not_taken_up": never_began} if log.roles.not_taken_up else {}),
        "trial": int((log.labelled & ~log.accepted).sum()),
        "strata": int(log.stratum.max()) + 1 if log.roles.strata else 0,
        **({"old_strategy": describe_strategy(log, known)} if log.roles.has_strategy else {}),
        "rows_read": log.ledger.rows_read,
        "left_out": dict(log.ledger.left_out),
        "masked_outcomes": log.ledger.masked_outcomes,
        "features": {
            name: _describe_column(log.cases[name])
            for name in sorted({*log.roles.features, *log.roles.one_sided})
        },
    }


def strategy_sets(log: DecisionLog) -> dict[str, Bools]:
    """The cases that followed the old strategy, and the overrides on each side of it."""
    passed = log.passed
    return {
        "accepted": passed & log.accepted,
        "high-side-override": passed & ~log.accepted,
        "low-side-override": ~passed & log.accepted,
        "refused": ~passed & ~log.accepted,
    }


def describe_strategy(log: DecisionLog, known: KnownOutcomes) -> dict[str, dict[str, Any]]:
    """Count each of those sets, and give its bad rate among the outcomes that are known."""

    def described(rows: Bools) -> dict[str, float | None]:
        bad_rate = _bad_rate(log, known, rows)
        return {"rows": int(rows.sum()), "cases": float(log.weights @ rows), "bad_rate": bad_rate}

    return {name: described(rows) for name, rows in strategy_sets(log).items()}


def vintage_sets(log: DecisionLog) -> dict[str, Bools]:
    """The accepted cases that have an age: those of each vintage or period, and then all."""
    rows, sets = log.accepted & ~np.isnan(log.age), {}
    if name := next((name for name in (VINTAGE, PERIOD) if name in log.cases), None):
        vintage = log.cases[name].cat
        codes = vintage.codes.to_numpy()
        sets = {vintage.categories[code]: rows & (codes == code) for code in np.unique(codes[rows])}
    return sets | {ALL_VINTAGES: rows}


def failures_by_age(log: DecisionLog) -> pd.DataFrame:
    """The share of each vintage that had failed, or lacked the wanted event, at each age."""
    ages, tables = np.arange(_AGES + 1) / _AGES, []
    for name, rows in vintage_sets(log).items():
        cases, reached = Histories.of(log, log.weights, rows), ages.round(9)
        running = replace(cases, weights=np.ones(len(cases.age))).still_running(reached)
        failed = 1 - cases.incidence(reached) if log.roles.wanted else cases.incidence(reached)
        columns = {"vintage": name, "age": (ages * horizon_in_units(log.roles)[0]).round(9)}
        columns |= {"rows": running.astype(int), "bad_rate": failed.round(10)}
        tables.append(pd.DataFrame(columns)[running > 0])
    return pd.concat(tables, ignore_index=True)


def describe_deciders(log: DecisionLog) -> pd.DataFrame:
    """Each decider's caseload, and raw acceptance and failure rates over it."""
    total, accepted, failed = (
        np.bincount(log.decider, log.weights * counted)
        for counted in (1, log.accepted, log.accepted & log.failed)
    )
    rates = {"acceptance_rate": accepted / total, "failure_rate": failed / total}
    return pd.DataFrame({"decider": log.deciders, "cases": np.bincount(log.decider), **rates})


def deciders_failure_bounds(log: DecisionLog, known: KnownOutcomes) -> tuple[float, float]:
    """The deciders' failure rate, if all their unknown outcomes succeed and if all fail."""
    least, unknown = (
        float(np.average(log.accepted * values, weights=log.weights))
        for values in (known.expected, known.unknown)
    )
    return least, least + unknown


def incumbent_rates(log: DecisionLog, known: KnownOutcomes) -> dict[str, float]:
    """The deciders' own rates. Unknown outcomes get the other accepted cases' bad rate."""
    accepted, bad_rate = deciders_rate(log), _bad_rate(log, known, log.accepted) or 0.0
    return {"acceptance_rate": accepted, "failure_rate": accepted * bad_rate, "bad_rate": bad_rate}


def _bad_rate(log: DecisionLog, known: KnownOutcomes, rows: Bools) -> float | None:
    weights = log.weights * (rows & ~known.unknown)
    return float(weights @ known.expected / weights.sum()) if weights.any() else None


def _describe_column(column: pd.Series) -> dict[str, Any]:
    missing = int(column.isna().sum())
    if is_categorical(column):
        levels = {str(level): int(n) for level, n in column.value_counts(sort=False).items()}
        return {"kind": "categorical", "levels": levels, "missing": missing}
    # Twelve digits, so that the order of the rows cannot show in the last ones.
    return {"kind": "numeric", "mean": float(f"{column.mean():.12g}"), "missing": missing}


def cases_hash(log: DecisionLog, columns: Iterable[str] = ()) -> str:
    """Hash all or some columns of the cleaned cases, to show that two runs read the same data."""
    rows = pd.util.hash_pandas_object(log.cases[sorted(columns or log.cases.columns)], index=False)
    return hashlib.sha256(rows.sort_values().to_numpy().tobytes()).hexdigest()
