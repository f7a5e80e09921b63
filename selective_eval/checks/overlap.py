"""Positivity: whether the refused cases that a policy would accept resemble any accepted ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from selective_eval.checks.cutoff import RARELY, as_flags, cutoff_on
from selective_eval.checks.trial import MIN_TRIAL_CASES
from selective_eval.core import Bools, Check, Floats, Ints, group_means, quoted
from selective_eval.core.records import Status, rounded
from selective_eval.core.regression import fit_slopes
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import fixed_sample
from selective_eval.log.plain_terms import plain_terms, side_by_side

_WARNING_SHARE, _FAILING_SHARE = 0.15, 0.3
# The limit for a whole log, and for a policy where the deciders' leniency identifies the model.
_LOOSE_FAILING_SHARE = 0.6
_FEWEST_CASES, _SMALLEST_KIND = 5, 20
# A split must gain this many bits, which chance hardly ever does.
_BITS_FOR_A_SPLIT = 12
_FOLDS, _MOST_COLUMNS_NAMED = 3, 5
_DECLARE = (
    "If a scorecard or rule made these decisions, declare it with --old-score and --old-cutoff, or "
    "with --old-rule. If no policy may accept these cases, mark them with --knockout."
)


@dataclass(frozen=True, eq=False)
class Support:
    """Which cases are of a kind that is almost never accepted, among a sample of the log.

    Attributes
    ----------
    sample, rows
        The positions of the sample, and of those in it that no declared rule accounts for.
    terms
        Each column's terms, for ``rows``.
    limit
        The share of a policy's swap-ins that may lack comparable accepted cases.
    """

    log: DecisionLog
    sample: Ints
    rows: Ints
    terms: dict[str, Floats]
    limit: float

    @cached_property
    def unsupported(self) -> Bools:
        """Marks the refused ``rows`` that a tree sets apart, on single columns or their sum."""
        log, marks = self.log, np.zeros(len(self.log), dtype=bool)
        tried = (log.labelled & ~log.accepted).sum() >= MIN_TRIAL_CASES
        if self.terms and not tried and not self._accepted.all():
            marks[self.rows] = self._set_apart(np.column_stack([self._matrix, self._index()]))
        return marks

    def share_of(self, picks: Floats) -> float:
        """The share of some refused cases that have no comparable accepted ones."""
        mass = (picks * self.log.weights * ~self.log.accepted)[self.sample]
        return rounded(mass @ self.unsupported[self.sample] / mass.sum()) if mass.any() else 0.0

    def columns(self, picks: Floats) -> tuple[list[str], bool]:
        """The columns that set those cases apart, and whether they do so only together."""
        mass = (picks * self.log.weights * self.unsupported)[self.rows]
        alone = {name: self._set_apart(terms) for name, terms in self.terms.items()}
        shares = {name: rounded(mass @ marks / mass.sum()) for name, marks in alone.items()}
        names = sorted((n for n in shares if shares[n] >= 0.1), key=lambda name: -shares[name])
        for count in range(1, min(len(names), _MOST_COLUMNS_NAMED) + 1):
            if mass @ np.any([alone[name] for name in names[:count]], axis=0) >= 0.8 * mass.sum():
                return names[:count], False
        return self._strongest_together(), True

    def _strongest_together(self) -> list[str]:
        # A challenger built from the features would only stand in for them.
        features = {
            n: x for n, x in self.terms.items() if n in self.log.roles.modelled
        } or self.terms
        matrix = side_by_side(len(self.rows), *features.values())
        slopes = fit_slopes(matrix, self._accepted, self._weights, 2.0).mean[1:]
        ends = np.cumsum([terms.shape[1] for terms in features.values()])[:-1]
        parts = zip(features.items(), np.split(slopes, ends), strict=True)
        effects = {name: rounded((terms @ own).std()) for (name, terms), own in parts}
        strong = [name for name in effects if effects[name] >= 0.2 * max(effects.values())]
        return sorted(strong, key=lambda name: -effects[name])[:_MOST_COLUMNS_NAMED]

    @cached_property
    def _matrix(self) -> Floats:
        return side_by_side(len(self.rows), *self.terms.values())

    @cached_property
    def _accepted(self) -> Bools:
        return self.log.accepted[self.rows]

    @cached_property
    def _weights(self) -> Floats:
        weights = self.log.weights[self.rows]
        return weights / weights.mean()

    def _index(self) -> Floats:
        """Cross-fitted log-odds of acceptance, which a scorecard's cut-off splits cleanly."""
        fold, index = np.arange(len(self.rows)) % _FOLDS, np.empty(len(self.rows))
        for train in (fold != k for k in range(_FOLDS)):
            slopes = fit_slopes(self._matrix[train], self._accepted[train], self._weights[train], 2)
            index[~train] = self._matrix[~train] @ slopes.mean
        return index

    def _set_apart(self, matrix: Floats) -> Bools:
        tree = DecisionTreeClassifier(
            criterion="entropy",
            min_samples_leaf=_SMALLEST_KIND,
            min_impurity_decrease=_BITS_FOR_A_SPLIT / len(matrix),
            random_state=0,
        )
        matrix = matrix.round(6)
        leaf = tree.fit(matrix, self._accepted).apply(matrix)
        rates = group_means(leaf, self._accepted, self._weights)[leaf]
        return ~self._accepted & (rates < RARELY * self._accepted @ self._weights / len(leaf))


def find_support(log: DecisionLog, identified: bool = False) -> Support:
    """Look for kinds of case that are almost never accepted.

    Where deciders differ in leniency, the models learn how risk rises towards such cases.
    """
    sample = fixed_sample(log)
    rows = sample[log.passed[sample]]
    terms = plain_terms(log, log.known_before, rows)
    return Support(log, sample, rows, terms, _LOOSE_FAILING_SHARE if identified else _FAILING_SHARE)


def check_log_overlap(support: Support) -> Check:
    """Judge all the refused cases, before any policy is known."""
    everyone = np.ones(len(support.log))
    share = support.share_of(everyone)
    status: Status = "warn" if share >= _FAILING_SHARE else "pass"
    status = "fail" if share >= _LOOSE_FAILING_SHARE else status
    return _finding(support, everyone, status, "the refused cases", {})


def check_overlap(support: Support, policy: str, picks: Floats) -> Check:
    """Judge the refused cases that a policy would accept."""
    share, subject = support.share_of(picks), f"the refused cases that {policy!r} would accept"
    if share >= _WARNING_SHARE and picks @ support.unsupported >= _FEWEST_CASES:
        status: Status = "fail" if share >= support.limit else "warn"
        return _finding(support, picks, status, subject, {"policy": policy})
    own = _finding(support, picks, "pass", subject, {"policy": policy})
    whole = check_log_overlap(support)
    if whole.status != "fail":
        return own
    message = f"{own.message} At a looser cut-off it would be guessing. {whole.message}"
    return Check("overlap", "warn", message, whole.details | own.details)


def _finding(
    support: Support, picks: Floats, status: Status, subject: str, about: dict[str, Any]
) -> Check:
    log, share = support.log, support.share_of(picks)
    if not support.terms:
        message = "Refused and accepted cases cannot be compared: the log has no feature."
        return Check("overlap", "not-testable", message, about)
    details = about | {"share": share}
    message = f"Of {subject}, {share:.0%} have no comparable accepted cases."
    refused = picks * log.weights * ~log.accepted
    if log.roles.has_strategy and refused.any():
        beyond = rounded(refused @ ~log.passed / refused.sum())
        details["beyond_strategy"] = beyond
        message = (
            f"Of {subject}, {beyond:.0%} are declined by the old strategy, and the range allows "
            "for that."
        ) + f" A further {share:.0%} have no comparable accepted cases." * (share >= 0.005)
    if status == "pass":
        return Check("overlap", status, message, details)
    names, together = support.columns(picks)
    how = " together" * (together and len(names) > 1)
    remedy = _DECLARE
    if log.roles.has_strategy:
        remedy = "If a further rule declined them, include it in --old-rule."
    elif len(names) == 1 and (cutoff := cutoff_on(log, names[0], support.rows)):
        remedy = f"If that was a cut-off, add {as_flags(cutoff)}. "
        remedy += "Declare any other rule with --old-rule."
    message += f" They are set apart by {quoted(names)}{how}, so a model only guesses. {remedy}"
    return Check("overlap", status, message, details | {"columns": names})
