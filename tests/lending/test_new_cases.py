"""Intervals for new cases, against plain twins and against repeated sampling."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import selective_eval as se
from selective_eval.log.clusters import clusters, design_effect, outcome_correlation
from selective_eval.log.known import KnownOutcomes
from selective_eval.policy.policies import Policy
from selective_eval.questions.accuracy import discrimination
from selective_eval.questions.comparison import contest
from selective_eval.questions.pairing import Pairing
from selective_eval.questions.population import Population, Resampler
from selective_eval.questions.question import measure_on_new_cases
from tests.lending.books import ROLES, book, check_named, decided, lender, quick
from tests.questions.worlds import cell


def lenient(cases, seed=0):
    """Nearly every outcome is known, so nearly all the uncertainty is about new cases."""
    table = book(cases, seed).assign(g=lambda t: np.where(t["noise"] > 0, "p", "q"))
    return decided(table, np.arange(cases) % 50 > 0)


def width(row, kind="future_"):
    return row[kind + "upper"] - row[kind + "lower"]


@given(st.integers(0, 10_000))
def test_reweighted_cases_give_what_a_log_with_those_weights_gives(seed):
    rng = np.random.default_rng(seed)
    table = book(150, seed).assign(w=rng.exponential(size=150))
    policy, y = Policy("p", table["good"].round(1).to_numpy()), table["truth"].to_numpy()
    plain, weighted = (se.DecisionLog(table, **ROLES, weight=w) for w in (None, "w"))
    cases = Population.of(weighted, y)
    for make in (
        lambda log: contest(Pairing.of(log, policy, None)),
        lambda log: discrimination(log, KnownOutcomes.observed(log), policy),
    ):
        found, expected = (make(log).measure(cases) for log in (plain, weighted))
        for name in found.keys() - {"unseen", "brier"}:
            # A threshold is interpolated between steps of half a percent.
            assert found[name] == pytest.approx(expected[name], abs=2e-3)


def test_the_spread_of_a_difference_is_that_between_logs():
    differences, spreads = [], []
    for seed in range(150):
        table = book(600, seed)
        log, y = se.DecisionLog(table, **ROLES), table["truth"].to_numpy(float)
        question = contest(Pairing.of(log, Policy("p", table["good"].to_numpy()), None))
        differences.append(question.measure(Population.of(log, y))["difference"].item())
        if seed < 10:
            spreads.append(measure_on_new_cases(question, log, y, seed)["difference"].std())
    assert np.mean(spreads) == pytest.approx(np.std(differences), rel=0.15)


def test_a_gap_in_acceptance_has_the_binomial_interval():
    table = book(2_000).assign(g=lambda t: np.where(t["noise"] > 0.3, "p", "q"))
    rows = quick(table, scores="good", groups="g").fairness()
    row = cell(rows, policy="(deciders)", subject="p", quantity="accepted_gap")
    error = np.sqrt((table.groupby("g")["ok"].sem() ** 2).sum())
    assert width(row, "") == 0
    assert width(row) == pytest.approx(2 * 1.645 * error, rel=0.15)


def test_two_equally_good_scores_are_not_told_apart():
    findings = []
    for seed in range(6):
        table = lenient(1_500, seed)
        noises = np.random.default_rng(seed).standard_normal((2, 1_500))
        table = table.assign(one=table["good"] + noises[0], two=table["good"] + noises[1])
        options = {"scores": ["one", "two"], "champion": "one", "operating_rate": 0.5}
        findings.append(quick(table, **options, methods=["kernel"]).verdicts["two"].finding)
    assert findings.count("not-established") >= 4


def test_repeating_people_adds_no_evidence_once_they_are_named():
    once = lenient(500).rename_axis("person").reset_index()
    repeated = pd.concat([once] * 4, ignore_index=True)
    runs = (
        quick(once, scores="good"),
        quick(repeated, scores="good", cluster="person"),
        quick(repeated, scores="good"),
    )
    single, named, unnamed = (width(cell(run.accuracy(), quantity="auc")) for run in runs)
    assert named == pytest.approx(single, rel=0.2)
    assert unnamed == pytest.approx(single / 2, rel=0.2)
    log = runs[1].log
    assert (design_effect(log), outcome_correlation(log)) == pytest.approx((4, 1))
    assert (pd.Series(clusters(log)).groupby(repeated["person"]).nunique() == 1).all()


def test_a_handful_of_clusters_withholds_the_verdict():
    found = quick(lenient(500), scores="good", cluster="g")
    assert check_named(found, "few-clusters").status == "fail"
    assert found.verdicts["good"].basis == "checks"


def test_sampled_rows_vary_as_a_poisson_sample_does_and_the_lightest_do_not():
    table = book(2_000).assign(w=lambda t: np.where(t["truth"] == 1, 1, 4))
    log, y = se.DecisionLog(table, **ROLES, weight="w"), table["truth"].to_numpy(float)
    cases = Resampler(log, 0).unsampled_rows(Population.of(log, np.tile(y[:, None], 1_000)))
    w, rate = log.weights, np.average(y, weights=log.weights)
    expected = np.sqrt(w * (w - 1) @ (y - rate) ** 2) / w.sum()
    assert cases.failing.sum(axis=0).std() == pytest.approx(expected, rel=0.1)
    known = cell(quick(table, scores="good", weight="w").swaps(), subject="swap-out")
    assert 0 < width(known, "") < width(known)


def test_every_table_has_both_intervals_and_the_one_for_new_cases_is_wider():
    for table in (lender().answers(), lender().curve, lender().sensitivity, lender().cutoffs()):
        rows = table.dropna(subset="lower")
        assert (rows["future_lower"] <= rows["lower"] + 1e-9).all()
        assert (rows["future_upper"] >= rows["upper"] - 1e-9).all()
        assert width(rows).sum() > width(rows, "").sum()


def test_a_lead_of_one_case_is_not_better():
    table = book(400)
    swapped = table["ok"].copy()
    swapped[table.index[table["bad"] == 1][0]] = 0
    found = quick(table.assign(r=swapped), rules="r", methods="worst-case")
    assert found.verdicts["r"].finding == "not-established"
