"""The records in which checks, methods and the verdict give their findings."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from selective_eval.core.arrays import Floats

# What stands for the decisions in the log, in `evaluate` and in `ope`.
DECIDERS, LOGGED = "(deciders)", "(logged)"

Status = Literal["pass", "warn", "fail", "not-testable"]

Caveat = Literal[
    "unconverged",
    "approximate",
    "swept",
    "unidentified",
    "nothing-hidden",
    "no-decider",
    "withdrawn",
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
    """Failure rates at a list of acceptance rates. NaN marks a cell that a method cannot fill."""

    estimate: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Verdict:
    """A policy against the incumbent deciders, at their acceptance rate.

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
        minus the incumbent. None if no model ran.
    break_even_rho, break_even_risk_ratio
        Where in the sweep the policy stops beating the incumbent, if it does.
    """

    policy: str
    finding: Finding
    basis: str
    reason: str
    failure_rate: tuple[float, ...] | None = None
    difference: tuple[float, ...] | None = None
    break_even_rho: float | None = None
    break_even_risk_ratio: float | None = None

    def __str__(self) -> str:
        return f"{self.policy}: {self.finding.replace('-', ' ')}. {self.reason}"


def failed_names(checks: Iterable[Check]) -> list[str]:
    """The names of the checks that failed, each once."""
    return list(dict.fromkeys(check.name for check in checks if check.status == "fail"))


def failed_for(checks: Iterable[Check], *policies: str) -> list[str]:
    """The names of the failed checks that bear on all policies, or on one of these."""
    return failed_names(c for c in checks if c.details.get("policy") in (None, *policies))


def rounded(value: float) -> float:
    """Keep ten decimals, so that the order of a sum never shows in a saved result."""
    return round(float(value), 10) + 0.0


def chance_of(p_value: float) -> str:
    """Word a p-value."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
