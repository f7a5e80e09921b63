"""The policy that an off-policy evaluation recommends, ready to apply to new cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import LOGGED, InputError, quoted
from selective_eval.ope.columns import Input
from selective_eval.ope.policies import PolicyReader, PolicyTable
from selective_eval.ope.settings import BanditRoles
from selective_eval.report.advice import ope_advice_lines
from selective_eval.strategies.advice import LEARNT_TREE
from selective_eval.strategies.rules import REFER, Strategy
from selective_eval.tables.frames import as_quantities, select_columns
from selective_eval.tables.in_memory import as_pandas


@dataclass(frozen=True, eq=False)
class GivenPolicy:
    """One of the user's policies, as it was given. It is never saved."""

    policy: PolicyTable
    roles: BanditRoles

    def actions(self, cases: pd.DataFrame, seed: int) -> np.ndarray | None:
        """Call it, or look the cases up in its rows. None if those lack some of the cases."""
        own, roles = self.policy, self.roles
        if own.function:
            cases = select_columns(cases, roles.context)
            reader = PolicyReader(own.rows, np.zeros(0), cases.index, roles, [])
            own = reader.called(own.name, own.function, cases)
            if own.probabilities is None:
                return own.rows[roles.action].to_numpy()
        keys = [name for name in roles.context if name in own.rows]
        both = pd.concat([own.rows[keys], select_columns(cases, tuple(keys))], ignore_index=True)
        key = both.groupby(keys, dropna=False).ngroup().to_numpy() if keys else np.zeros(len(both))
        listed, wanted = np.split(key.astype(int), [len(own.rows)])
        if not np.isin(wanted, listed).all():
            return None
        masses = np.ones(len(listed)) if own.probabilities is None else own.probabilities
        order = np.argsort(listed, kind="stable")
        # The running total passes from k to k + 1 over the actions of the k-th context.
        totals = np.cumsum((masses / np.bincount(listed, masses)[listed])[order])
        drawn = wanted + np.random.default_rng(seed).uniform(1e-6, 1 - 1e-6, len(wanted))
        return own.rows[roles.action].to_numpy()[order[np.searchsorted(totals, drawn)]]


@dataclass(frozen=True, eq=False, repr=False)
class OpeRecommendation:
    """The best of the given policies and a short tree. Made by :meth:`OpeResult.recommend`."""

    _strategies: pd.DataFrame
    _advice: Mapping[str, Any]
    _about: Mapping[str, Any]
    _given: Mapping[str, GivenPolicy]

    @property
    def policy(self) -> str:
        """The name of a given policy, ``"(tree)"``, or the baseline's."""
        return self._advice["policy"]

    @property
    def keeps_today(self) -> bool:
        """Whether nothing is shown to beat the baseline."""
        return self.policy == self._advice["baseline"]

    @property
    def strategies(self) -> pd.DataFrame:
        """The recommendation and each candidate: its ``gain``, and its ``probability_best``.

        A gain is over the baseline, and is positive if it is for the better. Those of the tree and
        of the recommendation come from cases that had no part in choosing them.
        """
        return self._strategies.copy()

    @property
    def tree(self) -> pd.DataFrame:
        """The tree's rules, whether or not it is recommended, with a row for each condition."""
        return self._tree.table()

    def decide(self, table: pd.DataFrame, policy: str | None = None) -> pd.Series:
        """Give each row's action, under the recommendation or another ``policy`` of `strategies`.

        A policy that gives probabilities has its actions drawn, with the run's seed. Where the
        logging policy stays, a case keeps the table's own action, or else gets ``"refer"``.
        """
        table = as_pandas(table).rename(columns=str)
        name, action = policy or self.policy, self._about["action"]
        if action is None:
            raise InputError("This evaluation has no actions, so there is nothing to decide.")
        if name not in (known := set(self._strategies["policy"])):
            raise InputError(f"There is no policy {name!r}. Choose one of {quoted(sorted(known))}.")
        today = (
            table[action].to_numpy(object)
            if action in table
            else np.full(len(table), REFER, object)
        )
        if name == LEARNT_TREE:
            actions = self._by_tree(table, today)
        else:
            actions = today if name == LOGGED else self._by_given(table, name)
        return pd.Series(actions, table.index, name=action).infer_objects()

    def _by_given(self, table: pd.DataFrame, name: str) -> np.ndarray:
        given = self._given.get(name)
        if name in table and not (given and given.policy.function):
            return table[name].to_numpy()
        if given and (actions := given.actions(table, self._about["seed"])) is not None:
            return actions
        if name in self._advice["constants"]:
            return np.full(len(table), self._advice["constants"][name], object)
        why = "was given only for other cases" if given else "is your own, and is not saved"
        raise InputError(
            f"The policy {name!r} {why}. Apply it to these cases yourself, or put its actions in "
            f"a column {name!r}."
        )

    def _by_tree(self, table: pd.DataFrame, today: np.ndarray) -> np.ndarray:
        tree, cases = self._tree, pd.DataFrame(index=range(len(table)))
        conditions = [one for rule in tree.rules for one in rule.conditions]
        for name, column in select_columns(table, tuple(tree.columns)).items():
            values = (one.value for one in conditions if one.column == name)
            labels = tuple({label for own in values if isinstance(own, tuple) for label in own})
            if not labels:
                cases[name] = as_quantities(column).to_numpy()
                continue
            places = Input(str(name), labels).encode(column, "table").astype(int)
            cases[name] = np.where(column.isna(), None, np.array([*labels, ""], object)[places])
        actions = np.array([*(self._advice["actions"][x.action] for x in tree.rules), None], object)
        return np.where((first := tree.first_rule(cases)) < 0, today, actions[first])

    @property
    def _tree(self) -> Strategy:
        if not self._advice["tree"]:
            raise InputError("A tree needs discrete actions, a context and no second data set.")
        return Strategy.from_dict(self._advice["tree"])

    def __repr__(self) -> str:
        return "\n".join(ope_advice_lines(self._strategies, self._advice, self._about))
