"""Small loan books that the lending tests share."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import selective_eval as se
from selective_eval.simulate.lender import LENDER_OPTIONS, simulate_lender

ROLES = {"decision": "ok", "outcome": "bad", "features": ["a", "b"]}
CUTOFF = {"old_score": "old", "old_cutoff": 0.5}
SAMPLER = {"chains": 2, "draws": 200}


def book(cases=3_000, seed=0, bend=0.8):
    """A pure cut-off on a + b, beyond which risk rises faster than the booked loans show."""
    rng = np.random.default_rng([1_000, seed])
    a, b, new, noise = rng.standard_normal((4, cases))
    old = (a + b) / np.sqrt(2)
    risk = -2 + 0.6 * old + bend * np.maximum(old - 0.5, 0) + 1.5 * new
    table = pd.DataFrame(
        {"a": a, "b": b, "old": old, "noise": noise, "good": 0.6 * old + 1.5 * new}
    )
    return decided(table.assign(truth=(rng.random(cases) < expit(risk)) * 1), old <= 0.5)


def decided(table, accepted):
    return table.assign(ok=accepted * 1, bad=table["truth"].where(accepted))


def quick(table, **options):
    """An evaluation that samples nothing."""
    usual = {"methods": "kernel", "sampler": SAMPLER, "truth": "truth", "progress": False}
    return se.evaluate(table, **ROLES | usual | options)


def check_named(evaluation, name, policy=None):
    found = (c for c in evaluation.checks if c.name == name)
    return next(c for c in found if policy in (None, c.details.get("policy")))


@cache
def lender():
    """A cut-off with overrides and a knock-out, under the sampled model."""
    options = LENDER_OPTIONS | {"methods": ["cfbi-probit", "worst-case"], "sampler": SAMPLER}
    table = simulate_lender(3_000, seed=1_000)
    return se.evaluate(table, **options, truth="true_failed", target_bad_rate=0.05, progress=False)
