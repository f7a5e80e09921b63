"""What the cases that an old strategy booked can say of those that it declines."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from selective_eval.core import Ints
from selective_eval.core.arrays import Bools, Floats
from selective_eval.core.regression import Slopes, fit_slopes
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import within_strategy
from selective_eval.log.plain_terms import (
    case_columns,
    normal_scores,
    side_by_side,
    standardised,
    terms_like_the_logs,
    unexplained,
)
from selective_eval.log.strategy import barred_by_rule, old_risk

# The prior standard deviations of the booked cases' slopes.
_FREE, _NUMBER, _MARK, _TAIL = 3.0, 0.25, 0.6, 0.5
_TAIL_SHARE = 0.15
_UNRELATED = 0.2
_FURTHEST = 3.0
_HIDDEN_SHARE = 0.3


@dataclass(frozen=True)
class RaisedCutoff:
    """How the riskiest booked cases turned out, and how the safer ones said that they would."""

    cases: int
    predicted: float
    observed: float

    @property
    def multiple(self) -> float:
        """How many times as often they failed as predicted."""
        return self.observed / self.predicted


@dataclass(frozen=True, eq=False)
class Book:
    """A log's cases as terms, followed by any new cases on the same scales.

    Attributes
    ----------
    old
        The old score in standard deviations; or, where only a rule is known, its best likeness.
    news
        What each policy knows beyond the features and the old score.
    terms, scales
        All that the booked cases are fitted on, and the slopes' prior standard deviations.
    """

    log: DecisionLog
    cases: pd.DataFrame
    numbers: Floats
    marks: Floats
    old: Floats
    news: Floats
    terms: Floats
    scales: Floats

    @classmethod
    def of(cls, log: DecisionLog, new: pd.DataFrame | None = None) -> "Book":
        """Encode a log that has a declared strategy."""
        cases = log.cases if new is None else pd.concat([log.cases[new.columns], new])
        passed, own = np.flatnonzero(within_strategy(log)), slice(len(log))
        features = terms_like_the_logs(log, case_columns(log), cases)
        is_mark = np.isin(features[own], (0, 1)).all(axis=0)
        numbers, marks = features[:, ~is_mark], features[:, is_mark][:, 1:]
        old = _old_score(log, cases, features)
        known = np.column_stack([features, old])
        policies = [
            cases[term.name].to_numpy(float)
            for term in log.encoding.numeric
            if term.by_rank and term.name not in log.roles.strategy_columns
        ]
        news = [unexplained(normal_scores(values, values[own]), known, own) for values in policies]
        # Few booked cases lie in the tails where the declined crowd, so each has its own slope.
        low, high = np.quantile(numbers[passed], [_TAIL_SHARE, 1 - _TAIL_SHARE], axis=0)
        tails = np.column_stack([np.maximum(numbers - high, 0), np.maximum(low - numbers, 0)])
        free = side_by_side(len(cases), old, *news)
        blocks = ((free, _FREE), (numbers, _NUMBER), (marks, _MARK), (tails, _TAIL))
        scales = np.concatenate([np.full(block.shape[1], scale) for block, scale in blocks])
        terms = np.column_stack([block for block, _ in blocks])
        return cls(log, cases, numbers, marks, old, free[:, 2:], terms, scales)

    def fit(
        self,
        terms: Floats,
        scales: Floats | float,
        rows: Bools,
        means: Floats | float = 0.0,
        offset: Floats | float = 0.0,
    ) -> Slopes:
        """Regress the outcomes of some ``rows`` on ``terms``, under normal priors."""
        weights = evidence_weights(self.log)[rows]
        return fit_slopes(
            terms[np.flatnonzero(rows)], self.log.failed[rows], weights, scales, means, offset
        )

    def old_scores_reading(self, passed: Bools) -> Floats:
        """The log-odds, if the old score was right about all that it took into account."""
        log, rows, own = self.log, passed & self.log.labelled, slice(len(self.log))
        related = abs(self.numbers[own].T @ self.old[own] / len(log)) > _UNRELATED
        terms = side_by_side(len(self.cases), self.news, self.numbers[:, ~related])
        if log.roles.old_probability is None:
            terms = np.column_stack([terms, self.old])
            return terms @ self.fit(terms, _FREE, rows).mean
        claim = _log_odds(self.cases[log.roles.old_probability].to_numpy())
        return claim + terms @ self.fit(terms, _FREE, rows, offset=claim[own][rows]).mean

    def how_far_beyond(self, passed: Ints) -> tuple[Floats, Bools]:
        """Each case's distance past the cut-off, and whether no distance explains its decline."""
        barred = barred_by_rule(self.cases, self.log.roles)
        if self.log.roles.old_cutoff is not None:
            return np.maximum(self.old - self.old[passed].max(), 0), barred
        inside = self.numbers[passed]
        gaps = self.numbers - inside.max(axis=0), inside.min(axis=0) - self.numbers
        beyond_score = self.old - np.quantile(self.old[passed], 0.995)
        distance = np.column_stack([*gaps, beyond_score]).max(axis=1).clip(0, _FURTHEST)
        marks = self.marks[passed]
        unseen = ((self.marks > marks.max(axis=0)) | (self.marks < marks.min(axis=0))).any(axis=1)
        return distance, barred | unseen | (distance == 0)

    def raise_the_cutoff(self, passed: Bools) -> RaisedCutoff:
        """Hide the outcomes of the riskiest booked cases, and predict them from the rest."""
        log, booked, old = self.log, passed & self.log.labelled, self.old[: len(self.log)]
        is_hidden = booked & (old >= np.quantile(old[booked], 1 - _HIDDEN_SHARE))
        slopes = self.fit(self.terms, self.scales, booked & ~is_hidden)
        hidden = np.flatnonzero(is_hidden)
        weights = log.weights[hidden] / log.weights[hidden].mean()
        predicted = np.average(expit(self.terms[hidden] @ slopes.mean), weights=weights)
        # One case's worth of the prediction keeps the observed rate off 0 and 1.
        observed = (weights @ log.failed[hidden] + predicted) / (weights.sum() + 1)
        return RaisedCutoff(len(hidden), float(predicted), float(observed))


def _old_score(log: DecisionLog, cases: pd.DataFrame, features: Floats) -> Floats:
    roles, own = log.roles, slice(len(log))
    if roles.old_score is not None:
        risk = old_risk(cases, roles)
        low, high = np.nanmin(risk[own]), np.nanmax(risk[own])
        if max(-low, high) <= 1 and low * high >= 0:  # a probability
            risk = np.copysign(1, risk) * _log_odds(abs(risk))
    elif roles.old_probability is not None:
        risk = _log_odds(cases[roles.old_probability].to_numpy())
    else:
        likeness = fit_slopes(features[own], ~within_strategy(log), evidence_weights(log), _FREE)
        risk = features @ likeness.mean
    return standardised(risk, risk[own])


def _log_odds(chance: Floats) -> Floats:
    return logit(chance.clip(1e-4, 1 - 1e-4))
