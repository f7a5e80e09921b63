"""Roles that are each right alone must be right together."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import selective_eval as se
from benchmarks.role_pairs import evaluated, measures
from benchmarks.role_worlds import world
from selective_eval.log.periods import read_periods
from tests.lending.books import CUTOFF, book, decided, quick
from tests.questions.worlds import cell
from tests.report.test_page import read


def pure(*roles, seed=1_000, cases=6_000, change=lambda table: table, **options):
    """A log under a pure cut-off, which samples nothing; and its truth."""
    on = {"cut-off", *roles}
    found = world(on, seed, cases)
    return evaluated(replace(found, table=change(found.table)), on, **options), found.truth


def error(name, result, truth):
    row = cell(pd.DataFrame(measures(result, truth)), measure=name)
    return row["estimate"] - row["truth"]


@pytest.mark.parametrize("roles", [{"exposure": "route"}, {"period": "year"}, {"carried": "route"}])
def test_balance_sees_every_column_known_before_the_decision(roles):
    table = se.simulate_log(cases=2_000, deciders=10, seed=1_000)
    late = table["decider"] > "D05"
    table["route"] = np.exp(late + np.random.default_rng(0).standard_normal(2_000))
    table["year"] = 2020 + (table["route"] > 1.6)
    usual = {"decision": "accepted", "outcome": "failed", "decider": "decider", "features": "x"}
    blind, seeing = (se.check(table, **usual, **own)["checks"][1] for own in ({}, roles))
    assert (blind["status"], seeing["status"]) == ("pass", "fail")
    assert seeing["details"]["offenders"] == list(roles.values())


def test_a_rule_that_is_built_on_todays_decisions_is_no_imbalance():
    table = se.simulate_log(cases=2_000, deciders=10, seed=1_000)
    table["overlay"] = table["accepted"] * (table["x"] < 1)
    roles = {"decision": "accepted", "outcome": "failed", "decider": "decider", "features": "x"}
    assert se.check(table, **roles, carried="overlay")["checks"][1]["status"] == "pass"


def test_a_wanted_event_has_a_time_and_its_absence_has_none():
    found, truth = pure("wanted", "horizon")
    booked = truth.loc[truth["ok"] == 1, "failed"].mean()
    assert found.incumbent["bad_rate"] == pytest.approx(booked, abs=0.012)
    by_horizon = found.summary()["failures_by_age"][-1]["bad_rate"]
    assert by_horizon == pytest.approx(booked, abs=0.015)
    assert f"{1 - by_horizon:.1%}" in read(found)[1]


@pytest.mark.parametrize("roles", [(), ("wanted",)])
@pytest.mark.parametrize("options", [{}, {"proxy_age": None}])
def test_a_young_proxy_has_had_less_time_to_show_an_event(roles, options):
    options = options | {"proxy_selection": (1, 4)}  # The simulator's is in the middle of that.
    runs = (pure("horizon", "proxy", *roles, seed=s, **options) for s in range(1_000, 1_006))
    assert abs(np.mean([error("swap-in", *run) for run in runs])) < 0.025


def test_a_proxys_age_speaks_for_each_case_and_may_be_a_date():
    found, truth = pure("horizon", "proxy")
    chances = found.impute()["failure_probability"][(truth["ok"] == 0) & (truth["bureau"] == 0)]
    young, old = (chances[truth["watched"].between(*ages)].mean() for ages in ((1, 2), (12, 24)))
    assert young > 2 * old
    today = pd.Timestamp("2025-12-15")
    opened = truth["watched"].map(lambda months: today - pd.DateOffset(months=months))
    closed = [
        x + pd.DateOffset(months=n) if n == n else pd.NaT
        for x, n in zip(opened, truth["months"], strict=True)
    ]
    dates = {
        "start": "opened",
        "end": "closed",
        "as_of": "2025-12-15",
        "horizon": "12m",
        "duration": None,
    }
    dated, _ = pure(
        "horizon",
        "proxy",
        change=lambda t: t.assign(opened=opened, closed=closed),
        **dates,
        proxy_age="opened",
    )
    np.testing.assert_allclose(dated.log.cases["(proxy age)"], found.log.cases["(proxy age)"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"proxy_age": None, "proxy_sensitivity": 0.8}, "still open.*`proxy_age`"),
        (lambda t: t.assign(watched=t["watched"].where(t["ok"] == 1)), {}, "'watched' is missing"),
        (lambda t: t.assign(watched=-t["watched"]), {}, "'watched' is negative"),
        (lambda t: t, {"proxy": None}, "`proxy_age` needs `proxy`"),
        (
            lambda t: t.assign(bureau=1 - t["bureau"]),
            {"proxy_sensitivity": 0.8, "proxy_specificity": 0.9},
            "cannot tell",
        ),
    ],
)
def test_a_proxy_that_cannot_be_read_says_why(change, options, message):
    with pytest.raises(se.InputError, match=message):
        pure("horizon", "proxy", cases=1_500, change=change, **options)


def test_a_proxys_accuracy_is_weighted():
    def sampled(table):
        marked = (table["outcome"] == "1") | (table["bureau"] == 1)
        return table.assign(w=np.where(marked, 1, 5))[marked | (table.index % 5 == 0)]

    found, _ = pure("proxy", cases=20_000, change=sampled, weight="w")
    details = next(check.details for check in found.checks if check.name == "proxy")
    assert (details["sensitivity"], details["specificity"]) == pytest.approx((0.8, 0.95), abs=0.03)


def test_where_0_is_the_failure_the_known_outcomes_say_how_a_proxy_runs():
    stated = {"proxy_sensitivity": 0.8, "proxy_specificity": 0.95, "cases": 1_500}
    as_failures, _ = pure("failure-0", "proxy", **stated)
    alike, _ = pure(
        "failure-0", "proxy", change=lambda t: t.assign(bureau=1 - t["bureau"]), **stated
    )
    pd.testing.assert_frame_equal(as_failures.swaps(), alike.swaps())
    assert any("1 is the failure" in notice for notice in as_failures.log.ledger.notices)
    with pytest.raises(se.InputError, match="Code both columns as 1 for a failure"):
        pure(
            "failure-0",
            "proxy",
            change=lambda t: t.assign(bureau=t["bureau"].where(t["ok"] == 0)),
            **stated,
        )


def test_a_pending_override_is_like_the_other_overrides():
    table = book(6_000, bend=0)
    overridden = (table["ok"] == 0) & (table.index % 3 == 0)
    table.loc[overridden & (table.index % 2 == 0), "truth"] = 1
    table, pending = (
        decided(table, (table["ok"] == 1) | overridden),
        overridden & (table.index % 5 == 0),
    )
    alike = {"missing": dict.fromkeys(["pending", "known_first"], "Normal(mu=0, sigma=0.01)")}
    table = table.assign(bad=table["bad"].mask(pending))
    found = quick(table, scores="old", **CUTOFF, priors=alike).impute()
    others = table.loc[overridden & ~pending, "truth"].mean()
    assert found.loc[pending, "failure_probability"].mean() == pytest.approx(others, abs=0.03)


def test_a_knock_out_says_nothing_of_what_a_decider_would_have_seen():
    table = se.simulate_log(cases=3_000, deciders=15, seed=1_000)
    barred = table.index % 4 == 0
    table = table.assign(
        barred=barred * 1, accepted=table["accepted"] * ~barred, failed=table["failed"].mask(barred)
    )
    roles = {
        "decision": "accepted",
        "outcome": "failed",
        "decider": "decider",
        "features": "x",
        "knockout": "barred",
    }
    sure = {"extrapolation": {"knockout": "Normal(mu=0, sigma=0.01)"}}
    found = se.evaluate(
        table,
        **roles,
        scores="score",
        methods="cfbi-probit",
        priors=sure,
        sampler={"chains": 1},
        progress=False,
    )
    chances = found.impute()["failure_probability"]
    assert chances[barred].mean() == pytest.approx(
        table.loc[barred, "true_failed"].mean(), abs=0.05
    )
    assert chances[barred].mean() < chances[~barred & (table["accepted"] == 0)].mean() - 0.15


def test_an_unused_offer_is_no_loan():
    found, truth = pure("not-taken-up")
    began = truth[truth["outcome"].isin(["0", "1"])]
    assert found.summary()["incumbent"]["bad_rate"] == pytest.approx(began["failed"].mean())


def test_new_cases_are_read_as_the_log_was():
    table = book(1_500).assign(chance=lambda t: expit(t["old"] - 2))
    table["grade"] = pd.qcut(table["good"], 3, labels=False).map(dict(enumerate("BAC")))
    found = quick(
        table, **CUTOFF, old_probability="chance", scores="grade", order={"grade": list("BAC")}
    )
    by_grade = found.predict(table)["failure_probability"].groupby(table["grade"]).mean()
    assert list(by_grade.sort_values().index) == list("BAC")
    with pytest.raises(se.InputError, match=r"'chance' is .*between 0 and 1"):
        found.predict(table.assign(chance=100 * table["chance"]))


@pytest.mark.parametrize("rule", [{"old_rule": "ok"}, {"knockout": "blank"}])
def test_a_rule_may_decline_exactly_the_cases_with_a_blank_feature(rule):
    table = book(bend=0).assign(blank=lambda t: 1 * (t["noise"] > 1))
    table = decided(table.assign(b=table["b"].mask(table["blank"] == 1)), table["blank"] == 0)
    found = quick(table, scores="good", **rule).impute()[table["blank"] == 1]
    assert (
        found["lower"].mean() < table.loc[found.index, "truth"].mean() < found["upper"].mean() < 0.8
    )
    with pytest.raises(se.InputError, match=r"recorded after the decision.*`old_rule`"):
        quick(table, scores="good")


@pytest.mark.parametrize(
    "labels",
    [
        "Q3-23 Q4-23 Q1-24", "3Q23 4Q23 1Q24", "23Q4 24Q1 24Q2", "H2-23 H1-24 H2-24",
        "Q4-09 Q1-10 Q2-11", "2022/23 2023/24 2024/25", "2023Q4 2024Q1 2024Q2",
        "11/23 12/23 01/24", "12/2023 1/2024 2/2024", "FY23Q4 FY24Q1 FY24Q2",
        "2023-W52 2024-W01 2024-W02", "March April May", "wave9 wave10 wave11", "-1 0 0.5",
        "Q4-99 Q1-00 Q2-00", "Nov-99 Dec-99 Jan-00", "112023 122023 012024", "202311 202312 202401",
    ],
)  # fmt: skip
def test_period_labels_go_in_time_order(labels):
    ordered = labels.split()
    assert list(read_periods(pd.Series(ordered[::-1], name="p"), [], {}).cat.categories) == ordered


@pytest.mark.parametrize(
    "labels", ["before during after", "Nov Dec Jan", "03/11 11/03 05/05", "Q4-23 Jan-24 Feb-24"]
)
def test_the_user_is_asked_for_an_order_that_is_not_clear(labels):
    table = book(600).assign(when=labels.split() * 200)
    with pytest.raises(se.InputError, match="order in time"):
        quick(table, period="when")
    found = quick(table, period="when", order={"when": labels.split()})
    assert list(found.periods()["subject"].unique()) == labels.split()
