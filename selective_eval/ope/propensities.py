"""Whether the stated propensities can be those with which the actions were logged.

Within any set of contexts, ``1{action = a} / propensity`` averages the share of them in which
``a`` could be taken. That is at most 1, even where the logging policy never takes some actions.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from selective_eval.core import Bools, Check, Floats
from selective_eval.core.arrays import variance_inflation
from selective_eval.core.records import chance_of, rounded
from selective_eval.ope.columns import Input
from selective_eval.ope.features import Features

_ALARM_RATE = 0.001
_NEGLIGIBLE_EXCESS = 0.05
_FEWEST_ROWS = 20
_MOST_LEVELS = 30


def check_propensities(name: str, propensities: Floats, features: Features) -> Check:
    """Fail if an action was taken far more often, in some contexts, than its propensities say."""
    inputs, points, sample = features.inputs, features.points, features.sample
    actions, levels, weights = points[:, -1].astype(int), inputs[-1].levels or (), 1 / propensities
    # A few huge weights would dominate the variance. Capping them can only lower the average.
    caps = pd.Series(weights).groupby(actions).transform("quantile", 0.9)
    weights = np.minimum(weights, caps.to_numpy())
    tests = []
    for place, rows in _sets_of_contexts(inputs, points):
        own, taken, counts = weights[rows], actions[rows], sample.weights[rows]
        totals, size = np.bincount(taken, counts * own), counts.sum()
        variances = np.bincount(taken, counts**2 * own * (own - 1))
        for action in np.flatnonzero((np.bincount(taken) >= _FEWEST_ROWS) & (variances > 0)):
            if sample.clusters is not None:
                errors = counts * (own * (taken == action) - totals[action] / size)
                variances[action] *= variance_inflation(sample.clusters[rows], errors)
            score = (totals[action] - size) / np.sqrt(variances[action])
            tests.append((score, totals[action] / size, levels[action], place))
    if not tests:
        return Check("propensities", "not-testable", "No action was logged often enough to test.")
    score, ratio, action_name, place = max(tests)
    p_value = min(float(ndtr(-score)) * len(tests), 1.0)
    details = {"ratio": rounded(ratio), "p_value": rounded(p_value)}
    if p_value >= _ALARM_RATE or ratio < 1 + _NEGLIGIBLE_EXCESS:
        message = "No action was taken more often than its propensities allow."
        return Check("propensities", "pass", message, details)
    message = (
        f"The action {action_name!r} was taken at least {ratio:.2f} times as often as "
        f"{name!r} implies{place} ({chance_of(p_value)}). So the column is not "
        "the chance of the action that was logged, and the weighting methods are wrong. Correct "
        "it, or leave it out. Until then bayes-dr uses estimated propensities in its place."
    )
    return Check("propensities", "fail", message, details)


def _sets_of_contexts(inputs: Sequence[Input], points: Floats) -> Iterator[tuple[str, Bools]]:
    yield "", np.ones(len(points), dtype=bool)
    for own, values in zip(inputs[:-1], points.T, strict=False):
        if own.levels is not None:
            for code in np.argsort(-np.bincount(values.astype(int)), kind="stable")[:_MOST_LEVELS]:
                yield f", where {own.name!r} is {own.levels[code]!r}", values == code
            continue
        low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
        bands = {
            "very low": values <= low,
            "low": values <= middle,
            "middling": (values > low) & (values <= high),
            "high": values > middle,
            "very high": values > high,
            "extreme": (values <= low) | (values > high),
        }
        yield from ((f", where {own.name!r} is {band}", rows) for band, rows in bands.items())
