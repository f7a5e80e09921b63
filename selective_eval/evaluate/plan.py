"""Decide, from the log and its design checks, what an evaluation will run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selective_eval.core.messages import InputError
from selective_eval.core.records import Check
from selective_eval.evaluate.settings import BOUNDS, IMPUTERS, METHODS, Analysis
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.registry import BASELINES

LARGE_LOG = 20_000
HUGE_LOG = 100_000
# Below this caseload the mode of the deciders' intercepts is a poor guide to their posterior.
_LARGE_CASELOAD = 200
_ASSUMED_RANGE, _EXPLORED_RANGE = (0.0, 0.6), (0.0, 0.9)


@dataclass(frozen=True)
class Plan:
    """What runs, what does not and why.

    Attributes
    ----------
    identified
        Whether the data can estimate the hidden correlation. If not, ``cfbi-probit`` is the sweep.
    rhos
        The fixed correlations of the sweep. Empty for no sweep.
    approximate
        Whether ``cfbi-probit`` takes the Laplace approximation.
    """

    methods: tuple[str, ...]
    skipped: dict[str, str]
    identified: bool
    rhos: tuple[float, ...]
    approximate: bool

    @property
    def headline(self) -> str | None:
        """The imputing model that the report leads with."""
        order = IMPUTERS if self.identified else ("cfbi-probit", *IMPUTERS)
        return next((method for method in order if method in self.methods), None)


def make_plan(log: DecisionLog, analysis: Analysis, checks: Sequence[Check]) -> Plan:
    """Apply the defaults, and account for every option that nothing will use."""
    statuses = {check.name: check.status for check in checks}
    deciders_differ = statuses["leniency-spread"] in ("pass", "warn")
    identified = deciders_differ or statuses.get("trial") == "pass"
    skipped = {} if analysis.methods else _skipped_by_default(log, deciders_differ)
    methods = tuple(m for m in METHODS if m in (analysis.methods or METHODS) and m not in skipped)
    rhos = _spread_out(analysis.rho)
    if not rhos and not identified and "cfbi-probit" in methods:
        rhos = _spread_out(_ASSUMED_RANGE)
    elif not rhos and not analysis.methods and len(log) <= LARGE_LOG:
        rhos = _spread_out(_EXPLORED_RANGE)
    elif not rhos and not analysis.methods:
        skipped["sensitivity sweep"] = _too_large("--rho 0,0.9")
    _require_feasible(analysis, methods, identified)
    skipped |= _unused_settings(analysis, methods, bool(rhos))
    approximate = not analysis.sampler.exact and _suits_laplace(log)
    return Plan(methods, skipped, identified, rhos, approximate)


def _skipped_by_default(log: DecisionLog, deciders_differ: bool) -> dict[str, str]:
    skipped: dict[str, str] = {}
    if len(log) > LARGE_LOG:
        kept = {"cfbi-probit", *BOUNDS, *(name for name, b in BASELINES.items() if b.cheap)}
        skipped |= {m: _too_large(f"--method {m}") for m in METHODS if m not in kept}
    if not deciders_differ:
        skipped["cfbi-flexible"] = "It needs deciders who differ clearly in leniency."
    if log.roles.decider is None:
        needy = (name for name, baseline in BASELINES.items() if baseline.needs_decider)
        skipped |= dict.fromkeys(needy, "It needs a decider column.")
    return skipped


def _too_large(remedy: str) -> str:
    return f"It is slow on logs of over {LARGE_LOG:,} cases. Ask for it with {remedy}."


def _spread_out(rho: tuple[float, ...]) -> tuple[float, ...]:
    """Two values are a range, which gets four points. Any other number are taken as they are."""
    return tuple(np.linspace(*rho, 4).round(6).tolist()) if len(rho) == 2 else rho


def _suits_laplace(log: DecisionLog) -> bool:
    in_small_caseloads = np.bincount(log.decider)[log.decider] < _LARGE_CASELOAD
    scarcest = min(log.failed.sum(), (log.labelled & ~log.failed).sum(), (~log.accepted).sum())
    return bool(len(log) >= HUGE_LOG and in_small_caseloads.mean() < 0.01 and scarcest >= 5_000)


def _unused_settings(analysis: Analysis, methods: tuple[str, ...], swept: bool) -> dict[str, str]:
    """Name what was set for a method that will not run, as happens when flags narrow a spec."""
    running, usual = {*methods, *["cfbi-probit"] * swept}, Analysis()
    unused = {
        f"priors of {m}": "That model is not run." for m in analysis.priors if m not in running
    }
    if analysis.sampler != usual.sampler and not running & set(IMPUTERS):
        unused["sampler settings"] = "No model is run."
    if analysis.parcelling_factor != usual.parcelling_factor and "parcelling" not in running:
        unused["parcelling factor"] = "That method is not run."
    return unused


def _require_feasible(analysis: Analysis, methods: tuple[str, ...], identified: bool) -> None:
    if analysis.sampler.literal and "cfbi" not in methods:
        raise InputError("--literal applies to cfbi, which will not run. Add --method cfbi.")
    if "rho" in analysis.priors.get("cfbi-probit", {}) and not identified:
        raise InputError(
            "This log cannot estimate rho, so it is fixed at stated values and has no prior. "
            "Give its range with --rho instead."
        )
