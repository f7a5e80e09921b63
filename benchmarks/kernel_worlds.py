"""The two worlds of Martinez-Taboada and Sejdinovic (2022), with known policy values."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from selective_eval.core.arrays import Floats
from selective_eval.simulate.bandits import Bandit


def setting_a(logged: int, second: int, seed: int = 0, alphas: ArrayLike | None = None) -> Bandit:
    """Simulate Setting A of Martinez-Taboada and Sejdinovic (2022). N(5, 2) is read as sd 2."""
    rng = np.random.default_rng(seed)
    grid = np.linspace(-2, 1, 13) if alphas is None else np.asarray(alphas)
    u, a = rng.normal(5, 2, logged), rng.normal(0, 4, logged)
    reward = u + a + rng.normal(0, 0.05, logged)
    actions = {alpha: alpha * u + rng.normal(0, 0.05, logged) for alpha in grid}
    truth = 2 * np.sin(2.5 * (1 + grid)) * np.exp(-(4 * (1 + grid) ** 2 + 0.005) / 8)
    outcomes = _second(rng, second, lambda r: 2 * np.sin(r / 2), 0.05)
    return _paper_world(u, a, reward, actions, outcomes, truth)


def setting_b(logged: int, second: int, seed: int = 0, alphas: ArrayLike | None = None) -> Bandit:
    """Simulate the same paper's Setting B."""
    rng = np.random.default_rng(seed)
    grid = np.linspace(-8, 8, 17) if alphas is None else np.asarray(alphas)
    u, a = rng.normal(5, 2, logged), rng.normal(0, 3, logged)
    reward = np.cos(u) + np.sin(a) + rng.normal(0, 0.5, logged)
    actions = {alpha: rng.normal(2 * np.sin(alpha), 0.5, logged) for alpha in grid}
    # The reward is a sum of independent terms, so the mean of exp(i r) is a product.
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)
    weights = weights / weights.sum()
    from_context = np.exp(1j * np.cos(5 + 2 * nodes)) @ weights
    from_action = np.exp(1j * np.sin(2 * np.sin(grid)[:, None] + 0.5 * nodes)) @ weights
    truth = 1.5 * np.exp(-(0.5**2) / 2) * np.imag(from_context * from_action)
    outcomes = _second(rng, second, lambda r: 1.5 * np.sin(r), 0.2)
    return _paper_world(u, a, reward, actions, outcomes, truth)


def _second(
    rng: np.random.Generator, size: int, link: Callable[[Floats], Floats], noise: float
) -> pd.DataFrame:
    reward = rng.uniform(-2, 2, size)
    return pd.DataFrame({"reward": reward, "outcome": link(reward) + rng.normal(0, noise, size)})


def _paper_world(
    u: Floats,
    a: Floats,
    reward: Floats,
    actions: Mapping[float, Floats],
    outcomes: pd.DataFrame,
    truth: Floats,
) -> Bandit:
    names = [f"{alpha:g}" for alpha in actions]
    policies = [
        pd.DataFrame({"policy": name, "u": u, "action": chosen})
        for name, chosen in zip(names, actions.values(), strict=True)
    ]
    log = pd.DataFrame({"u": u, "action": a, "reward": reward})
    values = dict(zip(names, truth.tolist(), strict=True))
    return Bandit(log, pd.concat(policies, ignore_index=True), outcomes, ("u",), values)
