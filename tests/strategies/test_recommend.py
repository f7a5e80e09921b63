"""Recommendations on logs whose truth is known, as users ask for them."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import selective_eval as se
from selective_eval.evaluate.recommending import adviser_of
from selective_eval.evaluate.result import assessment_of
from selective_eval.simulate.lender import LENDER_OPTIONS, simulate_lender
from selective_eval.strategies.scoring import CHOSEN, held_out

QUICK = {"methods": "extrapolation", "sampler": {"chains": 2, "draws": 200}, "progress": False}
SAMPLED = QUICK | {"methods": "cfbi-probit"}
ROLES = {"decision": "ok", "outcome": "bad", "features": ["old", "region"], "groups": "sex"}
CUTOFF = {"old_score": "old", "old_cutoff": 0.5}
STAKES = {"gain": 600, "loss": 3_000}


def book(cases=4_000, seed=0):
    """A cut-off on an old score that favours men. The new score knows much more."""
    rng = np.random.default_rng([77, seed])
    sex, region = rng.choice(["f", "m"], cases), rng.choice(["north", "south"], cases)
    old, new = rng.standard_normal((2, cases))
    risk = 0.5 * old + 1.3 * new
    old = old + 0.6 * (sex == "f") - 0.3
    truth = 1 * (rng.random(cases) < expit(risk - 1.8 + 2 * (region == "south") - 1))
    table = pd.DataFrame({"old": old, "score": risk, "sex": sex, "region": region, "truth": truth})
    return table.assign(ok=1 * (old <= 0.5), bad=table["truth"].where(old <= 0.5))


@cache
def evaluated():
    return se.evaluate(book(), **ROLES, **CUTOFF, **QUICK, scores="score")


def applied(advised, table, decision="ok"):
    actions = advised.decide(table)
    return (actions == "accept") | ((actions == "refer") & (table[decision] == 1))


def own_row(advised):
    return advised.strategies.set_index("strategy").loc["recommended"]


def test_by_default_it_truly_cuts_failures_at_todays_volume_by_what_it_claims():
    advised, later = evaluated().recommend(), book(100_000, seed=1)
    accepted, own = applied(advised, later), own_row(advised)
    assert (advised.objective, advised.keeps_today) == ("failures", False)
    assert accepted.mean() == pytest.approx(later["ok"].mean(), abs=0.025)
    avoided = ((later["ok"] - accepted) * later["truth"]).mean()
    assert 0 < own["gain_lower"] < avoided < own["gain_upper"]
    assert own["certain"] + own["unknown"] == pytest.approx(own["gain"])


def test_with_stakes_it_gains_profit_and_breaks_even_where_it_says():
    advised, later = evaluated().recommend(**STAKES), book(100_000, seed=1)
    own, worth = own_row(advised), np.where(later["truth"], -3_000, 600)
    assert own["gain_lower"] < ((applied(advised, later) - later["ok"]) * worth).mean()
    assert ((applied(advised, later) - later["ok"]) * worth).mean() < own["gain_upper"]
    at_break_even = own["swap_ins"] / 4_000 * (600 - 3_600 * own["break_even"])
    assert own["certain"] + at_break_even == pytest.approx(0, abs=0.25 * own["certain"])


@pytest.mark.parametrize("target", [None, 0.06])
def test_most_volume_keeps_the_bad_rate(target):
    advised, later = (
        evaluated().recommend(objective="volume", target_bad_rate=target),
        book(100_000, 1),
    )
    accepted = applied(advised, later)
    assert not advised.keeps_today
    assert later["truth"][accepted].mean() < (target or later["bad"].mean())
    assert target or accepted.mean() > later["ok"].mean() + 0.05


def test_limits_hold_and_each_of_them_binds():
    table, limits = book(), {"max_referred": 0.05, "max_swap_ins": 0.03, "max_gap": 0.03}

    def figures(advised):
        accepted = applied(advised, table)
        return {
            "max_referred": (advised.decide(table) == "refer").mean(),
            "max_swap_ins": (accepted & (table["ok"] == 0)).mean(),
            "max_gap": np.ptp(accepted.groupby(table["sex"]).mean()),
        }

    for name, most in limits.items():
        # With no cap on swap-ins a cut-off wins, which refers nobody and has no gap.
        others = STAKES | ({} if name == "max_swap_ins" else {"max_swap_ins": 0.02})
        free, bound = (evaluated().recommend(**others, **own) for own in ({}, {name: most}))
        assert figures(bound)[name] <= most < figures(free)[name]


def test_an_impossible_limit_gets_the_nearest_that_can_be_kept(tmp_path):
    with pytest.raises(se.InputError, match="No strategy keeps these limits") as error:
        evaluated().recommend(max_swap_ins=0, max_referred=0.0, max_gap=0.5, target_bad_rate=0.01)
    assert "target_bad_rate" in str(error.value)
    with pytest.raises(se.InputError, match="nearest") as error:
        evaluated().recommend(objective="failures", target_bad_rate=0.01)
    nearest = float(str(error.value).split()[-1].rstrip("."))
    assert not evaluated().recommend(objective="failures", target_bad_rate=nearest).keeps_today
    with pytest.raises(se.InputError):
        evaluated().recommend(objective="failures", target_bad_rate=nearest - 0.002)
    stuck = evaluated().with_settings(objective="failures", target_bad_rate=0.01)
    assert "No strategy keeps these limits" in stuck.report(tmp_path / "r.html").read_text("utf-8")


def test_a_named_feature_is_used_where_it_pays_and_a_group_never():
    advised = evaluated().recommend(**STAKES, split_on="region")
    assert "region" in advised.columns
    assert own_row(advised)["gain"] > own_row(evaluated().recommend(**STAKES))["gain"]
    later = book(50, seed=2).assign(region=["west", None, *["South "] * 48])
    clean = later.assign(region="south")
    assert set(advised.decide(later)[:2]) == {"refer"}
    assert advised.decide(later)[2:].equals(advised.decide(clean)[2:])
    with pytest.raises(se.InputError, match="group 'sex'"):
        evaluated().recommend(split_on="sex")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "profit"}, "needs"),
        ({"objective": "glory"}, "glory"),
        ({"split_on": "regoin"}, "region"),
        ({"max_referred": 20}, "20"),
        ({"rates": 0.5}, "rates"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(se.InputError, match=message):
        evaluated().recommend(**options)


def test_twenty_scores_of_noise_leave_todays_strategy():
    rng, kept = np.random.default_rng(0), []
    table = book(2_000).assign(old=rng.standard_normal(2_000), noise=rng.random(2_000))
    table = table.assign(
        ok=1 * (table["old"] <= 0.5), bad=table["truth"].where(table["old"] <= 0.5)
    )
    result = se.evaluate(table, **ROLES, **CUTOFF, **QUICK, scores="noise")
    for _ in range(3):
        noise = pd.DataFrame(rng.random((2_000, 19))).add_prefix("noise")
        kept.append(result.with_scores(noise).recommend())
    assert all(advised.keeps_today for advised in kept)
    assert set(kept[0].decide(table)) == {"refer"}
    assert "Keep today's strategy" in repr(kept[0])


def test_a_folds_own_outcomes_have_no_part_in_its_decisions():
    adviser = adviser_of(assessment_of(evaluated().with_settings(**STAKES)))
    search, rows, fold = adviser.search, adviser.rows, np.arange(4_000) % 5
    table = search.space.table.sort_index()
    before = held_out(search, table, fold, rows)[CHOSEN].accepted
    search.effects.cases.means[fold[rows] == 0] = 1.0
    after = held_out(search, table, fold, rows)[CHOSEN].accepted
    assert (before == after)[fold == 0].all()
    assert (before != after)[fold != 0].any()


def test_an_overlay_that_surely_gains_leads_the_page_and_a_leak_does_not(tmp_path):
    table = book()
    table["overlay"] = 1 * ((table["ok"] == 1) & (table["score"] < 0.5))
    table["memory"] = table["bad"].fillna(0.5) + np.random.default_rng(0).normal(0, 0.01, 4_000)
    options = ROLES | CUTOFF | QUICK | STAKES
    result = se.evaluate(table, **options, scores="memory", rules="overlay")
    advised, dropped = result.recommend(), (table["ok"] == 1) & (table["overlay"] == 0)
    surely = (dropped * np.where(table["truth"], 3_000, -600)).mean()
    assert advised.columns == ["overlay"]
    assert own_row(advised)[["gain", "certain"]].tolist() == pytest.approx([surely, surely])
    page = result.report(tmp_path / "report.html").read_text("utf-8")
    first = page.split("</header>")[0]
    assert "Recommendation: Adopt an overlay" in first
    assert "No strategy reads &#39;memory&#39;" in first
    assert page.count("Recommendation") == 1
    assert "Do not adopt" not in page


def test_cases_like_none_that_was_accepted_are_not_swapped_in():
    table = book(2_000)
    table["region"] = table["region"].mask(np.arange(2_000) % 4 == 0, "abroad")
    table["ok"] *= table["region"] != "abroad"  # A rule that is not declared.
    table["bad"] = table["bad"].where(table["ok"] == 1)
    options = ROLES | CUTOFF | SAMPLED | STAKES | {"known_beforehand": "region"}
    result = se.evaluate(table, **options, scores="score")
    assert "overlap" in [check.name for check in result.checks if check.status == "fail"]
    advised = result.recommend()
    assert not advised.keeps_today
    assert not (applied(advised, table) & (table["region"] == "abroad")).any()


def test_knock_outs_hold_and_a_lacking_column_is_named():
    table = simulate_lender(3_000, seed=5)
    advised = se.evaluate(table, **LENDER_OPTIONS, **SAMPLED).recommend()
    best = table.assign(new_points=900, old_points=600).set_axis(table.index[::-1] * 2)
    actions = advised.decide(best)
    assert actions.index.equals(best.index)
    assert (actions == np.where(best["insolvent"], "refuse", "accept")).all()
    assert advised.rules.iloc[0].tolist() == [1, "insolvent", "=", 1, False, "refuse"]
    with pytest.raises(se.InputError, match="'insolvent'"):
        advised.decide(table.drop(columns="insolvent"))


def test_grades_and_the_default_score_apply_to_new_cases():
    table, later = book(), book(3_000, seed=1)
    for own in (table, later):
        own["grade"] = pd.cut(own["score"], [-99, -1, 0, 1, 99], labels=list("ABCD")).astype(str)
    options = ROLES | CUTOFF | QUICK | STAKES
    graded = se.evaluate(table, **options, scores="grade", order={"grade": list("ABCD")})
    assert "“D”" in repr(graded.recommend())
    assert not applied(graded.recommend(), later)[later["grade"] == "D"].any()
    default = se.evaluate(table, **options | {"features": ["old", "score"]}).recommend()
    assert "logistic" in repr(default)
    assert later["truth"][applied(default, later)].mean() < 0.7 * later["bad"].mean()


def test_the_commands_recommend_and_apply_from_a_saved_file(run_cli, tmp_path):
    saved, later = evaluated().save(tmp_path / "evaluation.nc"), book(200, seed=1)
    assert assessment_of(se.load(saved)).advice is not None
    assert run_cli("recommend", saved).stdout.strip() == repr(evaluated().recommend())
    flags = "--gain", 600, "--loss", 3000, "--max-swap-ins", 0.03
    assert run_cli("recommend", saved, *flags, "--out", tmp_path / "new").status == 0
    advised = evaluated().recommend(**STAKES, max_swap_ins=0.03)
    again = se.load(tmp_path / "new" / "evaluation.nc").recommend()
    pd.testing.assert_frame_equal(again.strategies, advised.strategies)
    assert pd.read_csv(tmp_path / "new" / "strategy.csv")["action"].equals(advised.rules["action"])
    summary = json.loads((tmp_path / "new" / "summary.json").read_text("utf-8"))
    assert summary["recommendation"]["keeps_today"] is False
    later.to_csv(tmp_path / "later.csv", index=False)
    out = tmp_path / "predicted.csv"
    run_cli("predict", tmp_path / "new" / "evaluation.nc", tmp_path / "later.csv", "--out", out)
    assert pd.read_csv(out)["action"].tolist() == advised.decide(later).tolist()
    assert run_cli("recommend", saved, "--out", tmp_path).status == 2


def test_the_profile_gives_the_means_of_both_swap_sets():
    table, advised = book(), evaluated().recommend()
    accepted, profile = applied(advised, table), advised.profile.set_index(["feature", "level"])
    entering, leaving = accepted & (table["ok"] == 0), ~accepted & (table["ok"] == 1)
    assert profile.loc[("old", ""), "swap_in"] == pytest.approx(table["old"][entering].mean())
    women = (table["sex"][leaving] == "f").mean()
    assert profile.loc[("sex", "f"), "swap_out"] == pytest.approx(women)
