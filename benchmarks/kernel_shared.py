"""What the kernel benchmarks share: resumable runs, timing and result tables."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd

from selective_eval.core.outputs import to_json, write_csv, write_text

HERE = Path(__file__).parent


def resumable(name, jobs, run):
    """Gather the rows of ``run(*job)``. Delete ``benchmarks/runs/<name>`` to start afresh."""
    rows = []
    for job in jobs:
        path = HERE / "runs" / name / ("-".join(map(str, job)) + ".json")
        if not path.exists():
            write_text(path, to_json(run(*job)))
        rows += json.loads(path.read_text())
    return pd.DataFrame(rows)


def timed(function, *arguments, **options):
    """Return a call's result, and its wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, {"wall_s": time.perf_counter() - wall, "cpu_s": time.process_time() - cpu}


def publish(name, table):
    """Print a table and keep it under ``benchmarks/results``."""
    write_csv(HERE / "results" / f"{name}.csv", table.round(5))
    print(table.round(4).to_string(index=False))


def score_intervals(runs, cells, level):
    """Tabulate RMSE, coverage, width and interval score, with standard errors over seeds."""
    lower, upper = runs["lower"].fillna(runs["value"]), runs["upper"].fillna(runs["value"])
    missed_by = np.maximum(lower - runs["truth"], 0) + np.maximum(runs["truth"] - upper, 0)
    scored = runs[[*cells, "seed"]].assign(
        rmse=(runs["value"] - runs["truth"]) ** 2,
        coverage=missed_by == 0,
        width=upper - lower,
        score=upper - lower + 2 / (1 - level) * missed_by,
    )
    seeds = scored.groupby([*cells, "seed"], sort=False).mean().groupby(cells, sort=False)
    table = seeds.mean().join(seeds.sem()[["coverage", "score"]], rsuffix="_se")
    return table.assign(rmse=np.sqrt(table["rmse"])).reset_index()
