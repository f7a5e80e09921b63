"""Has a score seen the outcomes that it is judged on?

A score can beat the features honestly, by knowing something that they do not. So accuracy alone
proves nothing, and each sign here tells overfitting apart from real extra information.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtr, expit, logit
from scipy.stats import skew
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score

from selective_eval.core import Bools, Floats
from selective_eval.core.arrays import at_effective_size
from selective_eval.core.regression import fit_slopes
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import fixed_sample
from selective_eval.log.plain_terms import (
    case_columns,
    normal_scores,
    plain_terms,
    side_by_side,
    unexplained,
)
from selective_eval.policy.logistic import logistic_probabilities
from selective_eval.policy.policies import Policy, stated_probability

# A key is saved as a policy's ``training``, and its text goes into the check's message.
SIGNS = {
    "memorised": "it separates the known outcomes almost perfectly, as if it had seen them",
    "lucky-details": "the part of it that the features do not explain predicts the known "
    "outcomes over twice as strongly as the rest, and is distributed differently where outcomes "
    "are known",
    "too-right": "its probabilities match the known bad rate, yet its calibration slope on the "
    "known outcomes is well above 1",
    "exact-fit": "it reproduces the logistic regression of these outcomes on the features",
}
_FEWEST_OF_EACH_OUTCOME = 20
_FLAT_PRIOR = 10.0
_CRITICAL_Z = 2.5
_MOST_CALIBRATION_SLOPE = 1.2


def with_training_tested(log: DecisionLog, policy: Policy) -> Policy:
    """Look for a sign that a policy of unknown origin was fitted to the log's outcomes."""
    rows = fixed_sample(log)
    rows = rows[policy.scored[rows]]
    scarcest = np.bincount(log.failed[rows], log.labelled[rows], minlength=2).min()
    if policy.training != "untested" or scarcest < _FEWEST_OF_EACH_OUTCOME:
        return policy
    terms = side_by_side(len(rows), *plain_terms(log, case_columns(log), rows).values())
    weights = at_effective_size(log.weights[rows] * log.labelled[rows])
    score = _Score.of(policy.values[rows], terms, log.failed[rows], weights)
    # Any other score may be log-odds. If it is not, its level will not match.
    chance = stated_probability(policy)
    chance = expit(policy.values) if chance is None else chance
    signs = {
        "memorised": score.is_memorised(),
        "lucky-details": score.has_overfitted_residual(),
        "too-right": score.is_underconfident(chance[rows]),
        "exact-fit": _is_exact_fit(log, chance, policy.scored),
    }
    return replace(policy, training=next((sign for sign in SIGNS if signs[sign]), "no-sign"))


@dataclass(frozen=True, eq=False)
class _Score:
    """A score in two parts: what the features predict of it, and the residual."""

    expected: Floats
    residual: Floats
    failed: Bools
    weights: Floats

    @classmethod
    def of(cls, values: Floats, terms: Floats, failed: Bools, weights: Floats) -> "_Score":
        normal = normal_scores(values)
        residual = unexplained(normal, terms).round(9)
        inputs = np.column_stack([terms, normal - residual]).round(9)
        trees = HistGradientBoostingRegressor(
            learning_rate=0.25, max_iter=30, max_depth=5, max_bins=32, early_stopping=False
        )
        half, nonlinear = np.arange(len(values)) % 2 == 0, np.empty(len(values))
        for train in (half, ~half):
            nonlinear[~train] = trees.fit(inputs[train], residual[train]).predict(inputs[~train])
        return cls(normal - residual + nonlinear, residual - nonlinear, failed, weights)

    def is_memorised(self) -> bool:
        known = self.weights > 0
        auc, by_features = (
            roc_auc_score(self.failed[known], values[known])
            for values in (self.expected + self.residual, self.expected)
        )
        near_perfect = auc > 0.995 or (auc > 0.9 and self._is_wider_where_known(1.4))
        return bool(near_perfect and auc > by_features + 0.03)

    def has_overfitted_residual(self) -> bool:
        """Whether the residual predicts too well, and differs where outcomes are known.

        A sound score's two parts have equal slopes. Overfitting inflates the residual's slope, and
        changes the residuals only of cases that have an outcome.
        """
        known = self.weights > 0
        if self._residual_slope_z(2.0) < _CRITICAL_Z or known.all():
            return False
        skew_difference = skew(self.residual[known]) - skew(self.residual[~known])
        return skew_difference > 0.3 or self._is_wider_where_known(1.1)

    def is_underconfident(self, chance: Floats) -> bool:
        """Whether it is calibrated on average, but has too steep a calibration slope."""
        excess_failures = self.weights @ (self.failed - chance)
        level_matches = excess_failures**2 < 0.4 * self.weights**2 @ (chance * (1 - chance))
        terms = side_by_side(len(chance), logit(chance.clip(1e-6, 1 - 1e-6)))
        slopes = fit_slopes(terms, self.failed, self.weights, _FLAT_PRIOR)
        too_steep = slopes.z_score([0, 1], _MOST_CALIBRATION_SLOPE) > _CRITICAL_Z
        return bool(level_matches and too_steep and self._residual_slope_z(1.0) > 0)

    def _residual_slope_z(self, times: float) -> float:
        """The z-score of the residual's slope minus ``times`` the predicted part's."""
        terms = side_by_side(len(self.residual), self.expected, self.residual)
        return fit_slopes(terms, self.failed, self.weights, _FLAT_PRIOR).z_score([0, -times, 1])

    def _is_wider_where_known(self, times: float) -> bool:
        known = self.weights > 0
        return not known.all() and self.residual[known].var() > times * self.residual[~known].var()


def _is_exact_fit(log: DecisionLog, chance: Floats, scored: Bools) -> bool:
    """Whether it is the logistic fit itself. Any other score is a chi-square away from that."""
    encoding = log.encoding.restricted_to(log.roles.features + log.roles.outcome_only)
    rows = log.labelled & scored
    design = encoding.apply(log.cases[rows], splines=False)
    if not design.names:
        return False
    failed, ones = log.failed[rows], np.ones(design.cases)
    best = logistic_probabilities(design.matrix(), failed, ones, ones > 0).clip(1e-9, 1 - 1e-9)
    distance = ((chance[rows] - best) ** 2 / (best * (1 - best))).sum()
    if chdtr(len(design.names) - len(design.levels) + 1, distance) > 1e-3:
        return False
    # A cross-fitted score is nearly as close, but differs from fold to fold.
    log_odds = logit(chance[rows].clip(1e-12, 1 - 1e-12))
    terms = side_by_side(design.cases, design.dense())
    return bool(np.median(abs(unexplained(log_odds, terms))) < 1e-3 * log_odds.std())
