"""What a strategy changes, as sums over the cases whose decision it reverses.

Referring a case changes nothing. So every figure that the search needs is a sum of one row for each
case that is accepted and is refused today (a swap-in), or the other way round (a swap-out).
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from selective_eval.core import Bools, Floats, Ints, ratio
from selective_eval.strategies.folds import CAUTIOUS_Z
from selective_eval.strategies.objective import Objective
from selective_eval.strategies.settings import Aims

# A strategy "at today's volume" may fall short by the lesser of these shares, of today's volume
# and of its own swap-outs. The failures that it avoids by falling short do not count as a gain.
_SLACK_OF_VOLUME, _SLACK_OF_SWAP_OUTS = 0.01, 0.25
_FEWEST_CHANGED, _LEAST_VOLUME = 20, 0.01


@dataclass(frozen=True, eq=False)
class Cases:
    """What the search knows of each case. The chances are as in :class:`Chances`.

    Attributes
    ----------
    design_effect
        The variance inflation from the cases of its cluster that had the same decision.
    if_good, if_bad
        What accepting it adds to the objective, by its outcome.
    groups
        A 0/1 column for each group.
    excess_unsupported
        For a refused case, 1 if no accepted case resembles it and otherwise 0, less the share of
        such cases that is allowed. So swap-ins with too many of them sum to more than zero.
    """

    weights: Floats
    cluster: Ints
    design_effect: Floats
    accepted: Bools
    knocked_out: Bools
    means: Floats
    components: Floats
    if_good: Floats
    if_bad: Floats
    groups: Floats
    excess_unsupported: Floats

    def part(self, rows: Bools) -> "Cases":
        """Some of the cases."""
        return replace(self, **{own.name: getattr(self, own.name)[rows] for own in fields(self)})

    @cached_property
    def mass(self) -> Floats:
        """Each case's share of all."""
        return self.weights / self.weights.sum()

    @cached_property
    def chance(self) -> Floats:
        """Each case's chance of failing, averaged over the assumptions."""
        return self.means.mean(axis=1)

    @cached_property
    def volume(self) -> float:
        """The share that is accepted today."""
        return float(self.mass @ self.accepted)

    @cached_property
    def bad_rate(self) -> float:
        """The bad rate of the cases that are accepted today."""
        return float((self.mass * self.accepted) @ self.chance / self.volume)

    def value(self, chance: Floats) -> Floats:
        """What accepting each case is expected to add, at these chances of failing."""
        return self.if_good + chance * (self.if_bad - self.if_good)


@dataclass(frozen=True, eq=False)
class Effects:
    """The effect of reversing each case's decision, and how a sum of effects is judged.

    A case's effects are one row of a matrix, whose columns `_parts` names. The methods take
    ``totals``: sums of those rows, one for each strategy.

    Attributes
    ----------
    group_columns
        For each group variable, its slice of the columns of ``cases.groups``.
    """

    cases: Cases
    objective: Objective
    aims: Aims
    group_columns: list[slice]

    def by_cell(self, cell: Ints, count: int) -> tuple[Floats, Floats]:
        """Sum the effects of accepting each cell's cases, and of refusing them. -1 is no cell."""
        rows = np.flatnonzero((cell >= 0) & ~self.cases.knocked_out)
        places = 2 * cell[rows] + self.cases.accepted[rows], rows
        summing = sparse.csr_array((np.ones(len(rows)), places), (2 * count, len(cell)))
        sums = (summing @ self._rows).reshape(count, 2, -1)
        # Either action decides all of a cell's cases, and not only those that it reverses.
        decided = self.column(sums, "decided")
        decided[:] = decided.sum(axis=1, keepdims=True)
        return sums[:, 0], sums[:, 1]

    def total(self, accepts: Bools, refuses: Bools) -> Floats:
        """The effects of one strategy."""
        accepting, refusing = self.by_cell(np.select([accepts, refuses], [0, 1], -1), 2)
        return accepting[0] + refusing[1]

    def column(self, totals: Floats, name: str) -> Floats:
        """One of the effects that are a single number."""
        return totals[..., self._columns[name].start]

    def volume_change(self, totals: Floats) -> Floats:
        """The share of cases that is accepted, less today's."""
        return self.column(totals, "swap_in") - self.column(totals, "swap_out")

    def expected_value(self, totals: Floats) -> Floats:
        """The expected change in the objective, with no correction for a change in volume."""
        return totals[..., self._columns["value_means"]].mean(axis=-1)

    def expected_failures(self, totals: Floats) -> Floats:
        """The change in failures, over all cases."""
        return self.column(totals, "failures")

    def cautious_gain(self, totals: Floats) -> Floats:
        """A low quantile of the gain among new cases, under the least favourable assumption."""
        gain = totals[..., self._columns["value_means"]].min(axis=-1)
        if self.objective.name == "failures":
            rate = ratio(self.column(totals, "avoided"), self.column(totals, "swap_out"))
            gain = gain + rate * np.minimum(self.volume_change(totals), 0)
        return (gain - CAUTIOUS_Z * self._sd(totals, "value")).round(12)

    def is_eligible(self, totals: Floats) -> Bools:
        """Whether a strategy changes enough cases, has the volume needed, and has overlap."""
        change, today = self.volume_change(totals), self.cases.volume
        is_eligible = (today + change >= _LEAST_VOLUME) & (
            self.column(totals, "excess_unsupported") <= 1e-12
        )
        if self.objective.name == "failures":
            swapped_out = self.column(totals, "swap_out")
            slack = np.minimum(_SLACK_OF_VOLUME * today, _SLACK_OF_SWAP_OUTS * swapped_out)
            is_eligible &= (change >= -slack) & (swapped_out > 0)
        return is_eligible & (self.column(totals, "changed") >= _FEWEST_CHANGED)

    def against_limits(self, totals: Floats) -> dict[str, tuple[Floats, float]]:
        """For each option that sets a limit, the figure that it limits, and the limit."""
        aims, found = self.aims, {}
        if aims.max_referred is not None:
            found["max_referred"] = 1 - self.column(totals, "decided"), aims.max_referred
        if aims.max_swap_ins is not None:
            found["max_swap_ins"] = self.column(totals, "swap_in"), aims.max_swap_ins
        if aims.max_gap is not None:
            found["max_gap"] = self.gap(totals), aims.max_gap
        if self.objective.limits_bad_rate:
            found["target_bad_rate"] = self._cautious_bad_rate(totals), self._bad_rate_limit
        return found

    def gap(self, totals: Floats) -> Floats:
        """The widest gap between the acceptance rates of two groups of one column."""
        cases = self.cases
        today, sizes = (cases.mass * cases.accepted) @ cases.groups, cases.mass @ cases.groups
        rates = ratio(today + totals[..., self._columns["groups"]], sizes)
        return np.max([np.ptp(rates[..., own], axis=-1) for own in self.group_columns], axis=0)

    @cached_property
    def pessimistic_values(self) -> Floats:
        """What accepting each case adds, at a high quantile of the refused cases' failures.

        Under the volume objective it is minus the chance of failing, since failures limit volume.
        """
        cases, shared = self.cases, self.cases.components.sum(axis=0)
        shift = cases.components @ shared / max(float(np.linalg.norm(shared)), 1e-300)
        chance = np.where(
            cases.accepted, cases.chance, cases.means.max(axis=1) + CAUTIOUS_Z * shift
        )
        return -chance if self.objective.name == "volume" else cases.value(chance)

    @cached_property
    def of_knock_outs(self) -> Floats:
        """The effects of refusing all knocked-out cases, as every new strategy does."""
        cases, total = self.cases, self._rows[self.cases.knocked_out & self.cases.accepted].sum(0)
        total[self._columns["decided"]] = cases.mass @ cases.knocked_out
        return total

    def standard_error(self, first: Bools, second: Bools) -> float:
        """The standard error of one strategy's gain less another's, from what each accepts."""
        cases = self.cases
        values = cases.value(cases.chance) + cases.bad_rate * (self.objective.name == "failures")
        terms = cases.mass * (1.0 * first - second) * values
        return float(np.linalg.norm(np.bincount(cases.cluster, terms - cases.mass * terms.sum())))

    @property
    def _bad_rate_limit(self) -> float:
        return self.objective.bad_rate_limit(self.cases.bad_rate)

    def _cautious_bad_rate(self, totals: Floats) -> Floats:
        """A high quantile of the bad rate: the limit + (failures - limit × volume) / volume.

        The bracket is the "excess". Against today's bad rate it is summed over the changed cases
        alone, and against a target over all the accepted.
        """
        if self.objective.target_bad_rate:
            totals = totals + self._todays_excess
        excess = totals[..., self._columns["excess_means"]].max(axis=-1)
        excess = excess + CAUTIOUS_Z * self._sd(totals, "excess")
        return self._bad_rate_limit + ratio(excess, self.cases.volume + self.volume_change(totals))

    @cached_property
    def _todays_excess(self) -> Floats:
        """The excess failures of today's accepted cases: minus the effect of refusing them all."""
        total, book = np.zeros(self._rows.shape[1]), self._rows[self.cases.accepted].sum(axis=0)
        for name in ("excess_means", "excess_components", "excess_variance"):
            total[self._columns[name]] = -book[self._columns[name]]
        return total

    def _sd(self, totals: Floats, name: str) -> Floats:
        """The standard deviation of a total, from the posterior and from sampling new cases."""
        components = totals[..., self._columns[f"{name}_components"]]
        sampling_variance = np.maximum(self.column(totals, f"{name}_variance"), 0)
        return np.sqrt(np.einsum("...k,...k", components, components) + sampling_variance)

    @cached_property
    def _parts(self) -> dict[str, Floats]:
        """Each kind of effect, with shape (cases, columns)."""
        cases, mass = self.cases, self.cases.mass
        change = np.where(cases.accepted, -mass, mass)
        parts = {
            "decided": mass,
            "swap_in": mass * ~cases.accepted,
            "swap_out": mass * cases.accepted,
            "changed": np.ones(len(mass)),
            "excess_unsupported": mass * cases.excess_unsupported,
            "failures": change * cases.chance,
            "avoided": mass * cases.accepted * cases.chance,
            "pessimistic_value": change * self.pessimistic_values,
            "groups": change[:, None] * cases.groups,
            **self._moments("value", cases.if_good, cases.if_bad),
        }
        if self.objective.limits_bad_rate:
            limit = np.full(len(mass), self._bad_rate_limit)
            parts |= self._moments("excess", -limit, 1 - limit)
            if self.objective.target_bad_rate:  # A swap-out takes its variance out of the book.
                parts["excess_variance"] = parts["excess_variance"] * np.sign(change)
        return {name: part.reshape(len(mass), -1) for name, part in parts.items()}

    def _moments(self, name: str, if_good: Floats, if_bad: Floats) -> dict[str, Floats]:
        """Each case's terms in the mean, posterior components and sampling variance of a total."""
        cases = self.cases
        change = np.where(cases.accepted, -cases.mass, cases.mass)
        failure_effect = (change * (if_bad - if_good))[:, None]
        mean_square = if_good**2 + cases.chance * (if_bad**2 - if_good**2)
        return {
            f"{name}_means": (change * if_good)[:, None] + failure_effect * cases.means,
            f"{name}_components": failure_effect * cases.components,
            f"{name}_variance": cases.design_effect * change**2 * mean_square,
        }

    @cached_property
    def _rows(self) -> Floats:
        return np.hstack(list(self._parts.values()))

    @cached_property
    def _columns(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(part.shape[1] for part in self._parts.values())])
        return {name: slice(*ends[k : k + 2]) for k, name in enumerate(self._parts)}
