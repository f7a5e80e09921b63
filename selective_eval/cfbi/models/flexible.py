"""``cfbi-flexible``: a hidden signal of free shape, and deciders who differ in skill.

    P(refused | class k) = logistic(decider's skill * (a + class k's refusal shift))
    P(failed  | class k) = floor + (1 - floor) * logistic(b + class k's failure shift)

The signal takes one of a few values, whose spacing and shares bend a normal curve. The cases that
no decider accepts lie in its tail, where only the prior can speak. That prior takes deciders to be
competent: what makes them refuse raises the risk in about the same proportion, recorded or not.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy.special import expit, log_expit

from selective_eval.cfbi.likelihoods.mixture import CLASSES
from selective_eval.cfbi.model import LOGIT_UNIT, Model, Rng, Tensor, draw_columns
from selective_eval.cfbi.models.probit import PROBIT
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Floats, Ints

if TYPE_CHECKING:
    from selective_eval.cfbi.sampling.builder import Builder

_PRIORS = {
    name: prior for name, prior in PROBIT.priors.to_dict().items() if name != "failure_precision"
} | {
    "proportion_gap": "Normal(mu=0, sigma=0.2)",
    "slope_gap_scale": "LogNormal(mu=-2.3, sigma=1)",
    # Further to the left, the signal can collapse to a point and leave only the deciders' whim.
    "skew": "TruncatedNormal(mu=0, sigma=0.5, lower=-0.5, upper=1)",
    "lumps": "Normal(mu=0, sigma=0.7)",
    "bends": "Normal(mu=0, sigma=0.15)",
    "tail_gap": "Normal(mu=0, sigma=0.15)",
    "luck": "Beta(alpha=1, beta=3)",
    "skill_scale": "HalfNormal(sigma=0.15)",
}
# The bulk of the hidden signal spans this many logits of refusal. With the logistic noise, that
# makes one probit unit.
_LOADING = 7.0
_REFUSAL_UNIT = (_LOADING**2 + LOGIT_UNIT**2) ** 0.5

# Where the classes would lie if the signal were normal.
_GRID = np.linspace(-3, 3, CLASSES)
# The integral of (F (1 - F))² for a standard normal: a measure of spread that ignores the tails.
_NORMAL_SPREAD = 0.0992
_TAIL_BEGINS = 2.0
# A caseload tells far less about its decider's skill than about their leniency.
_SKILL_INFORMATION = 0.05


def _build(model: "Builder") -> None:
    """Put the priors on the probit scale, and stretch both equations to logits."""
    pm, pt = model.pm, model.pt
    model.add_coords(hidden_class=range(CLASSES), lump_wave=range(4), bend_wave=range(3))
    rho = model.variable("rho")
    proportion = pm.Deterministic("proportion", rho + model.variable("proportion_gap"))
    refusal_scales = model.term_scales("refusal", model.precision_scale("refusal"))
    refusal = model.slopes("refusal", refusal_scales)
    gap_scales = model.term_scales("failure", model.variable("slope_gap_scale"))
    failure = model.slopes("failure", gap_scales, mean=proportion * refusal)
    failure_unit = LOGIT_UNIT / pt.sqrt(1 - rho**2)
    equations = (
        _REFUSAL_UNIT * model.decider_intercepts(),
        _REFUSAL_UNIT * refusal,
        failure_unit * model.variable("failure_level"),
        failure_unit * failure,
    )
    signal, shares = _hidden_classes(model)
    risk = _hidden_risk(model, signal, rho, proportion)
    shape = [
        pm.Deterministic("class_refusal_shift", _LOADING * signal, dims="hidden_class"),
        pm.Deterministic("class_failure_shift", failure_unit * risk, dims="hidden_class"),
        pm.Deterministic("class_share", shares, dims="hidden_class"),
        _floor(model)[None],
        _skills(model),
    ]
    model.observe(equations, pt.concatenate(shape))


def _hidden_classes(model: "Builder") -> tuple[Tensor, Tensor]:
    """Each class's signal and share. The bulk is standardised, so the tails move no coefficient."""
    steps = model.pt.exp(model.variable("skew") * (_GRID[1:] + _GRID[:-1]) / 2)
    signal = model.pt.concatenate([model.pt.zeros(1), steps.cumsum()])
    lumps = (_waves(4, width=0.8, degree=2) * model.variable("lumps", "lump_wave")).sum(axis=1)
    heights = model.pt.exp(lumps - _GRID**2 / 2)
    shares = heights / heights.sum()
    below = shares.cumsum()[:-1]
    bulk = (below * (1 - below)) ** 2
    centre = (bulk * (signal[1:] + signal[:-1])).sum() / (2 * bulk.sum())
    return (signal - centre) * _NORMAL_SPREAD / (bulk * steps).sum(), shares


def _hidden_risk(model: "Builder", signal: Tensor, rho: Tensor, proportion: Tensor) -> Tensor:
    """What each class adds to the risk.

    Near the centre the signal is partly whim, and its slope is rho. Far out it can only be real,
    so its slope tends to that of the recorded features.
    """
    beyond_bulk = signal - _TAIL_BEGINS * model.pt.tanh(signal / _TAIL_BEGINS)
    tail_slope = proportion + model.variable("tail_gap")
    bends = (_waves(3, width=1.2, degree=1) * model.variable("bends", "bend_wave")).sum(axis=1)
    return rho * signal + (tail_slope - rho) * beyond_bulk + bends


def _floor(model: "Builder") -> Tensor:
    """The risk that even the best case runs, as a share of the labelled cases' failure rate."""
    pm, runs = model.pm, model.data.runs
    by_state = np.add.reduceat(model.data.weights, runs[:, 0])
    rate = by_state[runs[:, 3] > 0].sum() / by_state[runs[:, 3] != 0].sum()
    return pm.Deterministic("floor", model.variable("luck") * pm.Data("labelled_rate", rate))


def _skills(model: "Builder") -> Tensor:
    information = model.pm.Data(
        "skill_information", _SKILL_INFORMATION * model.data.decider_information
    )
    log_skill = model.shrunk_normal("skill", model.variable("skill_scale"), information, "decider")
    return model.pm.Deterministic("skill", model.pt.exp(log_skill), dims="decider")


def _waves(count: int, width: float, degree: int) -> Floats:
    """The main shapes of a smooth Gaussian process on the grid, less a polynomial.

    Other parameters already supply that polynomial, and would trade off against it.
    """
    covariance = np.exp(-0.5 * ((_GRID[:, None] - _GRID) / width) ** 2)
    powers, emphasis = np.vander(_GRID, degree + 1), np.exp(-(_GRID**2) / 2) + 0.3
    weighted = powers.T * emphasis
    rest = np.eye(CLASSES) - powers @ np.linalg.solve(weighted @ powers, weighted)
    variances, shapes = np.linalg.eigh(rest @ covariance @ rest.T)
    waves = (shapes * np.sqrt(np.abs(variances)))[:, : -count - 1 : -1]
    # Fixed signs and digits give every machine the same model, and the same compiled cache.
    return np.ascontiguousarray(waves * np.sign(waves[-1])).round(8)


def _classes(shape: Floats) -> tuple[Floats, ...]:
    """Each hidden class's Z, its two shifts and its share; then the floor and the skills."""
    u, v, shares, rest = np.split(shape, CLASSES * np.arange(1, 4))
    centred = u - shares @ u
    return centred / np.sqrt(shares @ centred**2), u, v, shares, rest[0], rest[1:]


def _draw_z(a: Floats, decider: Ints, refused: Ints, shape: Floats, rng: Rng) -> Floats:
    z, u, _, shares, _, skill = _classes(shape)
    heights = log_expit((refused * skill[decider])[:, None] * (a[:, None] + u)) + np.log(shares)
    return z[draw_columns(heights, rng)]


def _failure_given_z(b: Floats, z: Floats, shape: Floats) -> Floats:
    nodes, _, v, _, floor, _ = _classes(shape)
    return floor + (1 - floor) * expit(b + np.interp(z, nodes, v))


def _new_deciders(
    posterior: xr.Dataset, noise: Callable[[], xr.DataArray]
) -> dict[str, xr.DataArray]:
    intercept = PROBIT.new_deciders(posterior, noise)["refusal_intercept"]
    skill = xr.apply_ufunc(np.exp, posterior.get("skill_scale", 0) * noise())
    return {"refusal_intercept": _REFUSAL_UNIT * intercept, "skill": skill}


FLEXIBLE = Model(
    name="cfbi-flexible",
    priors=Priors.parse(_PRIORS),
    build=_build,
    likelihood="mixture",
    shape=("class_refusal_shift", "class_failure_shift", "class_share", "floor", "skill"),
    draw_z=_draw_z,
    failure_given_z=_failure_given_z,
    new_deciders=_new_deciders,
    about_several_deciders=("decider_scale", "skill_scale"),
    needs_pilot=True,
)
