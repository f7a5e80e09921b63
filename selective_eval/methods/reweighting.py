"""One end of the robust range: the worst case, reweighted towards lenient deciders' cases.

Within a cell, any weights that ignore a case's own outcome and average 1 leave the true failure
rate unchanged but for chance. Weights that favour lenient deciders leave fewer cases unknown.

Those weights, by cell and grade of leniency, are the ``tilt``. The ``slack`` is how far the bound
is expected to lie from the truth: the share of cases that are unlabelled and have the event.
"""

from dataclasses import dataclass

import numpy as np

from selective_eval.core import Floats, Ints, group_means, ratio
from selective_eval.core.arrays import cases_per_row
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.peers import GRADES, Peers, shrunk_rates

# Penalties on variance to try, in units of 1 / sqrt(cases), near which the best one lies.
_PENALTIES = np.geomspace(0.1, 30, 12)


@dataclass(frozen=True)
class End:
    """The reweighted share of a policy's acceptances that count against it, or for it."""

    share: float
    effective_cases: float

    def lower_limit(self, standard_errors: float) -> float:
        """Wilson's lower confidence limit, which keeps its coverage when events are few."""
        share, z2_over_n = self.share, standard_errors**2 / self.effective_cases
        margin = np.sqrt(z2_over_n * max(share * (1 - share), 0.0) + z2_over_n**2 / 4)
        return float((share + z2_over_n / 2 - margin) / (1 + z2_over_n))


class Picks:
    """The cases that a policy accepts at one rate, tabulated by cell and grade of leniency."""

    def __init__(self, log: DecisionLog, peers: Peers, shares: Floats) -> None:
        counts = cases_per_row(log.weights)
        self._peers, self._rows = peers, np.flatnonzero(shares)
        rows = self._rows
        self._shares, self._counts = shares[rows], counts[rows]
        self._mass = self._counts * self._shares
        self._rate = self._mass.sum() / counts.sum()
        self._sampled_elsewhere = counts @ (counts - 1) - self._counts @ (self._counts - 1)
        self._cell, self._decider = peers.cell[rows], log.decider[rows]
        self._place: Ints = self._cell * GRADES + peers.grade[rows]
        self._table = self._tabulated(self._mass)
        self._squared_mass = self._tabulated(self._mass**2)
        own = (
            self._mass
            * self._counts
            * counts.sum()
            / (counts @ counts)
            * peers.grade_per_residual[rows]
        )
        pairs = self._tabulated(own * (np.bincount(self._decider, own)[self._decider] - own))
        # What _shared_grade_variance is expected to find, per squared slope of the tilt.
        self._pair_variance = pairs * (peers.unlabelled * (1 - peers.unlabelled) / 2) ** 2

    def end(self, event: Floats, unknown_chance: Floats, standard_errors: float) -> End:
        """Estimate the share of the picks known to have ``event``, had the lenient seen them all.

        ``unknown_chance`` guesses, for each cell, how often an unlabelled case hides the event.
        """
        tilt = self._best_tilt(unknown_chance, standard_errors)
        hits, table = event[self._rows], self._table
        cell_mass = table.sum(axis=1)
        means = ratio((tilt * self._tabulated(self._mass * hits)).sum(axis=1), cell_mass)
        cases = ratio(cell_mass**2, (tilt**2 * self._squared_mass).sum(axis=1))
        shrunk = shrunk_rates(means, cases, self._peers.band)
        residuals = hits - shrunk[self._cell]
        departures = (tilt - 1) ** 2 * self._tabulated(self._mass * self._shares)
        variance = departures.sum(axis=1) @ (shrunk * (1 - shrunk))
        variance += self._shared_grade_variance(tilt, residuals)
        variance += self._sampling_variance(tilt, residuals, shrunk, cases.sum())
        total = cell_mass.sum()
        typical = shrunk @ cell_mass / total
        effective = ratio(typical * (1 - typical) * total**2, np.asarray(variance), np.inf)
        events = means @ cell_mass - max(self._calibration_bias(tilt, residuals), 0.0)
        return End(max(float(events / total), 0.0), float(effective))

    def _tabulated(self, values: Floats) -> Floats:
        size = self._peers.unlabelled.size
        return np.bincount(self._place, values, size).reshape(-1, GRADES).astype(float)

    def _best_tilt(self, unknown_chance: Floats, standard_errors: float) -> Floats:
        """Choose the weights with the least expected slack plus margin of error.

        The realised bound plays no part, so trying many weights costs no coverage. At a given
        penalty on variance the best weights are a ramp in the slack, found by water-filling.
        """
        peers, table = self._peers, self._table
        slack = peers.unlabelled * unknown_chance[:, None]
        spread = (peers.guessed_bad_rate * (1 - peers.guessed_bad_rate))[:, None]
        mass = np.cumsum(table[:, ::-1], axis=1)
        slack_so_far = np.cumsum((table * slack)[:, ::-1], axis=1)
        movable = (peers.has_peers & (mass[:, -1] > 0))[:, None]
        unit = np.sqrt(self._squared_mass.sum()) / table.sum()
        best = np.ones_like(table)
        least_cost = (table * slack).sum()
        for penalty in _PENALTIES * unit * standard_errors:
            ramp = 4 * penalty * spread
            level = ratio(ramp * mass[:, -1:] + slack_so_far, mass, 1e9).min(axis=1, keepdims=True)
            tilt = np.where(movable, np.maximum(level - slack, 0) / ramp, 1.0)
            variance = self._squared_mass * (tilt - 1) ** 2 * spread
            variance += self._pair_variance * np.gradient(tilt, axis=1) ** 2
            cost = (table * tilt * slack).sum() + standard_errors * np.sqrt(variance.sum())
            if cost < least_cost * (1 - 1e-9):
                best, least_cost = tilt, cost
        return best

    def _calibration_bias(self, tilt: Floats, residuals: Floats) -> float:
        """Sampling weights may depend on the outcome, and in a small cell a row's moves its tilt.

        This is how far the total would fall if each row's tilt were set as if it had its cell's
        mean sampling weight.
        """
        cell, own = self._cell, tilt.ravel()[self._place]
        extra = self._mass - self._shares * group_means(cell, self._counts, self._shares)[cell]
        active = (self._table * (tilt > 0)).sum(axis=1)[cell]
        change = ratio(extra * (own - 1) * (own > 0), active - extra)
        return -float(self._mass * residuals @ change)

    def _shared_grade_variance(self, tilt: Floats, residuals: Floats) -> float:
        """Two cases of a decider each move the other's weight, which matters in small caseloads."""
        peers, rows = self._peers, self._rows
        slope = np.gradient(tilt, axis=1).ravel()[self._place] * peers.grade_per_residual[rows]
        moves = self._mass * residuals * slope * peers.residual[rows]
        return max(float((np.bincount(self._decider, moves) ** 2).sum() - moves @ moves), 0.0)

    def _sampling_variance(
        self, tilt: Floats, residuals: Floats, means: Floats, cases: float
    ) -> float:
        """Sampling weights add error within cells, and also move the policy's cut-off."""
        repeats = self._counts * (self._counts - 1)
        if not (repeats.any() or self._sampled_elsewhere):
            return 0.0
        cell_mass, band = self._table.sum(axis=1), self._peers.band
        at_cut_off = group_means(band, means, cell_mass)[band[self._cell].max()]
        shift = self._rate * (means @ cell_mass / cell_mass.sum() - at_cut_off)
        weights = self._shares * tilt.ravel()[self._place]
        influence = weights * residuals + self._shares * (means[self._cell] - at_cut_off) - shift
        # Half a pseudo-event keeps the variance above zero when the sample happens to hold none.
        floor = 0.5 * weights**2 / cases
        return float(repeats @ (influence**2 + floor) + self._sampled_elsewhere * shift**2)
