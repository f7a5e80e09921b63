"""From fits to findings: the curves, the checks and the verdicts. Nothing here samples."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.checks import results
from selective_eval.checks.sensitivity import SENSITIVITY_COLUMNS, sensitivity_table
from selective_eval.checks.verdict import Evidence, reach_verdict
from selective_eval.core import Check, Floats, Verdict
from selective_eval.evaluate import curves
from selective_eval.evaluate.curves import Points
from selective_eval.evaluate.fit import Fitted
from selective_eval.log.derived import deciders_failure_bounds
from selective_eval.methods.imputer import Imputer, KernelFit, summarise
from selective_eval.methods.registry import METHODS, MODELS, ROBUST_RANGE, WORST_CASE


@dataclass(frozen=True, eq=False)
class Assessment:
    """All that an :class:`Evaluation` holds.

    Attributes
    ----------
    estimates
        Every method's curve. The column ``at`` tells the grid from the deciders' rate and from a
        rule's own.
    failure_draws
        For each imputing method, the draws of the failure rate on the grid.
    """

    fitted: Fitted
    checks: tuple[Check, ...]
    verdicts: Mapping[str, Verdict]
    estimates: pd.DataFrame
    failure_draws: Mapping[str, xr.DataArray]
    sensitivity: pd.DataFrame

    def estimates_at(self, place: str) -> pd.DataFrame:
        """The estimates on the ``"grid"``, the ``"incumbent"`` rate, or a rule's ``"own"``."""
        rows = self.estimates[self.estimates["at"] == place]
        return rows.drop(columns="at").reset_index(drop=True)


def assess(fitted: Fitted) -> Assessment:
    """Score the study's policies."""
    points = Points.of(fitted.study)
    draws = curves.draws_by_fit(fitted, points)
    estimates = curves.estimates_table(fitted, points, draws)
    sensitivity, checks = _sensitivity(fitted, points, draws), _checks(fitted, estimates)
    evidence = _evidence(fitted, points, draws, sensitivity)
    verdicts = {one.policy: reach_verdict(one, checks) for one in evidence}
    labelled = {name: _labelled(fit, draws[fit], points) for name, fit in fitted.fits.items()}
    return Assessment(fitted, checks, verdicts, estimates, labelled, sensitivity)


def _labelled(fit: Imputer, draws: Floats, points: Points) -> xr.DataArray:
    grid, (chains, length) = points.table.iloc[points.at("grid")], fit.layout
    coords = {
        "chain": np.arange(chains),
        "draw": np.arange(length),
        "policy": np.array(list(grid["policy"].unique())),
        "acceptance_rate": grid["acceptance_rate"].unique(),
    }
    values = draws[:, points.at("grid")].reshape([len(labels) for labels in coords.values()])
    return xr.DataArray(values, coords, dims=tuple(coords))


def _sensitivity(fitted: Fitted, points: Points, draws: dict[Imputer, Floats]) -> pd.DataFrame:
    if fitted.sweep is None:
        return pd.DataFrame(columns=SENSITIVITY_COLUMNS, dtype=float)
    swept, names = draws[fitted.sweep], [policy.name for policy in fitted.study.policies]
    own, incumbent = swept[:, points.at("incumbent")], swept[:, -1]
    return sensitivity_table(fitted.sweep, names, own, incumbent, fitted.study.analysis.level)


def _checks(fitted: Fitted, estimates: pd.DataFrame) -> tuple[Check, ...]:
    log, policies, plan = fitted.study.log, fitted.study.policies, fitted.plan
    rivals = [m for m in MODELS if m in fitted.fits and m != plan.headline and plan.identified]
    kernel_fits = [fit for fit in fitted.fits.values() if isinstance(fit, KernelFit)]
    return (
        *plan.checks,
        results.check_convergence(fitted.runs, any(fit.approximate for fit in fitted.models)),
        results.check_models_agree(estimates, plan.headline, rivals),
        results.check_range_agrees(estimates, plan.headline, curves.assignment_holds(fitted)),
        *(results.check_late_policy(log, one.name, one.risk) for one in policies if one.late),
        *(check for policy in policies if (check := results.check_direction(log, policy))),
        *(check for fit in kernel_fits for check in fit.posterior.checks()),
    )


def _evidence(
    fitted: Fitted, points: Points, draws: dict[Imputer, Floats], sensitivity: pd.DataFrame
) -> list[Evidence]:
    """Gather each policy's figures at the deciders' rate. The bounds run even if not asked for."""
    study, places = fitted.study, points.at("incumbent")
    only = Points(points.table.iloc[places], points.shares[places])
    worst, robust = (
        curves.direct_curve(fitted, method, only) for method in (WORST_CASE, ROBUST_RANGE)
    )
    fit, at_random = fitted.imputer(None) if fitted.fits else None, curves.assignment_holds(fitted)

    def by_headline(place: int, less_incumbent: bool) -> tuple[float, ...] | None:
        if fit is None:
            return None
        values = draws[fit][:, place] - (draws[fit][:, -1] if less_incumbent else 0)
        return tuple(map(float, summarise(values, study.analysis.level, fit.rho_of_draws)))

    return [
        Evidence(
            policy=policy.name,
            incumbent=deciders_failure_bounds(study.log),
            worst_case=(worst.lower[k], worst.upper[k]),
            robust_range=(robust.lower[k], robust.upper[k]) if at_random else None,
            headline=METHODS[fit.method] if fit else None,
            identified=fitted.plan.identified,
            converged=fit is None or fit.converged,
            failure_rate=by_headline(places[k], less_incumbent=False),
            difference=by_headline(places[k], less_incumbent=True),
            sweep=sensitivity[sensitivity["policy"] == policy.name],
        )
        for k, policy in enumerate(study.policies)
    ]
