"""Turn what a user calls a policy into a risk for each case, or cross-fit a logistic one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from selective_eval.core import Bools, Floats, InputError, as_tuple, quoted, unknown_name
from selective_eval.log.decision_log import DecisionLog, user_table
from selective_eval.log.derived import shuffled_positions
from selective_eval.tables.frames import as_numbers, rows_where, select_columns

DEFAULT_POLICY = "logistic"
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Policy:
    """A ranking of the log's cases. The least risky are accepted first.

    Attributes
    ----------
    risk
        One number for each case, higher for riskier.
    kind
        ``"score"``; ``"safety-score"``, whose values were negated; ``"rule"``, a yes or no for each
        case, whose risk is 0 or 1; or ``"default"``, the cross-fitted logistic model.
    late
        Whether it was added after the models were fitted.
    """

    name: str
    risk: Floats
    kind: str = "score"
    late: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "risk", np.array(self.risk, dtype=float))
        self.risk.flags.writeable = False

    def own_rate(self, weights: Floats) -> float | None:
        """The share of cases that a rule accepts. A score has no rate of its own."""
        return float(np.average(1 - self.risk, weights=weights)) if self.kind == "rule" else None


def read_policies(
    log: DecisionLog, scores: Any, rules: Any, higher_is_safer: Sequence[str] | str
) -> list[Policy]:
    """Read scores and rules, each a column, a Series, a callable or a fitted estimator."""
    named_scores, named_rules = _by_name(scores), _by_name(rules)
    safer = as_tuple(higher_is_safer)
    for name in safer:
        if name not in named_scores:
            raise unknown_name("score", name, named_scores)
    for name in named_scores.keys() & named_rules.keys():
        raise InputError(f"{name!r} is both a score and a rule. Give each policy its own name.")
    policies = []
    for name, given in named_scores.items():
        values = _values(log, name, given, probability=True)
        flipped = name in safer
        policies.append(Policy(name, -values, "safety-score") if flipped else Policy(name, values))
    for name, given in named_rules.items():
        policies.append(_rule(name, _values(log, name, given, probability=False)))
    return policies


def default_policy(log: DecisionLog) -> Policy:
    """A logistic model of the features, each case scored by a fit to other accepted cases."""
    features = log.roles.features + log.roles.outcome_only
    matrix = log.encoding.restricted_to(features).apply(log.cases, splines=False).matrix()
    if matrix.shape[1] == 0:
        raise InputError("There is no policy to evaluate. Give --score, or --features that vary.")
    return Policy(DEFAULT_POLICY, cross_fitted(log, matrix, log.failed, log.labelled), "default")


def column_names(*given: Any) -> list[str]:
    """The columns that some scores or rules refer to by name."""
    return [item for group in given for item in _by_name(group).values() if isinstance(item, str)]


def _by_name(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): item for name, item in given.items()}
    if isinstance(given, pd.DataFrame):
        return {str(name): given[name] for name in given.columns}
    lone = isinstance(given, pd.Series | np.ndarray) or hasattr(given, "predict")
    named: dict[str, Any] = {}
    for item in (given,) if lone else as_tuple(given):
        name = _name_of(item)
        if name in named:
            raise InputError(f"Two policies are named {name!r}. Name each one in a dict.")
        named[name] = item
    return named


def _name_of(item: Any) -> str:
    if isinstance(item, str):
        return item
    if isinstance(item, pd.Series):
        return "score" if item.name is None else str(item.name)
    if hasattr(item, "predict"):
        return type(item).__name__
    if callable(item):
        return getattr(item, "__name__", "score").replace("<lambda>", "score")
    raise _unaligned(item)


def _unaligned(item: Any) -> InputError:
    return InputError(
        f"A policy cannot be given as {type(item).__name__}, which has no index to match it to "
        "the cases. Give a column's name, a Series with the table's index, a function of the "
        "table or a fitted estimator."
    )


def _values(log: DecisionLog, name: str, given: Any, *, probability: bool) -> Floats:
    if isinstance(given, str):
        if given in (log.roles.decision, log.roles.outcome):
            raise InputError(f"{given!r} is the decision or the outcome, so it cannot be a policy.")
        column = user_table(log).column(given)
    elif isinstance(given, pd.Series):
        column = user_table(log).aligned(given, name)
    elif hasattr(given, "predict"):
        column = _as_series(log, name, _estimate(log, name, given, probability))
    elif callable(given):
        column = _as_series(log, name, given(user_table(log).rows.copy()))
    else:
        raise _unaligned(given)
    numbers = as_numbers(column)
    if numbers.isna().any():
        raise InputError(
            f"The policy {name!r} has no value in {rows_where(numbers.isna())}. Fill it in, or "
            "remove those rows from the table."
        )
    return numbers.to_numpy()


def _estimate(log: DecisionLog, name: str, estimator: Any, probability: bool) -> Any:
    columns = tuple(getattr(estimator, "feature_names_in_", log.roles.features))
    table = select_columns(user_table(log).rows, columns)
    inputs = table if hasattr(estimator, "feature_names_in_") else table.to_numpy()
    try:
        if probability and hasattr(estimator, "predict_proba"):
            _require_zero_one_classes(name, estimator)
            return estimator.predict_proba(inputs)[:, 1]
        if probability and hasattr(estimator, "decision_function"):
            _require_zero_one_classes(name, estimator)
            return estimator.decision_function(inputs)
        return estimator.predict(inputs)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"The estimator {name!r} could not score the columns {quoted(columns)}: {error} "
            "Fit it first, on a DataFrame of the log's columns."
        ) from error


def _require_zero_one_classes(name: str, estimator: Any) -> None:
    classes = list(getattr(estimator, "classes_", (0, 1)))
    if classes != [0, 1]:
        raise InputError(
            f"The estimator {name!r} has the classes {quoted(classes)}, so it is unclear which is "
            "failure. Fit it to 0/1 labels, or pass a function that returns the risk."
        )


def _as_series(log: DecisionLog, name: str, result: Any) -> pd.Series:
    """A function was handed the rows in order, so a bare array that it returns follows them."""
    if isinstance(result, pd.Series):
        return user_table(log).aligned(result, name)
    values = np.asarray(result)
    if values.shape != (len(log),):
        raise InputError(
            f"The policy {name!r} returned shape {values.shape}. Return one value for each of "
            f"the {len(log):,} rows."
        )
    return pd.Series(values, index=log.cases.index, name=name)


def _rule(name: str, accepts: Floats) -> Policy:
    others = np.setdiff1d(accepts, (0, 1))
    if len(others):
        raise InputError(
            f"The rule {name!r} holds {quoted(others, 3)}. A rule is 1 to accept and 0 to refuse; "
            "give a risk score with --score."
        )
    if not accepts.any():
        raise InputError(f"The rule {name!r} accepts nobody. Code its acceptances as 1.")
    return Policy(name, 1 - accepts, "rule")


def logistic_probabilities(matrix: Floats, target: Bools, weights: Floats, train: Bools) -> Floats:
    """Fit a lightly ridged logistic model on the ``train`` rows, and predict for every row."""
    rate = np.average(target[train], weights=weights[train]) if train.any() else 0.5
    if matrix.shape[1] == 0 or rate in (0.0, 1.0) or not train.any():
        return np.full(len(target), rate)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-8, max_iter=200)
    model.fit(matrix[train], target[train], sample_weight=weights[train] / weights.mean())
    # Rounding keeps identical cases tied, wherever they sit in the matrix.
    return model.predict_proba(matrix)[:, 1].round(11)


def cross_fitted(log: DecisionLog, matrix: Floats, target: Bools, train: Bools) -> Floats:
    """Predict each case's ``target`` from the ``train`` rows of the other folds."""
    fold = shuffled_positions(log) % FOLDS
    predictions = np.empty(len(log))
    for held_out in (fold == k for k in range(FOLDS)):
        fitted = logistic_probabilities(matrix, target, log.weights, train & ~held_out)
        predictions[held_out] = fitted[held_out]
    return predictions
