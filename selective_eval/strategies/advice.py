"""The outcome of a search, as plain records that are saved with a result."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import pandas as pd

from selective_eval.strategies.rules import Strategy

RECOMMENDED, LEARNT_TREE = "recommended", "(tree)"
NO_CANDIDATE, NO_GAIN, FORCED, UNMET = "no-candidate", "no-gain", "forced", "unmet"


@dataclass(frozen=True, eq=False)
class Advice:
    """A recommended strategy and the figures behind it.

    Attributes
    ----------
    contender
        The strategy whose swap-ins a trial would test: the recommended one if it has any, or else
        the most promising that has. With none, today's.
    strategies
        The recommendation, today's strategy and the best of each family, with held-out gains.
    reason
        Why today's strategy stays, or why one that gains nothing is recommended.
    left_out
        By policy, the failed checks that kept it out of the search.
    distrust
        Why unknown outcomes were taken at their worst, if they were.
    nearest
        If no strategy keeps the limits, the nearest value of each that can be kept.
    """

    objective: str
    strategy: Strategy
    contender: Strategy
    strategies: pd.DataFrame
    profile: pd.DataFrame
    frontier: pd.DataFrame
    reason: str
    left_out: Mapping[str, list[str]]
    distrust: str
    nearest: Mapping[str, float]

    @classmethod
    def from_parts(cls, about: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> "Advice":
        """Undo :attr:`about` and :attr:`tables`."""
        strategies = {name: Strategy.from_dict(about[name]) for name in ("strategy", "contender")}
        return cls(**{**about, **tables, **strategies})

    @property
    def keeps_today(self) -> bool:
        """Whether nothing changes."""
        return not self.strategy.rules

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Its tables, by name."""
        return {name: own for name, own in vars(self).items() if isinstance(own, pd.DataFrame)}

    @property
    def about(self) -> dict[str, Any]:
        """The rest, ready for JSON."""
        names = [own.name for own in fields(self) if own.name not in self.tables]
        found = {name: getattr(self, name) for name in names}
        return {name: asdict(x) if isinstance(x, Strategy) else x for name, x in found.items()}

    def row(self, name: str = RECOMMENDED) -> pd.Series:
        """One row of :attr:`strategies`."""
        return self.strategies.set_index("strategy").loc[name]
