"""The user's own estimators: cross-fitted as models of the log, or fitted as target policies."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import Floats, InputError, Ints, quoted
from selective_eval.ope.features import Features
from selective_eval.ope.folds import in_blocks
from selective_eval.policy.estimator_inputs import AS_A_FUNCTION, inputs_for, named_columns
from selective_eval.policy.estimator_parts import is_unfitted
from selective_eval.policy.predictions import (
    classes_of,
    explained,
    method_of,
    model_behind,
    predicted,
)
from selective_eval.policy.refitting import fitted_copy, frozen_parts, unfitted_copy


@dataclass(frozen=True, eq=False)
class OwnModel:
    """The ``reward_model`` or the ``propensity_model``, of which each fold fits a copy."""

    name: str
    estimator: Any
    features: Features
    seed: int

    def __repr__(self) -> str:
        """The estimator's own, which is what a result records."""
        return repr(self.estimator)

    @classmethod
    def of(cls, name: str, estimator: Any, features: Features, seed: int) -> "OwnModel | None":
        """Refuse a frozen model, as nothing would show that it had seen the held-out rows."""
        if estimator is None:
            return None
        with explained(f"The {name} could not be copied", "Give a scikit-learn estimator."):
            if frozen := frozen_parts(estimator):
                raise InputError(
                    f"The {name} holds a fitted {type(frozen[0]).__name__} that cannot be fitted "
                    "again, so it may have seen the rows that it must predict. Give a model with "
                    "no frozen or prefit part."
                )
            return cls(name, unfitted_copy(estimator), features, seed)

    def reward_predictor(self, rewards: Floats, train: Ints) -> Callable[[Floats], Floats]:
        """Fit to some rows, and return the function from points to their expected rewards."""
        with self._explained():
            fitted = self._fitted(self.features.points[train], rewards[train])

        def predict(points: Floats) -> Floats:
            with self._explained():
                table, classes = self._table(points), classes_of(fitted)
                if classes is not None and hasattr(fitted, "predict_proba"):
                    return np.asarray_chkfinite(fitted.predict_proba(table) @ classes)
                return np.asarray_chkfinite(fitted.predict(table)).reshape(len(points))

        return predict

    def held_out_chances(self) -> Floats:
        """The probability of each logged action, by a copy that never saw its row."""
        contexts, actions = self.features.points[:, :-1], self.features.points[:, -1]
        chances = np.zeros(len(actions))
        with self._explained():
            for train, held_out in self.features.sample.folds():
                # A fold may lack a rare action, and XGBoost wants its classes without gaps.
                seen, codes = np.unique(actions[train], return_inverse=True)
                fitted = self._fitted(contexts[train], codes)
                for rows in in_blocks(held_out):
                    table = np.asarray_chkfinite(fitted.predict_proba(self._table(contexts[rows])))
                    taken = actions[rows, None] == seen[classes_of(fitted)]
                    chances[rows] = np.sum(table * taken, axis=1)
        return chances

    def _fitted(self, points: Floats, target: np.ndarray) -> Any:
        return fitted_copy(self.estimator, self._table(points), target, self.seed)

    def _table(self, points: Floats) -> pd.DataFrame:
        table = self.features.table(points)
        named = named_columns(self.name, self.estimator, table)
        return table if named is None else named

    def _explained(self) -> AbstractContextManager[None]:
        columns = quoted(self.features.table(self.features.points[:1]).columns)
        return explained(
            f"The {self.name} could not be cross-fitted",
            f"The log reaches it as the columns {columns}, and a propensity_model gets no action. "
            "Give a model that can use those.",
        )


def with_estimators_as_functions(target: Any, name: str = "target") -> Any:
    """Replace each estimator, or method of one, by a function that gives it its own columns."""
    if isinstance(target, Mapping):
        return {key: with_estimators_as_functions(own, str(key)) for key, own in target.items()}
    if (model := model_behind(target)) is None:
        return target
    if is_unfitted(model):
        raise InputError(f"The estimator {name!r} is not fitted. Fit it to choose actions.")
    return partial(_answers, name, model, method_of(target))


def _answers(name: str, model: Any, method: str, contexts: pd.DataFrame) -> Any:
    failure = f"The estimator {name!r} could not use the contexts {quoted(contexts.columns)}"
    with explained(failure, f"Give it a pipeline that prepares them, or {AS_A_FUNCTION}."):
        answers = predicted(model, inputs_for(name, model, contexts, list(contexts)), method)
    classes = classes_of(model) if method == "predict_proba" else None
    # Classes 0, 1, 2... may be codes for the actions, so they are read as any array's columns are.
    if classes is None or list(classes) == list(range(len(classes))):
        return answers
    return pd.DataFrame(answers, contexts.index, classes)
