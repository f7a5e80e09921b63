"""A small book with loans of every age, bureau outcomes and losses, whose truth is known."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import selective_eval as se
from tests.lending.books import ROLES, SAMPLER

TIMED = {"duration": "months", "horizon": 12}
MONEY = {"exposure": "amount", "loss_amount": "lost"}


def loans(cases=4_000, seed=0, oldest=24, hidden=0.0, repaying=False):
    """Risky loans fail earlier. The refused are worse than they look by ``hidden`` log-odds."""
    rng = np.random.default_rng([12, seed])
    a, b, whim = rng.standard_normal((3, cases))
    accepted = a + 1.5 * whim < 0.8
    bad = rng.random(cases) < expit(-1.6 + 0.8 * a + 0.4 * b + hidden * ~accepted)
    fails_at = np.ceil(12 * rng.beta(1.5, 1.5 * np.exp(0.5 * a)))
    ends = np.where(bad, fails_at, np.ceil(rng.exponential(15, cases)) if repaying else np.inf)
    age = rng.integers(1, oldest, cases) if oldest else np.full(cases, 12)
    known = accepted & ((ends <= age) | (age >= 12))
    amount = (1_000 * rng.lognormal(0, 0.5, cases)).round()
    loss = bad * amount * (1 - fails_at / 16) * rng.beta(4, 1, cases)
    flagged = rng.random(cases) < np.where(bad, 0.8, 0.05)
    columns = {
        "key": np.arange(cases) + 7,
        "a": a,
        "b": b,
        "score": 0.8 * a + 0.4 * b,
        "ok": accepted * 1,
        "bad": np.where(known, bad, np.nan),
        "months": np.where(accepted, np.minimum(ends, age), np.nan),
        "quarter": (24 - age) // 6,
        "amount": amount,
        "lost": np.where(known & bad, loss, np.nan),
        "bureau": np.where(rng.random(cases) < 0.5, flagged, np.nan),
        "truth": bad * 1,
        "true_loss": loss,
    }
    return pd.DataFrame(columns)


def evaluated(table, **options):
    """By default it samples nothing."""
    usual = {"scores": "score", "methods": "kernel", "sampler": SAMPLER, "progress": False}
    return se.evaluate(table, **ROLES | usual | {"truth": "truth"} | options)


def log_of(table, **roles):
    return se.DecisionLog(table, **ROLES | roles)


def check_of(table, name, **roles):
    return next(c for c in se.check(table, **ROLES | roles)["checks"] if c["name"] == name)


@cache
def whole_book():
    """Every role at once, under a sweep."""
    roles = TIMED | MONEY | {"proxy": "bureau", "period": "quarter", "id": "key"}
    methods = ["cfbi-probit", "kernel", "proxy-range", "worst-case"]
    options = {"methods": methods, "rho": [0, 0.3, 0.6], "gain": 100, "splines": False}
    return evaluated(loans(2_500, hidden=0.7), **roles, **options, proxy_selection=(0.8, 1.25))
