"""Logs drawn from each hidden signal's priors, case by case, and their fits.

The equations are written out here with one hidden signal for each case, so they share nothing with
the likelihoods, which integrate it out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import selective_eval as se
from benchmarks.calibration_shared import Replication, Rng, Truth, bad_rates, happens, parameters
from benchmarks.ranks import DRAWS
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.models.flexible import BEND_WAVES, LUMP_WAVES
from selective_eval.cfbi.sampling import chains, subsample
from selective_eval.cfbi.sampling.fitting import fit_models
from selective_eval.cfbi.sampling.settings import Sampler
from selective_eval.core import Bools, Floats, Ints
from selective_eval.methods.registry import MODELS
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.outcomes.stages import fit_stages
from selective_eval.parallel.workers import Workers

FEATURES, DECIDERS, THIN = ["a", "b"], 8, 3
SAMPLER = Sampler(chains=1, draws=THIN * DRAWS)
SWEPT_RHOS = (0.0, 0.3, 0.6, 0.9)
# A tenth of the package's size, so that a log of 4,000 cases gets a subsample.
SUBSAMPLE = 400
GRID, LOADING, LOGIT_UNIT = np.linspace(-3, 3, 16), 7.0, 1.7
REFUSAL_UNIT = np.hypot(LOADING, LOGIT_UNIT)


@dataclass(frozen=True, eq=False)
class Simulated:
    """Every case's decision and outcome, and the true parameters under the posterior's names."""

    refused: Bools
    failed: Bools
    parameters: dict[str, Any]


def published(x: Floats, decider: Ints, truth: Truth) -> Simulated:
    rng = truth.rng
    intercepts = rng.normal(0, truth.draw("decider_variance") ** 0.5, DECIDERS)
    level = rng.normal(0, truth.draw("failure_intercept_variance") ** 0.5)
    refusal, failure = _slopes(truth, "refusal"), _slopes(truth, "failure")
    loadings = abs(rng.normal(0, truth.draw("loading_precision") ** -0.5, 2))
    z = rng.standard_normal(len(x))
    return Simulated(
        happens(expit(intercepts[decider] + x @ refusal + loadings[0] * z), rng),
        happens(expit(level + x @ failure + loadings[1] * z), rng),
        {"refusal_loading": loadings[0], "failure_loading": loadings[1]}
        | {"refusal_slope": refusal, "failure_slope": failure, "failure_intercept": level},
    )


def probit(x: Floats, decider: Ints, truth: Truth, rho: float | None = None) -> Simulated:
    rho = truth.draw("rho") if rho is None else rho
    intercepts, level = _strictness(truth), truth.draw("failure_level")
    refusal, failure = _slopes(truth, "refusal"), _slopes(truth, "failure")
    z, noise = truth.rng.standard_normal((2, len(x)))
    return Simulated(
        intercepts[decider] + x @ refusal + z > 0,
        level + x @ failure + rho * z + np.sqrt(1 - rho**2) * noise > 0,
        {"rho": rho, "decider_scale": truth.values["decider_scale"]}
        | {"refusal_slope": refusal, "failure_slope": failure, "failure_intercept": level},
    )


def flexible(x: Floats, decider: Ints, truth: Truth) -> Simulated:
    rng, rho, strictness = truth.rng, truth.draw("rho"), _strictness(truth)
    proportion, attention = rho + truth.draw("proportion_gap"), _attention(truth, strictness)
    refusal = _slopes(truth, "refusal") / attention.mean()
    failure = rng.normal(proportion * refusal, 0.025 + truth.draw("slope_gap_scale"))
    signal, shares = _classes(truth)
    risk = _class_risk(truth, signal, proportion)
    k = rng.choice(len(GRID), len(x), p=shares)

    seen = REFUSAL_UNIT * x @ refusal + LOADING * signal[k]
    skill = attention * LOGIT_UNIT / np.sqrt(REFUSAL_UNIT**2 - (LOADING * attention) ** 2)
    intercepts = REFUSAL_UNIT * strictness / attention
    refused = happens(expit(skill[decider] * (intercepts[decider] + seen)), rng)

    lenient = max(strictness.min(), strictness.mean() - 2 * strictness.std())
    unreached = refused & (REFUSAL_UNIT * lenient / attention.mean() + seen > 0)
    expert = truth.draw("expert_excess") * expit((rho - 0.93) / 0.01) * refused
    unit = LOGIT_UNIT / np.sqrt(1 - rho**2)
    log_odds = unit * (truth.draw("failure_level") + x @ failure + risk[k] + expert)
    failed = happens(expit(log_odds + truth.draw("unreached_shift") * unreached), rng)
    return Simulated(
        refused,
        _with_bad_luck(failed, ~refused, truth),
        {name: truth.values[name] for name in ("rho", "skew", "skill_scale", "luck")}
        | {"failure_slope": unit * failure},
    )


def _slopes(truth: Truth, equation: str) -> Floats:
    return truth.rng.normal(0, truth.draw(f"{equation}_precision") ** -0.5, len(FEATURES))


def _strictness(truth: Truth) -> Floats:
    return truth.rng.normal(truth.draw("decider_mean"), truth.draw("decider_scale"), DECIDERS)


def _attention(truth: Truth, strictness: Floats) -> Floats:
    scale = truth.draw("skill_scale")
    trend = truth.draw("skill_trend") * (strictness.mean() - strictness)
    spread = np.sqrt(scale**2 + np.mean(trend**2))
    lapse = spread**2 / (spread + 0.2) - 0.05 - truth.rng.normal(trend, scale)
    return 1.015 * np.exp(-0.05 * np.logaddexp(0, lapse / 0.05))


def _classes(truth: Truth) -> tuple[Floats, Floats]:
    """Each class's signal, standardised in the bulk, and its share."""
    steps = np.exp(truth.draw("skew") * (GRID[1:] + GRID[:-1]) / 2)
    shares = softmax(LUMP_WAVES @ truth.draw("lumps", 4) - GRID**2 / 2)
    signal, below = np.append(0, steps.cumsum()), shares.cumsum()[:-1]
    bulk = (below * (1 - below)) ** 2
    centre = np.average(signal[:-1] + steps / 2, weights=bulk)
    return (signal - centre) * 0.0992 / (bulk @ steps), shares


def _class_risk(truth: Truth, signal: Floats, proportion: float) -> Floats:
    rho, beyond_bulk = truth.values["rho"], signal - 2 * np.tanh(signal / 2)
    steeper = truth.draw("tail_trust") * (proportion - rho) + truth.draw("tail_gap")
    return rho * signal + steeper * beyond_bulk + BEND_WAVES @ truth.draw("bends", 3)


def _with_bad_luck(failed: Bools, accepted: Bools, truth: Truth) -> Bools:
    """The floor is ``luck`` times the observed bad rate, which the floor itself raises.

    No log can be drawn from that exactly. This one has the floor that holds in expectation:
    rate = without + (1 - without) × luck × rate.
    """
    luck, without = truth.draw("luck"), failed[accepted].sum() / max(accepted.sum(), 1)
    floor = luck * without / (1 - luck * (1 - without))
    return failed | (truth.rng.random(len(failed)) < floor)


EQUATIONS: dict[str, Callable[..., Simulated]] = {
    "cfbi": published,
    "cfbi-probit": probit,
    "cfbi-flexible": flexible,
}


def whole_log(name: str, rng: Rng) -> Replication:
    """NUTS on every case."""
    return _replication(*_fitted(name, 500, rng))


def subsampled(name: str, rng: Rng) -> Replication:
    """NUTS on a weighted subsample."""
    with patch.object(subsample, "_FEWEST_CASES", SUBSAMPLE):
        fit, world = _fitted(name, 10 * SUBSAMPLE, rng, approximate=True)
    return _replication(fit, world, engaged=bool(fit.approximation))


def surrogate(rng: Rng) -> Replication:
    """One run of the sweep, at the true rho. Only a surrogate's draws are ever resampled."""
    with patch.object(chains, "resampled", wraps=chains.resampled) as resampled:
        fit, world = _fitted("cfbi-probit", 3_000, rng, rhos=(float(rng.choice(SWEPT_RHOS)),))
    del world.parameters["rho"]
    return _replication(fit, world, engaged=resampled.called)


def _fitted(
    name: str, cases: int, rng: Rng, *, rhos: tuple[float, ...] = (), approximate: bool = False
) -> tuple[OutcomeModel, Simulated]:
    model, seed = MODELS[name], int(rng.integers(2**31))
    x, decider = rng.standard_normal((cases, len(FEATURES))), np.arange(cases) % DECIDERS
    x = (x - x.mean(axis=0)) / x.std(axis=0)  # The priors are on standardised features.
    world = EQUATIONS[name](x, decider, Truth(model.priors, rng), *rhos)
    table = pd.DataFrame(x, columns=FEATURES).assign(
        decider=decider, ok=1 * ~world.refused, bad=np.where(world.refused, np.nan, world.failed)
    )
    log = se.DecisionLog(
        table, decision="ok", outcome="bad", decider="decider", features=FEATURES, splines=False
    )
    stages, request = fit_stages(log, {}), Request(model, model.priors, rhos, approximate)
    (signal,) = fit_models(log, stages.known, [request], SAMPLER, seed, Workers(1))
    return OutcomeModel.of(name, stages, signal, seed).thinned(THIN), world


def _replication(fit: OutcomeModel, world: Simulated, engaged: bool = True) -> Replication:
    (run,) = fit.diagnostics.values()
    return Replication(
        bad_rates(fit, world.failed, refused=world.refused) | parameters(fit, world.parameters),
        engaged,
        {"least_ess": run.ess_bulk, "diverging": run.divergences / run.draws},
    )
