"""Each metric against a slow, plain twin, on logs with weights, ties, pending and trial rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from selective_eval import DecisionLog
from selective_eval.log.known import KnownOutcomes
from selective_eval.policy.policies import Policy
from selective_eval.questions.accuracy import calibration, discrimination
from selective_eval.questions.comparison import comparison, swap_sets
from selective_eval.questions.cutoffs import choose_cutoffs
from selective_eval.questions.pairing import Pairing
from selective_eval.questions.people import group_rates, own_caseloads, pooled_leniency
from selective_eval.questions.population import Population
from selective_eval.questions.profit import Stakes, profit_curve
from selective_eval.questions.trial import trial_sizes

seeds, rates = st.integers(0, 10_000), st.floats(0.05, 0.95)


def world(seed, cases=60):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "risk": rng.random(cases).round(rng.choice([0, 1, 8])),
            "w": rng.choice([0.5, 1, 4], cases),
            "who": rng.choice(list("pqr"), cases),
            "g": rng.choice(["a", "b", None], cases),
            "d": np.r_[1, 1, 1, 0, 0, rng.random(cases - 5) < 0.6],
            "y": np.r_[0, 1, 1, 1, 0, rng.random(cases - 5) < 0.4].astype(float),
            "trial": np.arange(cases) == 3,
        }
    )
    table["seen"] = table["y"].where(
        (table["d"] | table["trial"]).astype(bool) & (table.index != 2)
    )
    roles = {"decider": "who", "weight": "w", "groups": ["g"], "trial": "trial"}
    log = DecisionLog(table, decision="d", outcome="seen", **roles)
    return table, log, Policy("p", table["risk"].to_numpy())


def measured(question, table):
    cases = Population(table[["y"]].to_numpy(), table[["w"]].to_numpy() / table["w"].sum())
    return {name: v[:, 0] for name, v in question.measure(cases).items()}


def taken(table, rate):
    """Fill the places one value of the score at a time."""
    risk, weights = table["risk"].to_numpy(), table["w"].to_numpy()
    left, shares = rate * weights.sum(), np.zeros(len(table))
    for tie in (risk == value for value in sorted(set(risk))):
        shares[tie] = min(1, max(0, left / weights[tie].sum()))
        left -= weights[tie].sum()
    return pd.Series(shares, table.index)


def mean(table, values):
    return np.average(values, weights=table["w"])


@given(seeds)
def test_the_comparison_is_paired_and_the_changed_volume_restores_the_count(seed):
    table, log, policy = world(seed)
    rate, y = mean(table, table["d"]), table["y"]
    found, theirs = (
        measured(comparison(Pairing.of(log, policy, None)), table),
        mean(table, table["d"] * y),
    )
    assert found["difference"] == pytest.approx(mean(table, taken(table, rate) * y) - theirs)
    wider, narrower = rate + found["extra_acceptance"][0], rate - found["saved_acceptance"][0]
    assert mean(table, taken(table, wider) * y) == pytest.approx(theirs, abs=1e-3)
    assert mean(table, taken(table, narrower) * (1 - y)) == pytest.approx(rate - theirs, abs=1e-3)


@given(seeds, rates)
def test_a_policy_never_differs_from_its_own_ranking(seed, rate):
    table, log, policy = world(seed)
    twin = Policy("twin", 3 * policy.risk - 7)
    found = measured(comparison(Pairing.of(log, policy, twin, rate)), table)
    for name in ("difference", "extra_acceptance", "saved_acceptance"):
        assert found[name] == pytest.approx(0, abs=1e-7)
    swapped = swap_sets(log, policy, twin, rate)
    assert list(swapped.subjects["share"][1:3]) == [0, 0]
    assert np.isnan(measured(swapped, table)["bad_rate"][1:3]).all()


@given(seeds, rates)
def test_swap_sets(seed, rate):
    table, log, policy = world(seed)
    m, d, question = taken(table, rate), table["d"], swap_sets(log, policy, None, rate)
    for place, member in enumerate([m * d, m * (1 - d), (1 - m) * d, (1 - m) * (1 - d)]):
        assert question.subjects["cases"][place] == pytest.approx(member @ table["w"], abs=1e-6)
        if member.sum() > 1e-6:
            expected = np.average(table["y"], weights=member * table["w"])
            assert measured(question, table)["bad_rate"][place] == pytest.approx(expected, abs=1e-6)


@given(seeds, st.booleans())
def test_each_threshold_earns_the_profit_stated(seed, higher_is_safer):
    table, log, policy = world(seed, cases=150)
    policy = Policy("p", policy.risk, "safety-score" if higher_is_safer else "score")
    gain, loss = np.random.default_rng(seed).uniform(0.5, 3, (2, len(table)))
    question, earned = (
        profit_curve(log, policy, Stakes(gain, loss)),
        np.where(table["y"], -loss, gain),
    )
    limits = question.subjects["threshold"].to_numpy()[:-1, None]
    accepts = -policy.risk >= limits if higher_is_safer else policy.risk <= limits
    profits, found = [mean(table, row * earned) for row in accepts], measured(question, table)
    assert list(question.subjects["acceptance_rate"])[:-1] == pytest.approx(
        [mean(table, a) for a in accepts]
    )
    theirs = mean(table, table["d"] * earned)
    profits.append(theirs)
    assert found["profit"] == pytest.approx(profits, abs=1e-9)
    assert found["extra_profit"] == pytest.approx(np.array(profits) - theirs, abs=1e-9)


@pytest.mark.parametrize(
    ("today", "lower", "trusted", "expected"),
    [
        (5, 1, True, (2, 1, 1)),
        (5, -1, True, (2, 1, 3)),
        (5, 1, False, (2, 1, 3)),
        (13, -1, True, (3, 3, 3)),
    ],
)
def test_least_regret_is_not_the_best_on_average_and_today_competes(
    today, lower, trusted, expected
):
    scenarios = np.array([[0, 0, 0], [10, 10, 10], [12, 12, 7], [today] * 3], dtype=float)
    profit = pd.DataFrame({"quantity": "profit", "estimate": scenarios.mean(axis=1)})
    extra = pd.DataFrame({"quantity": "extra_profit", "future_lower": [-9, lower, lower, 0]})
    chosen = choose_cutoffs(pd.concat([profit, extra]), scenarios, np.full(4, trusted), True)
    assert chosen == dict(zip(("best", "least-regret", "recommended"), expected, strict=True))


@given(seeds)
def test_discrimination_agrees_with_scikit_learn(seed):
    table, log, policy = world(seed)
    question, seen = (
        discrimination(log, KnownOutcomes.observed(log), policy),
        table[(table["d"] == 1) & table["seen"].notna()],
    )
    for found, rows in ((measured(question, table), table), (question.accepted_only, seen)):
        pair, weights = (rows["y"], rows["risk"]), {"sample_weight": rows["w"]}
        false, true, _ = metrics.roc_curve(*pair, **weights)
        auc, brier = (
            metrics.roc_auc_score(*pair, **weights),
            metrics.brier_score_loss(*pair, **weights),
        )
        expected = {"auc": auc, "gini": 2 * auc - 1, "ks": abs(true - false).max(), "brier": brier}
        assert {name: value.item() for name, value in found.items()} == pytest.approx(expected)


def test_a_score_on_another_scale_has_no_brier_score():
    table, log, policy = world(0)
    assert np.isnan(
        measured(
            discrimination(log, KnownOutcomes.observed(log), Policy("p", 600 + policy.risk)), table
        )["brier"]
    )
    chance_of_success = Policy("p", -(1 - policy.risk), "safety-score")
    briers = [
        measured(discrimination(log, KnownOutcomes.observed(log), p), table)["brier"]
        for p in (policy, chance_of_success)
    ]
    assert briers[0] == pytest.approx(briers[1])


@given(seeds)
def test_calibration_bands_follow_the_score(seed):
    table, log, policy = world(seed)
    question = calibration(log, KnownOutcomes.observed(log), policy)
    shares = question.subjects["share"].to_numpy()
    for place, (share, end) in enumerate(zip(shares, shares.cumsum(), strict=True)):
        weights = table["w"] * (taken(table, end) - taken(table, end - share))
        expected = np.average(table[["y", "risk"]], weights=weights, axis=0)
        found = measured(question, table)["bad_rate"][place], question.subjects["predicted"][place]
        assert found == pytest.approx(tuple(expected), abs=1e-9)


@given(seeds, rates, st.booleans())
def test_rates_by_group(seed, rate, of_deciders):
    table, log, policy = world(seed, cases=120)
    question = group_rates(log, None if of_deciders else policy, rate, log.cases["g"])
    found, names = measured(question, table), list(question.subjects["subject"])
    table = table.assign(m=table["d"] if of_deciders else taken(table, rate)).fillna(
        {"g": "(not recorded)"}
    )
    largest = names.index(question.subjects["reference"][0])
    assert question.subjects["cases"][largest] == table.groupby("g")["w"].sum().max()
    for name, rows in table.groupby("g"):
        good, bad = rows[rows["y"] == 0], rows[rows["y"] == 1]
        expected = {
            "accepted": mean(rows, rows["m"]),
            "failure_rate": mean(rows, rows["m"] * rows["y"]),
            "good_refused": mean(good, 1 - good["m"]),
            "bad_accepted": mean(bad, bad["m"]),
        }
        for quantity, value in expected.items():
            assert found[quantity][names.index(name)] == pytest.approx(value, abs=1e-6)
            gap = value - found[quantity][largest]
            assert found[f"{quantity}_gap"][names.index(name)] == pytest.approx(gap, abs=1e-6)


@given(seeds)
def test_each_decider_meets_the_policy_on_the_same_caseload(seed):
    table, log, policy = world(seed)
    found = measured(own_caseloads(log, policy, 0.9), table)
    for place, (_, rows) in enumerate(table.groupby("who")):
        own = mean(rows, taken(rows, mean(rows, rows["d"])) * rows["y"])
        assert found["failure_rate"][place] == pytest.approx(own, abs=1e-9)
        assert found["difference"][place] == pytest.approx(
            own - mean(rows, rows["d"] * rows["y"]), abs=1e-9
        )


def test_pooled_leniency_beats_raw_rates_and_covers_the_truth():
    rng = np.random.default_rng(0)
    true, who = rng.uniform(0.3, 0.7, 600), np.repeat(np.arange(600), 12)
    accepted = rng.random(len(who)) < true[who]
    table = pd.DataFrame({"who": [f"J{k:03d}" for k in who], "d": accepted, "y": who % 2})
    pooled = pooled_leniency(DecisionLog(table, decision="d", outcome="y", decider="who"), 0.9)
    raw = accepted.reshape(600, 12).mean(axis=1)
    assert np.mean((pooled["leniency"] - true) ** 2) < 0.6 * np.mean((raw - true) ** 2)
    covered = (pooled["leniency_lower"] < true) & (true < pooled["leniency_upper"])
    assert 0.84 < covered.mean() < 0.97


@pytest.mark.parametrize("width", [0.01, 0.03])
def test_simulated_trials_of_the_stated_size_have_the_stated_width(width):
    table, log, policy = world(1, cases=5_000)
    question = trial_sizes(log, policy, [width], 0.9)
    size = int(measured(question, table)["trial_cases"][0])
    exposure = taken(table, mean(table, table["d"])) * table["w"] / table["w"].sum()
    pool = (table["d"] == 0) & ~table["trial"] & (exposure > 1e-12)
    exposure, y, rng = (
        exposure[pool].to_numpy(),
        table["y"][pool].to_numpy(),
        np.random.default_rng(0),
    )
    trials = (rng.choice(len(y), size, replace=False) for _ in range(2_000))
    estimates = [exposure.sum() * np.average(y[rows], weights=exposure[rows]) for rows in trials]
    assert 30 < size < len(y)
    assert np.ptp(np.quantile(estimates, [0.05, 0.95])) == pytest.approx(width, rel=0.08)
