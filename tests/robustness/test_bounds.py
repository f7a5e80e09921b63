"""The worst case by hand, and the robust range in worlds with known truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import binomtest

from benchmarks.design_checks import ALL_WORLDS, one_run, summary
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.bounds import robust_range, worst_case
from selective_eval.methods.reweighting import End
from selective_eval.methods.settings import CurveSettings
from selective_eval.outcomes.stages import Stages
from selective_eval.simulate.logs import simulate_log

RATES = np.array([0.2, 0.5, 0.8])


def both(table, rates=RATES, level=0.9, **roles):
    log = DecisionLog(table, decision="accepted", outcome="failed", **roles)
    arguments = (
        Stages.of(log),
        table["score"].to_numpy(float),
        np.array(rates),
        CurveSettings(level=level),
    )
    return robust_range(*arguments), worst_case(*arguments)


def assert_same(first, second):
    assert_array_equal([first.lower, first.upper], [second.lower, second.upper])


def test_worst_case_counts_pending_cases_as_unknown_and_trial_cases_as_known():
    table = pd.DataFrame(
        {
            "score": [1, 2, 3, 4, 5],
            "accepted": [1, 1, 0, 0, 1],
            "trial": [0, 0, 1, 0, 0],
            "failed": [1, np.nan, 1, 0, 0],
            "weight": [1, 2, 1, 2, 4],
        }
    )
    _, worst = both(table, [0.2, 0.4, 1], weight="weight", trial="trial")
    assert_allclose([worst.lower, worst.upper], [[0.1, 0.2, 0.2], [0.2, 0.4, 0.6]])
    assert np.isnan(worst.estimate).all()


def test_the_range_is_the_worst_case_with_nobody_to_compare():
    table = simulate_log(cases=600, deciders=6).assign(court=lambda t: t["decider"])
    assert_same(*both(table))
    assert_same(*both(table, decider="decider", strata=["court"]))


def test_a_higher_level_widens_the_range():
    table = simulate_log()
    narrow, wide = (both(table, level=level, decider="decider")[0] for level in (0.5, 0.99))
    assert (wide.upper - wide.lower > narrow.upper - narrow.lower).all()


def test_one_rate_does_not_depend_on_the_others_asked_for():
    table = simulate_log()
    alone, among = (both(table, rates, decider="decider")[0] for rates in ([0.5], RATES))
    assert (alone.lower[0], alone.upper[0]) == (among.lower[1], among.upper[1])


def test_a_decider_who_accepts_everyone_gives_the_survey_samplers_interval():
    fails = np.tile([1, 0, 0, 0], 2_000)
    table = pd.DataFrame({"score": 0, "decider": np.repeat([1, 0], 4_000), "failed": fails})
    robust, _ = both(table.assign(accepted=table["decider"]), [1], decider="decider")
    margin = 1.645 * np.sqrt(0.25 * 0.75 / 4_000 * (1 - 1 / 2))
    assert_allclose([robust.lower[0], robust.upper[0]], [0.25 - margin, 0.25 + margin], atol=5e-4)


@pytest.mark.parametrize("events", [0, 3, 40])
def test_an_end_is_wilsons_limit(events):
    expected = binomtest(events, 40).proportion_ci(0.9, method="wilson").low
    assert End(events / 40, 40).lower_limit(CurveSettings().standard_errors) == pytest.approx(
        expected
    )


def test_ends_that_cross_give_the_worst_case():
    # The strict decider's known failures alone exceed all that the lenient one's cases allow.
    lenient = pd.DataFrame({"decider": "A", "accepted": 1, "failed": [1] + [0] * 499})
    strict = pd.DataFrame({"decider": "B", "accepted": [1, 0] * 250, "failed": 1})
    robust, worst = both(pd.concat([lenient, strict]).assign(score=0), decider="decider")
    assert_same(robust, worst)


@pytest.mark.parametrize(
    ("world", "widest"),
    [
        ("batch", 0.55),
        ("binary", 0.6),
        ("court-declared", 0.85),
        ("good-accounts-sampled", 0.6),
        ("no-slack-small-caseloads", 0.8),
    ],
)
def test_the_range_covers_and_is_narrower_than_the_worst_case(world, widest):
    row = summary(pd.DataFrame([one_run(ALL_WORLDS[world](seed)) for seed in range(1000, 1015)]))
    assert row["coverage_mean"] >= 0.9
    assert row["width_over_worst_case"] <= widest


def test_outcome_dependent_weights_in_small_strata_do_not_bias_the_range():
    misses = 0
    for seed in range(12):
        rng, cases = np.random.default_rng(seed), 8_000
        decider, fails = rng.integers(40, size=cases), rng.random(cases) < expit(-1)
        accepted = rng.random(cases) < rng.uniform(0.5, 1.0, 40)[decider]
        table = pd.DataFrame({"decider": decider, "accepted": accepted | fails, "failed": fails})
        table["weight"] = np.where(accepted & ~fails, 5, 1)
        table = table.assign(score=0, court=rng.integers(300, size=cases))
        sample = table[rng.random(cases) < 1 / table["weight"]]
        robust, worst = both(sample, [1], decider="decider", strata=["court"], weight="weight")
        # No refused case fails, so the worst case's lower end is the truth.
        misses += robust.lower[0] > worst.lower[0]
    assert misses <= 2
