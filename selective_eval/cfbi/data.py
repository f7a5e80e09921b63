"""A log's cases, arranged as the likelihoods read them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import norm

from selective_eval.core import Floats, Ints
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import design_of_rows, within_strategy
from selective_eval.log.design import Design
from selective_eval.log.maturing import as_counted
from selective_eval.parallel.tasks import fingerprint


@dataclass(frozen=True, eq=False)
class ModelData:
    """Distinct cases sorted by state and decider, each with the weight of all its twins.

    Attributes
    ----------
    runs
        One row for each state that occurs: its first case, its end, and its two signs.
    refusal_information, failure_information
        Roughly what each row tells about its linear predictor, on the probit scale. They guide
        the sampler's coordinates and never change the posterior.
    term_means, labelled_rate, tried_cases
        Each term's mean, the failure rate of the known outcomes, and how many refused cases have
        one. A subsample keeps its log's.
    pooled_strata
        The families of terms that are strata.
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

    @classmethod
    def of(cls, log: DecisionLog, *, splines: bool, merge_twins: bool = True) -> "ModelData":
        """Arrange a log. Without ``merge_twins``, every case stays, in the log's order."""
        refused, failed = case_states(log)
        weights, rows = likelihood_weights(log), np.arange(len(log))
        if merge_twins:
            rows, weights = _distinct_rows(log, (refused, failed), weights)
            rows, weights = rows[weights > 0], weights[weights > 0]
        refused, failed = refused[rows], failed[rows]
        # On a large log the likelihoods wait for memory, and seven digits of a term are plenty.
        design = design_of_rows(log, rows, splines=splines, dtype=np.float32)
        strata = [t.name for t in log.encoding.categories if t.sources[0] in log.roles.strata]
        return cls(
            design=design,
            decider=log.decider[rows],
            deciders=log.deciders,
            weights=weights,
            runs=_runs(refused, failed),
            refusal_information=_information(refused > 0, weights),
            failure_information=_information(failed > 0, weights * (failed != 0)),
            term_means=design.sums(weights) / weights.sum(),
            labelled_rate=float(np.average(failed > 0, weights=weights * (failed != 0))),
            tried_cases=float(weights[(refused > 0) & (failed != 0)].sum()),
            pooled_strata=[name for name in strata if name in design.families],
        )

    def take(self, rows: Ints, factors: Floats | float) -> "ModelData":
        """Keep some rows, each counting ``factors`` times as much as before."""
        weighted = ("weights", "refusal_information", "failure_information")
        return replace(
            self,
            design=self.design.take(rows),
            decider=self.decider[rows],
            runs=_runs(*(signs[rows] for signs in self.states)),
            **{name: getattr(self, name)[rows] * factors for name in weighted},
        )

    @property
    def states(self) -> Ints:
        """Each row's two signs, as :func:`case_states` gives them."""
        return np.repeat(self.runs[:, 2:], self.runs[:, 1] - self.runs[:, 0], axis=0).T

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a fit sees."""
        parts = (getattr(self, part.name) for part in fields(self)[1:])
        return fingerprint(vars(self.design), *parts)

    @property
    def decider_information(self) -> Floats:
        """Roughly what each caseload tells about its decider's intercept."""
        return np.bincount(self.decider, self.refusal_information, len(self.deciders)).astype(float)

    @property
    def level_shares(self) -> Floats:
        """Each term's share of the cases if it is a category's level, and otherwise zero."""
        return self.term_means * (np.arange(len(self.term_means)) >= len(self.design.numbers))

    @property
    def families(self) -> list[str]:
        """The names of the sets of terms that share a prior scale."""
        return [name for name in dict.fromkeys(self.design.families) if name]


def case_states(log: DecisionLog) -> tuple[Ints, Ints]:
    """Give each case its two signs: refused or accepted, and failed, fine or unknown."""
    counted = as_counted(log)
    return np.where(log.accepted, -1, 1), np.where(counted.failed, 1, -1) * counted.labelled


def likelihood_weights(log: DecisionLog) -> Floats:
    """A case that the old strategy declines shows nothing of the deciders, so it has no weight."""
    return evidence_weights(log) * within_strategy(log)


def _runs(refused: Ints, failed: Ints) -> Ints:
    starts = np.flatnonzero(np.diff(3 * refused + failed, prepend=99))
    return np.c_[starts, np.append(starts[1:], len(refused)), refused[starts], failed[starts]]


def _distinct_rows(
    log: DecisionLog, states: tuple[Ints, Ints], weights: Floats
) -> tuple[Ints, Floats]:
    values = log.cases[list(log.encoding.columns)]
    content = pd.util.hash_pandas_object(values.assign(**{"": 0}), index=False).to_numpy()
    levels = [category.codes(values) for category in log.encoding.categories]
    keys = np.stack([content.view(np.int64), *levels[::-1], log.decider, *states])
    order = np.lexsort(keys)
    starts = np.flatnonzero(np.append(True, np.diff(keys[:, order]).any(axis=0)))
    return order[starts], np.add.reduceat(weights[order], starts)


def _information(event: np.ndarray, weights: Floats) -> Floats:
    # Within a pure cut-off, nobody is refused.
    rate = max(np.average(event, weights=weights), 0.5 / len(event))
    # Cases are spread about the average rate, which costs about a fifth of the information.
    return 0.8 * weights * norm.pdf(ndtri(rate)) ** 2 / (rate * (1 - rate))
