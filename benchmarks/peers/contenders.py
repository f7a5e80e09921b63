"""Each contender fits the published model or the headline to one table, in a process of its own.

Each gives its draws by chain, and the CPU seconds that sampling took, with warm-up and without
compiling. Imports are local, so that nobody pays for another's libraries.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

CHAINS, TUNE = 2, 500
EQUATIONS = [f"{e}_{x}" for e in ("refusal", "failure") for x in ("intercept", "slope")]
COMPARED = {
    "cfbi": [*EQUATIONS, "refusal_loading", "failure_loading"],
    "cfbi-flexible": [*EQUATIONS, "rho", "skew", "skill_scale"],
}
Timed = tuple[dict[str, np.ndarray], float]


class Run(NamedTuple):
    model: str
    draws: int
    seed: int
    folder: Path

    @property
    def compared(self) -> list[str]:
        return COMPARED[self.model]


def arrays_of(table: pd.DataFrame) -> dict:
    """Standardise as ours does, and put the accepted cases first, so that peers can slice."""
    table = table.sort_values("accepted", ascending=False, kind="stable")
    accepted, decider = int(table["accepted"].sum()), pd.factorize(table["decider"], sort=True)[0]
    return {
        "N": len(table),
        "A": accepted,
        "J": int(decider.max()) + 1,
        "x": ((table["x"] - table["x"].mean()) / table["x"].std(ddof=0)).to_numpy(),
        "decider": decider,
        "refused": 1 - table["accepted"].to_numpy(int),
        "failed": table["failed"].iloc[:accepted].to_numpy(int),
    }


def ours(table: pd.DataFrame, run: Run) -> Timed:
    import selective_eval as se
    from selective_eval.cfbi.model import Request
    from selective_eval.cfbi.sampling import runner
    from selective_eval.cfbi.sampling.fitting import fit_models
    from selective_eval.cfbi.sampling.settings import Sampler
    from selective_eval.log.known import KnownOutcomes
    from selective_eval.methods.registry import MODELS
    from selective_eval.parallel.workers import Workers

    log = se.DecisionLog(
        table, decision="accepted", outcome="failed", decider="decider", features="x", splines=False
    )
    request = Request(MODELS[run.model], MODELS[run.model].priors)
    known = KnownOutcomes.observed(log)

    def fitted(sampler: Sampler) -> Any:
        return fit_models(log, known, [request], sampler, run.seed, Workers())[0]

    fitted(Sampler(4, 1, 1))
    start = time.process_time()
    # No peer gets a second, longer try.
    with patch.object(runner, "_deserves_another_try", return_value=False):
        fit = fitted(Sampler(run.draws, TUNE, CHAINS))
    seconds = time.process_time() - start
    return {name: fit.posterior[name].values for name in run.compared}, seconds


def stan(form: str, table: pd.DataFrame, run: Run) -> Timed:
    import cmdstanpy

    for source in Path(__file__).parent.glob("*.stan"):
        if not (run.folder / source.name).exists():
            (run.folder / source.name).write_bytes(source.read_bytes())
    model = cmdstanpy.CmdStanModel(
        stan_file=run.folder / f"{form}.stan",
        stanc_options={"O1": True},
        cpp_options={"STAN_NO_RANGE_CHECKS": True},
    )
    data, start = arrays_of(table), sum(os.times()[2:4])
    fit = model.sample(
        data | {"decider": data["decider"] + 1},
        chains=CHAINS,
        iter_warmup=TUNE,
        iter_sampling=run.draws,
        seed=run.seed,
        show_progress=False,
    )
    seconds = sum(os.times()[2:4]) - start
    return {name: fit.stan_variable(name) for name in run.compared}, seconds


def pymc_nutpie(table: pd.DataFrame, run: Run) -> Timed:
    import nutpie
    import pymc as pm

    d = arrays_of(table)
    with pm.Model() as model:
        scales = pm.Gamma("precisions", 3, 3, shape=3) ** -0.5
        spreads = pm.HalfNormal("variances", 1, shape=2) ** 0.5
        z = pm.Normal("z", shape=d["N"])
        a = pm.Normal("refusal_intercept", 0, spreads[0], shape=d["J"])[d["decider"]]
        a += pm.Normal("refusal_slope", 0, scales[0]) * d["x"]
        a += pm.HalfNormal("refusal_loading", scales[2]) * z
        b = pm.Normal("failure_intercept", 0, spreads[1])
        b += pm.Normal("failure_slope", 0, scales[1]) * d["x"][: d["A"]]
        b += pm.HalfNormal("failure_loading", scales[2]) * z[: d["A"]]
        pm.Bernoulli("refused", logit_p=a, observed=d["refused"])
        pm.Bernoulli("failed", logit_p=b, observed=d["failed"])
    compiled = nutpie.compile_pymc_model(model, var_names=run.compared)
    start = time.process_time()
    trace = nutpie.sample(
        compiled, draws=run.draws, tune=TUNE, chains=CHAINS, seed=run.seed, progress_bar=False
    )
    seconds = time.process_time() - start
    return {name: trace["posterior"][name].values for name in run.compared}, seconds


def published_in_numpyro(d: dict) -> None:
    from numpyro import sample
    from numpyro.distributions import BernoulliLogits, Gamma, HalfNormal, Normal

    scales = sample("precisions", Gamma(3, 3).expand([3])) ** -0.5
    spreads = sample("variances", HalfNormal(1).expand([2])) ** 0.5
    z = sample("z", Normal().expand([d["N"]]))
    a = sample("refusal_intercept", Normal(0, spreads[0]).expand([d["J"]]))[d["decider"]]
    a += sample("refusal_slope", Normal(0, scales[0])) * d["x"]
    a += sample("refusal_loading", HalfNormal(scales[2])) * z
    b = sample("failure_intercept", Normal(0, spreads[1]))
    b += sample("failure_slope", Normal(0, scales[1])) * d["x"][: d["A"]]
    b += sample("failure_loading", HalfNormal(scales[2])) * z[: d["A"]]
    sample("refused", BernoulliLogits(a), obs=d["refused"])
    sample("failed", BernoulliLogits(b), obs=d["failed"])


def headline_in_numpyro(table: pd.DataFrame, run: Run) -> Timed:
    from benchmarks.peers.flexible_numpyro import model
    from selective_eval.cfbi.models.flexible import BEND_WAVES, LUMP_WAVES

    return numpyro_nuts(lambda d: model(d, LUMP_WAVES, BEND_WAVES), table, run)


def numpyro_nuts(model: Callable[[dict], None], table: pd.DataFrame, run: Run) -> Timed:
    import jax
    import numpyro

    numpyro.set_host_device_count(CHAINS)
    d, compiling = arrays_of(table), []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(seconds * ("/core/compile/" in event))
    )

    lengths = {"num_warmup": TUNE, "num_samples": run.draws, "num_chains": CHAINS}
    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(partial(model, d)), **lengths, progress_bar=False)
    start = time.process_time()
    mcmc.run(jax.random.key(run.seed))
    draws = {name: np.asarray(mcmc.get_samples(group_by_chain=True)[name]) for name in run.compared}
    return draws, time.process_time() - start - sum(compiling)


# Each one's model, its draws in each chain, and its function. Each peer's give an ESS over 100.
CONTENDERS = {
    "cfbi": ("cfbi", 1_000, ours),
    "Stan": ("cfbi", 6_000, partial(stan, "literal")),
    "PyMC with nutpie": ("cfbi", 4_000, pymc_nutpie),
    "NumPyro": ("cfbi", 4_000, partial(numpyro_nuts, published_in_numpyro)),
    "Stan, Z integrated": ("cfbi", 1_000, partial(stan, "integrated")),
    "cfbi-flexible": ("cfbi-flexible", 1_000, ours),
    "NumPyro, classes summed out": ("cfbi-flexible", 1_000, headline_in_numpyro),
}

if __name__ == "__main__":
    name, data, seed, folder, result = sys.argv[1:]
    model, length, fit = CONTENDERS[name]
    draws, seconds = fit(pd.read_csv(data), Run(model, length, int(seed), Path(folder)))
    columns = [values.reshape(CHAINS, length, -1) for values in draws.values()]
    np.savez(result, draws=np.concatenate(columns, axis=2), seconds=seconds)
