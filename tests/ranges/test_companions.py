"""A score's figures are its own, and the best of many is held to a higher standard."""

import numpy as np
import pandas as pd
import pytest

import selective_eval as se
from tests.lending.books import CUTOFF, ROLES, book, check_named


def evaluated(table, scores, **options):
    options = {"sampler": {"chains": 1, "draws": 200}, "progress": False} | options
    return se.evaluate(table, **ROLES, **CUTOFF, scores=scores, **options)


def rows_of(result, name):
    tables = result.curve, result.swaps(), result.accuracy(), result.profit(gain=1, loss=3)
    return [t[t["policy"] == name].reset_index(drop=True) for t in tables]


@pytest.fixture(scope="module")
def table():
    table = book()
    jitter = np.random.default_rng(0).normal(0, 0.1, (2, len(table)))
    return table.assign(twin=table["good"] + jitter[0], leak=table["truth"] + jitter[1])


@pytest.mark.parametrize("name", ["good", "a"])
def test_a_scores_rows_are_the_same_beside_any_others(table, name, tmp_path):
    alone = evaluated(table, name)
    together = evaluated(table, ["twin", "noise", name, "leak"], out_of_sample="leak")
    loaded = se.load(together.save(tmp_path / "evaluation.nc"))
    for found in (together, loaded):
        for own, usual in zip(rows_of(found, name), rows_of(alone, name), strict=True):
            pd.testing.assert_frame_equal(own, usual)
        draws = found.posterior["failure_rate"].sel(policy=name)
        assert draws.values == pytest.approx(alone.posterior["failure_rate"].sel(policy=name))


def test_a_leaking_score_spoils_only_itself(table):
    result = evaluated(table, ["good", "leak"], out_of_sample="leak")
    without = evaluated(table, "good")
    assert check_named(result, "leakage").details["failed_for"] == ["leak"]
    assert result.verdicts["good"] == without.verdicts["good"]
    assert result.verdicts["leak"].basis == "checks"
    pd.testing.assert_frame_equal(result.impute(), without.impute())


def test_the_hidden_signal_is_fitted_for_each_score_too():
    table = se.simulate_log(cases=1_500, deciders=15, seed=3)
    rng = np.random.default_rng(3)
    table["informed"] = table["true_failed"] + rng.standard_normal(len(table))
    roles = {"decision": "accepted", "outcome": "failed", "decider": "decider", "features": "x"}
    options = {"methods": "cfbi-probit", "sampler": {"chains": 1, "draws": 100}, "progress": False}
    alone, both = (
        se.evaluate(table, **roles, scores=scores, **options).compare("x")["estimate"]
        for scores in ("x", ["informed", "x"])
    )
    assert both.to_numpy() == pytest.approx(alone.to_numpy())


def test_a_late_rule_that_accepts_no_unknown_case_is_not_biased(table):
    overlay = 1 * ((table["ok"] == 1) & (table["good"] < 1.5))
    result = evaluated(table, "a").with_scores(rules={"overlay": overlay})
    assert check_named(result, "score-information").status == "pass"
    row = result.compare("overlay").set_index("quantity").loc["failure_rate"]
    assert row["lower"] == pytest.approx((overlay * table["truth"]).mean()) == row["upper"]
    looser = evaluated(table, "a").with_scores(rules={"looser": 1 * (table["good"] < 1.5)})
    assert check_named(looser, "score-information").status == "fail"


def narrow_lead():
    """A challenger that leads by about two standard errors, among cases with known outcomes."""
    table = book(4_000)
    declined = 99 * (1 - table["ok"])
    table = table.assign(champion=table["noise"] + declined)
    table["challenger"] = table["noise"] + 0.022 * table["good"] + declined
    return table, {"champion": "champion", "operating_rate": 0.4}


def test_a_narrow_lead_does_not_count_among_many():
    table, options = narrow_lead()
    assert evaluated(table, "challenger", **options).verdicts["challenger"].finding == "better"
    copies = {f"copy {k}": "champion" for k in range(19)} | {"challenger": "challenger"}
    verdict = evaluated(table, copies, **options).verdicts["challenger"]
    assert verdict.finding == "not-established" and "Among 20 comparisons" in verdict.reason


def test_segments_count_among_the_many(tmp_path):
    table, options = narrow_lead()
    parts = pd.concat([table.assign(part=k) for k in range(10)], ignore_index=True)
    options |= {"scores": "challenger", "sampler": {"chains": 1, "draws": 200, "cores": 1}}
    found = se.evaluate_segments(parts, by="part", **ROLES, **CUTOFF, **options, progress=False)
    again = se.load(found["0"].save(tmp_path / "one.nc")).with_settings(words=("yes", "no"))
    assert "Among 10 comparisons" in again.verdicts["challenger"].reason
