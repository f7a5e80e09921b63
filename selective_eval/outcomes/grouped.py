"""A model fitted to each group alone, so that what deciders know of one says nothing of another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from selective_eval.core import Floats, Ints
from selective_eval.log.decision_log import DecisionLog
from selective_eval.outcomes.model import OutcomeModel

_NOT_RECORDED = "(not recorded)"


def numbered_groups(column: pd.Series) -> tuple[Ints, list[str]]:
    """Each case's group, and the groups' names. The cases with no value are a group too."""
    codes, group = np.unique(column.cat.codes.to_numpy(), return_inverse=True)
    return group, np.append(column.cat.categories.astype(str), _NOT_RECORDED)[codes].tolist()


@dataclass(frozen=True, eq=False)
class GroupedFit:
    """Like an :class:`OutcomeModel`, but each group's outcomes come from that group's own fit.

    Attributes
    ----------
    shared
        The fit to all cases, which serves any group that could not have one of its own.
    parts
        The other groups' fits, by the name of the group.
    """

    shared: OutcomeModel
    column: str
    parts: Mapping[str, OutcomeModel]

    @property
    def method(self) -> str:
        return next(iter(self.parts.values()), self.shared).method

    @property
    def log(self) -> DecisionLog:
        return self.shared.log

    @property
    def seed(self) -> int:
        return self.shared.seed

    @property
    def size(self) -> int:
        return min(fit.size for fit in self._fits)

    @property
    def assumed_rho(self) -> tuple[float, ...]:
        return self.shared.assumed_rho

    @property
    def rho_of_draws(self) -> Floats | None:
        rho = self.shared.rho_of_draws
        return None if rho is None else rho[: self.size]

    @property
    def approximation(self) -> str:
        return max(fit.approximation for fit in self._fits)

    def thinned(self, thin: int) -> Self:
        """Thin each fit to about as many draws as the shortest keeps."""
        shared, *parts = (fit.thinned(max(1, fit.size * thin // self.size)) for fit in self._fits)
        return replace(self, shared=shared, parts=dict(zip(self.parts, parts, strict=True)))

    def failure_probabilities(self) -> Iterator[Floats]:
        group, names = numbered_groups(self.log.cases[self.column])
        members = [group[~self.log.labelled] == names.index(name) for name in self.parts]
        streams = (fit.failure_probabilities() for fit in self._fits)
        for chances, *of_parts in zip(*streams, strict=False):
            for rows, own in zip(members, of_parts, strict=True):
                chances[rows] = own
            yield chances

    def losses(self, outcomes: Floats, first: int, rng: np.random.Generator) -> Floats:
        return self.shared.losses(outcomes, first, rng)

    @property
    def _fits(self) -> list[OutcomeModel]:
        return [self.shared, *self.parts.values()]
