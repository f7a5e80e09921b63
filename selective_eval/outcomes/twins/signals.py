"""Each model of the hidden signal, as a textbook would write it.

A listing takes a ``SignalData``. For each case it returns the chance of being refused, and the
chances of failing if its decider accepts it and if its decider refuses it. ``docs/twins.md`` shows
these functions beside their equations, and a test keeps the two the same.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.math import invprobit, probit, sigmoid
from scipy.stats import norm

from selective_eval.cfbi.model import Tensor
from selective_eval.cfbi.models.flexible import BEND_WAVES, LUMP_WAVES
from selective_eval.outcomes.twins.signal_data import SignalData


def cfbi(data: SignalData) -> tuple[Tensor, ...]:
    decider_sd = pm.HalfNormal("decider_variance", 1) ** 0.5
    intercept_sd = pm.HalfNormal("failure_intercept_variance", 1) ** 0.5
    refusal_sd = pm.Gamma("refusal_precision", 3, 3) ** -0.5
    failure_sd = pm.Gamma("failure_precision", 3, 3) ** -0.5
    loading_sd = pm.Gamma("loading_precision", 3, 3) ** -0.5

    refusal_loading = pm.HalfNormal("refusal_loading", loading_sd)
    failure_loading = pm.HalfNormal("failure_loading", loading_sd)
    refusal_intercept = pm.Normal("refusal_intercept", 0, decider_sd, dims="decider")
    failure_intercept = pm.Normal("failure_intercept", 0, intercept_sd)
    refusal_slope = pm.Normal("refusal_slope", 0, refusal_sd, dims="term") * data.in_refusal
    failure_slope = pm.Normal("failure_slope", 0, failure_sd, dims="term") * data.in_failure

    z = pm.Normal("z", 0, 1, dims="case")
    a = refusal_intercept[data.decider] + data.x @ refusal_slope
    b = failure_intercept + data.x @ failure_slope
    failure = sigmoid(b + failure_loading * z)
    return sigmoid(a + refusal_loading * z), failure, failure


def cfbi_probit(data: SignalData) -> tuple[Tensor, ...]:
    if data.several_deciders:
        mean, sd = pm.Normal("decider_mean", 0, 1.5), pm.HalfNormal("decider_scale", 1)
        refusal_intercept = pm.Normal("refusal_intercept", mean, sd, dims="decider")
    else:
        refusal_intercept = pm.Normal("refusal_intercept", 0, 1.5, dims="decider")
        pm.Deterministic("decider_mean", refusal_intercept[0])
    refusal_sd = data.by_family(
        pm.Exponential("refusal_family_scale", 5, dims="family"),
        otherwise=pm.Gamma("refusal_precision", 3, 3) ** -0.5,
    )
    failure_sd = data.by_family(
        pm.Exponential("failure_family_scale", 5, dims="family"),
        otherwise=pm.Gamma("failure_precision", 3, 3) ** -0.5,
    )
    link = data.by_stratum(pm.Normal("stratum_link", 0, 1, dims="stratum_family"))
    refusal_slope = pm.Normal("refusal_slope", 0, refusal_sd, dims="term") * data.in_refusal
    failure_slope = pm.Normal("failure_slope", link * refusal_slope, failure_sd, dims="term")
    failure_intercept = pm.Normal("failure_intercept", 0, 1.5)
    rho = pm.Uniform("rho", -0.999, 0.999)

    a = refusal_intercept[data.decider] + data.x @ refusal_slope
    b = failure_intercept + data.x @ (failure_slope * data.in_failure)

    # Given the decision, Z is a normal that is cut off at -a. Average over a grid of its quantiles.
    grid = np.linspace(-5, 5, 31)
    quantiles, weights = norm.cdf(grid), norm.pdf(grid) / norm.pdf(grid).sum()
    z_if_accepted = probit(quantiles * invprobit(-a)[:, None])
    z_if_refused = -probit(quantiles * invprobit(a)[:, None])

    def failure(z: Tensor) -> Tensor:
        return invprobit((b[:, None] + rho * z) / pt.sqrt(1 - rho**2)) @ weights

    return invprobit(a), failure(z_if_accepted), failure(z_if_refused)


def cfbi_flexible(data: SignalData) -> tuple[Tensor, ...]:
    rho = pm.TruncatedNormal("rho", 0, 1, lower=-0.97, upper=0.97)
    gap = pm.StudentT("proportion_gap", nu=3, mu=0, sigma=0.35)
    proportion = pm.Deterministic("proportion", rho + gap)
    # Both equations have their priors on the probit scale. These turn them into logits.
    refusal_unit, failure_unit = np.hypot(7, 1.7), 1.7 / pt.sqrt(1 - rho**2)

    strictness, loading = flexible_deciders(data)
    skill = loading * 1.7 / pt.sqrt(refusal_unit**2 - (7 * loading) ** 2)
    pm.Deterministic("skill", skill, dims="decider")

    refusal_sd = data.by_family(
        pm.Exponential("refusal_family_scale", 5, dims="family"),
        otherwise=pm.Gamma("refusal_precision", 3, 3) ** -0.5,
    )
    gap_sd = data.by_family(
        pm.Exponential("failure_family_scale", 5, dims="family"),
        otherwise=0.025 + pm.LogNormal("slope_gap_scale", -2.3, 1),
    )
    refusal = pm.Normal("refusal_probit_slope", 0, refusal_sd, dims="term")
    refusal = refusal * data.in_refusal / loading.mean()
    failure = pm.Normal("failure_probit_slope", proportion * refusal, gap_sd, dims="term")
    failure = failure * data.in_failure
    mean_predictor = pm.Deterministic("typical_refusal", refusal @ data.term_means)
    level = pm.Normal("failure_level", 0, 1.5) - failure @ data.level_shares

    intercept = refusal_unit * (strictness / loading - mean_predictor)
    a = pm.Deterministic("refusal_intercept", intercept, dims="decider")[data.decider]
    a_by_terms = data.x @ data.by_term("refusal_slope", refusal_unit * refusal)
    b = pm.Deterministic("failure_intercept", failure_unit * level)
    b = b + data.x @ data.by_term("failure_slope", failure_unit * failure)

    signal, risk, share = flexible_classes(rho, proportion)
    u = pm.Deterministic("class_refusal_shift", 7 * signal, dims="hidden_class")
    v = pm.Deterministic("class_failure_shift", failure_unit * risk, dims="hidden_class")
    # Even the safest case can fail, at a share "luck" of the observed failure rate.
    floor = pm.Deterministic("floor", pm.Beta("luck", 1, 3) * data.labelled_rate)
    logits = skill[data.decider][:, None] * ((a + a_by_terms)[:, None] + u)
    refused, accepted = share * sigmoid(logits), share * sigmoid(-logits)

    def fails(among: Tensor, shift: Tensor = 0.0) -> Tensor:
        by_class = floor + (1 - floor) * sigmoid(b[:, None] + v + shift)
        return (among * by_class).sum(axis=1) / among.sum(axis=1)

    # The fourth result is for the refused with no outcome. No data inform its two shifts.
    lenient = pt.maximum(strictness.min(), strictness.mean() - 2 * strictness.std())
    lenient = (lenient - 100 * data.has_telling_trial) / loading.mean() - mean_predictor
    lenient = pm.Deterministic("lenient_intercept", refusal_unit * lenient)
    unreached = pm.Normal("unreached_shift", 0, 1.25) * ((lenient + a_by_terms)[:, None] + u > 0)
    expert = pm.HalfNormal("expert_excess", 0.15) * sigmoid((rho - 0.93) / 0.01)
    expert = pm.Deterministic("expert_shift", failure_unit * expert)
    return refused.sum(axis=1), fails(accepted), fails(refused), fails(refused, unreached + expert)


def flexible_deciders(data: SignalData) -> tuple[Tensor, Tensor]:
    """Each decider's strictness, and how closely they follow the case as against noise."""
    mean = pm.Normal("decider_mean", 0, 1.5)
    strictness = mean[None]
    if data.several_deciders:
        strictness = pm.Normal(
            "strictness", mean, pm.HalfNormal("decider_scale", 1), dims="decider"
        )
    skill_sd = pm.LogNormal("skill_scale", -2.5, 1)
    random_effect = pm.Normal("own_skill", 0, skill_sd, dims="decider")
    trend = pm.Normal("skill_trend", -0.04, 0.1) * (strictness.mean() - strictness)
    spread = pt.sqrt(skill_sd**2 + (trend**2).mean())
    shortfall = spread**2 / (spread + 0.2) - 0.05 - random_effect - trend
    # A soft cap on the loading. Above it the likelihood has several modes.
    return strictness, 1.015 * pt.exp(-0.05 * pt.softplus(shortfall / 0.05))


def flexible_classes(rho: Tensor, proportion: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each of the 16 hidden classes' signal, risk and share."""
    grid = np.linspace(-3, 3, 16)
    skew = pm.TruncatedNormal("skew", 0, 0.5, lower=-0.5, upper=0.999)
    # The "waves" are smooth basis functions, for the log shares here and for the risk below.
    lumps = LUMP_WAVES @ pm.Normal("lumps", 0, 0.7, dims="lump_wave")
    share = pm.Deterministic(
        "class_share", pm.math.softmax(lumps - grid**2 / 2), dims="hidden_class"
    )
    steps = pt.exp(skew * (grid[1:] + grid[:-1]) / 2)
    signal = pt.concatenate([[0.0], steps.cumsum()])
    # Standardise the bulk of the signal, so that its tails move no coefficient.
    cdf = share.cumsum()[:-1]
    bulk = (cdf * (1 - cdf)) ** 2
    centre = bulk @ (signal[1:] + signal[:-1]) / (2 * bulk.sum())
    signal = (signal - centre) * 0.0992 / (bulk @ steps)

    # In the tails, the slope of risk moves a share "tail_trust" of the way to proportion.
    in_tail = pm.Beta("tail_trust", 1, 1) * (proportion - rho) + pm.Normal("tail_gap", 0, 0.15)
    bends = BEND_WAVES @ pm.Normal("bends", 0, 0.15, dims="bend_wave")
    return signal, rho * signal + in_tail * (signal - 2 * pt.tanh(signal / 2)) + bends, share


LISTINGS = {"cfbi": cfbi, "cfbi-probit": cfbi_probit, "cfbi-flexible": cfbi_flexible}
