"""The meta-estimator, as a scikit-learn user meets it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

import selective_eval as se

ROLES = {"decision": "ok", "features": ["a", "b"], "old_score": "old", "old_cutoff": 0.0}


def book(cases=2_000, seed=0):
    rng = np.random.default_rng([34, seed])
    a, b = rng.standard_normal((2, cases))
    truth = 1 * (rng.random(cases) < expit(-1.5 + 1.2 * a + 0.6 * b))
    table = pd.DataFrame({"a": a, "b": b, "old": a, "ok": 1 * (a <= 0), "truth": truth})
    return table.assign(bad=table["truth"].where(a <= 0))


class Recorder(LogisticRegression):
    def fit(self, rows, y, sample_weight=None):
        self.seen_ = pd.DataFrame(rows).assign(y=y, weight=sample_weight)
        return super().fit(rows, y, sample_weight)


def fitted(estimator, table=None, method="model", **changes):
    table = book() if table is None else table
    return se.RejectInference(estimator, method, **ROLES | changes).fit(table, table["bad"])


def test_a_tree_learns_the_risk_beyond_the_cut_off_and_needs_only_the_features():
    table, later = book(), book(20_000, seed=1)
    tree = DecisionTreeClassifier(min_samples_leaf=80)
    booked = table[table["ok"] == 1]
    models = fitted(tree), clone(tree).fit(booked[["a", "b"]], booked["bad"])
    ours, plain = (model.predict_proba(later[["a", "b"]])[:, 1] for model in models)
    assert roc_auc_score(later["truth"], ours) > roc_auc_score(later["truth"], plain) + 0.04
    assert ours.mean() == pytest.approx(later["truth"].mean(), abs=0.05)
    assert (models[0].predict(later[["truth", "b", "a"]]) == (ours > 0.5)).all()


@pytest.mark.parametrize("routing", [False, True])
def test_its_rows_are_the_training_set_of_evaluate_and_weights_pass_a_pipeline(routing):
    table = book()
    with sklearn.config_context(enable_metadata_routing=routing):
        model = fitted(make_pipeline(StandardScaler(), make_pipeline(Recorder())))
    seen = model.estimator_[-1][-1].seen_
    rows = se.evaluate(table, **ROLES, outcome="bad", methods="extrapolation", progress=False)
    rows = rows.training_set()
    assert seen["weight"].sum() == pytest.approx(len(table))
    assert seen["weight"] @ seen["y"] == pytest.approx(
        rows["sample_weight"] @ rows["failed"], rel=0.02
    )
    assert model.estimator_[0].mean_ == pytest.approx(table[["a", "b"]].mean().to_numpy())


def test_a_learner_without_weights_gets_one_drawn_outcome_for_each_case():
    model, weighted = fitted(KNeighborsClassifier(50)), fitted(LogisticRegression())
    assert model.estimator_.n_samples_fit_ == 2_000
    ours, theirs = (own.predict_proba(book())[:, 1].mean() for own in (model, weighted))
    assert ours == pytest.approx(theirs, abs=0.025)


def test_the_usual_methods_are_their_textbook_forms():
    table = book()
    booked, declined = table[table["ok"] == 1], table[table["ok"] == 0]
    plain = LogisticRegression().fit(booked[["a", "b"]], booked["bad"])
    seen = {
        m: fitted(Recorder(), method=m).estimator_.seen_
        for m in ("fuzzy", "parcelling", "reweighting")
    }
    fuzzy = seen["fuzzy"].query("a > 0 and y == 1")["weight"].to_numpy()
    assert fuzzy == pytest.approx(plain.predict_proba(declined[["a", "b"]])[:, 1], abs=1e-3)
    band = pd.qcut(plain.predict_proba(table[["a", "b"]])[:, 1], 10, labels=False)
    parcelled = seen["parcelling"].query("a > 0 and y == 1").set_index("a")["weight"]
    middle = table[band == 5]
    assert parcelled[middle["a"][middle["ok"] == 0]].median() == pytest.approx(
        2 * middle["bad"].mean(), abs=0.01
    )
    assert (seen["reweighting"]["a"] <= 0).all()


def test_reweighting_makes_the_accepted_look_like_all_applicants():
    table = book(6_000)
    table["ok"] = 1 * (np.random.default_rng(0).random(6_000) < expit(-table["a"]))
    model = se.RejectInference(Recorder(), "reweighting", decision="ok", features=["a", "b"])
    seen = model.fit(table, table["truth"].where(table["ok"] == 1)).estimator_.seen_
    assert seen["a"].mean() < -0.3
    assert np.average(seen["a"], weights=seen["weight"]) == pytest.approx(0, abs=0.06)


def test_the_score_is_near_the_auc_on_all_applicants_and_not_the_booked():
    model, later = fitted(LogisticRegression()), book(8_000, seed=1)
    risk, booked = model.risk(later), later["ok"] == 1
    truly = roc_auc_score(later["truth"], risk)
    assert roc_auc_score(later["truth"][booked], risk[booked]) < truly - 0.05
    assert model.score(later, later["bad"]) == pytest.approx(truly, abs=0.035)


def test_it_works_in_a_grid_search_a_pipeline_and_a_pickle():
    table = book(1_200)
    model = se.RejectInference(DecisionTreeClassifier(), **ROLES)
    grid = {"estimator__min_samples_leaf": [1, 60], "seed": [3]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(table, table["bad"])
    assert search.best_params_["estimator__min_samples_leaf"] == 60
    assert model.get_params().keys() >= ROLES.keys() and "seed" not in model.get_params()
    pipeline = make_pipeline(FunctionTransformer(), search.best_estimator_).fit(table, table["bad"])
    again = pickle.loads(pickle.dumps(pipeline))
    assert (again.predict_proba(table) == search.predict_proba(table)).all()
    assert is_classifier(again[-1])


@pytest.mark.parametrize(
    "name",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_get_params_invariance",
        "check_set_params",
        "check_no_attributes_set_in_init",
        "check_estimators_unfitted",
        "check_mixin_order",
        "check_valid_tag_types",
    ],
)
def test_it_passes_the_checks_of_scikit_learn_that_need_no_refused_cases(name):
    getattr(estimator_checks, name)("RejectInference", se.RejectInference(LogisticRegression()))


def test_labels_arrays_and_default_roles():
    table = book()
    words = table["bad"].map({0: "repaid", 1: "default"})
    model = se.RejectInference(LogisticRegression(), **ROLES, failure="default").fit(table, words)
    assert model.classes_.tolist() == ["default", "repaid"]
    assert model.predict_proba(table)[:, 0] == pytest.approx(
        fitted(LogisticRegression()).risk(table), abs=1e-3
    )
    values = table[["a", "b"]].to_numpy()
    bare = se.RejectInference(LogisticRegression()).fit(values, table["bad"].to_numpy())
    assert roc_auc_score(table["truth"], bare.predict_proba(values)[:, 1]) > 0.77


def test_mistakes_are_named():
    table, model = book(), se.RejectInference(LogisticRegression(), **ROLES)
    with pytest.raises(NotFittedError):
        model.predict(table)
    with pytest.raises(se.InputError, match="rows"):
        model.fit(table, table["bad"].dropna())
    with pytest.raises(se.InputError, match="old_cutoff"):
        fitted(LogisticRegression(), old_cutof=1)
    with pytest.raises(se.InputError, match="fuzzy"):
        fitted(LogisticRegression(), method="fuzy")
    with pytest.raises(se.InputError, match="'b'"):
        fitted(LogisticRegression()).predict(table[["a"]])


def test_as_a_score_it_never_sees_the_outcome_of_the_case_that_it_rates():
    table = book(1_000)
    table["bad"] = pd.Series(np.random.default_rng(0).integers(2, size=1_000)).where(
        table["ok"] == 1
    )
    memoriser = se.RejectInference(RandomForestClassifier(10))
    result = se.evaluate(
        table, **ROLES, outcome="bad", scores=memoriser, methods="extrapolation", progress=False
    )
    assert result.accuracy().query("quantity == 'auc'")["accepted_only"].item() == pytest.approx(
        0.5, abs=0.08
    )
    (check,) = (own for own in result.checks if own.name == "in-sample")
    assert check.details["training"] == "cross-fitted"
