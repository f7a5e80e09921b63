"""Small evaluations that the tests of the questions and of the report share."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtr

import selective_eval as se

SAMPLER = {"chains": 2, "draws": 200}
ROLES = {"decision": "accepted", "outcome": "failed", "features": ["x", "size"]}
RHO = 0.6


def probit_table(cases=3_000, seed=0):
    """A world in which cfbi-probit is the true model, so its answers must be near the truth."""
    rng = np.random.default_rng(seed)
    x, size, hidden, luck, noise = rng.standard_normal((5, cases))
    group, decider = rng.choice(["a", "b", "c"], cases, p=[0.5, 0.3, 0.2]), np.arange(cases) % 12
    accepted = np.linspace(-1.5, 1.5, 12)[decider] + 0.4 * x + 0.4 * (group == "b") + hidden < 0
    risk = -0.5 + 0.9 * x + 0.3 * size
    failed = risk + RHO * hidden + np.sqrt(1 - RHO**2) * luck > 0
    return pd.DataFrame(
        {
            "case": [f"case-{number:05d}" for number in range(cases)],
            "judge": [f"J{number:02d}" for number in decider],
            "x": x,
            "size": size,
            "group": group,
            "score": ndtr(risk),
            "points": -size,
            "cost": 2 + ndtr(size),
            "coin": np.where(noise > 0, "heads", "tails"),
            "hidden": hidden,
            "accepted": accepted.astype(int),
            "failed": np.where(accepted, failed, np.nan),
            "truth": failed.astype(int),
        },
        index=np.arange(cases)[::-1] + 10_000,
    )


@cache
def judged():
    """Deciders, two policies, groups, stakes, a sweep and two models."""
    return se.evaluate(
        probit_table(),
        **ROLES,
        decider="judge",
        groups=["group"],
        id="case",
        scores=["score", "points"],
        higher_is_safer=["points"],
        methods=["cfbi-probit", "kernel", "robust-range", "worst-case", "labelled-only"],
        rho=[0, 0.3, 0.6],
        gain=1,
        loss="cost",
        imputations=3,
        truth="truth",
        sampler=SAMPLER,
        splines=False,
        progress=False,
    )


@cache
def undecided():
    """No decider column, so the sweep is the headline."""
    return se.evaluate(
        probit_table(800),
        **ROLES,
        scores="score",
        methods=["cfbi-probit", "worst-case"],
        rho=[0, 0.3, 0.6],
        gain=1,
        loss=2,
        sampler=SAMPLER,
        splines=False,
        progress=False,
    )


def quick(table=None, **options):
    """An evaluation by the kernel method, which samples nothing."""
    settings = ROLES | {"scores": "score", "methods": ["kernel"], "sampler": SAMPLER} | options
    return se.evaluate(probit_table(400) if table is None else table, progress=False, **settings)


def cell(table, **equal):
    """The one row in which columns have the given values."""
    for column, value in equal.items():
        table = table[table[column] == value]
    ((_, row),) = table.iterrows()
    return row
