"""The terms on which the booked cases are regressed, and how far a declined case lies from them."""

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats
from selective_eval.core.regression import fit_slopes
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.plain_terms import (
    case_columns,
    labelled_terms,
    policy_ranks,
    side_by_side,
    standardised,
)
from selective_eval.log.strategy import old_risk, passed_by_strategy
from selective_eval.outcomes.stage import Terms, log_odds_of

VAGUE_SD = 3.0
_TAIL_SHARE = 0.15
_MAX_DISTANCE = 3.0


def rule_slopes(log: DecisionLog) -> Floats:
    """Where only a rule is known, a logistic model of it serves as the old score.

    Cases with a 0/1 value that no booked case has are left out. They would separate perfectly, and
    the booked cases say nothing of that direction.
    """
    roles = log.roles
    if roles.old_rule is None or roles.old_score or roles.old_probability:
        return np.zeros(0)
    features = labelled_terms(log, case_columns(log), log.cases).to_numpy()
    flags, declined = features[:, _are_binary(features)], ~passed_by_strategy(log.cases, roles)
    rows = _beyond(flags, flags[~declined].min(axis=0), flags[~declined].max(axis=0)) == 0
    if not declined[rows].any():
        return np.zeros(features.shape[1])
    terms = side_by_side(rows.sum(), features[rows])
    return fit_slopes(terms, declined[rows], evidence_weights(log)[rows], VAGUE_SD).mean[1:]


class BookedTerms:
    """Puts any cases on the scales of a log's booked ones."""

    def __init__(self, log: DecisionLog, rule_slopes: Floats) -> None:
        self._log, self._rule_slopes = log, rule_slopes
        # An old score that is also a feature is only a cut-off on it, so it keeps its tail slopes.
        capped = {log.roles.old_score}.intersection(log.roles.features)
        self._columns = [*case_columns(log), *map(str, capped)]
        features = labelled_terms(log, self._columns, log.cases)
        values, passed = features.to_numpy(), features.to_numpy()[log.passed]
        self._is_number = ~_are_binary(values)
        self._range = passed.min(axis=0), passed.max(axis=0)
        self._tails = np.quantile(
            passed[:, self._is_number], [_TAIL_SHARE, 1 - _TAIL_SHARE], axis=0
        )
        self._own_risk = self._raw_risk(log.cases)
        old = standardised(self._own_risk)
        self._cutoff = np.quantile(old[log.passed], 0.995 if log.roles.old_cutoff is None else 1)
        # A rule's logistic model is linear in the features. As a term it would widen their priors.
        self._has_score = bool(log.roles.old_score or log.roles.old_probability)
        known = side_by_side(len(log), values, old)
        products = known.T @ known, known.T @ policy_ranks(log, log.cases).to_numpy()
        self._policy_slopes = np.linalg.lstsq(*products, 1e-10)[0]

    def of(self, cases: DecisionLog) -> Terms:
        """Each policy enters by its residuals: what it knows beyond the features and old score."""
        log = self._log
        features = labelled_terms(log, self._columns, cases.cases)
        old = self.old_risk(cases)
        explained = side_by_side(len(cases), features.to_numpy(), old) @ self._policy_slopes
        numbers, (low, high) = features.loc[:, self._is_number], self._tails
        # The tails hold many declined cases and few booked ones, so each tail has its own slope.
        tails = (numbers - high).add_suffix(": high"), (low - numbers).add_suffix(": low")
        return {
            "intercept": np.ones(len(cases)),
            **({"old_score": old} if self._has_score else {}),
            "policy": policy_ranks(log, cases.cases) - explained,
            "number": numbers,
            "category": features.loc[:, ~self._is_number],
            "tail": pd.concat(tails, axis=1).clip(lower=0),
            "override": cases.accepted & ~cases.passed,
        }

    def old_risk(self, cases: DecisionLog) -> Floats:
        """The old score, or else the old probability's or the rule's log-odds, standardised."""
        return standardised(self._raw_risk(cases.cases), self._own_risk)

    def distance(self, cases: DecisionLog, terms: Terms) -> tuple[Floats, Bools]:
        """Each case's distance past the cut-off, and whether its decline is ``unexplained``."""
        beyond = np.maximum(self.old_risk(cases) - self._cutoff, 0)
        if self._log.roles.old_cutoff is not None:
            return beyond.clip(max=_MAX_DISTANCE), np.zeros(len(beyond), dtype=bool)

        def outside(name: str, columns: Bools) -> Floats:
            return _beyond(np.asarray(terms[name]), *(ends[columns] for ends in self._range))

        distance = np.maximum(beyond, outside("number", self._is_number)).clip(max=_MAX_DISTANCE)
        return distance, (outside("category", ~self._is_number) > 0) | (distance == 0)

    def _raw_risk(self, cases: pd.DataFrame) -> Floats:
        roles = self._log.roles
        if roles.old_score is not None:
            risk, own = old_risk(cases, roles), self._log.cases[roles.old_score]
            is_probability = own.abs().max() <= 1 and own.min() * own.max() >= 0
            return np.copysign(1, risk) * _log_odds(abs(risk)) if is_probability else risk
        if roles.old_probability is not None:
            return _log_odds(cases[roles.old_probability].to_numpy(float))
        if roles.old_rule is None:
            return np.zeros(len(cases))
        features = labelled_terms(self._log, case_columns(self._log), cases)
        return features.to_numpy() @ self._rule_slopes


def recalibration_terms(cases: DecisionLog, terms: Terms) -> tuple[Floats, Floats]:
    """The matrix and offset that recalibrate the old probability: a new level, the same slope."""
    columns = np.column_stack([terms["intercept"], terms["policy"]])
    name = cases.roles.old_probability
    return columns, _log_odds(cases.cases[name].to_numpy(float)) if name else np.zeros(len(cases))


def _are_binary(features: Floats) -> Bools:
    return np.asarray(((features == 0) | (features == 1)).all(axis=0))


def _beyond(values: Floats, low: Floats, high: Floats) -> Floats:
    """How far each row lies outside a range, in the column where that is furthest."""
    return np.maximum(values - high, low - values).max(axis=1, initial=0)


def _log_odds(chances: Floats) -> Floats:
    return log_odds_of(chances.clip(1e-4, 1 - 1e-4))
