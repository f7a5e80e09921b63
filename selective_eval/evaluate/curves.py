"""Score policies by every method, into one table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.checks.leniency import lenient_rate
from selective_eval.checks.verdict import ASSIGNMENT_CHECKS
from selective_eval.core.arrays import Floats
from selective_eval.core.records import Curve, failed_names
from selective_eval.evaluate.fitted import Fitted
from selective_eval.methods.bounds import robust_range, worst_case
from selective_eval.methods.imputer import Imputer, failure_draws, summarise
from selective_eval.methods.method import Options
from selective_eval.methods.registry import BASELINES
from selective_eval.policy.policies import Policy
from selective_eval.policy.ranking import acceptance_shares, failure_rates

_CURVES = {"robust-range": robust_range, "worst-case": worst_case} | {
    name: baseline.curve for name, baseline in BASELINES.items()
}


@dataclass(frozen=True, eq=False)
class Points:
    """Every policy at every acceptance rate that is reported.

    Attributes
    ----------
    table
        ``policy``, ``acceptance_rate``, and ``at``: grid, incumbent, or a rule's own.
    shares
        The acceptances at each point, and in a last row the incumbent's.
    """

    table: pd.DataFrame
    shares: Floats

    @classmethod
    def of(cls, fitted: Fitted, policies: Sequence[Policy]) -> "Points":
        """Lay out the requested rates, the incumbent's, and each rule's own."""
        log, rows, shares = fitted.log, [], []
        for policy in policies:
            places = [("grid", rate) for rate in fitted.analysis.rates]
            places.append(("incumbent", float(np.average(log.accepted, weights=log.weights))))
            if (own := policy.own_rate(log.weights)) is not None:
                places.append(("own", own))
            rows += [(policy.name, *place) for place in places]
            shares.append(acceptance_shares(policy.risk, log.weights, [r for _, r in places]))
        table = pd.DataFrame(rows, columns=["policy", "at", "acceptance_rate"])
        return cls(table, np.vstack([*shares, log.accepted]))

    def at(self, place: str) -> np.ndarray:
        """The positions of the points of one kind, policy after policy."""
        return np.flatnonzero(self.table["at"] == place)


def draws_by_fit(fitted: Fitted, points: Points) -> dict[Imputer, Floats]:
    """Stream each fit's outcomes once, for all points and the incumbent."""
    fits = dict.fromkeys([*fitted.fits.values(), *fitted.models])
    return {fit: failure_draws(fit, points.shares) for fit in fits}


def assignment_holds(fitted: Fitted) -> bool:
    """Whether there are deciders, and no sign that cases reached them other than at random."""
    failed = set(failed_names(fitted.design_checks))
    return fitted.log.roles.decider is not None and not failed & set(ASSIGNMENT_CHECKS)


def estimates_table(
    fitted: Fitted, policies: Sequence[Policy], points: Points, draws: dict[Imputer, Floats]
) -> pd.DataFrame:
    """One row for each policy, method and acceptance rate."""
    log, shares, rates = fitted.log, points.shares[:-1], points.table["acceptance_rate"]
    context = {
        "unlabelled_share": failure_rates(shares, ~log.labelled, log.weights) / rates,
        "beyond_lenient": rates > lenient_rate(log) + 1e-9,
    }
    if fitted.truth is not None:
        context["true_failure_rate"] = failure_rates(shares, fitted.truth, log.weights)
    tables = []
    for method in fitted.methods:
        if method in fitted.fits:
            fit = fitted.fits[method]
            curve = Curve(*summarise(draws[fit][:, :-1], fitted.analysis.level, fit._rho_of_draws))
        else:
            curve = direct_curve(fitted, method, policies, points)
        columns = {"failure_rate": curve.estimate, "lower": curve.lower, "upper": curve.upper}
        bad = zip(("bad_rate", "bad_rate_lower", "bad_rate_upper"), columns.values(), strict=True)
        columns |= {name: values / rates.to_numpy() for name, values in bad}
        table = points.table.assign(**columns, **context, note=_note(fitted, method))
        table.insert(1, "method", method)
        tables.append(table)
    order = {policy.name: place for place, policy in enumerate(policies)}
    joined = pd.concat(tables).sort_values("policy", key=lambda c: c.map(order), kind="stable")
    return joined.reset_index(drop=True)


def direct_curve(fitted: Fitted, method: str, policies: Sequence[Policy], points: Points) -> Curve:
    """Run a method that needs no sampling. A withdrawn robust range widens to the worst case."""
    withdrawn = method == "robust-range" and not assignment_holds(fitted)
    estimator = _CURVES["worst-case" if withdrawn else method]
    options = Options(fitted.analysis.level, fitted.analysis.parcelling_factor)
    rates = points.table.groupby("policy")["acceptance_rate"]
    curves = [
        estimator(fitted.log, policy.risk, rates.get_group(policy.name).to_numpy(), options)
        for policy in policies
    ]
    return Curve(*np.hstack([(c.estimate, c.lower, c.upper) for c in curves]))


def _note(fitted: Fitted, method: str) -> str:
    fit = fitted.fits.get(method)
    has_decider, rhos = fitted.log.roles.decider is not None, getattr(fit, "assumed_rho", ())
    notes = {
        "did not converge": not getattr(fit, "converged", True),
        "Laplace approximation": getattr(fit, "approximate", False),
        f"envelope over assumed rho = {', '.join(f'{rho:g}' for rho in rhos)}": rhos,
        "unidentified": method in ("cfbi", "cfbi-flexible") and not fitted.identified,
        "assumes that nothing is hidden": method in ("kernel", "imputation", "doubly-robust"),
        "withdrawn by a failed check, so widened to the worst case": method == "robust-range"
        and has_decider
        and not assignment_holds(fitted),
        "no decider column": method.startswith(("robust", "contraction")) and not has_decider,
    }
    return "; ".join(note for note, applies in notes.items() if applies)
