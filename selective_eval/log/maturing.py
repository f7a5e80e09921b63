"""What the open cases, which are younger than the horizon, count for.

Let p be a case's chance of failing by the horizon, and q that chance given that it is still open.
If q < p, it is as much evidence as 1 - q / p of a success. Counting that share of the open cases
as successes leaves the other outcomes missing at random, which every model can deal with.
``docs/loan-books.md`` gives the reasoning and the measurements.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from selective_eval.core import Bools, Floats, Ints, once_per_argument
from selective_eval.core.arrays import share_above
from selective_eval.core.regression import fit_slopes
from selective_eval.log.caseloads import caseloads
from selective_eval.log.clusters import evidence_weights
from selective_eval.log.decision_log import DecisionLog, assemble_log, user_table
from selective_eval.log.derived import shuffled_positions, within_strategy
from selective_eval.log.follow_up import AGE
from selective_eval.log.hazards import Hazards, Histories
from selective_eval.log.plain_terms import plain_terms, side_by_side

_BANDS, _ROUNDS, _DRAWS_FOR_AN_ERROR = 6, 3, 100
_LEVEL_SD, _SLOPE_SD = 3.0, 0.5


@dataclass(frozen=True, eq=False)
class Maturing:
    """A quick model of the outcomes and their timing. Its arrays are of the open cases.

    Attributes
    ----------
    log_odds
        Of failing by the horizon, as seen from the start.
    information
        How much all the cases show of the level of those log-odds.
    """

    hazards: Hazards
    log_odds: Floats
    weights: Floats
    information: float

    @cached_property
    def chances(self) -> Floats:
        """Of failing by the horizon, given that the case is still open."""
        return expit(self.log_odds + self.hazards.log_odds_ratios())

    def worth(self) -> tuple[Floats, Bools]:
        """The share of a known outcome that each case is worth, and whether that is a failure.

        It is one where so many successes close early that to be open is a bad sign.
        """
        before, after = expit(self.log_odds), self.chances
        return np.maximum(1 - after / before, (after - before) / (1 - before)), after > before

    def draw(self, rng: np.random.Generator) -> tuple[float, Floats]:
        """Draw the timing. Give what it adds to every case's log-odds, and to each open case's.

        If more failures are yet to come, the known ones imply a higher level for all cases.
        """
        shifts = self.hazards.log_odds_ratios(rng)
        surplus = self.weights @ (expit(self.log_odds + shifts) - self.chances)
        return float(surplus / self.information), shifts

    @cached_property
    def relative_error(self) -> float:
        """What the timing alone adds to the error of the open cases' expected failures."""
        rng = np.random.default_rng(0)
        draws = (self.draw(rng) for _ in range(_DRAWS_FOR_AN_ERROR))
        totals = [self.weights @ expit(self.log_odds + lift + own) for lift, own in draws]
        return float(np.std(totals) / np.mean(totals))


def open_cases(log: DecisionLog) -> Bools:
    """The cases that are younger than the horizon, and have neither failed nor closed."""
    return has_an_age(log) & ~log.labelled


def has_an_age(log: DecisionLog) -> Bools:
    """The cases that were followed for a known time."""
    return log.cases[AGE].notna().to_numpy() if AGE in log.cases else np.zeros(len(log), bool)


def histories(log: DecisionLog, weights: Floats) -> Histories:
    """The cases that have an age."""
    whole = Histories(log.cases[AGE].to_numpy(), log.failed, ~log.labelled, weights)
    return whole.take(has_an_age(log))


@once_per_argument
def maturing(log: DecisionLog) -> Maturing:
    """Fit the timing within bands of risk, and the risk given the timing, in turn."""
    cases, terms = histories(log, evidence_weights(log)), _terms(log)
    scales = np.append(_LEVEL_SD, np.full(terms.shape[1] - 1, _SLOPE_SD))
    share, failed, weights = ~cases.is_open * 1.0, cases.failed.copy(), cases.weights
    log_odds = np.full(len(terms), logit(cases.failed_by(np.ones(1)).clip(0.001, 0.999)[0]))
    for _ in range(_ROUNDS):
        hazards = Hazards.fit(cases, _bands(log_odds, weights), log_odds)
        found = Maturing(hazards, log_odds[cases.is_open], weights[cases.is_open], np.nan)
        share[cases.is_open], failed[cases.is_open] = found.worth()
        slopes = fit_slopes(terms, failed, weights * share, scales).mean
        # Rounding keeps the order of the rows out of the bands, and out of which cases count.
        log_odds = (terms @ slopes).clip(-15, 15).round(6)
    information = (weights * share) @ (expit(log_odds) * expit(-log_odds))
    return replace(found, log_odds=log_odds[cases.is_open], information=float(information))


def as_counted(log: DecisionLog) -> DecisionLog:
    """The log to learn from, in which some open cases stand as known outcomes for the rest."""
    return _as_counted(log) if open_cases(log).any() else log


def expected_outcomes(log: DecisionLog) -> tuple[Floats, Bools]:
    """The known failures with each open case's chance of one, and which outcomes are neither."""
    failures, is_open = log.failed.astype(float), open_cases(log)
    if is_open.any():
        failures[is_open] = maturing(log).chances
    return failures, ~log.labelled & ~is_open


def error_of_expected(log: DecisionLog, shares: Floats) -> float:
    """The standard error of the open cases' failures among ``shares``, over all cases.

    It adds their own luck, the timing, and the level of risk on each side of a signed sum.
    """
    is_open = open_cases(log)
    if not is_open.any():
        return 0.0
    found, mass = maturing(log), (shares * log.weights / log.weights.sum())[is_open]
    variance = mass**2 @ (found.chances * (1 - found.chances))
    variance += (found.relative_error * mass @ found.chances) ** 2
    for side in (shares > 0, shares < 0):
        failures = (abs(shares) * side) @ log.failed
        variance += ((mass * side[is_open]) @ found.chances) ** 2 / (failures + 1)
    return float(np.sqrt(variance))


@once_per_argument
def _as_counted(log: DecisionLog) -> DecisionLog:
    """Pick at even steps along the risk, which adds almost no noise to any total."""
    found, rows = maturing(log), np.flatnonzero(open_cases(log))
    share, failed = found.worth()
    order = np.lexsort((shuffled_positions(log)[rows], found.log_odds, failed))
    chosen = order[np.diff(np.cumsum(share[order].round(6)).round(), prepend=0) > 0]
    outcomes = log.cases[log.roles.outcome].to_numpy(copy=True)
    outcomes[rows[chosen]] = failed[chosen]
    cases = log.cases.drop(columns=AGE).assign(**{log.roles.outcome: outcomes})
    return assemble_log(log.roles, cases, log.ledger, log.encoding, user_table(log))


def _terms(log: DecisionLog) -> Floats:
    """The models' columns, and the ways in which a case's acceptance can speak of its risk."""
    rows = np.flatnonzero(has_an_age(log))
    # Times four, a gap in acceptance rates is about one in log-odds.
    leniency = 4 * caseloads(log).decider_effects[log.decider]
    picked = np.column_stack([leniency, ~log.accepted, ~within_strategy(log)])[rows]
    return side_by_side(len(rows), *plain_terms(log, log.encoding.columns, rows).values(), picked)


def _bands(log_odds: Floats, weights: Floats) -> Ints:
    """Bands of risk that hold about equally many failures."""
    above, tied = share_above(log_odds, weights * expit(log_odds), np.zeros(len(weights), np.int64))
    return np.unique(np.floor(_BANDS * (above + tied / 2)), return_inverse=True)[1]
