"""The one record type that every check returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["pass", "warn", "fail", "not-testable"]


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


def failed_names(checks: Iterable[Check]) -> list[str]:
    """The names of the checks that failed, each once."""
    return list(dict.fromkeys(check.name for check in checks if check.status == "fail"))
