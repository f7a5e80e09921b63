"""Each contender fits the published model to one table, in a process of its own.

Each gives its draws by chain, and the CPU seconds that sampling took, with warm-up and without
compiling. Imports are local, so that nobody pays for another's libraries.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

CHAINS, TUNE, DRAWS = 2, 500, 1_000
COMPARED = [f"{e}_{x}" for e in ("refusal", "failure") for x in ("intercept", "slope", "loading")]
Timed = tuple[dict[str, np.ndarray], float]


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


def ours(table: pd.DataFrame, seed: int, folder: Path, literal: bool = False) -> Timed:
    import selective_eval as se
    from selective_eval.cfbi.model import Request
    from selective_eval.cfbi.sampling.fitting import fit_models
    from selective_eval.cfbi.sampling.runner import Run
    from selective_eval.cfbi.sampling.settings import Sampler
    from selective_eval.methods.registry import MODELS
    from selective_eval.parallel.workers import Workers

    log = se.DecisionLog(
        table, decision="accepted", outcome="failed", decider="decider", features="x"
    )
    wanted = [Request(MODELS["cfbi"], MODELS["cfbi"].priors, literal=literal)]
    fit_models(log, wanted, Sampler(4, 1, 1, literal=literal), seed, Workers())
    start, sampler = time.process_time(), Sampler(DRAWS, TUNE, CHAINS, literal=literal)
    # No peer gets a second, longer try, and its thinning would understate the literal form's ESS.
    with patch.object(Run, "deserves_another_try", False):
        (fit,) = fit_models(log, wanted, sampler, seed, Workers())
    return {name: fit.posterior[name].values for name in COMPARED}, time.process_time() - start


def stan(form: str, table: pd.DataFrame, seed: int, folder: Path) -> Timed:
    import cmdstanpy

    for source in Path(__file__).parent.glob("*.stan"):
        if not (folder / source.name).exists():
            (folder / source.name).write_bytes(source.read_bytes())
    model = cmdstanpy.CmdStanModel(
        stan_file=folder / f"{form}.stan",
        stanc_options={"O1": True},
        cpp_options={"STAN_NO_RANGE_CHECKS": True},
    )
    data, start = arrays_of(table), sum(os.times()[2:4])
    fit = model.sample(
        data | {"decider": data["decider"] + 1},
        chains=CHAINS,
        iter_warmup=TUNE,
        iter_sampling=DRAWS,
        seed=seed,
        show_progress=False,
    )
    seconds = sum(os.times()[2:4]) - start
    return {name: fit.stan_variable(name) for name in COMPARED}, seconds


def pymc_nutpie(table: pd.DataFrame, seed: int, folder: Path) -> Timed:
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
    compiled = nutpie.compile_pymc_model(model, var_names=COMPARED)
    start = time.process_time()
    trace = nutpie.sample(
        compiled, draws=DRAWS, tune=TUNE, chains=CHAINS, seed=seed, progress_bar=False
    )
    return {name: trace["posterior"][name].values for name in COMPARED}, time.process_time() - start


def numpyro_nuts(table: pd.DataFrame, seed: int, folder: Path) -> Timed:
    import jax
    import numpyro
    from numpyro import sample
    from numpyro.distributions import BernoulliLogits, Gamma, HalfNormal, Normal

    numpyro.set_host_device_count(CHAINS)
    d, compiling = arrays_of(table), []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(seconds * ("/core/compile/" in event))
    )

    def model() -> None:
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

    lengths = {"num_warmup": TUNE, "num_samples": DRAWS, "num_chains": CHAINS}
    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), **lengths, progress_bar=False)
    start = time.process_time()
    mcmc.run(jax.random.key(seed))
    draws = {name: np.asarray(mcmc.get_samples(group_by_chain=True)[name]) for name in COMPARED}
    return draws, time.process_time() - start - sum(compiling)


CONTENDERS = {
    "cfbi": ours,
    "cfbi --literal": partial(ours, literal=True),
    "Stan": partial(stan, "literal"),
    "PyMC with nutpie": pymc_nutpie,
    "NumPyro": numpyro_nuts,
    "Stan, Z integrated": partial(stan, "integrated"),
}

if __name__ == "__main__":
    name, data, seed, folder, result = sys.argv[1:]
    draws, seconds = CONTENDERS[name](pd.read_csv(data), int(seed), Path(folder))
    columns = [values.reshape(CHAINS, DRAWS, -1) for values in draws.values()]
    np.savez(result, draws=np.concatenate(columns, axis=2), seconds=seconds)
