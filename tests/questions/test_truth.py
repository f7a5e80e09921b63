"""The fitted answers against the simulator's truth, which is worked out here from scratch."""

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics

from tests.questions.worlds import RHO, cell, judged, probit_table, undecided

TABLE = probit_table()
FAILED, ACCEPTED = TABLE["truth"] == 1, TABLE["accepted"] == 1
PICKED = TABLE["score"].rank() <= ACCEPTED.sum()


def assert_near(row, truth):
    """Within one interval's width of the mean, which is 3.3 standard deviations."""
    assert row["truth"] == pytest.approx(truth, abs=1e-3)
    assert abs(row["estimate"] - truth) <= row["upper"] - row["lower"] + 1e-9


def test_against_the_deciders():
    rows = judged().compare("score")
    assert_near(
        cell(rows, quantity="difference"), (FAILED & PICKED).mean() - (FAILED & ACCEPTED).mean()
    )
    in_order = FAILED[TABLE["score"].sort_values().index]
    affordable = (in_order.cumsum() <= (FAILED & ACCEPTED).sum()).mean()
    assert_near(cell(rows, quantity="extra_acceptance"), affordable - ACCEPTED.mean())
    assert cell(rows, quantity="difference")["upper"] < 0


def test_one_policy_against_another():
    own, other = TABLE["score"].rank(pct=True) <= 0.3, TABLE["size"].rank(pct=True) <= 0.3
    row = cell(judged().compare("score", "points", rate=0.3), quantity="difference")
    assert_near(row, (FAILED & own).mean() - (FAILED & other).mean())


def test_swap_sets():
    rows = judged().swaps("score")
    assert_near(cell(rows, subject="swap-in"), FAILED[PICKED & ~ACCEPTED].mean())
    assert_near(cell(rows, subject="swap-out"), FAILED[~PICKED & ACCEPTED].mean())
    assert cell(rows, subject="swap-in")["cases"] == pytest.approx((PICKED & ~ACCEPTED).sum())


def test_the_best_cutoff_earns_nearly_the_most_possible():
    row = cell(judged().cutoffs("score"), subject="best", quantity="profit")
    earned = np.where(FAILED, -TABLE["cost"], 1) / len(TABLE)
    profit = earned[TABLE["score"] <= row["threshold"]].sum()
    assert_near(row, profit)
    assert profit > 0.9 * earned[np.argsort(TABLE["score"].to_numpy())].cumsum().max()


def test_accuracy_and_calibration():
    rows, score = judged().accuracy("score"), TABLE["score"]
    auc = metrics.roc_auc_score(FAILED, score)
    assert_near(cell(rows, quantity="auc"), auc)
    assert_near(cell(rows, quantity="gini"), 2 * auc - 1)
    assert_near(cell(rows, quantity="ks"), ks_2samp(score[FAILED], score[~FAILED]).statistic)
    assert_near(cell(rows, quantity="brier"), metrics.brier_score_loss(FAILED, score))
    bands, true = judged().calibration("score"), FAILED.groupby((score.rank() - 1) // 300).mean()
    for (_, row), truth in zip(bands.iterrows(), true, strict=True):
        assert_near(row, truth)
    errors = bands[["estimate", "accepted_only"]].sub(bands["truth"], axis=0).abs().mean()
    assert errors["estimate"] < errors["accepted_only"] / 2


@pytest.mark.parametrize(("policy", "accepts"), [("score", PICKED), ("(deciders)", ACCEPTED)])
def test_fairness(policy, accepts):
    rows, groups = judged().fairness("score"), TABLE["group"]
    true = {
        "failure_rate": (FAILED & accepts).groupby(groups).mean(),
        "bad_rate": FAILED[accepts].groupby(groups).mean(),
        "good_refused": (~accepts[~FAILED]).groupby(groups).mean(),
        "bad_accepted": accepts[FAILED].groupby(groups).mean(),
    }
    for name, rates in true.items():
        assert_near(cell(rows, policy=policy, subject="b", quantity=name), rates["b"])
        gap = cell(rows, policy=policy, subject="b", quantity=f"{name}_gap")
        assert_near(gap, rates["b"] - rates["a"])


def test_caseloads():
    rows = judged().caseloads("score")
    for judge, own in TABLE.groupby("judge"):
        picked = own["score"].rank() <= own["accepted"].sum()
        row = cell(rows, subject=judge, quantity="failure_rate")
        assert_near(row, (own["truth"] * picked).mean())


def test_trial_size():
    row = cell(judged().trial_size("score", width=0.02), quantity="trial_cases")
    pool = FAILED[PICKED & ~ACCEPTED]
    unlimited = (2 * 1.644854 * len(pool) / len(TABLE) / 0.02) ** 2 * pool.var()
    assert_near(row, np.ceil(unlimited / (1 + unlimited / len(pool))))


def test_imputations_keep_known_outcomes_and_fill_the_rest_at_the_true_rate():
    cases = judged().impute(40)
    drawn = cases.filter(like="failed_")
    assert cases["case"].astype(str).to_dict() == TABLE["case"].to_dict()
    assert drawn[ACCEPTED].eq(TABLE["truth"][ACCEPTED], axis=0).all(axis=None)
    rates = drawn[~ACCEPTED].mean()
    assert abs(rates.mean() - FAILED[~ACCEPTED].mean()) < 3.3 * rates.std()
    refused = cases[~ACCEPTED]
    assert refused["failure_probability"].between(refused["lower"], refused["upper"]).mean() > 0.99
    briers = [
        metrics.brier_score_loss(FAILED[~ACCEPTED], chances["failure_probability"][~ACCEPTED])
        for chances in (cases, judged().impute(1, method="kernel"))
    ]
    assert briers[0] < briers[1]


def test_the_sweep_finds_the_truth_at_the_true_correlation_and_misses_it_at_zero():
    rows, truth = judged().swaps("score", sweep=True), FAILED[~PICKED & ~ACCEPTED].mean()
    assert_near(cell(rows, subject="neither", rho=RHO), truth)
    assert cell(rows, subject="neither", rho=0)["upper"] < truth


def test_with_no_decider_an_answer_is_the_envelope_of_the_sweep():
    overall = cell(undecided().swaps(), subject="swap-in")
    swept = undecided().swaps(sweep=True).query("subject == 'swap-in'")
    assert swept["estimate"].is_monotonic_increasing
    assert (overall["lower"], overall["upper"]) == (swept["lower"].min(), swept["upper"].max())
    assert overall["estimate"] == pytest.approx(swept["estimate"].mean())
    chances = [undecided().impute(1, rho=rho)["failure_probability"].mean() for rho in (0, 0.6)]
    assert chances[0] < undecided().impute(1)["failure_probability"].mean() < chances[1]
