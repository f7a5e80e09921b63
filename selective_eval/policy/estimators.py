"""Score cases with an estimator: by name if it is fitted, and cross-fitted if not."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_outlier_detector

from selective_eval.core import Bools, Floats, InputError, quoted
from selective_eval.log.decision_log import DecisionLog, user_table
from selective_eval.log.derived import shuffled_positions
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.meanings import EVERY_OTHER
from selective_eval.log.roles import Roles
from selective_eval.policy.estimator_inputs import AS_A_FUNCTION, inputs_for, named_columns
from selective_eval.policy.estimator_parts import is_unfitted, last_step
from selective_eval.policy.logistic import by_fold
from selective_eval.policy.predictions import (
    classes_of,
    explained,
    method_of,
    model_behind,
    predicted,
)
from selective_eval.policy.refitting import fitted_copy, frozen_parts, unfitted_copy
from selective_eval.tables.frames import select_columns, truth_key


def estimator_values(log: DecisionLog, name: str, given: Any, *, is_score: bool) -> Any:
    """Each case's risk; or for a rule or a method, the estimator's own answers."""
    model, method = model_behind(given), method_of(given)
    if is_unfitted(model):
        raise InputError(
            f"The estimator {name!r} is not fitted. Fit it, or give it whole as a score."
        )
    with _explained(name, "score the cases"):
        inputs = inputs_for(name, model, user_table(log).rows, log.roles.features)
        if is_score and (given is model or method == "predict_proba"):
            return _risk(name, model, inputs, log.roles)
        answers = predicted(model, inputs, method)
        # A detector answers 1 for an inlier, which a rule accepts, and -1 for an outlier.
        return answers == 1 if given is model and _detects_outliers(model) else answers


def cross_fitted_risk(
    log: DecisionLog, known: KnownOutcomes, name: str, estimator: Any, seed: int
) -> tuple[Floats, str]:
    """Score each fold by a copy that was fitted to the others. Also say how it was trained."""
    features = tuple(dict.fromkeys(log.roles.features + log.roles.outcome_only))
    if hasattr(last_step(estimator), "with_roles_of"):
        return _with_reject_inference(log, name, estimator)
    if not features:
        raise InputError(f"The estimator {name!r} is not fitted, and needs --features to learn on.")
    table = select_columns(user_table(log).rows, features)
    # Not every estimator takes weights, so a censored case is kept as often as its weight says.
    kept = known.share > shuffled_positions(log) / len(log)

    def predict(held_out: Bools) -> Floats:
        train = kept & ~held_out
        model = fitted_copy(estimator, table[train], known.failed[train].astype(int), seed)
        return _risk(name, model, table[held_out], None)

    with _explained(name, f"be cross-fitted on {quoted(features)}"):
        frozen = frozen_parts(estimator)
        if (named := named_columns(name, unfitted_copy(estimator), table)) is not None:
            table = named
        elif frozen and len(features) > 1:
            raise InputError(
                f"The estimator {name!r} holds a fitted {type(frozen[0]).__name__}, which its "
                "columns could reach in the wrong order. Leave that part unfitted, or fit the "
                "whole estimator to other data."
            )
        # A frozen part may have seen the held-out outcomes, so it faces the in-sample test.
        return by_fold(log, predict), "untested" if frozen else "cross-fitted"


def _with_reject_inference(log: DecisionLog, name: str, estimator: Any) -> tuple[Floats, str]:
    """Fit the outcome model and the learner afresh without each fold, refused cases and all."""
    if last_step(estimator) is not estimator:
        raise InputError(
            f"The pipeline {name!r} ends in RejectInference, whose role columns its other steps "
            "could change. Put those steps inside it: RejectInference(make_pipeline(...))."
        )
    table = user_table(log).rows

    def predict(held_out: Bools) -> Floats:
        train, model = table[~held_out], estimator.with_roles_of(log)
        return model.fit(train, train[log.roles.outcome]).risk(table[held_out])

    with _explained(name, "be cross-fitted"):
        risk = by_fold(log, predict)
        return risk, "untested" if frozen_parts(estimator.estimator) else "cross-fitted"


def _risk(name: str, model: Any, inputs: Any, roles: Roles | None) -> Floats:
    """The ``roles`` say which class is failure. Without them it is 1."""
    if _detects_outliers(model):
        return -predicted(model, inputs, "decision_function")
    if (classes := classes_of(model)) is None:
        return predicted(model, inputs)
    is_failure = classes == 1 if roles is None else _failure_classes(name, list(classes), roles)
    if hasattr(model, "predict_proba"):
        return predicted(model, inputs, "predict_proba")[:, is_failure].sum(axis=1)
    return predicted(model, inputs, "decision_function") * (1 if is_failure[-1] else -1)


def _detects_outliers(model: Any) -> bool:
    """Whether its decision function is higher for the more usual cases."""
    is_other_kind = not isinstance(model, BaseEstimator) or hasattr(model, "predict_proba")
    return not is_other_kind and is_outlier_detector(model)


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
        f"failure. Fit it to the labels of {roles.outcome!r}, or {AS_A_FUNCTION}."
    )


def _explained(name: str, task: str) -> AbstractContextManager[None]:
    remedy = f"Give it a pipeline that prepares its columns, or {AS_A_FUNCTION}."
    return explained(f"The estimator {name!r} could not {task}", remedy)
