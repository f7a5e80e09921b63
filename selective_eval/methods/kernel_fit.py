"""The kernel method on a decision log, in the form that every imputing model takes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from selective_eval.core.arrays import Floats
from selective_eval.kernel.refused import RefusedPosterior, fit_refused
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import linear_design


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
