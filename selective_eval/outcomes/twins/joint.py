"""Join the listings into one model of all that the log holds."""

from collections.abc import Callable, Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.math import logit, sigmoid

from selective_eval.cfbi.model import Tensor
from selective_eval.cfbi.observed import ACCEPTED_PENDING, CHANCES, REFUSED, observed_results
from selective_eval.log.clusters import evidence_weights, signal_weights
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import refused_by_choice
from selective_eval.outcomes.stages import Stages
from selective_eval.outcomes.twins.stages import observe

Listings = Mapping[str, Callable[..., Tensor]]


def joint_model(stages: Stages, signal: tuple[Tensor, ...], listings: Listings) -> None:
    """Observe the decisions and the outcomes, and name each case's chance of failing.

    ``signal`` is what a listing of the hidden signal returned, and is empty if there is none.
    """
    log, known = stages.log, stages.known
    by_signal = log.passed & bool(signal)
    refusal, *failures = (x.clip(1e-12, 1 - 1e-12) for x in signal or [pt.as_tensor(0.5)] * 3)
    # The log-odds if accepted, if refused and then tried, and if refused with no outcome.
    log_odds = [logit(x) for x in (*failures[:2], failures[-1])]
    if stages.extrapolation:
        regression = listings["extrapolation"](
            stages.extrapolation, failures[-1] if signal else None
        )
        log_odds = [pt.where(by_signal, x, regression) for x in log_odds]
        if signal:  # The signal models ``result``, so the regression observes the booked again.
            booked = known.share * (by_signal & ~refused_by_choice(log))
            _outcomes("booked_outcome", regression, known.failed, booked * evidence_weights(log))
    if stages.ageing:
        vintage = listings["vintages"](stages.ageing, 0.0)
        log_odds = [x + vintage for x in log_odds]
    if not by_signal.all():  # A rule's decision is certain.
        refusal = pt.where(by_signal, refusal, 1.0 * ~log.accepted)
    if_accepted, if_tried, if_unknown = log_odds
    weights = np.where(by_signal, signal_weights(log), evidence_weights(log))
    result = _result(log, refusal, sigmoid(if_accepted), weights)
    # Without ageing, an open case counts for a fraction of an outcome.
    others = known.share * ((log.labelled & ~log.accepted) | (log.censored & (not stages.ageing)))
    given_decision = pt.where(log.accepted, if_accepted, if_tried)
    _outcomes("other_outcome", given_decision, known.failed, others * weights)

    chance = pt.where(pt.eq(result, REFUSED), if_unknown, if_accepted)
    for name in ("ageing", "missing", "proxy", "losses"):
        if stage := getattr(stages, name):
            extra = [stages.own_maturity] if name == "proxy" else []
            chance = listings[name](stage, chance, *extra)
    pm.Deterministic(CHANCES, sigmoid(chance), dims="case")


def _result(log: DecisionLog, refusal: Tensor, failure: Tensor, weights: np.ndarray) -> Tensor:
    """Refused, accepted and fine, accepted and failed, or pending. Which are pending is given."""
    results = observed_results(log)
    chances = [refusal, (1 - refusal) * (1 - failure), (1 - refusal) * failure]
    if (is_pending := results == ACCEPTED_PENDING).any():
        pending = pm.Data("pending", 1.0 * is_pending, dims="case")
        chances = [refusal, *(x * (1 - pending) for x in chances[1:]), (1 - refusal) * pending]
    result = pm.Categorical.dist(pt.stack(chances, axis=1))
    return observe("result", result, results, weights, ("case",))


def _outcomes(name: str, log_odds: Tensor, failed: np.ndarray, weights: np.ndarray) -> None:
    if (rows := weights > 0).any():
        observe(name, pm.Bernoulli.dist(logit_p=log_odds[rows]), 1 * failed[rows], weights[rows])
