"""Measure what each call to a private interface saves: python -m benchmarks.private_calls."""

import subprocess
import sys
from statistics import median
from time import perf_counter
from unittest.mock import patch

import pymc as pm
import pytensor
from pymc.pytensorf import rewrite_pregrad

from selective_eval import DecisionLog, simulate_log
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.sampling import chains
from selective_eval.cfbi.sampling.fitting import fit_models
from selective_eval.cfbi.sampling.problem import Problem
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.methods.registry import MODELS
from selective_eval.parallel.workers import Workers

REPEATS = 5
LOG = DecisionLog(
    simulate_log(), decision="accepted", outcome="failed", decider="decider", features="x"
)


def seconds_to_a_gradient(name: str, route: str) -> float:
    """From a built model to its first gradient, through our cache or through PyTensor's."""
    model = MODELS[name]
    problem = Problem(Request(model, model.priors), ModelData.of(LOG, splines=model.splines))
    (start, values), began = problem.flat.example, perf_counter()
    if route == "ours":
        problem.density()(start)
    else:
        logp, position, data = problem.flat.graph()
        logp = rewrite_pregrad(logp)
        outputs = [logp, pytensor.grad(logp, position)]
        function = pm.compile([position, *data], outputs, mode="NUMBA", on_unused_input="ignore")
        function(start, *values)
    return perf_counter() - began


def in_new_process(name: str, route: str) -> float:
    command = [sys.executable, "-m", "benchmarks.private_calls", name, route]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def seconds_for_two_chains(name: str) -> float:
    request, began = Request(MODELS[name], MODELS[name].priors), perf_counter()
    fit_models(LOG, [request], Sampler(chains=2), 0, Workers(2))
    return perf_counter() - began


def main() -> None:
    for name in MODELS:
        for route in ("ours", "pytensor"):
            in_new_process(name, route)  # Fill the cache.
            seconds = median(in_new_process(name, route) for _ in range(3))
            print(f"{name}, first gradient from the cache of {route}: {seconds:.1f} s", flush=True)
        seconds_for_two_chains(name)
        kept, dropped = [], []
        for _ in range(REPEATS):
            kept.append(seconds_for_two_chains(name))
            with patch.object(chains, "_in_lasting_thread", lambda density: density):
                dropped.append(seconds_for_two_chains(name))
        print(f"{name}, two chains: {median(kept):.1f} s, or {median(dropped):.1f} s without")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(seconds_to_a_gradient(*sys.argv[1:]))
    else:
        main()
