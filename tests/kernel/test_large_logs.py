"""Shortcuts for many rows and many policies agree with the plain sums."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from selective_eval.kernel import pivots
from selective_eval.kernel.kernels import RBF
from selective_eval.kernel.targets import Cases, Targets, first_equal


@pytest.mark.parametrize("seed", range(3))
def test_a_weighted_sample_gives_the_low_rank_error_of_all_points(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(20_000, 2))
    basis = pivots.pivoted_basis(RBF(1.0), points, points, max_rank=30)
    imbalance = np.c_[rng.standard_t(3, len(points)), points[:, 0] > 2, np.zeros(len(points))]
    plenty = np.full(3, np.inf)
    own, bound = pivots.missed_variance(basis, points, imbalance, plenty)
    monkeypatch.setattr(pivots, "_MOST_IN_ERROR_ESTIMATE", 4_000)
    sampled_own, sampled_bound = pivots.missed_variance(basis, points, imbalance, plenty)
    assert sampled_bound[0] != bound[0]
    np.testing.assert_allclose(sampled_bound, bound, rtol=0.1)
    np.testing.assert_allclose(np.diag(sampled_own), np.diag(own), rtol=0.15)


@given(st.integers(0, 999))
def test_each_policys_own_functions_have_the_covariance_of_their_cases_means(seed):
    rng, cases, policies = np.random.default_rng(seed), 30, 4
    actions = rng.integers(3, size=(policies, cases))
    rows = [np.c_[np.arange(cases), own].astype(float) for own in actions]
    targets = Targets.of([Cases.of(own) for own in rows], context_columns=1)
    values, functions = rng.normal(size=(len(targets.points), 3)), rng.integers(3, size=6)
    contrasts = rng.integers(-1, 2, size=(policies, 6)).astype(float)
    by_case = sum(
        values[targets.places(own)][:, functions] * weights
        for own, weights in zip(rows, contrasts, strict=True)
    )
    found = targets.sampling_covariance(values, contrasts, functions)
    np.testing.assert_allclose(found, np.cov(by_case.T) / cases, atol=1e-12)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=12))
def test_equal_columns_take_the_place_of_the_first(kinds):
    columns = np.random.default_rng(0).random((7, 5))[:, kinds] * (1 + 1e-9 * np.arange(len(kinds)))
    assert list(first_equal(columns)) == [kinds.index(kind) for kind in kinds]
