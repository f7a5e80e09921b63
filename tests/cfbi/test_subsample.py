"""A weighted subsample stands in for a large log."""

import numpy as np
import pytest

from selective_eval import DecisionLog, simulate_log
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import EQUATIONS, Request
from selective_eval.cfbi.sampling import preparing, subsample
from selective_eval.cfbi.sampling.fitting import fit_models
from selective_eval.cfbi.sampling.modes import refined
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods.registry import MODELS
from selective_eval.parallel.workers import Workers


@pytest.fixture(autouse=True)
def few_cases_suffice(monkeypatch):
    monkeypatch.setattr(subsample, "_FEWEST_CASES", 1_000)


@pytest.fixture(scope="module")
def large():
    """With a rare level, weights, and some outcomes that are not known yet."""
    table = simulate_log(cases=16_000, deciders=10, kind="probabilistic", seed=1_000)
    table["kind"] = np.where(table.index < 40, "rare", "usual")
    table["failed"] = table["failed"].mask(table.index % 15 == 0)
    roles = {"decision": "accepted", "outcome": "failed", "decider": "decider", "weight": "w"}
    return DecisionLog(table.assign(w=1 + table.index % 2), **roles, features=["x", "kind"])


@pytest.mark.parametrize("method", ["cfbi-probit", "cfbi-flexible"])
def test_the_whole_log_peaks_where_its_subsample_does(large, method):
    request = Request(MODELS[method], MODELS[method].priors)
    whole = ModelData.of(large, KnownOutcomes.observed(large), splines=request.model.splines)
    part = Problem.of(request, subsample.subsample_of(whole, seed=0))
    settled, near, _ = preparing._settled(part, whole, {})
    about = near.positions(np.random.default_rng(0).normal(size=(1, 200, near.size)))
    spread = part.flat.dataset(about)[list(EQUATIONS)].std("draw")
    truth, raked, plain = (
        problem.flat.dataset(refined(problem, {}, near).centre[None, None])[list(EQUATIONS)]
        for problem in (Problem.of(request, whole), settled, part)
    )
    gaps = [max(map(np.max, (abs(one - truth) / spread).values())) for one in (raked, plain)]
    assert part.data.design.cases < len(large) / 3
    assert gaps[0] < 0.2 < 1 < gaps[1]


def test_a_small_log_is_taken_whole(log):
    assert (
        subsample.subsample_of(ModelData.of(log, KnownOutcomes.observed(log), splines=True), seed=0)
        is None
    )


def test_a_subsample_that_does_not_settle_gives_way_to_the_whole_log(large, monkeypatch, capsys):
    monkeypatch.setattr(preparing, "_SETTLED", 1e-9)
    monkeypatch.setattr(preparing, "_MOST_RAKINGS", 1)
    model = MODELS["cfbi-probit"]
    request = Request(model, model.priors, approximate=True)
    (fit,) = fit_models(
        large,
        KnownOutcomes.observed(large),
        [request],
        Sampler(draws=4, tune=1, chains=1),
        0,
        Workers(1),
    )
    assert not fit.approximation
    assert "No subsample could stand in" in capsys.readouterr().err
