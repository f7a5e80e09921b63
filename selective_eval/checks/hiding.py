"""How much could be hidden? Each recorded feature shows what its own absence would have cost."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, ndtri
from scipy.stats import norm

from selective_eval.core import Bools, Floats
from selective_eval.core.caching import once_per_argument
from selective_eval.core.records import rounded
from selective_eval.core.regression import fit_slopes
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import fixed_sample, refused_by_choice
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.periods import PERIOD
from selective_eval.log.plain_terms import case_columns, plain_terms, side_by_side
from selective_eval.outcomes.stages import Stages

# Deciders may know much that resembles no recorded feature, so the sweep never stops short of
# the first. Its top is this many times the correlation of the most telling feature.
_LOWEST_TOP, _HIGHEST_TOP, _TIMES_THE_STRONGEST = 0.5, 0.9, 1.5
_PRIOR_SD = 2.0


@once_per_argument
def multiples_if_hidden(stages: Stages) -> dict[str, float]:
    """The risk ratio that would appear had each feature not been recorded, largest first."""
    return _Features.of(stages).multiples(~stages.log.accepted)


def top_of_the_sweep(stages: Stages) -> float:
    """The largest hidden correlation to assume, where the log cannot estimate it."""
    log, features = stages.log, _Features.of(stages)
    strongest = max(features.multiples(refused_by_choice(log)).values(), default=1.0)
    rho = _TIMES_THE_STRONGEST * features.correlation_for(strongest)
    return round(float(np.clip(rho, _LOWEST_TOP, _HIGHEST_TOP)), 1)


@dataclass(frozen=True, eq=False)
class _Features:
    """A sample of the log: its terms, and the column from which each comes."""

    log: DecisionLog
    known: KnownOutcomes
    rows: np.ndarray
    matrix: Floats
    sources: np.ndarray
    weights: Floats

    @classmethod
    def of(cls, stages: Stages) -> "_Features":
        log, rows = stages.log, fixed_sample(stages.log)
        terms = plain_terms(log, case_columns(log), rows)
        sources = [None, *(name for name, block in terms.items() for _ in block.T)]
        matrix, weights = side_by_side(len(rows), *terms.values()), log.weights[rows]
        return cls(log, stages.known, rows, matrix, np.array(sources), weights / weights.mean())

    def multiples(self, refused: Bools) -> dict[str, float]:
        """One Newton step from the full fit gives each fit that lacks a feature."""
        rows = self.rows
        known, refused_mass = self.weights * self.known.share[rows], self.weights * refused[rows]
        if not refused_mass.any():
            return {}
        full = fit_slopes(self.matrix, self.known.failed[rows], known, _PRIOR_SD)

        def relative_risk(slopes: Floats) -> float:
            chances = expit(self.matrix @ slopes)
            return float(refused_mass @ chances / (known @ chances))

        found = {}
        for name in dict.fromkeys(source for source in self.sources[1:] if source != PERIOD):
            own = self.sources == name
            pull = np.linalg.solve(full.covariance[np.ix_(own, own)], full.mean[own])
            without = full.mean - full.covariance[:, own] @ pull
            found[name] = round(relative_risk(full.mean) / relative_risk(without), 6)
        return dict(sorted(found.items(), key=lambda item: -item[1]))

    def correlation_for(self, multiple: float) -> float:
        """Roughly the correlation at which the probit model gives this risk ratio."""
        log, rows = self.log, self.rows
        refused = self.weights * refused_by_choice(log)[rows]
        if not refused.any():
            return 0.0
        refusal = self._probit(~log.accepted, log.passed)
        failure = self._probit(self.known.failed, self.known.share)
        # How far apart a standard normal signal's means are, on the two sides of the decision.
        gap = norm.pdf(refusal) / (ndtr(refusal) * ndtr(-refusal))
        rhos = np.linspace(0, _HIGHEST_TOP, 19)
        # Within one side, about 2 / pi of the signal's variance is gone.
        shifts = rhos / np.sqrt(1 - 2 / np.pi * rhos**2)
        ratios = ndtr(failure + np.outer(shifts, gap)) @ refused / (ndtr(failure) @ refused)
        return rounded(np.interp(multiple, ratios, rhos))

    def _probit(self, target: Bools, train: Bools | Floats) -> Floats:
        weights = self.weights * train[self.rows]
        slopes = fit_slopes(self.matrix, target[self.rows], weights, _PRIOR_SD)
        return ndtri(expit(self.matrix @ slopes.mean).clip(1e-6, 1 - 1e-6))
