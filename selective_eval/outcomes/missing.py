"""``missing``: accepted cases that have neither an outcome nor an age may be unlike the rest.

    log-odds of failing = the other stages' + [pending] × (pending + known_first × their share)
                          + [never began] × not_taken_up

The other stages learn from the cases with an outcome, so for a refused case each bracket is that
kind's share of the accepted. No outcome can inform the coefficients, so priors make the range.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from selective_eval.cfbi.model import draw_count
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Bools
from selective_eval.log.decision_log import DecisionLog, Status
from selective_eval.log.derived import pending_untimed, unfollowed
from selective_eval.outcomes.stage import Addition, Stage, Terms, Variables, matrix, normal_priors

_PRIORS = {
    "pending": "Normal(mu=0, sigma=0.6)",
    # Failures are known first. The younger the book, the more that inflates the known bad rate.
    "known_first": "Normal(mu=-2, sigma=1.2)",
    "not_taken_up": "Normal(mu=0, sigma=0.4)",
}


@dataclass(frozen=True, eq=False)
class Missing(Stage):
    """It has its priors, and nothing to fit."""

    name = "missing"
    defaults = Priors.parse(_PRIORS, keep_families=True)

    @classmethod
    def fit(cls, log: DecisionLog, stated: Mapping[str, str]) -> "Missing | None":
        """None where the log has no such case."""
        absent = [name for name, rows in _kinds(log).items() if not rows.any()]
        priors = cls.defaults.overridden(stated).without(*absent)
        return cls(log, priors) if priors else None

    def draw(self, like: xr.Dataset, rng: np.random.Generator) -> Variables:
        """Draw the coefficients."""
        terms = dict.fromkeys(self.priors, np.zeros(0))
        values = rng.normal(*normal_priors(terms, self.priors), (draw_count(like), len(terms)))
        return self.named(terms, values, like)

    def addition(self, cases: DecisionLog, draws: xr.Dataset) -> Addition:
        """For each case with no outcome."""
        terms = self.terms(cases)
        columns, values = matrix(terms).T, self.coefficients(draws, terms)
        return slice(None), lambda block: values[block] @ columns

    def terms(self, cases: DecisionLog) -> Terms:
        """What each coefficient multiplies."""
        log, own, of_log = self.log, _kinds(cases), _kinds(self.log)
        any_kind, terms = (cases.status >= Status.JUDGED) | unfollowed(cases), {}
        for name in self.priors:
            share = np.average(of_log[name], weights=log.weights * log.accepted)
            terms[name] = own[name] + share * any_kind
            if name == "known_first":  # With a wanted event, successes are known first.
                terms[name] *= -share if log.roles.wanted else share
        return terms


def _kinds(cases: DecisionLog) -> dict[str, Bools]:
    pending, never_began = pending_untimed(cases), cases.status == Status.NEVER_BEGAN
    return {"pending": pending, "known_first": pending, "not_taken_up": never_began}
