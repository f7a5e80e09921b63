"""The approximate stages beside one joint NUTS fit of the same small book.

python -m benchmarks.stage_twin

The book has a cut-off, young loans, a young bureau and losses. The twin shares only the
extrapolation's terms and the priors. It has its own timing, a free share for each month, and an
exact likelihood for every case.
"""

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from scipy.special import expit

import selective_eval as se
from benchmarks.for_docs import print_markdown, span
from benchmarks.measure import RESULTS
from selective_eval.core.arviz_seam import group_of
from selective_eval.core.outputs import write_csv
from selective_eval.outcomes.stage import matrix, normal_priors

HORIZON = 12
OPTIONS = {
    **{"decision": "ok", "outcome": "bad", "features": ["a", "b"], "scores": "old"},
    **{"old_score": "old", "old_cutoff": 0.5, "duration": "months", "horizon": HORIZON},
    **{"proxy": "bureau", "proxy_age": "watched", "proxy_selection": 1},
    **{"exposure": "amount", "loss_amount": "lost", "progress": False},
}


def book(seed: int, cases: int = 2_000) -> pd.DataFrame:
    """The declined are worse than they look, and every kind of loan fails at one pace."""
    rng = np.random.default_rng([29, seed])
    a, b, noise = rng.standard_normal((3, cases))
    old, watched = 0.7 * a + 0.5 * b + 0.5 * noise, rng.integers(1, 2 * HORIZON, cases)
    ok = old <= 0.5
    bad = rng.random(cases) < expit(-1.3 + 0.6 * a + 0.4 * b + 0.4 * ~ok)
    fails_at = np.where(bad, np.ceil(HORIZON * rng.beta(1.5, 1.5, cases)), np.inf)
    so_far = fails_at <= watched
    flagged = rng.random(cases) < np.where(so_far, 0.8, 0.05)
    columns = {"a": a, "b": b, "old": old, "ok": ok * 1, "watched": watched, "amount": 100}
    return pd.DataFrame(columns).assign(
        bad=np.where(ok & (so_far | (watched >= HORIZON)), bad, np.nan),
        months=np.where(ok, np.minimum(fails_at, watched), np.nan),
        bureau=np.where(rng.random(cases) < 0.7, flagged, np.nan),
        lost=np.where(ok & so_far, 100 * rng.beta(3, 2, cases), np.nan),
    )


def by_stages(fit: se.Fit) -> dict[str, np.ndarray]:
    """Each quantity's draws, from the outcome model."""
    log, chances = fit.log, np.array(list(fit.failure_probabilities()))
    is_open = log.censored[~log.labelled]
    return {
        "Bad rate of the open loans": chances[:, is_open].mean(axis=1),
        "Bad rate of the declined": chances[:, ~is_open].mean(axis=1),
        "Proxy's sensitivity": fit.posterior["proxy_sensitivity"].values.ravel(),
        "Lost share": fit.posterior["losses_mean_share"].values.ravel(),
    }


def joint_model(fit: se.Fit, table: pd.DataFrame) -> pm.Model:
    """One likelihood for outcomes, times, proxies and losses."""
    stage = fit.stages.extrapolation
    terms = {name: x for name, x in stage.terms(fit.log).items() if name in stage.priors}
    failed, is_open, declined = table["bad"] == 1, fit.log.censored, table["ok"] == 0
    age, flagged = table["watched"].clip(upper=HORIZON).to_numpy() - 1, table["bureau"].to_numpy()
    with pm.Model() as model:
        p = pm.math.sigmoid(
            matrix(terms) @ pm.Normal("slopes", *normal_priors(terms, stage.priors))
        )
        by_month = pm.Dirichlet("by_month", np.ones(HORIZON))
        so_far = p * by_month.cumsum()[age]
        pm.Categorical("month", by_month, observed=table["months"][failed].astype(int) - 1)
        # Given its month, a failure has chance p. Any other loan has not failed so far.
        pm.Potential("failures", pm.math.log(p[failed.values]).sum())
        pm.Potential("survivors", pm.math.log(1 - so_far[(~failed & ~declined).values]).sum())
        rates = pm.Beta("rates", 0.5, 0.5, shape=2)
        booked = ~declined.values & ~np.isnan(flagged)
        pm.Bernoulli("booked_flags", rates[failed[booked].values * 1], observed=flagged[booked])
        gap = pm.Normal("gap", 0, 0.15, shape=2)
        alarms, hits = (pm.math.sigmoid(pm.math.logit(rates[k]) + gap[k]) for k in (0, 1))
        shown, has_one = alarms + (hits - alarms) * so_far, declined.values & ~np.isnan(flagged)
        pm.Bernoulli("declined_flags", shown[has_one], observed=flagged[has_one])
        if_fails = alarms + (hits - alarms) * so_far / p
        ratio = pm.math.where(flagged == 1, if_fails / shown, (1 - if_fails) / (1 - shown))
        given_proxy = p * pm.math.where(has_one, ratio, 1)
        share = pm.Normal("Lost share", 0.5, 1)
        pm.Normal("lost", share, pm.HalfNormal("spread", 1), observed=table["lost"].dropna() / 100)
        drift = pm.Normal("drift", 0, fit.stages.ageing.priors["drift"]["sigma"])
        later = pm.math.logit(((p - so_far) / (1 - so_far))[is_open]) + drift
        pm.Deterministic("Bad rate of the open loans", pm.math.sigmoid(later).mean())
        pm.Deterministic("Bad rate of the declined", given_proxy[declined.values].mean())
        pm.Deterministic("Proxy's sensitivity", hits)
    return model


def compared(seed: int, draws: int = 1_000) -> pd.DataFrame:
    """Both posteriors' means and standard deviations."""
    table = book(seed)
    fit = se.evaluate(table, **OPTIONS, methods="extrapolation").fits["extrapolation"]
    compiled = nutpie.compile_pymc_model(joint_model(fit, table))
    trace = nutpie.sample(compiled, draws=draws, chains=2, seed=seed, progress_bar=False)
    twin = group_of(trace, "posterior")
    return pd.DataFrame(
        {"quantity": name, "mean": own.mean(), "sd": own.std()}
        | {"nuts_mean": float(twin[name].mean()), "nuts_sd": float(twin[name].std())}
        for name, own in by_stages(fit).items()
    )


def main() -> None:
    table = pd.concat(compared(seed).assign(seed=seed) for seed in range(5))
    write_csv(RESULTS / "stage_twin.csv", table.round(4))
    table["gap"] = abs(table["mean"] - table["nuts_mean"]) / table["nuts_sd"]
    table["ratio"] = table["sd"] / table["nuts_sd"]
    rows = [
        [name, f"{own['gap'].mean():.2f}", f"{own['gap'].max():.2f}", span(own["ratio"], ".2f")]
        for name, own in table.groupby("quantity", sort=False)
    ]
    print_markdown(["", "Mean gap", "Largest gap", "Ratio of standard deviations"], rows)


if __name__ == "__main__":
    main()
