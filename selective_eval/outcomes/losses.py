"""``losses``: how much of its exposure a failure loses, learnt from those whose loss is known.

    lost share = mean_share + risk × the log-odds of failing, standardised
                 + size × the exposure's normal score + age × the age at failure + residual

A failure of unknown loss borrows the age and the residual of a known one. No shape is assumed, as
real shares pile up near none and near all. Its loss is then multiplied by exp(drift), since no
known loss can show whether later or refused cases lose as much.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from selective_eval.cfbi.model import draw_count
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Floats, Ints
from selective_eval.core.arrays import at_effective_size
from selective_eval.core.regression import Slopes
from selective_eval.log.decision_log import DecisionLog, numbers_in
from selective_eval.log.derived import exposures, shuffled_positions
from selective_eval.log.histories import Histories
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.plain_terms import normal_scores, standardised
from selective_eval.outcomes.stage import Stage, Variables, log_odds_of, normal_priors
from selective_eval.policy.logistic import failure_chances

_PRIORS = {
    "mean_share": "Normal(mu=0.5, sigma=1)",
    "risk": "Normal(mu=0, sigma=0.1)",
    "size": "Normal(mu=0, sigma=0.1)",
    "age": "Normal(mu=0, sigma=1)",
}
_TERMS = dict.fromkeys(_PRIORS, np.zeros(0))
_PRIORS |= {"drift": "Normal(mu=0, sigma=0.15)"}


@dataclass(frozen=True, eq=False)
class Losses(Stage):
    """A normal posterior for the regression, and the donors: failures of known loss, by age.

    Attributes
    ----------
    terms
        For every case, measured from the donors' means.
    donors, residuals, weights
        Each donor's position in the log, its residual, and the money that it stands for.
    """

    name = "losses"
    defaults = Priors.parse(_PRIORS, keep_families=True)
    terms: Floats
    donors: Ints
    residuals: Floats
    weights: Floats
    mean: Floats
    covariance: Floats

    @classmethod
    def fit(cls, log: DecisionLog, known: KnownOutcomes, stated: Mapping[str, str]) -> "Losses":
        """Weight each donor by its exposure, over its chance of being followed up for so long."""
        exposure, loss = exposures(log), numbers_in(log, log.roles.loss_amount)
        age, followed = np.nan_to_num(log.age), np.ones(len(log))
        if log.roles.horizon:
            followed[~np.isnan(log.age)] = Histories.of(log, log.weights).chance_of_follow_up()
        donors = np.flatnonzero(~np.isnan(loss) & (exposure > 0))
        donors = donors[np.lexsort((shuffled_positions(log)[donors], age[donors]))]
        shares = loss[donors] / exposure[donors]
        weights = (log.weights * exposure)[donors] / followed[donors]
        risk = standardised(log_odds_of(failure_chances(log, known)).round(8))
        terms = np.column_stack([risk, normal_scores(exposure), age])
        terms = np.c_[np.ones(len(log)), terms - np.average(terms[donors], axis=0, weights=weights)]
        priors = cls.defaults.overridden(stated)
        found = _regression(terms[donors], shares, at_effective_size(weights), priors)
        residuals = shares - terms[donors] @ found.mean
        residuals -= np.average(residuals, weights=weights)
        return cls(log, priors, terms, donors, residuals, weights, found.mean, found.covariance)

    def draw(self, like: xr.Dataset, rng: np.random.Generator) -> Variables:
        """Draw the coefficients."""
        count, prior = draw_count(like), self.priors["drift"]
        slopes = Slopes(self.mean, self.covariance).draw(count, rng)
        values = np.c_[slopes, rng.normal(prior["mu"], prior["sigma"], count)]
        return self.named(dict.fromkeys(_PRIORS, np.zeros(0)), values, like)

    def lost(self, outcomes: Floats, coefficients: Floats, rng: np.random.Generator) -> Floats:
        """The amount that each case loses, with the shape of ``outcomes``: (cases, draws)."""
        log, cumulative = self.log, np.append(0.0, np.cumsum(self.weights))
        exposure, known = exposures(log), numbers_in(log, log.roles.loss_amount)
        losses, unknown = outcomes * np.nan_to_num(known)[:, None], np.flatnonzero(np.isnan(known))
        for draw, (fails, (*slopes, drift)) in enumerate(
            zip(outcomes[unknown].T == 1, coefficients, strict=True)
        ):
            rows = unknown[fails]
            wanted = rng.uniform(cumulative[self._earliest[rows]], cumulative[-1])
            donor = np.searchsorted(cumulative, wanted, "right").clip(max=len(self.weights)) - 1
            terms = np.c_[self.terms[rows, :-1], self.terms[self.donors[donor], -1]]
            shares = np.exp(drift) * (terms @ slopes + self.residuals[donor])
            losses[rows, draw] = exposure[rows] * shares
        return losses

    @cached_property
    def _earliest(self) -> Ints:
        """An open case borrows only from failures that came later than it has already run."""
        ages = self.terms[:, -1]
        later = np.searchsorted(ages[self.donors], ages, "right").clip(max=len(self.donors) - 1)
        return later * self.log.censored


def _regression(terms: Floats, shares: Floats, weights: Floats, priors: Priors) -> Slopes:
    means, sds = normal_priors(_TERMS, priors)
    variance = max(float(np.cov(shares, aweights=weights, ddof=0)), 1e-12)
    precision = terms.T * weights @ terms / variance + np.diag(sds**-2)
    covariance = np.linalg.inv(precision).astype(float)
    return Slopes(
        covariance @ (terms.T @ (weights * shares) / variance + means / sds**2), covariance
    )
