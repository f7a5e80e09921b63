"""A tape gives PyTensor's own values and gradients, for any expression and for every model."""

import pickle
import subprocess
import sys

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from selective_eval import DecisionLog
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.sampling import tape
from selective_eval.cfbi.sampling.builder import build_model
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.recording import Cells, Recorder
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods.registry import MODELS

PLAIN = pytensor.compile.Mode(linker="py", optimizer=None)
SIZE = 7
# Each takes two vectors of SIZE and gives one, which is finite.
EXPRESSIONS = [
    lambda x, y: x * y - 0.3,
    lambda x, y: 1.0 * x + 0.0 - y[2],
    lambda x, y: x[::-1] / (1 + y**2),
    lambda x, y: pt.sqrt(1.5 + pt.tanh(x)) - y.mean(),
    lambda x, y: pt.log(pt.sigmoid(x)) + pt.log1p(pt.softplus(y)),
    lambda x, y: pt.erfc(x) ** 1.7 + 2.0 ** pt.tanh(-y),
    lambda x, y: pt.maximum(x, y[::-1] + 0.1) + x.min(),
    lambda x, y: pt.switch(pt.gt(x, 0.1) & pt.le(y, 1), pt.exp(-(x**2)), y),
    lambda x, y: x.cumsum()[[0, 0, 1, 2, 2, 6, 3]] * pt.concatenate([y[3:], np.ones(3)]) / 4,
    lambda x, y: (x[:, None] * y * np.tri(SIZE)).sum(axis=1) / 4 + x[:0].sum(),
    lambda x, y: np.tri(SIZE) @ x / 4 + pt.stack([y[0], *y[[1] * 6]]),
]
OTHER_PRIORS = {
    "failure_level": "StudentT(nu=4, mu=0.2, sigma=2)",
    "decider_scale": "HalfStudentT(nu=3, sigma=0.7)",
    "refusal_precision": "LogNormal(mu=0.1, sigma=0.5)",
    "failure_family_scale": "Gamma(alpha=2, beta=7)",
    "rho": "TruncatedNormal(mu=0.2, sigma=0.4, lower=-0.3, upper=1)",
}
REQUESTS = {name: Request(model, model.priors) for name, model in MODELS.items()} | {
    "literal": Request(MODELS["cfbi"], MODELS["cfbi"].priors, literal=True),
    "other priors": Request(
        MODELS["cfbi-probit"], MODELS["cfbi-probit"].priors.overridden(OTHER_PRIORS)
    ),
}


def on_a_tape(expression, inputs, at):
    recorder = Recorder(SIZE)
    recorder.define(inputs, Cells(np.arange(SIZE)))
    wanted = np.atleast_1d(recorder.record(expression))
    (steps, work), found = recorder.tape().workspace(), np.empty(1)
    tape.forwards(steps, work, at, wanted, found)
    return np.append(found, tape.backwards(steps, work, wanted, np.ones(1), SIZE))


@pytest.mark.parametrize("seed", range(3 * len(EXPRESSIONS)))
def test_a_random_expression_has_pytensors_value_and_gradient(seed):
    rng, inputs = np.random.default_rng(seed), pt.dvector(shape=(SIZE,))
    made = [inputs, 0.5 * inputs[::-1]]
    for choice in (*rng.integers(len(EXPRESSIONS), size=3), seed % len(EXPRESSIONS)):
        made.append(EXPRESSIONS[choice](made[-1], made[rng.integers(len(made))]))
    total, at = (made[-1] * rng.normal(size=SIZE)).sum(), rng.normal(size=SIZE)
    theirs = pytensor.function([inputs], [total, pytensor.grad(total, inputs)], mode=PLAIN)(at)
    np.testing.assert_allclose(on_a_tape(total, inputs, at), np.append(*theirs), 1e-7, 1e-10)


def test_a_branch_that_is_not_taken_may_be_undefined():
    inputs, at = pt.dvector(), np.linspace(-3, 3, SIZE)
    found = on_a_tape(pt.switch(inputs > 0, pt.log(inputs), 0.0).sum(), inputs, at)
    np.testing.assert_allclose(found, [np.log(6), 0, 0, 0, 0, 1, 1 / 2, 1 / 3])


def test_an_unknown_operation_is_refused_by_name():
    inputs = pt.dvector()
    with pytest.raises(NotImplementedError, match="Cos"):
        on_a_tape(pt.cos(inputs).sum(), inputs, np.ones(SIZE))


@pytest.fixture(scope="module")
def rich_log(table):
    more = table.assign(kind=list("abc") * 200, court=np.arange(600) % 13)
    roles = {"decision": "accepted", "outcome": "failed", "decider": "decider", "strata": "court"}
    return DecisionLog(more, **roles, features=["x", "kind"])


@pytest.mark.parametrize("name", REQUESTS)
def test_the_density_its_gradient_and_the_variables_are_pymcs_own(name, rich_log):
    request = REQUESTS[name]
    data = ModelData.of(
        rich_log,
        KnownOutcomes.observed(rich_log),
        splines=request.model.splines,
        merge_twins=not request.literal,
    )
    problem, model = Problem.of(request, data), build_model(request, data)
    position = np.random.default_rng(0).normal(0, 0.3, problem.flat.size)
    places = problem.flat.places
    point = [position[places[rv.name] if rv.ndim else places[rv.name][0]] for rv in model.free_RVs]
    shown = problem.flat.dataset(position[None, None])
    logp, variables = model.logp(), model.replace_rvs_by_values([model[n] for n in shown])
    outputs = [logp, *pytensor.grad(logp, model.value_vars), *variables]
    value, *rest = pytensor.function(model.value_vars, outputs, mode=PLAIN)(*point)
    ours = [*problem.density()(position), *(values.values.ravel() for values in shown.values())]
    np.testing.assert_allclose(np.hstack(ours), np.hstack([value, *rest]), rtol=1e-7, atol=1e-7)
    for held in set(shown) & set(request.priors):
        coordinate = request.priors[held].unconstrained(shown[held].values.flat[0])
        assert coordinate == pytest.approx(position[places[held][0]])


def test_a_worker_samples_without_importing_pymc(log):
    problem = Problem.of(
        REQUESTS["cfbi"], ModelData.of(log, KnownOutcomes.observed(log), splines=False)
    )
    script = """
import pickle, sys, numpy
import selective_eval.cfbi.sampling.chains
problem = pickle.load(sys.stdin.buffer)
print(problem.density()(numpy.zeros(problem.flat.size))[0], "pymc" in sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(problem), capture_output=True
    )
    assert done.stdout.decode().split() == [
        str(problem.density()(np.zeros(problem.flat.size))[0]),
        "False",
    ]
