"""Completed outcome vectors, draw by draw, and intervals for anything computed from them."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from selective_eval.core import Floats
from selective_eval.log.clusters import clusters, outcome_correlation
from selective_eval.log.decision_log import DecisionLog
from selective_eval.outcomes.grouped import GroupedFit
from selective_eval.outcomes.model import OutcomeModel

_NUMBERS_IN_A_BLOCK = 4_000_000


# What questions are asked of.
Imputer = OutcomeModel | GroupedFit


def imputed_blocks(imputer: Imputer) -> Iterator[tuple[Floats, Floats]]:
    """Stream the unlabelled cases' probabilities and drawn 0/1 outcomes, as (draws, cases).

    The stream is the same each time, so that every question is asked of the same outcomes.
    """
    rng, draws = np.random.default_rng([imputer.seed, 1]), imputer.failure_probabilities()
    while block := list(islice(draws, max(1, _NUMBERS_IN_A_BLOCK // len(imputer.log)))):
        chances = np.array(block)
        yield chances, (_uniform_draws(imputer.log, len(chances), rng) < chances).astype(float)


def _uniform_draws(log: DecisionLog, draws: int, rng: np.random.Generator) -> Floats:
    """One person's cases share a draw as often as their known outcomes agree."""
    own = rng.random((draws, int((~log.labelled).sum())))
    if not (correlation := outcome_correlation(log)):
        return own
    person = clusters(log)[~log.labelled]
    shared = rng.random((draws, person.max() + 1))[:, person]
    return np.where(rng.random(own.shape) < np.sqrt(correlation), shared, own)


def summarise(draws: Floats, level: float, rho: Floats | None = None) -> tuple[Floats, ...]:
    """Give the mean and the equal-tailed interval along the first axis.

    Where each draw assumes some ``rho``, the interval is the envelope of those at each value.
    """
    tails = (1 - level) / 2, (1 + level) / 2
    parts = [draws] if rho is None else [draws[rho == value] for value in np.unique(rho)]
    # These plotting positions keep the nominal coverage even when the draws are few.
    ends = np.array([np.quantile(part, tails, axis=0, method="weibull") for part in parts])
    return draws.mean(axis=0), ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
