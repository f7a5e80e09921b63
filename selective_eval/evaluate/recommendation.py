"""A recommended strategy, ready to read and to apply to new cases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.core import Bools, InputError, as_tuple, notify, quoted
from selective_eval.evaluate.study import Study
from selective_eval.log.cases import marked
from selective_eval.log.new_cases import read_columns
from selective_eval.policy.policies import DEFAULT_POLICY, default_risk_of_new_cases
from selective_eval.strategies.advice import Advice
from selective_eval.strategies.rules import REFER, REFUSE, Strategy
from selective_eval.strategies.space import as_grades, score_column
from selective_eval.tables.in_memory import as_pandas


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation:
    """What to do with each case, and what that will gain. Made by :meth:`Evaluation.recommend`.

    A strategy accepts, refuses or refers each case. To refer is to keep today's decision.
    It prints as its rules and their gain.

    Examples
    --------
    >>> import selective_eval as se
    >>> result = se.demo(world="lending", progress=False)
    >>> advised = result.recommend()
    >>> advised.keeps_today
    False
    >>> sorted(advised.decide(result.log.cases).unique())
    ['accept', 'refer', 'refuse']
    """

    _advice: Advice
    _study: Study
    _text: str

    @property
    def keeps_today(self) -> bool:
        """Whether no change is recommended."""
        return self._advice.keeps_today

    @property
    def objective(self) -> str:
        """``"profit"``, ``"failures"`` or ``"volume"``."""
        return self._advice.objective

    @property
    def rules(self) -> pd.DataFrame:
        """``strategy.csv``: a row for each condition. The first rule that is met decides."""
        return self._advice.strategy.after_knock_outs(self._study.log.roles.knockout).table()

    @property
    def strategies(self) -> pd.DataFrame:
        """The recommendation, today's strategy and the best of each family.

        ``gain`` is for each case, with its range among new ones, and comes from cases that had no
        part in the choice. It is the sum of the ``certain`` part, from known outcomes, and the
        ``unknown`` one. ``break_even`` is the ``swap_in_bad_rate`` at which it would vanish.
        In a simulation, ``true_gain`` is what the rules give on the log's true outcomes.
        """
        return self._advice.strategies.copy()

    @property
    def profile(self) -> pd.DataFrame:
        """Each feature's mean, or a ``level``'s share, in both swap sets and in today's book."""
        return self._advice.profile.copy()

    def decide(self, table: pd.DataFrame) -> pd.Series:
        """Give ``"accept"``, ``"refuse"`` or ``"refer"`` for each row, under the table's index.

        ``table`` needs the columns that the rules read, and any of knock-outs. A case with a blank
        or a category that the rules do not provide for is referred.
        """
        table = as_pandas(table)
        return pd.Series(
            actions_of(self._study, self._advice.strategy, table), table.index, name="action"
        )

    def added_to(self, predicted: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
        """Add ``action`` to the predictions for a table, or say which columns that needs."""
        table = as_pandas(table)
        if lacking := [name for name in self.columns if name not in table]:
            notify(f"There is no column of actions, as the strategy reads {quoted(lacking)}.")
            return predicted
        name = "recommended_action" if "action" in predicted else "action"
        return predicted.assign(**{name: self.decide(table).to_numpy()})

    @property
    def columns(self) -> list[str]:
        """The columns that :meth:`decide` needs."""
        return columns_read(self._study, self._advice.strategy.columns)

    def __repr__(self) -> str:
        return self._text


def columns_read(study: Study, names: Sequence[str]) -> list[str]:
    """The columns that new cases need, for rules on some ``names`` and for the knock-outs."""
    roles = study.log.roles
    if _has_the_default(study, names):
        names = [x for x in (*names, *roles.features, *roles.outcome_only) if x != DEFAULT_POLICY]
    return list(dict.fromkeys([*names, *as_tuple(roles.knockout)]))


def rule_inputs(
    study: Study, names: Sequence[str], table: pd.DataFrame
) -> tuple[pd.DataFrame, Bools]:
    """Read some columns of new cases as rules do, and mark the rows with a new label."""
    needed, log = columns_read(study, names), study.log
    if lacking := [name for name in needed if name not in table]:
        raise InputError(
            f"The strategy reads {quoted(lacking)}, which the table lacks. Add it as a column, "
            "worked out as it was for the log."
        )
    cases, unseen = read_columns(log, table, needed)
    if _has_the_default(study, names):
        cases[DEFAULT_POLICY] = default_risk_of_new_cases(log, study.known, cases)
    return cases.assign(**{name: as_grades(log, cases[name]) for name in names}), unseen


def actions_of(study: Study, strategy: Strategy, table: pd.DataFrame | None = None) -> np.ndarray:
    """Each new case's action, or with no table, each of the log's own."""
    log = study.log
    if table is None:
        scores = {
            str(own.name): own.array for own in (score_column(log, x) for x in study.policies)
        }
        cases, unseen = log.cases.assign(**scores), np.zeros(len(log), bool)
        cases = cases.assign(
            **{name: as_grades(log, cases[name]).array for name in strategy.columns}
        )
    else:
        cases, unseen = rule_inputs(study, strategy.columns, table)
        notify(
            f"{unseen.sum():,} cases have a label that the log never had, and are referred.",
            bool(unseen.any()),
        )
    actions = np.where(unseen, REFER, strategy.actions(cases))
    return np.where(marked(cases, log.roles.knockout, "knocked-out rows"), REFUSE, actions)


def _has_the_default(study: Study, names: Sequence[str]) -> bool:
    return DEFAULT_POLICY in names and any(policy.kind == "default" for policy in study.policies)
