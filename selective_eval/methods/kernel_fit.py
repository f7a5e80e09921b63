"""The kernel method on a decision log, in the form that every imputing model takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from selective_eval.core.arrays import Floats
from selective_eval.kernel.refused import RefusedPosterior, fit_refused
from selective_eval.log.decision_log import DecisionLog


@dataclass(frozen=True, eq=False, repr=False)
class KernelFit:
    """A Gaussian posterior for the failure probability, which assumes that nothing is hidden."""

    log: DecisionLog
    posterior: RefusedPosterior
    seed: int
    _layout: tuple[int, int]
    method: str = "kernel"
    _rho_of_draws: None = None

    @classmethod
    def of(cls, log: DecisionLog, seed: int, layout: tuple[int, int]) -> "KernelFit":
        """Fit on the labelled cases. The draws are independent, and split into chains for ArviZ."""
        features = log._linear_design.dense()
        return cls(log, fit_refused(features, log.labelled, log.failed, log.weights), seed, layout)

    def __repr__(self) -> str:
        return f"Fit of kernel to {self.log!r}"

    def _failure_probabilities(self) -> Iterator[Floats]:
        features = self.log._linear_design.take(~self.log.labelled).dense()
        draws = self._layout[0] * self._layout[1]
        return chain.from_iterable(self.posterior.failure_probabilities(features, draws, self.seed))
