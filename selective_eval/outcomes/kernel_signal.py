"""The kernel method, in the place of a hidden signal. It assumes that nothing is hidden."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from selective_eval.core import Floats
from selective_eval.core.regression import fit_slopes
from selective_eval.kernel.refused import RefusedPosterior, fit_refused
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import fixed_sample, linear_design
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.plain_terms import side_by_side
from selective_eval.outcomes.booked import VAGUE_SD

_REFERENCE_CASES = 1_000


@dataclass(frozen=True, eq=False)
class KernelFit:
    """A Gaussian posterior for the chance of failing. Its draws are made again from the seed.

    Attributes
    ----------
    layout, kept
        The chains and draws that there were, and the places in each chain of those that are left.
    """

    log: DecisionLog
    gaussian: RefusedPosterior
    seed: int
    layout: tuple[int, int]
    kept: range

    @classmethod
    def of(
        cls, log: DecisionLog, known: KnownOutcomes, seed: int, layout: tuple[int, int]
    ) -> "KernelFit":
        """Fit the known outcomes. The draws are independent, and split into chains for ArviZ."""
        gaussian = fit_refused(linear_design(log).dense(), known.share, known.failed, log.weights)
        return cls(log, gaussian, seed, layout, range(layout[1]))

    @property
    def whole_posterior(self) -> xr.Dataset:
        """It has draws, but no named parameters."""
        return xr.Dataset(coords={"chain": range(self.layout[0]), "draw": self.kept})

    def isel(self, draw: slice) -> "KernelFit":
        """Keep some draws."""
        return replace(self, kept=self.kept[draw])

    def failure_chances(self, cases: DecisionLog) -> Iterator[Floats]:
        """Stream each case's chance of failing if accepted."""
        return self._chances(self.log.encoding.apply(cases.cases, splines=False).dense())

    def by_decision(self, cases: pd.DataFrame) -> Iterator[Floats]:
        """Stream the chances of being refused, and of failing if accepted and if refused."""
        features = self.log.encoding.apply(cases, splines=False).dense()
        refusal = expit(side_by_side(len(cases), features) @ self._refusal_slopes)
        # The reference cases are the log's own, so no new case's figures depend on other new ones.
        chances = self._chances(features, self._reference_features)
        return (np.array([refusal, own, own]) for own in chances)

    @cached_property
    def _refusal_slopes(self) -> Floats:
        log, rows = self.log, self.log.passed
        terms = side_by_side(len(log), linear_design(log).dense())[rows]
        return fit_slopes(terms, ~log.accepted[rows], evidence_weights(log)[rows], VAGUE_SD).mean

    @cached_property
    def _reference_features(self) -> Floats:
        return linear_design(self.log).take(fixed_sample(self.log, _REFERENCE_CASES)).dense()

    def _chances(self, features: Floats, like: Floats | None = None) -> Iterator[Floats]:
        draws = np.arange(np.prod(self.layout)).reshape(self.layout)[:, self.kept].ravel()
        blocks = self.gaussian.failure_probabilities(features, draws, self.seed, like)
        return chain.from_iterable(blocks)
