"""The refused cases' failure probabilities, against simulated truth."""

from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit

from selective_eval.core.messages import InputError
from selective_eval.kernel.probabilities import into_unit_interval
from selective_eval.kernel.refused import RefusedPosterior, fit_refused


def world(seed, cases=400, columns=1, intercept=-0.5, noise=1.5):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((cases, columns))
    risk = features[:, 0] if columns else np.zeros(cases)
    probability = expit(intercept + 1.5 * risk)
    accepted = risk + noise * rng.standard_normal(cases) < 0
    return features, accepted, (rng.random(cases) < probability) & accepted, probability


def draw(features, accepted, failed, weights=None):
    weights = np.ones(len(accepted)) if weights is None else weights
    posterior = fit_refused(features, accepted, failed, weights)
    return posterior, np.vstack(
        list(posterior.failure_probabilities(features[~accepted], np.arange(300), 1))
    )


def test_intervals_cover_the_refused_rate_without_bias():
    errors, covered = [], []
    for seed in range(30):
        *log, probability = world(seed)
        rates, truth = draw(*log)[1].mean(axis=1), probability[~log[1]].mean()
        errors.append(rates.mean() - truth)
        covered.append(np.quantile(rates, 0.05) <= truth <= np.quantile(rates, 0.95))
    assert abs(np.mean(errors)) < 0.03
    assert np.mean(covered) >= 0.8


def test_without_features_the_posterior_is_the_binomial_one():
    features, accepted, failed, _ = world(0, cases=2000, columns=0)
    rates, rate = draw(features, accepted, failed)[1].mean(axis=1), failed[accepted].mean()
    assert rates.mean() == pytest.approx(rate, abs=0.003)
    assert rates.std() == pytest.approx(np.sqrt(rate * (1 - rate) / accepted.sum()), rel=0.15)


def test_a_cut_off_warns_and_widens():
    overlap, overlap_draws = draw(*world(1, cases=1000, noise=3.0)[:3])
    cut, cut_draws = draw(*world(1, cases=1000, noise=0.0)[:3])
    assert [check.status for check in overlap.checks()] == ["pass", "pass"]
    assert {check.name: check.status for check in cut.checks()}["kernel-support"] == "warn"
    assert cut_draws.mean(axis=1).std() > 2 * overlap_draws.mean(axis=1).std()


def test_no_failure_among_the_accepted_is_not_certainty():
    features, accepted, failed, _ = world(2, cases=100)
    rates = draw(features, accepted, np.zeros_like(failed))[1].mean(axis=1)
    assert np.quantile(rates, 0.95) > 1 / accepted.sum()


def test_weights_undo_oversampled_failures():
    features, accepted, failed, probability = world(3, cases=8000, intercept=-2.0, noise=3.0)
    kept = failed | (np.arange(8000) % 4 == 0)
    draws = draw(features[kept], accepted[kept], failed[kept], np.where(failed, 1.0, 4.0)[kept])[1]
    assert draws.mean() == pytest.approx(probability[~accepted].mean(), abs=0.04)


def test_row_order_and_saving_change_nothing():
    features, accepted, failed, _ = world(4, columns=3)
    _, draws = draw(features, accepted, failed)
    reversed_, _ = draw(features[::-1], accepted[::-1], failed[::-1])
    fields = asdict(reversed_)
    assert all(isinstance(value, float | np.ndarray) for value in fields.values())
    again = RefusedPosterior(**fields).failure_probabilities(features[~accepted], np.arange(300), 1)
    np.testing.assert_allclose(np.vstack(list(again)), draws, atol=1e-9)


def test_one_accepted_case_is_an_error():
    with pytest.raises(InputError, match="two accepted"):
        fit_refused(np.zeros((5, 1)), np.arange(5) == 0, np.zeros(5, bool), np.ones(5))


@given(arrays(float, (3, 20), elements=st.floats(-2, 2)))
def test_probabilities_keep_each_draws_mean(draws):
    moved = into_unit_interval(draws)
    assert moved.min() >= 0
    assert moved.max() <= 1
    np.testing.assert_allclose(moved.mean(axis=1), np.clip(draws.mean(axis=1), 0, 1), atol=1e-6)
