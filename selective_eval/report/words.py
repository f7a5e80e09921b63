"""How figures are worded. Results hold failure rates, and a wanted event turns them over."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from selective_eval.evaluate.result import Evaluation

NOTHING = "–"
# A smaller group or caseload would all but show its cases, so the report leaves it out.
FEWEST_ROWS_SHOWN = 10
_FIGURES = ("estimate", "lower", "upper", "accepted_only", "predicted", "truth")


@dataclass(frozen=True)
class Words:
    """The vocabulary of one evaluation."""

    wanted: str | None
    level: float

    @classmethod
    def of(cls, evaluation: "Evaluation") -> "Words":
        """Take the event's name and the intervals' level."""
        return cls(evaluation.log.roles.wanted, evaluation._fitted.analysis.level)

    @property
    def events(self) -> str:
        """What is counted, in the plural."""
        return f"“{self.wanted}” outcomes" if self.wanted else "failures"

    @property
    def count(self) -> str:
        """The label of a count over all cases."""
        return f"{capitalised(self.events)} per 1,000 cases"

    @property
    def rate(self) -> str:
        """The name of the count's share of the accepted cases."""
        return f"“{self.wanted}” rate" if self.wanted else "bad rate"

    @property
    def bad(self) -> str:
        """What a case that turns out badly does."""
        return f"end without “{self.wanted}”" if self.wanted else "fail"

    @property
    def good(self) -> str:
        """What a case that turns out well does."""
        return f"end in “{self.wanted}”" if self.wanted else "succeed"

    @property
    def better(self) -> str:
        """Which way the count should go."""
        return "More is better." if self.wanted else "Fewer is better."

    @property
    def range(self) -> str:
        """The name of an interval."""
        return f"{100 * self.level:g}% range"

    def turned(self, failures: Any, whole: Any) -> Any:
        """Give the counted event's part of ``whole``, from the failures' part."""
        return whole - failures if self.wanted else failures

    def shown(self, table: pd.DataFrame, whole: Any) -> pd.DataFrame:
        """Turn a table's figures. ``whole`` is 1 for a bad rate, and 0 for a difference."""
        turned = table.assign(**{n: self.turned(table[n], whole) for n in _FIGURES if n in table})
        if not self.wanted:
            return turned
        return turned.assign(lower=turned["upper"], upper=turned["lower"])

    def curve(self, estimates: pd.DataFrame) -> pd.DataFrame:
        """Turn rows of the curve, under the column names that the answers have."""
        names = {"failure_rate": "estimate", "true_failure_rate": "truth"}
        return self.shown(estimates.rename(columns=names), estimates["acceptance_rate"])

    def swept(self, sensitivity: pd.DataFrame) -> pd.DataFrame:
        """Turn the sweep's differences from the deciders."""
        names = {"difference": "estimate", "difference_lower": "lower", "difference_upper": "upper"}
        return self.shown(
            sensitivity[["policy", "rho", "risk_ratio", *names]].rename(columns=names), 0
        )


def figures(row: Any) -> tuple[float, float, float]:
    """A row's estimate and the ends of its interval."""
    return row.estimate, row.lower, row.upper


def per_thousand(*values: float, sign: bool = False) -> str:
    """Write a share of all cases, with its interval if one is given, as a count in 1,000."""
    return number(*(1000 * value for value in values), sign=sign)


def percent(*values: float, sign: bool = False, unit: str = "%") -> str:
    """Write a share, with its interval if one is given."""
    return number(*(100 * value for value in values), sign=sign, unit=unit, decimals=1)


def number(*values: float, sign: bool = False, unit: str = "", decimals: int | None = None) -> str:
    """Write ``estimate (lower to upper)``, leaving out whichever is missing or adds nothing."""
    known = [abs(value) for value in values if np.isfinite(value)]
    if not known:
        return NOTHING
    if decimals is None:
        decimals = _decimals_for(max(known))
    style = f"{'+' * sign}z,.{max(decimals, 0)}f"
    first, *ends = (
        f"{np.round(value, decimals) if decimals < 0 else value:{style}}{unit}".replace("-", "−")
        for value in values
    )
    if not ends or not np.isfinite(values[1:]).all() or ends[0] == ends[1] == first:
        return first
    span = ends[0] if ends[0] == ends[1] else f"{ends[0]} to {ends[1]}"
    return f"{first} ({span})" if np.isfinite(values[0]) else span


def _decimals_for(size: float) -> int:
    """About three digits, as more would claim a precision that no estimate has."""
    if 1e-9 < size < 0.3:
        return min(4, 1 - int(np.floor(np.log10(size))))
    return min(1, 2 - int(np.floor(np.log10(max(size, 1)))))


def capitalised(text: str) -> str:
    """Raise the first letter, and leave the rest and any quoted name as they are."""
    return text[:1].upper() + text[1:]


def named(policy: str) -> str:
    """Quote a name that the user chose."""
    return f"“{policy}”"
