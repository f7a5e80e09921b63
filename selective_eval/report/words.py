"""How figures are worded. Results hold failure rates, and a wanted event turns them over."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from selective_eval.core.records import DECIDERS, Vocabulary
from selective_eval.log.roles import Roles

# A smaller group or caseload would all but show its cases, so the report leaves it out.
FEWEST_ROWS_SHOWN = 10
_FIGURES = ("estimate", "lower", "upper", "accepted_only", "predicted", "truth")


@dataclass(frozen=True)
class Words:
    """The vocabulary of one evaluation."""

    wanted: str | None
    level: float
    own: Vocabulary = field(default_factory=Vocabulary)
    weighted: bool = False

    @classmethod
    def of(cls, roles: Roles, level: float, own: Vocabulary) -> "Words":
        """Those that suit a log."""
        return cls(roles.wanted, level, own, bool(roles.weight))

    @property
    def accepted(self) -> str:
        """The user's word, such as "approved"."""
        return self.own.accepted

    @property
    def refused(self) -> str:
        """The user's word, such as "declined"."""
        return self.own.refused

    @property
    def renames_decisions(self) -> bool:
        """Whether those differ from "accepted" and "refused"."""
        return self.own[:2] != Vocabulary()[:2]

    @property
    def sets(self) -> dict[str, str]:
        """The names of the four sets into which two strategies split the cases."""
        return {
            "both": f"{capitalised(self.accepted)} by both",
            "swap-in": f"Newly {self.accepted}",
            "swap-out": f"Newly {self.refused}",
            "neither": f"{capitalised(self.refused)} by both",
        }

    @property
    def volume(self) -> str:
        """The label of an axis of acceptance rates."""
        return f"Cases {self.accepted} (%)"

    @property
    def cases(self) -> str:
        """The label of a count of cases."""
        return "Cases (weighted)" if self.weighted else "Cases"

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
        return f"“{self.wanted}” rate" if self.wanted else self.own.rate

    @property
    def bad(self) -> str:
        """What a case that turns out badly does."""
        return f"end without “{self.wanted}”" if self.wanted else "fail"

    @property
    def good(self) -> str:
        """What a case that turns out well does."""
        return f"end in “{self.wanted}”" if self.wanted else "succeed"

    @property
    def timed(self) -> str:
        """What a case does at the time that is recorded."""
        return self.good if self.wanted else self.bad

    @property
    def better(self) -> str:
        """Which way the count should go."""
        return "More is better." if self.wanted else "Fewer is better."

    @property
    def range(self) -> str:
        """The name of an interval."""
        return f"{100 * self.level:g}% range"

    def rules(self, text: str) -> str:
        """Put each rule's action into the user's words, if there are any."""
        if not self.renames_decisions:
            return text
        actions = {"accept": self.accepted, "refuse": self.refused, "refer": "referred"}
        return re.sub(r"(?<=: )(accept|refuse|refer)(?=\.( |$))", lambda x: actions[x[1]], text)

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
        """Turn the sweep's differences from the baseline."""
        names = {"difference": "estimate", "difference_lower": "lower", "difference_upper": "upper"}
        return self.shown(
            sensitivity[["policy", "baseline", "rho", "risk_ratio", *names]].rename(columns=names),
            0,
        )


def capitalised(text: str) -> str:
    """Raise the first letter, and leave the rest and any quoted name as they are."""
    return text[:1].upper() + text[1:]


def wrapped(item: object) -> str:
    """Fit a paragraph to a terminal. A flag is never split at its hyphens."""
    return textwrap.fill(str(item), 100, subsequent_indent="    ", break_on_hyphens=False)


def rival(baseline: str) -> str:
    """Name what a policy is compared with."""
    return "today's decisions" if baseline == DECIDERS else f"the champion, {named(baseline)}"


def named(policy: str) -> str:
    """Quote a name that the user chose."""
    return f"“{policy}”"
