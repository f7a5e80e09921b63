"""Cross-fitted models of who gets which action: the logger's propensities, and a target's."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from selective_eval.core import Floats, Ints, once_per_argument, ratio
from selective_eval.kernel.sample import Sample
from selective_eval.ope.exploring import ExploringLogit
from selective_eval.ope.features import Features
from selective_eval.ope.folds import MOST_FOR_TREES, TREES, in_blocks
from selective_eval.ope.own_models import OwnModel

_MOST_FOR_LOGITS = 40_000
# Each classifier also enters with its probabilities raised to these powers, to imitate a policy
# that takes a model's best action.
_POWERS = (1, 3, 9)


@dataclass(frozen=True, eq=False)
class Mixture:
    """The likeliest mixture of several cross-fitted classifiers, and of constant rates.

    Rare ``labels`` share one of the ``classes``, which they divide by their frequencies.
    """

    features: Features
    contexts: Floats
    labels: Ints
    classes: Ints
    sample: Sample

    @cached_property
    def held_out(self) -> Floats:
        """The probability of each row's own label, by models that never saw its cluster."""
        return self._likelihoods @ self._proportions * self._share_of_class[self.labels]

    def table(self, contexts: Floats) -> Floats:
        """Return each label's probability in other contexts, by each fold's models in rotation."""
        found, turns = np.zeros((len(contexts), len(self._rates))), len(self._models)
        for turn, models in enumerate(self._models[: len(contexts)]):
            parts = self._parts(models, contexts[turn::turns])
            found[turn::turns] = sum(map(np.multiply, self._proportions, parts))
        class_of = np.zeros(len(self._share_of_class), int)
        class_of[self.labels] = self.classes
        return found[:, class_of] * self._share_of_class

    @cached_property
    def _rates(self) -> Floats:
        return np.bincount(self.classes, self.sample.shares).astype(float)

    @cached_property
    def _share_of_class(self) -> Floats:
        """Each label's share of its class."""
        return np.bincount(self.labels, self.sample.shares / self._rates[self.classes]).astype(
            float
        )

    @cached_property
    def _models(self) -> list[list[Any]]:
        """For each fold, three logits and a forest."""
        return [self._fitted(train) for train, _ in self.sample.folds()]

    def _fitted(self, train: Ints) -> list[Any]:
        if not self.contexts.shape[1]:
            return []
        forest = ExtraTreesClassifier(
            TREES, min_samples_leaf=5, max_features=0.5, max_leaf_nodes=500, random_state=0
        )
        models = [(ExploringLogit(penalty), _MOST_FOR_LOGITS) for penalty in (1, 10, 100)]
        train = train[:_MOST_FOR_LOGITS]
        inputs, classes = self.features.standardised(self.contexts[train]), self.classes[train]
        with warnings.catch_warnings():
            # Few rows and many actions look like a regression problem to scikit-learn.
            warnings.filterwarnings("ignore", "The number of unique classes")
            return [
                own.fit(inputs[:most], classes[:most])
                for own, most in [*models, (forest, MOST_FOR_TREES)]
            ]

    def _parts(self, models: list[Any], contexts: Floats) -> Iterator[Floats]:
        """Yield each part's table of probabilities by class."""
        shape, inputs = (len(contexts), len(self._rates)), self.features.standardised(contexts)
        yield np.broadcast_to(self._rates, shape)
        yield np.broadcast_to((self._rates > 0) / np.count_nonzero(self._rates), shape)
        for model in models:
            table = np.zeros(shape)
            table[:, model.classes_] = model.predict_proba(inputs)
            yield from (ratio(table**k, np.sum(table**k, axis=1, keepdims=True)) for k in _POWERS)

    @cached_property
    def _likelihoods(self) -> Floats:
        found = np.zeros((len(self.labels), 2 + len(_POWERS) * len(self._models[0])))
        for models, (_, held_out) in zip(self._models, self.sample.folds(), strict=True):
            for rows in in_blocks(held_out):
                own = np.arange(len(rows)), self.classes[rows]
                found[rows] = np.transpose(
                    [x[own] for x in self._parts(models, self.contexts[rows])]
                )
        return found

    @cached_property
    def _proportions(self) -> Floats:
        """The mixture's weights, by EM."""
        likelihoods = self._likelihoods[self.sample.representative[:_MOST_FOR_LOGITS]]
        shares = np.ones(likelihoods.shape[1])
        for _ in range(200):
            shares *= (1 / (likelihoods @ shares)) @ likelihoods / len(likelihoods)
        return shares


@once_per_argument
def logging_policy(features: Features) -> Mixture:
    """Model the logged actions."""
    # The cache lets go of its key only if what it keeps does not refer to it.
    return _of_actions(replace(features), features.points, features.sample)


def estimate_propensities(features: Features, model: OwnModel | None) -> Floats:
    """Return each logged action's held-out probability, by ``model`` or by a mixture of ours."""
    actions = features.points[:, -1].astype(int)
    chances = logging_policy(features).held_out if model is None else model.held_out_chances()
    return _floored(chances, actions, features.sample)


def context_ratios(features: Features, cases: Floats) -> Floats:
    """Learn the density of the contexts among some ``cases``, over that among the logged rows."""
    count, logged = len(cases), features.sample
    is_logged = 1 * (np.arange(count + len(features.points)) >= count)
    clusters = None if logged.clusters is None else np.r_[np.arange(count), count + logged.clusters]
    both = Sample(np.r_[np.ones(count), logged.relative], clusters)
    contexts = np.vstack([cases, features.points])[:, :-1]
    chances = Mixture(features, contexts, is_logged, is_logged, both).held_out
    chances = _floored(chances, is_logged, both)[count:]
    return (1 - chances) / chances * len(chances) / count


def target_chances(features: Features, cases: Floats) -> Floats:
    """Learn, from a target's ``cases``, its probability of each logged row's action."""
    model, found = _of_actions(features, cases, Sample(np.ones(len(cases)))), []
    for points in in_blocks(features.points):
        table = model.table(points[:, :-1])
        found.append(np.sum(table * (points[:, -1:] == np.arange(table.shape[1])), axis=1))
    return np.concatenate(found)


def _of_actions(features: Features, points: Floats, sample: Sample) -> Mixture:
    actions = points[:, -1]
    classes = features.action_classes(actions)
    return Mixture(features, points[:, :-1], actions.astype(int), classes, sample)


def _floored(chances: Floats, labels: Ints, sample: Sample) -> Floats:
    """Mix in a little of each label's frequency, so that no tiny propensity dominates."""
    share = 0.5 / np.sqrt(len(labels))
    return (1 - share) * chances + share * np.bincount(labels, sample.shares)[labels]
