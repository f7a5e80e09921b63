"""``cfbi-flexible``: a hidden signal of free shape, and deciders who differ in skill.

The signal takes one of a few values, whose spacing and shares bend a normal curve. The cases that
no decider accepts lie in its tail, where only the prior can speak. That prior takes deciders to be
competent: what makes them refuse raises the risk in about the same proportion, recorded or not.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.families import FLEXIBLE_LOADING, FLEXIBLE_REFUSAL_UNIT
from selective_eval.cfbi.likelihoods.mixture import CLASSES
from selective_eval.cfbi.priors import Priors
from selective_eval.cfbi.sampling.builder import (
    LOGIT_UNIT,
    Tensor,
    decider_information,
    decider_intercepts,
    observe,
    precision_scale,
    shrunk_normal,
    slopes,
    term_scales,
    variable,
)
from selective_eval.core.arrays import Floats

# Where the classes would lie if the signal were normal.
_GRID = np.linspace(-3, 3, CLASSES)
# The integral of (F (1 - F))² for a standard normal: a measure of spread that ignores the tails.
_NORMAL_SPREAD = 0.0992
_TAIL_BEGINS = 2.0
# A caseload tells far less about its decider's skill than about their leniency.
_SKILL_INFORMATION = 0.05


def flexible_model(data: ModelData, priors: Priors) -> None:
    """Put the priors on the probit scale, and stretch both equations to the kernel's logits."""
    pm.modelcontext(None).add_coords(
        {"hidden_class": range(CLASSES), "lump_wave": range(4), "bend_wave": range(3)}
    )
    rho = variable(priors, "rho")
    proportion = pm.Deterministic("proportion", rho + variable(priors, "proportion_gap"))
    refusal_scales = term_scales("refusal", data, priors, precision_scale(priors, "refusal"))
    refusal = slopes("refusal", data, refusal_scales)
    gap_scales = term_scales("failure", data, priors, variable(priors, "slope_gap_scale"))
    failure = slopes("failure", data, gap_scales, mean=proportion * refusal)
    failure_unit = LOGIT_UNIT / pt.sqrt(1 - rho**2)
    equations = (
        FLEXIBLE_REFUSAL_UNIT * decider_intercepts(data, priors),
        FLEXIBLE_REFUSAL_UNIT * refusal,
        failure_unit * variable(priors, "failure_level"),
        failure_unit * failure,
    )
    signal, shares = _hidden_classes(priors)
    risk = _hidden_risk(priors, signal, rho, proportion)
    shape = [
        pm.Deterministic("class_refusal_shift", FLEXIBLE_LOADING * signal, dims="hidden_class"),
        pm.Deterministic("class_failure_shift", failure_unit * risk, dims="hidden_class"),
        pm.Deterministic("class_share", shares, dims="hidden_class"),
        _floor(data, priors)[None],
        _skills(data, priors),
    ]
    observe("mixture", data, equations, pt.concatenate(shape))


def _hidden_classes(priors: Priors) -> tuple[Tensor, Tensor]:
    """Each class's signal and share. The bulk is standardised, so the tails move no coefficient."""
    steps = pt.exp(variable(priors, "skew") * (_GRID[1:] + _GRID[:-1]) / 2)
    signal = pt.concatenate([pt.zeros(1), steps.cumsum()])
    lumps = (_waves(4, width=0.8, degree=2) * variable(priors, "lumps", "lump_wave")).sum(axis=1)
    heights = pt.exp(lumps - _GRID**2 / 2)
    shares = heights / heights.sum()
    below = shares.cumsum()[:-1]
    bulk = (below * (1 - below)) ** 2
    centre = (bulk * (signal[1:] + signal[:-1])).sum() / (2 * bulk.sum())
    return (signal - centre) * _NORMAL_SPREAD / (bulk * steps).sum(), shares


def _hidden_risk(priors: Priors, signal: Tensor, rho: Tensor, proportion: Tensor) -> Tensor:
    """What each class adds to the risk.

    Near the centre the signal is partly whim, and its slope is rho. Far out it can only be real,
    so its slope tends to that of the recorded features.
    """
    beyond_bulk = signal - _TAIL_BEGINS * pt.tanh(signal / _TAIL_BEGINS)
    tail_slope = proportion + variable(priors, "tail_gap")
    bends = (_waves(3, width=1.2, degree=1) * variable(priors, "bends", "bend_wave")).sum(axis=1)
    return rho * signal + (tail_slope - rho) * beyond_bulk + bends


def _floor(data: ModelData, priors: Priors) -> Tensor:
    """The risk that even the best case runs, as a share of the labelled cases' failure rate."""
    by_state = np.add.reduceat(data.weights, data.runs[:, 0])
    rate = by_state[data.runs[:, 3] > 0].sum() / by_state[data.runs[:, 3] != 0].sum()
    return pm.Deterministic("floor", variable(priors, "luck") * pm.Data("labelled_rate", rate))


def _skills(data: ModelData, priors: Priors) -> Tensor:
    information = pm.Data("skill_information", _SKILL_INFORMATION * decider_information(data))
    log_skill = shrunk_normal("skill", variable(priors, "skill_scale"), information, "decider")
    return pm.Deterministic("skill", pt.exp(log_skill), dims="decider")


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
