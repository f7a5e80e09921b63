"""How often `monitor` fails a month in which nothing changed, and how often it catches a rise.

    python -m benchmarks.monitoring --data DIR

The real books share the fits of `benchmarks.strategies`. It writes
benchmarks/results/monitoring.csv.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import selective_eval as se
from benchmarks.kernel_shared import publish
from benchmarks.strategies import LENDERS, splits

FITS, MONTHS, HORIZON = 15, 4, 12
ROLES = {"decision": "accepted", "outcome": "failed", "features": "x", "scores": "score"}
ROLES |= {"old_score": "x", "old_cutoff": 0.5, "duration": "months", "horizon": HORIZON}


def applicants(cases: int, rng: np.random.Generator, rise: float = 1.0) -> pd.DataFrame:
    """Those who pass the cut-off fail 10% of the time, times ``rise``."""
    x, new = rng.standard_normal((2, cases))
    bad = rng.random(cases) < rise * expit(-2.24 + 0.6 * x + new)
    month = np.where(bad, np.ceil(HORIZON * rng.beta(2, 2, cases)), np.inf)
    return pd.DataFrame({"x": x, "score": 0.6 * x + new, "accepted": 1 * (x <= 0.5), "due": month})


def seen_at(table: pd.DataFrame, ages: np.ndarray) -> pd.DataFrame:
    failed = np.select([table["due"] <= ages, ages >= HORIZON], [1.0, 0.0], np.nan)
    columns = {"failed": failed, "months": np.minimum(table["due"], ages)}
    return table.assign(**{n: np.where(table["accepted"], x, np.nan) for n, x in columns.items()})


def adopting(table: pd.DataFrame, result: se.Evaluation) -> pd.DataFrame:
    actions = result.recommend().decide(table)
    return table.assign(
        accepted=table["accepted"].where(actions == "refer", 1 * (actions == "accept"))
    )


def row(world: str, result: se.Evaluation, month: pd.DataFrame) -> dict:
    failed = [check.name for check in result.monitor(month).checks if check.status == "fail"]
    return {"world": world, "any_failed": bool(failed), "checks": " ".join(failed)}


def simulated(seed: int) -> Iterator[dict]:
    rng = np.random.default_rng([2027, seed])
    log = seen_at(applicants(5_000, rng), rng.integers(1, 25, 5_000))
    result = se.evaluate(log, **ROLES, methods="extrapolation", rates=0.5, progress=False)
    for _ in range(MONTHS):
        ages, matured = rng.integers(1, 10, 2_900), np.full(2_900, HORIZON)
        yield row("young loans", result, seen_at(applicants(2_900, rng), ages))
        yield row(
            "young loans, adopted", result, seen_at(adopting(applicants(2_900, rng), result), ages)
        )
        yield row("matured loans", result, seen_at(applicants(2_900, rng), matured))
        yield row(
            "matured loans, a rise of half", result, seen_at(applicants(2_900, rng, 1.5), matured)
        )


def real(data: Path) -> Iterator[dict]:
    """The unseen half of each book makes three months."""
    for split in (own for own in splits(data, 1) if own.panel == LENDERS):
        result, unseen = split.fitted(), split.table[~split.is_seen]
        for month in (unseen.iloc[first::3] for first in range(3)):
            yield row("real books", result, month)
            month = adopting(month, result)
            month["failed"] = month["true_failed"].where(month["accepted"] == 1)
            yield row("real books, adopted", result, month)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    rows = [*real(parser.parse_args().data), *(x for seed in range(FITS) for x in simulated(seed))]
    table = (
        pd.DataFrame(rows)
        .groupby("world", sort=False)
        .agg(
            months=("any_failed", "size"),
            failed=("any_failed", "sum"),
            checks=("checks", lambda own: " ".join(sorted(set(" ".join(own).split())))),
        )
    )
    publish("monitoring", table.reset_index())
