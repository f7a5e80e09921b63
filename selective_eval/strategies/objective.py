"""What accepting a case adds to the objective, and what is assumed of unknown outcomes."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from selective_eval.core import Floats, Ints
from selective_eval.log.decision_log import DecisionLog
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.questions.population import Population
from selective_eval.questions.profit import Stakes

_DRAWS, _COMPONENTS, _DRAWS_OF_LOSSES = 250, 6, 10


@dataclass(frozen=True, eq=False)
class Objective:
    """One of ``"profit"``, ``"failures"`` and ``"volume"``, under any limit on the bad rate.

    Attributes
    ----------
    target_bad_rate
        If None, the volume objective is limited to today's bad rate.
    fit
        None where no model can be trusted. Each unknown outcome then goes against a change.
    """

    name: str
    log: DecisionLog
    fit: OutcomeModel | None
    stakes: Stakes | None
    target_bad_rate: float | None

    @property
    def limits_bad_rate(self) -> bool:
        """Whether a strategy must keep to some bad rate."""
        return self.name == "volume" or self.target_bad_rate is not None

    def bad_rate_limit(self, today: float) -> float:
        """The target bad rate or, if there is none, ``today``'s."""
        return self.target_bad_rate or today

    @property
    def worst_outcomes(self) -> Floats:
        """Each unknown case fails if it is refused today, and succeeds if it is accepted."""
        return np.where(self.log.labelled, self.log.failed, ~self.log.accepted).astype(float)

    def assumed(self, cases: Population) -> Population:
        """The cases as drawn or, if no model is trusted, with :attr:`worst_outcomes`."""
        if self.fit:
            return cases
        outcomes = np.broadcast_to(self.worst_outcomes[:, None], cases.outcomes.shape)
        return replace(cases, outcomes=outcomes)

    def values(self, cases: Population) -> Floats:
        """What accepting each case adds, with shape (cases, draws)."""
        if self.name == "profit" and self.stakes:
            return self.stakes.earnings(cases)
        if self.name == "volume":
            return np.broadcast_to(cases.mass, cases.outcomes.shape)
        return -cases.failing


@dataclass(frozen=True, eq=False)
class Chances:
    """A low-rank summary of the posterior of some cases' chances of failing.

    It gives the mean and variance of any weighted sum of the chances, without the draws.

    Attributes
    ----------
    means
        Shape (cases, assumptions): a column for each assumed correlation, or a single column.
    components
        Shape (cases, components): the leading principal components of the draws about the means.
    """

    means: Floats
    components: Floats

    @classmethod
    def of(cls, objective: Objective, rows: Ints) -> "Chances":
        """Summarise the draws for some of the log's rows."""
        log, known = objective.log, objective.worst_outcomes[rows, None]
        unknown = ~log.labelled[rows]
        if objective.fit is None or not unknown.any():
            return cls(known, np.zeros((len(rows), 1)))
        fit = objective.fit.thinned(max(1, objective.fit.size // _DRAWS))
        places = np.cumsum(~log.labelled)[rows[unknown]] - 1
        draws = np.array([draw[places] for draw in fit.failure_probabilities()])
        rho = np.zeros(fit.size) if fit.rho_of_draws is None else fit.rho_of_draws
        assumption = np.unique(rho, return_inverse=True)[1]
        centres = np.array([draws[assumption == k].mean(axis=0) for k in np.unique(assumption)])
        draws -= centres[assumption]
        axes = np.linalg.eigh(draws @ draws.T)[1][:, -_COMPONENTS:]
        means, components = np.tile(known, len(centres)), np.zeros((len(rows), axes.shape[1]))
        means[unknown], components[unknown] = centres.T, draws.T @ axes / np.sqrt(len(draws))
        return cls(means, components)


def values_by_outcome(objective: Objective, fit: OutcomeModel | None) -> tuple[Floats, Floats]:
    """What each of the log's cases adds if it succeeds, and on average if it fails."""
    ones, stakes = np.ones(len(objective.log)), objective.stakes
    if objective.name != "profit" or stakes is None:
        return (ones, ones) if objective.name == "volume" else (0 * ones, -ones)
    if stakes.loss is not None:
        return stakes.gain, -stakes.loss
    assert fit is not None
    rng, draws = np.random.default_rng([fit.seed, 13]), islice(range(fit.size), _DRAWS_OF_LOSSES)
    return stakes.gain, -np.mean([fit.losses(ones[:, None], k, rng)[:, 0] for k in draws], axis=0)
