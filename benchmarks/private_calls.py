"""Measure what each call to a private interface saves: python -m benchmarks.private_calls."""

from statistics import median
from time import perf_counter
from unittest.mock import patch

from selective_eval import DecisionLog, simulate_log
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.sampling import chains
from selective_eval.cfbi.sampling.fitting import fit_models
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods.registry import MODELS
from selective_eval.parallel.workers import Workers

REPEATS = 5
LOG = DecisionLog(
    simulate_log(), decision="accepted", outcome="failed", decider="decider", features="x"
)


def seconds_for_two_chains(name: str) -> float:
    request, began = Request(MODELS[name], MODELS[name].priors), perf_counter()
    fit_models(LOG, KnownOutcomes.observed(LOG), [request], Sampler(chains=2), 0, Workers(2))
    return perf_counter() - began


def main() -> None:
    for name in MODELS:
        seconds_for_two_chains(name)
        kept, dropped = [], []
        for _ in range(REPEATS):
            kept.append(seconds_for_two_chains(name))
            with patch.object(chains, "_in_lasting_thread", lambda density: density):
                dropped.append(seconds_for_two_chains(name))
        print(f"{name}, two chains: {median(kept):.1f} s, or {median(dropped):.1f} s without")


if __name__ == "__main__":
    main()
