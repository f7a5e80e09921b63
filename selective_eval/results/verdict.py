"""The answer to "is this policy better than the deciders in the log?"."""

from dataclasses import dataclass
from typing import Literal

Finding = Literal["better", "worse", "better-under-assumption", "not-established"]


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
