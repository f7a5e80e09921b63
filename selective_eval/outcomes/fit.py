"""The public face of an outcome model."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.added_terms import Term, as_terms
from selective_eval.cfbi.contrasts import coefficient_table
from selective_eval.cfbi.counterfactual import Counterfactual, Facts, abduct
from selective_eval.cfbi.data import decision_signs
from selective_eval.cfbi.model import unstacked
from selective_eval.cfbi.observed import case_labels
from selective_eval.cfbi.priors import Priors
from selective_eval.core import InputError, Ints, as_tuple, quoted, require_between
from selective_eval.core.arviz_seam import to_arviz
from selective_eval.log.decision_log import with_cases
from selective_eval.log.derived import refused_by_choice
from selective_eval.log.layout import deciders_of
from selective_eval.log.new_cases import new_cases
from selective_eval.log.shifts import describe_unseen, warn_of_differences
from selective_eval.outcomes.arviz_groups import arviz_groups
from selective_eval.outcomes.model import OutcomeModel


class Fit(OutcomeModel):
    """The posterior of one outcome model on one log.

    Attributes
    ----------
    posterior : xarray.Dataset
        The draws of the hidden signal's parameters, and of each other stage's under names that
        begin with the stage's. A category's levels are measured from the average case. An assumed
        ``rho`` is a dimension.
    diagnostics
        R-hat, ESS and divergences, for each run of the sampler.
    """

    def __repr__(self) -> str:
        lines = [f"{run}: {diagnostics}" for run, diagnostics in self.diagnostics.items()]
        lines += [f"Stages: {', '.join(self.stages.in_use)}"] if self.stages.in_use else []
        return "\n".join([f"Fit of {self.method} to {self.log!r}", *lines])

    @property
    def priors(self) -> Priors:
        """The hidden signal's priors. Those of a posterior from elsewhere are not known."""
        return self.sampled.request.priors if self.sampled else Priors(())

    @property
    def sample_stats(self) -> xr.Dataset:
        """The sampler's statistics."""
        return self.sampled.sample_stats if self.sampled else xr.Dataset()

    @property
    def approximate(self) -> bool:
        """Whether it was fitted to a weighted subsample, as only a large log is."""
        return bool(self.approximation)

    @property
    def literal(self) -> bool:
        """Whether ``cfbi`` was sampled with one Z for each case."""
        return bool(self.sampled and "z" in self.sampled.posterior)

    @property
    def layout(self) -> tuple[int, int]:
        """The number of chains, and of draws in each at each assumed correlation."""
        return self.draws.sizes["chain"], self.draws.sizes["draw"]

    def model(
        self,
        *,
        plain: bool | Callable[..., Any] | Mapping[str, Callable[..., Any]] = False,
        terms: Term | Sequence[Term] = (),
        priors: Mapping[str, Any] | None = None,
    ) -> Any:
        """Build a ``pymc.Model``, to inspect or to sample for :meth:`Evaluation.with_posterior`.

        By default it is the hidden signal alone, with a compiled likelihood. Its free variables
        are those of :meth:`to_arviz`. Where ``rho`` was assumed it has no prior here; fix it with
        ``pymc.do(model, {"rho": 0.2})``.

        Parameters
        ----------
        plain
            True for the plain twin: the signal and every other stage, in PyMC's own distributions.
            Or your own copy of the signal's listing, or a dict of listings by stage.
        terms
            Each :class:`Term` is added to its equation.
        priors
            Replacements for some of :attr:`priors`, each any PyMC distribution, or text.

        Examples
        --------
        >>> import selective_eval as se
        >>> twin = se.demo(progress=False).fits["cfbi-probit"].model(plain=True)
        >>> [variable.name for variable in twin.observed_RVs + twin.deterministics]
        ['result', 'failure_probability']
        """
        from selective_eval.outcomes.twins.building import fast_model, plain_twin

        added, priors = as_terms(terms), priors or {}
        if plain is not False and self.signal is None and not self.is_given:
            return plain_twin(None, self.log, self.stages, added, priors, plain)
        signal = self.require_sampled()
        if plain is False:
            return fast_model(signal.request, signal.log, signal.known, added, priors)
        return plain_twin(signal.request, signal.log, self.stages, added, priors, plain)

    def coefficients(self, level: float = 0.9) -> pd.DataFrame:
        """Tabulate both equations in the columns' own units, as a regression's output does.

        Returns
        -------
        pandas.DataFrame
            By ``equation`` and ``term``: the ``estimate``, ``sd``, ``lower`` and ``upper``.
        """
        signal, level = self.require_sampled(), require_between("level", level, 0, 1)
        return coefficient_table(signal.request.model, self.log, signal.posterior, level)

    def abduct(self, cases: Sequence[Any] | None = None, *, thin: int = 1) -> Counterfactual:
        """Abduction: infer each case's hidden signal from all that is known of it.

        That is its features, its decision, and any outcome, age or proxy. Follow it with
        ``.act().predict()`` for the counterfactual probability of failure.

        Parameters
        ----------
        cases
            Labels in the table's index. By default, all that a decider refused.
        thin
            Use every ``thin``-th draw. The result holds 16 bytes for each draw of each case.
        """
        log, fit = self.log, self.thinned(thin)
        rows = np.flatnonzero(refused_by_choice(log)) if cases is None else self._positions(cases)
        if not len(rows) or not log.passed[rows].all():
            raise InputError(
                "A case that the old strategy or a knock-out declines reveals no hidden signal. "
                "Choose cases that pass, or use Evaluation.impute() for the others."
            )
        signal, chosen = fit.require_sampled(), with_cases(log, log.cases.iloc[rows])
        # With even odds from the signal, what is left is the other stages' evidence.
        evidence = np.vstack(list(fit.log_odds(chosen, repeat(np.full(len(rows), 0.5)))))
        evidence[:, chosen.labelled] = np.where(chosen.failed, np.inf, -np.inf)[chosen.labelled]
        equations = partial(signal.equations, chosen)
        facts = Facts(equations, log.deciders, chosen.decider, decision_signs(chosen), evidence)
        return abduct(facts, fit.draws, _labels(chosen.cases.index), self.seed)

    def predict(
        self, table: pd.DataFrame, *, new_deciders: bool = False, thin: int = 1
    ) -> xr.Dataset:
        """Predict for new rows, by the hidden signal's two equations.

        Parameters
        ----------
        table
            Rows with the log's features, and any score that entered the model. They are taken to
            pass the old strategy, if one was declared. :meth:`Evaluation.predict` allows for that,
            and for the other stages.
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
        signal, new = self.thinned(thin).require_sampled(), new_cases(self.log, table)
        table, cases = new.table, new.cases
        if new.unseen.to_numpy().any():
            raise InputError(
                f"{describe_unseen(self.log, new)} Correct them, or use Evaluation.predict."
            )
        warn_of_differences(self.log, new)
        if (decider := self.log.roles.decider) in table.columns:
            cases[decider] = deciders_of(table, self.log.roles).array
        refusal, if_accepted, if_refused = np.swapaxes(
            list(signal.by_decision(cases, new_deciders)), 0, 1
        )
        chances = {
            "refusal": refusal,
            "failure": refusal * if_refused + (1 - refusal) * if_accepted,
            "failure_if_decider_accepts": if_accepted,
            "failure_if_decider_refuses": if_refused,
        }
        labels = _labels(table.index)
        return xr.Dataset(
            {n: unstacked(x, signal.posterior, case=labels) for n, x in chances.items()}
        )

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
        Of a sweep, choose one run with ``.sel(rho=...)`` before ``az.loo``. The log-likelihood is
        summed within any cluster, and has no term for what a rule made certain.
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


def _labels(index: pd.Index) -> np.ndarray:
    return case_labels(index) if index.nlevels > 1 else index.to_numpy()
