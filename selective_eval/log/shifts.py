"""Say how new cases differ from a log's own."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import chdtri

from selective_eval.core import Bools, Floats, Ints, notify, quoted
from selective_eval.core.arrays import at_effective_size
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.new_cases import NewCases, described_columns, with_strategy_columns
from selective_eval.tables.frames import as_categories, is_categorical, rows_where

# The usual limit of the population stability index, above which a population has changed.
LARGE_SHIFT = 0.25
_BANDS, _RARE, _FALSE_ALARMS = 10, 0.01, 0.001
# A number is unlike the log's if it lies outside their range by this share of its width.
_BEYOND = 0.1


def beyond_the_log(log: DecisionLog, cases: pd.DataFrame) -> pd.DataFrame:
    """For each numeric column, which new cases lie well outside the log's range."""
    beyond = {}
    for name in (t.name for t in log.encoding.numeric if t.name in described_columns(log)):
        low, high = log.cases[name].min(), log.cases[name].max()
        room = _BEYOND * (high - low)
        beyond[name] = ((cases[name] < low - room) | (cases[name] > high + room)).to_numpy()
    return pd.DataFrame(beyond, index=cases.index)


def warn_of_differences(log: DecisionLog, new: NewCases, like: Bools | bool = True) -> None:
    """Warn of each column whose values lie beyond the log's, or have shifted.

    ``like`` marks the log's cases that the new ones should resemble.
    """
    beyond, found = beyond_the_log(log, new.cases), []
    shifts = large_shifts(log, new, log.weights * like)
    for name in described_columns(log):
        own = log.cases[name]
        if name in beyond and beyond[name].mean() >= _RARE:
            found.append(
                f"{name!r} is far outside the log's range, {own.min():,.6g} to {own.max():,.6g}, "
                f"in {rows_where(beyond[name])}"
            )
        elif index := shifts.get(name):
            found.append(f"{name!r} has shifted (population stability index {index:.2f})")
    if found:
        advice = "Check the units. If they are right, the predictions are extrapolations."
        message = f"The new cases differ from the log: {'; '.join(found)}. {advice}"
        warnings.warn(message, UserWarning, stacklevel=3)


def with_usual_values(log: DecisionLog, new: NewCases) -> pd.DataFrame:
    """The models' and old strategy's columns, with the median or mode for an unseen value."""
    cases = new.cases.copy()
    for name in new.unseen.columns[new.unseen.any()]:
        own = log.cases[name]
        usual = own.mode().iloc[0] if is_categorical(own) else own.median()
        cases[name] = cases[name].mask(new.unseen[name].to_numpy(), usual)
    if new.unseen.to_numpy().any():
        advice = "Each is forecast with the log's median or commonest value in its place."
        notify(f"{describe_unseen(log, new)} {advice}")
    return with_strategy_columns(log, cases, new.table)


def large_shifts(log: DecisionLog, new: NewCases, weights: Floats) -> dict[str, float]:
    """The stability index of each column that has shifted from the log's, under some weights."""
    seen = {name: new.cases[name][~new.unseen[name].to_numpy()] for name in described_columns(log)}
    found = {n: _large_shift(log.cases[n], weights, own) for n, own in seen.items() if len(own)}
    return {name: index for name, index in found.items() if index}


def stability_index(first: np.ndarray, second: np.ndarray) -> float:
    """The population stability index of two counts by band. Half a case fills an empty band."""
    before, after = ((counts + 0.5) / (counts + 0.5).sum() for counts in (first, second))
    return float((after - before) @ np.log(after / before))


def index_by_chance(first: np.ndarray, second: np.ndarray) -> float:
    """The index that two samples of one population exceed once in a thousand times."""
    bands = np.count_nonzero(first + second)
    return float(chdtri(max(bands - 1, 1), _FALSE_ALARMS) * (1 / first.sum() + 1 / second.sum()))


def describe_unseen(log: DecisionLog, new: NewCases) -> str:
    """Count and name the labels and the gaps that the log never had."""
    found = []
    for name in (name for name in described_columns(log) if new.unseen[name].any()):
        labels = as_categories(new.table[name][new.unseen[name].to_numpy()])
        held = [quoted(labels.cat.categories, 5)] if labels.notna().any() else []
        held += ["a blank"] if labels.hasnans else []
        found.append(f"{name!r} has {' and '.join(held)} in {rows_where(new.unseen[name])}")
    return (
        f"{new.unseen.any(axis=1).sum():,} of the {len(new.cases):,} new cases have values not "
        f"seen in the log: {'; '.join(found)}."
    )


def _large_shift(own: pd.Series, weights: Floats, new: pd.Series) -> float:
    """The stability index, or 0 if it is small or so few cases could show it by chance."""
    bands = [_bands(column, own) for column in (own, new)]
    size = max(band.max() for band in bands) + 1
    first = np.bincount(bands[0], at_effective_size(weights), size)
    second = np.bincount(bands[1], minlength=size).astype(float)
    first, second = first[used := first + second > 0], second[used]
    index = stability_index(first, second)
    return index if index > max(LARGE_SHIFT, index_by_chance(first, second)) else 0.0


def _bands(column: pd.Series, like: pd.Series) -> Ints:
    """Levels or tenths, with 0 for a gap. A value that many cases share is a band of its own."""
    if is_categorical(like):
        return column.cat.codes.to_numpy(np.int64) + 1
    tenths = np.nanquantile(like, np.arange(1, _BANDS) / _BANDS)
    heaps = like.value_counts(normalize=True).loc[lambda share: share >= 1 / _BANDS].index
    edges = np.unique(np.r_[tenths, heaps, np.nextafter(heaps.to_numpy(float), -np.inf)])
    return np.where(column.isna(), 0, np.searchsorted(edges, column) + 1)
