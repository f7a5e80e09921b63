"""Each new case's chance of failing if it is accepted, whatever today's deciders would do."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np
import pandas as pd
from scipy.special import expit

from selective_eval.cfbi.fit import Fit, predictions
from selective_eval.core import Floats
from selective_eval.core.regression import fit_slopes
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.derived import linear_design, within_strategy
from selective_eval.log.plain_terms import side_by_side
from selective_eval.log.strategy import barred_by_rule, passed_by_strategy
from selective_eval.methods.extrapolation import extrapolation_to
from selective_eval.methods.imputer import Imputer, KernelFit, corrected_blocks, log_odds_of
from selective_eval.methods.proxy import proxy_update, slope_terms


def forecasts(fit: Imputer, cases: pd.DataFrame) -> Iterator[Floats]:
    """Stream the draws, with the corrections that the log's own unknown outcomes get."""
    log, roles = fit.log, fit.log.roles
    declined = ~passed_by_strategy(cases, roles)
    if roles.has_strategy:
        declined |= barred_by_rule(cases, roles)
    beyond: Iterator[Floats] = repeat(np.zeros(0))
    if declined.any():
        beyond = extrapolation_to(log, cases[declined]).failure_probabilities(fit.seed)
    terms = np.zeros((len(cases), 0))
    if roles.proxy:
        terms = slope_terms(log, cases, declined) - proxy_update(log).centre
    draws = zip(_by_decision(fit, cases), beyond, _corrections(fit), strict=False)
    for (refusal, if_accepted, if_refused), extrapolated, (lift, slopes) in draws:
        if_refused[declined], refusal = extrapolated, np.where(declined, 1.0, refusal)
        if_refused = expit(log_odds_of(if_refused) + lift + terms @ slopes)
        yield refusal * if_refused + (1 - refusal) * expit(log_odds_of(if_accepted) + lift)


def _by_decision(fit: Imputer, cases: pd.DataFrame) -> Iterator[tuple[Floats, Floats, Floats]]:
    """The chance of being refused, and of failing if a decider would accept or would refuse."""
    log = fit.log
    if isinstance(fit, Fit):
        # The cases name no decider, so each draw takes one from their population.
        draws = predictions(fit, cases, new_deciders=True)
        return ((refusal, accepted, refused) for refusal, _, accepted, refused in draws)
    assert isinstance(fit, KernelFit)
    features = log.encoding.apply(cases, splines=False).dense()
    passed = within_strategy(log)
    own = side_by_side(len(log), linear_design(log).dense())[passed]
    slopes = fit_slopes(own, ~log.accepted[passed], evidence_weights(log)[passed], 3.0).mean
    refusal = expit(side_by_side(len(cases), features) @ slopes)
    return ((refusal, chances, chances.copy()) for chances in fit.chances_for(features))


def _corrections(fit: Imputer) -> Iterator[tuple[float, Floats]]:
    """For each draw, the timing's lift and the proxies' slopes."""
    for block in corrected_blocks(fit):
        none = np.zeros((len(block.lifts), 0))
        slopes = none if block.by_proxy is None else block.by_proxy[:, :-3]
        yield from zip(block.lifts, slopes, strict=True)
