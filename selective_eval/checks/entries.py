"""Whether the rows are cases and the values are what they seem."""

import numpy as np
import pandas as pd

from selective_eval.core import Check, group_means
from selective_eval.log.decision_log import DecisionLog, user_table
from selective_eval.tables.frames import is_categorical, label_text
from selective_eval.tables.suspects import describe_codes, suspect_codes

_LARGE_SHARE_OF_COPIES = 0.05
_MOST_VALUES_OF_A_FLAG = 20
_ALARM_RATE = 0.001


def check_suspect_codes(log: DecisionLog) -> Check | None:
    """Warn of numbers that look like undeclared codes for a missing value."""
    roles, given = log.roles, user_table(log).rows
    names = {*roles.modelled, *roles.carried, *filter(None, [roles.exposure])}
    numeric = [name for name in sorted(names) if not is_categorical(log.cases[name])]
    found = {name: codes for name in numeric if (codes := suspect_codes(log.cases[name]))}
    if not found:
        return None
    sentences = [
        describe_codes(given.get(name, log.cases[name]), log.cases[name], codes)
        for name, codes in found.items()
    ]
    details = {"columns": {name: list(codes) for name, codes in found.items()}}
    return Check("suspect-codes", "warn", " ".join(sentences), details)


def check_repeated_ids(log: DecisionLog) -> Check | None:
    """A join or a monthly panel repeats a case, and each copy would count as new evidence."""
    roles = log.roles
    if roles.id is None or roles.count or roles.id == roles.cluster:
        return None
    counts = log.cases[roles.id].value_counts().loc[lambda counts: counts > 1]
    if counts.empty:
        return None
    copies, example = int(counts.sum()) - len(counts), min(map(label_text, counts.index))
    distinct = log.cases[roles.id].nunique()
    fails = roles.cluster is None and copies >= _LARGE_SHARE_OF_COPIES * len(log)
    message = (
        f"{len(log):,} rows hold {distinct:,} ids in {roles.id!r}: {len(counts):,} are repeated, "
        f"such as {example!r}. Each row counts as a case of its own, so ranges are too narrow. "
        "Keep one row for each case. If the id names a person who has several cases, give it "
        "with --cluster too."
    )
    details = {"ids": distinct, "repeated": len(counts), "extra_rows": copies}
    return Check("repeated-ids", "fail" if fails else "warn", message, details)


def check_always_refused(log: DecisionLog) -> Check | None:
    """Find a value with which nobody was accepted, beyond chance: an undeclared knock-out rule."""
    rows = log.passed
    stratum, accepted = log.stratum[rows], log.accepted[rows]
    usual = group_means(stratum, accepted, np.ones(len(stratum)))[stratum]
    cases = pd.DataFrame({"known": (log.accepted | log.labelled)[rows], "usual": usual})
    cases["log_chance"] = np.log1p(-usual.clip(max=1 - 1e-12))
    tables = {
        name: cases.groupby(column.to_numpy()[rows]).agg(
            rows=("known", "size"), known=("known", "sum"), log_chance=("log_chance", "sum")
        )
        for name in log.known_before
        if is_categorical(column := log.cases[name]) or column.nunique() <= _MOST_VALUES_OF_A_FLAG
    }
    limit = np.log(_ALARM_RATE / max(sum(map(len, tables.values())), 1))
    found = {
        f"{name!r} = {label_text(value)}": int(row["rows"])
        for name, table in tables.items()
        for value, row in table[(table["known"] == 0) & (table["log_chance"] < limit)].iterrows()
    }
    if not found:
        return None
    listed = ", and ".join(f"all {n:,} with {value}" for value, n in list(found.items())[:5])
    message = (
        f"Some kinds of case were always refused: {listed}. No outcome shows how they would do. "
        "If a rule bars them, mark them with --knockout."
    )
    return Check("always-refused", "warn", message, {"cases": found})
