"""The hidden signal's posterior under one model, which is the first stage of the outcome model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.contrasts import as_contrasts
from selective_eval.cfbi.data import decision_signs, has_several_deciders
from selective_eval.cfbi.model import Draw, Request, each_draw
from selective_eval.cfbi.prediction import predict_rows
from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.core import Floats, Ints
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import design_of_rows
from selective_eval.log.known import KnownOutcomes


@dataclass(frozen=True, eq=False)
class SignalFit:
    """The draws of one hidden-confounder model, by chain, draw and any assumed ``rho``.

    Attributes
    ----------
    diagnostics
        R-hat, ESS and divergences, for each run of the sampler.
    approximation
        The approximation that was used, such as a subsample. Empty if there was none.
    """

    request: Request
    log: DecisionLog
    known: KnownOutcomes
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    diagnostics: Mapping[str, Diagnostics]
    seed: int
    approximation: str = ""

    @cached_property
    def whole_posterior(self) -> xr.Dataset:
        """The posterior, with every variable that PyMC needs of it in ``Fit.model()``."""
        return self.request.model.with_free_variables(self.posterior)

    def isel(self, **places: slice | list[int]) -> "SignalFit":
        """Keep some draws."""
        stats = self.sample_stats.isel(places, missing_dims="ignore")
        return replace(self, posterior=self.posterior.isel(places), sample_stats=stats)

    def equations(self, cases: DecisionLog, decider: Ints | None = None) -> Iterator[Draw]:
        """Stream the equations for some of the log's cases, by default with their own deciders."""
        model = self.request.model
        design = design_of_rows(cases, np.arange(len(cases)), splines=model.splines)
        return each_draw(
            model, self.posterior, design, cases.decider if decider is None else decider
        )

    def failure_chances(self, cases: DecisionLog) -> Iterator[Floats]:
        """Stream each case's chance of failing if accepted, given the decision that was made."""
        refused = decision_signs(cases)
        return (draw.failure_given(refused) for draw in self.equations(cases))

    def by_decision(self, cases: pd.DataFrame, new_deciders: bool = True) -> Iterator[Floats]:
        """Stream the chances of being refused, and of failing if accepted and if refused."""
        model = self.request.model
        return predict_rows(model, self.log, self.posterior, cases, new_deciders, self.seed)


def fit_of_runs(
    request: Request,
    log: DecisionLog,
    known: KnownOutcomes,
    runs: Sequence[tuple[xr.Dataset, xr.Dataset]],
    diagnostics: Mapping[str, Diagnostics],
    seed: int,
) -> SignalFit:
    """Make a fit of the draws and statistics of one run, or of one for each assumed correlation."""
    unused = () if has_several_deciders(log) else request.model.about_several_deciders
    posterior, stats = (
        along_rho(parts, request.rhos) if request.rhos else parts[0]
        for parts in zip(*runs, strict=True)
    )
    posterior = as_contrasts(request.model, log, posterior.drop_vars(unused, errors="ignore"))
    approximation = "weighted subsample" if request.approximate else ""
    return SignalFit(request, log, known, posterior, stats, diagnostics, seed, approximation)


def along_rho(runs: Sequence[xr.Dataset], rhos: Sequence[float]) -> xr.Dataset:
    """Join a sweep's runs along a dimension of their own."""
    if not runs[0]:
        return runs[0]
    parts = [run.drop_vars("rho", errors="ignore") for run in runs]
    joined = xr.concat(parts, pd.Index(rhos, dtype=float, name="rho"), data_vars="all")
    return joined.transpose("chain", "draw", "rho", ...)
