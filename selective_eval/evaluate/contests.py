"""Gather what is known of a policy against its baseline, and reach the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from selective_eval.checks.sensitivity import (
    Assumption,
    crossing,
    risk_ratio_by_rho,
    swept_assumption,
)
from selective_eval.checks.verdict import Evidence, Range, among_many, rule_on
from selective_eval.core.arrays import Floats
from selective_eval.core.records import Check, Verdict
from selective_eval.evaluate.curves import compares_deciders, direct_curve
from selective_eval.evaluate.fit import Fitted
from selective_eval.log.derived import deciders_rate
from selective_eval.log.description import deciders_failure_bounds
from selective_eval.methods.registry import METHODS, ROBUST_RANGE
from selective_eval.parallel.workers import map_in_threads
from selective_eval.questions.comparison import break_even_failures, unlabelled_swap_ins
from selective_eval.questions.pairing import Pairing
from selective_eval.questions.population import Population, masses
from selective_eval.questions.question import Measured, Question, measure_on_new_cases

SENSITIVITY_COLUMNS = (
    *("policy", "rho", "risk_ratio", "failure_rate", "lower", "upper"),
    *("difference", "difference_lower", "difference_upper", "future_lower", "future_upper"),
    *("difference_future_lower", "difference_future_upper", "baseline"),
)


@dataclass(frozen=True, eq=False)
class Contest:
    """A pairing, with its draws under the headline model and under the sweep."""

    fitted: Fitted
    pair: Pairing
    question: Question
    by_headline: Measured | None
    by_sweep: Measured | None

    def sweep(self) -> pd.DataFrame:
        """One row for each assumed correlation, with the sensitivity table's columns."""
        rows, ratios = (
            [],
            risk_ratio_by_rho(self.fitted.sweep) if self.fitted.sweep else pd.Series(),
        )
        for rho, part in (self.by_sweep.at_each_rho() if self.by_sweep else {}).items():
            own, gap = (self._figures(part, name) for name in ("failure_rate", "difference"))
            rows.append(
                {"policy": self.pair.own.name, "baseline": self.pair.theirs.name, "rho": rho}
                | {"risk_ratio": ratios.get(rho, np.nan), "to_win": part.draws["to_win"].mean()}
                | {"failure_rate": own.pop("estimate"), "difference": gap.pop("estimate")}
                | own
                | {f"difference_{name}": value for name, value in gap.items()}
            )
        return pd.DataFrame(rows, columns=[*SENSITIVITY_COLUMNS, "to_win"])

    def verdict(self, sweep: pd.DataFrame, checks: Sequence[Check]) -> Verdict:
        """Rule on the evidence, and keep the figures behind the ruling."""
        evidence, contenders = self._evidence(sweep, 1), self.fitted.study.contenders
        ruling = rule_on(evidence, checks)
        if ruling[0].startswith("better") and contenders > 1:
            ruling = among_many(
                ruling, rule_on(self._evidence(sweep, contenders), checks), contenders
            )
        verdict = Verdict(evidence.policy, *ruling, baseline=evidence.baseline)
        if self.by_headline is None:
            return verdict
        own, gap = (
            tuple(self._figures(self.by_headline, name).values())
            for name in ("failure_rate", "difference")
        )
        assumed = evidence.assumption
        rho, ratio = crossing(sweep, "to_win") or (None, None)
        if self.fitted.assumes_risk_ratio:
            rho, ratio = None, assumed.break_even if assumed else None
        elif assumed and verdict.finding == "not-established":
            ratio = assumed.break_even
        return replace(
            verdict,
            failure_rate=own[:3],
            difference=gap[:3],
            future_lower=gap[3],
            future_upper=gap[4],
            break_even_rho=rho,
            break_even_risk_ratio=ratio,
            assumed_risk_ratios=(assumed.lowest, assumed.highest) if assumed else None,
        )

    def _figures(self, measured: Measured, quantity: str) -> dict[str, float]:
        figures = measured.figures(quantity, self.fitted.study.analysis.level)
        return {name: float(values[0]) for name, values in figures.items()}

    def _evidence(self, sweep: pd.DataFrame, contenders: int) -> Evidence:
        """Among many ``contenders``, Bonferroni's rule raises the margins for chance."""
        fitted, log, by_model = self.fitted, self.fitted.study.log, None
        (ends, usual), tail = self._worst_case, (1 - fitted.study.analysis.level) / 2
        stretch = ndtri(tail / contenders) / ndtri(tail)
        chance = stretch * usual
        fit = fitted.imputer(None) if fitted.fits else None
        if self.by_headline:
            by_model = self._by_model(self.by_headline, usual[1] * np.sqrt(stretch**2 - 1))
        assumption = self._risk_ratio_of_swap_ins()
        if fit and fit.assumed_rho and not fitted.assumes_risk_ratio:
            assumption = swept_assumption(sweep, "to_win")
        return Evidence(
            policy=self.pair.own.name,
            baseline=self.pair.theirs.name,
            equal_volume=self.pair.equal_volume,
            worst_case=(ends[0] - chance[0], ends[1] + chance[1]),
            robust_range=self._robust_range(chance),
            by_model=by_model,
            headline=METHODS[fit.method] if fit else None,
            identified=fitted.plan.identified,
            # A model that was asked for by name may have had no case to fill in.
            converged=not fit or fit.converged or bool(log.labelled[log.passed].all()),
            assumption=assumption,
            words=fitted.study.words,
            has_open_cases=bool(log.censored.any()),
            instruments=fitted.instruments,
        )

    def _by_model(self, measured: Measured, further: float) -> Range:
        """The doubt about the refused is common to all contenders, so only chance adds to it."""
        parts = [measured] if measured.rho is None else measured.at_each_rho().values()
        wins = (self._figures(part, "to_win") for part in parts)
        upper = max(
            x["estimate"] + np.hypot(x["future_upper"] - x["estimate"], further) for x in wins
        )
        return self._figures(measured, "to_lose")["future_lower"], upper

    @cached_property
    def _worst_case(self) -> Floats:
        """Set every unknown outcome for the policy and then against it: both ends, and margins."""
        log, analysis = self.fitted.study.log, self.fitted.study.analysis
        own, theirs = self.pair.own.picks, self.pair.theirs.picks
        # A failure that both accept harms the smaller book's bad rate more.
        is_smaller = self.pair.own.rate < self.pair.theirs.rate
        against = np.where(own * theirs == 1, is_smaller, own >= theirs)
        favour = np.where(own + theirs == 0, False, ~against)
        known = self.fitted.study.known
        still_open = known.standard_error(log, own - theirs)
        guesses = {"to_lose": favour, "to_win": against}

        def end_and_margin(name: str) -> tuple[float, float]:
            outcomes = np.where(known.unknown, guesses[name], known.expected)
            draws = measure_on_new_cases(self.question, log, outcomes, analysis.seed)[name]
            end = self.question.measure(Population.of(log, outcomes))[name].item()
            return end, analysis.standard_errors * np.hypot(draws.std(), still_open)

        return np.transpose(map_in_threads(end_and_margin, guesses, self.fitted.study.cores))

    def _robust_range(self, chance: Floats) -> Range | None:
        own, log = self.pair.own, self.fitted.study.log
        assert own.policy is not None
        if self.pair.theirs.policy or not compares_deciders(self.fitted, own.policy):
            return None
        curve = direct_curve(self.fitted, ROBUST_RANGE, own.policy, np.array([own.rate]))
        lower, upper = curve.widened(*chance)
        bounds = deciders_failure_bounds(log, self.fitted.study.known)
        least, most = (break_even_failures(x, own.rate, deciders_rate(log)) for x in bounds)
        return float(lower[0] - max(most)), float(upper[0] - min(least))

    def _risk_ratio_of_swap_ins(self) -> Assumption | None:
        """Measure the swap-ins' failures as a risk ratio to what the accepted cases suggest."""
        log, measured = self.fitted.study.log, self.by_headline
        if not self.fitted.assumes_risk_ratio or measured is None:
            return None
        suggested = float(
            (masses(log) * unlabelled_swap_ins(self.pair)) @ self.fitted.stages.like_the_booked
        )
        if not suggested:
            return None
        unseen = self._figures(measured, "unseen")
        break_even = float(unseen["estimate"] - measured.draws["to_win"].mean()) / suggested
        lowest, highest = (unseen[end] / suggested for end in ("lower", "upper"))
        return Assumption(lowest, highest, break_even if break_even > 0 else None, True)
