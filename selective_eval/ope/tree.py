"""A tree of depth 2 that chooses actions, learnt from doubly robust scores.

    score(i, a) = m(x_i, a) + [a = a_i] (y_i - m(x_i, a_i)) / p_i

m is the second reward model, fitted without case i's fold, and p_i the logged action's propensity.
A tree that will be scored on some folds must not learn of their rewards through m. So there m is
the mean of small forests, one on each of the folds that remain.
"""

from collections.abc import Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from selective_eval.core import Floats, Ints, ratio
from selective_eval.kernel.sample import FOLDS, Sample
from selective_eval.log.terms import MISSING_LEVEL
from selective_eval.ope.blanks import mark_of
from selective_eval.ope.folds import in_blocks
from selective_eval.ope.reward_models import Predictor, forests
from selective_eval.ope.study import BanditStudy
from selective_eval.strategies.bands import Bands
from selective_eval.strategies.rules import Strategy
from selective_eval.strategies.trees import Trees, best_columns, splits_of

_MOST_ACTIONS, _MOST_LEARNT_FROM = 12, 10_000
_TREES_IN_A_SMALL_FOREST = 6
_MOST_SPLITS, _FEWEST_BANDS, _MOST_BANDS = 256, 9, 32


def can_learn_a_tree(study: BanditStudy) -> bool:
    """It takes discrete actions, a context, and a reward that is itself what is valued."""
    return bool(study.actions and study.roles.context) and study.problem.second is None


class Subsample(NamedTuple):
    """Some rows of the log in random order, with their folds and relative weights."""

    rows: Ints
    fold: Ints
    weights: Floats

    @classmethod
    def of(cls, sample: Sample, rows: Ints) -> "Subsample":
        """Take these rows of a sample."""
        return cls(rows, sample.fold[rows], sample.relative[rows])


@dataclass(frozen=True, eq=False)
class TreeLearner:
    """Trees on some ``cases`` of the log. ``sign`` is -1 where less is better."""

    study: BanditStudy
    cases: Subsample
    sign: int
    _learnt: dict[frozenset[int], Strategy] = field(default_factory=dict)

    def without(self, folds: Set[int]) -> Strategy:
        """The best tree on the cases outside some folds."""
        if (key := frozenset(folds)) not in self._learnt:
            train = np.flatnonzero(~np.isin(self.cases.fold, list(folds)))[:_MOST_LEARNT_FROM]
            scores = self.cases.weights[train, None] * self._scores_without(key)[train]
            scores -= scores.mean(axis=1, keepdims=True)
            most = _MOST_SPLITS // (self._bands_in_a_column - 1)
            columns = best_columns([own.part(train) for own in self._bands], scores, most)
            trees = Trees([split for own in columns for split in splits_of(own)], scores)
            self._learnt[key] = trees.best(np.eye(len(self.labels)), self.labels)
        return self._learnt[key]

    def held_out_gains(self, unseen: Set[int] = frozenset()) -> Floats:
        """Each case's score, less its reward, under a tree that saw neither it nor ``unseen``."""
        chosen = np.full(len(self.cases.rows), -1)
        for fold in set(self.cases.fold.tolist()) - set(unseen):
            actions = self.without({*unseen, fold}).actions(self.table[self.cases.fold == fold])
            chosen[self.cases.fold == fold] = pd.Index(self.labels).get_indexer(actions)
        # A case that meets no rule keeps its logged action, and so its own reward.
        each, used = np.arange(len(chosen)), ~np.isin(self.cases.fold, list(unseen))
        gains = np.where(chosen < 0, 0.0, self.scores[each, chosen] - self._rewards)
        ratios = np.where(chosen < 0, 1.0, self._ratios[each, chosen])
        # Where the log never tries the tree's action, assume the worst: the rewards' whole range.
        share = self._share_without_overlap(ratios[used], self.cases.weights[used])
        return gains - share * np.ptp(self._rewards)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The contexts as the user gave them, blanks included."""
        features, columns = self.study.features, {}
        points = features.points[self.cases.rows] + features.origin
        for own, values in zip(features.inputs[:-1], points.T, strict=False):
            columns[own.name] = pd.Series(values.round(9))
            if own.levels is not None:
                labels = pd.Series(pd.Categorical.from_codes(values.astype(int), own.levels))
                columns[own.name] = labels.mask(labels == MISSING_LEVEL)
        for name in [name for name in columns if mark_of(name) in columns]:
            columns[name] = columns[name].mask(columns.pop(mark_of(name)) == "1")
        return pd.DataFrame(columns)

    @staticmethod
    def _share_without_overlap(ratios: Floats, weights: Floats) -> float:
        """How far the mean importance ratio falls short of 1, beyond three standard errors."""
        mean = np.average(ratios, weights=weights)
        error = np.linalg.norm(weights * (ratios - mean)) / weights.sum()
        return max(1 - mean - 3 * float(error), 0.0)

    @cached_property
    def _bands_in_a_column(self) -> int:
        return int(np.clip(_MOST_SPLITS // self.table.shape[1], _FEWEST_BANDS, _MOST_BANDS))

    @cached_property
    def _bands(self) -> list[Bands]:
        return [Bands.of(column, self._bands_in_a_column) for _, column in self.table.items()]

    @cached_property
    def _codes(self) -> Ints:
        counts = np.bincount(self.study.features.points[:, -1].astype(int))
        return np.argsort(-counts, kind="stable")[: min(_MOST_ACTIONS, np.count_nonzero(counts))]

    @cached_property
    def labels(self) -> list[str]:
        """The actions that a leaf may take: the commonest."""
        levels = self.study.inputs[-1].levels or ()
        return [levels[code] for code in self._codes]

    @cached_property
    def _rewards(self) -> Floats:
        return self.sign * self.study.problem.rewards[self.cases.rows, 0]

    @cached_property
    def _ratios(self) -> Floats:
        taken = self.study.features.points[self.cases.rows, -1:] == self._codes
        return taken / self.study.propensities_in_use[self.cases.rows, None]

    @cached_property
    def scores(self) -> Floats:
        """The doubly robust scores, by case and action."""
        expected = np.zeros(self._ratios.shape)
        for fold, predict in self.study.reward_predictors.items():
            if (own := self.cases.fold == fold).any():
                expected[own] = self._for_each_action(predict, self.cases.rows[own])
        return self._doubly_robust(expected)

    def _scores_without(self, folds: Set[int]) -> Floats:
        if not folds:
            return self.scores
        total, count = np.zeros(self._ratios.shape), np.zeros((len(self.cases.rows), 1))
        for fold in self._by_small_forests.keys() - folds:
            others = (self.cases.fold != fold)[:, None]
            total, count = total + others * self._by_small_forests[fold], count + others
        return self._doubly_robust(ratio(total, count))

    @cached_property
    def _by_small_forests(self) -> dict[int, Floats]:
        features, rewards, found = self.study.features, self.study.problem.rewards[:, 0], {}
        for fold in np.unique(self.cases.fold).tolist():
            train = self.cases.rows[self.cases.fold == fold][: _MOST_LEARNT_FROM // FOLDS]
            predict = forests(features, rewards, train, _TREES_IN_A_SMALL_FOREST)
            found[fold] = self._for_each_action(predict, self.cases.rows)
        return found

    def _for_each_action(self, predict: Predictor, rows: Ints) -> Floats:
        contexts = self.study.features.points[rows, :-1]
        pairs = np.c_[contexts.repeat(len(self._codes), axis=0), np.tile(self._codes, len(rows))]
        predicted = np.concatenate([predict(own) for own in in_blocks(pairs)])
        return self.sign * predicted.reshape(len(rows), -1)

    def _doubly_robust(self, expected: Floats) -> Floats:
        return expected + self._ratios * (self._rewards[:, None] - expected)
