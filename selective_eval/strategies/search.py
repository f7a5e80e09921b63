"""Choose a strategy on some cases: cautiously, and the simpler one where gains are alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats
from selective_eval.strategies import families
from selective_eval.strategies.bands import Bands
from selective_eval.strategies.effects import Effects
from selective_eval.strategies.families import FAMILIES, Candidates, Score
from selective_eval.strategies.rules import ACCEPT, REFUSE, TODAY, Strategy

_SCORES_IN_RICHER_FAMILIES = 2
# A richer strategy must gain at least this much more, as a share of the simpler one's gain.
_LEAST_EXTRA_GAIN = 0.05
_FRONTIER_STEPS = 50


@dataclass(frozen=True, eq=False)
class Space:
    """What strategies may read, among the cases that are searched.

    Attributes
    ----------
    scores, coarse
        The scores in fine bands, and by name in coarse bands for segments and trees.
    old
        The bands of today's score, for a matrix.
    segments, features
        The ``--split-on`` features, banded as segments and for a tree.
    """

    table: pd.DataFrame
    scores: Sequence[Score]
    coarse: Mapping[str, Score]
    old: Bands | None
    segments: Sequence[Bands]
    features: Sequence[Bands]

    def part(self, rows: Bools) -> "Space":
        """The same on some of the cases."""

        def of(score: Score) -> Score:
            return replace(score, bands=score.bands.part(rows))

        return Space(
            self.table[rows],
            [of(score) for score in self.scores],
            {name: of(score) for name, score in self.coarse.items()},
            self.old and self.old.part(rows),
            [bands.part(rows) for bands in self.segments],
            [bands.part(rows) for bands in self.features],
        )


@dataclass(frozen=True, eq=False)
class Finalist:
    """A strategy, its summed effects and its cautious gain."""

    strategy: Strategy
    totals: Floats
    gain: float


@dataclass(frozen=True, eq=False)
class Search:
    """All the candidates on one set of cases."""

    effects: Effects
    space: Space

    def part(self, rows: Bools) -> "Search":
        """The same search on some of the cases."""
        effects = replace(self.effects, cases=self.effects.cases.part(rows))
        return Search(effects, self.space.part(rows))

    @cached_property
    def finalists(self) -> dict[str, Finalist]:
        """Each family's best strategy within the limits, simplest family first."""
        found = [own for own in map(self._best_of, self._candidates) if own]
        by_family: dict[str, Finalist] = {}
        for own in sorted(found, key=lambda own: -own.gain):
            by_family.setdefault(own.strategy.family, own)
        return {family: by_family[family] for family in FAMILIES if family in by_family}

    @cached_property
    def choice(self) -> Finalist:
        """The best change. The held-out cases decide whether it is recommended."""
        finalists = iter(self.finalists.values())
        chosen = next(finalists, Finalist(TODAY, self._no_change, 0.0))
        for richer in finalists:
            if richer.gain > chosen.gain + self._margin(richer, chosen):
                chosen = richer
        return chosen

    @cached_property
    def broken_today(self) -> list[str]:
        """The limits that today's strategy breaks. That on referrals binds only new strategies."""
        limits = self.effects.against_limits(self._no_change).items()
        return [
            name for name, (own, most) in limits if name != "max_referred" and own > most + 1e-9
        ]

    def nearest_limits(self) -> dict[str, float]:
        """If nothing keeps all the limits, the least that each could be while the others hold."""
        if self.finalists or all(self._within_limits(self._no_change[None]).values()):
            return {}
        eligible = [own.totals[self.effects.is_eligible(own.totals)] for own in self._candidates]
        totals = np.vstack([self._no_change, *eligible])
        within, nearest = self._within_limits(totals), {}
        figures = {name: own for name, (own, _) in self.effects.against_limits(totals).items()}
        for name in within:
            others = np.ones(len(totals), bool)
            for other in within.keys() - {name}:
                others &= within[other]
            if others.any():
                nearest[name] = float(figures[name][others].min())
        return nearest or {name: float(own.min()) for name, own in figures.items()}

    def frontier(self) -> pd.DataFrame:
        """At each volume, the most that a cut-off alone, and any strategy, is expected to add."""
        effects, parts = self.effects, []
        for own in self._candidates:
            totals = own.totals[effects.column(own.totals, "excess_unsupported") <= 1e-12]
            volume = effects.cases.volume + effects.volume_change(totals)
            added = -effects.expected_failures(totals)
            if effects.objective.name == "profit":
                added = effects.expected_value(totals)
            is_cut_off = own.family == families.CUT_OFF
            parts.append(pd.DataFrame({"alone": is_cut_off, "accepted": volume, "added": added}))
        every = pd.concat(parts, ignore_index=True)
        curves = {"cut-off": every[every["alone"]], "any": every}
        hulls = [_upper_hull(rows).assign(among=name) for name, rows in curves.items()]
        return pd.concat(hulls, ignore_index=True).round(10)

    def accepts(self, strategy: Strategy) -> Bools:
        """The cases that a strategy accepts, referrals included."""
        table, cases = self.space.table, self.effects.cases
        return accepted_by(strategy, table, cases.accepted, cases.knocked_out)

    @cached_property
    def _candidates(self) -> list[Candidates]:
        effects, space = self.effects, self.space
        simple = {
            score.bands.name: self._with_knock_outs(families.on_one_score(effects, score))
            for score in space.scores
        }
        best_gain = {
            name: max((best.gain for best in map(self._best_of, own) if best), default=-np.inf)
            for name, own in simple.items()
        }
        leading = sorted(best_gain, key=lambda name: -best_gain[name])
        richer = self._with_knock_outs(self._richer([space.coarse[name] for name in leading]))
        return [*(one for own in simple.values() for one in own), *richer]

    def _richer(self, scores: list[Score]) -> Iterator[Candidates]:
        effects, space, old = self.effects, self.space, self.space.old
        new = [score for score in scores if not old or score.bands.name != old.name]
        for score in new[:_SCORES_IN_RICHER_FAMILIES]:
            if old:
                yield families.by_segment(effects, score, old, families.MATRIX)
            for segments in space.segments:
                yield families.by_segment(effects, score, segments, families.SEGMENTS)
        whole = [score.bands for score in scores if (score.bands.band >= 0).all()]
        if len(columns := [*whole[:_SCORES_IN_RICHER_FAMILIES], *space.features]) > 1:
            yield families.trees(effects, columns, space.table)

    def _with_knock_outs(self, found: Iterator[Candidates]) -> list[Candidates]:
        return [replace(own, totals=own.totals + self.effects.of_knock_outs) for own in found]

    def _best_of(self, own: Candidates) -> Finalist | None:
        checks = [self.effects.is_eligible(own.totals), *self._within_limits(own.totals).values()]
        if not len(allowed := np.flatnonzero(np.all(checks, axis=0))):
            return None
        gains = self.effects.cautious_gain(own.totals[allowed])
        best = allowed[gains.argmax()]
        return Finalist(own.strategy(best), own.totals[best], float(gains.max()))

    def _within_limits(self, totals: Floats) -> dict[str, Bools]:
        limits = self.effects.against_limits(totals)
        return {name: own <= most + 1e-9 for name, (own, most) in limits.items()}

    def _margin(self, richer: Finalist, simpler: Finalist) -> float:
        """How much more a richer strategy must gain to be preferred.

        Fitting k more parameters to noise alone adds about sqrt(k) standard errors to the gain.
        """
        extra = max(_parameter_count(richer.strategy) - _parameter_count(simpler.strategy), 0)
        books = (self.accepts(own.strategy) for own in (richer, simpler))
        overfitting = np.sqrt(extra) * self.effects.standard_error(*books)
        return max(overfitting, _LEAST_EXTRA_GAIN * abs(simpler.gain))

    @property
    def _no_change(self) -> Floats:
        return np.zeros_like(self.effects.of_knock_outs)


def accepted_by(strategy: Strategy, table: pd.DataFrame, today: Bools, knocked_out: Bools) -> Bools:
    """The cases that end up accepted, when those that are referred are decided as ``today``."""
    if not strategy.rules:
        return today
    kept = today & ~strategy.takes(REFUSE, table)
    return (kept | strategy.takes(ACCEPT, table)) & ~knocked_out


def _parameter_count(strategy: Strategy) -> int:
    """The thresholds that it fits. A tree fits a column and a threshold at each of three splits."""
    return {families.CUT_OFF: 1, families.TREE: 6}.get(strategy.family, len(strategy.rules))


def _upper_hull(points: pd.DataFrame) -> pd.DataFrame:
    """The best point in each step of volume, less those that a mixture of two others beats."""
    step = (points["accepted"] * _FRONTIER_STEPS).round()
    hull: list[tuple[float, float]] = []
    for x, y in points.loc[points.groupby(step)["added"].idxmax(), ["accepted", "added"]].values:
        while len(hull) > 1 and (y - hull[-2][1]) * (hull[-1][0] - hull[-2][0]) >= (
            hull[-1][1] - hull[-2][1]
        ) * (x - hull[-2][0]):
            hull.pop()
        hull.append((x, y))
    return pd.DataFrame(hull, columns=["accepted", "added"], dtype=float)
