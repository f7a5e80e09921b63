"""The sampler's coordinates mend the geometry, and change no posterior."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from selective_eval import DecisionLog, simulate_log
from selective_eval.cfbi.sampling.axes import principal_axes
from selective_eval.cfbi.sampling.bending import QuadraticMap
from selective_eval.log.derived import full_design

SIZE = 5


def banana(y):
    """A standard normal, once y[2] is measured from the curve 0.8 y[0]² - 0.5 y[0] y[1]."""
    off = y[2] - 0.8 * y[0] ** 2 + 0.5 * y[0] * y[1]
    straight = np.r_[y[:2], off, y[3:]]
    pull = off * np.array([1.6 * y[0] - 0.5 * y[1], -0.5 * y[0], 0, 0, 0])
    return -straight @ straight / 2, pull - straight


def test_a_bend_finds_the_curve_of_a_banana():
    curves = QuadraticMap.of(banana, SIZE, 2).curves
    np.testing.assert_allclose(curves[2], [[1.6, -0.5], [-0.5, 0]], atol=1e-12)
    assert not curves[3:].any()


@given(st.integers(0, 999), st.integers(0, SIZE))
def test_any_bend_keeps_volumes_and_has_the_right_gradient(seed, directions):
    rng = np.random.default_rng(seed)
    mixing, y = rng.normal(size=(SIZE, SIZE)), rng.normal(size=SIZE)

    def wavy(y):
        return np.sin(mixing @ y + 1).sum(), np.cos(mixing @ y + 1) @ mixing

    bend = QuadraticMap.of(wavy, SIZE, directions)
    jacobian = approx_fprime(y, lambda y: bend.applied(y[None])[0])
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-5)
    (value, gradient), (bent_value, bent_gradient) = (
        bend.pulled_back(wavy)(y),
        wavy(bend.applied(y[None])[0]),
    )
    assert value == pytest.approx(bent_value)
    np.testing.assert_allclose(gradient, bent_gradient @ jacobian, atol=1e-4)


def test_principal_axes_only_turn_each_spline_and_find_its_uninformed_line():
    rng = np.random.default_rng(0)
    table = simulate_log(cases=3_000).assign(even=rng.random(3_000), kind=list("abc") * 1_000)
    log = DecisionLog(table, decision="accepted", outcome="failed", features=["x", "even", "kind"])
    design, by_case = full_design(log), rng.random(3_000)
    information, partners, loadings = principal_axes(design, by_case)
    turn, families = np.zeros((len(partners),) * 2), np.array(design.families[: len(partners)])
    np.add.at(turn, (np.arange(len(turn))[:, None], partners), loadings)
    np.testing.assert_allclose(turn @ turn.T, np.eye(len(turn)), atol=1e-12)
    assert not turn[families[:, None] != families].any()
    np.testing.assert_allclose(information[: len(turn)], (turn.T @ design.numbers) ** 2 @ by_case)
    even = np.flatnonzero(families == "even")
    assert information[even].min() < design.sums(by_case, power=2)[even].min() / 20


@pytest.mark.parametrize(("precision", "is_bent"), [(1, True), (50, False)])
def test_a_bend_is_dropped_where_rough_coordinates_would_make_it_overshoot(precision, is_bent):
    def ridge(y):
        pull = precision * (y[1] - y[0] ** 2 / 2)
        return -(y[0] ** 2 + pull**2 / precision) / 2, np.array([y[0] * (pull - 1), -pull])

    moved = QuadraticMap.of(ridge, 2, 1).if_it_helps(ridge).applied(np.array([[2.0, 0.0]]))
    np.testing.assert_allclose(moved, [[2, 2 * is_bent]], atol=1e-9)
