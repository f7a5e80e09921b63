"""How fast the hidden-confounder models sample.

python -m benchmarks.speed literal     cfbi against its own form with one Z for each case
python -m benchmarks.speed laplace     the large-log approximation against NUTS, on the curve
"""

import argparse
import time

import arviz_stats
import numpy as np
import pandas as pd

import selective_eval as se
from selective_eval.cfbi.fitting import fit_model
from selective_eval.cfbi.sampler import Sampler
from selective_eval.workflows.plan import HUGE_LOG

ROLES = {"decision": "accepted", "outcome": "failed", "decider": "decider", "features": ["x"]}
MAIN = [f"{e}_{part}" for e in ("refusal", "failure") for part in ("intercept", "slope", "loading")]


def timed_fit(log: se.DecisionLog, sampler: Sampler) -> tuple[se.Fit, float]:
    """CPU seconds from the log to a diagnosed fit, warm-up included and compiling excluded."""
    priors = se.default_priors("cfbi")
    fit_model("cfbi", log, priors, Sampler(4, 1, 1, literal=sampler.literal), seed=0)
    start = time.process_time()
    fit = fit_model("cfbi", log, priors, sampler, seed=0)
    return fit, time.process_time() - start


def literal() -> None:
    log = se.DecisionLog(se.simulate_log(cases=5_000, deciders=50), **ROLES)
    samplers = {
        "integrated": Sampler(draws=1_000, chains=2, cores=1),
        "literal": Sampler(draws=1_000, tune=500, chains=2, cores=1, literal=True),
    }
    rows, posteriors = {}, []
    for name, sampler in samplers.items():
        fit, seconds = timed_fit(log, sampler)
        posteriors.append(fit.posterior[MAIN])
        ess = min(float(values.min()) for values in arviz_stats.ess(posteriors[-1]).values())
        rows[name] = {"smallest ESS": ess, "CPU seconds": seconds, "ESS per second": ess / seconds}
    table = pd.DataFrame(rows).T
    first, second = (posterior.mean(("chain", "draw")) for posterior in posteriors)
    gaps = abs(first - second) / posteriors[0].std(("chain", "draw"))
    print(table.round(2))
    print(f"Ratio: {np.divide(*table['ESS per second']):.0f}")
    print(f"Largest gap between means: {max(float(g.max()) for g in gaps.values()):.2f} sd")


def laplace() -> None:
    """Test it at the edge of where it is used: the fewest cases, in the smallest caseloads."""
    table = se.simulate_log(cases=HUGE_LOG, deciders=HUGE_LOG // 200, kind="independent")
    draws = {}
    for exact in (False, True):
        start, sampler = time.process_time(), {"chains": 2, "draws": 400, "exact": exact}
        result = se.evaluate(table, **ROLES, scores="score", methods="cfbi-probit", sampler=sampler)
        print(f"{'NUTS' if exact else 'Laplace'}: {time.process_time() - start:.0f} CPU seconds")
        draws[exact] = result.posterior["failure_rate"].stack(sample=("chain", "draw"))
    spread = draws[True].std("sample")
    gap = abs(draws[False].mean("sample") - draws[True].mean("sample")) / spread
    ratio = draws[False].std("sample") / spread
    print(f"Largest gap on the curve: {float(gap.max()):.2f} sd")
    print(f"Ratio of sds: {float(ratio.min()):.2f} to {float(ratio.max()):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["literal", "laplace"])
    {"literal": literal, "laplace": laplace}[parser.parse_args().part]()
