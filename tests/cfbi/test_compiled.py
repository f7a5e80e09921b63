"""The compiled density is the same, however it is split up and wherever it comes from."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.models.probit import PROBIT
from selective_eval.cfbi.sampling import chains, flat
from selective_eval.cfbi.sampling.fitting import fit_models
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.whitening import Whitening
from selective_eval.log.known import KnownOutcomes
from selective_eval.parallel.context import TaskContext
from selective_eval.parallel.workers import Workers


@pytest.fixture(scope="module")
def problem(log):
    data = ModelData.of(log, KnownOutcomes.observed(log), splines=True)
    return Problem.of(Request(PROBIT, PROBIT.priors), data)


@pytest.fixture(scope="module")
def position(problem):
    return np.random.default_rng(0).normal(0, 0.3, problem.flat.size)


def test_python_keeps_its_record_of_nutpies_thread(log, problem, monkeypatch):
    thread, fresh, kept = threading.local(), [], chains._in_lasting_thread

    def counting(density):
        def counted(position):
            fresh.append(not hasattr(thread, "seen"))
            thread.seen = True
            return density(position)

        return kept(counted)

    monkeypatch.setattr(chains, "_in_lasting_thread", counting)
    fit_models(
        log,
        KnownOutcomes.observed(log),
        [problem.request],
        Sampler(chains=1, draws=20, tune=20),
        0,
        Workers(1),
    )
    assert len(fresh) > 40
    assert sum(fresh) <= 2, "PyGILState_Ensure no longer keeps the thread: see chains.py"


def test_shards_add_up_to_the_whole_and_threads_change_no_digit(problem, position, monkeypatch):
    whole = np.append(*problem.density()(position))
    monkeypatch.setattr(flat, "_FEWEST_CASES", 70)
    assert len(flat.shards_of(problem.data.runs, 1)) == 8
    assert len(flat.shards_of(problem.data.runs, 6_000)) == 1
    monkeypatch.setattr(flat, "_CASES_PER_PARAMETER", 0)
    contexts = (TaskContext(threads, np.zeros(2, int)) for threads in (1, 3))
    one, three = (np.append(*context.run(problem.density)(position)) for context in contexts)
    np.testing.assert_allclose(one, whole, rtol=1e-10, atol=1e-10)
    np.testing.assert_array_equal(one, three)


def test_another_process_with_other_sizes_and_priors_compiles_nothing():
    script = """
import selective_eval as se
from numba.core import event
table = se.simulate_log(cases=333, deciders=3).assign(kind=list("abc") * 111)
roles = dict(decision="accepted", outcome="failed", decider="decider", features=["x", "kind"])
priors = {"cfbi-probit": {"failure_level": "StudentT(nu=4, mu=0.123, sigma=2)"}}
with event.install_recorder("numba:compile") as compiles:
    se.evaluate(table, **roles, priors=priors, sampler=dict(draws=4, tune=1, chains=1))
print([one.data["dispatcher"] for _, one in compiles.buffer])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
    assert "Fitting" in done.stderr
    assert "Compiling" not in done.stderr


def test_the_first_run_on_a_machine_says_that_it_compiles_and_gives_the_later_draws(tmp_path):
    script = """
import selective_eval as se
roles = dict(decision="accepted", outcome="failed", decider="decider", features="x")
table, sampler = se.simulate_log(cases=500, deciders=5), dict(draws=50, tune=50, chains=1)
found = se.evaluate(table, **roles, methods="cfbi", sampler=sampler)
print(found.posterior["failure_slope"].values.ravel().tolist())
"""
    empty = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, later = (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=empty)
        for _ in range(2)
    )
    assert "Compiling" in first.stderr
    assert "Compiling" not in later.stderr
    assert first.stdout == later.stdout != ""
    assert not list(tmp_path.rglob("mixture.*"))


def test_the_samplers_quick_whitening_is_the_plain_one(problem, position):
    rng, size = np.random.default_rng(1), problem.flat.size
    dense, local = rng.normal(0, 0.05, (size, size - 4)), np.array([7, 2, 3, 9])
    whitening = Whitening(position, dense, local, rng.uniform(0.1, 0.3, 4))
    rounded, quick = whitening.for_sampling(problem.density())
    y = rng.normal(size=size)
    plain = rounded.pulled_back(problem.density())(y)
    np.testing.assert_allclose(np.append(*quick(y)), np.append(*plain), rtol=1e-10, atol=1e-10)
