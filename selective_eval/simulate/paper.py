"""The synthetic world of Laine, Hyttinen and Mathioudakis (2020)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from selective_eval.core.options import require_between, require_count
from selective_eval.simulate.deciders import (
    PAPER_NOISE,
    assign,
    decide,
    decider_names,
    draw_leniencies,
)


def simulate_log(
    *,
    cases: int = 5_000,
    deciders: int = 50,
    kind: str = "batch",
    leniency: Sequence[float] = (0.1, 0.9),
    hidden_weight: float = 1.0,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate a decision log whose deciders saw something that the log does not hold.

    A recorded ``x`` and a hidden ``z`` are standard normal. The risk is
    ``x + hidden_weight * z``. A case fails with the logistic probability of its risk plus noise.

    Parameters
    ----------
    cases, deciders
        The size of the log. Cases are dealt to deciders at random.
    kind
        ``"random"`` deciders ignore the case. ``"batch"`` deciders accept the safest share of
        their own caseload, and ``"independent"`` ones apply the population's quantile; both see
        the risk with noise. ``"probabilistic"`` ones draw from a logistic equation in the risk.
    leniency
        Two values give a uniform range. Any other number of values are dealt out in turn.
    hidden_weight
        The weight of ``z`` in both the decision and the outcome.
    seed
        Fixes every random choice.

    Returns
    -------
    pandas.DataFrame
        What an analyst would have: ``decider``, ``x``, ``score`` (a risk score made from ``x``),
        ``accepted`` and ``failed`` (missing when refused). And the truth: ``true_failed``,
        ``true_z`` and ``true_leniency``.
    """
    require_count("cases", cases, 2)
    require_between("hidden_weight", hidden_weight, -1_000, 1_000)
    rng = np.random.default_rng(require_count("seed", seed, 0))
    x, z, outcome_noise, decision_noise = rng.standard_normal((4, cases))
    risk = x + hidden_weight * z
    fails = rng.random(cases) < expit(risk + PAPER_NOISE * outcome_noise)
    decider = assign(cases, deciders, rng)
    leniencies = draw_leniencies(leniency, deciders, rng)
    seen = risk if kind == "probabilistic" else risk + PAPER_NOISE * decision_noise
    accepted = decide(kind, seen, decider, leniencies, rng)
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
