"""Completed outcome vectors, draw by draw, and intervals for anything computed from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Protocol

import numpy as np

from selective_eval.core import Floats
from selective_eval.kernel.refused import RefusedPosterior, fit_refused
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import linear_design

_NUMBERS_IN_A_BLOCK = 4_000_000


class Imputer(Protocol):
    """A fit that can fill in the outcomes that a log lacks. :class:`Fit` documents each member."""

    @property
    def method(self) -> str: ...
    @property
    def log(self) -> DecisionLog: ...
    @property
    def seed(self) -> int: ...
    @property
    def layout(self) -> tuple[int, int]: ...
    @property
    def assumed_rho(self) -> tuple[float, ...]: ...
    @property
    def rho_of_draws(self) -> Floats | None: ...
    @property
    def approximate(self) -> bool: ...
    @property
    def converged(self) -> bool: ...
    def thinned(self, thin: int) -> "Imputer": ...
    def failure_probabilities(self) -> Iterator[Floats]: ...


def imputed_blocks(imputer: Imputer) -> Iterator[tuple[Floats, Floats]]:
    """Stream the unlabelled cases' probabilities and drawn 0/1 outcomes, as (draws, cases).

    The stream is the same each time, so that every question is asked of the same outcomes.
    """
    rng = np.random.default_rng([imputer.seed, 1])
    draws = imputer.failure_probabilities()
    size = max(1, _NUMBERS_IN_A_BLOCK // len(imputer.log))
    while block := list(islice(draws, size)):
        chances = np.array(block)
        yield chances, (rng.random(chances.shape) < chances).astype(float)


def failure_draws(imputer: Imputer, shares: Floats) -> Floats:
    """Draw the failure rate of each row of acceptance ``shares``, with shape (draws, rows)."""
    log = imputer.log
    weights, unlabelled = log.weights / log.weights.sum(), ~log.labelled
    observed = shares @ (weights * log.failed)
    exposure = (shares[:, unlabelled] * weights[unlabelled]).T
    return observed + np.concatenate([drawn @ exposure for _, drawn in imputed_blocks(imputer)])


def summarise(draws: Floats, level: float, rho: Floats | None = None) -> tuple[Floats, ...]:
    """Give the mean and the equal-tailed interval along the first axis.

    Where each draw assumes some ``rho``, the interval is the envelope of those at each value.
    """
    tails = (1 - level) / 2, (1 + level) / 2
    parts = [draws] if rho is None else [draws[rho == value] for value in np.unique(rho)]
    # These plotting positions keep the nominal coverage even when the draws are few.
    ends = np.array([np.quantile(part, tails, axis=0, method="weibull") for part in parts])
    return draws.mean(axis=0), ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class KernelFit:
    """A Gaussian posterior for the failure probability, which assumes that nothing is hidden."""

    method: str
    log: DecisionLog
    posterior: RefusedPosterior
    seed: int
    layout: tuple[int, int]
    # The posterior is in closed form, and has no hidden correlation.
    assumed_rho: tuple[float, ...] = ()
    rho_of_draws: None = None
    approximate: bool = False
    converged: bool = True

    @classmethod
    def of(cls, method: str, log: DecisionLog, seed: int, layout: tuple[int, int]) -> "KernelFit":
        """Fit on the labelled cases. The draws are independent, and split into chains for ArviZ."""
        posterior = fit_refused(linear_design(log).dense(), log.labelled, log.failed, log.weights)
        return cls(method, log, posterior, seed, layout)

    def __repr__(self) -> str:
        return f"Fit of {self.method} to {self.log!r}"

    def thinned(self, thin: int) -> "KernelFit":
        """Make fewer draws."""
        chains, draws = self.layout
        return replace(self, layout=(chains, -(-draws // thin)))

    def failure_probabilities(self) -> Iterator[Floats]:
        """Stream each draw's probabilities of failure for the cases whose outcome is unknown."""
        features = linear_design(self.log).take(~self.log.labelled).dense()
        draws = self.layout[0] * self.layout[1]
        return chain.from_iterable(self.posterior.failure_probabilities(features, draws, self.seed))
