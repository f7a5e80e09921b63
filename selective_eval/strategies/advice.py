"""The outcome of a search, as plain records that are saved with a result."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import pandas as pd

from selective_eval.strategies.rules import Strategy

RECOMMENDED, LEARNT_TREE = "recommended", "(tree)"
# The values of `Advice.reason`. It is empty when a change is recommended for its gain.
NO_CANDIDATE = "no-candidate"  # There was no eligible strategy to compare with today's.
NO_GAIN = "no-gain"  # The best change has no clear gain on held-out cases.
FORCED = "forced"  # It has no clear gain, but today's strategy breaks a limit.
UNMET = "unmet"  # No strategy keeps all the limits.


@dataclass(frozen=True, eq=False)
class Advice:
    """A recommended strategy and the figures behind it.

    Attributes
    ----------
    contender
        The strategy whose swap-ins a trial would test: the recommended one if it has any, or else
        the one with the largest gain among those that do. If none has swap-ins, today's.
    strategies
        The recommendation, today's strategy and the best of each family, with held-out gains.
    reason
        Why today's strategy stays, or why one that gains nothing is recommended.
    left_out
        By policy, the failed checks that kept it out of the search.
    distrust
        Why the model was set aside and every unknown outcome counted against a change, if it was.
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
        """Rebuild from :attr:`about` and :attr:`tables`."""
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
        """Every field but the tables, ready for JSON."""
        names = [own.name for own in fields(self) if own.name not in self.tables]
        found = {name: getattr(self, name) for name in names}
        return {name: asdict(x) if isinstance(x, Strategy) else x for name, x in found.items()}

    def row(self, name: str = RECOMMENDED) -> pd.Series:
        """One row of :attr:`strategies`."""
        return self.strategies.set_index("strategy").loc[name]
