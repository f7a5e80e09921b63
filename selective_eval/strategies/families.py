"""The candidates of each family of strategies.

Those on one score are listed in full. The other families are too large, so their limits are relaxed
as in a Lagrangian: each candidate is the best of its family at one set of prices for volume,
swap-ins and referrals. The search then keeps the candidates that meet the limits.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from selective_eval.core import Floats, Ints
from selective_eval.strategies.bands import Bands
from selective_eval.strategies.effects import Effects
from selective_eval.strategies.rules import ACCEPT, REFER, REFUSE, Condition, Rule, Strategy
from selective_eval.strategies.trees import TREE, Trees, best_columns, splits_of

OVERLAY = "overlay"  # Refuse the riskiest, and refer the rest to today's process.
CUT_OFF = "cut-off"  # Accept the safest, and refuse the rest.
BAND = "referral band"  # Accept the safest, refuse the riskiest, and refer those between.
MATRIX = "matrix"  # A referral band within each band of the old score.
SEGMENTS = "segments"  # A referral band within each segment of a feature.
# In order of complexity.
FAMILIES = OVERLAY, CUT_OFF, BAND, MATRIX, SEGMENTS, TREE
_MOST_COLUMNS_IN_A_TREE = 8
_PRICES_FOR_SEGMENTS, _PRICES_FOR_TREES = 100, 25
# The prices of a swap-in or a referral, as shares of a good case's value less a bad one's.
_CHARGES = 0.0, 0.03, 0.1, 0.3, 3.0


@dataclass(frozen=True, eq=False)
class Candidates:
    """Strategies of one family: a row of summed effects for each, and how to write one out."""

    family: str
    totals: Floats
    strategy: Callable[[int], Strategy]


@dataclass(frozen=True, eq=False)
class Score:
    """A score's bands. Cases with no score are referred, unless it ``refuses_blanks``."""

    bands: Bands
    refuses_blanks: bool

    def sums(self, effects: Effects, segment: np.ndarray, segments: int) -> tuple[Floats, Floats]:
        """By segment and k, the effects of accepting the first k bands, and refusing the rest."""
        band, count = self.bands.band, len(self.bands)
        band = np.where((band == -1) & self.refuses_blanks, count, band)
        cell = np.where((band < 0) | (segment < 0), -1, segment * (count + 1) + band)
        accepting, refusing = (
            sums.reshape(segments, count + 1, -1)
            for sums in effects.by_cell(cell, segments * (count + 1))
        )
        return accepting.cumsum(axis=1) - accepting, refusing[:, ::-1].cumsum(axis=1)[:, ::-1]

    def rules(self, accepted: int, kept: int, within: tuple[Condition, ...] = ()) -> list[Rule]:
        """Accept the first bands, and refuse those after the ``kept`` ones."""
        bands, rules = self.bands, []
        if kept < len(bands) or self.refuses_blanks:
            refused = bands.among(range(kept, len(bands)), self.refuses_blanks)
            rules.append(Rule(within + refused, REFUSE))
        if accepted:
            rules.append(Rule(within + bands.among(range(accepted)), ACCEPT))
        return rules


def on_one_score(effects: Effects, score: Score) -> Iterator[Candidates]:
    """Every overlay, cut-off and referral band."""
    (accepting,), (refusing,) = score.sums(effects, np.zeros(len(score.bands.band), int), 1)
    accepted, kept = np.triu_indices(len(accepting))
    family = np.select([accepted == 0, accepted == kept], [0, 1], 2)

    def of(name: str, accepted: np.ndarray, kept: np.ndarray) -> Candidates:
        totals = accepting[accepted] + refusing[kept]
        return Candidates(
            name, totals, lambda k: Strategy(name, tuple(score.rules(accepted[k], kept[k])))
        )

    for place, name in enumerate((OVERLAY, CUT_OFF, BAND)):
        yield of(name, accepted[family == place], kept[family == place])


def by_segment(effects: Effects, score: Score, segments: Bands, family: str) -> Candidates:
    """A referral band on the score, with its own two thresholds in each segment.

    In a matrix the segments are the old score's bands, and a riskier one is never treated better.
    """
    accepting, refusing = score.sums(effects, segments.band, len(segments))
    weights = _action_weights(effects, _PRICES_FOR_SEGMENTS)
    _, to_accept, to_refuse = weights.swapaxes(0, 1)
    up_to = np.einsum("pk,sbk->psb", to_accept, _priced_stats(effects, accepting))
    beyond = np.einsum("pk,sbk->psb", to_refuse, _priced_stats(effects, refusing))
    accepted, kept = _best_thresholds(up_to, beyond, is_monotone=family == MATRIX)
    each = np.arange(len(segments))

    def strategy(k: int) -> Strategy:
        rules = (score.rules(accepted[k, s], kept[k, s], segments.among([int(s)])) for s in each)
        return Strategy(family, tuple(rule for own in rules for rule in own))

    totals = (accepting[each, accepted] + refusing[each, kept]).sum(axis=1)
    return Candidates(family, totals, strategy)


def trees(effects: Effects, columns: Sequence[Bands], table: pd.DataFrame) -> Candidates:
    """Trees of depth 2, whose leaves accept, refuse or refer."""
    cases, value = effects.cases, effects.pessimistic_values
    mass = cases.mass * ~cases.knocked_out
    swap_in, swap_out = mass * ~cases.accepted, mass * cases.accepted
    # The value and the share of the swap-ins, and then of the swap-outs.
    stats = np.c_[swap_in * value, swap_in, -swap_out * value, swap_out]
    columns = best_columns(columns, stats[:, ::2], _MOST_COLUMNS_IN_A_TREE)
    search = Trees([split for column in columns for split in splits_of(column)], stats)
    found: dict[Strategy, None] = {}
    for _, to_accept, to_refuse in _action_weights(effects, _PRICES_FOR_TREES):
        (_, per_swap_in, decided), (_, per_swap_out, _) = to_accept, to_refuse
        accepting = [1, per_swap_in + decided, 0, decided]
        refusing = [0, decided, 1, per_swap_out + decided]
        weights = np.array([np.zeros(4), accepting, refusing])
        rules = search.best(weights, (REFER, ACCEPT, REFUSE)).rules
        found[Strategy(TREE, tuple(rule for rule in rules if rule.action != REFER))] = None
    totals = [effects.total(one.takes(ACCEPT, table), one.takes(REFUSE, table)) for one in found]
    return Candidates(TREE, np.array(totals), list(found).__getitem__)


def _best_thresholds(up_to: Floats, beyond: Floats, is_monotone: bool) -> tuple[Ints, Ints]:
    """By price and segment, how many bands to accept and how many not to refuse.

    ``up_to[price, segment, k]`` is the value of accepting the first k bands, and ``beyond`` that of
    refusing the rest. Monotone thresholds are found by dynamic programming over the segments.
    """
    prices, segments, size = up_to.shape
    accepted, kept = np.indices((size, size))
    # Ties leave the most to today's decisions.
    tie_break = 1e-12 * np.abs([up_to, beyond]).max() * (kept - accepted)
    totals = (
        up_to[..., None] + beyond[..., None, :] + np.where(accepted <= kept, tie_break, -np.inf)
    )
    for s in range(1, segments) if is_monotone else ():
        looser = np.maximum.accumulate(totals[:, s - 1, ::-1, ::-1], axis=1)
        totals[:, s] += np.maximum.accumulate(looser, axis=2)[:, ::-1, ::-1]
    best, is_allowed = np.zeros((2, prices, segments), int), np.True_
    for s in reversed(range(segments)):
        place = np.where(is_allowed, totals[:, s], -np.inf).reshape(prices, -1).argmax(axis=1)
        best[:, :, s] = least = np.divmod(place, size)
        if is_monotone:
            is_allowed = (accepted >= least[0][:, None, None]) & (kept >= least[1][:, None, None])
    return best[0], best[1]


def _priced_stats(effects: Effects, totals: Floats) -> Floats:
    """The three sums that prices weigh: the value, the cases swapped and the cases decided."""
    swapped = effects.column(totals, "swap_in") + effects.column(totals, "swap_out")
    return np.stack(
        [effects.column(totals, "pessimistic_value"), swapped, effects.column(totals, "decided")],
        -1,
    )


def _action_weights(effects: Effects, count: int) -> Floats:
    """Weights on `_priced_stats`, by set of prices and by action: refer, accept and refuse."""
    cases, aims, objective = effects.cases, effects.aims, effects.objective
    good, bad = (
        (0, -1) if objective.name == "volume" else map(np.mean, (cases.if_good, cases.if_bad))
    )
    # At each price for volume, accepting a case pays up to this chance of failing.
    marginal = expit(logit(np.clip(cases.bad_rate, 0.01, 0.99)) + np.linspace(-1.5, 3, count))
    volume_is_free = (
        objective.name == "profit" and not objective.limits_bad_rate and aims.max_gap is None
    )
    for_volume = [0.0] if volume_is_free else marginal * (good - bad) - good
    for_swap_ins, for_referrals = (
        [0.0] if limit is None else (good - bad) * np.array(_CHARGES)
        for limit in (aims.max_swap_ins, aims.max_referred)
    )
    return np.array(
        [
            [[0, 0, 0], [1, volume - swap_in, referral], [1, -volume, referral]]
            for volume, swap_in, referral in product(for_volume, for_swap_ins, for_referrals)
        ]
    )
