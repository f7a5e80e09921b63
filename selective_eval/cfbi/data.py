"""A log's cases, arranged as the likelihoods read them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import norm

from selective_eval.core import Floats, Ints
from selective_eval.log.clusters import signal_weights
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import design_of_rows
from selective_eval.log.design import Design
from selective_eval.log.known import KnownOutcomes
from selective_eval.parallel.tasks import fingerprint


@dataclass(frozen=True, eq=False)
class ModelData:
    """Distinct cases sorted by state and decider, each with the weight of all its duplicates.

    A censored case has two rows: its share of a known outcome, and the rest with none.

    Attributes
    ----------
    runs
        One row for each state that occurs: its first case, its end, and its two signs.
    refusal_information, failure_information
        Each row's rough Fisher information about its linear predictor, in probits. They guide
        the sampler's coordinates and never change the posterior.
    term_means, labelled_rate, tried_cases
        Each term's mean, the failure rate of the known outcomes, and how many refused cases have
        one. A subsample keeps its log's.
    pooled_strata
        The families of terms that are strata.
    several_deciders
        See :func:`has_several_deciders`.
    """

    design: Design
    decider: Ints
    deciders: tuple[str, ...]
    weights: Floats
    runs: Ints
    refusal_information: Floats
    failure_information: Floats
    term_means: Floats
    labelled_rate: float
    tried_cases: float
    pooled_strata: list[str]
    several_deciders: bool

    @classmethod
    def of(cls, log: DecisionLog, known: KnownOutcomes, *, splines: bool) -> "ModelData":
        """Arrange a log."""
        rows, failed, weights = _distinct_rows(log, known, likelihood_weights(log))
        refused = decision_signs(log)[rows]
        # On a large log the likelihoods wait for memory, and seven digits of a term are plenty.
        design = design_of_rows(log, rows, splines=splines, dtype=np.float32)
        strata = [t.name for t in log.encoding.categories if t.sources[0] in log.roles.strata]
        return cls(
            design=design,
            decider=log.decider[rows],
            deciders=log.deciders,
            weights=weights,
            runs=runs_of(refused, failed),
            refusal_information=_information(refused > 0, weights),
            failure_information=_information(failed > 0, weights * (failed != 0)),
            term_means=design.sums(weights) / weights.sum(),
            labelled_rate=float(np.average(failed > 0, weights=weights * (failed != 0))),
            tried_cases=float(weights[(refused > 0) & (failed != 0)].sum()),
            pooled_strata=[name for name in strata if name in design.families],
            several_deciders=has_several_deciders(log),
        )

    def take(self, rows: Ints, factors: Floats | float) -> "ModelData":
        """Keep some rows, each counting ``factors`` times as much as before."""
        weighted = ("weights", "refusal_information", "failure_information")
        return replace(
            self,
            design=self.design.take(rows),
            decider=self.decider[rows],
            runs=runs_of(*(signs[rows] for signs in self.states)),
            **{name: getattr(self, name)[rows] * factors for name in weighted},
        )

    @property
    def states(self) -> Ints:
        """Each row's two signs, of the decision and of the outcome."""
        return np.repeat(self.runs[:, 2:], self.runs[:, 1] - self.runs[:, 0], axis=0).T

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a fit sees."""
        parts = (getattr(self, part.name) for part in fields(self)[1:])
        return fingerprint(vars(self.design), *parts)

    @property
    def decider_information(self) -> Floats:
        """Each caseload's rough Fisher information about its decider's intercept."""
        return np.bincount(self.decider, self.refusal_information, len(self.deciders)).astype(float)

    @property
    def level_shares(self) -> Floats:
        """Each term's share of the cases if it is a category's level, and otherwise zero."""
        return self.term_means * (np.arange(len(self.term_means)) >= len(self.design.numbers))

    def places_among(self, families: list[str]) -> Ints:
        """Each term's place among some families, counted from 1, or 0 if it is in none."""
        places = {family: place for place, family in enumerate(families, 1)}
        return np.array([places.get(family, 0) for family in self.design.families], dtype=int)

    @property
    def families(self) -> list[str]:
        """The names of the sets of terms that share a prior scale."""
        return [name for name in dict.fromkeys(self.design.families) if name]


def has_several_deciders(log: DecisionLog) -> bool:
    """Whether each decider gets a leniency. With one case each, it is part of the hidden signal."""
    return len(log.deciders) > 1 and bool(np.bincount(log.decider).max() > 1)


def decision_signs(log: DecisionLog) -> Ints:
    """+1 for a refused case, and -1 for an accepted one."""
    return np.where(log.accepted, -1, 1)


def outcome_signs(known: KnownOutcomes) -> Ints:
    """+1 for a case with some weight on failure, -1 for one with some on success, or else 0."""
    return np.where(known.failed, 1, -1) * (known.share > 0)


def likelihood_weights(log: DecisionLog) -> Floats:
    """A case that a rule declines shows nothing of the deciders, so it has no weight."""
    return signal_weights(log) * log.passed


def runs_of(refused: Ints, failed: Ints) -> Ints:
    """For rows that are sorted by state: where each state begins and ends, and its signs."""
    starts = np.flatnonzero(np.diff(3 * refused + failed, prepend=99))
    return np.c_[starts, np.append(starts[1:], len(refused)), refused[starts], failed[starts]]


def _distinct_rows(
    log: DecisionLog, known: KnownOutcomes, weights: Floats
) -> tuple[Ints, Ints, Floats]:
    """Give each row's place in the log, its outcome's sign and its weight."""
    parts = weights * np.array([1 - known.share, known.share])
    has_outcome, rows = np.nonzero(parts)
    failed, values = has_outcome * outcome_signs(known)[rows], log.cases[list(log.encoding.columns)]
    content = pd.util.hash_pandas_object(values.assign(**{"": 0}), index=False).to_numpy()
    levels = [category.codes(values) for category in log.encoding.categories]
    by_case = content.view(np.int64), *levels[::-1], log.decider, decision_signs(log)
    keys = np.stack([*(key[rows] for key in by_case), failed])
    order = np.lexsort(keys)
    starts = np.flatnonzero(np.append(True, np.diff(keys[:, order]).any(axis=0)))
    totals = np.add.reduceat(parts[has_outcome, rows][order], starts)
    return rows[order[starts]], failed[order[starts]], totals


def _information(event: np.ndarray, weights: Floats) -> Floats:
    # Within a pure cut-off, nobody is refused.
    rate = max(np.average(event, weights=weights), 0.5 / len(event))
    # Cases are spread about the average rate, which costs about a fifth of the information.
    return 0.8 * weights * norm.pdf(ndtri(rate)) ** 2 / (rate * (1 - rate))
