"""The synthetic world of Laine, Hyttinen and Mathioudakis (2020)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from selective_eval.core.options import from_mapping, options_of, with_keywords
from selective_eval.simulate.deciders import (
    PAPER_NOISE,
    assign,
    decide,
    decider_names,
    draw_leniencies,
)
from selective_eval.simulate.settings import PaperWorld


@with_keywords(*options_of(PaperWorld))
def simulate_log(**options: Any) -> pd.DataFrame:
    """Simulate a decision log whose deciders saw something that the log does not hold.

    A recorded ``x`` and a hidden ``z`` are standard normal. The risk is
    ``x + hidden_weight * z``. A case fails with the logistic probability of its risk plus noise.

    Cases are dealt to deciders at random. ``"random"`` deciders ignore the case. ``"batch"``
    deciders accept the safest share of their own caseload, and ``"independent"`` ones apply the
    population's quantile; both see the risk with noise. ``"probabilistic"`` ones draw from a
    logistic equation in the risk.

    Returns
    -------
    pandas.DataFrame
        What an analyst would have: ``decider``, ``x``, ``score`` (a risk score made from ``x``),
        ``accepted`` and ``failed`` (missing when refused). And the truth: ``true_failed``,
        ``true_z`` and ``true_leniency``.

    Examples
    --------
    >>> import selective_eval as se
    >>> table = se.simulate_log(cases=1_000, deciders=10, leniency=[0.5])
    >>> int(table["accepted"].sum()), int(table["failed"].isna().sum())
    (500, 500)
    """
    world = from_mapping(PaperWorld, options, "option")
    rng = np.random.default_rng(world.seed)
    x, z, outcome_noise, decision_noise = rng.standard_normal((4, world.cases))
    risk = x + world.hidden_weight * z
    fails = rng.random(world.cases) < expit(risk + PAPER_NOISE * outcome_noise)
    decider = assign(world.cases, world.deciders, rng)
    leniencies = draw_leniencies(world.leniency, world.deciders, rng)
    seen = risk if world.kind == "probabilistic" else risk + PAPER_NOISE * decision_noise
    accepted = decide(world.kind, seen, decider, leniencies, rng)
    return pd.DataFrame(
        {
            "decider": decider_names(decider),
            "x": x,
            "score": expit(x),
            "accepted": accepted.astype(int),
            "failed": pd.Series(fails, dtype="Int64").where(accepted),
            "true_failed": fails.astype(int),
            "true_z": z,
            "true_leniency": leniencies[decider],
        }
    )
