"""Each design check fires where it should, and stays quiet where it should."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from benchmarks.design_checks import ALL_WORLDS
from benchmarks.worlds import variant
from selective_eval.checks.balance import check_balance
from selective_eval.checks.design import design_checks
from selective_eval.checks.leakage import check_leakage
from selective_eval.checks.leniency import check_leniency_spread, lenient_rate
from selective_eval.checks.slope import check_leniency_slope
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.dispersion import DeciderComparison
from selective_eval.log.known import KnownOutcomes
from selective_eval.simulate.logs import deal, simulate_log


def checked(check, log):
    return check(log, KnownOutcomes.observed(log))


def read(table, **roles):
    usual = {"decision": "accepted", "outcome": "failed", "decider": "decider"}
    return DecisionLog(table, **usual | roles)


def share_failing(check, world, seeds=20):
    worlds = (ALL_WORLDS[world](seed) for seed in range(1000, 1000 + seeds))
    logs = (DecisionLog(one.table, **one.roles) for one in worlds)
    return np.mean([statuses(log)[check] == "fail" for log in logs])


def statuses(log):
    return {check.name: check.status for check in design_checks(log, KnownOutcomes.observed(log))}


def test_with_no_decider_only_leakage_can_be_tested():
    log = read(simulate_log(cases=500), decider=None, features=["x"])
    checks = design_checks(log, KnownOutcomes.observed(log))
    assert [check.status for check in checks] == ["not-testable"] * 3 + ["pass"]
    assert "hidden confounding cannot be learnt from the data" in checks[0].message
    assert lenient_rate(log) == pytest.approx(log.accepted.mean())


def test_dispersion_matches_a_sum_over_pairs():
    table = simulate_log(cases=60, deciders=4, seed=1).iloc[:53]
    values = table["x"] + 8 * table["true_leniency"]
    centred = values - values.mean()
    by_chance = -centred.var(ddof=0) / (len(table) - 1)
    groups = [group for _, group in centred.groupby(table["decider"])]
    excess = sum((a * b - by_chance) / len(g) for g in groups for a, b in permutations(g, 2))
    result = DeciderComparison(read(table)).dispersion(values.to_numpy())
    assert result.between**2 == pytest.approx(excess / sum(len(g) - 1 for g in groups), rel=1e-3)


@pytest.mark.parametrize("deciders", [40, 4_000])
def test_the_spread_and_lenient_rate_are_net_of_chance(deciders):
    table = simulate_log(cases=20_000, deciders=deciders, kind="independent")
    log, leniency = read(table), table["true_leniency"]
    assert check_leniency_spread(log).details["spread"] == pytest.approx(leniency.std(), abs=0.015)
    looks = table.groupby("decider")["accepted"].transform("mean")
    assert lenient_rate(log) == pytest.approx(
        leniency[looks.nlargest(4_000).index].mean(), abs=0.03
    )


@pytest.mark.parametrize(
    ("leniency", "deciders", "status"),
    [((0.1, 0.5), 25, "pass"), ((0.7, 0.8), 25, "fail"), ((0.5,), 1_000, "fail")],
)
def test_a_weak_spread_fails(leniency, deciders, status):
    table = simulate_log(deciders=deciders, leniency=leniency, kind="independent")
    assert check_leniency_spread(read(table)).status == status


def test_differences_between_strata_are_neither_spread_nor_imbalance():
    table = simulate_log(leniency=(0.2, 0.5, 0.8), kind="independent")
    table = table.assign(court=table["true_leniency"], income=table["x"] + table["true_leniency"])
    pooled = statuses(read(table, features=["income"]))
    within = statuses(read(table, features=["income"], strata=["court"]))
    assert (pooled["leniency-spread"], pooled["balance"]) == ("pass", "fail")
    assert (within["leniency-spread"], within["balance"]) == ("fail", "pass")


@pytest.mark.parametrize("world", ["unbalanced-0.6", "unbalanced-0.6-small-caseloads"])
def test_balance_names_the_offender(world):
    made = ALL_WORLDS[world](1000)
    check = check_balance(DecisionLog(made.table, **made.roles))
    assert (check.status, check.details["offenders"]) == ("fail", ["hour"])
    assert "'hour'" in check.message


def test_balance_sees_levels_gaps_and_shifts_around_midnight():
    table = simulate_log(deciders=10)
    rng, night = np.random.default_rng(0), table["decider"] < "D05"
    table["hour"] = (rng.uniform(6, 18, len(table)) + 12 * night) % 24
    table["charge"] = np.where(rng.random(len(table)) < 0.1 + 0.2 * night, "theft", "other")
    table["income"] = table["x"].mask(rng.random(len(table)) < 0.2 * night)
    check = check_balance(read(table, features=["x", "hour", "charge", "income"]))
    assert sorted(check.details["offenders"]) == ["charge", "hour", "income"]


def test_balance_is_quiet_with_tiny_caseloads_rare_levels_and_small_strata():
    alarms = 0
    for seed in range(30):
        table, rng = simulate_log(cases=900, deciders=300, seed=seed), np.random.default_rng(seed)
        table["court"] = rng.integers(40, size=900)
        table["rare"] = rng.random(900) < 0.01
        table["charge"] = [f"c{min(k, 15)}" for k in rng.zipf(2, 900)]
        log = read(table, features=["x", "rare", "charge"], strata=["court"])
        alarms += check_balance(log).status != "pass"
    assert alarms <= 2


def test_slight_imbalance_in_a_large_log_only_warns():
    table = simulate_log(cases=60_000, deciders=2)
    table["x"] += 0.06 * (table["decider"] == "D1")
    assert check_balance(read(table, features=["x"])).status == "warn"


def test_the_slope_check_finds_a_court_that_was_left_out():
    assert share_failing("leniency-slope", "court-left-out") >= 0.75


@pytest.mark.parametrize(
    "world", ["court-declared", "skill-varies", "threshold-outcome", "good-accounts-sampled"]
)
def test_the_slope_check_is_quiet_under_random_assignment(world):
    assert share_failing("leniency-slope", world) <= 0.15


def test_the_slope_check_is_quiet_when_deciders_are_spread_thinly_over_strata():
    table = simulate_log(kind="independent", hidden_weight=5)
    table["day"] = np.random.default_rng(0).integers(150, size=len(table))
    assert checked(check_leniency_slope, read(table, strata=["day"])).status == "pass"


def test_unequal_skill_alone_does_not_fail_the_slope_check():
    worlds = (variant(seed, skill="half-guessing", cases=20_000) for seed in range(1000, 1005))
    found = {checked(check_leniency_slope, DecisionLog(w.table, **w.roles)).status for w in worlds}
    assert found == {"warn"}


def test_with_no_spread_in_leniency_there_is_no_slope_to_test():
    check = checked(check_leniency_slope, read(simulate_log(leniency=(0.5, 0.5)), features="x"))
    assert (check.status, check.details.get("slope")) == ("not-testable", None)


def test_failures_that_fall_as_leniency_rises_are_impossible():
    strict = {"decider": "A", "accepted": [1] * 100 + [0] * 100, "failed": [1] * 60 + [0] * 140}
    lenient = {"decider": "B", "accepted": [1] * 180 + [0] * 20, "failed": [1] * 20 + [0] * 180}
    check = checked(
        check_leniency_slope, read(pd.concat([pd.DataFrame(strict), pd.DataFrame(lenient)]))
    )
    assert check.status == "fail"
    assert check.details["slope"] == pytest.approx((0.1 - 0.3) / (0.9 - 0.5))


def test_leakage_names_the_column_and_what_it_gives_away():
    table, rng = simulate_log(cases=2_000), np.random.default_rng(0)
    table["spending"] = table["accepted"] * rng.lognormal(size=2_000)
    table["status"] = np.where(table["true_failed"] ^ (rng.random(2_000) < 0.02), "late", "fine")
    check = checked(check_leakage, read(table, features=["x", "spending", "status"]))
    assert (check.status, check.details["offenders"]) == ("fail", ["spending", "status"])
    assert "'spending' alone explains 100% of the variation in the decision" in check.message


def test_leakage_warns_of_a_rule_and_passes_a_long_list_of_levels():
    table, rng = simulate_log(cases=2_000), np.random.default_rng(0)
    table["bankrupt"] = (table["accepted"] == 0) & (rng.random(2_000) < 0.2)
    table["postcode"] = [f"p{k}" for k in rng.integers(900, size=2_000)]
    assert checked(check_leakage, read(table, features=["x", "bankrupt"])).status == "warn"
    assert checked(check_leakage, read(table, features=["x", "postcode"])).status == "pass"


def test_amex_leaks_through_expenditure(public_data):
    table = pd.read_csv(public_data / "amex.csv")
    log = DecisionLog(table, decision="CARDHLDR", outcome="DEFAULT", features=table.columns[2:])
    assert sorted(check_leakage(log, KnownOutcomes.observed(log)).details["offenders"]) == [
        "EXPRATIO",
        "EXP_INC",
    ]


def test_compas_leaks_through_is_recid(public_data):
    table = pd.read_csv(public_data / "compas.csv")
    table = deal(table, outcome="two_year_recid", signal="decile_score")
    log = read(table, outcome="two_year_recid", features=["is_recid", "age", "priors_count"])
    assert check_leakage(log, KnownOutcomes.observed(log)).details["offenders"] == ["is_recid"]


def test_philadelphias_spread_is_too_weak(public_data):
    table = pd.read_csv(public_data / "philadelphia_bail.csv.gz")
    log = DecisionLog(table, decision="jail3", accepted="0", outcome="guilt", decider="judge_pre")
    assert check_leniency_spread(log).status == "fail"


def test_seattle_is_unbalanced(public_data):
    table = pd.read_csv(public_data / "seattle_stops.csv.gz", keep_default_na=False)
    table["found"] = ~table["Weapon Type"].isin(["", "-", "None", "None/Not Applicable"])
    subject = [f"Subject {name}" for name in ("Age Group", "Perceived Race", "Perceived Gender")]
    log = DecisionLog(
        table,
        decision="Frisk Flag",
        accepted="Y",
        undecided="-",
        outcome="found",
        wanted="weapon found",
        decider="Officer ID",
        strata=["Precinct", "Year", "Call Type"],
        features=["Hour", "Initial Call Type", *subject],
    )
    found = statuses(log)
    assert (found["balance"], found["leniency-spread"]) == ("fail", "pass")
