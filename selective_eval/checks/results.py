"""Checks after the fit: convergence, whether the methods agree, and each policy's soundness."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from selective_eval.cfbi.fit import SignalFit
from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.core import Check
from selective_eval.core.records import Status
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.known import KnownOutcomes
from selective_eval.methods.registry import ROBUST_RANGE
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.outcomes.stated import DEFAULT_MULTIPLE, STATED_MULTIPLE, StatedRisk
from selective_eval.policy.in_sample import SIGNS
from selective_eval.policy.information import (
    INFORMATION_ALARM_RATE,
    information_p_value,
    needs_no_model,
)
from selective_eval.policy.policies import Policy

# As a share of the prior's range.
_NEAR_THE_END = 0.015
_NEARLY_CERTAIN = 0.95
_REMEDIES = {
    "score": "If higher values are safer, pass --higher-is-safer.",
    "safety-score": "If higher values are riskier, drop --higher-is-safer.",
    "rule": "Check that 1 means accept.",
}
_SOUND_TRAINING = {
    "cross-fitted": "was cross-fitted, so no case's score has seen that case's outcome.",
    "declared": "is declared to have been built without these outcomes, and was not tested.",
    "no-sign": "shows no sign of having been trained on this log. Mild overfitting can go unseen.",
}


def check_convergence(runs: Mapping[str, Diagnostics], headline: str | None) -> Check:
    """Judge R-hat, ESS and divergences over every run of the sampler."""
    details = {run: asdict(diagnostics) for run, diagnostics in runs.items()}
    failed = "; ".join(f"{run} ({d})" for run, d in runs.items() if not d.converged)
    doubtful = "; ".join(f"{run} ({d})" for run, d in runs.items() if not d.flawless)
    advice = convergence_advice(runs, headline)
    if failed:
        message = f"The sampler did not converge, so do not rely on {failed}. {advice}"
        return Check("convergence", "fail", message, details)
    if doubtful:
        message = f"The sampler converged, but interval ends may be rough for {doubtful}. {advice}"
        return Check("convergence", "warn", message, details)
    if runs:
        worst = max(diagnostics.r_hat for diagnostics in runs.values())
        diverged = sum(diagnostics.divergences for diagnostics in runs.values())
        message = f"The sampler converged (R-hat at most {worst:.3f}; divergences: {diverged})."
        return Check("convergence", "pass", message, details)
    message = "No model was sampled, so there are no chains to check."
    return Check("convergence", "not-testable", message)


def convergence_advice(runs: Mapping[str, Diagnostics], headline: str | None) -> str:
    """The causes and remedies of the gravest trouble, and whether it spares the headline."""
    failed = [run for run in runs.values() if not run.converged]
    troubled = failed or [run for run in runs.values() if not run.flawless]
    sentences = list(dict.fromkeys(run.advice for run in troubled))
    if failed and headline and headline in runs and runs[headline].converged:
        sentences.append(f"The verdict and the answers come from {headline}, which did converge.")
    return " ".join(sentences)


def check_rho_bound(fit: SignalFit) -> Check | None:
    """Warn if an estimated correlation is pressed against an end of its prior."""
    if "rho" not in fit.posterior.data_vars:
        return None
    method, prior = (
        fit.request.model.name,
        {**fit.request.model.priors, **fit.request.priors}["rho"],
    )
    ends, draws = dict(prior.parameters), fit.posterior["rho"].values
    margin = _NEAR_THE_END * (ends["upper"] - ends["lower"])
    end = max(ends["lower"], ends["upper"], key=lambda end: np.mean(abs(draws - end) < margin))
    if np.mean(abs(draws - end) < margin) < 0.5:
        return None
    meaning = (
        "Either the deciders knew the outcomes almost for certain, or the model explains something "
        "else that way, such as a column missing from --strata. Compare it with the robust range."
        if abs(end) > _NEARLY_CERTAIN
        else "The prior sets the answer there, and not the data. Widen it."
    )
    message = f"In {method}, rho sits at its bound of {end:g}. {meaning}"
    return Check("rho-bound", "warn", message, {"method": method, "rho": float(draws.mean())})


def check_models_agree(
    estimates: pd.DataFrame, headline: str | None, others: list[str], identified: bool
) -> Check:
    """Warn where another hidden-confounder model's interval misses the headline's altogether."""
    if headline is None or not others:
        reason = "fewer than two of those ran" if identified else "this log cannot show that"
        message = f"This compares models that learn what the deciders knew, and {reason}."
        return Check("model-agreement", "not-testable", message)
    gaps = {other: _widest_gap(estimates, headline, other) for other in others}
    apart = {other: gap for other, gap in gaps.items() if gap["gap"] > 0}
    if not apart:
        message = f"The intervals of {headline} overlap those of {' and '.join(others)} everywhere."
        return Check("model-agreement", "pass", message, gaps)
    places = "; ".join(f"{other} {_place(gap)}" for other, gap in apart.items())
    message = (
        f"The answer depends on the model. The interval of {headline} misses that of {places}. "
        "Give more weight to the ranges that need no model."
    )
    return Check("model-agreement", "warn", message, gaps)


def check_range_agrees(estimates: pd.DataFrame, headline: str | None, valid: bool) -> Check:
    """Fail where the headline's interval lies wholly outside the robust range."""
    if headline is None or not valid or ROBUST_RANGE.name not in set(estimates["method"]):
        message = (
            "This compares the model with the robust range, a bound that needs deciders who get "
            "their cases at random. Here one of the two is lacking."
        )
        return Check("range-agreement", "not-testable", message)
    gap = _widest_gap(estimates, headline, ROBUST_RANGE.name)
    if gap["gap"] <= 0:
        message = f"The intervals of {headline} agree with the robust range, which needs no model."
        return Check("range-agreement", "pass", message, gap)
    message = (
        f"The interval of {headline} lies outside the robust range {_place(gap)}. Either the "
        "model is wrong, or cases did not reach deciders at random."
    )
    return Check("range-agreement", "fail", message, gap)


def _widest_gap(estimates: pd.DataFrame, first: str, second: str) -> dict:
    keys = ["policy", "acceptance_rate"]
    both = pd.merge(*(estimates[estimates["method"] == m] for m in (first, second)), on=keys)
    gaps = pd.concat([both["lower_x"] - both["upper_y"], both["lower_y"] - both["upper_x"]], axis=1)
    both["gap"] = gaps.max(axis=1).round(10)
    return both.loc[both["gap"].idxmax(), [*keys, "gap"]].to_dict()


def _place(gap: dict) -> str:
    return f"for {gap['policy']!r} at {gap['acceptance_rate']:.0%} acceptance"


def check_stated(stated: StatedRisk, fit: OutcomeModel, identified: bool) -> Check:
    """Set the user's assumption beside the default's, and fail it if the log contradicts it."""
    own, usual = (fit.draws[name].values.ravel() for name in (STATED_MULTIPLE, DEFAULT_MULTIPLE))
    ranges = {"stated": stated.prior_range, "default": np.quantile(usual, [0.05, 0.95])}
    ranges["used"] = np.quantile(own, [0.05, 0.95])
    worded = {name: f"{low:.2f} to {high:.2f}" for name, (low, high) in ranges.items()}
    found = (
        f"By your assumption the refused fail {worded['stated']} times as often as like accepted "
        f"cases, and by default {worded['default']} times."
    )
    status: Status = "pass"
    if not stated.is_informed(identified):
        meaning = "The log cannot choose, so the headline takes yours."
    elif stated.agrees_with(usual):
        meaning = f"The log speaks to that, so the headline joins the two, at {worded['used']}."
    else:
        status = "fail"
        meaning = "The default rests on the log's evidence, which contradicts you. Check the range."
    details = {name: ends.round(4).tolist() for name, ends in ranges.items()}
    return Check("stated-assumption", status, f"{found} {meaning}", details)


def check_training(policy: Policy) -> Check | None:
    """Fail a policy that looks trained on the log's own outcomes."""
    name, details = policy.name, {"policy": policy.name, "training": policy.training}
    if policy.training in SIGNS:
        message = (
            f"{name!r} looks trained on this log, so it would do worse on new cases than it seems "
            f"to here: {SIGNS[policy.training]}. Cross-fit it, or in Python pass the estimator "
            f"unfitted. If it was built on other data, declare that with --out-of-sample {name}."
        )
        return Check("in-sample", "fail", message, details)
    if policy.training not in _SOUND_TRAINING:
        return None
    return Check("in-sample", "pass", f"{name!r} {_SOUND_TRAINING[policy.training]}", details)


def check_direction(log: DecisionLog, policy: Policy) -> Check | None:
    """Warn if the cases that a policy calls safer clearly turned out worse."""
    known = log.labelled & policy.scored
    failed, fine = policy.values[known & log.failed], policy.values[known & ~log.failed]
    comparable = len(failed) and len(fine) and np.ptp(policy.values[known])
    if policy.kind not in _REMEDIES or not comparable:
        return None
    test = mannwhitneyu(failed, fine, alternative="less", method="asymptotic")
    if test.pvalue >= 0.01:
        return None
    auc = float(test.statistic / (len(failed) * len(fine)))
    message = (
        f"Among cases with a known outcome, those that {policy.name!r} would accept first turned "
        f"out worse (AUC {auc:.2f}). {_REMEDIES[policy.kind]}"
    )
    return Check("score-direction", "warn", message, {"policy": policy.name, "auc": auc})


def check_late_policy(log: DecisionLog, known: KnownOutcomes, policy: Policy) -> Check:
    """Fail a policy added after the fit, if it predicts decisions or outcomes beyond it."""
    name = policy.name
    if needs_no_model(log, policy):
        message = f"{name!r} was added after the fit, and accepts only cases with a known outcome."
        return Check("score-information", "pass", message, {"policy": name})
    chance = information_p_value(log, known, policy.values)
    details = {"policy": name, "p_value": chance}
    if chance >= INFORMATION_ALARM_RATE:
        message = f"{name!r} was added after the fit, and shows no information that the fit lacks."
        return Check("score-information", "pass", message, details)
    message = (
        f"{name!r} was added after the fit, and carries information that the models lacked "
        f"(p = {chance:.1g}), so they can give it no range. Refit: evaluate again with it "
        "among the scores."
    )
    return Check("score-information", "fail", message, details)
