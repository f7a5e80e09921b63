"""Completed outcome vectors, draw by draw, and intervals for anything computed from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Protocol

import numpy as np
from scipy.special import expit, logit

from selective_eval.core import Floats
from selective_eval.kernel.refused import RefusedPosterior, fit_refused
from selective_eval.log.clusters import clusters, outcome_correlation
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import linear_design
from selective_eval.log.maturing import as_counted, maturing, open_cases
from selective_eval.methods.extrapolation import with_extrapolation
from selective_eval.methods.proxy import proxy_update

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


@dataclass(frozen=True, eq=False)
class Corrected:
    """A block of draws of the unlabelled cases' probabilities, and what corrected each draw.

    Attributes
    ----------
    lifts
        What the timing of failures added to the log-odds of every case.
    by_proxy
        The parameters of :class:`ProxyUpdate`, if there is a proxy.
    """

    chances: Floats
    lifts: Floats
    by_proxy: Floats | None = None


def corrected_blocks(imputer: Imputer) -> Iterator[Corrected]:
    """Stream a model's probabilities, after the old strategy, the cases' ages and any proxy."""
    log = imputer.log
    for_ages, for_proxies = (np.random.default_rng([imputer.seed, k]) for k in (6, 7))
    draws = with_extrapolation(log, imputer.failure_probabilities(), imputer.seed)
    is_open, size = open_cases(log)[~log.labelled], max(1, _NUMBERS_IN_A_BLOCK // len(log))
    while block := list(islice(draws, size)):
        chances, lifts, by_proxy = np.array(block), np.zeros(len(block)), None
        if is_open.any():
            lifts, own = map(
                np.array, zip(*(maturing(log).draw(for_ages) for _ in block), strict=True)
            )
            log_odds = log_odds_of(chances) + lifts[:, None]
            log_odds[:, is_open] += own
            chances = expit(log_odds)
        if log.roles.proxy:
            log_odds, update = log_odds_of(chances), proxy_update(log)
            by_proxy = update.draw(log_odds, for_proxies)
            chances = expit(log_odds + update.shifts(by_proxy))
        yield Corrected(chances, lifts, by_proxy)


def imputed_blocks(imputer: Imputer) -> Iterator[tuple[Floats, Floats]]:
    """Stream the unlabelled cases' probabilities and drawn 0/1 outcomes, as (draws, cases).

    The stream is the same each time, so that every question is asked of the same outcomes.
    """
    rng = np.random.default_rng([imputer.seed, 1])
    for chances in (block.chances for block in corrected_blocks(imputer)):
        yield chances, (_luck(imputer.log, len(chances), rng) < chances).astype(float)


def log_odds_of(chances: Floats) -> Floats:
    """Log-odds that stay finite."""
    return logit(chances.clip(1e-6, 1 - 1e-6))


def _luck(log: DecisionLog, draws: int, rng: np.random.Generator) -> Floats:
    """Uniform draws, which one person's cases share as often as their known outcomes agree."""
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
        features, counted = linear_design(log).dense(), as_counted(log)
        posterior = fit_refused(features, counted.labelled, counted.failed, log.weights)
        return cls(method, log, posterior, seed, layout)

    def __repr__(self) -> str:
        return f"Fit of {self.method} to {self.log!r}"

    def thinned(self, thin: int) -> "KernelFit":
        """Make fewer draws."""
        chains, draws = self.layout
        return replace(self, layout=(chains, -(-draws // thin)))

    def failure_probabilities(self) -> Iterator[Floats]:
        """Stream each draw's probabilities of failure for the cases whose outcome is unknown."""
        return self.chances_for(linear_design(self.log).take(~self.log.labelled).dense())

    def chances_for(self, features: Floats) -> Iterator[Floats]:
        """The same for any cases, from their terms."""
        draws = self.layout[0] * self.layout[1]
        return chain.from_iterable(self.posterior.failure_probabilities(features, draws, self.seed))
