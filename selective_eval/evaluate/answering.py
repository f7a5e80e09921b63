"""The questions that a finished evaluation answers on demand, each as a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from selective_eval.core.kinds import require_between
from selective_eval.evaluate import asking, posing
from selective_eval.evaluate.assess import Assessment
from selective_eval.evaluate.by_group import disparity_questions
from selective_eval.evaluate.posing import Amount, Groups
from selective_eval.evaluate.study import Study


@dataclass(frozen=True, eq=False, repr=False)
class Questions:
    """The part of :class:`Evaluation` that poses a question, and measures it on the saved draws."""

    _found: Assessment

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

        ``groups`` are by default the log's. Any other is tested, and if it carries information
        that the models lacked, it gets no range, and ``note`` says so.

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

    def answers(self) -> pd.DataFrame:
        """Give ``answers.csv``: every answer in the report, and each across the sweep."""
        return asking.all_answers(self._found).table.copy()

    @property
    def _study(self) -> Study:
        return self._found.fitted.study
