"""A validated table of past decisions."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, NoReturn, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from selective_eval.core.arrays import Bools, Floats, Ints
from selective_eval.core.messages import InputError
from selective_eval.core.options import from_mapping
from selective_eval.log.cases import Ledger, read_cases, some_cases
from selective_eval.log.design import Design
from selective_eval.log.encoding import Encoding, varies
from selective_eval.log.ordering import case_fingerprints, shuffled_positions
from selective_eval.log.roles import Roles
from selective_eval.log.terms import cross
from selective_eval.tables.frames import select_columns


class DecisionLog:
    """Past decisions, with outcomes for the accepted cases only. Immutable once validated.

    Parameters
    ----------
    table : pandas.DataFrame
        One row for each case.
    decision, outcome : str
        The columns that say whether a case was accepted, and how it turned out.
    features : list of str
        What was recorded before the decision: numbers, booleans, dates or text, with gaps.
    decider : str, optional
        Who decided. Without it the hidden confounding cannot be learnt, only assumed.
    strata : list of str, optional
        Columns, such as court and year, within which cases reach deciders at random.
    weight : str, optional
        Sampling weights: how many cases each row stands for.
    accepted, refused, undecided : label or list of labels, optional
        What the decision's labels mean. A 0/1 column needs none, one label may go unnamed, and
        ``"*"`` stands for all others. Undecided and blank rows are left out and counted.
    failure, success, pending : label or list of labels, optional
        The same for the outcome. Pending and blank outcomes are unknown, and are imputed.
    wanted : str, optional
        The name of an event that is wanted, such as ``"weapon found"``. Its absence is the
        failure, so in a 0/1 column the failure is then 0.
    groups : list of str, optional
        Columns to compare for fairness. They enter both equations.
    trial : str, optional
        Marks cases that their decider refused and that were then accepted at random.
    id : str, optional
        The column that keys exported cases.
    categorical : list of str, optional
        Features whose numbers are codes.
    decision_only, outcome_only : list of str, optional
        Columns declared to affect only the decision, or only the outcome.
    carried : list of str, optional
        Numeric columns to keep and save with the log, such as scores, gains and losses.
    splines : bool, optional
        Whether numeric features get splines. By default they do where the data can carry them.
    drop_incomplete : bool, default False
        Leave out, and count, rows with no decider, weight or score, instead of stopping.

    Attributes
    ----------
    cases : pandas.DataFrame
        The cleaned columns of the rows kept, under the table's own index.
    ledger
        The rows read, those left out with their reasons, and notices.
    """

    roles: Roles
    cases: pd.DataFrame
    ledger: Ledger
    encoding: Encoding
    _table: pd.DataFrame
    _kept: Ints

    def __init__(self, table: pd.DataFrame, **roles: Any) -> None:
        parsed = from_mapping(Roles, roles, "role")
        select_columns(table, parsed.columns)
        cases, kept, ledger = read_cases(table, parsed)
        for name in parsed.modelled:
            if not varies(cases[name]):
                ledger.notices.append(f"{name!r} is the same for every case, so it adds nothing.")
        self.__dict__.update(
            roles=parsed,
            cases=cases,
            ledger=ledger,
            encoding=Encoding.learn(cases, parsed),
            _table=table.copy(deep=False),
            _kept=kept,
        )

    @classmethod
    def _assemble(cls, **parts: Any) -> "DecisionLog":
        """Build from parts that were validated before."""
        log = cls.__new__(cls)
        log.__dict__.update({"_table": parts["cases"], "_kept": np.arange(len(parts["cases"]))})
        log.__dict__.update(parts)
        return log

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A DecisionLog cannot be changed. Make a new one from the table.")

    def __len__(self) -> int:
        return len(self.cases)

    def __repr__(self) -> str:
        deciders = f"{len(self.deciders):,} deciders" if self.roles.decider else "no decider column"
        return (
            f"DecisionLog({len(self):,} cases, {deciders}, {self.accepted.sum():,} accepted, "
            f"{self.failed.sum():,} failures, {len(self.roles.features)} features)"
        )

    @cached_property
    def accepted(self) -> Bools:
        """Whether the decider accepted each case."""
        return _read_only(self.cases[self.roles.decision].to_numpy() == 1)

    @cached_property
    def labelled(self) -> Bools:
        """Whether each outcome is known: accepted and not pending, or part of a trial."""
        return _read_only(self.cases[self.roles.outcome].notna().to_numpy())

    @cached_property
    def failed(self) -> Bools:
        """Whether each case is known to have failed. False where the outcome is unknown."""
        return _read_only(self.cases[self.roles.outcome].to_numpy() == 1)

    @cached_property
    def weights(self) -> Floats:
        """The sampling weights, or ones."""
        name = self.roles.weight
        return _read_only(self.cases[name].to_numpy(float) if name else np.ones(len(self)))

    @cached_property
    def deciders(self) -> tuple[str, ...]:
        """The deciders' names. With no decider column there is one, ``"all"``."""
        name = self.roles.decider
        return tuple(self.cases[name].cat.categories) if name else ("all",)

    @cached_property
    def decider(self) -> Ints:
        """Each case's position in :attr:`deciders`."""
        name = self.roles.decider
        codes = self.cases[name].cat.codes.to_numpy() if name else np.zeros(len(self))
        return _read_only(codes.astype(np.int64))

    @cached_property
    def stratum(self) -> Ints:
        """Each case's combination of strata, numbered from 0."""
        return _read_only(cross(self.cases[sorted(self.roles.strata)])[0])

    @cached_property
    def _design(self) -> Design:
        return self.encoding.apply(self.cases)

    @cached_property
    def _linear_design(self) -> Design:
        return self.encoding.apply(self.cases, splines=False)

    @cached_property
    def _fingerprints(self) -> np.ndarray:
        return case_fingerprints(self.cases, self.roles)

    @cached_property
    def _shuffled(self) -> Ints:
        """Each case's place in a shuffle that ignores row order, names and units."""
        return shuffled_positions(self._fingerprints, self.decider)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        """The kept rows as the user gave them, with all their columns."""
        return self._table.iloc[self._kept]

    def _design_of(self, rows: Ints, *, splines: bool, dtype: type = float) -> Design:
        """Encode only some cases, which spares a large log its whole design."""
        cases = self.cases[list(self.encoding.columns)].iloc[rows]
        return self.encoding.apply(cases, splines=splines, dtype=dtype)

    def _aligned(self, values: pd.Series, name: str) -> pd.Series:
        """Match a Series to the cases by index, never by position."""
        if values.index.equals(self._table.index):
            return values.iloc[self._kept].rename(name)
        if values.index.equals(self.cases.index):
            return values.rename(name)
        if not (values.index.is_unique and self.cases.index.is_unique):
            raise InputError(
                f"{name!r} cannot be matched to the log, because an index has repeats. "
                "Call reset_index() on the table before making either."
            )
        absent = self.cases.index.difference(values.index)
        if len(absent):
            raise InputError(
                f"{name!r} has no entry for {len(absent):,} cases, such as index {absent[0]!r}. "
                "Series are matched by index, so give it the table's index."
            )
        return values.reindex(self.cases.index).rename(name)

    def _with_scores(self, scores: dict[str, Floats]) -> "DecisionLog":
        """Let scores that know more than the features enter both equations."""
        if not scores:
            return self
        cases = self.cases.assign(**scores)
        return self._assemble(
            roles=self.roles,
            cases=cases,
            ledger=self.ledger,
            encoding=Encoding.learn(cases, self.roles, tuple(scores)),
            _table=self._table,
            _kept=self._kept,
        )

    def _part(self, rows: Bools, description: str) -> "DecisionLog":
        """Keep some cases, without the user's other columns, as a log of their own."""
        cases = some_cases(self.cases, rows, self.roles)
        notices = [f"These are the {len(cases):,} of {len(self):,} cases where {description}."]
        notices += [f"In the whole log: {notice}" for notice in self.ledger.notices]
        return self._assemble(
            roles=self.roles,
            cases=cases,
            ledger=Ledger(len(cases), notices=notices, source=self.ledger.source),
            encoding=Encoding.learn(cases, self.roles),
        )

    def _rejoin(self, rows: pd.DataFrame) -> None:
        """Give a part back the user's own rows, which later questions may name columns of."""
        self.__dict__.update(_table=rows, _rows=rows)


def _read_only(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view


Result = TypeVar("Result")


def once_per_log(compute: Callable[[DecisionLog], Result]) -> Callable[[DecisionLog], Result]:
    """Remember a result for as long as its log lives. Logs are immutable, so it cannot go stale."""
    results: WeakKeyDictionary[DecisionLog, Result] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(log: DecisionLog) -> Result:
        if log not in results:
            results[log] = compute(log)
        return results[log]

    return remembered
