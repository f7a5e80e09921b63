"""Weights that make the logged rows stand for a target: by propensity, or by kernel balancing."""

from dataclasses import dataclass

import numpy as np

from selective_eval.core import Bools, Floats
from selective_eval.kernel.first_stage import FirstStage
from selective_eval.kernel.weighting import chance_gaps

_NEGLIGIBLE_EXCESS = 0.1


@dataclass(frozen=True)
class Reweighting:
    """How each policy (a column) weights the logged rows.

    Attributes
    ----------
    weights
        They sum to 1.
    on_residuals
        What the regression's own residuals get, to correct its estimate.
    exposure
        The part of each weight that stands for cases which did not get the row's action.
    balanced
        Whether the weights come from the kernel, and not from propensities.
    learnt
        Whether any model went into them.
    on_kernel
        Whether some of the target is reached only through the kernel's smoothness.
    shortfalls
        How far the propensity weights fell short of 1, before they were scaled.
    unreached
        The same where that is beyond chance, and at least the share of actions never logged.
    """

    weights: Floats
    on_residuals: Floats
    exposure: Floats
    balanced: Bools
    learnt: Bools
    on_kernel: Bools
    shortfalls: Floats
    unreached: Floats


def by_balancing(stage: FirstStage) -> Reweighting:
    """Match each target's embedding more closely than the regression's shrunken weights do.

    The same kernel is fitted again to the imbalance that is left, which is Tukey's twicing.
    """
    plain = stage.average.weights
    weights = plain + stage.regression.residuals(plain)
    is_new, nothing = ~stage.targets.same_as_last, np.zeros(plain.shape[1])
    return Reweighting(
        weights,
        on_residuals=plain,
        exposure=weights * is_new,
        balanced=np.ones_like(is_new),
        learnt=is_new,
        on_kernel=is_new,
        shortfalls=nothing,
        unreached=nothing,
    )


def by_propensity(
    stage: FirstStage, ratios: Floats, propensities: Floats, estimated: bool, elsewhere: Bools
) -> Reweighting:
    """Scale each policy's importance ``ratios`` to sum to 1. Where they fail, balance instead.

    The propensities may be ``estimated``. So are ratios for policies with contexts ``elsewhere``.
    """
    model, targets, balancing = stage.regression, stage.targets, by_balancing(stage)
    means, chance, is_new = ratios.mean(axis=0), chance_gaps(ratios), ~targets.same_as_last
    # Ratios average well over 1 if a target copies logged actions. Balancing allows for that.
    used = is_new & (means > 0) & (means < 1 + np.maximum(chance, _NEGLIGIBLE_EXCESS))
    weights = ratios / np.maximum(ratios.sum(axis=0), 1e-300)
    # A row's pull on the prediction for its own case is taken out, as cross-fitting would.
    own_pull = targets.own_shares(model.points) * model.leverage[:, None]
    shortfalls = np.maximum(1 - means, 0.0) * is_new
    never_logged = ~np.isin(targets.points[:, -1], model.points[:, -1]) @ targets.shares
    unreached = np.maximum(shortfalls * (shortfalls > chance), never_logged)
    on_residuals = (weights - own_pull) / model.unfitted[:, None]
    return Reweighting(
        np.where(used, weights, balancing.weights),
        on_residuals=np.where(used, on_residuals, balancing.on_residuals),
        exposure=np.where(used, weights * (1 - propensities)[:, None], balancing.exposure),
        balanced=~used,
        learnt=np.where(used, elsewhere | estimated, is_new),
        on_kernel=np.where(used, elsewhere | (unreached > 0), is_new),
        shortfalls=shortfalls,
        unreached=unreached,
    )
