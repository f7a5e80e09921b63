"""Other populations, fitted policies, gaps in the log, and the link to an outcome."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import selective_eval as se
from benchmarks import guard_worlds as worlds
from selective_eval.kernel.fusion import Link
from selective_eval.kernel.kernels import RBF
from selective_eval.kernel.regression import fit_regression
from tests.kernel.test_ope_design import QUICK, statuses

FOREST = RandomForestRegressor(20, random_state=0)


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("kind", ["subset", "new", "estimated", "doses"])
def test_the_logging_policy_is_valued_on_the_targets_cases(kind, tmp_path):
    given, truth = (
        worlds.other_doses(rng()) if kind == "doses" else worlds.other_population(kind, rng())
    )
    result = se.ope(**given, **QUICK)
    row = result.differences.iloc[0]
    assert abs(row["value"] - truth["target"]) < 3 * row["sd"] < 0.4
    assert result.values["value"][0] > given["log"]["reward"].mean()
    assert result.verdicts["target"].finding == "worse"
    draws = result.to_arviz()["posterior"]["value"].sel(estimator="bayes-dr")
    gap = draws.sel(policy="target") - draws.sel(policy="(logged)")
    assert float(gap.mean()) == pytest.approx(row["value"])
    assert "valued on those same cases" in result.report(tmp_path / "page.html").read_text()


def test_each_of_several_populations_gets_its_own_baseline():
    given, _ = worlds.other_population("subset", rng(1))
    log = given["log"]
    parts = {"high": log.query("x0 > 0"), "low": log.query("x0 <= 0")}
    treated = {name: own.assign(action=1) for name, own in parts.items()}
    result = se.ope(**given | {"target": treated}, **QUICK)
    for name, own in parts.items():
        as_logged = (
            result.values.set_index("policy")["value"][name] - result.difference(name)["value"]
        )
        assert as_logged == pytest.approx(own["reward"].mean(), abs=0.02)
    assert len(result.differences) == 2
    assert not result.difference("high", "low")["same_cases"]

    named = se.ope(**given | {"target": treated | {"none": lambda _: 0}}, baseline="none", **QUICK)
    for name in parts:
        row = named.difference(name, "none")
        assert abs(row["value"] + 0.6) < 3 * row["sd"] < 0.6
    apart = se.ope(**given | {"target": treated}, baseline="low", **QUICK)
    assert (statuses(apart)["same-cases"], apart.verdicts["high"].difference) == ("fail", None)


def test_a_baseline_function_may_rely_on_the_logs_index():
    given, _ = worlds.other_population("subset", rng(2))
    log = given["log"].set_axis(given["log"].index + 5_000)
    target = {"all": given["target"], "stored": lambda cases: 0 * log["action"].loc[cases.index]}
    result = se.ope(**given | {"log": log, "target": target}, baseline="stored", **QUICK)
    assert result.verdicts["all"].finding == "worse"


def test_a_baseline_function_is_asked_about_new_cases():
    given, _ = worlds.other_population("new", rng(2))
    target = {"all": given["target"], "some": lambda cases: 1 * (cases["x1"] > 1)}
    row = se.ope(**given | {"target": target}, baseline="some", **QUICK).difference("all", "some")
    x = given["target"]["x1"]
    assert abs(row["value"] - np.mean((0.5 * x - 0.6) * (x <= 1))) < 3 * row["sd"] < 0.5


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (FOREST, 3),
        (KNeighborsRegressor(1), 3),
        (KNeighborsRegressor(10), 3),
        (LinearRegression(), 15),
    ],
)
def test_a_policy_that_saw_the_rewards_gets_no_verdict_unless_declared(model, columns):
    given, _ = worlds.memoriser(model, 400, columns, rng())
    result = se.ope(**given, **QUICK)
    assert (statuses(result)["in-sample"], result.verdicts["target"].basis) == ("fail", "checks")
    declared = se.ope(**given, **QUICK, out_of_sample="target")
    assert declared.verdicts["target"].basis == "bayes-dr"
    worst = se.ope(**given | {"target": 1 - given["target"]}, **QUICK, lower_is_better=True)
    assert statuses(worst)["in-sample"] == "fail"


def test_the_best_action_in_each_of_many_segments_is_in_sample_too():
    table = pd.DataFrame({"segment": [f"s{k}" for k in rng().integers(0, 40, 800)]})
    given = worlds.logged(rng(1), table, 0.5, lambda *_: 0)
    best = given["log"].pivot_table("reward", "segment", "action").idxmax(axis=1)
    result = se.ope(**given, target=table["segment"].map(best), **QUICK)
    assert statuses(result)["in-sample"] == "fail"


@pytest.mark.parametrize("model", [None, FOREST])
def test_an_honest_policy_with_a_real_gain_wins(model):
    results = [se.ope(**worlds.honest(model, 400, 3, 1.2, rng(k))[0], **QUICK) for k in range(3)]
    assert {own.verdicts["target"].finding for own in results} == {"better-under-assumption"}


@pytest.mark.parametrize(("floor", "stated"), [(0.0, False), (0.0, True), (0.01, True)])
def test_the_range_holds_where_an_action_was_hardly_ever_logged(floor, stated):
    for seed in range(3):
        given, truth = worlds.thin_overlap(2, floor, -0.8, 2.5, rng(seed), stated)
        result = se.ope(**given, **QUICK)
        _, lower, upper = result.verdicts["target"].difference
        assert lower < truth["target"] < upper
        assert statuses(result)["overlap"] != "pass"


@pytest.fixture(scope="module")
def linked():
    """Under the new action, late = reward + 2 [q] + noise is a mixture of two normals."""

    def rows(seed, count):
        own = rng(seed)
        table = pd.DataFrame(
            {"segment": own.choice(["p", "q"], count), "action": own.integers(0, 2, count)}
        )
        table["reward"] = table["action"] + own.standard_normal(count)
        return table.assign(
            late=table["reward"] + 2 * (table["segment"] == "q") + own.normal(0, 0.5, count)
        )

    target = pd.DataFrame({"segment": ["q"] * 300, "action": 1})
    roles = {"context": "segment", **worlds.ROLES, "outcome": "late", "level": 0.99}
    return {
        "log": rows(0, 600).drop(columns="late"),
        "target": target,
        "outcomes": rows(1, 500),
        **roles,
    }


def test_no_calibrate_reaches_a_link_that_reads_contexts(linked):
    fitted, fixed = (se.ope(**linked, settings={"calibrate": x}) for x in (True, False))
    assert_allclose(fixed.values["value"], fitted.values["value"])
    pair = [one.variances.query("method == 'two-stage'") for one in (fitted, fixed)]
    for source in ("log", "outcomes"):
        assert pair[0][source].item() != pytest.approx(pair[1][source].item(), rel=0.05)


def test_a_link_without_a_nuclear_kernel_integrates_over_the_logged_rows():
    points, logged = rng(0).normal(size=(40, 2)), rng(1).normal(size=(30, 2))
    outcomes, kernel = np.sin(points[:, 0]) + points[:, 1], RBF([1.0, 2.0])
    gains = np.linalg.solve(kernel(points) + 0.1 * np.eye(40), kernel(points, logged))
    model = fit_regression(kernel, points, outcomes[:, None], logged, ridge=0.1, centre=False)
    link = Link(model, outcomes[:, None], logged, None, calibrate=False)
    assert link.squared_mean() == pytest.approx(np.mean((outcomes @ gains) ** 2))
    variances = 1 - np.sum(kernel(points, logged) * gains, axis=0)
    assert link.integrated_variance() == pytest.approx(variances.mean())


def test_the_link_uses_the_contexts_that_the_second_data_set_has(linked, tmp_path):
    result = se.ope(**linked)
    rows = result.values.set_index("method")
    for method in ("bayes-dr", "two-stage"):
        assert rows.lower[method] < 3 < rows.upper[method]
    assert rows.upper["bayes-cfmp"] < 2.6
    assert rows.leaves_out["bayes-cfmp"] == "the context's own effect"

    truth, tail = norm(3, np.hypot(1, 0.5)), np.hypot(1, 0.5) * norm.pdf(norm.ppf(0.1)) / 0.1
    expected, found = (
        [3, *truth.ppf([0.1, 0.5, 0.9]), 3 - tail, 3 + tail],
        result.outcome_statistics.query("policy == 'target'"),
    )
    assert (~(found.lower > expected) & ~(found.upper < expected)).all()
    assert_allclose(found["value"], expected, atol=0.35)
    assert found["value"].iloc[0] == rows.value["bayes-dr"]
    curve = result.outcome_cdf.query("policy == 'target'")
    assert_allclose(curve["value"], truth.cdf(curve["outcome"]), atol=0.1)
    assert "Distribution of late" in result.report(tmp_path / "page.html").read_text()
    for chart in ("values", "distributions", "witnesses", "outcomes"):
        assert getattr(se.plots, f"ope_{chart}")(result).axes


def test_without_them_the_whole_assumption_is_stated_and_partial_methods_are_marked(
    linked, tmp_path
):
    result = se.ope(**linked | {"outcomes": linked["outcomes"][["reward", "late"]]})
    claim = "the action and the context ('segment') affect 'late' only through the reward"
    assert claim in result.checks[-1].message
    assert claim in result.verdicts["target"].reason
    marks = {"bayes-rcfme": "the link's uncertainty", "cfmp": "the log's uncertainty"}
    for table in (result.values, result.differences):
        assert table.set_index("method")["leaves_out"].dropna().to_dict() == marks
    assert "cfmp" not in repr(result)
    alone = se.ope(**linked | {"outcomes": linked["outcomes"][["reward", "late"]]}, methods="cfmp")
    assert marks["cfmp"] in " ".join(repr(alone).split())
    assert result.to_arviz()["posterior"]["leaves_out"].sel(estimator="cfmp") == marks["cfmp"]
    main, appendix = result.report(tmp_path / "page.html").read_text().split('id="appendix"')
    assert "cfmp (leaves out the log" in appendix and "by method." in appendix
    assert "by method." not in main and "links the reward to “late”" in main


def test_advice_on_data_follows_the_difference_and_not_the_value():
    table = worlds.contexts(rng(), 300, 1)
    result = se.ope(
        **worlds.logged(rng(1), table, 0.5, lambda t, a: 9 * t["x0"] + a), **worlds.BOTH, **QUICK
    )
    own, gap = result.variances.iloc[0], result.difference_variances.iloc[0]
    assert own["target"] > 10 * own["log"]
    assert gap["log"] > 10 * gap["target"]
    assert gap["log"] + gap["target"] == pytest.approx(
        result.difference("treat", "control")["sd"] ** 2
    )
