"""The best tree of depth 2, found exactly over a grid of splits (as in Zhou, Athey and Wager 2023).

With Z the 0/1 matrix of cases by splits, Z' diag(s) Z sums a score s over the cases on the yes side
of each pair of splits. Every leaf of every tree follows from those sums by subtraction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from selective_eval.core import Bools, Floats
from selective_eval.strategies.bands import Bands
from selective_eval.strategies.rules import Condition, Rule, Strategy

TREE = "tree"
_SMALLEST_LEAF = 20


class Split(NamedTuple):
    """A question about one column. A blank answers no."""

    column: Bands
    yes: Sequence[int]

    @property
    def marks(self) -> Bools:
        """The cases that answer yes."""
        return (self.yes[0] <= self.column.band) & (self.column.band <= self.yes[-1])

    def conditions(self, answer: bool) -> tuple[Condition, ...]:
        """The conditions that pick the cases with this answer."""
        column = self.column
        others = [band for band in range(len(column)) if band not in self.yes]
        if answer:
            return column.among(self.yes)
        return column.among(others, or_blank=bool((column.band == -1).any()))


def splits_of(column: Bands) -> list[Split]:
    """Each edge of an ordered column, or each category against the rest."""
    if column.is_ordered:
        return [Split(column, range(last + 1)) for last in range(len(column) - 1)]
    return [Split(column, [band]) for band in range(len(column))]


def best_columns(columns: Sequence[Bands], scores: Floats, most: int) -> list[Bands]:
    """Keep the columns across whose bands the ``scores`` of the actions differ most."""

    def spread(column: Bands) -> float:
        band = column.band - column.band.min()
        sums = np.array([np.bincount(band, own - own.mean()) for own in scores.T])
        return float(np.sum(sums**2 / np.maximum(np.bincount(band), 1)))

    return sorted(columns, key=spread, reverse=True)[:most] if len(columns) > most else [*columns]


@dataclass(frozen=True, eq=False)
class Trees:
    """All trees over some ``splits``, for ``stats`` of shape (cases, kinds)."""

    splits: Sequence[Split]
    stats: Floats

    def best(self, weights: Floats, actions: Sequence[str]) -> Strategy:
        """The tree with the highest total, where ``weights @ stats`` scores each of the actions."""
        scores = np.tensordot(weights, self._leaves[:-1], 1)
        counts, top = self._leaves[-1], scores.max(axis=0)
        top[(counts > 0) & (counts < min(_SMALLEST_LEAF, len(self.stats)))] = -np.inf
        # Indexed [root's answer, root split, second split]. Ties go to the earliest.
        branches = (top.sum(axis=1) / max(np.abs(scores[..., 0, 0]).max(), 1e-300)).round(10)
        root = int(branches.max(axis=2).sum(axis=0).argmax())
        leaves = {}
        for first in range(2):
            second = int(branches[first, root].argmax())
            for answer in np.flatnonzero(counts[first, :, root, second]):
                path = (root, not first), (second, not answer)
                leaves[path] = actions[int(scores[:, first, answer, root, second].argmax())]
        return Strategy(TREE, tuple(self._rules(leaves)))

    def _rules(self, leaves: dict[tuple, str]) -> list[Rule]:
        """Drop each split whose two sides act alike."""
        rules = {}
        for (root, second), action in leaves.items():
            matters = len({own for path, own in leaves.items() if path[0] == root}) > 1
            path = [root] * (len(set(leaves.values())) > 1) + [second] * matters
            parts = [self.splits[at - 1].conditions(answer) for at, answer in path if at]
            rules[tuple(path)] = Rule(_tightest(sum(parts, ())), action)
        return list(rules.values())

    @cached_property
    def _leaves(self) -> Floats:
        """Leaf sums, indexed [stat, root's answer, second answer, root split, second split].

        The last stat is the count of cases. Answer 0 is yes, and split 0 says yes to every case.
        """
        everyone = np.ones(len(self.stats))
        marks = np.array([everyone, *(split.marks for split in self.splits)])
        both = np.array([(marks * own) @ marks.T for own in (*self.stats.T, everyone)])
        first, second, total = both[:, :, :1], both[:, :1, :], both[:, :1, :1]
        sums = [[both, first - both], [second - both, total - first - second + both]]
        return np.ascontiguousarray(np.moveaxis(np.array(sums), 2, 0))


def _tightest(conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
    """A second threshold on the same side of one column makes the first needless."""
    labelled = [one for one in conditions if one.test == "is"]
    return (*labelled, *{(x.column, x.test): x for x in conditions if x.test != "is"}.values())
