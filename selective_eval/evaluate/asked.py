"""The methods of :class:`Evaluation` that answer questions."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, cast

import pandas as pd

from selective_eval.core.messages import InputError, unknown_name
from selective_eval.core.options import as_tuple, require_between, require_count
from selective_eval.evaluate import asking
from selective_eval.policy.policies import Policy
from selective_eval.questions import accuracy, export
from selective_eval.questions.columns import read_stakes
from selective_eval.questions.comparison import comparison, swap_sets
from selective_eval.questions.deciders import own_caseloads
from selective_eval.questions.profit import profit_curve
from selective_eval.questions.question import Question
from selective_eval.questions.sums import deciders_rate, usual_rate

if TYPE_CHECKING:
    from selective_eval.evaluate.result import Evaluation

Amount: TypeAlias = float | str | pd.Series | None


class Questions:
    """Questions that are answered on demand, from the saved draws.

    Each gives a DataFrame with one row for each ``quantity``, and its ``estimate``, ``lower`` and
    ``upper``. All take the same options. ``policy`` names one policy, and is by default each in
    turn. ``method`` names the imputing model, and is by default the headline. ``sweep=True`` gives
    the answer at each assumed hidden correlation instead, in the column ``rho``.
    """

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

        Two policies can be compared at any acceptance ``rate``.

        Returns
        -------
        pandas.DataFrame
            ``failure_rate``, ``baseline_failure_rate`` and their paired ``difference`` at equal
            volume; ``extra_acceptance`` at equal failures; ``saved_acceptance`` at equal successes.
        """
        if baseline is None and rate is not None:
            raise InputError("The deciders have one acceptance rate. Drop rate, or give baseline.")
        log, (policies, other) = self._own.log, self._against(policy, baseline)
        volume = (other and self._rate(rate)) or deciders_rate(log)
        return self._ask([comparison(log, p, other, volume) for p in policies], method, sweep)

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
        log, (policies, other) = self._own.log, self._against(policy, baseline)
        sets = [swap_sets(log, p, other, usual_rate(log, p, self._rate(rate))) for p in policies]
        return self._ask(sets, method, sweep)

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

        Returns
        -------
        pandas.DataFrame
            At each ``threshold``: ``profit`` for each case in the log, ``extra_profit`` over the
            deciders, and ``bad_rate``.
        """
        return self._ask(self._profit_curves(policy, gain, loss), method, sweep)

    def cutoffs(
        self,
        policy: str | None = None,
        *,
        gain: Amount = None,
        loss: Amount = None,
        method: str | None = None,
    ) -> pd.DataFrame:
        """Where should the cut-off be?

        Returns
        -------
        pandas.DataFrame
            The rows of :meth:`profit` at the ``best`` cut-off and, if there is a sweep, at the one
            of ``least-regret`` across it.
        """
        return asking.ask_cutoffs(self._own, self._profit_curves(policy, gain, loss), method)

    def accuracy(
        self, policy: str | None = None, *, method: str | None = None, sweep: bool = False
    ) -> pd.DataFrame:
        """How well does a score rank all cases?

        Returns
        -------
        pandas.DataFrame
            ``auc``, ``gini``, ``ks`` and ``brier``, beside their ``accepted_only`` values.
        """
        questions = [accuracy.discrimination(self._own.log, p) for p in self._chosen(policy)]
        return self._ask(questions, method, sweep)

    def calibration(
        self, policy: str | None = None, *, method: str | None = None, sweep: bool = False
    ) -> pd.DataFrame:
        """How many would fail in each tenth of a score?

        Returns
        -------
        pandas.DataFrame
            Each band's ``bad_rate``, beside its ``accepted_only`` and ``predicted`` values.
        """
        questions = [accuracy.calibration(self._own.log, p) for p in self._chosen(policy)]
        return self._ask(questions, method, sweep)

    def fairness(
        self,
        policy: str | None = None,
        *,
        groups: str | pd.Series | Sequence[str | pd.Series] | None = None,
        rate: float | None = None,
        method: str | None = None,
        sweep: bool = False,
    ) -> pd.DataFrame:
        """How do a policy at ``rate`` and the deciders treat each group?

        ``groups`` are by default the log's. Any other is tested, and if it knows something that
        the models did not, ``note`` says that the answer is biased.

        Returns
        -------
        pandas.DataFrame
            ``accepted``, ``failure_rate``, ``bad_rate``, ``good_refused`` and ``bad_accepted``, and
            each one's ``_gap`` from the largest group.
        """
        given = (groups,) if isinstance(groups, pd.Series) else as_tuple(groups)
        columns, policies = given or self._own.log.roles.groups, self._chosen(policy)
        if not columns:
            raise InputError("There are no groups to compare. Name their column with --group.")
        questions = asking.fairness_questions(self._own, policies, columns, self._rate(rate))
        return self._ask(questions, method, sweep)

    def caseloads(
        self, policy: str | None = None, *, method: str | None = None, sweep: bool = False
    ) -> pd.DataFrame:
        """How does each decider do, against a policy that accepts as many of the same cases?

        Returns
        -------
        pandas.DataFrame
            Partially pooled ``leniency``, and the first three quantities of :meth:`compare`.
        """
        log, level = self._own.log, self._own._fitted.analysis.level
        if log.roles.decider is None:
            raise InputError("The log names no deciders. Give their column with --decider.")
        return self._ask(
            [own_caseloads(log, p, level) for p in self._chosen(policy)], method, sweep
        )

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
        widths = [require_between("width", value, 0, 1) for value in as_tuple(width)]
        questions = [asking.trial_question(self._own, p, widths) for p in self._chosen(policy)]
        return self._ask(questions, method, sweep)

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
        if rho is not None and method not in (None, "cfbi-probit"):
            raise InputError(f"The sweep is of cfbi-probit, not {method}. Give method or rho.")
        own, count = self._own, require_count("imputations", imputations, 1)
        fit = own._imputer(method) if rho is None else export.at_rho(asking.sweep_of(own), rho)
        return export.imputed_cases(fit, count, own._fitted.analysis.level)

    def answers(self) -> pd.DataFrame:
        """Give ``answers.csv``: every answer in the report, and each across the sweep."""
        return self._answers.copy()

    @cached_property
    def _answers(self) -> pd.DataFrame:
        return asking.ask_everything(self._own)

    @property
    def _own(self) -> "Evaluation":
        return cast("Evaluation", self)

    def _ask(self, questions: list[Question], method: str | None, sweep: bool) -> pd.DataFrame:
        return asking.ask(self._own, questions, method, sweep)

    def _chosen(self, name: str | None) -> list[Policy]:
        if name is not None and (not isinstance(name, str) or name not in self._own.policies):
            raise unknown_name("policy", name, self._own.policies)
        return [policy for policy in self._own._policies if name in (None, policy.name)]

    def _against(
        self, name: str | None, baseline: str | None
    ) -> tuple[list[Policy], Policy | None]:
        other = None if baseline is None else self._chosen(baseline)[0]
        policies = [policy for policy in self._chosen(name) if policy is not other]
        if not policies:
            raise InputError(f"{baseline!r} cannot be its own baseline. Name another policy.")
        return policies, other

    def _rate(self, rate: float | None) -> float | None:
        if rate is None:
            return self._own._fitted.analysis.operating_rate
        return 1.0 if rate == 1 else require_between("rate", rate, 0, 1)

    def _profit_curves(self, policy: str | None, gain: Amount, loss: Amount) -> list[Question]:
        log, analysis = self._own.log, self._own._fitted.analysis
        gain, loss = (
            (analysis.gain if gain is None else gain),
            (analysis.loss if loss is None else loss),
        )
        stakes = read_stakes(log, gain, loss)
        return [profit_curve(log, chosen, stakes) for chosen in self._chosen(policy)]
