"""The headline of `ope`, against a slow twin and against simulated truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

from selective_eval import InputError, ope
from selective_eval.kernel import RBF, Delta, KernelSettings
from selective_eval.kernel.debiased import Predictions, debias
from selective_eval.kernel.first_stage import FirstStage
from selective_eval.kernel.regression import fit_regression
from selective_eval.kernel.reweighting import by_balancing, by_propensity
from selective_eval.kernel.targets import Cases, Targets
from selective_eval.ope.exploring import ExploringLogit
from tests.kernel.test_ope_estimates import ALWAYS, ENDS, ROLES, confounded

TREAT = {"target": {"treat": ALWAYS["treat"]}}
# This shrinks the kernel regression to the log's mean, which is 0.5 where the truth is 1.
FLAT = {"settings": KernelSettings(ridge=1e6)}


def headline(log, **options):
    return ope(log, **ROLES | TREAT | {"methods": "bayes-dr"} | options).values.iloc[0]


def statuses(result):
    return {check.name: check.status for check in result.checks}


def small_stage(seed, rows=25):
    rng = np.random.default_rng(seed)
    x, rewards = rng.standard_normal((2, rows))
    points = np.c_[x, np.arange(rows) % 2]
    targets = Targets.of([Cases.of(np.c_[x, np.ones(rows)]), Cases.of(points)], 1)
    kernel = RBF(1.0, [0]) * Delta(0.0, [1])
    model = fit_regression(
        kernel, points, rewards[:, None], targets.points, ridge=0.5, centre=False
    )
    return FirstStage(model, targets), rewards, rng


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_the_weights_equal_refitting_without_each_row(seed):
    stage, rewards, rng = small_stage(seed)
    points, kernel, rows = stage.regression.points, stage.regression.kernel, len(rewards)
    kernels = np.zeros((rows, 2))
    for row in range(rows):
        rest = np.delete(points, row, axis=0)
        solved = np.linalg.solve(kernel(rest) + 0.5 * np.eye(rows - 1), np.delete(rewards, row))
        kernels[row] = kernel(np.array([points[row], [points[row, 0], 1]]), rest) @ solved
    propensities = rng.uniform(0.45, 0.8, rows)
    ratios = np.c_[points[:, 1] / propensities, np.ones(rows)]
    weights = ratios[:, 0] / ratios[:, 0].sum()
    others = np.sin(points[:, :1]) + np.c_[points[:, 1], np.ones(rows)]
    first, second = (
        own[:, 1].mean() + weights @ (rewards - own[:, 0]) for own in (kernels, others)
    )
    (gap, shared), (_, noise) = np.cov(others[:, 0] - kernels[:, 0], rewards - kernels[:, 0])
    blend = shared / (gap + noise / rows)

    at_targets = np.sin(stage.targets.points[:, 0]) + stage.targets.points[:, 1]
    reweighting = by_propensity(stage, ratios, propensities, False, np.zeros(2, bool))
    found = debias(stage, reweighting, rewards, Predictions(others[:, 0], at_targets))
    assert found.by_policy(rewards).mean[0] == pytest.approx(
        first + blend * (second - first), abs=1e-4
    )


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_balancing_has_the_prior_error_of_its_weights_and_a_smaller_imbalance(seed):
    stage, rewards, _ = small_stage(seed)
    model, targets = stage.regression, stage.targets
    gram = model.kernel(np.vstack([model.points, targets.points]))

    def imbalance(weights):
        net = np.vstack([weights, -targets.shares])
        return net.T @ gram @ net

    found = debias(stage, by_balancing(stage), rewards, None).average
    noise = 0.5 * found.weights.T @ found.weights
    assert_allclose(found.covariance, imbalance(found.weights) + noise, atol=1e-10)
    assert imbalance(found.weights)[0, 0] < imbalance(stage.average.weights)[0, 0]


@pytest.mark.parametrize("source", ["stated", "withheld", "wrong"])
def test_it_repairs_a_useless_kernel_with_any_propensities(source):
    log = confounded(20, 800)
    log["propensity"] = log["chance"] if source == "stated" else 1 - log["chance"]
    log = log.drop(columns="propensity") if source == "withheld" else log
    result = ope(log, **ROLES, **TREAT, **FLAT, thresholds=[1.0])
    rows = result.values.set_index("method")
    assert abs(rows.value["bayes-dr"] - 1) < min(0.2, 2.5 * rows.sd["bayes-dr"])
    assert abs(rows.value["bayes-cfme"] - 1) > 4 * rows.sd["bayes-cfme"]
    statistics = result.statistics.query("policy == 'treat'").set_index(["statistic", "at"])
    assert statistics.value["quantile", 0.5] == pytest.approx(1, abs=0.3)
    assert statistics.value["probability-above", 1.0] == pytest.approx(0.5, abs=0.06)
    assert any("estimated" in line for line in result.about["notices"]) == (source != "stated")
    assert (result.verdicts["treat"].basis == "checks") == (source == "wrong")


def test_it_is_calibrated_with_many_contexts_and_actions():
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((400, 8))
        best, action = x[:, :4].argmax(axis=1), rng.integers(0, 4, 400)
        action = np.where(rng.random(400) < 0.6, best, action)
        log = pd.DataFrame(x).add_prefix("x").assign(action=action, reward=1 * (action == best))
        log["propensity"] = 0.1 + 0.6 * (action == best)
        target = pd.DataFrame({"action": range(4), "probability": 0.25})
        row = headline(log, context=list(log.columns[:8]), target=target)
        errors.append((row["value"] - 0.25) / row["sd"])
    assert 0.3 < np.sqrt(np.mean(np.square(errors))) < 1.5


def test_a_target_at_other_contexts_is_reached_by_learnt_weights():
    shifted = pd.DataFrame({"x": np.random.default_rng(0).normal(0.7, 1, 500), "action": 1})
    row = headline(confounded(21, 800), target=shifted, propensity="chance", **FLAT)
    assert row["value"] == pytest.approx(1 + shifted["x"].mean(), abs=0.2)


def test_a_logger_with_a_cut_off_fails_overlap_and_widens_the_interval():
    log = confounded(22, 400)
    rule = log.assign(action=1 * (log["x"] > 0.5))
    target = {"treat": ALWAYS["treat"], "rule": lambda rows: 1 * (rows["x"] > 0.5)}
    result = ope(rule, **ROLES, target=target, methods="bayes-dr")
    (check,) = (check for check in result.checks if check.name == "overlap")
    assert (check.status, check.details["failed_for"]) == ("fail", ["treat"])
    assert check.details["shares"]["treat"] == pytest.approx(np.mean(log["x"] <= 0.5), abs=0.08)
    assert [own.basis for own in result.verdicts.values()] == ["checks", "bayes-dr"]
    assert result.values["sd"][0] > 4 * headline(log)["sd"]


def test_a_target_may_be_made_from_the_logged_actions():
    log = confounded(23, 500, lambda x, a, e: x + 3 * a + e)
    target = {
        "copies most": log.assign(action=np.where(log["x"] > 1, 1, log["action"])),
        "treated, untreated": log.query("action == 1").assign(action=0),
        "reverses": log.assign(action=1 - log["action"]),
    }
    result = ope(log, **ROLES, target=target, propensity="chance", methods="bayes-dr", **FLAT)
    truth = [(own["x"] + 3 * own["action"]).mean() for own in target.values()]
    assert_allclose(result.values["value"], truth, atol=0.3)
    assert statuses(result)["overlap"] != "fail"


def test_an_event_that_never_happened_under_an_action_is_still_possible():
    log = confounded(24, 200, lambda x, a, e: 1 * (a == 0) * (e > 1.5))
    row = headline(log, propensity="chance")
    assert 1 < row["upper"] * row["effective_sample_size"] < 5


def test_order_units_and_seed_change_nothing():
    log = confounded(25, 80)
    other = log.sample(frac=1, random_state=0).assign(x=lambda t: 1e4 * t["x"] + 7)
    moved = headline(other.assign(reward=100 * other["reward"] + 5), seed=3)
    assert_allclose(moved[ENDS].to_numpy(float), 100 * headline(log)[ENDS].astype(float) + 5, 1e-5)


def test_an_own_reward_model_is_used_and_sees_columns_by_name():
    log = confounded(26, 300, lambda x, a, e: 3 * x + a + 0.01 * e)
    picked = make_column_transformer(("passthrough", ["x", "action=1"]))
    model = make_pipeline(picked, LinearRegression())
    row = headline(log, reward_model=model, propensity="chance", **FLAT)
    assert row["value"] == pytest.approx(1 + 3 * log["x"].mean(), abs=0.01)
    assert not hasattr(model[-1], "coef_")
    doses = log.assign(action=log["x"] + np.sin(np.arange(300)))
    doses["reward"] = doses["x"] + doses["action"]
    row = headline(doses, reward_model=LinearRegression(), **FLAT)
    assert row["value"] == pytest.approx(1 + log["x"].mean(), abs=0.01)


def test_an_own_propensity_model_is_used():
    log = confounded(27, 300).rename(columns={"chance": "propensity"})
    blind = headline(log, propensity_model=DummyClassifier())
    assert blind["effective_sample_size"] == pytest.approx(log["action"].sum(), rel=0.01)
    fitted = headline(log, propensity_model=LogisticRegression())
    assert fitted["effective_sample_size"] < 0.9 * blind["effective_sample_size"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward_model": "forest"}, "instance of a scikit-learn estimator"),
        ({"reward_model": LinearRegression}, "instance of a scikit-learn estimator"),
        ({"propensity_model": LinearRegression()}, "predict_proba"),
        ({"reward_model": LogisticRegression()}, "could not be cross-fitted.*'x'"),
        ({"reward_model": LinearRegression(), "methods": "cfme"}, "only to 'bayes-dr'"),
        ({"lower_is_better": True, "methods": "cfme"}, "only to 'bayes-dr'"),
        ({"propensity_model": DummyClassifier(), "propensity": "chance"}, "not both"),
        ({"propensity_model": DummyClassifier(), "action_kind": "continuous"}, "discrete actions"),
    ],
)
def test_an_option_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        headline(confounded(28, 40), **options)


def test_the_exploring_logit_recovers_a_rule_that_a_plain_one_blurs():
    rng = np.random.default_rng(0)
    x, slopes = rng.standard_normal((4000, 2)), np.array([[3.0, 0, -3], [0, 3, -3]])
    rule = softmax(x @ slopes, axis=1)
    labels = (rng.random((4000, 1)) > (0.6 * rule + 0.4 / 3).cumsum(axis=1)).sum(axis=1)
    models = ExploringLogit(0.1), LogisticRegression()
    ours, plain = (np.abs(own.fit(x, labels).predict_proba(x) - rule).mean() for own in models)
    assert ours < 0.03 < 0.1 < plain


def test_effects_on_quantiles_follow_a_change_of_spread():
    log = confounded(29, 600, lambda x, a, e: (1 + a) * e)
    result = ope(log, **ROLES, target=ALWAYS, baseline="control", propensity="chance", level=0.99)
    rows = result.effects.query("policy == 'treat'")
    truth = [0, -1.2816, 0, 1.2816, -1.755, 1.755]
    assert ((rows.lower < truth) & (rows.upper > truth)).all()
    assert (rows.lower * rows.upper > 0).tolist() == [own != 0 for own in truth]
    exact = result.difference("treat", "control")
    assert_allclose(rows[ENDS].iloc[0], exact[ENDS].to_numpy(float))
    assert result.differences["method"].unique().tolist() == list(result.methods)
