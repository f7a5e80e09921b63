"""A tape gives PyTensor's own values and gradients, or it refuses by name."""

import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from selective_eval import DecisionLog
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.priors import _FAMILIES, Prior
from selective_eval.cfbi.sampling import recording, tape
from selective_eval.cfbi.sampling.builder import Builder, build_model
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.recording import Cells, Recorder, flattened
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods.registry import MODELS

PLAIN = pytensor.compile.Mode(linker="py", optimizer=None)
SIZE = 4
# Every expression is of these two halves of the inputs.
INPUTS = pt.dvector("inputs", shape=(2 * SIZE,))
X, Y = INPUTS[:SIZE], INPUTS[SIZE:]
TABLE = X[:, None] * Y[:3]
# The uses of each operation that the tape accepts, under PyTensor's name for it.
ACCEPTED = {
    "Add": [X + Y, 0.0 + X, pt.add(1.5, 2, X, Y[0]), X[0] + np.zeros(3)],
    "Sub": [X - Y, 0.0 - X, X - 0.0],
    "Mul": [X * Y, X * X, 1.0 * X, 0.0 * X, pt.mul(X, -3, Y), X * (Y > 0)],
    "TrueDiv": [X / Y, 1.0 / X, X / 1.0, X / Y[0]],
    "Neg": [-X],
    "Pow": [X**2, X**0.5, 2.7**X, np.array([0.5, 1, 2, 3]) ** X, X[0] ** np.full(3, 2.0)],
    "Sqr": [pt.sqr(X)],
    "Sqrt": [pt.sqrt(X)],
    "Exp": [pt.exp(X)],
    "Log": [pt.log(X)],
    "Log1p": [pt.log1p(X)],
    "Sigmoid": [pt.sigmoid(X)],
    "Softplus": [pt.softplus(X)],
    "Tanh": [pt.tanh(X)],
    "Erfc": [pt.erfc(X)],
    "Maximum": [pt.maximum(X, Y), pt.maximum(0.0, X), pt.maximum(X, pt.log(Y))],
    "LT": [pt.lt(X, Y), pt.lt(0, X)],
    "LE": [pt.le(X, Y), pt.le(X, 1)],
    "GT": [pt.gt(X, Y), pt.gt(0, X)],
    "GE": [pt.ge(X, Y), pt.ge(X, 1)],
    "EQ": [pt.eq(X, Y), pt.eq(X, 0)],
    "AND": [(X > 0) & (Y <= 1), (X > 0) & np.array(True)],
    "Switch": [pt.switch(X > Y, X, Y), pt.switch(X, Y, -np.inf), pt.switch([1, 0, 0, 1], 2, X)],
    "Second": [pt.second(X, 2.5), pt.second(TABLE, Y[:3])],
    "Sum": [X.sum(), X[:0].sum(), TABLE.sum(), TABLE.sum(axis=0), TABLE.sum(axis=-1)],
    # Its ties have a test of their own.
    "Max": [(X + np.pi * np.arange(SIZE)).max(), (X + np.pi * np.arange(SIZE))[1:].min()],
    "CumOp": [X.cumsum(), X[:0].cumsum()],
    "DimShuffle": [TABLE.T, X[0][None]],
    "Subtensor": [X[::-1], X[-1], TABLE[1:, ::2]],
    "AdvancedSubtensor": [X[[3, 0, 0, 1]], X[np.array([True, False, True, True])]],
    "Join": [pt.concatenate([X, np.ones(2), Y]), pt.concatenate([np.array([1, 2]), X])],
    "MakeVector": [pt.stack([X[0], 3, Y[1]])],
    "Alloc": [pt.alloc(X, 2, SIZE), pt.alloc(X[0], Y.shape[0])],
    "ViewOp": [pytensor.compile.ops.view_op(X)],
    "CheckParameterValue": [pm.logp(pm.Normal.dist(0, 1 + Y**2), X)],
}
REFUSED = [
    ("cumprod", X.cumprod()),
    ("cumsum of a table", TABLE.cumsum(axis=0)),
    ("Pow", X**3),
    ("Pow", X**-1),
    ("Pow", X**Y),
    ("Pow", X ** np.array([2, 2, 2, 0.5])),
    ("Pow", (-2.0) ** X),
    ("Pow", 0.0**X),
    ("Prod", X.prod()),
    ("Cos", pt.cos(X)),
    ("Minimum", pt.minimum(X, Y)),
    ("Dot", pt.dot(TABLE, TABLE.T)),
    ("Softmax", pt.special.softmax(X, axis=0)),
    ("Sort", pt.sort(X)),
    ("Argmax", X.argmax()),
    ("Cast", X.astype("float32")),
    ("Max of no values", X[:0].max()),
    ("Add of type bool", (X > 0) + (Y > 0)),
    ("AdvancedSubtensor with an index that varies", X[Y > 0]),
    ("NormalRV", X + pm.Normal.dist()),
]
OTHER_PRIORS = {
    "failure_level": "StudentT(nu=4, mu=0.2, sigma=2)",
    "decider_scale": "HalfStudentT(nu=3, sigma=0.7)",
    "refusal_precision": "LogNormal(mu=0.1, sigma=0.5)",
    "failure_family_scale": "Gamma(alpha=2, beta=7)",
    "rho": "TruncatedNormal(mu=0.2, sigma=0.4, lower=-0.3, upper=1)",
}
REQUESTS = {name: Request(model, model.priors) for name, model in MODELS.items()} | {
    "other priors": Request(
        MODELS["cfbi-probit"], MODELS["cfbi-probit"].priors.overridden(OTHER_PRIORS)
    )
}
# A few round numbers make ties, and land on the edges of domains.
ROUND = st.sampled_from([-2.0, -1.0, 0.0, 0.5, 1.0])
NUMBERS = ROUND | st.floats(-40, 40).map(lambda x: round(x, 9))
POINTS = st.lists(NUMBERS, min_size=2 * SIZE, max_size=2 * SIZE).map(np.array)
TIED = np.array([-2.0, 0, 1, -1] * 2)


def recorded(expression):
    recorder = Recorder(2 * SIZE)
    recorder.define(INPUTS, Cells(np.arange(2 * SIZE)))
    return recorder.record(expression), recorder.tape()


def weights_of(values):
    """A gradient is of the values' sum under these weights, which tell each value apart."""
    return np.cos(np.arange(np.size(values)))


def run(cells, recorded_tape, at):
    (steps, work), wanted, found = recorded_tape.workspace(), cells.flatten(), np.empty(cells.size)
    tape.forwards(steps, work, at, wanted, found)
    gradient = tape.backwards(steps, work, wanted, weights_of(found), len(at))
    return found.reshape(cells.shape), gradient


@cache
def by_pytensor(expression):
    weights, values = pt.dvector(), expression.astype(float)
    total = (values.ravel() * weights).sum()
    gradient = pytensor.grad(total, INPUTS, disconnected_inputs="ignore")
    value = pytensor.function([INPUTS], values, mode=PLAIN)
    slopes = pytensor.function([INPUTS, weights], gradient, mode=PLAIN, on_unused_input="ignore")
    return np.errstate(all="ignore")(lambda at: (value(at), slopes(at, weights_of(value(at)))))


def assert_is_pytensors(expression, at):
    """Values must agree even if infinite or NaN, and derivatives wherever PyTensor has one."""
    value, gradient = run(*recorded(expression), at)
    their_value, their_gradient = by_pytensor(expression)(at)
    assert value.shape == their_value.shape
    np.testing.assert_allclose(value, their_value, rtol=1e-10, atol=1e-12)
    defined = np.isfinite(their_gradient) & ~np.isnan(their_value).any()
    np.testing.assert_allclose(gradient[defined], their_gradient[defined], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ACCEPTED)
@settings(max_examples=15)
@given(at=POINTS)
@example(at=TIED)
@example(at=np.array([1e-9, 0.5, 3, 40, 2, 0.1, 3.5, 1]))
def test_each_operation_has_pytensors_value_and_gradient(name, at):
    for expression in ACCEPTED[name]:
        assert_is_pytensors(expression, at)


@settings(max_examples=10)
@given(st.lists(st.sampled_from(range(6)), min_size=4, max_size=4), st.integers(0, 10_000))
def test_so_has_a_chain_of_operations_that_shares_and_shuffles_its_parts(choices, seed):
    links = [
        lambda x, y: x * y - 0.3,
        lambda x, y: x[::-1] / (1 + y**2),
        lambda x, y: pt.sqrt(1.5 + pt.tanh(x)) - y.mean(),
        lambda x, y: pt.switch(x > 0.1, pt.exp(-(x**2)), y),
        lambda x, y: x.cumsum() * pt.concatenate([y[2:], np.ones(2)]),
        lambda x, y: (x[:, None] * y * np.tri(SIZE)).sum(axis=1) + x.std(),
    ]
    rng, made = np.random.default_rng(seed), [X, Y]
    for choice in choices:
        other = made[rng.integers(len(made))][rng.integers(SIZE, size=SIZE)]
        made.append(links[choice](made[-1], other))
    assert_is_pytensors(made[-1], rng.normal(size=2 * SIZE))


@given(st.lists(ROUND, min_size=2 * SIZE, max_size=2 * SIZE).map(np.array))
def test_a_tied_maximum_has_the_gradient_of_one_of_the_ties(at):
    """PyTensor gives the whole gradient to each of them, which is too much in all."""
    value, gradient = run(*recorded(INPUTS.max()), at)
    assert value == at.max() == at[gradient.argmax()]
    assert sorted(gradient) == [0] * (2 * SIZE - 1) + [1]


def test_a_branch_that_is_not_taken_may_be_undefined():
    value, gradient = run(*recorded(pt.switch(X > 0, pt.log(X), 0.0).sum()), TIED * 2)
    np.testing.assert_allclose([value, *gradient[:SIZE]], [np.log(2), 0, 0, 1 / 2, 0])


@pytest.mark.parametrize("family", [pm.Normal, pm.HalfNormal])
def test_a_scale_that_is_out_of_range_gives_no_density(family):
    value, _ = run(*recorded(pm.logp(family.dist(sigma=X), 0.5)), TIED)
    assert list(np.isfinite(value)) == [False, False, True, False]


@pytest.mark.parametrize(("name", "expression"), REFUSED, ids=[name for name, _ in REFUSED])
def test_any_other_operation_is_refused_by_name(name, expression):
    with pytest.raises(NotImplementedError, match=f"cannot record {name}"):
        recorded(expression)


@pytest.mark.parametrize(
    ("message", "add"),
    [
        ("extra.* in place of one fused", lambda: pm.Potential("extra", pt.exp(1.0))),
        ("extra.* in place of one fused", lambda: pm.Normal("extra", observed=1.0)),
        ("extra, which is neither", lambda: pm.Poisson("extra", 1)),
        ("extra, which is neither", lambda: pm.Normal("extra", shape=3)),
        ("extra, which is neither", lambda: pm.Normal("extra", dims=("decider", "term"))),
    ],
)
def test_a_part_of_a_model_that_would_be_lost_is_refused(log, message, add):
    data = ModelData.of(log, KnownOutcomes.observed(log), splines=False)
    with build_model(REQUESTS["cfbi-probit"], data) as model:
        add()
    with pytest.raises(NotImplementedError, match=message):
        flattened(model)


@st.composite
def priors_of(draw, family):
    """PyTensor keeps round numbers in single precision, which gives another graph."""
    positive = st.sampled_from([0.5, 1.0, 2.0]) | st.floats(0.2, 8)
    ends = {"lower": st.sampled_from([-1, -0.3, 0]), "upper": st.sampled_from([0.5, 0.97, 1])}
    values = {
        name: draw((ends | {"mu": ROUND}).get(name, positive)) for name in _FAMILIES[family][1]
    }
    return Prior.parse(f"{family}({', '.join(f'{name}={x}' for name, x in values.items())})")


@pytest.mark.parametrize("family", _FAMILIES)
@settings(max_examples=3)
@given(data=st.data())
def test_every_family_of_prior_has_pymcs_density_and_gradient(family, data):
    with pm.Model(coords={"place": range(2 * SIZE)}) as model:
        rv = Builder(None, {"it": data.draw(priors_of(family))}, "").variable("it", "place")
    recorder, at = Recorder(2 * SIZE), np.linspace(-5, 5, 2 * SIZE) + data.draw(ROUND)
    terms = recording._log_density_terms(recorder, model, rv, np.arange(2 * SIZE))
    ours = run(recorder.record(sum(terms).sum()), recorder.tape(), at)
    logp = model.logp()
    outputs = [logp, *pytensor.grad(logp, model.value_vars)]
    theirs = pytensor.function(model.value_vars, outputs, mode=PLAIN)(at)
    # The constants that PyTensor keeps in single precision may be rounded either way.
    np.testing.assert_allclose(np.hstack(ours), np.hstack(theirs), rtol=1e-6, atol=1e-6)


@pytest.fixture(scope="module")
def rich_log(table):
    more = table.assign(kind=list("abc") * 200, court=np.arange(600) % 13)
    roles = {"decision": "accepted", "outcome": "failed", "decider": "decider", "strata": "court"}
    return DecisionLog(more, **roles, features=["x", "kind"])


@pytest.mark.parametrize("name", REQUESTS)
def test_the_density_its_gradient_and_the_variables_are_pymcs_own(name, rich_log):
    request = REQUESTS[name]
    data = ModelData.of(rich_log, KnownOutcomes.observed(rich_log), splines=request.model.splines)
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
    for held in set(places) & set(request.priors):
        coordinate = request.priors[held].unconstrained(shown[held].values.flat[0])
        assert coordinate == pytest.approx(position[places[held][0]])


def test_the_operations_that_are_accepted_are_those_that_are_needed_and_tested(log, monkeypatch):
    needed, follow = set(), Recorder._follow

    def noting(recorder, variable):
        if isinstance(value := follow(recorder, variable), Cells):
            needed.add(recording._name(variable.owner))
        return value

    monkeypatch.setattr(Recorder, "_follow", noting)
    for request in REQUESTS.values():
        Problem.of(request, ModelData.of(log, KnownOutcomes.observed(log), splines=True))
    listed = {*recording._BINARY, *recording._UNARY, *recording._REDUCING, *recording._REARRANGING}
    assert listed <= needed
    # PyMC 6.5 writes Student's t with Sqr, and PyMC 5 with Pow.
    assert needed | {"Sqr"} == set(ACCEPTED)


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
