"""A strategy as a few rules that a person can read, and key into a decision engine."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import Bools

ACCEPT, REFUSE, REFER = "accept", "refuse", "refer"
_TESTS = {
    "<=": operator.le,
    "<": operator.lt,
    ">=": operator.ge,
    ">": operator.gt,
    "=": operator.eq,
    "is": pd.Series.isin,
    "is not blank": lambda column, _: column.notna(),
}


@dataclass(frozen=True)
class Condition:
    """A test of one column against a number, or for ``"is"``, against some labels."""

    column: str
    test: str
    value: float | tuple[str, ...]
    or_blank: bool = False

    def holds(self, cases: pd.DataFrame) -> Bools:
        """Mark the cases that meet it."""
        column = cases[self.column]
        meets = _TESTS[self.test](column, self.value).to_numpy(bool)
        return meets | column.isna().to_numpy() if self.or_blank else meets

    def __str__(self) -> str:
        if self.test == "is not blank":
            return f"{self.column} {self.test}"
        if isinstance(self.value, tuple):
            labels = [f"“{label}”" for label in self.value] + ["blank"] * self.or_blank
            return f"{self.column} is {' or '.join(labels)}"
        text = f"{self.column} {self.test} {self.value:z}".removesuffix(".0")
        return f"({text} or blank)" if self.or_blank else text


@dataclass(frozen=True)
class Rule:
    """What to do with the cases that meet all of some conditions."""

    conditions: tuple[Condition, ...]
    action: str

    def holds(self, cases: pd.DataFrame) -> Bools:
        """Mark the cases to which it applies."""
        marks = [one.holds(cases) for one in self.conditions]
        return np.all([np.ones(len(cases), bool), *marks], axis=0)

    @property
    def when(self) -> str:
        """Its conditions in words."""
        return " and ".join(map(str, self.conditions)) or "any other case"


@dataclass(frozen=True)
class Strategy:
    """Rules, of which the first that applies decides. Any other case keeps today's decision."""

    family: str
    rules: tuple[Rule, ...] = ()

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Strategy":
        """Undo ``dataclasses.asdict``, after a trip through JSON."""

        def condition(own: Mapping[str, Any]) -> Condition:
            value = tuple(own["value"]) if own["test"].startswith("is") else own["value"]
            return Condition(own["column"], own["test"], value, own["or_blank"])

        rules = (Rule(tuple(map(condition, x["conditions"])), x["action"]) for x in saved["rules"])
        return cls(saved["family"], tuple(rules))

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(one.column for rule in self.rules for one in rule.conditions))

    def after_knock_outs(self, column: str | None) -> "Strategy":
        """The same, with a first rule that refuses the cases which this column marks."""
        first = [Rule((Condition(column, "=", 1.0),), REFUSE)] if column else []
        return Strategy(self.family, (*first, *self.rules))

    def first_rule(self, cases: pd.DataFrame) -> np.ndarray:
        """The place of the rule that decides each case, or -1."""
        places = np.full(len(cases), -1, np.int16)
        for place, rule in reversed(list(enumerate(self.rules))):
            places[rule.holds(cases)] = place
        return places

    def takes(self, action: str, cases: pd.DataFrame) -> Bools:
        """Mark the cases that get one action."""
        return (self._actions == action)[self.first_rule(cases)]

    def actions(self, cases: pd.DataFrame) -> np.ndarray:
        """Each case's action."""
        return self._actions[self.first_rule(cases)]

    def table(self) -> pd.DataFrame:
        """A row for each condition. Those with the same ``rule`` must all hold."""
        rows: list[tuple] = []
        for number, rule in enumerate(self._with_the_rest, 1):
            for one in rule.conditions or [Condition("", "otherwise", np.nan)]:
                value = " | ".join(one.value) if isinstance(one.value, tuple) else one.value
                rows.append((number, one.column, one.test, value, one.or_blank, rule.action))
        return pd.DataFrame(rows, columns=["rule", "column", "test", "value", "or_blank", "action"])

    def lines(self) -> list[str]:
        """Each rule in words."""
        return [
            f"If {rule.when}: {rule.action}." if rule.conditions else f"Otherwise: {rule.action}."
            for rule in self._with_the_rest
        ]

    @property
    def _with_the_rest(self) -> tuple[Rule, ...]:
        is_complete = self.rules and not self.rules[-1].conditions
        return self.rules if is_complete else (*self.rules, Rule((), REFER))

    @property
    def _actions(self) -> np.ndarray:
        return np.array([*(rule.action for rule in self.rules), REFER], object)


TODAY = Strategy("today")
