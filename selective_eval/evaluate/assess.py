"""From fits to findings: the curves, the checks and the verdicts. Nothing here samples."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.model import unstacked
from selective_eval.checks import results
from selective_eval.checks.overlap import check_overlap
from selective_eval.checks.sensitivity import risk_ratio_by_rho
from selective_eval.core.records import Check, Verdict
from selective_eval.evaluate import curves
from selective_eval.evaluate.contests import SENSITIVITY_COLUMNS, Contest
from selective_eval.evaluate.curves import Points
from selective_eval.evaluate.fit import Fitted
from selective_eval.evaluate.study import Study
from selective_eval.methods.registry import MODELS
from selective_eval.outcomes.kernel_signal import KernelFit
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.parallel.workers import map_in_threads
from selective_eval.questions.comparison import contest
from selective_eval.questions.pairing import Pairing
from selective_eval.questions.question import Measured, measure_questions


@dataclass(frozen=True, eq=False)
class Assessment:
    """All that an :class:`Evaluation` holds.

    Attributes
    ----------
    against_deciders, against_champion
        The verdicts, by policy.
    estimates
        Every method's curve. The column ``at`` tells the grid from the deciders' rate and from a
        rule's own.
    failure_draws
        For each imputing method, the draws of the failure rate on the grid.
    """

    fitted: Fitted
    checks: tuple[Check, ...]
    against_deciders: Mapping[str, Verdict]
    against_champion: Mapping[str, Verdict]
    estimates: pd.DataFrame
    failure_draws: Mapping[str, xr.DataArray]
    sensitivity: pd.DataFrame

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """Each policy's leading verdict: against the champion, or else against the deciders."""
        return {**self.against_deciders, **self.against_champion}

    def posterior(self, method: str | None) -> xr.Dataset:
        """One method's parameters, by default the headline's, with its failure and bad rates."""
        fit = self.fitted.imputer(method)
        failures = self.failure_draws[fit.method]
        return fit.posterior.assign(
            failure_rate=failures, bad_rate=failures / failures["acceptance_rate"]
        )

    def estimates_at(self, *places: str) -> pd.DataFrame:
        """The estimates on the ``"grid"``, the ``"incumbent"`` rate, or a rule's ``"own"``."""
        rows = self.estimates[self.estimates["at"].isin(places)]
        return rows.drop(columns="at").reset_index(drop=True)


def assess(fitted: Fitted) -> Assessment:
    """Score the study's policies, streaming each fit's outcomes once."""
    study = fitted.study
    points = [Points(study, policy) for policy in study.policies]
    pairs = [*map(study.pairing, study.policies), *study.challenges]
    by_fit, contests = _measure(fitted, points, pairs)
    tables = [
        curves.estimates_table(fitted, one, {fit: by_fit[fit][place] for fit in by_fit})
        for place, one in enumerate(points)
    ]
    estimates = pd.concat(tables, ignore_index=True)
    checks = _checks(fitted, estimates, pairs)
    ratios = risk_ratio_by_rho(fitted.sweep) if fitted.sweep else pd.Series()
    sweeps = [one.sweep(ratios) for one in contests]
    verdicts = [one.verdict(sweep, checks) for one, sweep in zip(contests, sweeps, strict=True)]
    return Assessment(
        fitted,
        checks,
        {verdict.policy: verdict for verdict in verdicts[: len(points)]},
        {verdict.policy: verdict for verdict in verdicts[len(points) :]},
        estimates,
        {name: _labelled(study, fit, by_fit[fit]) for name, fit in fitted.fits.items()},
        pd.concat(sweeps, ignore_index=True)[list(SENSITIVITY_COLUMNS)],
    )


def _measure(
    fitted: Fitted, points: list[Points], pairs: list[Pairing]
) -> tuple[dict[OutcomeModel, list[Measured]], list[Contest]]:
    """Measure the curves on every fit, and the contests on the headline and the sweep."""
    headline = fitted.imputer(None) if fitted.fits else None
    on_curves, on_pairs = [one.question for one in points], [contest(pair) for pair in pairs]
    fits = list(dict.fromkeys([*fitted.fits.values(), *fitted.models]))

    def measure(fit: OutcomeModel) -> list[Measured]:
        leads = fit is headline or fit is fitted.sweep
        return measure_questions(on_curves + on_pairs if leads else on_curves, fit)

    by_fit = dict(zip(fits, map_in_threads(measure, fits, fitted.study.cores), strict=True))

    def under(fit: OutcomeModel | None, place: int) -> Measured | None:
        return by_fit[fit][len(points) + place] if fit else None

    contests = [
        Contest(fitted, pair, on_pairs[k], under(headline, k), under(fitted.sweep, k))
        for k, pair in enumerate(pairs)
    ]
    return {fit: found[: len(points)] for fit, found in by_fit.items()}, contests


def _labelled(study: Study, fit: OutcomeModel, measured: list[Measured]) -> xr.DataArray:
    rates, names = np.array(study.analysis.rates), np.array([one.name for one in study.policies])
    draws = np.array([one.sampled["failure_rate"][: len(rates)] for one in measured])
    return unstacked(np.moveaxis(draws, -1, 0), fit.draws, policy=names, acceptance_rate=rates)


def _checks(fitted: Fitted, estimates: pd.DataFrame, pairs: list[Pairing]) -> tuple[Check, ...]:
    log, policies, plan = fitted.study.log, fitted.study.policies, fitted.plan
    rivals = [m for m in MODELS if m in fitted.fits and m != plan.headline and plan.identified]
    kernel_fits = [x.signal for x in fitted.fits.values() if isinstance(x.signal, KernelFit)]
    sides = [side for pair in pairs for side in (pair.own, pair.theirs)]
    # A policy's picks at a looser cut-off include those at a tighter one.
    loosest = [max((s for s in sides if s.policy is p), key=lambda s: s.rate) for p in policies]
    return (
        *plan.checks,
        *(check_overlap(fitted.support, side.name, side.picks) for side in loosest),
        *(check for policy in policies if (check := results.check_training(policy))),
        results.check_convergence(fitted.runs, plan.headline),
        *(
            check
            for fit in fitted.models
            if (check := results.check_rho_bound(fit.require_sampled()))
        ),
        results.check_models_agree(estimates, plan.headline, rivals),
        results.check_range_agrees(estimates, plan.headline, curves.assignment_holds(fitted)),
        *(
            results.check_late_policy(log, fitted.study.known, one.name, one.values)
            for one in policies
            if one.late
        ),
        *(check for policy in policies if (check := results.check_direction(log, policy))),
        *(check for fit in kernel_fits for check in fit.gaussian.checks()),
    )
