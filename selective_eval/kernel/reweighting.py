"""Weights that make the logged rows stand for a target: by propensity, or by kernel balancing."""

from dataclasses import dataclass

import numpy as np

from selective_eval.core import Bools, Floats
from selective_eval.kernel.first_stage import FirstStage
from selective_eval.kernel.sample import Sample
from selective_eval.kernel.targets import Targets
from selective_eval.kernel.weighting import chance_margins, do_not_average_one


@dataclass(frozen=True)
class Reweighting:
    """How each policy (a column) weights the logged rows.

    Attributes
    ----------
    weights
        They sum to 1.
    on_residuals
        The weights on the regression's in-sample residuals that correct its estimate.
    counterfactual_weights
        The part of each weight that stands for cases which did not get the row's action.
    balanced
        Whether the weights come from the kernel, and not from propensities.
    learnt
        Whether the weights were estimated, and not computed from stated propensities.
    extrapolates
        Whether some of the target is reached only through the kernel's smoothness.
    shortfalls
        How far the propensity weights fell short of 1, before they were scaled.
    unreached
        The share of the target that no logged row stands for: the shortfall if it is beyond
        chance, or the share of actions that were never logged if that is more.
    """

    weights: Floats
    on_residuals: Floats
    counterfactual_weights: Floats
    balanced: Bools
    learnt: Bools
    extrapolates: Bools
    shortfalls: Floats
    unreached: Floats


def by_balancing(stage: FirstStage, as_logged: Bools | bool = False) -> Reweighting:
    """Match each target's embedding more closely than the regression's shrunken weights do.

    The same kernel is fitted again to the imbalance that is left, which is Tukey's twicing.
    Hidden confounding cannot bias the value of a policy that acts ``as_logged``.
    """
    plain = stage.average.weights
    weights = plain + stage.regression.on_responses(plain)
    is_new, zeros = ~stage.targets.same_as_last, np.zeros(plain.shape[1])
    return Reweighting(
        weights,
        on_residuals=plain,
        counterfactual_weights=weights * (is_new & np.logical_not(as_logged)),
        balanced=np.ones_like(is_new),
        learnt=is_new,
        extrapolates=is_new,
        shortfalls=zeros,
        unreached=zeros,
    )


def needs_learning(ratios: Floats, targets: Targets, sample: Sample) -> Bools:
    """Say which policies' importance ratios cannot be read off the target's rows.

    Either the policy's contexts are not in the log, or its rows depend on the logged actions. If it
    copies those, its ratios average well over 1. If it reverses them, or picks its cases by them,
    they average 0 or well under 1.
    """
    means, contexts = ratios.mean(axis=0), targets.context_shares
    is_subset = ~np.all(np.isclose(contexts, contexts[:, -1:], atol=0), axis=0)
    is_off = do_not_average_one(ratios, sample)
    return (~(means > 0) | (is_off & (is_subset | (means > 1)))) & ~targets.same_as_last


def by_propensity(
    stage: FirstStage,
    ratios: Floats,
    propensities: Floats,
    estimated: bool,
    learnt: Bools,
    as_logged: Bools | bool = False,
) -> Reweighting:
    """Scale each policy's importance ``ratios`` to sum to 1. If all are 0, use the kernel's.

    The propensities may be ``estimated``, and some policies' ratios ``learnt`` from their rows.
    Those of a policy that acts ``as_logged`` need no propensity.
    """
    model, targets = stage.regression, stage.targets
    is_new, totals = ~targets.same_as_last, ratios.sum(axis=0)
    used = is_new & (totals > 0)
    weights = np.where(used, ratios / np.maximum(totals, 1e-300), stage.average.weights)
    # A row's influence on the prediction for its own case is taken out, as cross-fitting would.
    own_influence = targets.own_shares(model.points, model.sample.weights) * model.leverage[:, None]
    shortfalls = np.maximum(1 - totals / len(ratios), 0.0) * is_new
    never_logged = ~np.isin(targets.points[:, -1], model.points[:, -1]) @ targets.shares
    unreached = np.maximum(
        shortfalls * (shortfalls > chance_margins(ratios, model.sample)), never_logged
    )
    return Reweighting(
        weights,
        on_residuals=(weights - own_influence) / model.one_minus_leverage[:, None] * used,
        counterfactual_weights=weights
        * (1 - np.outer(propensities, used))
        * (is_new & np.logical_not(as_logged)),
        balanced=~used,
        learnt=used & (learnt | (estimated & np.logical_not(as_logged))),
        extrapolates=learnt | (unreached > 0),
        # Clusters make chance shortfalls larger, and their own variance already counts those.
        shortfalls=shortfalls / np.sqrt(model.sample.design_effect),
        unreached=unreached,
    )
