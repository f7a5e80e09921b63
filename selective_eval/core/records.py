"""The records in which checks, methods and the verdict give their findings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from selective_eval.core.arrays import Floats

# What stands for the decisions in the log, in `evaluate` and in `ope`.
DECIDERS, LOGGED = "(deciders)", "(logged)"
# The subject of a figure about all deciders together.
ALL_DECIDERS = "(all)"

Status = Literal["pass", "warn", "fail", "not-testable"]

Caveat = Literal[
    "unconverged",
    "approximate",
    "swept",
    "unidentified",
    "nothing-hidden",
    "no-decider",
    "withdrawn",
    "open-cases",
    "outside",
    "pooled",
]
Finding = Literal["better", "worse", "better-under-assumption", "not-established"]
# Of each check on a log's design.
FALSE_ALARM_RATE = 0.01


@dataclass(frozen=True)
class Check:
    """The finding of one check on the data or on a fit.

    Attributes
    ----------
    name
        A stable identifier, such as ``"convergence"``.
    status
        ``"pass"``, ``"warn"``, ``"fail"`` or ``"not-testable"``.
    message
        What was found and what it means for the answer, in plain sentences.
    details
        The numbers behind the message, as JSON-ready data.
    """

    name: str
    status: Status
    message: str
    details: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"[{self.status}] {self.name}: {self.message}"


@dataclass(frozen=True, eq=False)
class Curve:
    """Failure rates at a list of acceptance rates. NaN marks a cell that a method cannot fill.

    ``margins`` says how much of the lower and of the upper end is a margin for chance.
    """

    estimate: Floats
    lower: Floats
    upper: Floats
    margins: tuple[Floats | float, Floats | float] = (0.0, 0.0)

    def widened(self, below: Floats, above: Floats) -> tuple[Floats, Floats]:
        """Its ends with further margins, which are independent of those that it has."""
        low, high = self.margins
        return self.lower + low - np.hypot(low, below), self.upper - high + np.hypot(high, above)


@dataclass(frozen=True)
class Verdict:
    """A policy against the deciders or a champion, at equal volume where both can reach it.

    Attributes
    ----------
    finding
        ``"better"``, ``"worse"``, ``"better-under-assumption"`` or ``"not-established"``.
    basis
        What decided it: a method's name, or ``"checks"``.
    reason
        Why, with any assumption named, in plain sentences.
    failure_rate, difference
        The headline model's mean, lower end and upper end, for the policy and for the policy
        minus the baseline, among the log's cases. None if no model ran.
    break_even_rho, break_even_risk_ratio
        Where the policy is expected to stop beating the baseline, if that is known.
    baseline
        The champion's name, or ``"(deciders)"``.
    future_lower, future_upper
        The interval of the difference among new cases, on which the finding rests.
    assumed_risk_ratios
        The ends of the range that is assumed, where the log cannot estimate the risk ratio.
    """

    policy: str
    finding: Finding
    basis: str
    reason: str
    failure_rate: tuple[float, ...] | None = None
    difference: tuple[float, ...] | None = None
    break_even_rho: float | None = None
    break_even_risk_ratio: float | None = None
    baseline: str = DECIDERS
    future_lower: float | None = None
    future_upper: float | None = None
    assumed_risk_ratios: tuple[float, ...] | None = None

    def without_ranges(self) -> "Verdict":
        """Keep only the model's estimates."""
        own, gap = (
            (x[0], np.nan, np.nan) if x else x for x in (self.failure_rate, self.difference)
        )
        blank: dict[str, Any] = dict.fromkeys(
            ("future_lower", "future_upper", "assumed_risk_ratios")
        )
        return replace(self, failure_rate=own, difference=gap, **blank)

    def __str__(self) -> str:
        against = "" if self.baseline == DECIDERS else f", against {self.baseline}"
        return f"{self.policy}{against}: {self.finding.replace('-', ' ')}. {self.reason}"


class Vocabulary(NamedTuple):
    """The user's words for the two decisions, and for the failures' share of the accepted."""

    accepted: str = "accepted"
    refused: str = "refused"
    rate: str = "bad rate"


def failed_names(checks: Iterable[Check]) -> list[str]:
    """The names of the checks that failed, each once."""
    return list(dict.fromkeys(check.name for check in checks if check.status == "fail"))


def failed_for(checks: Iterable[Check], *policies: str) -> list[str]:
    """The names of the failed checks that bear on all policies, or on one of these."""

    def bears(check: Check) -> bool:
        named = check.details.get("failed_for", [check.details.get("policy")])
        return any(name in (None, *policies) for name in named)

    return failed_names(filter(bears, checks))


def unsettled_by(failed: Sequence[str]) -> str:
    """Word the reason for a verdict that failed checks prevent."""
    names = " and ".join(name.replace("-", " ") for name in failed)
    subject = f"The {names} {'checks' if len(failed) > 1 else 'check'}"
    return f"{subject} failed, so the figures cannot settle it."


def rounded(value: Any) -> float:
    """Keep ten decimals, so that the order of a sum never shows in a saved result."""
    return round(float(value), 10) + 0.0


def chance_of(p_value: float) -> str:
    """Word a p-value."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
