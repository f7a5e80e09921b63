"""The result of evaluating policies on a decision log: the public face of an assessment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

import pandas as pd
import xarray as xr

from selective_eval.cfbi.added_terms import Term, as_terms
from selective_eval.core import Check, Verdict, arviz_seam, require_count
from selective_eval.core.folder import publishing
from selective_eval.core.kinds import as_tuple
from selective_eval.core.messages import InputError
from selective_eval.core.options import from_mapping, options_of, require_known, with_keywords
from selective_eval.core.outputs import user_path, write_text
from selective_eval.evaluate import asking, outputs
from selective_eval.evaluate.answering import Questions
from selective_eval.evaluate.assess import Assessment, assess
from selective_eval.evaluate.monitor import Monitoring, monitored
from selective_eval.evaluate.outside import with_outside_fit
from selective_eval.evaluate.recommendation import Recommendation
from selective_eval.evaluate.recommending import advice_of
from selective_eval.evaluate.saved import save_assessment
from selective_eval.evaluate.settings import (
    RECOMMEND_OPTIONS,
    REPORT_OPTIONS,
    Candidates,
    Predicting,
    Trial,
)
from selective_eval.evaluate.trials import trial_plan
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.description import describe_deciders, incumbent_rates
from selective_eval.outcomes.arviz_groups import arviz_groups
from selective_eval.outcomes.fit import Fit
from selective_eval.parallel.context import one_blas_thread
from selective_eval.questions.export import imputed_cases, weighted_cases
from selective_eval.questions.predictions import predicted_cases
from selective_eval.report.advice import unmet_limits
from selective_eval.report.terminal import evaluation_text


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Questions):
    """How each policy would have done. Made by :func:`evaluate` or :func:`load`, and immutable.

    :meth:`compare`, :meth:`swaps` and the other questions are answered on demand, from the saved
    draws. Each gives a DataFrame with a row for each ``quantity``, and its ``estimate``, ``lower``
    and ``upper`` among the log's cases, and ``future_lower`` and ``future_upper`` among new ones.
    Each takes ``policy`` (by default, each in turn), ``method`` (by default, the headline) and
    ``sweep=True`` for the answer at each assumed correlation, in the column ``rho``.

    Examples
    --------
    >>> import selective_eval as se
    >>> result = se.demo(progress=False)
    >>> result.swaps()["subject"].tolist()
    ['both', 'swap-in', 'swap-out', 'neither']
    >>> result.cutoffs(gain=1, loss=2)["subject"].unique().tolist()
    ['best', 'least-regret', 'recommended', 'today']
    """

    @property
    def log(self) -> DecisionLog:
        """The log that was evaluated."""
        return self._study.log

    @property
    def policies(self) -> tuple[str, ...]:
        """The policies' names."""
        return tuple(self._found.verdicts)

    @property
    def headline(self) -> str | None:
        """The model that the verdict and the report lead with."""
        return self._found.fitted.plan.headline

    @property
    def fits(self) -> Mapping[str, Fit]:
        """Each imputing method's outcome model."""
        fits = self._found.fitted.fits
        return MappingProxyType({name: Fit(**vars(fit)) for name, fit in fits.items()})

    @property
    def converged(self) -> bool:
        """Whether every run of the sampler passed its diagnostics."""
        return self._found.fitted.converged

    @property
    def checks(self) -> tuple[Check, ...]:
        """Every check on the data, the design and the fits."""
        return self._found.checks

    @property
    def verdicts(self) -> Mapping[str, Verdict]:
        """Each policy against the champion, if one is named, and otherwise the deciders."""
        return MappingProxyType(self._found.verdicts)

    @property
    def verdicts_against_deciders(self) -> Mapping[str, Verdict]:
        """Each policy against the deciders, also where there is a champion."""
        return MappingProxyType(dict(self._found.against_deciders))

    @property
    def curve(self) -> pd.DataFrame:
        """Each method's failure rate and interval, by policy and acceptance rate."""
        return self._found.estimates_at("grid", "own")

    @property
    def at_incumbent_rate(self) -> pd.DataFrame:
        """The same columns as :attr:`curve`, at the deciders' acceptance rate or a rule's own."""
        return self._found.estimates_at("incumbent")

    @property
    def sensitivity(self) -> pd.DataFrame:
        """Each policy against its ``baseline``, for each assumed hidden correlation."""
        return self._found.sensitivity.copy()

    @property
    def incumbent(self) -> dict[str, float]:
        """The deciders' own rates, among the cases whose outcome is known or expected from age."""
        return incumbent_rates(self.log, self._study.known)

    @property
    def deciders(self) -> pd.DataFrame:
        """Each decider's caseload, and raw acceptance and failure rates over it."""
        return describe_deciders(self.log)

    @property
    def posterior(self) -> xr.Dataset:
        """The draws of the headline's stages, with ``failure_rate`` and ``bad_rate``."""
        return self._found.posterior(None).copy(deep=True)

    def to_arviz(
        self,
        method: str | None = None,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        prior_predictive: bool = False,
        thin: int = 1,
        separate: bool = False,
    ) -> Any:
        """Give one model's draws, the headline's by default, as the installed ArviZ takes them.

        The posterior holds every stage's parameters, and ``failure_rate`` and ``bad_rate`` by
        ``policy`` and ``acceptance_rate``. :meth:`Fit.to_arviz` describes the optional groups.
        """
        extras = log_likelihood, posterior_predictive, prior_predictive, separate
        groups = arviz_groups(self._found.fitted.imputer(method).thinned(thin), *extras)
        posterior = self._found.posterior(method).isel(draw=slice(None, None, thin))
        return arviz_seam.to_arviz(groups | {"posterior": posterior})

    def with_posterior(self, posterior: Any, *, terms: Term | Sequence[Term] = ()) -> "Evaluation":
        """Evaluate again with a posterior that was sampled elsewhere, as the headline.

        A posterior of :meth:`Fit.model` takes the place of that model's fit. One that holds
        ``failure_probability``, by chain, draw and case, may be of any model at all, and becomes
        the method ``custom``. The other fits stay as they are.

        Parameters
        ----------
        posterior
            What a sampler gave, or its posterior group. To assume
            ``rho``, give a list with one for each value that ``pm.do`` fixed.
        terms
            The terms that were given to :meth:`Fit.model`.
        """
        return Evaluation(assess(with_outside_fit(self._found.fitted, posterior, as_terms(terms))))

    def with_scores(
        self,
        scores: Any = None,
        *,
        rules: Any = None,
        higher_is_safer: Sequence[str] = (),
        out_of_sample: Sequence[str] = (),
    ) -> "Evaluation":
        """Evaluate further policies without sampling again. They are given as to :func:`evaluate`.

        A policy with information that the fit lacked fails the ``score-information`` check.
        """
        added = Candidates(scores, rules, as_tuple(higher_is_safer), as_tuple(out_of_sample))
        study = self._study.with_late_policies(added)
        return Evaluation(assess(replace(self._found.fitted, study=study)))

    def with_settings(self, **changes: Any) -> "Evaluation":
        """Ask again without sampling, with settings that no fit depends on.

        They are those of :meth:`recommend`, and ``operating_rate``, ``words``,
        ``failure_definition`` and ``training_set``.
        """
        require_known(changes, REPORT_OPTIONS, "setting that needs no refit")
        fitted = replace(self._found.fitted, study=self._study.with_settings(changes))
        if changes.keys() & {"operating_rate", "words"}:  # The verdicts depend on these alone.
            return Evaluation(assess(fitted))
        return Evaluation(replace(self._found, fitted=fitted, advice=None))

    @with_keywords(*RECOMMEND_OPTIONS)
    def recommend(self, **changes: Any) -> Recommendation:
        """Choose a strategy over all the scores, and say what it will gain. Nothing is sampled.

        Each keyword is by default as it was in :func:`evaluate`. To save or report a
        recommendation under other settings, give them to :meth:`with_settings`.

        Returns
        -------
        Recommendation
        """
        require_known(changes, RECOMMEND_OPTIONS, "setting of a recommendation")
        found = self.with_settings(**changes)._found if changes else self._found
        if problem := unmet_limits(advice_of(found)):
            raise InputError(problem)
        return outputs.recommendation_of(found)

    def impute(
        self, imputations: int = 20, *, method: str | None = None, rho: float | None = None
    ) -> pd.DataFrame:
        """Fill in the unknown outcomes, under one model or at one ``rho`` of the sweep.

        Returns
        -------
        pandas.DataFrame
            Under the table's index: the id, ``labelled``, ``failure_probability`` with ``lower``
            and ``upper``, and the 0/1 imputations ``failed_1``, ``failed_2`` and so on.
        """
        fitted, count = self._found.fitted, require_count("imputations", imputations, 1)
        fit = fitted.assuming(method, rho)
        return asking.as_sound(
            self._found, fit, imputed_cases(fit, count, self._study.analysis.level)
        )

    def training_set(self, *, method: str | None = None, rho: float | None = None) -> pd.DataFrame:
        """Give the cases as scorecard tools take them, with two rows for each unknown outcome.

        Returns
        -------
        pandas.DataFrame
            Under the table's index: the id, the features, ``failed``, ``sample_weight`` and
            ``labelled``. A case's weights sum to its own.
        """
        return weighted_cases(self._found.fitted.assuming(method, rho))

    def predict(
        self,
        table: pd.DataFrame,
        *,
        method: str | None = None,
        rho: float | None = None,
        id: str | None = None,
    ) -> pd.DataFrame:
        """Give each new case's chance of failing if accepted, and warn if they are unlike the log.

        ``table`` needs the columns that the models read, and those of any old strategy. The log's
        codes for a missing value apply to it too. ``rho`` picks one correlation of the sweep, and
        ``id`` is by default the log's.

        Returns
        -------
        pandas.DataFrame
            Under the table's index: the id, ``failure_probability`` with ``lower`` and ``upper``,
            and in ``beyond_the_log`` any columns that lie far outside the log's range, or hold a
            category or a gap that it never had. Such a category widens the case's range.
            ``action`` is that of :meth:`recommend`, if the table has the columns that it reads.
        """
        chosen = Predicting(method, rho, id)
        fit, key = self._found.fitted.assuming(chosen.method, chosen.rho), id or self.log.roles.id
        level, cores = self._study.analysis.level, self._study.cores
        with one_blas_thread():
            predicted = predicted_cases(fit, table, key, level, cores)
        predicted = asking.as_sound(self._found, fit, predicted)
        return outputs.recommendation_of(self._found).added_to(predicted, table)

    @with_keywords(*options_of(Trial))
    def plan_trial(self, table: pd.DataFrame, **size: Any) -> pd.DataFrame:
        """Draw the refused applicants to accept in a trial, which tests the swap-ins' bad rate.

        ``table`` has new applicants, as for :meth:`predict`. Unless the log declares its strategy,
        it needs today's decision too. Knock-outs are never drawn.

        Returns
        -------
        pandas.DataFrame
            Under the table's index: the id, ``trial`` (0 or 1), ``trial_probability`` and
            ``swap_in``. ``attrs["plan"]`` has the ``expected_loss`` with its range, and the
            ``chance_of_settling``, which :func:`plots.trial` draws against each other.
        """
        with one_blas_thread():
            return trial_plan(self._found, table, from_mapping(Trial, size, "setting of a trial"))

    def monitor(self, table: pd.DataFrame, *, as_of: str | None = None) -> Monitoring:
        """Compare later decisions and outcomes with this fit's forecast. Nothing is refitted.

        Parameters
        ----------
        table
            Cases that were decided after the log's, with the same columns.
        as_of
            The date up to which their outcomes are known. By default the table's last.
        """
        return monitored(self._found, table, as_of)

    def summary(self) -> dict[str, Any]:
        """Give the contents of ``summary.json``."""
        return outputs.summary_of(self._found)

    def save(self, path: str | Path) -> Path:
        """Write one netCDF file, which :func:`load` opens."""
        return save_assessment(self._found, path)

    def report(self, path: str | Path) -> Path:
        """Write the self-contained HTML report."""
        return write_text(path, outputs.report_page(self._found))

    def write(self, folder: str | Path) -> Path:
        """Write ``evaluation.nc``, ``curve.csv``, ``summary.json``, ``answers.csv`` and the report.

        ``strategy.csv`` has the recommended rules. ``imputed.csv`` and ``training.csv`` are written
        if they were asked for. The files replace those of any earlier run in the folder.
        """
        with publishing(folder, outputs.output_names(vars(self._study.analysis))) as stage:
            # The fit goes first, so that nothing that fails afterwards can cost it.
            self.save(stage / outputs.SAVED)
            outputs.write_readable(self._found, stage)
        return user_path(folder)

    def __repr__(self) -> str:
        return evaluation_text(outputs.findings_of(self._found, advised=True))


def assessment_of(evaluation: Evaluation) -> Assessment:
    """What an evaluation holds, for the rest of this package."""
    return evaluation._found
