"""A fitted hidden-confounder model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi import arviz_groups as by_case
from selective_eval.cfbi import prediction
from selective_eval.cfbi.added_terms import Term, as_terms
from selective_eval.cfbi.contrasts import as_contrasts, coefficient_table
from selective_eval.cfbi.counterfactual import Counterfactual, Facts, abduct
from selective_eval.cfbi.data import case_states
from selective_eval.cfbi.model import Draw, Request, each_draw
from selective_eval.cfbi.priors import Priors
from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.core import (
    Floats,
    InputError,
    Ints,
    as_tuple,
    quoted,
    require_between,
    require_count,
)
from selective_eval.core.arviz_seam import to_arviz
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import design_of_rows, refused_by_choice, within_strategy
from selective_eval.log.new_cases import new_cases, warn_of_differences


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior of one model on one log.

    Attributes
    ----------
    posterior, sample_stats : xarray.Dataset
        The parameter draws and the sampler's statistics. A category's levels are measured from the
        average case. An assumed ``rho`` is a coordinate, so that no summary shows it as estimated.
    diagnostics
        R-hat, ESS and divergences, for each run of the sampler.
    """

    _request: Request
    log: DecisionLog
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    diagnostics: Mapping[str, Diagnostics]
    seed: int

    def __repr__(self) -> str:
        lines = [f"{run}: {diagnostics}" for run, diagnostics in self.diagnostics.items()]
        return "\n".join([f"Fit of {self.method} to {self.log!r}", *lines])

    @property
    def method(self) -> str:
        """The model's name."""
        return self._request.model.name

    @property
    def priors(self) -> Priors:
        """The priors used. Those of a posterior from elsewhere are not known, so it has none."""
        return self._request.priors

    @property
    def assumed_rho(self) -> tuple[float, ...]:
        """The values at which the correlation was fixed, or none if it was estimated.

        The posterior holds an equal share of draws from each, and intervals are their envelope.
        """
        return self._request.rhos

    @property
    def approximate(self) -> bool:
        """Whether a weighted subsample stood in for the log, as it does only for a large one."""
        return self._request.approximate

    @property
    def literal(self) -> bool:
        """Whether ``cfbi`` was sampled with one Z for each case."""
        return self._request.literal

    @property
    def layout(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        return self.posterior.sizes["chain"], self.posterior.sizes["draw"]

    @property
    def rho_of_draws(self) -> Floats | None:
        """The correlation that each draw assumes, chain after chain. None if it was estimated."""
        return self.posterior["rho"].values.ravel() if self.assumed_rho else None

    @property
    def converged(self) -> bool:
        """Whether every run of the sampler passed its diagnostics."""
        return all(diagnostics.converged for diagnostics in self.diagnostics.values())

    def thinned(self, thin: int) -> "Fit":
        """Keep every ``thin``-th draw."""
        kept = {"draw": slice(None, None, require_count("thin", thin, 1))}
        stats = self.sample_stats.isel(kept, missing_dims="ignore")
        return replace(self, posterior=self.posterior.isel(kept), sample_stats=stats)

    def failure_probabilities(self) -> Iterator[Floats]:
        """Stream each draw's probabilities of failure for the cases whose outcome is unknown.

        They are NaN where the old strategy declines, as the model was not fitted to such cases.
        :meth:`Evaluation.impute` extrapolates to those.
        """
        unknown = np.flatnonzero(~self.log.labelled)
        modelled = within_strategy(self.log)[unknown]
        refused = case_states(self.log)[0][unknown[modelled]]
        for draw in draws_for(self, unknown[modelled]):
            chances = np.full(len(unknown), np.nan)
            if modelled.any():
                chances[modelled] = draw.failure_given(refused)
            yield chances

    def model(
        self, *, terms: Term | Sequence[Term] = (), priors: Mapping[str, Any] | None = None
    ) -> Any:
        """Build the ``pymc.Model``. :meth:`Evaluation.with_posterior` takes its posterior back.

        Where ``rho`` was assumed it is free here; fix it with ``pymc.do(model, {"rho": 0.2})``.

        Parameters
        ----------
        terms
            Each :class:`Term` is added to its equation.
        priors
            Replacements for some of :attr:`priors`, each any PyMC distribution, or text.
        """
        from selective_eval.cfbi.sampling.open_model import open_model

        return open_model(self._request, self.log, as_terms(terms), priors or {})

    def coefficients(self, level: float = 0.9) -> pd.DataFrame:
        """Tabulate both equations in the columns' own units, as a regression's output does.

        Returns
        -------
        pandas.DataFrame
            By ``equation`` and ``term``: the ``estimate``, ``sd``, ``lower`` and ``upper``.
        """
        level = require_between("level", level, 0, 1)
        return coefficient_table(self._request.model, self.log, self.posterior, level)

    def abduct(self, cases: Sequence[Any] | None = None, *, thin: int = 1) -> Counterfactual:
        """Abduction: infer each case's hidden signal from its features, decision and any outcome.

        Follow it with ``.act().predict()`` for the counterfactual probability of failure.

        Parameters
        ----------
        cases
            Labels in the table's index. By default, all that a decider refused.
        thin
            Use every ``thin``-th draw. The result holds 8 bytes for each draw of each case.
        """
        refused = np.flatnonzero(refused_by_choice(self.log))
        rows = refused if cases is None else self._positions(cases)
        if not len(rows) or not within_strategy(self.log)[rows].all():
            raise InputError(
                "A case that the old strategy declines reveals no hidden signal. Choose cases that "
                "it accepts, or use Evaluation.impute() for the others."
            )
        fit = self.thinned(thin)
        refused, failed = (signs[rows] for signs in case_states(self.log))
        draws, log = partial(draws_for, fit, rows), self.log
        facts = Facts(draws, log.deciders, log.decider[rows], refused, failed)
        return abduct(facts, _empty_draws(fit, log.cases.index[rows]), self.seed)

    def predict(
        self, table: pd.DataFrame, *, new_deciders: bool = False, thin: int = 1
    ) -> xr.Dataset:
        """Predict for new rows.

        Parameters
        ----------
        table
            Rows with the log's features, and any score that entered the model. They are taken to
            pass the old strategy, if one was declared. :meth:`Evaluation.predict` allows for that,
            and for any proxy.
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
        fit = self.thinned(thin)
        warn_of_differences(self.log, new_cases(self.log, table))
        chances = np.swapaxes(list(predictions(fit, table, new_deciders)), 0, 1)
        like = _empty_draws(fit, table.index)
        arrays = (like.copy(data=values.reshape(like.shape)) for values in chances)
        return xr.Dataset(dict(zip(prediction.PREDICTED, arrays, strict=True)))

    def to_arviz(
        self,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        prior_predictive: bool = False,
        thin: int = 1,
        separate: bool = False,
    ) -> Any:
        """Give the draws as the type that the installed ArviZ takes.

        The groups by case have the variable ``result``: 0 for refused, 1 for accepted and fine,
        2 for accepted and failed, and 3 for pending. ``separate`` puts beside it ``decision``, 1
        for accepted, and each known ``outcome`` given its decision; ``az.loo`` then needs a
        ``var_name``. The optional groups grow as draws times cases, which ``thin`` cuts down.
        """
        extras = log_likelihood, posterior_predictive, prior_predictive
        return to_arviz(arviz_groups(self.thinned(thin), *extras, separate))

    def _positions(self, cases: Sequence[Any]) -> Ints:
        labels = list(as_tuple(cases))
        positions, absent = self.log.cases.index.get_indexer_non_unique(pd.Index(labels))
        if len(absent) or not labels:
            raise InputError(
                f"The log has no case with index {quoted(labels[k] for k in absent)}. "
                "Give labels from log.cases.index."
            )
        return positions.astype(np.int64)


def fit_of_runs(
    request: Request,
    log: DecisionLog,
    runs: Sequence[tuple[xr.Dataset, xr.Dataset]],
    diagnostics: Mapping[str, Diagnostics],
    seed: int,
) -> Fit:
    """Make a fit of the draws and statistics of one run, or of one for each assumed correlation."""
    posterior, stats = map(_pooled, zip(*runs, strict=True)) if request.rhos else runs[0]
    if len(log.deciders) == 1:
        posterior = posterior.drop_vars(request.model.about_several_deciders, errors="ignore")
    return as_shown(Fit(request, log, posterior, stats, diagnostics, seed))


def as_shown(fit: Fit) -> Fit:
    """Let neither an unidentified level nor an assumed rho pass for an estimate."""
    posterior = as_contrasts(fit._request.model, fit.log, fit.posterior)
    return replace(fit, posterior=posterior.set_coords("rho") if fit.assumed_rho else posterior)


def approximation(fit: object) -> str:
    """Name how a fit fell short of sampling its whole log, if it did."""
    if not getattr(fit, "approximate", False):
        return ""
    # Only a saved evaluation can hold the first, which has no chains.
    is_laplace = isinstance(fit, Fit) and not fit.diagnostics
    return "Laplace approximation" if is_laplace else "weighted subsample"


def draws_for(fit: Fit, rows: Ints, decider: Ints | None = None) -> Iterator[Draw]:
    """Stream a fit's equations for some of its cases, by default before their own deciders."""
    model, log = fit._request.model, fit.log
    design = design_of_rows(log, rows, splines=model.splines)
    return each_draw(
        model, fit.posterior, design, log.decider[rows] if decider is None else decider
    )


def predictions(fit: Fit, table: pd.DataFrame, new_deciders: bool) -> Iterator[tuple[Floats, ...]]:
    """Stream the four probabilities of :meth:`Fit.predict`, draw by draw."""
    model = fit._request.model
    return prediction.predict_rows(model, fit.log, fit.posterior, table, new_deciders, fit.seed)


def arviz_groups(
    fit: Fit,
    log_likelihood: bool,
    posterior_predictive: bool,
    prior_predictive: bool,
    separate: bool,
) -> dict[str, xr.Dataset]:
    """The groups of :meth:`Fit.to_arviz`."""
    model, log = fit._request.model, fit.log
    replicates = partial(by_case.replicates, model, log, seed=fit.seed, separate=separate)
    groups = {"posterior": fit.posterior, "observed_data": by_case.observed_data(log, separate)}
    groups["constant_data"] = by_case.constant_data(log)
    if fit.sample_stats:
        groups["sample_stats"] = fit.sample_stats
    if log_likelihood:
        groups["log_likelihood"] = by_case.pointwise_log_likelihood(
            model, log, fit.posterior, separate
        )
    if posterior_predictive:
        groups["posterior_predictive"] = replicates(fit.posterior)
    if prior_predictive:
        from selective_eval.cfbi.sampling.fitting import prior_draws

        groups["prior"] = prior_draws(fit._request, log, fit.posterior, fit.seed)
        groups["prior_predictive"] = replicates(groups["prior"])
    return groups


def at_rho(sweep: Fit, rho: float) -> Fit:
    """Keep a sweep's draws at one of its correlations."""
    matches = np.isclose(sweep.posterior["rho"].values[0], rho, rtol=0, atol=1e-6)
    if not matches.any():
        swept = ", ".join(f"{value:g}" for value in sweep.assumed_rho)
        raise InputError(f"rho is {rho:g}, and the sweep has only {swept}. Choose one of those.")
    request = replace(sweep._request, rhos=(rho,))
    return replace(sweep, _request=request, posterior=sweep.posterior.isel(draw=matches))


def one_run(sweep: Fit, place: int) -> xr.Dataset:
    """Take one run back out of a sweep."""
    return split_runs(sweep.posterior, len(sweep.assumed_rho))[place]


def split_runs(pooled: xr.Dataset, count: int) -> list[xr.Dataset]:
    """Undo the pooling of a sweep, with each run's draws in the order in which they were made."""
    in_order = np.argsort(_pooling_order(pooled.sizes["draw"]))
    runs = [pooled.isel(draw=draws) for draws in np.array_split(in_order, count)]
    if any("rho" in run and np.ptp(run["rho"].values) for run in runs):
        raise InputError("The order of this sweep's draws is lost. Use one that is not thinned.")
    return runs


def _pooled(runs: Sequence[xr.Dataset]) -> xr.Dataset:
    """Join a sweep's runs in a fixed shuffle, so that thinning keeps every run."""
    if not runs[0]:
        return runs[0]
    joined = xr.concat(runs, "draw", data_vars="all")
    order = _pooling_order(joined.sizes["draw"])
    return joined.isel(draw=order).assign_coords(draw=np.arange(len(order)))


def _pooling_order(draws: int) -> Ints:
    return np.random.default_rng(0).permutation(draws)


def _empty_draws(fit: Fit, index: pd.Index) -> xr.DataArray:
    labels = by_case.case_labels(index) if index.nlevels > 1 else index.to_numpy()
    coords = {"chain": fit.posterior["chain"], "draw": fit.posterior["draw"], "case": labels}
    return xr.DataArray(np.nan, coords, dims=tuple(coords))
