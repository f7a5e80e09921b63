import pytest

from selective_eval import DecisionLog, simulate_log
from selective_eval.cfbi.sampling.machine_code import load_or_compile
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.methods.registry import MODELS
from tests.cfbi.fits import fitted


@pytest.fixture(scope="package", autouse=True)
def kernels_from_the_disk():
    """A direct call would compile a copy that rounds differently, and change later tests' draws."""
    load_or_compile(model.likelihood for model in MODELS.values())


@pytest.fixture(scope="package")
def table():
    return simulate_log(cases=600, deciders=6, kind="probabilistic", seed=3).set_axis(
        range(10, 610)
    )


@pytest.fixture(scope="package")
def log(table):
    return DecisionLog(
        table, decision="accepted", outcome="failed", decider="decider", features="x"
    )


@pytest.fixture(scope="package", params=["cfbi", "cfbi-probit", "cfbi-flexible"])
def fit(request, log):
    sampler = Sampler(chains=2, draws=400)
    return fitted(request.param, log, sampler)
