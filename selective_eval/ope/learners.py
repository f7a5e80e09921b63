"""Simple learners of the log, against which a policy is tested for having seen its rewards."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from sklearn.neighbors import NearestNeighbors

from selective_eval.core import Floats, Ints
from selective_eval.core.arrays import at_effective_size
from selective_eval.kernel.pivots import spread_sample
from selective_eval.ope.folds import MOST_FOR_TREES
from selective_eval.ope.study import BanditStudy

_NEIGHBOURS = np.array([1, 3, 8, 20, 50])
_QUERIES = 500
_REDRAWS = 40


@dataclass(frozen=True, eq=False)
class Learners:
    """Predicts each action's reward in some contexts: from the nearest rows, and linearly."""

    study: BanditStudy
    residuals: Floats

    def agreement_z(self, favoured: Ints, gain_in_residuals: Floats) -> float:
        """The greatest z-score, over the learners, of a policy's agreement with their choices.

        The null distribution is a wild bootstrap of the residuals. Adding ``gain_in_residuals``
        to each redraw treats all of the policy's apparent gain as real.
        """
        own = favoured[self._rows[:_QUERIES]]
        if not (used := own >= 0).any():
            return 0.0
        # Each of the policy's actions counts alike, so a learner gains nothing by choosing one.
        balance = 1 / np.bincount(own[used])[own[used]]

        def agreement(tables: Floats) -> Floats:
            """The share of matching choices, on the arcsine scale that steadies its variance."""
            agrees = self._classes[tables.argmax(axis=-1)] == own[:, None]
            return np.arcsin(
                np.sqrt(np.average(agrees[:, used], axis=1, weights=balance).clip(0, 1))
            )

        actual, redraws = np.split(self._observed_and_redrawn, [1], axis=2)
        # The policy may seek the highest reward or the lowest.
        sign = max((1, -1), key=lambda sign: agreement(sign * actual).mean())
        observed = agreement(sign * actual)[:, 0]
        redrawn = agreement(
            sign * (redraws + self._predictions(gain_in_residuals[self._rows, None]))
        )
        spread = np.maximum(redrawn.std(axis=1), 0.5 / np.sqrt(at_effective_size(balance).sum()))
        return float(np.max((observed - redrawn.mean(axis=1)) / spread))

    @cached_property
    def _rows(self) -> Ints:
        return spread_sample(len(self.residuals), MOST_FOR_TREES)

    @cached_property
    def _taken(self) -> Ints:
        return self.study.features.action_classes(self.study.features.points[self._rows, -1])

    @cached_property
    def _classes(self) -> Ints:
        return np.unique(self._taken)

    @cached_property
    def _observed_and_redrawn(self) -> Floats:
        """The predictions from the rewards, and then from each redraw of their noise."""
        problem, rows = self.study.problem, self._rows
        units = rows if problem.sample.clusters is None else problem.sample.clusters[rows]
        units = np.unique(units, return_inverse=True)[1]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (units.max() + 1, _REDRAWS))[units]
        rewards, noise = problem.rewards[rows, :1], self.residuals[rows, None]
        return self._predictions(np.c_[rewards, rewards + noise * (signs - 1)])

    def _predictions(self, rewards: Floats) -> Floats:
        """By learner, context, column of ``rewards`` and action."""
        found = [
            [*(own @ rewards for own in near), queries @ (slopes @ rewards[rows])]
            for rows, near, queries, slopes in self._smoothers
        ]
        return np.ascontiguousarray(np.moveaxis(np.array(found), 0, -1))

    @cached_property
    def _smoothers(self) -> list[tuple[Ints, list[csr_array], Floats, Floats]]:
        """For each action, its rows, the averages over neighbours, and least squares."""
        features, found = self.study.features, []
        inputs = features.standardised(features.points[self._rows, :-1])
        terms, count = np.c_[np.ones(len(inputs)), inputs], min(_QUERIES, len(inputs))
        for rows in (np.flatnonzero(self._taken == own) for own in self._classes):
            sizes = np.minimum(_NEIGHBOURS, len(rows))
            search = NearestNeighbors(n_neighbors=sizes[-1]).fit(inputs[rows])
            nearest = rows[search.kneighbors(inputs[:count], return_distance=False)]
            near = [
                csr_array(
                    (np.full(count * k, 1 / k), nearest[:, :k].ravel(), k * np.arange(count + 1)),
                    (count, len(inputs)),
                )
                for k in sizes
            ]
            found.append((rows, near, terms[:count], np.linalg.pinv(terms[rows], 1e-8)))
        return found
