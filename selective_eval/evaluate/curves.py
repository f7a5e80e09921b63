"""Score policies by every method, into one table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.checks.leniency import lenient_rate
from selective_eval.checks.verdict import ASSIGNMENT_CHECKS
from selective_eval.core import Curve, Floats, failed_names
from selective_eval.core.records import Caveat
from selective_eval.evaluate.fit import Fitted
from selective_eval.evaluate.study import Study
from selective_eval.log.derived import deciders_rate
from selective_eval.methods.imputer import Imputer, failure_draws, summarise
from selective_eval.methods.registry import METHODS, Method
from selective_eval.policy.ranking import acceptance_shares, failure_rates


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
    def of(cls, study: Study) -> "Points":
        """Lay out the requested rates, the incumbent's, and each rule's own."""
        log, rows, shares = study.log, [], []
        for policy in study.policies:
            places = [("grid", rate) for rate in study.analysis.rates]
            places.append(("incumbent", deciders_rate(log)))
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
    failed = set(failed_names(fitted.plan.checks))
    return fitted.study.log.roles.decider is not None and not failed & set(ASSIGNMENT_CHECKS)


def estimates_table(fitted: Fitted, points: Points, draws: dict[Imputer, Floats]) -> pd.DataFrame:
    """One row for each policy, method and acceptance rate."""
    study = fitted.study
    log, shares, rates = study.log, points.shares[:-1], points.table["acceptance_rate"]
    context = {
        "unlabelled_share": failure_rates(shares, ~log.labelled, log.weights) / rates,
        "beyond_lenient": rates > lenient_rate(log) + 1e-9,
    }
    if study.truth is not None:
        context["true_failure_rate"] = failure_rates(shares, study.truth, log.weights)
    tables = []
    for method in fitted.plan.methods:
        if method in fitted.fits:
            fit = fitted.fits[method]
            curve = Curve(*summarise(draws[fit][:, :-1], study.analysis.level, fit.rho_of_draws))
        else:
            curve = direct_curve(fitted, METHODS[method], points)
        columns = {"failure_rate": curve.estimate, "lower": curve.lower, "upper": curve.upper}
        bad = zip(("bad_rate", "bad_rate_lower", "bad_rate_upper"), columns.values(), strict=True)
        columns |= {name: values / rates.to_numpy() for name, values in bad}
        note = "; ".join(caveats(fitted, method).values())
        table = points.table.assign(**columns, **context, note=note)
        table.insert(1, "method", method)
        tables.append(table)
    order = {policy.name: place for place, policy in enumerate(study.policies)}
    joined = pd.concat(tables).sort_values("policy", key=lambda c: c.map(order), kind="stable")
    return joined.reset_index(drop=True)


def direct_curve(fitted: Fitted, method: Method, points: Points) -> Curve:
    """Run a method that imputes nothing, or its fallback if assignment may not be random."""
    if method.fallback and not assignment_holds(fitted):
        method = method.fallback
    assert method.curve is not None
    study, rates = fitted.study, points.table.groupby("policy")["acceptance_rate"]
    asked = [(policy.risk, rates.get_group(policy.name).to_numpy()) for policy in study.policies]
    curves = [method.curve(study.log, *one, study.analysis) for one in asked]
    return Curve(*np.hstack([(c.estimate, c.lower, c.upper) for c in curves]))


def caveats(fitted: Fitted, name: str) -> dict[Caveat, str]:
    """What qualifies a method's figures: a code for programs, and words for the ``note``."""
    method, fit, found = METHODS[name], fitted.fits.get(name), dict[Caveat, str]()
    if fit and not fit.converged:
        found["unconverged"] = "did not converge"
    if fit and fit.approximate:
        found["approximate"] = "Laplace approximation"
    if fit and fit.assumed_rho:
        rhos = ", ".join(f"{rho:g}" for rho in fit.assumed_rho)
        found["swept"] = f"envelope over assumed rho = {rhos}"
    if fitted.plan.leaves_unidentified(name):
        found["unidentified"] = "unidentified"
    if method.nothing_hidden:
        found["nothing-hidden"] = "assumes that nothing is hidden"
    if (method.needs_decider or method.fallback) and fitted.study.log.roles.decider is None:
        found["no-decider"] = "no decider column"
    elif method.fallback and not assignment_holds(fitted):
        found["withdrawn"] = "withdrawn by a failed check, so widened to the worst case"
    return found
