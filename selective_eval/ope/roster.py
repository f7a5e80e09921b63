"""Which policy is valued on which population, so that each comparison is within one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from selective_eval.core import LOGGED

Pair = tuple[str, str]
_ALL_PAIRS_UP_TO = 3


@dataclass(frozen=True)
class Roster:
    """Everything that has a value: the target policies, and the baselines on their cases.

    Attributes
    ----------
    entries
        By name, the policy whose actions it takes and the id of its population. The log's id is 0.
    """

    entries: Mapping[str, Sequence]

    @cached_property
    def names(self) -> list[str]:
        """In the order of the targets' columns."""
        return list(self.entries)

    @cached_property
    def policies(self) -> tuple[str, ...]:
        """The user's own policies."""
        return tuple(name for name, (own, _) in self.entries.items() if name == own != LOGGED)

    def cases(self, name: str) -> int:
        """The id of the population on which it is valued."""
        return self.entries[name][1]

    def alike(self, policy: str, baseline: str) -> Pair | None:
        """Name the two entries that value both on one population, the policy's if possible."""
        for cases in (self.cases(policy), self.cases(baseline)):
            first, second = (
                self._by_entry.get((self.entries[x][0], cases)) for x in (policy, baseline)
            )
            if first is not None and second is not None:
                return first, second
        return None

    def pairs(self, baseline: str | None) -> dict[Pair, Pair]:
        """Set each policy against the baseline, or against the logging policy and a few others."""
        pairs = [(name, baseline or LOGGED) for name in (*self.policies, LOGGED)]
        if baseline is None and len(self.policies) <= _ALL_PAIRS_UP_TO:
            pairs += combinations(self.policies, 2)
        return {(a, b): alike for a, b in pairs if a != b and (alike := self.alike(a, b))}

    @cached_property
    def _by_entry(self) -> dict[tuple, str]:
        return {tuple(entry): name for name, entry in self.entries.items()}
