"""Score cases with a scikit-learn estimator: by name if it is fitted, and cross-fitted if not."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from selective_eval.core import Bools, Floats, InputError, quoted
from selective_eval.log.decision_log import DecisionLog, user_table
from selective_eval.log.derived import shuffled_positions
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.meanings import EVERY_OTHER
from selective_eval.log.roles import Roles
from selective_eval.policy.logistic import by_fold
from selective_eval.tables.frames import select_columns, truth_key

_AS_A_FUNCTION = "pass a function that takes the table and returns each case's value"


def is_unfitted(given: Any) -> bool:
    """Whether a policy is a scikit-learn estimator that has yet to be fitted."""
    if isinstance(given, BaseEstimator) and hasattr(given, "fit"):
        try:
            check_is_fitted(given)
        except NotFittedError:
            return True
    return False


def estimator_values(log: DecisionLog, name: str, estimator: Any, *, is_score: bool) -> Any:
    """Each case's risk; or for a rule, the estimator's own predictions."""
    if is_unfitted(estimator):
        raise InputError(f"The rule {name!r} is not fitted. Fit it, or give it as a score.")
    table = select_columns(user_table(log).rows, _columns(log, name, estimator))
    inputs = table if hasattr(estimator, "feature_names_in_") else table.to_numpy()
    with _explained(name, table):
        if not is_score or not _classifies(estimator):
            return estimator.predict(inputs)
        classes = list(getattr(estimator, "classes_", (0, 1)))
        return _risk(estimator, inputs, _failure_classes(name, classes, log.roles))


def cross_fitted_risk(log: DecisionLog, known: KnownOutcomes, name: str, estimator: Any) -> Floats:
    """Score each fold by a copy of the estimator that was fitted to the others."""
    features = tuple(dict.fromkeys(log.roles.features + log.roles.outcome_only))
    if not features:
        raise InputError(f"The estimator {name!r} is not fitted, and needs --features to learn on.")
    table = select_columns(user_table(log).rows, features)
    # Not every estimator takes weights, so a censored case is kept as often as its weight says.
    kept = known.share > shuffled_positions(log) / len(log)

    def predict(held_out: Bools) -> Floats:
        train = kept & ~held_out
        model = clone(estimator).fit(table[train], known.failed[train].astype(int))
        if not _classifies(model):
            return model.predict(table[held_out])
        return _risk(model, table[held_out], model.classes_ == 1)

    with _explained(name, table):
        return by_fold(log, predict)


def _columns(log: DecisionLog, name: str, estimator: Any) -> tuple[str, ...]:
    if hasattr(estimator, "feature_names_in_"):
        return tuple(estimator.feature_names_in_)
    if len(log.roles.features) == 1:
        return log.roles.features
    raise InputError(
        f"The estimator {name!r} does not record the names of its columns, so they could reach it "
        "in the wrong order. Fit it on a DataFrame with a first step that keeps names, pass it "
        f"unfitted, or {_AS_A_FUNCTION}."
    )


def _classifies(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")


def _risk(estimator: Any, inputs: Any, is_failure: Bools) -> Floats:
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(inputs))[:, is_failure].sum(axis=1)
    return estimator.decision_function(inputs) * (1 if is_failure[-1] else -1)


def _failure_classes(name: str, classes: list[Any], roles: Roles) -> Bools:
    """Read classes as the outcome's labels. Where those are other words, 1 is the event."""
    keys = [truth_key(label) for label in classes]
    failures, successes = (
        {truth_key(label) for label in labels if label != EVERY_OTHER}
        for labels in (roles.failure, roles.success)
    )
    if failures and failures & set(keys) and not failures >= set(keys):
        return np.array([key in failures for key in keys])
    if not failures and successes & set(keys) and not successes >= set(keys):
        return np.array([key not in successes for key in keys])
    if sorted(keys) == ["0", "1"]:
        return np.array(keys) == ("0" if roles.wanted else "1")
    raise InputError(
        f"The estimator {name!r} has the classes {quoted(classes)}, so it is unclear which is "
        f"failure. Fit it to the labels of {roles.outcome!r}, or {_AS_A_FUNCTION}."
    )


@contextmanager
def _explained(name: str, table: pd.DataFrame) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"The estimator {name!r} could not use the columns {quoted(table.columns)}: {error} "
            "Give it a pipeline that prepares them."
        ) from error
