import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from selective_eval import DecisionLog, InputError, simulate_log
from selective_eval.checks.results import check_direction, check_late_policy
from selective_eval.log.known import KnownOutcomes
from selective_eval.outcomes.imputer import summarise
from selective_eval.policy.information import with_policies_as_terms
from selective_eval.policy.policies import Policy, default_policy, read_policies
from selective_eval.policy.ranking import acceptance_shares


@pytest.fixture(scope="module")
def table():
    table = simulate_log(cases=2_000, deciders=10)
    return table.assign(w=np.random.default_rng(5).normal(size=2_000)).set_axis(range(50, 2_050))


@pytest.fixture(scope="module")
def log(table):
    return DecisionLog(table, decision="accepted", outcome="failed", features=["x", "w"])


def risk(log, score):
    return read_policies(log, KnownOutcomes.observed(log), score, None, ())[0].risk


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 3)), min_size=1), st.floats(0.01, 1))
def test_shares_fill_the_places_safest_first_and_treat_ties_alike(cases, rate):
    risks, weights = np.array(cases, dtype=float).T
    shares = acceptance_shares(risks, weights, [rate])[0]
    assert shares @ weights == pytest.approx(rate * weights.sum())
    assert (pd.Series(shares).groupby(risks).nunique() == 1).all()
    assert (shares[risks < risks[shares > 0].max()] == 1).all()


def test_every_form_of_policy_gives_the_same_ranking(table, log):
    accepted = table[table["accepted"] == 1]
    model = LogisticRegression().fit(accepted[["x"]], accepted["failed"].astype(int))
    for form in ("x", table["x"].sample(frac=1, random_state=0), lambda rows: rows["x"] * 2, model):
        np.testing.assert_array_equal(risk(log, form).argsort(), table["x"].argsort())


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (np.zeros(2_000), "no index"),
        (pd.Series(np.zeros(2_000)), "no entry for 50 cases"),
        (lambda rows: [1, 2], r"returned shape \(2,\)"),
        (lambda rows: rows["x"].where(rows["x"] < 3), "has no value in"),
        ("failed", "the outcome"),
    ],
)
def test_a_policy_that_cannot_be_matched_is_refused(log, form, message):
    with pytest.raises(InputError, match=message):
        risk(log, form)


def test_a_rule_is_zero_or_one(log, table):
    (rule,) = read_policies(log, KnownOutcomes.observed(log), None, table["x"] < 0, ())
    assert rule.reach(log.weights) == ((table["x"] < 0).mean(),) * 2
    with pytest.raises(InputError, match="1 to accept"):
        read_policies(log, KnownOutcomes.observed(log), None, "x", ())


def test_an_upside_down_score_is_caught(log, table):
    (wrong,) = read_policies(log, KnownOutcomes.observed(log), {"s": -table["x"]}, None, ())
    (right,) = read_policies(log, KnownOutcomes.observed(log), {"s": -table["x"]}, None, "s")
    assert "--higher-is-safer" in check_direction(log, wrong).message
    assert check_direction(log, right) is None


def test_the_default_policy_learns_risk_without_seeing_its_own_outcome(table, log):
    assert (
        np.corrcoef(default_policy(log, KnownOutcomes.observed(log)).risk, table["x"])[0, 1] > 0.9
    )
    noise = pd.DataFrame(np.random.default_rng(78).normal(size=(2_000, 150)), table.index)
    wide = DecisionLog(
        table.join(noise), decision="accepted", outcome="failed", features=list(noise)
    )
    seen = wide.labelled
    assert (
        abs(
            np.corrcoef(
                default_policy(wide, KnownOutcomes.observed(wide)).risk[seen], wide.failed[seen]
            )[0, 1]
        )
        < 0.12
    )


def test_only_scores_that_may_know_more_become_terms(table, log):
    index = table["x"] - 2 * table["w"]
    scores = {"cubed": table["x"] ** 3, "chance": 1 / (1 + np.exp(index)), "z": table["true_z"]}
    widened = with_policies_as_terms(
        log, read_policies(log, KnownOutcomes.observed(log), scores, None, ())
    )
    assert set(widened.encoding.columns) == {"x", "w", "z"}


def test_a_late_score_fails_only_if_it_knows_more(table, log):
    informed = check_late_policy(
        log,
        KnownOutcomes.observed(log),
        Policy("s", (table["x"] + 0.5 * table["true_z"]).to_numpy()),
    )
    assert informed.status == "fail"
    noises = np.random.default_rng(77).normal(size=(30, 2_000))
    alarms = [
        check_late_policy(
            log, KnownOutcomes.observed(log), Policy("s", table["x"].to_numpy() + n)
        ).status
        for n in noises
    ]
    assert alarms.count("fail") <= 2


def test_assumed_correlations_give_an_envelope():
    draws, rho = np.r_[np.arange(1, 100), np.arange(201, 300)], np.repeat([0.0, 0.6], 99)
    assert summarise(draws, 0.9, rho) == pytest.approx((150, 5, 295))
