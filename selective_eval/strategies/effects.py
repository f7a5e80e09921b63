"""What a strategy changes, as sums over the cases whose decision it reverses.

Referring a case changes nothing. So every figure that the search needs is a sum of one row for each
case that is accepted and is refused today (a swap-in), or the other way round (a swap-out).
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from selective_eval.core import Bools, Floats, Ints, ratio
from selective_eval.strategies.folds import CAUTION
from selective_eval.strategies.objective import Objective
from selective_eval.strategies.settings import Aims

# A strategy "at today's volume" may fall this far short of it, and is charged for that.
_SLACK_OF_VOLUME, _SLACK_OF_SWAP_OUTS = 0.01, 0.25
_FEWEST_CHANGED, _LEAST_VOLUME = 20, 0.01


@dataclass(frozen=True, eq=False)
class Cases:
    """What the search knows of each case. The chances are as in :class:`Chances`.

    Attributes
    ----------
    design_effect
        How much its cluster inflates its variance, if those decided alike are reversed together.
    if_good, if_bad
        What accepting it adds to the objective, by its outcome.
    groups
        A 0/1 column for each group.
    unlike
        Positive for a refused case that has no like among the accepted, and negative for the
        others, so that swap-ins with too many of those sum to more than zero.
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
    unlike: Floats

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
        """Today's."""
        return float((self.mass * self.accepted) @ self.chance / self.volume)

    def value(self, chance: Floats) -> Floats:
        """What accepting each case is expected to add, at these chances of failing."""
        return self.if_good + chance * (self.if_bad - self.if_good)


@dataclass(frozen=True, eq=False)
class Effects:
    """The effect of reversing each case's decision, and how a sum of effects is judged.

    Attributes
    ----------
    group_columns
        For each column of groups, its places among ``cases.groups``.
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
        decided = self.column(sums, "decided")
        decided[:] = decided.sum(axis=1, keepdims=True)
        return sums[:, 0], sums[:, 1]

    def total(self, accepts: Bools, refuses: Bools) -> Floats:
        """The effects of one strategy."""
        accepting, refusing = self.by_cell(np.select([accepts, refuses], [0, 1], -1), 2)
        return accepting[0] + refusing[1]

    def column(self, totals: Floats, name: str) -> Floats:
        """One of the effects that are a single number."""
        return totals[..., self._places[name].start]

    def volume_change(self, totals: Floats) -> Floats:
        """The share of cases that is accepted, less today's."""
        return self.column(totals, "swap_in") - self.column(totals, "swap_out")

    def expected_value(self, totals: Floats) -> Floats:
        """The change in the objective, at whatever volume."""
        return totals[..., self._places["value_means"]].mean(axis=-1)

    def expected_failures(self, totals: Floats) -> Floats:
        """The change in failures, over all cases."""
        return self.column(totals, "failures")

    def cautious_gain(self, totals: Floats) -> Floats:
        """A low quantile of the gain among new cases, under the least favourable assumption."""
        gain = totals[..., self._places["value_means"]].min(axis=-1)
        if self.objective.name == "failures":
            rate = ratio(self.column(totals, "avoided"), self.column(totals, "swap_out"))
            gain = gain + rate * np.minimum(self.volume_change(totals), 0)
        return (gain - CAUTION * self._sd(totals, "value")).round(12)

    def is_sound(self, totals: Floats) -> Bools:
        """Whether a strategy answers the objective, on enough cases of kinds that the log has."""
        change, today = self.volume_change(totals), self.cases.volume
        is_sound = (today + change >= _LEAST_VOLUME) & (self.column(totals, "unlike") <= 1e-12)
        if self.objective.name == "failures":
            leaving = self.column(totals, "swap_out")
            slack = np.minimum(_SLACK_OF_VOLUME * today, _SLACK_OF_SWAP_OUTS * leaving)
            is_sound &= (change >= -slack) & (leaving > 0)
        return is_sound & (self.column(totals, "changed") >= _FEWEST_CHANGED)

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
        rates = ratio(today + totals[..., self._places["groups"]], sizes)
        return np.max([np.ptp(rates[..., own], axis=-1) for own in self.group_columns], axis=0)

    @cached_property
    def grim_values(self) -> Floats:
        """What accepting each case adds if the refused, all together, are worse than expected.

        Volume is limited by failures, so for that objective they are what counts.
        """
        cases, shared = self.cases, self.cases.components.sum(axis=0)
        shift = cases.components @ shared / max(float(np.linalg.norm(shared)), 1e-300)
        chance = np.where(cases.accepted, cases.chance, cases.means.max(axis=1) + CAUTION * shift)
        return -chance if self.objective.name == "volume" else cases.value(chance)

    @cached_property
    def of_knock_outs(self) -> Floats:
        """Every new strategy refuses those, also where today's decisions let one through."""
        cases, total = self.cases, self._rows[self.cases.knocked_out & self.cases.accepted].sum(0)
        total[self._places["decided"]] = cases.mass @ cases.knocked_out
        return total

    def standard_error(self, first: Bools, second: Bools) -> float:
        """The standard error of one strategy's gain less another's, from what each accepts."""
        cases = self.cases
        values = cases.value(cases.chance) + cases.bad_rate * (self.objective.name == "failures")
        terms = cases.mass * (1.0 * first - second) * values
        return float(np.linalg.norm(np.bincount(cases.cluster, terms - cases.mass * terms.sum())))

    @property
    def _bad_rate_limit(self) -> float:
        return self.objective.target_bad_rate or self.cases.bad_rate

    def _cautious_bad_rate(self, totals: Floats) -> Floats:
        """Against today's bad rate only the change is in doubt, and against a target, all of it."""
        if self.objective.target_bad_rate:
            totals = totals + self._of_today
        excess = totals[..., self._places["excess_means"]].max(axis=-1)
        excess = excess + CAUTION * self._sd(totals, "excess")
        return self._bad_rate_limit + ratio(excess, self.cases.volume + self.volume_change(totals))

    @cached_property
    def _of_today(self) -> Floats:
        """Today's book is minus the effect of refusing all of it."""
        total, book = np.zeros(self._rows.shape[1]), self._rows[self.cases.accepted].sum(axis=0)
        for name in ("excess_means", "excess_components", "excess_variance"):
            total[self._places[name]] = -book[self._places[name]]
        return total

    def _sd(self, totals: Floats, name: str) -> Floats:
        components = totals[..., self._places[f"{name}_components"]]
        by_chance = np.maximum(self.column(totals, f"{name}_variance"), 0)
        return np.sqrt(np.einsum("...k,...k", components, components) + by_chance)

    @cached_property
    def _parts(self) -> dict[str, Floats]:
        cases, mass = self.cases, self.cases.mass
        change = np.where(cases.accepted, -mass, mass)
        parts = {
            "decided": mass,
            "swap_in": mass * ~cases.accepted,
            "swap_out": mass * cases.accepted,
            "changed": np.ones(len(mass)),
            "unlike": mass * cases.unlike,
            "failures": change * cases.chance,
            "avoided": mass * cases.accepted * cases.chance,
            "grim": change * self.grim_values,
            "groups": change[:, None] * cases.groups,
            **self._uncertain("value", cases.if_good, cases.if_bad),
        }
        if self.objective.limits_bad_rate:
            limit = np.full(len(mass), self._bad_rate_limit)
            parts |= self._uncertain("excess", -limit, 1 - limit)
            if self.objective.target_bad_rate:  # A swap-out takes its variance out of the book.
                parts["excess_variance"] = parts["excess_variance"] * np.sign(change)
        return {name: part.reshape(len(mass), -1) for name, part in parts.items()}

    def _uncertain(self, name: str, if_good: Floats, if_bad: Floats) -> dict[str, Floats]:
        cases = self.cases
        change = np.where(cases.accepted, -cases.mass, cases.mass)
        swing = (change * (if_bad - if_good))[:, None]
        squares = if_good**2 + cases.chance * (if_bad**2 - if_good**2)
        return {
            f"{name}_means": (change * if_good)[:, None] + swing * cases.means,
            f"{name}_components": swing * cases.components,
            f"{name}_variance": cases.design_effect * change**2 * squares,
        }

    @cached_property
    def _rows(self) -> Floats:
        return np.hstack(list(self._parts.values()))

    @cached_property
    def _places(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(part.shape[1] for part in self._parts.values())])
        return {name: slice(*ends[k : k + 2]) for k, name in enumerate(self._parts)}
