"""``cfbi-flexible``: a latent-class selection model, with deciders who differ in skill.

Each case belongs to a hidden class k, which has the share w_k and the signal z_k. Before decider j,

    P(refused | k) = logistic(skill_j (a + u_k)),               a = intercept_j + terms @ slopes
    P(failed  | k) = floor + (1 - floor) logistic(b + v_k),     b = intercept + terms @ slopes

The priors are on the probit scale. With x the terms, and e and e' logistic noise of unit scale,

    refused if  strictness_j + loading_j (x @ beta + c z_k) + sqrt(1 - (c loading_j)²) e > 0
    failed  if  failure_level + x @ gamma + risk(z_k) + sqrt(1 - rho²) e' > 0, or by the floor
    gamma ~ Normal(proportion × beta, a learnt scale)

Here c = 7 / sqrt(7² + 1.7²) = 0.97, and risk(z) is about rho z. A loading near 1 is a decider who
adds almost no noise, and 0 is one who guesses. ``_build`` converts these equations into the first.

The cases that no decider accepts lie in the signal's upper tail, where the data say nothing. The
prior there spans deciders who see real risk and deciders who do not, so some uncertainty remains
however large the log. ``docs/models.md`` has the reasons for each prior.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import expit, log_expit

from selective_eval.cfbi.contrasts import SHARED_LEVEL
from selective_eval.cfbi.likelihoods.mixture import CLASSES, failure_if_refused
from selective_eval.cfbi.model import LOGIT_UNIT, Draw, Evidence, Model, Rng, Tensor, draw_from_grid
from selective_eval.cfbi.models.probit import PROBIT
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Floats, Ints

if TYPE_CHECKING:
    from selective_eval.cfbi.sampling.builder import Builder

_PRIORS = {
    name: prior
    for name, prior in PROBIT.priors.to_dict().items()
    if name not in ("failure_precision", "stratum_link")
} | {
    # The slope of risk(z) near the centre. Nearer to ±1, the chance of failing becomes a step in z,
    # and a narrow spurious mode can trap the chains.
    "rho": "TruncatedNormal(mu=0, sigma=1, lower=-0.97, upper=0.97)",
    # proportion - rho, where proportion is the ratio of failure slopes to refusal slopes.
    "proportion_gap": "StudentT(nu=3, mu=0, sigma=0.35)",
    # The standard deviation of the failure slopes about that proportion.
    "slope_gap_scale": "LogNormal(mu=-2.3, sigma=1)",
    # Stretches one tail of z. Below -0.5, z can collapse to a point and leave only noise.
    "skew": "TruncatedNormal(mu=0, sigma=0.5, lower=-0.5, upper=1)",
    # Coefficients of a smooth departure of log(w_k) from the normal curve.
    "lumps": "Normal(mu=0, sigma=0.7)",
    # Coefficients of a smooth departure of risk(z) from a straight line.
    "bends": "Normal(mu=0, sigma=0.15)",
    # Normal noise in the slope of risk(z) in the tails.
    "tail_gap": "Normal(mu=0, sigma=0.15)",
    # The floor, as a share of the observed failure rate: failures that nothing could predict.
    "luck": "Beta(alpha=1, beta=3)",
    # How far the slope of risk(z) in the tails moves from rho (0) to proportion (1).
    "tail_trust": "Beta(alpha=1, beta=1)",
    # The standard deviation of the deciders' log loadings, before the cap.
    "skill_scale": "LogNormal(mu=-2.5, sigma=1)",
    # The slope of log loading on leniency. Strict deciders who guess would fit any rho, so the
    # prior gives positive values less room.
    "skill_trend": "Normal(mu=-0.04, sigma=0.1)",
    # Added to the log-odds of failing of cases that even a very lenient decider would refuse.
    "unreached_shift": "Normal(mu=0, sigma=1.25)",
    # Added to the refused cases' risk, on the probit scale, when rho is near its upper bound.
    "expert_excess": "HalfNormal(sigma=0.15)",
}

# u_k = _SIGNAL_SCALE * z_k, in logits. With the logistic noise, one probit is REFUSAL_UNIT logits.
_SIGNAL_SCALE = 7.0
REFUSAL_UNIT = (_SIGNAL_SCALE**2 + LOGIT_UNIT**2) ** 0.5

# Where the classes would lie if the signal were normal.
_GRID = np.linspace(-3, 3, CLASSES)
# The integral of (F (1 - F))² for a standard normal: a measure of spread that ignores the tails.
_NORMAL_SPREAD = 0.0992
# The |z| about which the slope of risk(z) changes from rho to its value in the tails.
_TAIL_BEGINS = 2.0
# With few features, a scale near zero would make a funnel with ``proportion``.
_MIN_SLOPE_GAP_SCALE = 0.025
# The information in a caseload about its decider's skill, relative to that about their strictness.
SKILL_INFORMATION = 0.3
_LOADING_CAP, _CAP_WIDTH = 1.015, 0.05
# Deciders whose log loadings differ by much less than this are all taken to be near the cap.
_SMALL_SPREAD = 0.2
# ``expert_excess`` is phased in by logistic((rho - _EXPERT_RHO) / _EXPERT_RHO_WIDTH).
_EXPERT_RHO, _EXPERT_RHO_WIDTH = 0.93, 0.01
# With outcomes for this many refused cases, a trial identifies rho, and ``unreached_shift`` applies
# to no case. A smaller trial says less about rho than the assumed shape of the equations seems to.
MIN_TRIAL_CASES = 50


def _build(model: "Builder") -> None:
    """Put the priors on the probit scale, and convert both equations to logits."""
    pm, pt = model.pm, model.pt
    model.add_coords(hidden_class=range(CLASSES), lump_wave=range(4), bend_wave=range(3))
    rho = model.variable("rho")
    proportion = pm.Deterministic("proportion", rho + model.variable("proportion_gap"))

    refusal_scales = model.term_scales("refusal", model.precision_scale("refusal"))
    strictness = model.decider_intercepts()
    loading = _decider_loadings(model, strictness)
    # The data identify the average decider's slopes. Dividing gives those at a loading of 1.
    beta = model.slopes("refusal", refusal_scales) / loading.mean()

    gap_scale = _MIN_SLOPE_GAP_SCALE + model.variable("slope_gap_scale")
    gap_scales = model.term_scales("failure", gap_scale)
    floor_share = model.variable("luck")
    # The higher the floor, the less the outcomes tell of the slopes. That only guides the sampler.
    gamma = model.slopes(
        "failure", gap_scales, unit=1 / pt.sqrt(1 - floor_share), mean=proportion * beta
    )
    failure_unit = LOGIT_UNIT / pt.sqrt(1 - rho**2)

    # x @ beta is centred, so that strictness is about the average case.
    mean_predictor = pm.Deterministic(
        "typical_refusal", (beta * pm.Data("term_means", model.data.term_means)).sum()
    )
    equations = (
        REFUSAL_UNIT * (strictness / loading - mean_predictor),
        REFUSAL_UNIT * beta,
        failure_unit * _failure_intercept(model, gamma, floor_share),
        failure_unit * gamma,
    )
    signal, shares = _hidden_classes(model)
    risk = _hidden_risk(model, signal, rho, proportion)
    shape = [
        pm.Deterministic("class_refusal_shift", _SIGNAL_SCALE * signal, dims="hidden_class"),
        pm.Deterministic("class_failure_shift", failure_unit * risk, dims="hidden_class"),
        pm.Deterministic("class_share", shares, dims="hidden_class"),
        _floor(model, floor_share)[None],
        pm.Deterministic("skill", _skill(loading), dims="decider"),
    ]
    model.observe(equations, pt.concatenate(shape))

    _add_unreached_shift(model, strictness, loading, mean_predictor)
    _add_expert_shift(model, rho, failure_unit)


def _failure_intercept(model: "Builder", slopes: Tensor, floor_share: Tensor) -> Tensor:
    """Make ``failure_level`` that of the average case. Numeric terms are centred already.

    Otherwise it would have to offset the mean effect of a category's levels. That mean is a product
    with ``proportion``, and chains diverge on so nonlinear a dependence.
    """
    shares = model.pm.Data("level_shares", model.data.level_shares)
    # At a given failure rate, the floor multiplies the other failures' odds by 1 - floor_share.
    level = model.shifted("failure_level", model.pt.log(1 - floor_share) / LOGIT_UNIT)
    return level - (slopes * shares).sum()


def _hidden_classes(model: "Builder") -> tuple[Tensor, Tensor]:
    """Each class's signal z_k and share w_k: a discretised normal, skewed and reweighted.

    z is standardised by a centre and a spread that weight each step by (F (1 - F))², where F is
    its distribution function. So a change in the tails rescales no coefficient.
    """
    steps = model.pt.exp(model.variable("skew") * (_GRID[1:] + _GRID[:-1]) / 2)
    signal = model.pt.concatenate([model.pt.zeros(1), steps.cumsum()])
    log_departures = (LUMP_WAVES * model.variable("lumps", "lump_wave")).sum(axis=1)
    density = model.pt.exp(log_departures - _GRID**2 / 2)
    shares = density / density.sum()

    cdf = shares.cumsum()[:-1]
    weights = (cdf * (1 - cdf)) ** 2
    centre = (weights * (signal[1:] + signal[:-1])).sum() / (2 * weights.sum())
    return (signal - centre) * _NORMAL_SPREAD / (weights * steps).sum(), shares


def _hidden_risk(model: "Builder", signal: Tensor, rho: Tensor, proportion: Tensor) -> Tensor:
    """risk(z) = rho z + (tail slope - rho) (z - 2 tanh(z / 2)) + a smooth departure.

    Near the centre the signal is partly irrelevant to failure, and the slope is rho. If deciders
    are competent, an extreme signal is real risk, and its slope is that of the recorded features.
    """
    tail_part = signal - _TAIL_BEGINS * model.pt.tanh(signal / _TAIL_BEGINS)
    tail_slope = (
        rho + model.variable("tail_trust") * (proportion - rho) + model.variable("tail_gap")
    )
    departures = (BEND_WAVES * model.variable("bends", "bend_wave")).sum(axis=1)
    return rho * signal + (tail_slope - rho) * tail_part + departures


def _floor(model: "Builder", floor_share: Tensor) -> Tensor:
    """The chance of failing of even the safest case."""
    rate = model.pm.Data("labelled_rate", model.data.labelled_rate)
    return model.pm.Deterministic("floor", floor_share * rate)


def _decider_loadings(model: "Builder", strictness: Tensor) -> Tensor:
    """How closely each decider follows the features and the signal, as against noise.

    log(cap / loading) is about the mean shortfall - a random effect - a trend in leniency.
    """
    pm, pt = model.pm, model.pt
    scale, slope = model.variable("skill_scale"), model.variable("skill_trend")
    trend = slope * (strictness.mean() - strictness)
    mean_shortfall = _mean_shortfall(pt.sqrt(scale**2 + (trend**2).mean()))
    # The cap flattens the loading, so near it the decisions tell less of the random effect.
    uncapped = pm.Data("skill_information", SKILL_INFORMATION * model.data.decider_information)
    information = uncapped * pt.sigmoid(mean_shortfall / _CAP_WIDTH) ** 2
    random_effect = model.shrunk_normal("skill", scale, information, "decider")
    return _capped_loading(mean_shortfall - random_effect - trend, pt.softplus)


def _mean_shortfall(spread: Tensor) -> Tensor:
    """The more the deciders' log loadings differ, the further their mean lies below the cap."""
    return spread**2 / (spread + _SMALL_SPREAD) - _CAP_WIDTH


def _capped_loading(shortfall: Tensor, softplus: Callable[[Tensor], Tensor]) -> Tensor:
    """A smooth form of cap × exp(-max(shortfall, 0)).

    Above the cap, the noise would no longer blur the classes, and the likelihood has several modes.
    """
    return _LOADING_CAP * np.e ** (-_CAP_WIDTH * softplus(shortfall / _CAP_WIDTH))


def _skill(loading: Tensor) -> Tensor:
    """The factor on the logits: the loading over the scale of the decider's noise."""
    return loading * LOGIT_UNIT / (REFUSAL_UNIT**2 - (_SIGNAL_SCALE * loading) ** 2) ** 0.5


def _add_unreached_shift(
    model: "Builder", strictness: Tensor, loading: Tensor, mean_predictor: Tensor
) -> None:
    """Add uncertainty, outside the likelihood, about the cases that no decider would accept.

    Those are the cases whose predictor of refusal is positive even with ``lenient_intercept``.
    """
    pm, pt = model.pm, model.pt
    model.variable("unreached_shift")
    # One very lenient decider may have only a handful of cases, so go no further than 2 sd.
    lenient = pt.maximum(strictness.min(), strictness.mean() - 2 * strictness.std())
    # A trial acts as a decider who accepts everyone.
    lenient -= pm.Data("reach_of_trial", 100.0 * (model.data.tried_cases >= MIN_TRIAL_CASES))
    intercept = REFUSAL_UNIT * (lenient / loading.mean() - mean_predictor)
    pm.Deterministic("lenient_intercept", intercept)


def _add_expert_shift(model: "Builder", rho: Tensor, failure_unit: Tensor) -> None:
    """Raise the refused cases' risk, outside the likelihood, when rho is near its upper bound.

    Noisy deciders and a non-normal signal both lower that risk, and rho cannot rise to offset them.
    """
    near_bound = model.pt.sigmoid((rho - _EXPERT_RHO) / _EXPERT_RHO_WIDTH)
    shift = failure_unit * model.variable("expert_excess") * near_bound
    model.pm.Deterministic("expert_shift", shift)


def _smooth_basis(count: int, length_scale: float, degree: int) -> Floats:
    """The leading eigenvectors of a Gaussian process on the grid, with a polynomial projected out.

    Other parameters already supply that polynomial, and would trade off against it.
    """
    covariance = np.exp(-0.5 * ((_GRID[:, None] - _GRID) / length_scale) ** 2)
    powers, weights = np.vander(_GRID, degree + 1), np.exp(-(_GRID**2) / 2) + 0.3
    weighted = powers.T * weights
    projection = np.eye(CLASSES) - powers @ np.linalg.solve(weighted @ powers, weighted)
    variances, vectors = np.linalg.eigh(projection @ covariance @ projection.T)
    basis = (vectors * np.sqrt(np.abs(variances)))[:, : -count - 1 : -1]
    # Fixed signs and digits give every machine the same model.
    return np.ascontiguousarray(basis * np.sign(basis[-1])).round(8)


# The basis functions, by class, that the coefficients ``lumps`` and ``bends`` multiply.
LUMP_WAVES = _smooth_basis(4, length_scale=0.8, degree=2)
BEND_WAVES = _smooth_basis(3, length_scale=1.2, degree=1)


class _Shape(NamedTuple):
    """The likelihood's shape vector by name. ``z`` is ``u`` with mean 0 and variance 1."""

    z: Floats
    u: Floats
    v: Floats
    shares: Floats
    floor: float
    skill: Floats

    @classmethod
    def of(cls, draw: Draw) -> "_Shape":
        u, v, shares, rest = np.split(draw.shape, CLASSES * np.arange(1, 4))
        centred = u - shares @ u
        z = centred / np.sqrt(shares @ centred**2)
        return cls(z, u, v, shares, floor=rest[0], skill=rest[1:])


def _draw_z(draw: Draw, refused: Ints, evidence: Evidence, rng: Rng) -> Floats:
    shape = _Shape.of(draw)
    log_decision = log_expit(refused * shape.skill[draw.decider] * (draw.a + shape.u[:, None]))
    log_joint = log_decision + np.log(shape.shares)[:, None]
    return draw_from_grid(shape.z[:, None], log_joint, evidence, rng)


def _refusal_given_z(draw: Draw, z: Floats) -> Floats:
    shape = _Shape.of(draw)
    return expit(shape.skill[draw.decider] * (draw.a + np.interp(z, shape.z, shape.u)))


def _shifts_of_refused(draw: Draw) -> tuple[Floats, float, float]:
    """Each case's ``a`` before a very lenient decider, ``unreached_shift`` and ``expert_shift``."""
    intercepts, lenient_intercept, unreached_shift, expert_shift = draw.beyond_likelihood
    lenient_a = draw.a + (lenient_intercept - intercepts)[draw.decider]
    return lenient_a, unreached_shift.item(), expert_shift.sum()


def _failure_if_refused(draw: Draw) -> Floats:
    lenient_a, unreached_shift, expert_shift = _shifts_of_refused(draw)
    cases = draw.a, draw.b + expert_shift, draw.decider
    return failure_if_refused(cases, draw.shape, lenient_a, unreached_shift)


def _failure_given_z(draw: Draw, z: Floats, refused: Ints) -> Floats:
    shape = _Shape.of(draw)
    u, v = np.interp(z, shape.z, shape.u), np.interp(z, shape.z, shape.v)
    lenient_a, unreached_shift, expert_shift = _shifts_of_refused(draw)
    is_unreached = (refused > 0) & (lenient_a + u > 0)
    shifts = unreached_shift * is_unreached + expert_shift * (refused > 0)
    return shape.floor + (1 - shape.floor) * expit(draw.b + v + shifts)


def _new_deciders(
    posterior: xr.Dataset, noise: Callable[[], xr.DataArray]
) -> dict[str, xr.DataArray]:
    strictness = PROBIT.new_deciders(posterior, noise)["refusal_intercept"]
    scale, slope = posterior.get("skill_scale", 0), posterior.get("skill_trend", 0)
    effect = scale * noise() + slope * (posterior["decider_mean"] - strictness)
    spread = np.hypot(scale, slope * posterior.get("decider_scale", 0))
    loading = _capped_loading(_mean_shortfall(spread) - effect, lambda x: np.logaddexp(0, x))
    intercept = REFUSAL_UNIT * (strictness / loading - posterior["typical_refusal"])
    return {"refusal_intercept": intercept, "skill": _skill(loading)}


def _with_free_variables(posterior: xr.Dataset) -> xr.Dataset:
    """Undo ``_build``, back to the quantities that the priors are on."""
    # An older saved fit to one decider has neither. Any values do, as own_skill offsets them.
    defaults = {"skill_scale": np.exp(-2.5), "skill_trend": 0.0}
    like, skill = posterior["failure_intercept"], posterior["skill"]
    absent = {name: xr.full_like(like, x) for name, x in defaults.items() if name not in posterior}
    posterior = posterior.assign(absent)

    loading = skill * REFUSAL_UNIT / np.hypot(LOGIT_UNIT, _SIGNAL_SCALE * skill)
    below_cap = (-np.log(loading / _LOADING_CAP) / _CAP_WIDTH).clip(1e-15)
    shortfall = _CAP_WIDTH * np.log(np.expm1(below_cap))
    intercept = posterior["refusal_intercept"] - posterior.get(SHARED_LEVEL, 0)
    strictness = loading * (intercept / REFUSAL_UNIT + posterior["typical_refusal"])
    trend = posterior["skill_trend"] * (strictness.mean("decider") - strictness)
    spread = (posterior["skill_scale"] ** 2 + (trend**2).mean("decider")) ** 0.5
    free = {"strictness": strictness, "own_skill": _mean_shortfall(spread) - shortfall - trend}
    if "refusal_slope" in posterior:
        beta = posterior["refusal_slope"] * loading.mean("decider") / REFUSAL_UNIT
        gamma = posterior["failure_slope"] * (1 - posterior["rho"] ** 2) ** 0.5 / LOGIT_UNIT
        free |= {"refusal_probit_slope": beta, "failure_probit_slope": gamma}
    return posterior.assign(free)


FLEXIBLE = Model(
    name="cfbi-flexible",
    priors=Priors.parse(_PRIORS),
    build=_build,
    likelihood="mixture",
    shape=("class_refusal_shift", "class_failure_shift", "class_share", "floor", "skill"),
    draw_z=_draw_z,
    refusal_given_z=_refusal_given_z,
    failure_given_z=_failure_given_z,
    failure_if_refused=_failure_if_refused,
    beyond_likelihood=("refusal_intercept", "lenient_intercept", "unreached_shift", "expert_shift"),
    new_deciders=_new_deciders,
    refusal_intercepts=("refusal_intercept", "lenient_intercept"),
    about_several_deciders=("decider_scale",),
    with_free_variables=_with_free_variables,
    held_at_first=("skew", "lumps", "skill_scale", "skill_trend"),
    nonlinear=("rho", "proportion_gap", "skew", "lumps", "bends", "tail_trust", "tail_gap"),
)
