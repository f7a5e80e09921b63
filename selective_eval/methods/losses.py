"""How much of its exposure a failure loses, learnt from the failures whose loss is known.

A failure of unknown loss borrows the lost share of a known one, moved along a regression on risk
and size. No shape is assumed, as real shares pile up near none and near all.
"""

from dataclasses import dataclass

import numpy as np

from selective_eval.core import Floats, Ints, once_per_argument
from selective_eval.core.arrays import at_effective_size
from selective_eval.core.regression import Slopes
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import shuffled_positions
from selective_eval.log.maturing import as_counted, has_an_age, histories, open_cases
from selective_eval.log.plain_terms import normal_scores, standardised
from selective_eval.methods.baselines import failure_chances
from selective_eval.methods.imputer import log_odds_of

_SLOPE_SD = 0.1


@dataclass(frozen=True, eq=False)
class LostShares:
    """The donors, from the earliest failure to the latest, and how each case may borrow.

    Attributes
    ----------
    donors, shares, weights
        Each donor's position in the log, its lost share, and the money that it stands for.
    earliest
        For each case, the first donor that failed later than it has already run. A loan that
        fails late has repaid more.
    """

    terms: Floats
    slopes: Slopes
    donors: Ints
    shares: Floats
    weights: Floats
    earliest: Ints

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """One share for each of ``rows``, under one Bayesian bootstrap of the donors."""
        running = np.append(
            0.0, np.cumsum(self.weights * rng.standard_exponential(len(self.weights)))
        )
        wanted = rng.uniform(running[self.earliest[rows]], running[-1])
        donor = np.searchsorted(running, wanted, "right").clip(max=len(self.weights)) - 1
        gaps = self.terms[rows] - self.terms[self.donors[donor]]
        return self.shares[donor] + gaps @ self.slopes.draw(rng)


def exposures(log: DecisionLog) -> Floats:
    """Each case's amount at stake."""
    return log.cases[log.roles.exposure].to_numpy(float)


def draw_losses(log: DecisionLog, outcomes: Floats, rng: np.random.Generator) -> Floats:
    """The amount that each case loses, with the shape of ``outcomes``: (cases, draws)."""
    exposure = exposures(log)
    if log.roles.loss_amount is None:
        return outcomes * exposure[:, None]
    known = log.cases[log.roles.loss_amount].to_numpy(float)
    losses, unknown = outcomes * np.nan_to_num(known)[:, None], np.flatnonzero(np.isnan(known))
    for draw, fails in enumerate(outcomes[unknown].T == 1):
        rows = unknown[fails]
        losses[rows, draw] = exposure[rows] * lost_shares(log).draw(rows, rng)
    return losses


@once_per_argument
def lost_shares(log: DecisionLog) -> LostShares:
    """Late failures are seen less often in a young book, so each stands for more."""
    exposure, loss = exposures(log), log.cases[log.roles.loss_amount].to_numpy(float)
    age, followed = np.zeros(len(log)), np.ones(len(log))
    if (timed := has_an_age(log)).any():
        cases = histories(log, log.weights)
        age[timed], followed[timed] = cases.age, cases.chance_of_follow_up()
    donors = np.flatnonzero(~np.isnan(loss) & (exposure > 0))
    donors = donors[np.lexsort((shuffled_positions(log)[donors], age[donors]))]
    shares = loss[donors] / exposure[donors]
    weights = (log.weights * exposure)[donors] / followed[donors]
    risk = log_odds_of(failure_chances(as_counted(log)))
    terms = np.column_stack([standardised(risk.round(8)), normal_scores(exposure)])
    earliest = np.searchsorted(age[donors], age, "right").clip(max=len(donors) - 1)
    slopes = _regression(terms[donors], shares, at_effective_size(weights))
    return LostShares(terms, slopes, donors, shares, weights, earliest * open_cases(log))


def _regression(terms: Floats, shares: Floats, weights: Floats) -> Slopes:
    terms, shares = (x - np.average(x, axis=0, weights=weights) for x in (terms, shares))
    variance = max(np.average(shares**2, weights=weights), 1e-12)
    prior = np.eye(terms.shape[1]) / _SLOPE_SD**2
    covariance = np.linalg.inv(terms.T * weights @ terms / variance + prior).astype(float)
    return Slopes(covariance @ (terms.T @ (weights * shares)) / variance, covariance)
