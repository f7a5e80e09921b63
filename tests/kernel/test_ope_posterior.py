"""One posterior, within the reward's range, behind every figure of `ope`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import beta, norm

import selective_eval as se
from benchmarks import guard_worlds as worlds
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.posterior import UNIT, Posterior, edges_of
from tests.kernel.test_ope_design import QUICK


@given(st.floats(-0.2, 1.2), st.floats(1e-4, 1), st.sampled_from([UNIT, (0, np.inf), (-np.inf, 1)]))
def test_draws_stay_inside_the_edges_and_match_the_summary(mean, sd, edges):
    posterior = Posterior(Gaussian(np.array([mean]), {"log": np.array([[sd**2]])}), edges)
    draws, (value, *ends) = posterior.draws(4000)[:, 0], posterior.ends(0.9)[0]
    assert edges[0] <= draws.min() and draws.max() <= edges[1]
    assert np.mean(np.minimum(draws - edges[0], edges[1] - draws) < 1e-4 * sd) < 0.03
    assert draws.mean() == pytest.approx(value, abs=1e-6 * sd)
    assert_allclose(np.quantile(draws, [0.05, 0.95]), ends, atol=0.05 * sd)


def test_away_from_an_edge_it_is_the_beta_with_those_moments():
    truth = beta(30, 70)
    posterior = Posterior(Gaussian(np.array([0.3]), {"log": np.array([[truth.var()]])}), UNIT)
    assert_allclose(posterior.ends(0.9)[0], [0.3, *truth.interval(0.9)])


def test_edges_are_those_that_the_values_show():
    noise = np.random.default_rng(0).standard_normal(500)
    assert edges_of(noise) == edges_of(noise + 50) == (-np.inf, np.inf)
    assert edges_of(np.exp(noise)) == edges_of(noise.clip(0)) == (0, np.inf)
    assert edges_of(norm.cdf(noise)) == edges_of(1.0 * (noise > 2)) == UNIT
    assert edges_of(-1.0 * (noise > 0)) == (-1, 0)


def test_the_table_the_differences_the_verdicts_and_arviz_agree_on_rare_clicks(tmp_path):
    given, _ = worlds.rare_clicks(900, 0.008, np.random.default_rng(0))
    result = se.load(se.ope(**given).save(tmp_path / "ope.nc"))
    draws = result.to_arviz()["posterior"]["value"].stack(sample=("chain", "draw"))
    assert (given["log"].groupby("action")["reward"].sum() == 0).any()
    assert float(draws.min()) > 0
    for row in result.values.query("method.str.startswith('bayes')").itertuples():
        own = draws.sel(estimator=row.method, policy=row.policy).values
        assert own.mean() == pytest.approx(row.value)
        assert_allclose(np.quantile(own, [0.05, 0.95]), [row.lower, row.upper], atol=0.15 * row.sd)
    headline = draws.sel(estimator="bayes-dr")
    means = result.statistics.query("statistic == 'mean'").set_index("policy")["value"]
    assert_allclose(means, headline.mean("sample").sel(policy=list(means.index)))
    effects = result.effects.query("statistic == 'mean'").set_index("policy")
    for name, verdict in result.verdicts.items():
        gap = (headline.sel(policy=name) - headline.sel(policy="(logged)")).values
        expected, ends = [gap.mean(), *np.quantile(gap, [0.05, 0.95])], ["value", "lower", "upper"]
        for found in (verdict.difference, result.difference(name)[ends], effects.loc[name, ends]):
            assert_allclose(np.array(found, float), expected, atol=1e-9)
    wins = np.bincount(headline.argmax("policy"), minlength=13) / headline.sizes["sample"]
    assert_allclose(
        result.values.query("method == 'bayes-dr'")["probability_best"], wins[:12], atol=1e-3
    )


def test_intervals_of_rare_events_hold_about_as_often_as_they_say():
    holds = []
    for seed in range(12):
        given, truth = worlds.rare_clicks(600, 0.04, np.random.default_rng(seed))
        rows = se.ope(**given, **QUICK).values
        holds += rows["policy"].map(truth).between(rows["lower"], rows["upper"]).tolist()
    assert 0.83 < np.mean(holds) < 0.97


def test_verdicts_allow_for_the_number_of_policies_but_not_for_copies():
    given, _ = worlds.many_placebos(np.random.default_rng(0))
    table = se.ope(**given, **QUICK).differences
    stretch = table.eval("(joint_upper - value) / sd")
    assert stretch.between(2.2, norm.isf(0.05 / 20)).all()

    log = given["log"].assign(reward=lambda t: t["reward"] + 0.6 * t["action"] * t["x1"].gt(0))
    rules = given["target"] | {"real": 1 * (log["x1"] > 0)}
    given |= {"log": log, "out_of_sample": list(rules)}
    result = se.ope(**given | {"target": rules}, **QUICK)
    rows = result.differences.set_index("policy")
    found = {name: own.finding != "not-established" for name, own in result.verdicts.items()}
    assert found == rows.eval("joint_lower * joint_upper > 0").to_dict()
    assert sum(found.values()) < rows.eval("lower * upper > 0").sum()
    copies = se.ope(**given | {"target": dict.fromkeys(rules, rules["real"])}, **QUICK)
    assert_allclose(copies.differences["joint_lower"], copies.differences["lower"], atol=0.005)
    assert copies.values["probability_best"].nunique() == 1
