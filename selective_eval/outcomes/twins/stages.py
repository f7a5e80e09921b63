"""Each further stage, as a textbook would write it.

A listing takes its fitted stage, for that stage's terms and priors, and the log-odds of failing so
far. It adds its own likelihood, and returns the new log-odds.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.math import sigmoid
from scipy.special import logit

from selective_eval.cfbi.model import Tensor
from selective_eval.core import Floats
from selective_eval.core.arrays import at_effective_size
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import numbers_in, with_cases
from selective_eval.log.derived import exposures, refused_by_choice
from selective_eval.log.histories import Histories
from selective_eval.outcomes.ageing import Ageing
from selective_eval.outcomes.extrapolation import Extrapolation
from selective_eval.outcomes.life_table import closed_early
from selective_eval.outcomes.losses import Losses
from selective_eval.outcomes.missing import Missing
from selective_eval.outcomes.proxy import Proxy, refused_with_proxy, usable_proxies
from selective_eval.outcomes.stage import Stage, Terms


def linear(stage: Stage, terms: Terms) -> Tensor:
    """The sum of some terms, each times a normal coefficient with the stage's prior."""
    total = pt.zeros(())
    for name, values in terms.items():
        full, prior = f"{stage.name}_{name}", stage.priors[name].as_sampled
        if not isinstance(values, pd.DataFrame):
            total += pm.Normal(full, **prior) * np.asarray(values, float)
        elif len(values.columns):
            pm.modelcontext(None).add_coord(f"{full}_term", list(values.columns))
            total += values.to_numpy(float) @ pm.Normal(full, **prior, dims=f"{full}_term")
    return total


def observe(
    name: str,
    distribution: Tensor,
    values: np.ndarray,
    weights: Floats,
    dims: tuple[str, ...] | None = None,
) -> Tensor:
    """Add an observed variable. A potential makes up for any weights other than 1."""
    observed = pm.modelcontext(None).register_rv(distribution, name, observed=values, dims=dims)
    if not np.allclose(weights, 1):
        pm.Potential(f"{name}_weights", ((weights - 1) * pm.logp(observed, observed)).sum())
    return observed


def extrapolation(stage: Extrapolation, by_signal: Tensor | None) -> Tensor:
    log, terms = stage.log, stage.terms(stage.log)
    booked = {name: terms[name] for name in stage.booked_names}
    shift = {name: terms[name] for name in stage.priors if name not in booked}
    screening, judged = pt.zeros(()), refused_by_choice(log)
    if by_signal is not None and judged.any():
        # Deciders screened the booked. Shift to the signal's bad rate for all who pass the rules.
        usual, weights = stage.like_the_booked(log), log.weights * log.passed
        excess = (weights * judged) @ (by_signal - usual)
        for _ in range(4):  # Newton's method
            p = sigmoid(logit(usual) + screening)
            screening += (excess - weights @ (p - usual)) / (weights @ (p * (1 - p)))
    screening = pm.Deterministic("extrapolation_screening", screening)
    beyond = pt.maximum(linear(stage, shift) + screening, stage.least_shift)
    return linear(stage, booked) + (~log.accepted & ~log.passed) * beyond


def vintages(stage: Ageing, log_odds: Tensor) -> Tensor:
    terms = stage.terms(stage.log)
    steps = {"vintage": terms["vintage"]} if "vintage" in terms else {}
    return log_odds + stage.direction * linear(stage, steps)


def ageing(stage: Ageing, log_odds: Tensor) -> Tensor:
    log, table, has_age = stage.log, stage.table, ~np.isnan(stage.log.age)
    cases = Histories.of(log, evidence_weights(log))
    band = stage.bands(with_cases(log, log.cases[has_age]))
    (span, fraction), spans = table.place(cases.age), len(table.edges) - 1

    def hazard(kind: str) -> Tensor:
        return sigmoid(table.offset + linear(stage, table.terms(kind))).reshape((-1, spans))

    def outlasting(name: str, mass: Tensor, seen: np.ndarray, ended_in: np.ndarray) -> Tensor:
        """Observe when the cases of one outcome ended. Give the share to outlast each open one."""
        mass, rows = (mass / mass.sum(axis=1, keepdims=True))[band], np.flatnonzero(cases.is_open)
        observe(name, pm.Categorical.dist(mass[seen]), ended_in[seen], cases.weights[seen])
        still_ahead = (np.arange(spans + 1) + 1 - (span + fraction)[rows, None]).clip(0, 1)
        return (mass[rows] * still_ahead).sum(axis=1)

    closed = closed_early(cases)
    event, closure = hazard("event"), hazard("closure") if closed.any() else 0.0
    log_staying = pt.log((1 - event) * (1 - closure))
    running = pt.exp(log_staying.cumsum(axis=1) - log_staying)
    survivors = pt.exp(log_staying.sum(axis=1, keepdims=True))
    # A last column is for lasting to the horizon.
    events = pt.concatenate([running * event, pt.zeros_like(survivors)], axis=1)
    others = pt.concatenate([running * (1 - event) * closure, survivors], axis=1)
    a = outlasting("event_span", events, cases.event, span)
    b = outlasting("end_span", others, ~cases.event & ~cases.is_open, np.where(closed, span, spans))
    # Timing alone does not identify the level of the hazards, so tie it to each band's events.
    fails, table_share = stage.known.expected[has_age], events.sum(axis=1)[band]
    had, had_not = (fails, 1 - fails)[:: stage.direction]
    level = had * pt.log(table_share) + had_not * pt.log1p(-table_share)
    pm.Potential("ageing_level", cases.weights @ level)
    if not len(rows := np.flatnonzero(log.censored)):
        return log_odds
    (if_fails, if_not), p = (a, b)[:: stage.direction], sigmoid(log_odds[rows])
    still_open = pm.Bernoulli.dist(p * if_fails + (1 - p) * if_not)
    observe("still_open", still_open, np.ones(len(rows), int), cases.weights[cases.is_open])
    log_odds = log_odds + stage.direction * linear(stage, stage.drifts(log))
    return pt.inc_subtensor(log_odds[rows], pt.log(if_fails / if_not))


def missing(stage: Missing, log_odds: Tensor) -> Tensor:
    return log_odds + linear(stage, stage.terms(stage.log))


def proxy(stage: Proxy, log_odds: Tensor, maturity: Floats) -> Tensor:
    log, terms = stage.log, dict(stage.terms(stage.log))
    selection = pm.LogNormal("proxy_selection", **stage.priors["selection"].as_sampled)
    log_odds += pt.log(selection) * terms.pop("selection")
    log_odds += linear(stage, terms)
    # What the accepted cases show of the proxy's errors is the prior here.
    names = "proxy_sensitivity", "proxy_specificity"
    sensitivity, specificity = map(pm.LogitNormal, names, stage.accuracy, stage.accuracy_sd)

    def shows_failure(p: Tensor) -> Tensor:
        so_far = stage.least(maturity) + maturity * p
        return sensitivity * so_far + (1 - specificity) * (1 - so_far)

    flags, rows = usable_proxies(log), refused_with_proxy(log)
    shown = pm.Bernoulli.dist(shows_failure(sigmoid(log_odds))[rows])
    observe("proxy_flag", shown, flags[rows].astype(int), evidence_weights(log)[rows])
    if_fails, if_not = (
        pt.where(flags == 1, shows_failure(y), 1 - shows_failure(y)) for y in (1, 0)
    )
    return log_odds + ~np.isnan(flags) * pt.log(if_fails / if_not)


def losses(stage: Losses, log_odds: Tensor) -> Tensor:
    log, donors, weights = stage.log, stage.donors, at_effective_size(stage.weights)
    shares = numbers_in(log, log.roles.loss_amount)[donors] / exposures(log)[donors]
    terms = dict(zip(("mean_share", "risk", "size", "age"), stage.terms[donors].T, strict=True))
    spread = np.sqrt(np.cov(shares, aweights=weights, ddof=0) + 1e-12)
    observe("lost_share", pm.Normal.dist(linear(stage, terms), spread), shares, weights)
    pm.Normal("losses_drift", **stage.priors["drift"].as_sampled)
    return log_odds


LISTINGS = {one.__name__: one for one in (extrapolation, vintages, ageing, missing, proxy, losses)}
