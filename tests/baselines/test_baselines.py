"""The baselines against values worked by hand, plain twins, and worlds with known truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from selective_eval.core.messages import InputError
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.registry import METHODS
from selective_eval.methods.settings import CurveSettings
from selective_eval.outcomes.stages import Stages
from selective_eval.policy.ranking import Ranking, acceptance_shares, failure_rates
from selective_eval.simulate.logs import simulate_log

NAN = np.nan
BASELINES = {n: m for n, m in METHODS.items() if m.curve and not m.bounds}


def curve(method, table, rates, options=None, **roles):
    log = DecisionLog(table, decision="accepted", outcome="failed", **roles)
    risk = table["score"].to_numpy(float)
    return BASELINES[method].curve(
        Stages.of(log), risk, np.array(rates), options or CurveSettings()
    )


def truth(table, rates):
    ones = np.ones(len(table))
    shares = acceptance_shares(table["score"].to_numpy(), ones, rates)
    return failure_rates(shares, table["true_failed"].to_numpy(), ones)


@pytest.fixture
def ten():
    """A accepts four cases of five, and B two."""
    return pd.DataFrame(
        {
            "score": range(10),
            "decider": list("BAABABAABB"),
            "accepted": [0, 1, 1, 1, 1, 0, 1, 0, 1, 0],
            "failed": [NAN, 0, 1, 0, 0, NAN, 1, NAN, 1, NAN],
        }
    )


def test_ranking_agrees_with_the_policy_on_tied_and_weighted_scores():
    rng = np.random.default_rng(0)
    risk, weights, values = rng.integers(7, size=60), rng.uniform(1, 5, 60), rng.random(60)
    rates = np.array([0.03, 0.5, 0.77, 1.0])
    ranking, shares = Ranking(risk, weights), acceptance_shares(risk, weights, rates)
    assert_allclose([ranking.shares(rate) for rate in rates], shares, atol=1e-12)
    assert_allclose(ranking.totals(values, rates), failure_rates(shares, values, weights))


def test_labelled_only_scales_the_known_bad_rate_to_all_cases(ten):
    assert_allclose(curve("labelled-only", ten, [0.1, 0.5, 1]).estimate, [NAN, 0.5 / 4, 0.5])


def test_labelled_only_takes_the_bad_rate_within_strata(ten):
    # Of the five safest, A's three have a bad rate of 1/3, and B's two a bad rate of 0.
    result = curve("labelled-only", ten.assign(court=ten["decider"]), [0.5], strata=["court"])
    assert_allclose(result.estimate, [0.1])


def test_imputation_keeps_known_outcomes_and_fills_the_rest_with_the_weighted_rate(ten):
    table = ten.assign(weight=np.where(ten["failed"] == 0, 3, 1))
    # Known failures weigh 3 of 12, and the four unknown cases weigh 4 of 16 in all.
    assert_allclose(curve("imputation", table, [1], weight="weight").estimate, [(3 + 4 / 4) / 16])


def test_parcelling_multiplies_refused_cases_only_and_stops_at_certainty():
    low = {"score": 0, "accepted": [1] * 5 + [0] * 5, "failed": [1, 0, 0, 0] + [NAN] * 6}
    high = {"score": 1, "accepted": [1] * 2 + [0] * 8, "failed": [1, 0] + [NAN] * 8}
    table = pd.concat([pd.DataFrame(low), pd.DataFrame(high)])
    result = curve("parcelling", table, [0.5, 1], CurveSettings(parcelling_factor=3))
    in_low = 1 + 0.25 + 5 * 0.75
    assert_allclose(result.estimate, [in_low / 20, (in_low + 1 + 8) / 20])


def test_contraction_counts_failures_over_the_lenient_caseload(ten):
    result = curve("contraction", ten, [0.2, 0.4, 0.8, 0.81], decider="decider")
    assert_allclose(result.estimate, [0, 1 / 5, 2 / 5, NAN])
    assert np.isnan([result.lower, result.upper]).all()


def test_contraction_passes_over_a_tiny_caseload(ten):
    lucky = pd.DataFrame({"score": [0], "decider": "C", "accepted": 1, "failed": 1})
    result = curve("contraction", pd.concat([ten, lucky]), [0.4], decider="decider")
    assert_allclose(result.estimate, [1 / 5])


def test_contraction_weights_each_stratums_lenient_decider_by_the_stratum(ten):
    south = pd.DataFrame({"score": -1, "decider": "C", "accepted": 1, "failed": [1, 0, 0, 0, 0]})
    table = pd.concat([ten.assign(court="north"), south.assign(court="south")])
    # A's two failures stand for four among the north's ten cases.
    result = curve("contraction", table, [13 / 15], decider="decider", strata=["court"])
    assert_allclose(result.estimate, [(1 + 4) / 15])


@pytest.mark.parametrize(("method", "pooled"), [("contraction", 1), ("contraction-pooled", 4)])
def test_contraction_matches_a_plain_twin(method, pooled):
    table = simulate_log(cases=2_000, deciders=20, seed=3)
    leniency = table.groupby("decider")["accepted"].mean()
    lenient = table[table["decider"].isin(leniency.nlargest(pooled, keep="all").index)]
    kept = lenient.query("accepted == 1").nsmallest(len(lenient) // 2, "score")
    result = curve(method, table, [0.5], decider="decider")
    assert_allclose(result.estimate, [kept["failed"].sum() / len(lenient)])


@pytest.mark.parametrize("method", [name for name, x in BASELINES.items() if x.needs_decider])
def test_a_method_that_needs_a_decider_is_empty_without_one(method, ten):
    assert np.isnan(curve(method, ten, [0.2]).estimate).all()


@pytest.mark.parametrize("method", ["imputation", "doubly-robust"])
def test_regressions_are_right_only_when_nothing_is_hidden(method):
    def error(hidden_weight):
        table = simulate_log(cases=20_000, kind="probabilistic", hidden_weight=hidden_weight)
        return (curve(method, table, [0.8], features=["x"]).estimate - truth(table, [0.8]))[0]

    assert abs(error(0)) < 0.01
    assert error(2) < -0.05


def test_doubly_robust_repairs_a_wrong_outcome_model():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 20_000)
    fails, accepted = np.abs(x) > 1, rng.random(len(x)) < 1 / (1 + np.exp(x))
    table = pd.DataFrame({"x": x, "score": x, "accepted": accepted, "failed": fails})
    assert abs(curve("imputation", table, [1], features=["x"]).estimate[0] - fails.mean()) > 0.1
    assert abs(curve("doubly-robust", table, [1], features=["x"]).estimate[0] - fails.mean()) < 0.02


def test_doubly_robust_interval_covers_when_nothing_is_hidden():
    covered = []
    for seed in range(40):
        table = simulate_log(cases=1_000, deciders=10, kind="random", seed=seed)
        result = curve("doubly-robust", table, [0.7], features=["x"])
        covered.append(result.lower[0] <= truth(table, [0.7])[0] <= result.upper[0])
    assert 0.8 <= np.mean(covered) < 1


def test_doubly_robust_gives_no_interval_without_overlap():
    table = simulate_log(cases=2_000).assign(accepted=lambda t: t["x"] < 0)
    table["failed"] = table["true_failed"]
    result = curve("doubly-robust", table, [0.4, 0.9], features=["x"])
    assert np.isnan(result.lower).tolist() == [False, True]


def test_a_second_policy_reuses_the_fit(ten):
    log = DecisionLog(ten, decision="accepted", outcome="failed", features=["score"])
    stages = Stages.of(log)
    assert stages.logistic_chances is stages.logistic_chances


def test_assumptions_are_single_sentences_that_format():
    sentences = {name: x.assumption.format(parcelling_factor=2.5) for name, x in BASELINES.items()}
    assert "2.5 times" in sentences["parcelling"]
    assert all(text.endswith(".") and ". " not in text for text in sentences.values())


@pytest.mark.parametrize("bad", [{"level": 90}, {"parcelling_factor": -1}])
def test_bad_options_are_named(bad):
    with pytest.raises(InputError, match=f"`{next(iter(bad))}`"):
        CurveSettings(**bad)
