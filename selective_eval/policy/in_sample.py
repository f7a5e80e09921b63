"""Has a score seen the outcomes that it is judged on?

A score can beat the features honestly, by knowing something that they do not. So accuracy alone
proves nothing, and each sign here is a way in which memory differs from knowledge.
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

SIGNS = {
    "memorised": "it separates the known outcomes almost perfectly, as if it had seen them",
    "lucky-details": "where it departs from the features, it foretells the known outcomes far "
    "better than such small departures could",
    "too-right": "its probabilities match the known bad rate, yet separate the known outcomes "
    "more sharply than they claim to",
    "exact-fit": "it is the very logistic regression that fits these outcomes best",
}
_FEWEST_OF_EACH_OUTCOME = 20
_FLAT_PRIOR = 10.0
# Standard deviations that a sign must stand clear of chance.
_CLEAR = 2.5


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
        "lucky-details": score.has_lucky_details(),
        "too-right": score.is_too_right(chance[rows]),
        "exact-fit": _is_exact_fit(log, chance, policy.scored),
    }
    return replace(policy, training=next((sign for sign in SIGNS if signs[sign]), "no-sign"))


@dataclass(frozen=True, eq=False)
class _Score:
    """A score in two parts: what the features tell of it, and its ``detail`` beyond them."""

    expected: Floats
    detail: Floats
    failed: Bools
    weights: Floats

    @classmethod
    def of(cls, values: Floats, terms: Floats, failed: Bools, weights: Floats) -> "_Score":
        normal = normal_scores(values)
        detail = unexplained(normal, terms).round(9)
        inputs = np.column_stack([terms, normal - detail]).round(9)
        trees = HistGradientBoostingRegressor(
            learning_rate=0.25, max_iter=30, max_depth=5, max_bins=32, early_stopping=False
        )
        half, curved = np.arange(len(values)) % 2 == 0, np.empty(len(values))
        for train in (half, ~half):
            curved[~train] = trees.fit(inputs[train], detail[train]).predict(inputs[~train])
        return cls(normal - detail + curved, detail - curved, failed, weights)

    def is_memorised(self) -> bool:
        known = self.weights > 0
        auc, by_features = (
            roc_auc_score(self.failed[known], values[known])
            for values in (self.expected + self.detail, self.expected)
        )
        near_perfect = auc > 0.995 or (auc > 0.9 and self._is_wider_where_known(1.4))
        return bool(near_perfect and auc > by_features + 0.03)

    def has_lucky_details(self) -> bool:
        """A sound score weighs its parts alike, and details of memory need an outcome to exist."""
        known = self.weights > 0
        if self._detail_outweighs(2.0) < _CLEAR or known.all():
            return False
        lopsided = skew(self.detail[known]) - skew(self.detail[~known])
        return lopsided > 0.3 or self._is_wider_where_known(1.1)

    def is_too_right(self, chance: Floats) -> bool:
        surplus = self.weights @ (self.failed - chance)
        level_matches = surplus**2 < 0.4 * self.weights**2 @ (chance * (1 - chance))
        terms = side_by_side(len(chance), logit(chance.clip(1e-6, 1 - 1e-6)))
        slopes = fit_slopes(terms, self.failed, self.weights, _FLAT_PRIOR)
        too_sharp = slopes.z_score([0, 1], 1.2) > _CLEAR
        return bool(level_matches and too_sharp and self._detail_outweighs(1.0) > 0)

    def _detail_outweighs(self, times: float) -> float:
        terms = side_by_side(len(self.detail), self.expected, self.detail)
        return fit_slopes(terms, self.failed, self.weights, _FLAT_PRIOR).z_score([0, -times, 1])

    def _is_wider_where_known(self, times: float) -> bool:
        known = self.weights > 0
        return not known.all() and self.detail[known].var() > times * self.detail[~known].var()


def _is_exact_fit(log: DecisionLog, chance: Floats, scored: Bools) -> bool:
    """Refitting improves any other score by a chi-square's worth, so a gain of nothing is rare."""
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
