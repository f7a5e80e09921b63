"""Estimators as policies, and scores that have seen the outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import selective_eval as se
from selective_eval.log.known import KnownOutcomes
from selective_eval.policy.in_sample import SIGNS, with_training_tested
from selective_eval.policy.policies import default_policy, read_policies
from tests.lending.books import CUTOFF, ROLES, book, check_named, quick

TABLE = book()
BOOKED = TABLE[TABLE["ok"] == 1]
LOG = se.DecisionLog(TABLE, **ROLES)


class KeepsNoNames(TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        return self

    def transform(self, x):
        return np.asarray(x)


def fitted(model, rows=BOOKED, target="truth"):
    return model.fit(rows[["b", "a"]], rows[target])


def policy(score, log=LOG):
    return with_training_tested(
        log, read_policies(log, KnownOutcomes.observed(log), {"s": score}, None, ())[0]
    )


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(30, random_state=0),
        HistGradientBoostingClassifier(random_state=0),
        LogisticRegression(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_is_caught_only_if_it_was_fitted_to_this_log(model):
    assert policy(fitted(clone(model))).training in SIGNS
    assert policy(fitted(clone(model), book(seed=1))).training == "no-sign"
    unfitted = clone(model)
    crossed = policy(unfitted)
    assert crossed.training == "cross-fitted" and not hasattr(unfitted, "classes_")
    assert roc_auc_score(LOG.failed[LOG.labelled], crossed.risk[LOG.labelled]) < 0.65
    assert policy(pd.Series(crossed.risk)).training == "no-sign"


def test_memory_is_caught_on_a_points_scale():
    chance = policy(fitted(HistGradientBoostingClassifier(random_state=0))).risk
    assert policy(pd.Series(500 + 30 * logit(chance)).round()).training in SIGNS


@pytest.mark.parametrize("seed", range(4))
def test_outside_information_is_not_mistaken_for_memory(seed):
    table = book(seed=seed)
    log, sharp = se.DecisionLog(table, **ROLES), 2 * table["truth"] + table["noise"]
    for score in (table["good"], expit(table["good"] - 2), expit(table["good"] / 2), sharp):
        assert policy(score, log).training == "no-sign"


def test_a_trained_score_cannot_win_and_spoils_no_other_unless_it_is_declared():
    scores = {"forest": fitted(RandomForestClassifier(30, random_state=0)), "good": "good"}
    found = quick(TABLE, scores=scores, **CUTOFF)
    assert (found.verdicts["forest"].finding, found.verdicts["forest"].basis) == (
        "not-established",
        "checks",
    )
    assert "--out-of-sample forest" in check_named(found, "in-sample", "forest").message
    assert "forest" not in found.log.encoding.columns
    assert found.verdicts["good"].finding == "better-under-assumption"
    declared = quick(TABLE, scores=scores, out_of_sample="forest", methods="worst-case")
    assert check_named(declared, "in-sample", "forest").status == "pass"
    with pytest.raises(se.InputError, match="no policy 'forrest'"):
        quick(TABLE, scores=scores, out_of_sample="forrest")


def test_an_estimator_gets_its_columns_by_name_or_the_run_stops():
    model = fitted(LogisticRegression())
    assert policy(model).risk == pytest.approx(model.predict_proba(TABLE[["b", "a"]])[:, 1])
    with pytest.raises(se.InputError, match="does not record the names"):
        policy(fitted(make_pipeline(KeepsNoNames(), LogisticRegression())))
    with pytest.raises(se.InputError, match="is not fitted"):
        read_policies(LOG, KnownOutcomes.observed(LOG), None, LogisticRegression(), ())


@pytest.mark.parametrize("learner", [LogisticRegression, LinearSVC])
@pytest.mark.parametrize(
    ("labels", "roles", "fit_to"),
    [
        ({0: 1, 1: 0}, {"failure": 0}, "y"),
        ({0: 1, 1: 0}, {"success": 1}, "y"),
        ({0: 1, 1: 0}, {"wanted": "repaid"}, "y"),
        ({0: "paid", 1: "lost"}, {"failure": "lost"}, "y"),
        ({0: "paid", 1: "lost"}, {"failure": "lost"}, "truth"),
        ({0: 1, 1: 2}, {"failure": 2, "success": 1}, "truth"),
    ],
)
def test_the_failure_class_follows_the_roles(learner, labels, roles, fit_to):
    table = TABLE.assign(y=TABLE["truth"].map(labels))
    log = se.DecisionLog(table, **ROLES | {"outcome": "y"} | roles)
    risk = read_policies(
        log, KnownOutcomes.observed(log), fitted(learner(), table, fit_to), None, ()
    )[0].risk
    assert np.corrcoef(risk, table["old"])[0, 1] > 0.8


def test_a_few_extreme_values_barely_move_the_default_score():
    spoilt = TABLE.copy()
    spoilt.loc[BOOKED.index[:3], "a"] = 1e6
    logs = (se.DecisionLog(table, **ROLES) for table in (TABLE, spoilt))
    risks = [default_policy(log, KnownOutcomes.observed(log)).risk for log in logs]
    assert spearmanr(*risks).statistic > 0.95
