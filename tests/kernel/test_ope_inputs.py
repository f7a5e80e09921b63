"""A policy's index, and propensities that cannot be the logging policy's."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import selective_eval as se
from selective_eval.kernel import KernelSettings

ROLES = {"context": "x", "action": "action", "reward": "reward"}


def bandit(seed=0, rows=400):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    chance = expit(1.5 * x)
    action = (rng.random(rows) < chance).astype(int)
    reward = (2 * action - 1) * x + rng.normal(0, 0.1, rows)
    right = np.where(action, chance, 1 - chance)
    columns = {"right": right, "of_treatment": chance, "half": 0.5}
    return pd.DataFrame({"x": x, "action": action, "reward": reward, **columns})


def value(log, policy):
    return se.ope(log, **ROLES, target=policy, methods="cfme").values["value"][0]


def test_a_policy_sees_the_logs_own_index():
    log = bandit().sample(frac=1, random_state=0)
    choice = (log["x"] > 0).astype(int)
    expected = value(log, lambda rows: (rows["x"] > 0).to_numpy(int))
    assert expected == pytest.approx(log["x"].abs().mean(), abs=0.03)
    assert value(log, lambda rows: choice.loc[rows.index]) == expected
    assert value(log, lambda rows: choice[::-1]) == expected
    assert value(log, lambda rows: {1: choice[::-1], 0: 1 - choice}) == pytest.approx(expected)
    for foreign in (choice.set_axis(log.index + 1_000), choice.reset_index(drop=True)):
        with pytest.raises(se.InputError, match="index that is not that of the contexts"):
            value(log, lambda rows, foreign=foreign: foreign)
    named = log.set_axis(log.index.map(str))
    assert value(named, lambda rows: choice.reset_index(drop=True)) == expected


def status(log, column):
    settings = KernelSettings(lengthscales={"x": 1}, action_correlation=0, ridge=0.1)
    result = se.ope(
        log, **ROLES, target=lambda rows: 0, propensity=column, methods="ips", settings=settings
    )
    return next(check.status for check in result.checks if check.name == "propensities")


@pytest.mark.parametrize("seed", range(3))
def test_only_wrong_propensities_fail(seed):
    found = [status(bandit(seed), column) for column in ("right", "half", "of_treatment")]
    assert found == ["pass", "fail", "fail"]


def test_a_policy_that_never_takes_an_action_has_no_wrong_propensities():
    log = bandit()
    log.loc[log["x"] > 0, ["action", "right"]] = 1
    assert status(log, "right") == "pass"


def test_the_dense_solver_has_a_limit_and_no_rank():
    options = {**ROLES, "target": lambda rows: 0, "methods": "cfme"}
    with pytest.raises(se.InputError, match="up to 12,000 rows"):
        se.ope(bandit(rows=12_001), **options, settings=KernelSettings(solver="dense"))
    for solver in ("dense", "auto", "low-rank"):
        result = se.ope(bandit(), **options, settings=KernelSettings(solver=solver, max_rank=5))
        told = "--max-rank does not apply" in " ".join(result.about["notices"])
        assert told == (solver != "low-rank")
