"""Decide, from the log and its design checks, what will be fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from selective_eval.cfbi.models.published import PUBLISHED
from selective_eval.checks.design import log_checks
from selective_eval.checks.instrument import INSTRUMENT
from selective_eval.checks.trial import MIN_TRIAL_CASES
from selective_eval.checks.verdict import ASSIGNMENT_CHECKS
from selective_eval.core import Check, InputError, quoted
from selective_eval.core.records import failed_names
from selective_eval.fitting.settings import Modelling
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import refused_by_choice
from selective_eval.log.encoding import MAX_TERMS, varies
from selective_eval.methods.registry import CUSTOM, METHODS, STAGES_ALONE, STATED, SWEPT
from selective_eval.outcomes.stages import Stages

LARGE_LOG = 20_000
# Each score that knows more than the features has a fit of its own.
_MANY_FITS = 4
# The sweep's default range of rho. Experts, such as umpires, reach 0.9, and no log rules that out.
_DEFAULT_RHO_RANGE = (0.0, 0.9)
_NOTHING_HIDDEN = "Rules made every refusal, so no decider acted on anything hidden."
_TOO_MANY_STRATA = f"It takes up to {MAX_TERMS:,} terms, and the strata make more. Merge some."


@dataclass(frozen=True)
class Plan:
    """What runs, what does not and why.

    Attributes
    ----------
    checks
        The checks on the log, from which the rest follows.
    headline
        The imputing method that the verdict and the report lead with.
    identified
        Whether the data can estimate the hidden correlation. If not, ``cfbi-probit`` is the sweep.
    rhos
        The fixed correlations of the sweep. Empty for no sweep.
    """

    checks: tuple[Check, ...]
    methods: tuple[str, ...]
    skipped: Mapping[str, str]
    headline: str | None
    identified: bool
    rhos: tuple[float, ...]

    @property
    def model(self) -> str | None:
        """The headline, or the model beneath it where the user states an assumption."""
        is_stated = self.headline == STATED.name
        return _leading_model(self.methods, self.identified) if is_stated else self.headline

    @property
    def is_routed(self) -> bool:
        """Whether cases may have reached deciders other than at random. Models then pool them."""
        return _is_routed(self.checks)

    def leaves_unidentified(self, method: str) -> bool:
        """Whether a method's figures on this log only echo its priors."""
        return METHODS[method].needs_identification and not self.identified


def make_plan(stages: Stages, settings: Modelling, fits: int = 1) -> Plan:
    """Choose the methods, given how many ``fits`` the scores need. Name every unused option."""
    log, checks = stages.log, log_checks(stages)
    statuses = {check.name: check.status for check in checks}
    deciders_differ = statuses["leniency-spread"] in ("pass", "warn")
    deciders_differ &= bool(refused_by_choice(log).any()) and not _is_routed(checks)
    tried = (refused_by_choice(log) & log.labelled).sum()
    has_trial = tried >= MIN_TRIAL_CASES and statuses["trial"] != "fail"
    identified = deciders_differ or bool(has_trial)
    if settings.estimate_rho:
        checks, identified = _with_instrument(checks, identified)
    slow = _why_slow(log, fits)
    skipped = {} if settings.methods else _skipped_by_default(log, deciders_differ, slow)
    methods = _methods(log, settings, skipped)
    dense = [name for name in methods if METHODS[name].needs_few_terms]
    dense += ["--literal"] if settings.sampler.literal else []
    if dense and not log.encoding.fits_a_matrix:
        raise InputError(f"{dense[0]} cannot run on this log. {_TOO_MANY_STRATA}")
    rhos, by_rules_alone = _rho_grid(settings.rho), not refused_by_choice(log).any()
    if by_rules_alone and SWEPT.name not in methods:
        skipped |= {"sensitivity sweep": f"{_NOTHING_HIDDEN} --rho has no effect."} if rhos else {}
        rhos = ()
    elif not rhos and not identified and SWEPT.name in methods:
        rhos = (0.0,) if by_rules_alone else _rho_grid(_DEFAULT_RHO_RANGE)
    elif not rhos and not settings.methods and not slow:
        rhos = _rho_grid(_DEFAULT_RHO_RANGE)
    elif not rhos and not settings.methods:
        skipped["sensitivity sweep"] = f"{slow} Ask for it with --rho 0,0.9."
    _require_feasible(settings, methods, identified)
    _require_groups(log, settings.disparity)
    skipped |= _unused_settings(stages, settings, methods, bool(rhos))
    if log.roles.groups and not any(METHODS[name].imputes for name in methods):
        skipped["comparison of groups"] = f"--group needs a model. Add --method {SWEPT.name}."
    headline = STATED.name if STATED.name in methods else _leading_model(methods, identified)
    return Plan(checks, methods, skipped, headline, identified, rhos)


def _leading_model(methods: tuple[str, ...], identified: bool) -> str | None:
    if SWEPT.name in methods and not identified:
        return SWEPT.name
    return next((name for name in methods if METHODS[name].imputes and name != STATED.name), None)


def _is_routed(checks: tuple[Check, ...]) -> bool:
    return bool(set(failed_names(checks)) & set(ASSIGNMENT_CHECKS))


def _methods(log: DecisionLog, settings: Modelling, skipped: Mapping[str, str]) -> tuple[str, ...]:
    """Those named, or else all that suit the log, in the registry's order."""
    named = settings.methods
    unmet_needs = {
        name: "outcomes seen elsewhere. Give --proxy"
        for name, method in METHODS.items()
        if method.needs_proxy and not log.roles.proxy
    }
    unmet_needs[CUSTOM.name] = "a posterior of your own. Give that to Evaluation.with_posterior"
    if refused_by_choice(log).any():
        unmet_needs[STAGES_ALONE.name] = (
            f"a log in which rules made every refusal. Choose {SWEPT.name}"
        )
    if not (settings.refused_multiple or settings.base_rate):
        unmet_needs[STATED.name] = "--refused-multiple or --base-rate"
    elif named and not _leading_model(named, True):
        raise InputError(f"Your assumption needs a model beside it. Add --method {SWEPT.name}.")
    elif named:
        named += (STATED.name,)
    for name in unmet_needs.keys() & named:
        raise InputError(f"The method {name} needs {unmet_needs[name]}.")
    return tuple(
        name
        for name in METHODS
        if name in (named or METHODS) and name not in {**unmet_needs, **skipped}
    )


def _with_instrument(checks: tuple[Check, ...], identified: bool) -> tuple[tuple[Check, ...], bool]:
    """Let a strong instrument identify rho where nothing else does. A weak one then fails."""
    by_name = {check.name: check for check in checks}
    if (instrument := by_name.get(INSTRUMENT)) is None:
        raise InputError(
            "--estimate-rho needs a column that moves the decision and has no bearing on the "
            "outcome. Name it with --decision-only."
        )
    if identified:
        return checks, True
    if instrument.status == "pass":
        message = "Deciders cannot show the hidden confounding in this log, but the instrument can."
        changed = replace(by_name["leniency-spread"], status="not-testable", message=message)
    else:
        message = f"{instrument.message} So rho is assumed. Read the sweep, and not one estimate."
        changed = replace(instrument, status="fail", message=message)
    return tuple((by_name | {changed.name: changed}).values()), instrument.status == "pass"


def _require_groups(log: DecisionLog, column: str | None) -> None:
    if column is not None and column not in log.roles.groups:
        raise InputError(f"--disparity is {column!r}, which is no group. Name it in --group too.")
    if column is not None and not varies(log.cases[column]):
        raise InputError(f"Every case is in the same group of {column!r}. Leave out --disparity.")


def _skipped_by_default(log: DecisionLog, deciders_differ: bool, slow: str) -> dict[str, str]:
    skipped = {}
    for name, method in METHODS.items():
        if method.needs_decider and log.roles.decider is None:
            skipped[name] = "It needs a decider column."
        elif method.needs_leniency_spread and not deciders_differ:
            skipped[name] = "It needs deciders who get like cases, and differ clearly in leniency."
        elif (method.model or method.fit) and not refused_by_choice(log).any():
            skipped[name] = f"{_NOTHING_HIDDEN} Ask for it with --method {name}."
        elif method.needs_few_terms and not log.encoding.fits_a_matrix:
            skipped[name] = _TOO_MANY_STRATA
        elif not method.cheap and slow and (method.imputes or len(log) > LARGE_LOG):
            skipped[name] = f"{slow} Ask for it with --method {name}."
    return skipped


def _why_slow(log: DecisionLog, fits: int) -> str:
    if len(log) > LARGE_LOG:
        return f"It is slow on logs of over {LARGE_LOG:,} cases."
    if fits > _MANY_FITS:
        return f"It is slow where the scores need over {_MANY_FITS} fits."
    return ""


def _rho_grid(rho: tuple[float, ...]) -> tuple[float, ...]:
    """Two values are a range, which gets four points. Any other number are taken as they are."""
    return tuple(np.linspace(*rho, 4).round(6).tolist()) if len(rho) == 2 else rho


def _unused_settings(
    stages: Stages, settings: Modelling, methods: tuple[str, ...], swept: bool
) -> dict[str, str]:
    """Name what was set for a method that will not run, as happens when flags narrow a spec."""
    running, usual = {METHODS[name] for name in methods}, Modelling()
    if swept:
        running.add(SWEPT)
    used = {one.name: one.model.priors for one in running if one.model}
    used |= {name: stage.priors for name, stage in stages.in_use.items()}
    unused = {}
    for name, stated in settings.priors.items():
        if name not in used:
            unused[f"priors of {name}"] = "That model is not run."
        elif idle := [prior for prior in stated if prior not in used[name]]:
            unused[f"priors of {name}"] = f"In this log, nothing depends on {quoted(idle)}."
    if settings.sampler != usual.sampler and not any(method.imputes for method in running):
        unused["sampler settings"] = "No model is run."
    for method in METHODS.values():
        for setting in () if method in running else method.settings:
            if getattr(settings, setting) != getattr(usual, setting):
                unused[setting.replace("_", " ")] = "That method is not run."
    return unused


def _require_feasible(settings: Modelling, methods: tuple[str, ...], identified: bool) -> None:
    if settings.sampler.literal and PUBLISHED.name not in methods:
        raise InputError("--literal applies to cfbi, which will not run. Add --method cfbi.")
    if "rho" in settings.priors.get(SWEPT.name, {}) and not identified:
        raise InputError(
            "This log cannot estimate rho, so it is fixed at stated values and has no prior. "
            "Give its range with --rho instead."
        )
