"""A fitted hidden-confounder model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi import predictive
from selective_eval.cfbi.counterfactual import Counterfactual, abduct
from selective_eval.cfbi.data import case_states
from selective_eval.cfbi.equations import Draw, each_draw
from selective_eval.cfbi.families import FAMILIES
from selective_eval.cfbi.prediction import PREDICTED, predict_rows
from selective_eval.cfbi.priors import Priors
from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.core.arrays import Floats, Ints
from selective_eval.core.arviz_seam import to_arviz
from selective_eval.core.messages import InputError, quoted
from selective_eval.core.options import as_tuple, require_count
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.design import Design


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior of one model on one log.

    Attributes
    ----------
    method
        The model's name.
    posterior, sample_stats : xarray.Dataset
        The parameter draws and the sampler's statistics.
    priors
        The priors used.
    diagnostics
        R-hat, ESS and divergences, for each run of the sampler.
    assumed_rho
        Empty when the correlation was estimated. Otherwise the values at which it was fixed. The
        posterior then holds an equal share of draws from each, and intervals are their envelope.
    approximate
        Whether the draws come from a Laplace approximation, which only very large logs get.
    literal
        Whether ``cfbi`` was sampled with one Z for each case.
    """

    method: str
    log: DecisionLog
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    priors: Priors
    diagnostics: Mapping[str, Diagnostics]
    seed: int
    assumed_rho: tuple[float, ...] = ()
    approximate: bool = False
    literal: bool = False

    def __repr__(self) -> str:
        lines = [f"{run}: {diagnostics}" for run, diagnostics in self.diagnostics.items()]
        return "\n".join([f"Fit of {self.method} to {self.log!r}", *lines])

    @property
    def converged(self) -> bool:
        """Whether every run of the sampler passed its diagnostics."""
        return all(diagnostics.converged for diagnostics in self.diagnostics.values())

    def model(self) -> Any:
        """Build the ``pymc.Model`` that was sampled.

        Where ``rho`` was assumed it is free here; fix it with ``pymc.do(model, {"rho": 0.2})``.
        """
        from selective_eval.cfbi.sampling.fitting import pymc_model

        return pymc_model(self.method, self.log, self.priors, self.literal)

    def abduct(self, cases: Sequence[Any] | None = None, *, thin: int = 1) -> Counterfactual:
        """Abduction: infer each case's hidden signal from its features, decider and decision.

        Follow it with ``.act().predict()`` for the counterfactual probability of failure.

        Parameters
        ----------
        cases
            Labels in the table's index. By default, all refused cases.
        thin
            Use every ``thin``-th draw. The result holds 8 bytes for each draw of each case.
        """
        rows = np.flatnonzero(~self.log.accepted) if cases is None else self._positions(cases)
        fit = self._thinned(thin)
        like = fit._empty_draws(self._case_labels()[rows])
        return abduct(partial(fit._draws, rows), case_states(self.log)[0][rows], like, self.seed)

    def predict(
        self, table: pd.DataFrame, *, new_deciders: bool = False, thin: int = 1
    ) -> xr.Dataset:
        """Predict for new rows.

        Parameters
        ----------
        table
            Rows with the log's features, and any score that entered the model.
        new_deciders
            Allow deciders who are not in the log, or none, and draw them from the population.
        thin
            Use every ``thin``-th draw.

        Returns
        -------
        xarray.Dataset
            Probabilities by chain, draw and case: ``refusal``; ``failure``, if the case were
            accepted whatever its decider thought; and the same given what the decider would do,
            ``failure_if_decider_accepts`` and ``failure_if_decider_refuses``.
        """
        fit = self._thinned(thin)
        chances = predict_rows(fit, table, new_deciders)
        like = fit._empty_draws(table.index.to_flat_index().to_numpy())
        arrays = (like.copy(data=values.reshape(like.shape)) for values in chances)
        return xr.Dataset(dict(zip(PREDICTED, arrays, strict=True)))

    def to_arviz(
        self,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        prior_predictive: bool = False,
        thin: int = 1,
    ) -> Any:
        """Give the draws as the type that the installed ArviZ takes.

        The optional groups have one variable, ``result``: 0 for refused, 1 for accepted and fine,
        2 for accepted and failed, and 3 for pending. They grow as draws times cases, which
        ``thin`` cuts down.
        """
        extras = log_likelihood, posterior_predictive, prior_predictive
        return to_arviz(self._thinned(thin)._groups(*extras))

    def _groups(
        self, log_likelihood: bool, posterior_predictive: bool, prior_predictive: bool
    ) -> dict[str, xr.Dataset]:
        groups = {"posterior": self.posterior, "observed_data": predictive.observed_data(self)}
        if not self.approximate:
            groups["sample_stats"] = self.sample_stats
        if log_likelihood:
            groups["log_likelihood"] = predictive.log_likelihood(self)
        if posterior_predictive:
            groups["posterior_predictive"] = predictive.replicates(self, self.posterior)
        if prior_predictive:
            from selective_eval.cfbi.sampling.fitting import prior_draws

            groups["prior"] = prior_draws(self, self.posterior.sizes["draw"])
            groups["prior_predictive"] = predictive.replicates(self, groups["prior"])
        return groups

    @property
    def _layout(self) -> tuple[int, int]:
        return self.posterior.sizes["chain"], self.posterior.sizes["draw"]

    @property
    def _rho_of_draws(self) -> Floats | None:
        return self.posterior["rho"].values.ravel() if self.assumed_rho else None

    def _failure_probabilities(self) -> Iterator[Floats]:
        """Stream each draw's probabilities for the cases whose outcome is unknown."""
        rows = np.flatnonzero(~self.log.labelled)
        refused = case_states(self.log)[0][rows]
        return (draw.failure_given(refused) for draw in self._draws(rows))

    @cached_property
    def _design(self) -> Design:
        return self.log._design if FAMILIES[self.method].splines else self.log._linear_design

    def _draws(self, rows: Ints | None = None) -> Iterator[Draw]:
        family, log = FAMILIES[self.method], self.log
        if rows is None:
            return each_draw(family, self.posterior, self._design, log.decider)
        design = log._design_of(rows, splines=family.splines)
        return each_draw(family, self.posterior, design, log.decider[rows])

    def _thinned(self, thin: int) -> "Fit":
        kept = {"draw": slice(None, None, require_count("thin", thin, 1))}
        stats = self.sample_stats.isel(kept, missing_dims="ignore")
        return replace(self, posterior=self.posterior.isel(kept), sample_stats=stats)

    def _case_labels(self) -> np.ndarray:
        return self.log.cases.index.to_flat_index().to_numpy()

    def _empty_draws(self, labels: np.ndarray) -> xr.DataArray:
        coords = {"chain": self.posterior["chain"], "draw": self.posterior["draw"], "case": labels}
        return xr.DataArray(np.nan, coords, dims=tuple(coords))

    def _positions(self, cases: Sequence[Any]) -> Ints:
        labels = list(as_tuple(cases))
        positions, absent = self.log.cases.index.get_indexer_non_unique(pd.Index(labels))
        if len(absent) or not labels:
            raise InputError(
                f"The log has no case with index {quoted(labels[k] for k in absent)}. "
                "Give labels from log.cases.index."
            )
        return positions.astype(np.int64)
