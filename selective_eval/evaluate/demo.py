"""Evaluate a score on simulated data, where the truth can stand beside each estimate."""

from typing import Any

import pandas as pd

from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.run import evaluate
from selective_eval.evaluate.settings import Demo
from selective_eval.simulate.lender import LENDER_OPTIONS, simulate_lender
from selective_eval.simulate.logs import simulate_log
from selective_eval.tables.reading import Reading

_YEAR = "2024-01-01", "2024-12-31"


def demo(*, seed: int = 0, progress: bool = True, world: str = "judges") -> Evaluation:
    """Recommend a strategy on a simulated log, with the truth beside it.

    Parameters
    ----------
    seed
        Fixes the simulation and the fit.
    progress
        Whether to show notices and progress bars.
    world
        ``"judges"``, where 25 judges get cases at random; or ``"lending"``, where a scorecard
        with a cut-off, a knock-out rule and overrides meets a challenger.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.demo(progress=False).recommend().keeps_today
    False
    """
    table, options = _lender(seed) if Demo(world).world == "lending" else _court(seed)
    table.attrs = Reading(source={"simulated": "cases, decisions and outcomes"}).as_attrs()
    return evaluate(table, **options, truth="true_failed", seed=seed, progress=progress)


def _court(seed: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    return simulate_log(cases=2_500, deciders=25, kind="probabilistic", seed=seed), {
        "decision": "accepted",
        "outcome": "failed",
        "decider": "decider",
        "features": ["x"],
        "scores": "score",
        "words": ["released", "detained", "no-show rate"],
        "failure_definition": "A released defendant does not appear in court",
    }


def _lender(seed: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    table = simulate_lender(seed=seed)
    table["applied"] = pd.date_range(*_YEAR, periods=len(table)).to_period("Q").astype(str)
    definition = "A loan is 90 days past due within 12 months"
    return table, LENDER_OPTIONS | {"period": "applied", "failure_definition": definition}
