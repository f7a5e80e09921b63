"""From fits to findings: the curves, the checks and the verdicts. Nothing here samples."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.model import unstacked
from selective_eval.core.records import Check, Verdict
from selective_eval.evaluate import curves
from selective_eval.evaluate.checking import all_checks
from selective_eval.evaluate.contests import SENSITIVITY_COLUMNS, Contest
from selective_eval.evaluate.curves import Points
from selective_eval.evaluate.fit import Fitted
from selective_eval.evaluate.study import Study
from selective_eval.evaluate.withholding import withheld
from selective_eval.methods.registry import SWEPT
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.parallel.workers import map_in_threads
from selective_eval.policy.policies import Policy
from selective_eval.questions.comparison import contest
from selective_eval.questions.question import Measured, Question, measure_questions
from selective_eval.strategies.advice import Advice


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
    advice
        The recommendation, if it was saved with the result. Otherwise it is found when asked for.
    """

    fitted: Fitted
    checks: tuple[Check, ...]
    against_deciders: Mapping[str, Verdict]
    against_champion: Mapping[str, Verdict]
    estimates: pd.DataFrame
    failure_draws: Mapping[str, xr.DataArray]
    sensitivity: pd.DataFrame
    advice: Advice | None = None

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
    """Score each of the study's policies under the fits that answer for it."""
    study, scores = fitted.study, dict[str, _Scored]()
    for part in dict.fromkeys(fitted.parts.values()):
        scores |= _scored(part, [p for p in study.policies if fitted.parts[p.name] is part])
    scored = [scores[policy.name] for policy in study.policies]
    # Those against the deciders come first, and then those against the champion.
    contests = [
        *(one.contests[0] for one in scored),
        *(c for one in scored for c in one.contests[1:]),
    ]
    estimates = pd.concat([one.estimates for one in scored])
    checks = all_checks(fitted, estimates, [one.pair for one in contests])
    verdicts, sweeps = zip(*(_judged(one, checks) for one in contests), strict=True)
    return Assessment(
        fitted,
        checks,
        {verdict.policy: verdict for verdict in verdicts[: len(scored)]},
        {verdict.policy: verdict for verdict in verdicts[len(scored) :]},
        pd.concat([x for one in scored for x in _curves(fitted, one, checks)], ignore_index=True),
        {name: _labelled(study, fit, scored) for name, fit in fitted.fits.items()},
        pd.concat(sweeps, ignore_index=True)[list(SENSITIVITY_COLUMNS)],
    )


@dataclass(frozen=True, eq=False)
class _Scored:
    """One policy's estimates, their draws by method, and its contests."""

    policy: Policy
    estimates: pd.DataFrame
    draws: Mapping[str, Measured]
    contests: list[Contest]


def _scored(fitted: Fitted, policies: list[Policy]) -> dict[str, _Scored]:
    """Stream each fit's outcomes once. Only the headline and the sweep need the contests."""
    study, headline = fitted.study, fitted.imputer(None) if fitted.fits else None
    points = [Points(study, policy) for policy in policies]
    on_curves = [one.question for one in points]  # Made here, or each thread could make its own.
    challenges = [pair for pair in study.challenges if pair.own.policy in policies]
    pairs = {contest(pair): pair for pair in (*map(study.pairing, policies), *challenges)}
    fits = list(dict.fromkeys([*fitted.fits.values(), *fitted.models]))

    def measure(fit: OutcomeModel) -> dict[Question, Measured]:
        leads = fit is headline or fit is fitted.sweep
        questions = [*on_curves, *(pairs if leads else ())]
        return {one.question: one for one in measure_questions(questions, fit)}

    by_fit = dict(zip(fits, map_in_threads(measure, fits, study.cores), strict=True))
    contests = [
        Contest(
            fitted,
            pair,
            asked,
            *(by_fit[fit][asked] if fit else None for fit in (headline, fitted.sweep)),
        )
        for asked, pair in pairs.items()
    ]
    scored = {}
    for one in points:
        draws = {name: by_fit[fit][one.question] for name, fit in fitted.fits.items()}
        own = [found for found in contests if found.pair.own.policy is one.policy]
        table = curves.estimates_table(fitted, one, draws)
        scored[one.policy.name] = _Scored(one.policy, table, draws, own)
    return scored


def _judged(one: Contest, checks: tuple[Check, ...]) -> tuple[Verdict, pd.DataFrame]:
    """A contest's verdict and its sweep, less any range that must be withheld."""
    fitted, names, sweep = one.fitted, (one.pair.own.name, one.pair.theirs.name), one.sweep()
    verdict = one.verdict(sweep, checks)
    if fitted.sweep and (why := withheld(fitted, checks, SWEPT.name, *names, swept=True)):
        sweep = why.applied_to(sweep)
    if fitted.fits and withheld(fitted, checks, str(fitted.plan.headline), *names):
        verdict = verdict.without_ranges()
    return verdict, sweep


def _curves(fitted: Fitted, one: _Scored, checks: tuple[Check, ...]) -> Iterator[pd.DataFrame]:
    """Each method's rows, less any range that must be withheld."""
    name = one.policy.name
    for method, rows in one.estimates.groupby("method", sort=False):
        why = withheld(fitted.parts[name], checks, str(method), name)
        if why and rows["lower"].notna().any():
            notes = (rows["note"] + "; " + why.note).str.strip("; ")
            rows = why.applied_to(rows).assign(note=notes)
        yield rows


def _labelled(study: Study, fit: OutcomeModel, scored: list[_Scored]) -> xr.DataArray:
    rates, names = np.array(study.analysis.rates), np.array([one.name for one in study.policies])
    draws = [one.draws[fit.method].sampled["failure_rate"][: len(rates)] for one in scored]
    # On a very large log, the fits may have been thinned unequally.
    draws = [one[:, np.arange(fit.size) % one.shape[1]] for one in draws]
    return unstacked(
        np.moveaxis(np.array(draws), -1, 0), fit.draws, policy=names, acceptance_rate=rates
    )
