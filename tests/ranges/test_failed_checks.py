"""No range rests on an assumption that a check has refuted."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import selective_eval as se
from tests.lending.books import CUTOFF, ROLES, book, check_named, decided, quick

JUDGES = {"decision": "ok", "outcome": "bad", "features": "x", "decider": "judge"}
ENDS = ["lower", "upper", "future_lower", "future_upper"]


def routed(cases=2_000):
    """Odd judges get safer cases, in what is recorded and in what is not."""
    rng = np.random.default_rng(0)
    judge = rng.integers(10, size=cases)
    x, z = rng.standard_normal((2, cases)) - 0.4 * (judge % 2)
    table = pd.DataFrame({"judge": judge, "x": x, "truth": 1 * (rng.random(cases) < expit(x + z))})
    return decided(table, x + z + rng.standard_normal(cases) < judge / 5 - 1)


def statuses(table, **roles):
    return {check["name"]: check for check in se.check(table, **roles)["checks"]}


@pytest.fixture(scope="module")
def unbalanced():
    options = {"scores": "x", "truth": "truth", "sampler": {"chains": 1, "draws": 200}}
    return se.evaluate(routed(), **JUDGES, **options, progress=False)


def test_where_balance_fails_the_range_ignores_who_decided(unbalanced):
    assert check_named(unbalanced, "balance").status == "fail"
    assert not unbalanced.summary()["identified"]
    options = {"scores": "x", "methods": "cfbi-probit", "sampler": {"chains": 1, "draws": 200}}
    anonymous = se.evaluate(routed(), **JUDGES | {"decider": None}, **options, progress=False)
    own = unbalanced.curve.query("method == @unbalanced.headline")
    assert own[ENDS[:2]].to_numpy() == pytest.approx(anonymous.curve[ENDS[:2]].to_numpy(), abs=0.01)
    assert own["true_failure_rate"].between(own["lower"], own["upper"]).all()


def test_whatever_compares_those_deciders_has_no_range(unbalanced, tmp_path):
    compared = unbalanced.curve.query("method in ('cfbi', 'contraction', 'contraction-pooled')")
    assert compared[ENDS[2:]].isna().all(axis=None)
    assert unbalanced.skill()[ENDS].isna().all(axis=None)
    loaded = se.load(unbalanced.write(tmp_path) / "evaluation.nc")
    pd.testing.assert_frame_equal(loaded.answers(), unbalanced.answers())


def test_assignment_can_be_declared_random():
    found = statuses(routed(), **JUDGES, random_assignment=True)
    assert found["balance"]["status"] == "warn" and "declared" in found["balance"]["message"]
    with pytest.raises(se.InputError, match="decider"):
        se.check(routed(), **JUDGES | {"decider": None}, random_assignment=True)


def test_bands_of_a_score_excuse_imbalance_only_where_they_route_the_cases():
    table = routed(6_000).assign(band=lambda t: pd.qcut(t["x"], 8, labels=False))
    assert statuses(table, **JUDGES, strata="band")["balance"]["status"] == "fail"
    table["judge"] = table["band"] * 3 + np.arange(len(table)) % 3
    assert statuses(table, **JUDGES, strata="band")["balance"]["status"] == "pass"


def test_deciders_who_saw_the_same_cases_differ_in_skill():
    rng = np.random.default_rng(1)
    cases = pd.DataFrame({"x": rng.standard_normal(400), "truth": rng.integers(2, size=400)})
    table = pd.concat([cases.assign(judge=k) for k in range(12)], ignore_index=True)
    is_right = rng.random(len(table)) < np.where(table["judge"] % 2, 0.95, 0.3)
    table = decided(table, (table["truth"] == 0) == is_right)
    found = statuses(table, **JUDGES)["leniency-slope"]
    assert found["status"] == "warn" and "differ in skill" in found["message"]
    unlike = table.assign(x=rng.standard_normal(len(table)))
    assert statuses(unlike, **JUDGES)["leniency-slope"]["status"] == "fail"


def test_a_strong_feature_is_told_from_a_copy_of_the_outcome():
    rng = np.random.default_rng(2)
    x, noise, whim = rng.standard_normal((3, 8_000))
    table = pd.DataFrame({"x": x, "truth": 1 * (x + 0.3 * noise > 0)})
    table = decided(table, x + 1.5 * whim < 0.5)
    roles = {"decision": "ok", "outcome": "bad"}
    assert statuses(table, **roles, features="x")["leakage"]["status"] == "warn"
    table["copy"] = table["truth"] + rng.normal(0, 0.1, len(table))
    assert statuses(table, **roles, features="copy")["leakage"]["status"] == "fail"
    declared = statuses(table, **roles, features=["x", "copy"], known_beforehand=["x", "copy"])
    assert declared["leakage"]["status"] == "not-testable"
    with pytest.raises(se.InputError, match="cpy"):
        se.evaluate(table, **roles, features="copy", known_beforehand="cpy")


def test_an_undeclared_cutoff_on_a_number_gets_the_declared_range():
    table = book().assign(points=lambda t: (600 - 40 * t["old"]).round())
    table = decided(table, table["points"] >= 580)
    roles = ROLES | {"features": ["a", "points"], "scores": "good", "progress": False}
    found = se.evaluate(table, **roles)
    declared = se.evaluate(
        table, **roles, old_score="points", old_cutoff=580, higher_is_safer="points"
    )
    assert found.swaps()[ENDS].to_numpy() == pytest.approx(declared.swaps()[ENDS].to_numpy())
    check = check_named(found, "overlap")
    assert check.status == "fail" and "580" in check.message
    assert found.verdicts["good"].finding == "not-established"


def test_judgement_and_a_copy_of_the_decision_are_no_cutoff():
    table = book()
    rng = np.random.default_rng(3)
    table = decided(table, table["old"] + 0.3 * rng.standard_normal(len(table)) < 0.5)
    table["copy"] = table["ok"] + rng.normal(0, 0.05, len(table))
    table["spent"] = np.where(table["ok"], 1 + rng.exponential(90, 3_000), rng.random(3_000))
    for features in (["a", "old"], ["a", "copy"], ["a", "spent"]):
        assert not quick(table, features=features, scores="good").log.roles.has_strategy


def test_a_failed_overlap_withholds_the_models_ranges_everywhere(tmp_path):
    result = quick(book(), scores="good", methods=["kernel", "worst-case"], imputations=2)
    assert check_named(result, "overlap").status == "fail"
    result.write(tmp_path)
    curve = pd.read_csv(tmp_path / "curve.csv").set_index("method")
    assert curve.loc["kernel", ENDS[2:]].isna().all(axis=None)
    assert curve.loc["kernel", "note"].str.contains("overlap failed").all()
    assert curve.loc["worst-case", ENDS].notna().all(axis=None)
    for name in ("answers.csv", "imputed.csv"):
        rows = pd.read_csv(tmp_path / name)
        assert not (rows["lower"] < rows["upper"]).any()
    verdict = json.loads((tmp_path / "summary.json").read_text())["verdicts"][0]
    assert verdict["difference"][1:] == [None, None] and verdict["future_upper"] is None
    assert "ranges are withheld" in (tmp_path / "report.html").read_text()
    assert np.isnan(se.load(tmp_path / "evaluation.nc").verdicts["good"].difference[1])


def test_a_gain_that_predicts_outcomes_enters_the_model_or_has_no_range():
    table = book(6_000, bend=0).assign(price=lambda t: np.exp(t["good"] / 2))
    options = ROLES | CUTOFF | {"scores": "a", "progress": False}
    profit = se.evaluate(table, **options, gain="price", loss=1).profit()
    everyone = profit.query("quantity == 'profit'").iloc[-1]
    truth = np.where(table["truth"], -1, table["price"]).mean()
    assert everyone["lower"] < truth < everyone["upper"]
    late = se.evaluate(table, **options).profit(gain=table["price"], loss=1)
    late = late[late["unlabelled_share"] > 0]
    assert late["future_lower"].isna().all() and late["note"].str.contains("No range").all()
