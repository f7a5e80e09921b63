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
from selective_eval.core.kinds import as_tuple, require_between
from selective_eval.core.messages import InputError, quoted
from selective_eval.core.options import from_mapping, options_of, require_known, with_keywords
from selective_eval.core.outputs import user_path, write_text
from selective_eval.evaluate import asking, outputs, posing
from selective_eval.evaluate.assess import Assessment, assess
from selective_eval.evaluate.by_group import disparity_questions
from selective_eval.evaluate.monitor import Monitoring, monitored
from selective_eval.evaluate.outside import with_outside_fit
from selective_eval.evaluate.posing import Amount, Groups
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
from selective_eval.evaluate.study import Study
from selective_eval.evaluate.trials import trial_plan
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.description import describe_deciders, incumbent_rates
from selective_eval.outcomes.arviz_groups import arviz_groups
from selective_eval.outcomes.fit import Fit
from selective_eval.parallel.context import one_blas_thread
from selective_eval.questions.columns import require_both_stakes
from selective_eval.questions.export import imputed_cases, weighted_cases
from selective_eval.questions.predictions import predicted_cases
from selective_eval.report.advice import unmet_limits
from selective_eval.report.terminal import evaluation_text
from selective_eval.strategies.space import require_sound_aims


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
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

    _found: Assessment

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

        A policy that knows something the fit did not fails the ``score-information`` check.
        """
        added = Candidates(scores, rules, as_tuple(higher_is_safer), as_tuple(out_of_sample))
        study = self._study.with_late_policies(added)
        return Evaluation(assess(replace(self._found.fitted, study=study)))

    def with_settings(self, **changes: Any) -> "Evaluation":
        """Ask again without sampling, with settings that no fit depends on.

        They are those of :meth:`recommend`, ``operating_rate``, ``words`` and ``training_set``.
        """
        require_known(changes, REPORT_OPTIONS, "setting that needs no refit")
        study = replace(self._study, analysis=replace(self._study.analysis, **changes))
        if (stakes := (study.analysis.gain, study.analysis.loss)) != (None, None):
            require_both_stakes(study.log.roles, *stakes)
        for name in stakes:
            if isinstance(name, str) and name not in study.log.cases:
                raise InputError(
                    f"The evaluation does not hold the column {name!r}. Give a number, or one of "
                    f"{quoted(study.log.cases.select_dtypes('number'), 20)}, or evaluate again."
                )
        require_sound_aims(study.analysis, study.log.roles, study.analysis.gain is not None)
        fitted = replace(self._found.fitted, study=study)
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

    def compare(
        self,
        policy: str | None = None,
        baseline: str | None = None,
        *,
        rate: float | None = None,
        method: str | None = None,
        sweep: bool = False,
    ) -> pd.DataFrame:
        """Is a policy better than the deciders, or than the policy ``baseline``?

        Two scores can be compared at any acceptance ``rate``. A rule keeps its own volume.

        Returns
        -------
        pandas.DataFrame
            ``failure_rate``, ``baseline_failure_rate`` and their paired ``difference`` at equal
            volume; ``extra_acceptance`` at equal failures; ``saved_acceptance`` at equal successes.
        """
        questions = posing.comparison_questions(self._study, policy, baseline, rate)
        return asking.ask(self._found, questions, method, sweep)

    def swaps(
        self,
        policy: str | None = None,
        baseline: str | None = None,
        *,
        rate: float | None = None,
        method: str | None = None,
        sweep: bool = False,
    ) -> pd.DataFrame:
        """Whose decision changes, if a policy at ``rate`` replaces the deciders or ``baseline``?

        Returns
        -------
        pandas.DataFrame
            The size and ``bad_rate`` of ``both``, ``swap-in``, ``swap-out`` and ``neither``.
        """
        questions = posing.swap_questions(self._study, policy, baseline, rate)
        return asking.ask(self._found, questions, method, sweep)

    def profit(
        self,
        policy: str | None = None,
        *,
        gain: Amount = None,
        loss: Amount = None,
        method: str | None = None,
        sweep: bool = False,
    ) -> pd.DataFrame:
        """What would each cut-off earn?

        ``gain`` comes from an accepted case that succeeds, and ``loss`` from one that fails. Each
        is a positive number, a column's name or a Series, and by default as in :func:`evaluate`.
        A log with an exposure needs no ``loss``.

        Returns
        -------
        pandas.DataFrame
            At each ``threshold``: ``profit`` for each case in the log, ``extra_profit`` over the
            deciders, ``bad_rate`` and any ``loss_rate``.
        """
        questions = posing.profit_questions(self._study, policy, gain, loss)
        return asking.ask(self._found, questions, method, sweep)

    def cutoffs(
        self,
        policy: str | None = None,
        *,
        gain: Amount = None,
        loss: Amount = None,
        method: str | None = None,
        target_bad_rate: float | None = None,
    ) -> pd.DataFrame:
        """Where should the cut-off be? Where today's decisions win, ``keeps_today`` says so.

        Returns
        -------
        pandas.DataFrame
            The rows of :meth:`profit` at the ``best`` cut-off, at the one of ``least-regret``
            across any sweep, at the ``recommended`` one, and ``today``. A target bad rate adds
            ``target`` and ``target-assured``, where some cut-off meets it, and needs no amounts.
        """
        target = self._study.analysis.target_bad_rate
        if target_bad_rate is not None:
            target = require_between("target_bad_rate", target_bad_rate, 0, 1)
        questions = posing.profit_questions(self._study, policy, gain, loss, target is not None)
        return asking.ask_cutoffs(self._found, questions, method, target)

    def money(
        self,
        policy: str | None = None,
        baseline: str | None = None,
        *,
        rate: float | None = None,
        gain: Amount = None,
        method: str | None = None,
        sweep: bool = False,
    ) -> pd.DataFrame:
        """How much would be lent and lost, if a policy replaces the deciders or ``baseline``?

        Returns
        -------
        pandas.DataFrame
            For the ``baseline``'s book, the ``policy``'s and each swap set: the ``balance``, its
            ``loss_rate``, the failures' ``lost_share``, ``total_loss`` and any ``total_profit``.
        """
        questions = posing.money_questions(self._study, policy, baseline, rate, gain)
        return asking.ask(self._found, questions, method, sweep)

    def periods(
        self,
        policy: str | None = None,
        baseline: str | None = None,
        *,
        method: str | None = None,
        sweep: bool = False,
    ) -> pd.DataFrame:
        """Does a policy beat the deciders or ``baseline`` in every period?

        Returns
        -------
        pandas.DataFrame
            The first three quantities of :meth:`compare`, ``bad_rate``, ``baseline_bad_rate`` and
            ``auc``, beside the score's population stability index, ``psi``, and the largest that
            periods of that size would show by chance, ``psi_by_chance``.
        """
        questions = posing.period_questions(self._study, policy, baseline)
        return asking.ask(self._found, questions, method, sweep)

    def vintages(self, *, method: str | None = None, sweep: bool = False) -> pd.DataFrame:
        """How many of each vintage of accepted cases will have failed by the horizon?

        Returns
        -------
        pandas.DataFrame
            The ``bad_rate``, beside ``failed_so_far``. The last row is of all vintages.
        """
        return asking.ask(self._found, posing.vintage_questions(self._study), method, sweep)

    def accuracy(
        self,
        policy: str | None = None,
        *,
        groups: Groups = None,
        method: str | None = None,
        sweep: bool = False,
    ) -> pd.DataFrame:
        """How well does a score rank all cases, or those within each of some ``groups``?

        Returns
        -------
        pandas.DataFrame
            ``auc``, ``gini``, ``ks`` and ``brier``, beside their ``accepted_only`` values.
        """
        questions = posing.accuracy_questions(self._study, policy, groups)
        return asking.ask(self._found, questions, method, sweep)

    def calibration(
        self,
        policy: str | None = None,
        *,
        groups: Groups = None,
        method: str | None = None,
        sweep: bool = False,
    ) -> pd.DataFrame:
        """How many would fail in each tenth of a score, overall or within each of some ``groups``?

        Returns
        -------
        pandas.DataFrame
            Each band's ``bad_rate``, beside its ``accepted_only`` and ``predicted`` values.
        """
        questions = posing.calibration_questions(self._study, policy, groups)
        return asking.ask(self._found, questions, method, sweep)

    def fairness(
        self,
        policy: str | None = None,
        *,
        groups: Groups = None,
        rate: float | None = None,
        method: str | None = None,
        sweep: bool = False,
    ) -> pd.DataFrame:
        """How do a policy at ``rate`` and the deciders treat each group?

        ``groups`` are by default the log's. Any other is tested, and if it knows something that
        the models did not, it gets no range, and ``note`` says so.

        Returns
        -------
        pandas.DataFrame
            ``accepted``, ``failure_rate``, ``bad_rate``, ``good_refused`` and ``bad_accepted``, and
            each one's ``_gap`` from the largest group.
        """
        questions = posing.fairness_questions(self._study, policy, groups, rate)
        return asking.ask(self._found, questions, method, sweep)

    def disparity(
        self, policy: str | None = None, *, by_decider: bool = False, sweep: bool = False
    ) -> pd.DataFrame:
        """Are cases that would turn out alike accepted as often in each group as in the largest?

        It needs ``disparity`` in :func:`evaluate`. It describes the deciders and then each policy,
        or ``by_decider`` each of them.

        Returns
        -------
        pandas.DataFrame
            ``disparate_impact``, its parts ``gap_if_succeeds`` and ``gap_if_fails``, and the raw
            ``acceptance_gap``. ``bound_lower`` and ``bound_upper`` bound the first with no model.
        """
        questions = disparity_questions(self._found.fitted, policy, by_decider)
        return asking.ask(self._found, questions, None, sweep)

    def skill(self, *, method: str | None = None, sweep: bool = False) -> pd.DataFrame:
        """Do deciders differ in skill, or only in how many they accept?

        Returns
        -------
        pandas.DataFrame
            Each decider's partially pooled ``skill`` and ``leniency``. The subject ``"(all)"`` has
            their means, each one's ``_spread``, and its ``_share`` of the variation in failures.
        """
        return asking.ask(self._found, posing.skill_questions(self._found.fitted), method, sweep)

    def departures(
        self, policy: str | None = None, *, method: str | None = None, sweep: bool = False
    ) -> pd.DataFrame:
        """Do the deciders add anything when they go against a policy?

        Returns
        -------
        pandas.DataFrame
            The bad rates of the cases ``accepted_against`` and ``refused_against`` it; the second
            less the first, ``gain``; and the same net of what the score expects, ``beyond_score``.
        """
        questions = posing.departure_questions(self._study, policy)
        return asking.ask(self._found, questions, method, sweep)

    def caseloads(
        self, policy: str | None = None, *, method: str | None = None, sweep: bool = False
    ) -> pd.DataFrame:
        """How does each decider do, against a policy that accepts as many of the same cases?

        Returns
        -------
        pandas.DataFrame
            Partially pooled ``leniency``, and the first three quantities of :meth:`compare`.
        """
        questions = posing.caseload_questions(self._study, policy)
        return asking.ask(self._found, questions, method, sweep)

    def trial_size(
        self,
        policy: str | None = None,
        *,
        width: float | Sequence[float] | None = None,
        method: str | None = None,
        sweep: bool = False,
    ) -> pd.DataFrame:
        """How many refused cases must be accepted at random, to know the difference to ``width``?

        ``width`` is that of the whole interval, as a failure rate: 0.01 is 10 in 1,000 cases.

        Returns
        -------
        pandas.DataFrame
            ``trial_cases`` among the refused cases that the policy would accept, the
            ``trial_failures`` among them, and ``untargeted_cases`` among all refused cases.
        """
        questions = posing.trial_questions(self._found, policy, width)
        return asking.ask(self._found, questions, method, sweep)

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
        """Compare later decisions and outcomes with what this fit foretold. Nothing is refitted.

        Parameters
        ----------
        table
            Cases that were decided after the log's, with the same columns.
        as_of
            The date up to which their outcomes are known. By default the table's last.
        """
        return monitored(self._found, table, as_of)

    def answers(self) -> pd.DataFrame:
        """Give ``answers.csv``: every answer in the report, and each across the sweep."""
        return asking.all_answers(self._found).table.copy()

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

    @property
    def _study(self) -> Study:
        return self._found.fitted.study


def assessment_of(evaluation: Evaluation) -> Assessment:
    """What an evaluation holds, for the rest of this package."""
    return evaluation._found
