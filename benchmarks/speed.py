"""How long fits and evaluations take. Run it on an idle machine with at least two cores.

    python -m benchmarks.speed [PART]... [--data DIR]

Each part writes benchmarks/results/speed_PART.csv. It needs the extra `peers`.
"""

import argparse
import tempfile
import time
import tomllib
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import arviz_stats
import numpy as np
import nutpie
import pandas as pd
import xarray as xr

import selective_eval as se
from benchmarks.measure import RESULTS, cost_of, empty_caches
from benchmarks.worlds import World, variant
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.fit import SignalFit
from selective_eval.cfbi.model import Request, unstacked
from selective_eval.cfbi.sampling import chains, runner
from selective_eval.cfbi.sampling.builder import build_model
from selective_eval.cfbi.sampling.fitting import fit_models
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.cfbi.sampling.whitening import Whitening
from selective_eval.core.arviz_seam import group_of
from selective_eval.core.outputs import write_csv
from selective_eval.log.decision_log import with_cases
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods.registry import MODELS
from selective_eval.parallel.workers import Workers

ROLES = {"decision": "accepted", "outcome": "failed", "decider": "decider"}
EVALUATE = ("-m", "selective_eval", "evaluate", "--quiet")
FLAGS = (*(f"--{role}={column}" for role, column in ROLES.items()), "--score=score")
FEATURES = [f"x{k:02}" for k in range(20)]
MAIN = ["rho", "refusal_intercept", "refusal_slope", "failure_intercept", "failure_slope"]
SPECS = Path(__file__).parents[1] / "models"
_LOW_RANK = {"low_rank_modified_mass_matrix": True}


def wide_table(cases: int, deciders: int = 500) -> pd.DataFrame:
    """A log from a probit model, with 20 features correlated 0.3 and a hidden correlation 0.5."""
    rng = np.random.default_rng(0)
    shared, z, noise = rng.standard_normal((3, cases))
    x = 0.3**0.5 * shared[:, None] + 0.7**0.5 * rng.standard_normal((cases, len(FEATURES)))
    score, decider = x @ rng.normal(0.03, 0.15, len(FEATURES)), np.arange(cases) % deciders
    accepted = rng.normal(0, 0.6, deciders)[decider] + score + z < 0
    failed = score - 0.5 + 0.5 * z + 0.75**0.5 * noise > 0
    return pd.DataFrame(x, columns=FEATURES).assign(
        decider=decider,
        score=score,
        accepted=accepted * 1,
        failed=np.where(accepted, failed, np.nan),
    )


@dataclass(frozen=True)
class TimedWorkers(Workers):
    """Notes how long each round of tasks takes: the modes, the chains, and any second try."""

    rounds: list[float] = field(default_factory=list)

    def run(self, *arguments: Any, **options: Any) -> list:
        begun = time.perf_counter()
        results = super().run(*arguments, **options)
        self.rounds.append(time.perf_counter() - begun)
        return results


def timed_fit(method: str, log: se.DecisionLog, sampler: Sampler) -> tuple[SignalFit, dict]:
    """A fit, with the seconds of its chains, and of the whole way from the log to diagnostics."""
    wall, cpu = time.perf_counter(), time.process_time()
    request, workers = Request(MODELS[method], MODELS[method].priors), TimedWorkers(sampler.cores)
    (fit,) = fit_models(log, KnownOutcomes.observed(log), [request], sampler, 0, workers)
    whole = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    return fit, whole | {"chains": sum(workers.rounds[1:])}


def smallest_ess(posterior: xr.Dataset) -> float:
    return min(float(values.min()) for values in arviz_stats.ess(posterior[MAIN]).values())


def cores(folder: Path, data: Path | None) -> list[dict]:
    """The same fit on one core and on two, in turn: the median of five times each."""
    small = se.DecisionLog(se.simulate_log(), **ROLES, features="x")
    large = se.DecisionLog(wide_table(70_000), **ROLES, features=FEATURES)
    trials = [
        (m, small, Sampler(1_000, chains=2)) for m in ("cfbi", "cfbi-probit", "cfbi-flexible")
    ]
    rows = []
    for method, log, sampler in [*trials, ("cfbi-probit", large, Sampler(30, 10, chains=1))]:
        timed_fit(method, small, Sampler(4, 1, 1))
        times = [timed_fit(method, log, replace(sampler, cores=n))[1] for n in (1, 2) * 5]
        one, two = (pd.DataFrame(times[k::2]).median() for k in (0, 1))
        about = {"method": method, "cases": len(log), "chains": sampler.chains}
        ratios = {"ratio": (two / one)["chains"], "ratio_of_whole_fit": (two / one)["wall"]}
        rows.append(about | {"one_core": one["chains"], "two_cores": two["chains"]} | ratios)
    return rows


def start(folder: Path, data: Path | None) -> list[dict]:
    """The first demo on a machine, and a later evaluation of 5,000 cases, against importing PyMC.

    Each is the median of three, with an import timed before and after every run.
    """
    file = write_csv(folder / "log.csv", se.simulate_log())
    demo = "-m", "selective_eval", "demo", "--out", folder
    later = *EVALUATE, file, *FLAGS, "--features=x", "--out", folder
    rows = []
    for repeat in range(3):
        # PyMC is imported from bytecode, so the first demo may write ours, whatever the shell says.
        caches = empty_caches(folder / str(repeat)) | {"PYTHONDONTWRITEBYTECODE": ""}
        commands = {"first demo": demo, "later evaluate": later}
        for run, command in commands.items():
            before, seconds, after = (
                cost_of(*command, environment=caches).seconds if is_ours else _importing()
                for is_ours in (False, True, False)
            )
            rows.append({"run": run, "seconds": seconds, "import_pymc": (before + after) / 2})
    table = pd.DataFrame(rows).eval("ratio = seconds / import_pymc")
    return table.groupby("run", as_index=False).median().to_dict("records")


def _importing() -> float:
    return cost_of("-W", "ignore", "-c", "import pymc").seconds


def sweep(folder: Path, data: Path | None) -> list[dict]:
    """The sweep under its surrogate against plain NUTS, at the worst correlation."""
    logs = {"5,000 simulated": se.DecisionLog(se.simulate_log(), **ROLES, features="x")}
    if data:
        roles = tomllib.loads((SPECS / "amex.toml").read_text("utf-8"))["roles"]
        logs["AmEx"] = se.DecisionLog(se.read_table(data / "amex.csv"), **roles)
    rows = []
    for name, log in logs.items():
        (quick, ours), (slow, theirs) = (_swept(log, exact) for exact in (False, True))
        gaps = pd.DataFrame(_gaps(*pair) for pair in zip(ours, theirs, strict=True))
        worst = gaps.max().to_dict() | {"least_sd_ratio": gaps["least_sd_ratio"].min()}
        rows.append({"log": name, "cpu_seconds": quick, "exact_cpu_seconds": slow} | worst)
    return rows


def _swept(log: se.DecisionLog, exact: bool) -> tuple[float, list[xr.DataArray]]:
    """The CPU seconds of a sweep, and each of its runs' draws of the unlabelled cases' bad rate."""
    model, rhos, begun = MODELS["cfbi-probit"], (0.0, 0.3, 0.6, 0.9), time.process_time()
    request = Request(model, model.priors, rhos)
    (fit,) = fit_models(
        log, KnownOutcomes.observed(log), [request], Sampler(exact=exact), int(exact), Workers(1)
    )
    seconds = time.process_time() - begun
    chances = fit.failure_chances(with_cases(log, log.cases[~log.labelled]))
    rates = unstacked(np.array([one.mean() for one in chances]), fit.posterior)
    return seconds, [rates.sel(rho=rho, drop=True) for rho in rhos]


def exact(folder: Path, data: Path | None) -> list[dict]:
    """CPU seconds to an ESS of 400 on 50,000 cases: warm-up, then draws in proportion."""
    timed_fit("cfbi-probit", se.DecisionLog(se.simulate_log(), **ROLES), Sampler(4, 1, 1))
    table = wide_table(50_000)
    return [
        {"splines": splines} | row
        for splines in (False, True)
        for row in _against_nutpie(
            se.DecisionLog(table, **ROLES, features=FEATURES, splines=splines)
        )
    ]


def _against_nutpie(log: se.DecisionLog) -> list[dict]:
    warm_up = timed_fit("cfbi-probit", log, Sampler(4, chains=1, cores=1))[1]["cpu"]
    fit, seconds = timed_fit("cfbi-probit", log, Sampler(1_000, chains=1, cores=1))
    ours = warm_up, seconds["cpu"] - warm_up, smallest_ess(fit.posterior)
    model = build_model(fit.request, ModelData.of(log, fit.known, splines=True))
    compiled, begun = nutpie.compile_pymc_model(model), time.process_time()
    trace = nutpie.sample(compiled, chains=1, draws=1_000, seed=0, progress_bar=False)
    total = time.process_time() - begun
    steps = [int(trace[g]["n_steps"].sum()) for g in ("warmup_sample_stats", "sample_stats")]
    plain = *(total * n / sum(steps) for n in steps), smallest_ess(group_of(trace, "posterior"))
    return [
        {"sampler": name, "warm_up": a, "drawing": b, "ess": ess, "to_400": a + b * 400 / ess}
        for name, (a, b, ess) in {"ours": ours, "plain nutpie": plain}.items()
    ]


def metric(folder: Path, data: Path | None) -> list[dict]:
    """Our whitening against nutpie's low-rank mass matrix, from the same start at the mode."""
    logs = {
        "5,000 cases, 1 feature": se.DecisionLog(se.simulate_log(), **ROLES, features="x"),
        "3,000 cases, 20 features": se.DecisionLog(
            wide_table(3_000, 30), **ROLES, features=FEATURES
        ),
    }
    rows = []
    for (name, log), method in product(logs.items(), ("cfbi-probit", "cfbi-flexible")):
        timed_fit(method, log, Sampler(4, 1, 1))
        ours = _ess_per_second(method, log, Sampler(chains=2, cores=1))
        with (
            patch.object(chains, "along_ridge", _only_scaled),
            patch.object(nutpie, "sample", partial(nutpie.sample, **_LOW_RANK)),
        ):
            tuned = (Sampler(tune=tune, chains=2, cores=1) for tune in (100, 400))
            theirs = max(_ess_per_second(method, log, sampler) for sampler in tuned)
        rows.append({"log": name, "method": method, "whitened": ours, "low_rank": theirs})
    return rows


def _only_scaled(whitening: Whitening, places: np.ndarray) -> tuple[Whitening, int]:
    scales = np.linalg.norm(whitening.positions(np.eye(whitening.size)) - whitening.centre, axis=0)
    return Whitening.diagonal(whitening.centre, np.arange(len(scales)), scales), 0


def _ess_per_second(method: str, log: se.DecisionLog, sampler: Sampler) -> float:
    """Of the chains alone, and with no second try."""
    with patch.object(runner, "_deserves_another_try", return_value=False):
        fit, seconds = timed_fit(method, log, sampler)
    return fit.diagnostics[method].ess_bulk / seconds["chains"]


def subsample(folder: Path, data: Path | None) -> list[dict]:
    """The headline on a weighted subsample against NUTS on the whole log, at the worst rate."""
    rows = []
    for name, world in {
        "log-normal": variant(0, hidden="log-normal", cases=100_000),
        "binary": variant(0, hidden="binary", cases=100_000),
        "half-guessing": variant(0, skill="half-guessing", cases=40_000),
        "20 features": World(wide_table(60_000, deciders=50), FEATURES, {"splines": False}),
    }.items():
        log, options = se.DecisionLog(world.table, **world.roles), {"methods": "cfbi-flexible"}
        quick, slow = (
            se.evaluate(log, scores="score", **options, sampler={"exact": exact}, progress=False)
            for exact in (False, True)
        )
        figures = _gaps(*(result.posterior["failure_rate"] for result in (quick, slow)))
        own = quick.fits["cfbi-flexible"].diagnostics["cfbi-flexible"].subsample_error
        about = {"world": name, "cases": len(log), "own_estimate": own}
        rows.append(about | figures)
    return rows


def _gaps(ours: xr.DataArray, theirs: xr.DataArray) -> dict[str, float]:
    """The largest gap between means and its Monte Carlo error, in posterior standard deviations."""
    draws = "chain", "draw"
    spread = theirs.std(draws).where(theirs.std(draws) > 1e-4)
    gap, ratio = abs(ours.mean(draws) - theirs.mean(draws)) / spread, ours.std(draws) / spread
    noise = np.hypot(arviz_stats.mcse(ours), arviz_stats.mcse(theirs)) / spread
    figures = {"gap": gap.max(), "monte_carlo_error": noise.max()}
    figures |= {"least_sd_ratio": ratio.min(), "most_sd_ratio": ratio.max()}
    return {figure: float(value) for figure, value in figures.items()}


PARTS = {part.__name__: part for part in (cores, start, sweep, exact, metric, subsample)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            results = pd.DataFrame(PARTS[name](Path(scratch), options.data)).round(3)
        write_csv(RESULTS / f"speed_{name}.csv", results)
        print(results.to_string(index=False), flush=True)
