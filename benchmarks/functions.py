"""Seconds of every command and public function, at a usual size and at ten times it.

    python -m benchmarks.functions

Run it on an idle machine. It resumes from benchmarks/runs/functions, and writes
benchmarks/results/functions.csv. A command's time includes its imports, and a function's does not.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from inspect import isfunction
from itertools import chain
from pathlib import Path

import numpy as np

import selective_eval as se
from benchmarks import role_worlds
from benchmarks.kernel_shared import publish, resumable, timed
from benchmarks.measure import cost_of
from selective_eval.simulate.bandits import lending
from selective_eval.simulate.lender import LENDER_OPTIONS, simulate_lender

SIZES = 3_000, 30_000
ROLES = "deciders", "horizon", "period", "loss"
QUESTIONS = (
    *("compare", "swaps", "profit", "cutoffs", "money", "periods", "vintages", "accuracy"),
    *("calibration", "fairness", "skill", "departures", "caseloads", "trial_size"),
    *("impute", "training_set", "answers", "summary", "to_arviz"),
)
Calls = Iterator[tuple[str, Callable[[], object]]]


def evaluating(cases: int) -> Calls:
    """Each call on a result gets it fresh from its file, so that none gains from an earlier one."""
    world = role_worlds.world(ROLES, 2027, cases)
    table = world.table.assign(group=np.resize(["a", "b", "c"], cases))
    table.to_csv("log.csv", index=False)
    roles = world.options | {"groups": "group"}
    options = {"scores": roles.pop("scores"), "gain": 100, "rho": (0, 0.6), "progress": False}
    known = world.truth[["a", "b", "score", "failed"]]
    yield "simulate_log", partial(se.simulate_log, cases=cases)
    yield "deal", partial(se.deal, known, outcome="failed", signal="score")
    yield "read_table", partial(se.read_table, "log.csv")
    yield "check", partial(se.check, table, **roles)
    yield "evaluate", lambda: se.evaluate(table, **roles, **options).save("e.nc")
    lender = partial(se.evaluate, simulate_lender(cases, 2027), **LENDER_OPTIONS, progress=False)
    yield "evaluate, a lender's cut-off", lambda: lender().save("lender.nc")
    by_group = partial(se.evaluate, table, **roles, **options, disparity="group")
    yield "evaluate, with disparity", lambda: by_group().save("groups.nc")
    yield "Evaluation.disparity", se.load("groups.nc").disparity
    later, saved = simulate_lender(cases, 2028), se.load("lender.nc")
    yield "Evaluation.recommend", partial(saved.recommend, objective="failures")
    yield "Evaluation.plan_trial", partial(saved.plan_trial, later, cases=100)
    yield "Evaluation.monitor", partial(saved.monitor, later)
    yield "Recommendation.decide", partial(saved.recommend().decide, later)
    yield "load", partial(se.load, "e.nc")
    for name, arguments in {
        **dict.fromkeys(QUESTIONS, ()),
        "predict": (table,),
        "with_scores": ({"other": table["a"]},),
        "save": ("again.nc",),
        "report": ("report.html",),
    }.items():
        yield f"Evaluation.{name}", partial(getattr(se.load("e.nc"), name), *arguments)
    yield "Evaluation.with_settings", partial(se.load("e.nc").with_settings, operating_rate=0.4)
    for name, plot in _plots(of_ope=False):
        yield name, partial(plot, se.load("lender.nc" if name == "plots.evidence" else "e.nc"))
    columns = {"outcome": "failed", "features": ["a", "b"], "scores": "score"}
    yield "backtest", partial(se.backtest, known, **columns, progress=False)


def off_policy(rows: int) -> Calls:
    world = lending(rows, 1_000)
    tables = {"target": world.target, "outcomes": world.outcomes}
    roles = {"context": world.context, "action": "action", "reward": "reward", "outcome": "outcome"}
    yield "ope", lambda: se.ope(world.log, **tables, **roles).save("ope.nc")
    yield "OpeResult.to_arviz", se.load("ope.nc").to_arviz
    yield "OpeResult.write", partial(se.load("ope.nc").write, "ope")
    for name, plot in _plots(of_ope=True):
        yield name, partial(plot, se.load("ope.nc"))


def commands(cases: int) -> Calls:
    """`benchmarks.waiting` times evaluate and ope."""
    for line in (
        "--help",
        f"simulate --cases {cases} --out simulated.csv",
        "check simulated.csv --decision accepted --outcome failed --decider decider --features x",
        "report e.nc --out report",
        "predict e.nc log.csv --out predictions.csv",
    ):
        words = line.split()
        yield f"selective-eval {words[0]}", partial(cost_of, "-m", "selective_eval", *words)


def _plots(of_ope: bool) -> list[tuple[str, Callable]]:
    return [
        (f"plots.{name}", plot)
        for name, plot in vars(se.plots).items()
        if isfunction(plot) and plot.__module__ == se.plots.__name__ and not name.startswith("_")
        if name.startswith("ope_") == of_ope and name != "trial"
    ]


def run(size: int) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder, chdir(Path(folder)):
        calls = chain(evaluating(size), off_policy(size), commands(size))
        return [{"call": name, "size": size} | timed(call)[1] for name, call in calls]


if __name__ == "__main__":
    # The smallest size pays for imports and compiling, and is not shown.
    runs = resumable("functions", [(size,) for size in (600, *SIZES)], run)
    seconds = runs.pivot_table("wall_s", "call", "size", sort=False)[list(SIZES)]
    publish("functions", seconds.add_prefix("seconds_at_").round(2).reset_index())
