"""Champions, rules at their own volume, knock-outs, referrals, cut-offs, and the first page."""

import json

import numpy as np
import pandas as pd
import pytest

import selective_eval as se
from tests.lending.books import CUTOFF, book, decided, lender, quick
from tests.questions.worlds import cell
from tests.report.test_page import read, verdict_in

FLAGS = ("--decision", "ok", "--outcome", "bad", "--features", "a,b")
SPEC = """
[roles]
decision = "ok"
outcome = "bad"
features = ["a", "b"]
old_score = "points"
old_cutoff = 580
knockout = "barred"
unscored = "refer"
cluster = "person"

[evaluate]
scores = ["good"]
higher_is_safer = ["points"]
champion = "points"
out_of_sample = ["good"]
methods = ["kernel"]
words = ["booked", "turned down", "arrears rate"]
"""


def test_the_champions_verdict_leads_and_the_deciders_one_remains():
    found = quick(book(), scores=["noise", "good"], champion="old", **CUTOFF, operating_rate=0.6)
    assert found.policies == ("noise", "good", "old")
    baselines = {name: verdict.baseline for name, verdict in found.verdicts.items()}
    assert baselines == {"noise": "old", "good": "old", "old": "(deciders)"}
    assert {one.baseline for one in found.verdicts_against_deciders.values()} == {"(deciders)"}
    row = cell(found.compare("good", "old"), quantity="difference")
    assert row["acceptance_rate"] == 0.6
    assert found.verdicts["good"].difference[0] == pytest.approx(row["estimate"])
    whole = read(found)[1]
    assert "“good” may beat the champion, “old”" in verdict_in(whole)[:100]
    assert "3. Is it better than the champion?" in whole
    assert quick(book(600), champion="old", methods="worst-case").policies == ("logistic", "old")


def test_a_rule_is_judged_at_its_own_volume():
    table = book().assign(strict=lambda t: t["ok"] * (t["good"] < -1))
    table["pruned"] = table["ok"] * ~((table["truth"] == 1) & (table["noise"] > 0))
    found = quick(table, rules=["strict", "pruned"], out_of_sample="pruned", rates=[0.5], **CUTOFF)
    own, failures = table["strict"].mean(), (table["strict"] * table["truth"]).mean()
    row = cell(found.compare("strict"), quantity="failure_rate")
    assert (row["acceptance_rate"], row["estimate"]) == pytest.approx((own, failures))
    assert cell(found.swaps("strict", rate=0.9), subject="swap-in")["cases"] == 0
    curve = found.curve.query("policy == 'strict'")
    assert curve["acceptance_rate"].tolist() == pytest.approx([0.5, own])
    assert curve["failure_rate"].tolist() == pytest.approx([np.nan, failures], nan_ok=True)
    # Fewer failures alone are no win: anyone can have those by accepting fewer.
    assert found.verdicts["strict"].finding == "not-established"
    assert found.verdicts["pruned"].difference[0] < 0


def test_a_rule_that_accepts_more_wins_by_a_lower_bad_rate():
    table = book().assign(wide=lambda t: (t["good"] < 1.2) * 1)
    assert table["wide"].mean() > table["ok"].mean()
    assert (
        quick(table, rules="wide", **CUTOFF).verdicts["wide"].finding == "better-under-assumption"
    )


@pytest.mark.parametrize("unscored", ["refuse", "refer"])
def test_knocked_out_and_unscored_cases(unscored):
    table = book(1_000).assign(k=lambda t: t["noise"] > 1)
    table["s"] = table["good"].where((table["noise"] > -1) & (table["noise"] < 1.5))
    with pytest.raises(se.InputError, match="`unscored`"):
        quick(table, scores="s", knockout="k")
    found = quick(
        table, scores="s", knockout="k", unscored=unscored, rates=[0.5, 0.95], gain=9, loss=1
    )
    taken = table["s"].isna() & ~table["k"] & (table["ok"] == 1) & (unscored == "refer")
    free = table["s"].where(~table["k"])
    picks = taken | (free.rank() <= 500 - taken.sum())
    truths = found.curve["true_failure_rate"].tolist()
    assert truths == pytest.approx([(picks * table["truth"]).mean(), np.nan], nan_ok=True)
    rates = found.profit()["acceptance_rate"]
    assert (rates.min(), rates.max()) == pytest.approx(
        (taken.mean(), (taken | free.notna()).mean())
    )
    assert found.calibration()["cases"].sum() == pytest.approx(table["s"].count())
    assert len(found.log) == 1_000 and "nan" not in read(found)[1].split()


def test_today_is_kept_where_no_cutoff_beats_it():
    table = book()
    table = decided(table, table["good"] + table["a"] < 1)
    found = quick(table, features=["a", "b", "good"], scores="noise", gain=1, loss=4)
    rows = found.cutoffs().query("quantity == 'extra_profit'")
    assert rows["keeps_today"].all() and (rows["estimate"] == 0).all()
    assert "no cut-off of “noise” is shown to earn more than today" in read(found)[1]


def test_a_cutoff_for_a_target_bad_rate():
    curve = lender().profit().query("quantity == 'bad_rate'")
    rows = lender().cutoffs().query("quantity == 'bad_rate'").set_index("subject")
    for name, column in (("target", "estimate"), ("target-assured", "future_upper")):
        assert rows.loc[name, column] <= 0.05
        looser = curve["acceptance_rate"] > rows.loc[name, "acceptance_rate"]
        assert (curve.loc[looser, column] > 0.05).all()
    no_amounts = quick(book(600), scores="good", **CUTOFF).cutoffs(target_bad_rate=0.1)
    assert no_amounts["subject"].tolist() == ["target", "target-assured", "today"]


def test_the_first_page_has_what_a_committee_needs():
    first, whole = read(lender())
    today, swap = lender().incumbent, cell(lender().swaps(), subject="swap-out")
    assert f"Today Recommended Approved {today['acceptance_rate']:.1%}" in first
    assert f"Bad rate {today['bad_rate']:.1%}" in first
    assert f"Newly declined {swap['cases']:,.0f} {swap['estimate']:.1%}" in verdict_in(whole)
    own = lender().recommend().strategies.iloc[0]
    assert f"{own['swap_ins']:,.0f} are newly approved" in first
    assert f"It pays if fewer than {own['break_even']:.1%} of the newly approved fail" in first
    assert "Recommendation: Adopt" in first and "The assumption." in first
    band = lender().calibration().iloc[0]
    assert band["highest_score"] == lender().log.cases["new_points"].max()
    assert f"{band['lowest_score']:g} to {band['highest_score']:g}" in whole
    assert "low-side overrides" in whole and "Raising the cut-off" in whole
    assert "Cases (weighted)" in read(quick(book(600).assign(w=2), scores="good", weight="w"))[1]


def test_the_first_page_gives_a_cutoff_that_wins_where_todays_volume_shows_nothing():
    found = quick(book(), scores="old", **CUTOFF, gain=1, loss=8)
    assert found.verdicts["old"].finding == "not-established"
    first = read(found)[0]
    assert "Recommendation: Adopt an overlay" in first and "Not established" not in first
    first = read(quick(book(), scores="old", **CUTOFF, gain=1, loss=2.5))[0]  # near today's
    assert "Recommendation: Keep today's strategy" in first


def test_flags_and_a_spec_agree_and_the_report_can_be_asked_again(run_cli, tmp_path):
    table = book(1_000).assign(points=lambda t: 600 - 40 * t["old"], person=np.arange(1_000) // 2)
    table = table.assign(
        barred=np.where(table["noise"] > 2, "yes", ""),
        good=table["good"].where(table["noise"] > -2),
    )
    log, spec, out = tmp_path / "log.csv", tmp_path / "spec.toml", tmp_path / "out"
    table.to_csv(log, index=False)
    spec.write_text(SPEC)
    strategy = ("--old-score", "points", "--old-cutoff", 580, "--higher-is-safer", "points")
    others = (
        "--knockout",
        "barred",
        "--unscored",
        "refer",
        "--cluster",
        "person",
        "--score",
        "good",
    )
    asked = ("--champion", "points", "--out-of-sample", "good", "--method", "kernel", "--out", out)
    words = ("--words", "booked,turned down,arrears rate")
    assert run_cli("check", log, *FLAGS, *strategy, *others, "--strict").status == 0
    assert run_cli("evaluate", log, *FLAGS, *strategy, *others, *asked, *words).status == 0
    summary = json.loads((out / "summary.json").read_text())
    assert summary["verdicts"] == se.evaluate_spec(spec, log, progress=False).summary()["verdicts"]
    assert se.load(out / "evaluation.nc").summary() == summary
    assert "Newly turned down" in (out / "report.html").read_text("utf-8")

    saved, again = out / "evaluation.nc", ("--gain", 1, "--loss", 5, "--operating-rate", 0.4)
    before = saved.read_bytes()
    assert run_cli("report", saved, "--out", out, *again).status == 0
    answers = pd.read_csv(out / "answers.csv")
    assert set(answers.query("question == 'swaps'")["acceptance_rate"]) == {0.4}
    assert "recommended" in set(answers["subject"]) and saved.read_bytes() == before
    refused = run_cli("report", saved, "--out", out, "--gain", "margin", "--loss", 1)
    assert refused.status == 2 and "does not hold the column 'margin'" in refused.stderr
    with pytest.raises(se.InputError, match="needs no refit 'rho'"):
        se.load(saved).with_settings(rho=0)
