"""Losses in money, and figures by period."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import selective_eval as se
from selective_eval.log.periods import read_periods
from tests.loan_books.books import MONEY, TIMED, check_of, evaluated, loans, log_of, whole_book
from tests.questions.worlds import cell


def picks(table):
    return table["score"].rank() <= table["ok"].sum()


def test_known_losses_are_summed_exactly():
    table = loans(1_500, oldest=0)
    money, booked = evaluated(table, **MONEY, gain=50).money(), table[table["ok"] == 1]
    lost, failed = booked["lost"].sum(), booked["bad"] == 1
    expected = {
        "total_loss": lost,
        "loss_rate": lost / booked["amount"].sum(),
        "lost_share": lost / booked.loc[failed, "amount"].sum(),
        "total_profit": 50 * (~failed).sum() - lost,
    }
    for name, value in expected.items():
        row = cell(money, subject="baseline", quantity=name)
        assert (row["lower"], row["upper"]) == pytest.approx((value, value))
        assert row["future_lower"] < value < row["future_upper"]
    totals = money.query("quantity == 'total_loss'").set_index("subject")["estimate"]
    assert totals["policy"] == pytest.approx(lost + totals["swap-in"] - totals["swap-out"])


def test_unknown_losses_are_covered_and_late_failures_lose_less():
    errors = []
    for seed in range(10):
        table = loans(2_000, seed)
        row = cell(
            evaluated(table, **MONEY, **TIMED).money(), subject="policy", quantity="total_loss"
        )
        spread = (row["upper"] - row["lower"]) / 3.29
        errors.append((row["estimate"] - table.loc[picks(table), "true_loss"].sum()) / spread)
    assert abs(np.mean(errors)) < 1 and 0.4 < np.std(errors) < 1.7


def test_with_no_loss_amount_a_failure_loses_everything():
    table = loans(800, oldest=0)
    found = evaluated(table, exposure="amount")
    assert cell(found.money(), subject="swap-in", quantity="lost_share")[
        "estimate"
    ] == pytest.approx(1)
    assert any("whole exposure" in notice for notice in found.log.ledger.notices)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lost": lambda t: t["lost"] * 100}, "'lost' is above the exposure 'amount'.*same units"),
        ({"lost": lambda t: -t["lost"]}, "'lost' is negative"),
        ({"lost": np.nan}, "Fewer than two failures have a loss in 'lost'"),
        ({"amount": lambda t: t["amount"].where(t["ok"] == 1)}, "'amount' is missing.*asked for"),
    ],
)
def test_bad_amounts_are_named(change, message):
    with pytest.raises(se.InputError, match=message):
        log_of(loans(400).assign(**change), **MONEY)


def test_a_stated_loss_cannot_override_a_learnt_one():
    with pytest.raises(se.InputError, match="Leave out `loss`"):
        evaluated(loans(400), **MONEY, gain=1, loss=5)


@pytest.mark.parametrize("question", ["money", "periods", "vintages"])
def test_a_question_names_the_role_that_it_lacks(question):
    with pytest.raises(se.InputError, match=r"The log has no .*`(exposure|period|horizon)`"):
        getattr(evaluated(loans(300, oldest=0)), question)()


def test_each_period_is_measured_as_a_log_of_its_own():
    table, found = loans(2_500, hidden=0.7), whole_book().periods()
    for quarter, part in table.groupby("quarter"):
        truths = found[found["subject"] == str(quarter)].set_index("quantity")["truth"]
        change = (part["truth"] * (picks(part) - part["ok"])).mean()
        assert truths["difference"] == pytest.approx(change, abs=1e-6)
        assert truths["auc"] == pytest.approx(roc_auc_score(part["truth"], part["score"]))


def test_the_stability_index_is_the_textbook_one():
    table = loans(4_000, oldest=0).assign(year=lambda t: 2024 + t.index % 2)
    table["score"] += 0.6 * (table["year"] == 2025)
    before, after = pd.crosstab(
        table["year"], pd.qcut(table["score"], 10), normalize="index"
    ).values
    found = evaluated(table, period="year").periods().groupby("subject")["psi"].first()
    assert list(found) == pytest.approx([0, (after - before) @ np.log(after / before)], abs=0.01)


def test_drift_is_a_change_in_the_rule_and_not_in_the_applicants():
    table = loans(6_000, oldest=0)
    riskier = table.assign(year=2024 + (table["a"] + np.sin(table.index) > 0))
    assert check_of(riskier, "decision-drift", period="year")["status"] == "pass"
    table["year"] = 2024 + table.index % 2
    table.loc[(table["year"] == 2025) & (table["b"] > 0.8), "ok"] = 0
    found = check_of(table, "decision-drift", period="year")
    assert found["status"] == "warn" and "in '2024' than in '2025'" in found["message"]


@pytest.mark.parametrize(
    "labels",
    [
        ["Q4 2023", "Q1 2024", "Q2 2024"],
        ["Dec 2023", "Feb 2024", "Apr 2024"],
        ["Dec-23", "Feb-24", "Apr-24"],
        ["2023-12", "2024-02", "2024-10"],
        ["9", "10", "11"],
    ],
)
def test_periods_run_in_the_order_of_time(labels):
    assert list(read_periods(pd.Series(labels[::-1], name="p"), [], {}).cat.categories) == labels
