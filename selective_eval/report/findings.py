"""What the pages and charts are given: plain tables and records, with every estimate made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.cfbi.priors import Priors
from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.checks.verdict import ASSIGNMENT_CHECKS, DISQUALIFYING
from selective_eval.core import Check, InputError, Verdict, unknown_name
from selective_eval.core.records import Caveat, Vocabulary, failed_for
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.registry import SWEPT
from selective_eval.outcomes.extrapolation import RaisedCutoff
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.outcomes.stages import Stages
from selective_eval.questions.question import Answers
from selective_eval.report.words import FEWEST_ROWS_SHOWN, Words
from selective_eval.strategies.advice import Advice

MOST_DECIDERS_SHOWN = 30
MOST_GROUPS_SHOWN = 12
_BEST_FIRST = ("better", "better-under-assumption", "not-established", "worse")


@dataclass(frozen=True, eq=False)
class Findings:
    """An evaluation, as its report sees it. :class:`Evaluation` documents most of these.

    In every table here, ``lower`` and ``upper`` are the ends of the interval for new cases.

    Attributes
    ----------
    recomputed
        If it came from a file of an earlier format, what that did not store.
    run_date
        The day of the fit, unless it came from a file that did not record that.
    kinds, late
        Each policy's kind, by name; and the policies that were added after the fit.
    caveats
        For each method that ran, what qualifies its figures.
    model
        The headline, or the model beneath it where the user states an assumption.
    models, runs
        The hidden-confounder fits, the sweep included; and each sampler run's diagnostics.
    deciders_failures
        The deciders' failure rate and its bounds, which differ only while outcomes are pending.
    estimated_rho
        The hidden correlation's median and interval, if the swept model also estimated it.
    hiding, raised_cutoff
        The evidence on the risk ratio: from each feature, and from within the booked cases.
    by_age
        With a horizon, the share of each vintage that failed by each age.
    instruments, assignment_holds
        The columns that alone identify the hidden correlation; and whether there are deciders, with
        no sign that cases reached them other than at random.
    assumes_risk_ratio
        Whether more than a hidden signal sets the refused cases' risk.
    group_fits
        The groups that have a fit of their own.
    answers, advice, predictive
        The answers, the recommendation and the headline's predictive check, where they are needed.
    """

    log: DecisionLog
    stages: Stages
    recomputed: str
    run_date: str
    kinds: Mapping[str, str]
    late: Sequence[str]
    settings: Mapping[str, Any]
    default_settings: Mapping[str, Any]
    caveats: Mapping[str, Mapping[Caveat, str]]
    skipped: Mapping[str, str]
    headline: str | None
    model: str | None
    identified: bool
    fits: Mapping[str, OutcomeModel]
    models: Sequence[OutcomeModel]
    priors: Mapping[str, Priors]
    runs: Mapping[str, Diagnostics]
    converged: bool
    sweep: OutcomeModel | None
    versions: Mapping[str, str]
    checks: Sequence[Check]
    verdicts: Mapping[str, Verdict]
    against_deciders: Mapping[str, Verdict]
    curve: pd.DataFrame
    at_deciders_rate: pd.DataFrame
    sensitivity: pd.DataFrame
    hiding: Mapping[str, float]
    raised_cutoff: RaisedCutoff | None
    vocabulary: Vocabulary
    deciders_rate: float
    deciders_failures: tuple[float, float, float]
    estimated_rho: Sequence[float] | None
    instruments: Sequence[str]
    assignment_holds: bool
    assumes_risk_ratio: bool
    group_fits: Sequence[str]
    by_age: pd.DataFrame | None = None
    answers: Answers | None = None
    advice: Advice | None = None
    predictive: pd.DataFrame | None = None

    @property
    def words(self) -> Words:
        """The vocabulary."""
        return Words.of(self.log.roles, self.settings["level"], self.vocabulary)

    @property
    def lead(self) -> Verdict:
        """The verdict on the challenger that fares best. One that is disqualified comes last."""
        challengers = (v for v in self.verdicts.values() if v.policy != self.settings["champion"])
        barred = {
            name for name in self.policies if DISQUALIFYING & {*failed_for(self.checks, name)}
        }
        return min(challengers, key=lambda x: (x.policy in barred, _BEST_FIRST.index(x.finding)))

    @property
    def concerns(self) -> list[Check]:
        """The checks that failed, and the warnings that are not about some other model."""
        return [
            check
            for check in self.checks
            if check.status == "fail"
            or (check.status == "warn" and check.details.get("method", self.model) == self.model)
        ]

    @property
    def policies(self) -> list[str]:
        """The policies' names."""
        return list(self.kinds)

    @property
    def methods(self) -> list[str]:
        """The methods that ran."""
        return list(self.caveats)

    @property
    def sweep_leads(self) -> bool:
        """Whether the hidden correlation is assumed, so that the sweep is the answer."""
        return self.has_sweep and not self.identified

    @property
    def has_sweep(self) -> bool:
        """Whether there is a sweep, and any decider's refusal for it to bear on."""
        return bool(self.sensitivity["risk_ratio"].notna().any())

    def chosen(self, policy: str | None) -> list[str]:
        """The policy named, or else all."""
        if policy is not None and policy not in self.policies:
            raise unknown_name("policy", policy, self.policies)
        return [name for name in self.policies if policy in (None, name)]

    def answer(self, question: str, swept: bool = False, **equal: str) -> pd.DataFrame:
        """The headline's or the sweep's rows of one question, where columns have these values."""
        if self.headline is None:
            raise InputError(f"No model ran, so there is no answer. Add the method {SWEPT.name!r}.")
        assert self.answers is not None
        rows = rows_of(self.answers.table, question=question, **equal)
        return for_new_cases(rows[rows["rho"].notna() == swept])

    def doubts(self, verdict: Verdict | None = None) -> set[str]:
        """The failed checks that bear on a verdict's figures, or on any policy's."""
        policies = (verdict.policy, verdict.baseline) if verdict else self.policies
        failed = set(failed_for(self.checks, *policies))
        # A swept headline does not compare the deciders, and rules alone need no comparison.
        fit = self.fits.get(str(self.model))
        swept = fit is self.sweep or (fit is not None and fit.signal is None)
        allowed_for = {"leniency-spread", *(ASSIGNMENT_CHECKS if self._is_pooled else ())}
        return failed - allowed_for if swept else failed

    @property
    def _is_pooled(self) -> bool:
        return "pooled" in self.caveats.get(str(self.model), ())


@dataclass(frozen=True, eq=False)
class OpeFindings:
    """An off-policy evaluation, as its report sees it. :class:`OpeResult` documents these."""

    about: dict[str, Any]
    level: float
    policies: Sequence[str]
    methods: Sequence[str]
    checks: Sequence[Check]
    values: pd.DataFrame
    variances: pd.DataFrame
    differences: pd.DataFrame
    statistics: pd.DataFrame
    cdf: pd.DataFrame
    embedding: pd.DataFrame
    witness: pd.DataFrame
    comparisons: pd.DataFrame
    effects: pd.DataFrame
    difference_variances: pd.DataFrame
    outcome_statistics: pd.DataFrame
    outcome_effects: pd.DataFrame
    outcome_cdf: pd.DataFrame
    sensitivity: pd.DataFrame
    verdicts: Mapping[str, Verdict]
    advice: Mapping[str, Any] | None
    strategies: pd.DataFrame


def for_new_cases(table: pd.DataFrame) -> pd.DataFrame:
    """Put each interval for new cases in the place of the log's own."""
    future = [name for name in table.columns if "future_" in name]
    return table.assign(**{name.replace("future_", ""): table[name] for name in future})


def difference_row(verdict: Verdict) -> pd.DataFrame:
    """A verdict's difference as an answer's row. It reads every draw, so it is the one to quote."""
    estimate, lower, upper = verdict.difference or (np.nan,) * 3
    if verdict.future_lower is not None and verdict.future_upper is not None:
        lower, upper = verdict.future_lower, verdict.future_upper
    return pd.DataFrame({"estimate": [estimate], "lower": lower, "upper": upper})


def rows_of(table: pd.DataFrame, **equal: object) -> pd.DataFrame:
    """The rows where columns equal the given values."""
    for column, value in equal.items():
        table = table[table[column] == value]
    return table


def largest(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """Keep the largest subjects, in order of size, and none so small as to show a case."""
    sizes = rows.drop_duplicates("subject").set_index("subject")["rows"].astype(int)
    sizes = sizes[sizes >= FEWEST_ROWS_SHOWN]
    kept = sizes.sort_values(ascending=False, kind="stable").index[:most]
    shown = rows[rows["subject"].isin(kept)]
    return shown.iloc[kept.get_indexer(shown["subject"]).argsort(kind="stable")]
