"""Gather an evaluation's checks: the plan's, and those of each policy and of the fits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from selective_eval.checks import results
from selective_eval.checks.overlap import check_overlap
from selective_eval.checks.verdict import DISQUALIFYING
from selective_eval.core.records import Check, failed_for
from selective_eval.evaluate.curves import assignment_holds
from selective_eval.evaluate.fit import Fitted
from selective_eval.methods.registry import KERNEL, MODELS, STATED
from selective_eval.outcomes.kernel_signal import KernelFit
from selective_eval.outcomes.stated import StatedRisk
from selective_eval.questions.pairing import Pairing


def all_checks(
    fitted: Fitted, estimates: pd.DataFrame, pairs: Sequence[Pairing]
) -> tuple[Check, ...]:
    """In the order in which they are reported."""
    study, policies = fitted.study, fitted.study.policies
    trained = list(filter(None, map(results.check_training, policies)))
    late = [results.check_late_policy(study.log, study.known, p) for p in policies if p.late]
    # A policy that is disqualified is no evidence against the models.
    so_far = *fitted.plan.checks, *trained, *late
    sound = [p.name for p in policies if not DISQUALIFYING & {*failed_for(so_far, p.name)}]
    kernels = [fit.signal for fit in fitted.fits.values() if isinstance(fit.signal, KernelFit)]
    return (
        *fitted.plan.checks,
        *_of_overlap(fitted, pairs),
        *trained,
        *_of_fits(fitted, estimates[estimates["policy"].isin(sound)] if sound else estimates),
        *late,
        *(check for policy in policies if (check := results.check_direction(study.log, policy))),
        *(_of_the_kernel(fitted, check) for fit in kernels for check in fit.gaussian.checks()),
    )


def _of_the_kernel(fitted: Fitted, check: Check) -> Check:
    """Beside another headline the kernel method is only a comparison, and its checks say so."""
    message = check.message
    if check.status == "warn" and fitted.plan.model != KERNEL.name:
        message += " That method is shown only for comparison, and the answer does not rest on it."
    return replace(check, message=message, details=check.details | {"method": KERNEL.name})


def _of_overlap(fitted: Fitted, pairs: Sequence[Pairing]) -> Iterator[Check]:
    """A policy's picks at a looser cut-off include those at a tighter one."""
    if any(check.name == "overlap" for check in fitted.plan.checks):  # It found a cut-off.
        return
    sides = [side for pair in pairs for side in (pair.own, pair.theirs)]
    for policy in fitted.study.policies:
        loosest = max((side for side in sides if side.policy is policy), key=lambda x: x.rate)
        yield check_overlap(fitted.parts[policy.name].support, policy.name, loosest.picks)


def _of_fits(fitted: Fitted, estimates: pd.DataFrame) -> Iterator[Check]:
    plan, analysis = fitted.plan, fitted.study.analysis
    rivals = [m for m in MODELS if m in fitted.fits and m != plan.model and plan.identified]
    yield results.check_convergence(fitted.runs, plan.model)
    yield from filter(None, (results.check_rho_bound(x.require_sampled()) for x in fitted.models))
    yield results.check_models_agree(estimates, plan.model, rivals, plan.identified)
    yield results.check_range_agrees(estimates, plan.model, assignment_holds(fitted))
    if stated := StatedRisk.of(fitted.stages, analysis.refused_multiple, analysis.base_rate):
        yield results.check_stated(stated, fitted.fits[STATED.name], plan.identified)
