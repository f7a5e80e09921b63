"""A declared old strategy, and the overlap check that notices one that is not declared."""

import numpy as np
import pytest
from scipy.optimize import minimize

import selective_eval as se
from selective_eval.checks.hiding import risk_ratios_if_hidden
from selective_eval.core.regression import fit_slopes
from selective_eval.outcomes.stages import Stages
from selective_eval.policy.logistic import logistic_probabilities
from tests.lending.books import CUTOFF, ROLES, book, check_named, decided, lender, quick
from tests.questions.worlds import cell

# These books bend further than the real ones to which the default priors are fitted.
STEEP = {"priors": {"extrapolation": {"bend": "Normal(mu=0.15, sigma=0.6)"}}}


def swap_ins(evaluation):
    return cell(evaluation.swaps(), subject="swap-in")


def statuses(table, **roles):
    return {check["name"]: check for check in se.check(table, **ROLES | roles)["checks"]}


def test_the_range_holds_a_bend_that_the_booked_loans_do_not_show():
    rows = [swap_ins(quick(book(seed=s), scores="noise", **CUTOFF, **STEEP)) for s in range(6)]
    assert sum(row["lower"] <= row["truth"] <= row["upper"] for row in rows) >= 5
    assert np.mean([row["upper"] - row["lower"] for row in rows]) < 0.45


def test_the_default_range_is_narrower_and_holds_where_risk_goes_straight_on():
    rows = [swap_ins(quick(book(seed=s, bend=0), scores="noise", **CUTOFF)) for s in range(6)]
    assert sum(row["lower"] <= row["truth"] <= row["upper"] for row in rows) >= 5
    vague = swap_ins(quick(book(bend=0), scores="noise", **CUTOFF, **STEEP))
    assert rows[0]["upper"] - rows[0]["lower"] < vague["upper"] - vague["lower"]


def test_only_a_challenger_that_knows_more_is_better():
    verdicts = quick(book(), scores=["good", "noise", "old"], **CUTOFF).verdicts
    assert verdicts["good"].finding == "better-under-assumption"
    assert verdicts["good"].break_even_risk_ratio > verdicts["good"].assumed_risk_ratios[1]
    assert "better" not in verdicts["noise"].finding + verdicts["old"].finding


def test_every_way_to_declare_the_same_cutoff_agrees():
    table = book().assign(points=lambda t: 600 - 40 * t["old"])
    points = {"old_score": "points", "old_cutoff": 580, "higher_is_safer": "points"}
    first, second = (swap_ins(quick(table, scores="good", **way)) for way in (CUTOFF, points))
    assert first["upper"] == pytest.approx(second["upper"], abs=1e-6)
    rule = swap_ins(
        quick(table.assign(r=np.where(table["ok"], "yes", "no")), scores="good", old_rule="r")
    )
    assert rule["upper"] == pytest.approx(first["upper"], abs=0.05)


def test_the_old_probability_speaks_for_the_declined():
    table = book()
    claims = {n: 1 / (1 + np.exp(2 - slope * table["old"])) for n, slope in (("p", 0.6), ("q", 2))}
    mild, steep = (
        swap_ins(quick(table.assign(**claims), scores="noise", **CUTOFF, old_probability=name))
        for name in claims
    )
    assert steep["upper"] > mild["upper"] + 0.1


def test_overrides_never_speak_for_the_other_declined_but_a_trial_does():
    table = book(6_000)
    declined = table["ok"] == 0
    best = declined & (table["good"] < table["good"][declined].quantile(0.08))
    picked = swap_ins(quick(decided(table, ~declined | best), scores="noise", **CUTOFF, **STEEP))
    assert table["truth"][best].mean() < 0.1 < picked["lower"] < picked["truth"] < picked["upper"]
    trial = declined & (np.arange(len(table)) % 3 == 0)
    tried = decided(table, ~declined | trial).assign(t=trial)
    measured = swap_ins(quick(tried, scores="noise", trial="t", **CUTOFF))
    assert measured["upper"] - measured["lower"] < 0.07
    assert measured["estimate"] == pytest.approx(measured["truth"], abs=0.04)


def test_overrides_that_fail_often_raise_the_lower_end():
    table = book(6_000, bend=0)
    table.loc[(table["ok"] == 0) & (np.arange(6_000) % 10 < 7), "truth"] = 1
    overridden = decided(table, (table["ok"] == 1) | (np.arange(6_000) % 7 == 0))
    plain, bounded = (swap_ins(quick(t, scores="noise", **CUTOFF)) for t in (table, overridden))
    assert plain["lower"] < 0.3 and bounded["lower"] > 0.55


def test_a_barred_group_gets_a_wide_range():
    table = book(bend=0).assign(flag=lambda t: (t["noise"] > 1) * 1)
    table.loc[(table["flag"] == 1) & (np.arange(len(table)) % 2 == 0), "truth"] = 1
    table = decided(table, table["flag"] == 0)
    row = swap_ins(quick(table, features=["a", "b", "flag"], scores="old", old_rule="ok"))
    assert row["lower"] < 0.5 < row["truth"] < row["upper"]


def test_a_pure_cutoff_runs_no_sampler_unless_a_model_is_named():
    options = ROLES | CUTOFF | {"scores": "good", "progress": False}
    found = se.evaluate(book(1_500), **options, rho=[0, 0.5])
    assert found.converged and set(found.fits) == {"extrapolation"} == {found.headline}
    assert found.sensitivity.empty and not found.summary()["diagnostics"]
    assert "--rho has no effect" in found.summary()["skipped"]["sensitivity sweep"]
    named = se.evaluate(book(1_500), **options, methods="cfbi-probit")
    assert named.converged and named.sensitivity["rho"].tolist() == [0]
    assert swap_ins(found)["estimate"] == pytest.approx(swap_ins(named)["estimate"], abs=0.01)
    with pytest.raises(se.InputError, match="reveals no hidden signal"):
        named.fits["cfbi-probit"].abduct()


def test_the_stages_alone_cannot_answer_for_a_deciders_refusals():
    with pytest.raises(se.InputError, match="rules made every refusal"):
        quick(book(300), scores="good", methods="extrapolation")


def test_the_hidden_signal_speaks_only_of_cases_that_the_old_strategy_passes():
    table = book(1_500)
    table = decided(table, (table["ok"] == 1) & (np.arange(1_500) % 5 > 0))
    sampler = {"chains": 1, "tune": 20, "draws": 20}
    options = {"scores": "good", "methods": "cfbi-probit", "sampler": sampler, "progress": False}
    found = se.evaluate(table, **ROLES, **CUTOFF, **options)
    fit, unknown = found.fits["cfbi-probit"], table[~found.log.labelled]
    chances, passed = np.array(list(fit.failure_probabilities())), unknown["old"].to_numpy() <= 0.5
    by_case = fit.predict(table, new_deciders=True)["failure_if_decider_refuses"].values
    by_case = by_case.reshape(len(chances), -1)[:, unknown.index]
    np.testing.assert_allclose(chances[:, passed], by_case[:, passed], atol=1e-6)
    assert abs(chances - by_case)[:, ~passed].mean() > 0.05
    assert found.curve.query("method == 'cfbi-probit'")["failure_rate"].notna().all()


def test_overrides_are_counted_on_both_sides():
    cases, found = lender().log.cases, lender().summary()["old_strategy"]
    passes, approved = cases["old_points"] >= 620, cases["approved"] == 1
    low, high = ~passes & approved, passes & ~approved & (cases["insolvent"] == 0)
    expected = {"rows": low.sum(), "cases": low.sum(), "bad_rate": cases["failed"][low].mean()}
    assert found["low-side-override"] == pytest.approx(expected)
    assert found["high-side-override"]["rows"] == high.sum()
    row = cell(lender().answers().fillna({"rho": -1}), subject="high-side-override", rho=-1)
    assert row["lower"] < row["truth"] < row["upper"]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"old_score": "old"}, "give `old_cutoff`"),
        ({"old_probability": "old"}, "Say whom"),
        ({"old_cutoff": 1}, "Name it with `old_score`"),
        (CUTOFF | {"old_rule": "ok"}, "Give one"),
        (CUTOFF | {"old_cutoff": 99}, "accepts every case"),
        (CUTOFF | {"higher_is_safer": "old"}, "drop `higher_is_safer` old"),
        (CUTOFF | {"old_score": "gappy"}, "'gappy' is missing in"),
        (CUTOFF | {"old_probability": "a"}, "between 0 and 1"),
        (CUTOFF | {"old_score": "bad"}, "Give it one role"),
        ({"old_rule": "reversed"}, "1 means accept"),
        ({"old_rule": "a"}, "with 1 or yes"),
        ({"knockout": "a"}, "knocked-out rows"),
    ],
)
def test_a_strategy_that_cannot_be_right_is_refused(roles, message):
    table = book(300).assign(
        gappy=lambda t: t["old"].where(t["a"] < 1), reversed=lambda t: 1 - t["ok"]
    )
    with pytest.raises(se.InputError, match=message):
        se.check(table, **ROLES, **roles)


def test_a_declared_rule_is_no_leak_and_leaving_the_score_out_hides_nothing():
    table = book().assign(points=lambda t: (600 - 40 * t["old"]).round())
    table = decided(table, table["points"] >= 580)
    flags = "--old-score points --higher-is-safer points --old-cutoff 580"
    included = statuses(table, features=["a", "b", "points"])
    assert included["overlap"]["status"] == "fail" and flags in included["overlap"]["message"]
    left_out = statuses(table)["overlap"]
    assert (left_out["status"], sorted(left_out["details"]["columns"])) == ("fail", ["a", "b"])
    assert "together" in left_out["message"]
    strategy = {"old_score": "points", "old_cutoff": 580, "higher_is_safer": "points"}
    declared = statuses(table, features=["a", "b", "points"], **strategy)
    assert declared["leakage"]["status"] == declared["overlap"]["status"] == "pass"


def test_an_undeclared_cutoff_withholds_the_verdict_and_the_cutoff():
    found = quick(book(), scores=["good", "old"], gain=1, loss=1)
    assert check_named(found, "overlap", "good").details["share"] > 0.8
    assert (found.verdicts["good"].finding, found.verdicts["good"].basis) == (
        "not-established",
        "checks",
    )
    assert check_named(found, "overlap", "old").status == "warn"
    chosen = found.cutoffs("old").query("quantity == 'profit'").set_index("subject")
    assert not chosen.loc["best", "keeps_today"] and chosen.loc["recommended", "keeps_today"]


@pytest.mark.parametrize("barred", [False, True])
def test_judgement_passes_unless_a_category_is_barred(barred):
    table = book().assign(kind=np.random.default_rng(1).choice(list("pqrs"), 3_000))
    table = decided(
        table, (table["old"] + 2 * table["noise"] < 1.5) & ~(barred & (table["kind"] == "q"))
    )
    options = {"features": ["a", "b", "kind"], "scores": "good", "methods": "worst-case"}
    check = check_named(quick(table, **options), "overlap")
    assert (check.status, check.details.get("columns")) == (
        ("fail", ["kind"]) if barred else ("pass", None)
    )
    marked = quick(table.assign(k=table["kind"] == "q"), **options, knockout="k")
    assert check_named(marked, "overlap").status == "pass"


def test_hiding_a_feature_matches_a_refit_without_it_and_sets_the_sweep():
    table = book(8_000, bend=0)
    table = decided(table, 1.5 * table["good"] + 2 * table["noise"] < 1)
    log = se.DecisionLog(table, **ROLES | {"features": ["a", "b", "good"]})

    def refused_risk(columns):
        chances = logistic_probabilities(
            table[columns].to_numpy(), log.failed, log.weights, log.labelled
        )
        return chances[~log.accepted].mean()

    found = risk_ratios_if_hidden(Stages.of(log))
    assert found["good"] == pytest.approx(
        refused_risk(["a", "b", "good"]) / refused_risk(["a", "b"]), rel=0.1
    )
    assert found["a"] == pytest.approx(1, abs=0.03)


def test_the_raised_cutoff_shows_a_bend_inside_the_book():
    table = book(8_000, bend=0)
    bent = table.assign(truth=table["truth"].mask((table["old"] > 0) & (table["noise"] > 0.5), 1))
    evidence = [
        quick(decided(t, t["ok"] == 1), scores="old", **CUTOFF, methods="worst-case").summary()[
            "evidence"
        ]
        for t in (table, bent)
    ]
    straight, steep = (
        e["raised_cutoff"]["observed"] / e["raised_cutoff"]["predicted"] for e in evidence
    )
    assert 0.75 < straight < 1.3 < steep


def test_the_normal_approximation_has_the_mode_and_curvature_of_its_posterior():
    rng = np.random.default_rng(1_000)
    x, y, w = rng.standard_normal((200, 2)), rng.random(200) < 0.3, rng.uniform(0.5, 2, 200)
    found = fit_slopes(x, y, w, 0.5, 1.0, offset=-1.0)

    def cost(b):
        index = x @ b - 1
        return w @ (np.logaddexp(0, index) - y * index) + ((b - 1) ** 2).sum() / (2 * 0.5**2)

    assert found.mean == pytest.approx(minimize(cost, np.zeros(2)).x, abs=1e-4)
    step = np.array([1e-3, 0])
    second = (cost(found.mean + step) - 2 * cost(found.mean) + cost(found.mean - step)) / 1e-6
    assert np.linalg.inv(found.covariance)[0, 0] == pytest.approx(second, rel=1e-3)
