import pytest

from selective_eval import DecisionLog, default_priors, simulate_log
from selective_eval.cfbi.fitting import fit_model
from selective_eval.cfbi.sampler import Sampler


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
    return fit_model(request.param, log, default_priors(request.param), sampler, seed=0)
