"""The tape, against PyTensor's compiled log-density and gradient: python -m benchmarks.tape.

Both use the same fused likelihood, already compiled. Each row comes from a fresh process.
"""

import os
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np
import pandas as pd

from benchmarks.measure import RESULTS
from selective_eval import DecisionLog, simulate_log
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.sampling.builder import build_model
from selective_eval.cfbi.sampling.chains import WHITENED_DEPTH, Chain, nuts
from selective_eval.cfbi.sampling.machine_code import load_or_compile
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.whitening import Density, Whitening
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods.registry import MODELS

ROLES = {"decision": "accepted", "outcome": "failed", "decider": "decider", "features": "x"}
# The state of PyTensor's cache, and the number of deciders among 5,000 cases.
RUNS = ("empty", 50), ("full", 50), ("full", 2_000)
SHORTEST = Sampler(chains=1, tune=1, draws=4)
CALLS, REPEATS = 200, 7


def by_tape(request: Request, data: ModelData) -> tuple[Density, int]:
    problem = Problem.of(request, data)
    return problem.density(), problem.flat.size


def by_pytensor(request: Request, data: ModelData) -> tuple[Density, int]:
    """Numba's function is called directly, which spares it PyTensor's checks of its inputs."""
    model = build_model(request, data)
    point = {
        value.name: np.zeros([len(model.coords[d]) for d in model.named_vars_to_dims.get(name, ())])
        for name, value in ((rv.name, model.rvs_to_values[rv]) for rv in model.free_RVs)
    }
    both = model.logp_dlogp_function(ravel_inputs=True, initial_point=point, mode="NUMBA")
    function = both._pytensor_function  # noqa: SLF001
    compiled, shared = function.vm.jit_fn, [one.data for one in function.input_storage[1:]]

    def density(position):
        value, gradient = compiled(position, *shared)
        return float(value), gradient

    return density, sum(one.size for one in point.values())


def cpu_seconds() -> float:
    """Of this process and of any compiler that it has run."""
    return sum(os.times()[:4])


def measured(engine, name: str, deciders: int) -> dict[str, float]:
    model, log = MODELS[name], DecisionLog(simulate_log(deciders=deciders), **ROLES)
    data = ModelData.of(log, KnownOutcomes.observed(log), splines=model.splines)
    load_or_compile([model.likelihood])
    began = cpu_seconds()
    density, size = engine(Request(model, model.priors), data)
    start, problem = np.zeros(size), SimpleNamespace(density=lambda **_: density)
    unchanged = Whitening.diagonal(start, np.arange(size), np.ones(size))
    nuts(Chain(problem, unchanged, SHORTEST, start, WHITENED_DEPTH, (0,)))
    waited, position = cpu_seconds() - began, np.random.default_rng(0).normal(0, 0.3, size)
    timer = timeit.Timer(lambda: density(position), timer=time.process_time)
    value, gradient = density(position)
    return {
        "first_draw_cpu_s": round(waited, 2),
        "gradient_cpu_us": round(1e6 * np.median(timer.repeat(REPEATS, CALLS)) / CALLS),
        "log_density": round(value, 3),
        "gradient_norm": round(np.linalg.norm(gradient), 3),
    }


def main() -> None:
    rows = []
    for name in MODELS:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={cache}"
            for state, deciders in RUNS:
                for label, engine in (("tape", by_tape), ("pytensor", by_pytensor)):
                    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                        found = fresh.submit(measured, engine, name, deciders).result()
                    run = {"model": name, "cache": state, "deciders": deciders, "engine": label}
                    rows.append(run | found)
                    print(rows[-1], flush=True)
    pd.DataFrame(rows).to_csv(RESULTS / "tape.csv", index=False)


if __name__ == "__main__":
    main()
