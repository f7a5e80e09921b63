"""From fits and policies to an evaluation. Nothing here samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.checks import agreement
from selective_eval.checks.policies import check_direction
from selective_eval.checks.sensitivity import SENSITIVITY_COLUMNS, sensitivity_table
from selective_eval.checks.verdict import Evidence, reach_verdict
from selective_eval.core.arrays import Floats
from selective_eval.core.messages import InputError
from selective_eval.core.records import Check
from selective_eval.evaluate.curves import (
    Points,
    assignment_holds,
    direct_curve,
    draws_by_fit,
    estimates_table,
)
from selective_eval.evaluate.fitted import Fitted
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.settings import MODELS
from selective_eval.methods.imputer import Imputer, summarise
from selective_eval.policy.information import check_late_policy
from selective_eval.policy.policies import Policy, read_policies


def assess(fitted: Fitted, policies: Sequence[Policy], late: tuple[str, ...] = ()) -> Evaluation:
    """Score the policies. ``late`` names those that were not known when the models were fitted."""
    points = Points.of(fitted, policies)
    draws = draws_by_fit(fitted, points)
    estimates = estimates_table(fitted, policies, points, draws)
    sensitivity = _sensitivity(fitted, policies, points, draws)
    checks = _checks(fitted, policies, late, estimates)
    evidence = _evidence(fitted, policies, points, draws, sensitivity)
    return Evaluation(
        checks=checks,
        _fitted=fitted,
        _policies=tuple(policies),
        _late=late,
        _estimates=estimates,
        _failure_draws={m: _labelled(fit, draws[fit], points) for m, fit in fitted.fits.items()},
        _sensitivity=sensitivity,
        _verdicts=tuple(reach_verdict(one, checks) for one in evidence),
    )


def assess_further(
    evaluation: Evaluation, scores: Any, rules: Any, higher_is_safer: Sequence[str]
) -> Evaluation:
    """Add policies to an evaluation."""
    added = read_policies(evaluation.log, scores, rules, higher_is_safer)
    if not added:
        raise InputError("There is no policy to add. Give scores or rules.")
    for policy in added:
        if policy.name in evaluation.policies:
            raise InputError(f"There is already a policy {policy.name!r}. Name this one in a dict.")
    late = (*evaluation._late, *(policy.name for policy in added))
    return assess(evaluation._fitted, [*evaluation._policies, *added], late)


def _labelled(fit: Imputer, draws: Floats, points: Points) -> xr.DataArray:
    grid, (chains, length) = points.table.iloc[points.at("grid")], fit._layout
    coords = {
        "chain": np.arange(chains),
        "draw": np.arange(length),
        "policy": np.array(list(grid["policy"].unique())),
        "acceptance_rate": grid["acceptance_rate"].unique(),
    }
    values = draws[:, points.at("grid")].reshape([len(labels) for labels in coords.values()])
    return xr.DataArray(values, coords, dims=tuple(coords))


def _sensitivity(
    fitted: Fitted, policies: Sequence[Policy], points: Points, draws: dict[Imputer, Floats]
) -> pd.DataFrame:
    if fitted.sweep is None:
        return pd.DataFrame(columns=SENSITIVITY_COLUMNS, dtype=float)
    swept, names = draws[fitted.sweep], [policy.name for policy in policies]
    own, incumbent = swept[:, points.at("incumbent")], swept[:, -1]
    return sensitivity_table(fitted.sweep, names, own, incumbent, fitted.analysis.level)


def _checks(
    fitted: Fitted, policies: Sequence[Policy], late: tuple[str, ...], estimates: pd.DataFrame
) -> tuple[Check, ...]:
    log, headline = fitted.log, fitted.headline
    rivals = [m for m in MODELS if m in fitted.fits and m != headline and fitted.identified]
    checks = [
        *fitted.design_checks,
        agreement.check_convergence(fitted.runs, any(fit.approximate for fit in fitted.models)),
        agreement.check_models_agree(estimates, headline, rivals),
        agreement.check_range_agrees(estimates, headline, assignment_holds(fitted)),
        *(check_late_policy(log, p.name, p.risk) for p in policies if p.name in late),
        *(check for policy in policies if (check := check_direction(log, policy))),
    ]
    kernel = fitted.fits.get("kernel")
    return (*checks, *(kernel.posterior.checks() if kernel else ()))


def _evidence(
    fitted: Fitted,
    policies: Sequence[Policy],
    points: Points,
    draws: dict[Imputer, Floats],
    sensitivity: pd.DataFrame,
) -> list[Evidence]:
    """Gather each policy's figures at the incumbent's rate, with the bounds in any case."""
    log, places, level = fitted.log, points.at("incumbent"), fitted.analysis.level
    only = Points(points.table.iloc[places], points.shares[places])
    worst, robust = (
        direct_curve(fitted, m, policies, only) for m in ("worst-case", "robust-range")
    )
    known, pending = (
        float(np.average(log.accepted & rows, weights=log.weights))
        for rows in (log.failed, ~log.labelled)
    )

    def by_headline(place: int, less_incumbent: bool) -> tuple[float, ...] | None:
        if fitted.headline is None:
            return None
        fit = fitted.fits[fitted.headline]
        values = draws[fit][:, place] - less_incumbent * draws[fit][:, -1]
        return tuple(map(float, summarise(values, level, fit._rho_of_draws)))

    return [
        Evidence(
            policy=policy.name,
            incumbent=(known, known + pending),
            worst_case=(worst.lower[k], worst.upper[k]),
            robust_range=(robust.lower[k], robust.upper[k]) if assignment_holds(fitted) else None,
            headline=fitted.headline,
            identified=fitted.identified,
            converged=getattr(fitted.fits.get(str(fitted.headline)), "converged", True),
            failure_rate=by_headline(places[k], less_incumbent=False),
            difference=by_headline(places[k], less_incumbent=True),
            sweep=sensitivity[sensitivity["policy"] == policy.name],
        )
        for k, policy in enumerate(policies)
    ]
