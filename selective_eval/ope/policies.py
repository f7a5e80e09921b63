"""Read target policies: tables, functions, arrays, and columns of the log."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from selective_eval.core import LOGGED, Floats, InputError, quoted, unknown_name
from selective_eval.ope.by_action import array_by_action, columns_by_action
from selective_eval.ope.columns import complete_rows, in_order, numbers, policy_names, with_weight
from selective_eval.ope.misread import (
    SUM_TOLERANCE,
    refuse_both_forms,
    refuse_chances_as_actions,
    refuse_unread,
)
from selective_eval.ope.settings import BanditRoles
from selective_eval.tables.frames import holds_numbers
from selective_eval.tables.in_memory import from_foreign, is_foreign

Function: TypeAlias = Callable[[pd.DataFrame], Any]
TargetPolicy: TypeAlias = pd.DataFrame | pd.Series | np.ndarray | Function | str | Sequence[str]
Target: TypeAlias = TargetPolicy | Mapping[str, TargetPolicy]


@dataclass(frozen=True)
class PolicyTable:
    """One policy's rows, with a probability for each unless they were sampled."""

    name: str
    rows: pd.DataFrame
    probabilities: Floats | None
    function: Function | None = None


@dataclass(frozen=True)
class PolicyReader:
    """Turns whatever the user gave as the target into one table for each policy.

    ``log`` has the rows in use, and ``kept`` their positions among the ``given`` rows.
    """

    log: pd.DataFrame
    kept: np.ndarray
    given: pd.Index
    roles: BanditRoles
    notices: list[str]

    def read(self, target: Target) -> list[PolicyTable]:
        """Return the policies in the order of a mapping, or else sorted by name."""
        named = target.items() if isinstance(target, Mapping) else [(None, target)]
        tables = [table for name, policy in named for table in self._tables(name, policy)]
        names = [table.name for table in tables]
        if not names:
            raise InputError("The target holds no policy. Give at least one.")
        if LOGGED in names or len(set(names)) < len(names):
            raise InputError(
                f"Policy names must differ from each other and from {LOGGED!r}, but they are "
                f"{quoted(names)}. Rename one."
            )
        return tables

    def called(self, name: str, function: Function, cases: pd.DataFrame) -> PolicyTable:
        """Ask a function for its actions in some cases."""
        answer = function(cases[list(self.roles.context)].copy())
        if isinstance(answer, Mapping):
            parts = {key: _aligned(name, part, cases.index) for key, part in answer.items()}
            answer = pd.DataFrame(parts, index=cases.index)
        answer = _aligned(name, answer, cases.index)
        if np.shape(answer)[:1] not in ((), (len(cases),)):
            raise InputError(
                f"The policy {name!r} returned shape {np.shape(answer)} for {len(cases):,} "
                "contexts. Return an action for each, or their probabilities by action."
            )
        return replace(self._answered(name, answer, cases), function=function)

    def _tables(self, name: object, policy: TargetPolicy) -> list[PolicyTable]:
        own_name = "target" if name is None else str(name)
        if isinstance(policy, pd.DataFrame):
            return self._from_table(name, policy.rename(columns=str))
        if self.roles.action is None:
            raise InputError(
                "A target that is not a table chooses actions. Name the action column too."
            )
        if callable(policy):
            return [self.called(own_name, policy, self.log)]
        if isinstance(policy, str):
            return self._from_columns(name, [policy])
        if isinstance(policy, list | tuple) and len(policy) != len(self.given):
            return self._from_columns(name, list(policy))
        return [self._answered(own_name, self._of_kept_rows(own_name, policy), self.log)]

    def _of_kept_rows(self, name: str, answer: Any) -> Any:
        if np.shape(answer)[:1] != (len(self.given),):
            raise InputError(
                f"The policy {name!r} has shape {np.shape(answer)}, and the log has "
                f"{len(self.given):,} rows. Give one row for each, or give the contexts too."
            )
        answer = _aligned(name, answer, self.given)
        return answer.iloc[self.kept] if hasattr(answer, "iloc") else np.asarray(answer)[self.kept]

    def _answered(self, name: str, answer: Any, cases: pd.DataFrame) -> PolicyTable:
        """Take an action for each case, or a row of probabilities."""
        action, shape = str(self.roles.action), np.shape(answer)
        known = cases.filter(dict.fromkeys([*self.roles.context, *self.roles.design]))
        if len(shape) < 2:
            rows = known.assign(**{action: np.asarray(answer) if shape else answer})
            whole = replace(self.roles, drop_incomplete=False)
            rows = complete_rows(rows, [action], f"actions of {name!r}", whole, [])
            if not self.roles.action_kind:
                refuse_chances_as_actions(name, rows[action], self.log[action])
            return PolicyTable(name, rows, None)
        if not isinstance(answer, pd.DataFrame):
            answer = array_by_action(
                name, np.asarray(answer), cases, self.log[action], self.notices
            )
        rows = pd.concat([known.assign(**{action: label}) for label in answer.columns])
        chances = np.array([_checked(column) for _, column in answer.items()])
        if (wrong := abs(chances.sum(axis=0) - 1) > SUM_TOLERANCE).any():
            raise InputError(
                f"The probabilities of {quoted(answer.columns)} in policy {name!r} sum to "
                f"{chances.sum(axis=0)[wrong][0]:.4g} in row {wrong.argmax() + 1}. Give one for "
                "each action, and let them sum to 1."
            )
        return PolicyTable(name, rows, chances.ravel())

    def _from_columns(self, name: object, columns: list[Any]) -> list[PolicyTable]:
        """Each column of the log holds a policy's actions, or together they hold probabilities."""
        for column in columns:
            if column not in self.log.columns:
                raise InputError(f"The target: {unknown_name('column', column, self.log.columns)}")
        labels = columns_by_action(columns, self.log[self.roles.action])
        if len(labels) == len(columns):
            answer = self.log[columns].rename(columns=labels)
            return [self._answered("target" if name is None else str(name), answer, self.log)]
        if name is not None and len(columns) == 1:
            return [self._answered(str(name), self.log[columns[0]], self.log)]
        return [
            self._answered(_qualified_name(name, own), self.log[own], self.log) for own in columns
        ]

    def _from_table(self, name: object, table: pd.DataFrame) -> list[PolicyTable]:
        roles, action = self.roles, self.roles.action
        present = [column for column in roles.context if column in table.columns]
        is_lookup = action is not None and (roles.logged_contexts or not present)
        read = [*(present if is_lookup else roles.context)]
        read += [own for own in roles.design if own in table.columns and own not in read]
        others = list(table.columns.difference([*read, action or "", "policy", "probability"]))
        wide = columns_by_action(others, self.log[action]) if action and others else {}
        wide = {own: label for own, label in wide.items() if holds_numbers(table[own])}
        if wide and (long := [own for own in (action, "probability") if own in table.columns]):
            refuse_both_forms(table, str(long[0]), list(map(str, wide)))
            wide = {}
        refuse_unread(table, [own for own in others if own not in wide], self.log, roles)
        read += [action] if action and not wide else []
        needed = [*read, "policy"] if "policy" in table.columns else read
        table = complete_rows(table, needed, "target", roles, self.notices)
        table = with_weight(table, roles.weight, "target", self.notices)
        groups = {"target" if name is None else str(name): table}
        if "policy" in table.columns:
            split = dict(iter(table.groupby(policy_names(table["policy"]))))
            groups = {_qualified_name(name, key): split[key] for key in in_order(split)}
        if not wide:
            return [PolicyTable(key, own[read], _probabilities(own)) for key, own in groups.items()]
        return [self._from_wide(key, own, wide, bool(present)) for key, own in groups.items()]

    def _from_wide(
        self, name: str, table: pd.DataFrame, wide: dict, has_contexts: bool
    ) -> PolicyTable:
        """With no contexts, one row is the rule for all, and otherwise the rows are the log's."""
        answer = table[list(wide)].rename(columns=wide)
        if has_contexts or len(table) == 1:
            return self._answered(name, answer, table)
        return self._answered(name, self._of_kept_rows(name, answer), self.log)


def _qualified_name(name: object, part: str) -> str:
    return part if name is None else f"{name}: {part}"


def _aligned(name: str, answer: Any, index: pd.Index) -> Any:
    """Match an answer to the contexts by its labels, or by position if it has none."""
    if is_foreign(answer):
        answer = from_foreign(answer)
        return answer.set_axis(index) if len(answer) == len(index) else answer
    if not isinstance(answer, pd.Series | pd.DataFrame) or len(answer) != len(index):
        return answer
    if answer.index.equals(index):
        return answer
    has_labels = index.is_unique and index.isin(answer.index).all()
    # 0, 1, 2... is what pandas gives to bare values. In a shuffled log it could be labels too.
    is_bare = answer.index.equals(pd.RangeIndex(len(index)))
    if has_labels == is_bare:
        raise InputError(
            f"The policy {name!r} returned an index that is not that of the contexts, so its rows "
            "cannot be matched to them. Return it with the contexts' index, or as a plain array."
        )
    return answer.loc[index] if has_labels else answer.set_axis(index)


def _probabilities(rows: pd.DataFrame) -> Floats | None:
    """Return None if the column is absent or all blank: the rows are then sampled actions."""
    has_some = "probability" in rows.columns and rows["probability"].notna().any()
    return _checked(rows["probability"]) if has_some else None


def _checked(column: pd.Series) -> Floats:
    values = numbers(column, "target")
    outside = (values < 0) | (values > 1 + 1e-9)
    if outside.any():
        raise InputError(
            f"Column {column.name!r} of the target has {quoted(np.unique(values[outside]), 4)}. "
            "Give probabilities from 0 to 1."
        )
    return values
