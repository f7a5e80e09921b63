"""After the recommendation: a trial of its swap-ins, and the months that follow."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest

import selective_eval as se
from benchmarks.monitoring import HORIZON, adopting, applicants, seen_at
from benchmarks.monitoring import ROLES as TIMED
from selective_eval.log.trial import bad_rate_in_trial
from selective_eval.strategies.trial_plan import TrialDesign

QUICK = {"methods": "extrapolation", "sampler": {"chains": 2, "draws": 200}, "progress": False}
ROLES = {"decision": "ok", "outcome": "bad", "features": "old", "scores": "score", "id": "id"}
ROLES |= {"old_score": "old", "old_cutoff": 0.5, "knockout": "barred", "gain": 600, "loss": 3_000}


def book(cases=4_000, seed=0, cliff=0.0):
    rng = np.random.default_rng([78, seed])
    old, new, hidden = rng.standard_normal((3, cases))
    table = pd.DataFrame(
        {"id": [f"{seed}-{k}" for k in range(cases)], "old": old, "hidden": hidden}
    )
    table = table.assign(score=0.5 * old + 1.3 * new, barred=1 * (rng.random(cases) < 0.05))
    risk = table["score"] - 2 + (old > 0.5) * cliff * (1 + hidden)
    table = table.assign(truth=1 * (rng.random(cases) < expit(risk)))
    return decided(table, (old <= 0.5) & (table["barred"] == 0))


def decided(table, accepted):
    return table.assign(ok=1 * accepted, bad=table["truth"].where(accepted))


def adopted(table):
    actions = evaluated().recommend().decide(table)
    return decided(table, (actions == "accept") | ((actions == "refer") & (table["ok"] == 1)))


@cache
def evaluated():
    return se.evaluate(book(), **ROLES, **QUICK)


def statuses(found):
    return {check.name: check.status for check in found.checks}


def test_the_list_is_seeded_in_order_and_of_swap_ins_that_are_not_knocked_out():
    table = book(seed=1).drop(columns=["ok", "bad"]).sample(frac=1, random_state=0)
    plan = evaluated().plan_trial(table, cases=120)
    assert plan["id"].equals(table["id"])
    assert plan["trial"].sum() == 120 == pytest.approx(plan["trial_probability"].sum())
    is_swap_in = (evaluated().recommend().decide(table) == "accept") & (table["old"] > 0.5)
    assert (plan["trial_probability"] > 0).equals(is_swap_in)
    assert not table["barred"][plan["trial_probability"] > 0].any()
    assert plan["trial_probability"][is_swap_in].corr(table["score"]) < -0.5
    assert plan.equals(evaluated().plan_trial(table, cases=120))
    assert not plan.equals(evaluated().plan_trial(table, cases=120, seed=1))
    every = evaluated().plan_trial(table, cases=int(is_swap_in.sum()) + 50)
    assert every["trial"][is_swap_in].all() and every["trial"].sum() == is_swap_in.sum() + 50


def test_a_budget_buys_as_many_as_it_can_and_the_cost_is_the_mean():
    table = book(20_000, seed=1)
    plan = evaluated().plan_trial(table, budget=150_000)
    figures, lost = plan.attrs["plan"], 3_000 * table["truth"] @ plan["trial"]
    assert figures["expected_loss"] == pytest.approx(150_000, rel=0.05)
    assert figures["loss_lower"] < min(lost, figures["expected_loss"])
    assert figures["loss_upper"] > max(lost, figures["expected_loss"])
    assert figures["break_even"] == pytest.approx(1 / 6)


@pytest.mark.parametrize(
    "size", [{}, {"cases": 5, "budget": 9}, {"cases": 9_999}, {"budget": 0.01}]
)
def test_a_size_that_cannot_be_is_refused(size):
    with pytest.raises(se.InputError, match=r"cases|budget"):
        evaluated().plan_trial(book(seed=1), **size)


@pytest.mark.parametrize("cases", [40, 150, 400])
def test_the_chance_of_settling_and_each_probability_are_those_of_a_simulation(cases):
    rng = np.random.default_rng(0)
    chances = expit(rng.normal(-2.2, 0.6, 600) + rng.normal(0, 0.4, (1_500, 1)))
    design = TrialDesign(chances, None, np.ones(600), np.ones(600, bool), 0.17, 0.0, 0.9)
    probabilities, settled, times_drawn = design.probabilities(cases), [], 0
    for seed, own in enumerate(chances):
        drawn = design.draw(probabilities, seed)
        weights, failed = 1 / probabilities[drawn], (rng.random(600) < own)[drawn]
        size, rate = weights.sum() ** 2 / (weights @ weights), np.average(failed, weights=weights)
        settled.append(abs(rate - 0.17) > 1.645 * np.sqrt(0.17 * 0.83 / size))
        times_drawn += drawn
    assert design.chance_of_settling(probabilities) == pytest.approx(np.mean(settled), abs=0.05)
    assert times_drawn / 1_500 == pytest.approx(probabilities, abs=0.06)


def with_trial(table, chances):
    chances = np.where((table["ok"] == 0) & (table["barred"] == 0), chances, 0)
    tried = np.random.default_rng(1).random(len(table)) < chances
    return table.assign(
        tried=1 * tried, chance=chances, bad=table["truth"].where(tried | table["ok"])
    )


def test_unequal_probabilities_that_follow_something_unrecorded_are_allowed_for():
    table = book(12_000, cliff=1.0)
    table = with_trial(table, np.where(table["hidden"] > 0, 0.1, 0.6))
    options = ROLES | QUICK | {"trial": "tried"}
    rest = (table["chance"] > 0).to_numpy()
    errors = [
        se.evaluate(table, **options, **given).predict(table[rest])["failure_probability"].mean()
        - table["truth"][rest].mean()
        for given in ({}, {"trial_probability": "chance"})
    ]
    assert errors[0] < -0.06
    assert abs(errors[1]) < 0.035


def test_a_planned_trial_comes_back_passes_its_check_and_corrects_a_cliff():
    table = book(10_000, seed=1, cliff=2.0)
    plan = evaluated().plan_trial(table, cases=400)
    table = table.join(plan[["trial", "trial_probability"]])
    table["bad"] = table["truth"].where(table["trial"] + table["ok"] > 0)
    roles = {"trial": "trial", "trial_probability": "trial_probability"}
    result = se.evaluate(table, **ROLES | QUICK | roles)
    assert statuses(result)["trial"] != "fail"
    swap_in, truly = plan["swap_in"] == 1, table["truth"][plan["swap_in"] == 1].mean()
    _, lower, upper = bad_rate_in_trial(result.log, swap_in.to_numpy(), 1.645)
    assert plan.attrs["plan"]["break_even"] < lower < truly < upper
    assert (result.recommend().decide(table)[swap_in] == "accept").mean() < 0.4
    table["trial_probability"] = np.where(swap_in, 0.9, 0)
    only_roles = {k: v for k, v in ROLES.items() if k not in ("scores", "gain", "loss")}
    checks = se.check(table, **only_roles, **roles)["checks"]
    assert [own["status"] for own in checks if own["name"] == "trial"] == ["fail"]
    with pytest.raises(se.InputError, match="trial_probability"):
        se.check(table.assign(trial_probability=30), **only_roles, **roles)


def test_with_equal_chances_the_trials_range_is_wilsons():
    table = with_trial(book(), 0.1)
    log = se.DecisionLog(table, decision="ok", outcome="bad", trial="tried")
    tried = table["truth"][table["tried"] == 1]
    wilson = binomtest(tried.sum(), len(tried)).proportion_ci(0.9, "wilson")
    assert bad_rate_in_trial(log, ~log.accepted, 1.6448536)[1:] == pytest.approx(wilson)


def test_an_unchanged_month_passes_under_either_strategy():
    month = book(seed=1)
    before, after = (evaluated().monitor(own) for own in (month, adopted(month)))
    assert "fail" not in {*statuses(before).values(), *statuses(after).values()}
    assert (before.about["adopted"], after.about["adopted"]) == (False, True)
    assert (statuses(before)["gain"], statuses(after)["gain"]) == ("not-testable", "pass")
    swap_ins = after.table.set_index("by").loc["swap-ins"]
    assert swap_ins["observed"] == month["truth"][adopted(month)["ok"] > month["ok"]].sum()


def test_each_kind_of_change_fails_its_own_check():
    month, rng = book(seed=1), np.random.default_rng(0)
    cliff = statuses(evaluated().monitor(adopted(book(seed=1, cliff=3.0))))
    assert (cliff["swap-ins"], cliff["gain"], cliff["volume"]) == ("fail", "fail", "pass")
    lax = statuses(
        evaluated().monitor(decided(month, (month["ok"] == 1) | (rng.random(4_000) < 0.3)))
    )
    assert (lax["overrides"], lax["volume"], lax["case-mix"]) == ("fail", "fail", "pass")
    assert statuses(evaluated().monitor(month[month["score"] > -0.3]))["case-mix"] == "fail"
    safest = month["score"] < -1.3
    month["truth"] = month["truth"].mask(safest & (rng.random(4_000) < 0.06), 1)
    assert statuses(evaluated().monitor(decided(month, month["ok"] == 1)))["score-bands"] == "fail"


@pytest.mark.parametrize("youngest_in_log", [1, HORIZON])
def test_young_loans_are_set_beside_what_their_ages_foretell(youngest_in_log):
    rng = np.random.default_rng(0)
    log = seen_at(applicants(20_000, rng), rng.integers(youngest_in_log, 25, 20_000))
    result, ages = se.evaluate(log, **TIMED, **QUICK), rng.integers(2, 7, 30_000)
    usual = result.monitor(seen_at(applicants(30_000, rng), ages)).table.iloc[0]
    assert usual["observed"] < 0.04 * usual["cases"]
    assert usual["expected"] == pytest.approx(usual["observed"], rel=0.12)
    worse = result.monitor(seen_at(adopting(applicants(30_000, rng, 1.6), result), ages))
    assert statuses(worse)["failures"] == "fail"


def test_a_file_that_lacks_a_column_or_repeats_the_log_is_refused():
    month = book(500, seed=1)
    for name in ("bad", "ok", "score", "old"):
        with pytest.raises(se.InputError, match=repr(name)):
            evaluated().monitor(month.drop(columns=name))
    for repeats in (book(), pd.concat([month, book().head(40)]).drop(columns="id")):
        with pytest.raises(se.InputError, match="repeat cases of the fitted log"):
            evaluated().monitor(repeats)


def test_a_file_of_booked_loans_or_with_no_outcome_yet_is_checked_as_far_as_it_can_be():
    month = adopted(book(seed=1))
    booked = statuses(evaluated().monitor(month[month["ok"] == 1]))
    assert (booked["volume"], booked["failures"], booked["case-mix"]) == (
        "not-testable",
        "pass",
        "pass",
    )
    fresh = statuses(evaluated().monitor(month.assign(bad=np.nan)))
    assert (fresh["volume"], fresh["failures"], fresh["gain"]) == ("pass", *["not-testable"] * 2)


def test_a_blank_that_the_log_never_had_is_forecast_and_named(capsys):
    result = se.evaluate(book(1_500), **ROLES | QUICK | {"features": ["old", "hidden"]})
    month = book(1_000, seed=1)
    month.loc[:1, "hidden"] = np.nan
    assert result.monitor(month).table["cases"].iloc[0] == month["ok"].sum()
    assert "'hidden' has a blank in 2 rows" in capsys.readouterr().err
    assert result.plan_trial(month, cases=20)["trial"].sum() == 20


def test_the_commands_write_their_files_and_strict_exits_with_3(run_cli, tmp_path):
    saved, out = evaluated().save(tmp_path / "evaluation.nc"), tmp_path / "out"
    month, file = book(seed=1), tmp_path / "month.csv"
    month.to_csv(file, index=False)
    assert "chance of settling" in run_cli("trial", saved, file, "--cases", 80, "--out", out).stdout
    listed = pd.read_csv(out / "trial.csv")
    assert listed["trial"].equals(evaluated().plan_trial(month, cases=80)["trial"])
    assert (out / "trial.png").read_bytes().startswith(b"\x89PNG")
    assert run_cli("monitor", saved, file, "--out", out, "--strict").status == 0
    adopted(book(seed=1, cliff=3.0)).to_csv(file, index=False)
    assert run_cli("monitor", saved, file, "--out", out).status == 0
    assert run_cli("monitor", saved, file, "--out", out, "--strict").status == 3
    assert json.loads((out / "monitor.json").read_text("utf-8"))["on_course"] is False
    assert "Not on course" in (out / "monitor.html").read_text("utf-8")


def test_a_blank_weight_in_a_later_file_is_refused():
    result = se.evaluate(book(1_500).assign(w=2.0), **ROLES, **QUICK, weight="w")
    month = book(500, seed=1).assign(w=2.0)
    month.loc[3, "w"] = np.nan
    with pytest.raises(se.InputError, match=r"'w'.*Give each row its weight"):
        result.monitor(month)
