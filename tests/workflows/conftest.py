import pytest

from selective_eval import evaluate, simulate_log


@pytest.fixture(scope="package")
def roles():
    return {"decision": "accepted", "outcome": "failed", "decider": "decider", "features": ["x"]}


@pytest.fixture(scope="package")
def table():
    return simulate_log(cases=1_500, deciders=15, seed=11)


@pytest.fixture(scope="package")
def evaluation(table, roles):
    """Everything that runs by default."""
    options = {"sampler": {"chains": 2}, "truth": "true_failed", "progress": False}
    return evaluate(table, **roles, scores="score", rates=[0.1, 0.5, 0.9, 1], **options)
