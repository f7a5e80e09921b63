"""Each feature's effect on the chances of refusal and of failure, as its partial dependence.

    chance(v) = the cases' mean chance, with the feature set to v and all else as it was
    effect(v) = chance(v) - the mean of chance over the feature's own values

Chances, unlike slopes, mean the same in every model, and join a number's line, spline and missing
flag. The cases that a rule declines are outside the two equations, and take no part.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from selective_eval.core import Floats, InputError, as_tuple, quoted, unknown_name
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import refused_by_choice, some_of
from selective_eval.outcomes.imputer import summarise
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.tables.frames import is_categorical

EQUATIONS = ("refusal", "failure")
_POOL, _CASES, _BANDS = 10_000, 200, 20
_DRAWS_OF_A_RUN = 200
_MOST_FEATURES, _MOST_LEVELS = 30, 12
# From the 1st to the 99th percentile, so that no outlier stretches the curve.
_QUANTILES = ndtr(np.linspace(-2.326, 2.326, 15))


@dataclass(frozen=True, eq=False)
class Effect:
    """One feature's effect.

    Attributes
    ----------
    values
        Where it was computed, in order. Any missing value comes last.
    levels_left_out
        How many rarer levels of a category are not among them.
    changes
        For ``"refusal"`` and ``"failure"``, where the feature enters them: the ``estimate``,
        ``lower`` and ``upper`` at each value.
    """

    values: pd.Series
    levels_left_out: int
    changes: dict[str, pd.DataFrame]


def feature_effects(
    model: OutcomeModel, features: str | Sequence[str], level: float
) -> dict[str, Effect]:
    """Give the effects of some features, or else of all."""
    if model.sampled is None and not refused_by_choice(model.log).any():
        raise InputError(
            "Rules made every refusal, so no model of the features was sampled. For their effects "
            "on failure, evaluate with --method cfbi-probit."
        )
    runs = max(1, len(model.assumed_rho))
    few = model.thinned(max(1, model.size // (runs * _DRAWS_OF_A_RUN)))
    return {name: _effect(few, name, level) for name in _chosen(model.log, as_tuple(features))}


def _chosen(log: DecisionLog, features: Sequence[str]) -> Sequence[str]:
    """A stratum often has deciders of its own, so its effect cannot be told from theirs."""
    names = [name for name in log.encoding.columns if name not in log.roles.strata]
    if not names:
        raise InputError("The model has no features. Evaluate with --features.")
    for name in features:
        if name not in names:
            raise unknown_name("feature", name, names)
    if not features and len(names) > _MOST_FEATURES:
        raise InputError(
            f"There are {len(names):,} features, too many for one figure. Choose some with "
            f"--features, from {quoted(names)}."
        )
    return features or names


def _effect(model: OutcomeModel, name: str, level: float) -> Effect:
    log = model.log
    column, weights = log.cases[name][log.passed], log.weights[log.passed]
    shares = (_level_weights if is_categorical(column) else _grid_weights)(column, weights)
    values = pd.Series(shares.index, dtype=column.dtype)
    copies = _at_each(_typical_cases(model, name, values.iloc[[shares.argmax()]]), name, values)
    means = [x.reshape(2, len(values), -1).mean(axis=2) for x in _chances(model, copies)]
    changes = {}
    for equation, chance in zip(EQUATIONS, np.swapaxes(means, 0, 1), strict=True):
        if _enters(log, name, equation):
            change = chance - np.average(chance, axis=1, weights=shares, keepdims=True)
            ends = np.transpose(summarise(change, level, model.rho_of_draws))
            changes[equation] = pd.DataFrame(ends, columns=["estimate", "lower", "upper"])
    left_out = column.nunique(dropna=False) - len(values) if is_categorical(column) else 0
    return Effect(values, left_out, changes)


def _typical_cases(model: OutcomeModel, name: str, usual: pd.Series) -> pd.DataFrame:
    """A weighted sample, spread evenly over both chances. A random one would be several % off."""
    pool = some_of(model.log, model.log.passed, _POOL)
    refusal, failure = next(_chances(model, _at_each(pool.cases, name, usual)))
    order = np.lexsort((failure, np.ceil(_BANDS * pd.Series(refusal).rank(pct=True))))
    below = np.cumsum(pool.weights[order]) / pool.weights.sum()
    return pool.cases.iloc[order[np.searchsorted(below, (np.arange(_CASES) + 0.5) / _CASES)]]


def _at_each(cases: pd.DataFrame, name: str, values: pd.Series) -> pd.DataFrame:
    """A copy of the cases for each of a feature's values."""
    copies = pd.concat([cases] * len(values), ignore_index=True)
    copies[name] = values.repeat(len(cases)).array
    return copies


def _level_weights(column: pd.Series, weights: Floats) -> pd.Series:
    """The commonest levels, in their own order, with the weight of each."""
    totals = pd.Series(weights).groupby(column.array, dropna=False, observed=True).sum()
    return totals[totals.rank(method="first", ascending=False) <= _MOST_LEVELS]


def _grid_weights(column: pd.Series, weights: Floats) -> pd.Series:
    """A grid over a numeric column, and any NaN, with the weight of the cases nearest to each."""
    known = column.dropna().to_numpy()
    grid = np.unique(known)
    if len(grid) > len(_QUANTILES):
        # The median of the distinct values still shows a column that is nearly always zero.
        grid = np.union1d(np.quantile(known, _QUANTILES), np.median(grid))
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, column)
    values = np.append(grid, np.nan) if column.hasnans else grid
    places = np.where(column.isna(), len(grid), nearest)
    return pd.Series(np.bincount(places, weights, len(values)), values)


def _chances(model: OutcomeModel, cases: pd.DataFrame) -> Iterator[Floats]:
    """Stream two rows: the chance of being refused, and that of failing if accepted."""
    for refusal, if_accepted, if_refused in model.require_sampled().by_decision(cases):
        yield np.array([refusal, refusal * if_refused + (1 - refusal) * if_accepted])


def _enters(log: DecisionLog, name: str, equation: str) -> bool:
    if equation == "refusal":
        return bool(refused_by_choice(log).any()) and name not in log.encoding.outcome_only
    return name not in log.encoding.decision_only
