"""Bounds under hidden confounding, and the verdicts of `ope`."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import expit

from selective_eval import load, ope
from selective_eval.kernel.confounding import BiasBounds
from selective_eval.kernel.sample import Sample
from tests.kernel.test_ope_estimates import ALWAYS, ROLES, confounded

AGAINST_CONTROL = {**ROLES, "target": ALWAYS, "baseline": "control", "methods": "bayes-dr"}


@settings(max_examples=20)
@given(st.integers(0, 999), st.floats(1, 20), st.booleans())
def test_the_leeway_solves_the_linear_programme(seed, odds_ratio, binary):
    values = np.random.default_rng(seed).lognormal(size=60)
    values = 1.0 * (values > 2) if binary else values
    down, up = BiasBounds(values, np.zeros(60), np.arange(60), Sample(np.ones(60))).at(odds_ratio)
    limits = {"A_eq": np.ones((1, 60)), "b_eq": [60], "bounds": (1 / odds_ratio, odds_ratio)}
    lowest, highest = linprog(values / 60, **limits).fun, -linprog(-values / 60, **limits).fun
    assert values.mean() - down.mean() == pytest.approx(lowest, abs=1e-5)
    assert values.mean() + up.mean() == pytest.approx(highest, abs=1e-5)


def test_the_bound_just_reaches_the_truth_at_the_true_strength():
    """The hidden sign is the whole reward, which makes the bound at an odds ratio of 3 exact."""
    rng = np.random.default_rng(0)
    sign = rng.choice([0, 1], 1400)
    action = 1 * (rng.random(1400) < expit(np.log(3) * (2 * sign - 1)))
    log = pd.DataFrame({"action": action, "reward": sign})
    result = ope(log, **AGAINST_CONTROL | {"context": ()})
    bounds = result.sensitivity.set_index("odds_ratio")
    assert bounds["lowest"][1.0] == pytest.approx(0.5, abs=0.06)
    assert bounds["lowest"][3.0] == pytest.approx(0, abs=0.06)
    assert bounds["lower"].is_monotonic_decreasing
    assert bounds["upper"].is_monotonic_increasing
    assert bounds["lower"][3.0] < 0 < bounds["lower"][2.0]
    assert 2 < result.verdicts["treat"].break_even_odds_ratio < 3


@pytest.mark.parametrize(
    ("effect", "lower_is_better", "finding"),
    [
        (1, False, "better-under-assumption"),
        (1, True, "worse"),
        (-1, False, "worse"),
        (0, False, "not-established"),
    ],
)
def test_the_verdict_follows_the_effect(effect, lower_is_better, finding):
    log = confounded(30, reward=lambda x, a, e: x + effect * a + e)
    result = ope(log, **AGAINST_CONTROL, lower_is_better=lower_is_better, level=0.99)
    (verdict,) = result.verdicts.values()
    assert (verdict.policy, verdict.baseline, verdict.finding) == ("treat", "control", finding)
    assert (verdict.break_even_odds_ratio > 1) == (effect != 0)
    assert verdict.difference[1] == pytest.approx(result.difference("treat", "control")["lower"])


def test_a_policy_is_not_better_than_itself():
    target = {"one": ALWAYS["treat"], "control": ALWAYS["treat"]}
    result = ope(confounded(31, 60), **AGAINST_CONTROL | {"target": target})
    assert result.verdicts["one"].finding == "not-established"
    assert result.sensitivity["highest"].abs().max() < 1e-9


def test_verdicts_reach_every_output(tmp_path):
    result = ope(confounded(32), **AGAINST_CONTROL, propensity="chance")
    verdict = result.verdicts["treat"]
    result.write(tmp_path)
    summary, saved = json.loads((tmp_path / "summary.json").read_text()), load(tmp_path / "ope.nc")
    assert summary["headline"] == "bayes-dr"
    assert summary["verdicts"][0]["reason"] == verdict.reason
    assert saved.verdicts == result.verdicts
    pd.testing.assert_frame_equal(saved.sensitivity, result.sensitivity)
    assert "drawn with the chances in 'chance'" in " ".join(repr(result).split())
    strength = f"by a factor of {verdict.break_even_odds_ratio:.2f}"
    assert strength in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_of_many_policies_the_best_opens_the_report(tmp_path):
    target = {f"share {k}": lambda _, k=k: {0: 1 - k / 5, 1: k / 5} for k in range(5)}
    options = {"target": target, "methods": "bayes-dr", "propensity": "chance"}
    result = ope(confounded(33), **ROLES, **options, lower_is_better=True)
    page = result.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.count('<section class="verdict') == 1
    assert "“share 0” against" in page
    assert "“share 0” has the lowest" in page
    assert page.count("It is worse if") == sum(
        v.finding == "worse" for v in result.verdicts.values()
    )


def test_a_verdict_that_rests_on_extrapolation_says_so():
    log = confounded(34, 300).assign(action=lambda rows: rows["action"] * (rows["x"] < 0.7))
    log["reward"] = 3 * log["action"] + np.sin(np.arange(300))
    target = {"all": ALWAYS["treat"], "some": lambda rows: 1 * (rows["x"] < 0.7)}
    verdicts = ope(log, **ROLES, target=target, methods="bayes-dr").verdicts.values()
    assert {own.finding for own in verdicts} == {"better-under-assumption"}
    assert ["unlike any that were logged" in own.reason for own in verdicts] == [True, False]
