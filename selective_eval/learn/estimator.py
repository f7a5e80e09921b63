"""The scikit-learn meta-estimator."""

import warnings
from dataclasses import fields
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils import ClassifierTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from selective_eval.core import Floats, InputError, as_tuple, kinds
from selective_eval.core.options import from_mapping, options_of, require_known, take
from selective_eval.fitting.settings import Modelling
from selective_eval.learn.filling import METHODS, model_chances
from selective_eval.log.decision_log import DecisionLog, user_table
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.roles import Roles
from selective_eval.policy.information import with_policies_as_terms
from selective_eval.policy.policies import Policy
from selective_eval.policy.refitting import fitted_copy, takes_weights
from selective_eval.tables.frames import as_categories, select_columns
from selective_eval.tables.in_memory import as_pandas, from_foreign

_OUTCOME, _DECISION = "(outcome)", "(has an outcome)"
_OF_THE_MODEL = "methods", "seed", "rho", "refused_multiple", "base_rate", "sampler", "priors"
_OPTIONS = (*options_of(Roles), *options_of(Modelling, *_OF_THE_MODEL, "parcelling_factor"))


def _learner_has(method: str) -> Any:
    return available_if(lambda own: hasattr(getattr(own, "estimator_", own.estimator), method))


class RejectInference(MetaEstimatorMixin, BaseEstimator):
    """Train a classifier on all applicants, with the unknown outcomes filled in.

    Parameters
    ----------
    estimator
        Any scikit-learn classifier or pipeline. It is given the ``features`` and nothing else.
    method
        ``"model"`` fills in by the outcome model of :func:`evaluate`. For comparison there are
        ``"fuzzy"`` (fuzzy augmentation), ``"parcelling"`` and ``"reweighting"``.
    **roles
        Those of :class:`DecisionLog`, and ``methods``, ``priors``, ``rho``, ``refused_multiple``,
        ``base_rate``, ``parcelling_factor``, ``sampler`` and ``seed`` as in :func:`evaluate`. By
        default ``features`` are the columns with no other role, and a case was accepted if it has
        an outcome.

    Attributes
    ----------
    estimator_
        The fitted copy.
    classes_
        The two labels of ``y``. If it has more, or there is a horizon, 0 and 1 for a failure.
    notices_
        How the table was read. A check that fails gives a warning, as does a row that is left out.

    Examples
    --------
    >>> import selective_eval as se
    >>> from sklearn.linear_model import LogisticRegression
    >>> table = se.simulate_log(cases=1_000, deciders=10)
    >>> model = se.RejectInference(LogisticRegression(), features="x", decider="decider")
    >>> model.fit(table, table["failed"]).predict_proba(table[["x"]]).shape
    (1000, 2)
    """

    def __init__(self, estimator: Any, method: str = "model", **roles: Any) -> None:
        self.estimator, self.method, self._roles = estimator, method, roles

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the parameters, with each role that was named."""
        return super().get_params(deep) | self._roles

    def set_params(self, **params: Any) -> Self:
        """Set parameters, any role among them."""
        roles = {own.name: params.pop(own.name) for own in _OPTIONS if own.name in params}
        self._roles = self._roles | roles
        return super().set_params(**params)

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        """Fit to a table that has the role columns. ``y`` is blank where the outcome is unknown."""
        fill = METHODS[kinds.one_of("method", METHODS).check("method", self.method)]
        log, settings = self._read(X, y)
        for reason, count in log.ledger.left_out.items():
            warnings.warn(f"Left out {count:,} rows: {reason}.", UserWarning, stacklevel=2)
        names = tuple(dict.fromkeys(log.roles.features + log.roles.outcome_only))
        table = select_columns(user_table(log).rows, names)
        labels = _labels(log)
        train = partial(_trained, self.estimator, table, labels, settings.seed)

        def accepts_only() -> Floats:
            known = KnownOutcomes.observed(log)
            return _risk(train(known.expected, log.weights * known.share), table, labels[1])

        self.estimator_ = train(*fill(log, settings, accepts_only))
        self.notices_ = list(log.ledger.notices)
        self.classes_, self.failure_class_ = np.sort(labels), labels[1]
        self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Give each row's class. Only the features are needed."""
        inputs = self._inputs(X)
        return self.estimator_.predict(inputs)

    @_learner_has("predict_proba")
    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        """Give each row's chance of each of :attr:`classes_`, if it were accepted."""
        inputs = self._inputs(X)
        return self.estimator_.predict_proba(inputs)

    @_learner_has("decision_function")
    def decision_function(self, X: pd.DataFrame) -> np.ndarray:
        """Give the fitted learner's decision function."""
        inputs = self._inputs(X)
        return self.estimator_.decision_function(inputs)

    def risk(self, X: pd.DataFrame) -> Floats:
        """Give a score that is higher for a riskier row: its chance of failing, if there is one."""
        inputs = self._inputs(X)
        return _risk(self.estimator_, inputs, self.failure_class_)

    def score(self, X: pd.DataFrame, y: Any) -> float:
        """Estimate the AUC on all of these applicants. A grid search uses this by default.

        Whatever ``method`` is, an outcome model is fitted to these rows, with the learner's score
        among its terms. So give rows that the learner has not seen, with their role columns.
        """
        log, settings = self._read(X, y)
        risk = self.risk(user_table(log).rows)
        chances = model_chances(with_policies_as_terms(log, [Policy("(learner)", risk)]), settings)
        weights = np.r_[chances, 1 - chances] * np.tile(log.weights, 2)
        failed = np.repeat([1, 0], len(log))
        return float(roc_auc_score(failed, np.tile(risk, 2), sample_weight=weights))

    def with_roles_of(self, log: DecisionLog) -> "RejectInference":
        """An unfitted copy that takes from a log each role that it does not name itself."""
        roles = {own.name: getattr(log.roles, own.name) for own in fields(Roles)}
        # The log's rows are already one for each case, and its policies are not inputs.
        roles |= {"count": None, "carried": ()}
        if roles["decision"] not in user_table(log).rows:  # The outcome column held both.
            roles["decision"] = roles["outcome"]
        return type(self)(self.estimator, self.method, **roles | self._roles)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        # A search would stratify a classifier's folds by y, which it refuses to do with blanks.
        if hasattr(self, "estimator_"):
            tags.estimator_type, tags.classifier_tags = (
                "classifier",
                ClassifierTags(multi_class=False),
            )
        return tags

    def _read(self, given: Any, y: Any) -> tuple[DecisionLog, Modelling]:
        require_known(self._roles, _OPTIONS, "role")
        roles = {name: value for name, value in self._roles.items() if value is not None}
        settings, table = take(Modelling, roles), _as_table(given).copy(deep=False)
        outcome = _as_outcome(y, table)
        table[roles.setdefault("outcome", _OUTCOME)] = outcome.array
        if "decision" not in roles:
            table[roles.setdefault("decision", _DECISION)] = (
                1 * as_categories(outcome).notna().array
            )
        if not as_tuple(roles.get("features")):
            taken = from_mapping(Roles, roles | {"categorical": ()}, "role").columns
            roles["features"] = [name for name in table.columns if name not in taken]
        if not (roles["features"] or roles.get("outcome_only")):
            raise InputError("X has no column to learn from. Name some with features=.")
        return DecisionLog(table, **roles), settings

    def _inputs(self, given: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return select_columns(_as_table(given), tuple(self.feature_names_in_))


def _as_table(given: Any) -> pd.DataFrame:
    """An array's columns are named x0, x1 and so on."""
    is_array = isinstance(given, np.ndarray | list)
    return pd.DataFrame(given).add_prefix("x") if is_array else as_pandas(given).rename(columns=str)


def _as_outcome(y: Any, table: pd.DataFrame) -> pd.Series:
    """Match it to the rows by position, as scikit-learn does."""
    if np.shape(y := from_foreign(y)) != (len(table),):
        raise InputError(
            f"y has shape {np.shape(y)}, and X has {len(table):,} rows. Give one outcome for each, "
            "blank where it is unknown."
        )
    return pd.Series(y)


def _labels(log: DecisionLog) -> np.ndarray:
    """The labels of success and failure: the user's own if each has just one, or else 0 and 1."""
    given = user_table(log).rows[log.roles.outcome]
    own = [given[log.labelled & (log.failed == failed)].unique() for failed in (False, True)]
    if log.roles.horizon or any(len(labels) != 1 for labels in own):
        return np.array([0, 1])
    labels = np.array([labels[0] for labels in own])
    # Blanks make floats of whole numbers.
    return labels.astype(int) if labels.dtype.kind == "f" and not (labels % 1).any() else labels


def _trained(
    estimator: Any,
    table: pd.DataFrame,
    labels: np.ndarray,
    seed: int,
    chances: Floats,
    weights: Floats,
) -> Any:
    """Give each case a weighted row for each outcome, or if weights cannot be taken, draw rows."""
    masses = np.column_stack([1 - chances, chances]).ravel() * np.repeat(weights, 2)
    count = np.count_nonzero(weights)
    if takes_weights(estimator):
        kept = np.flatnonzero(masses)
        own = masses[kept] * count / masses.sum()
        return fitted_copy(estimator, table.iloc[kept // 2], labels[kept % 2], seed, own)
    # With equal weights, this draws just one outcome for each case.
    places = (np.arange(count) + np.random.default_rng(seed).uniform(1e-6, 1 - 1e-6, count)) / count
    drawn = np.searchsorted(masses.cumsum() / masses.sum(), places)
    return fitted_copy(estimator, table.iloc[drawn // 2], labels[drawn % 2], seed)


def _risk(model: Any, table: pd.DataFrame, failure: Any) -> Floats:
    place = list(model.classes_).index(failure)
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(table)[:, place], float)
    return (2.0 * place - 1) * model.decision_function(table)
