"""An outcome model as ArviZ takes it: draws, observations, their likelihood and replicates."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi import observed
from selective_eval.cfbi.data import decision_signs
from selective_eval.cfbi.model import unstacked
from selective_eval.cfbi.priors import scipy_distribution
from selective_eval.core import Bools, Floats
from selective_eval.log.clusters import signal_weights
from selective_eval.log.decision_log import DecisionLog, with_cases
from selective_eval.log.follow_up import AGE
from selective_eval.outcomes.model import OutcomeModel


def arviz_groups(
    model: OutcomeModel,
    log_likelihood: bool,
    posterior_predictive: bool,
    prior_predictive: bool,
    separate: bool,
) -> dict[str, xr.Dataset]:
    """The groups of :meth:`Fit.to_arviz`."""
    log, labels = model.log, observed.case_labels(model.log.cases.index)
    if model.signal and (log_likelihood or posterior_predictive or prior_predictive or separate):
        model.require_sampled()

    def by_case(
        result: np.ndarray, decision: np.ndarray, outcome: np.ndarray, like: xr.Dataset
    ) -> xr.Dataset:
        variables = {"result": unstacked(result, like, case=labels)}
        if separate:
            variables["decision"] = unstacked(decision, like, case=labels)
            variables["outcome"] = unstacked(
                outcome[..., log.labelled], like, labelled_case=labels[log.labelled]
            )
        return xr.Dataset(variables)

    facts = observed.observed_results(log), log.accepted.astype(np.int8), log.failed.astype(np.int8)
    deciders = np.array(log.deciders, dtype=object)[log.decider]
    constants = {"decider": ("case", deciders), observed.DIGEST: observed.log_digest(log)}
    if log.roles.cluster:
        constants["cluster"] = "case", _cluster_labels(log)
    if model.sampled:
        constants["likelihood_power"] = signal_weights(log).mean()
    groups = {"posterior": model.posterior, "observed_data": by_case(*facts, xr.Dataset())}
    groups["constant_data"] = xr.Dataset(constants, {"case": labels})
    if model.sampled and model.sampled.sample_stats:
        groups["sample_stats"] = model.sampled.sample_stats
    if log_likelihood:
        groups["log_likelihood"] = _log_likelihood(model, separate)
    if posterior_predictive:
        groups["posterior_predictive"] = by_case(*_replicates(model), model.draws)
    if prior_predictive:
        prior = _from_priors(model)
        groups |= {
            "prior": prior.posterior,
            "prior_predictive": by_case(*_replicates(prior), prior.draws),
        }
    return groups


def _log_likelihood(model: OutcomeModel, separate: bool) -> xr.Dataset:
    """By the unit that LOO leaves out. What a rule makes certain has no term, as it breaks LOO."""
    log, (decision, outcome) = model.log, _terms_by_case(model)
    is_decided = log.passed & (model.sampled is not None)
    is_uncertain = is_decided | outcome.any(axis=0)
    variables = {"result": _by_unit(model, decision + outcome, is_uncertain, "")}
    if separate and is_decided.any():
        prefix = "" if np.array_equal(is_decided, is_uncertain) else "decided_"
        variables["decision"] = _by_unit(model, decision, is_decided, prefix)
    if separate:
        variables["outcome"] = _by_unit(model, outcome, log.labelled, "labelled_")
    return xr.Dataset(variables)


def _terms_by_case(model: OutcomeModel) -> tuple[Floats, Floats]:
    """The log-likelihoods of decision and outcome. Z is integrated out, so that LOO is stable.

    The model is of the population, so it is scored with the sampling weights. They are scaled to a
    mean of 1, and not to the effective size as in the fit, which would shrink the total.
    """
    log, ageing = model.log, model.stages.ageing
    chances = np.array(list(_chances_at_decision(model, log.accepted)))
    outcome = np.where(log.labelled, np.where(log.failed, chances, 1 - chances), 1.0)
    if ageing:
        if_fails, if_not = ageing.still_open(log, model.draws)(slice(None))
        outcome[:, log.censored] = if_not + (if_fails - if_not) * chances[:, log.censored]
    decision = np.array(list(_log_chance_of(model, decision_signs(log))))
    weights = log.weights / log.weights.mean()
    return weights * decision, weights * np.log(outcome.clip(1e-300))


def _by_unit(model: OutcomeModel, terms: Floats, rows: Bools, prefix: str) -> xr.DataArray:
    """Add up each cluster's cases. Leaving out one alone would leak through the others."""
    log, terms = model.log, terms[:, rows]
    unit, labels = "case", observed.case_labels(log.cases.index)[rows]
    if log.roles.cluster:
        sums = pd.DataFrame(terms.T).groupby(_cluster_labels(log)[rows]).sum()
        unit, labels, terms = "cluster", sums.index.to_numpy(), sums.to_numpy().T
    return unstacked(terms, model.draws, **{prefix + unit: labels})


def _cluster_labels(log: DecisionLog) -> np.ndarray:
    return observed.case_labels(pd.Index(log.cases[log.roles.cluster]))


def _replicates(model: OutcomeModel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Decide afresh each case that passes. A separate outcome is drawn given the real decision."""
    log, known, rng = model.log, model.stages.known, np.random.default_rng(model.seed)
    is_decided = log.passed & (model.signal is not None)
    if_accepted = _chances_at_decision(model, log.accepted | log.passed)
    replicates = []
    for log_refusal, failure in zip(_log_chance_of(model, 1), if_accepted, strict=True):
        refusal = np.where(is_decided, np.exp(log_refusal), ~log.accepted)
        replicates.append(observed.replicate(log, known, refusal, failure, rng))

    # Failures are censored less often than successes, so more of the known outcomes are failures.
    seen_fine, seen_failed = 1 - observed.censored_shares(log, known)
    failed = []
    for p in _chances_at_decision(model, log.accepted):
        if_seen = p * seen_failed / (p * seen_failed + (1 - p) * seen_fine)
        failed.append(rng.random(len(log)) < if_seen)
    results, outcomes = np.array(replicates), np.array(failed, dtype=np.int8)
    return results, (results != observed.REFUSED).astype(np.int8), outcomes


def _chances_at_decision(model: OutcomeModel, accepted: Bools) -> Iterator[Floats]:
    """Each case's chance of failing given a decision, ignoring its age and its proxy."""
    log: DecisionLog = model.log
    # Any outcome will do. A blank would be read as pending, which says something of the risk.
    outcomes = np.where(accepted, 0, np.nan)
    cases = log.cases.assign(**{log.roles.decision: 1.0 * accepted, log.roles.outcome: outcomes})
    return model.failure_chances(
        with_cases(log, cases.drop(columns=[AGE, log.roles.proxy], errors="ignore"))
    )


def _log_chance_of(model: OutcomeModel, decisions: np.ndarray | int) -> Iterator[Floats]:
    """A decision that a rule made is certain."""
    log = model.log
    if model.sampled is None:
        return repeat(np.zeros(len(log)), model.size)
    return (draw.log_chance(decisions, 0) * log.passed for draw in model.sampled.equations(log))


def _from_priors(model: OutcomeModel) -> OutcomeModel:
    """The same model with as many draws from its priors as one chain has."""
    signal, draws = model.sampled, model.draws.isel(chain=[0])
    if signal:
        from selective_eval.cfbi.sampling.fitting import prior_draws

        signal = replace(signal, posterior=prior_draws(signal))
        draws = draws.assign_coords(draw=signal.posterior["draw"])
    rng = np.random.default_rng(model.seed)
    for name, prior in model.stage_priors.items():
        draws[name] = draws[name].copy(
            data=scipy_distribution(prior).ppf(rng.random(draws[name].shape))
        )
    return replace(model, signal=signal, draws=draws)
