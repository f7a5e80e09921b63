"""Tabulate the reward's distribution under each policy, and compare distributions."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from selective_eval.core import LOGGED, Floats, InputError
from selective_eval.kernel import distribution
from selective_eval.kernel.first_stage import FirstStage, is_event
from selective_eval.ope.settings import OpeSettings
from selective_eval.ope.study import BanditStudy

_ENDS = ["value", "lower", "upper"]
_ALL_PAIRS_UP_TO = 3


def _pairs_to_compare(policies: Sequence[str], baseline: str | None) -> list[tuple[str, str]]:
    """Set each policy against the baseline, or against the logging policy and a few others."""
    if baseline is not None:
        return [(name, baseline) for name in (*policies, LOGGED) if name != baseline]
    others = list(combinations(policies, 2)) if len(policies) <= _ALL_PAIRS_UP_TO else []
    return [(name, LOGGED) for name in policies] + others


def reward_tables(
    study: BanditStudy, stage: FirstStage, settings: OpeSettings
) -> dict[str, pd.DataFrame]:
    """Return the tables that describe the first reward's distribution, and compare policies'."""
    problem, names, level = study.problem, [*study.policies, LOGGED], settings.level
    rewards, pairs = problem.rewards[:, 0], _pairs_to_compare(study.policies, settings.baseline)
    grid = distribution.reward_grid(rewards)
    features = distribution.kernel_features(stage, rewards, grid, problem.reward_lengthscales[0])
    embeddings = distribution.each_policy(stage, features, len(names))
    bands = np.clip([np.c_[(each.mean, *each.interval(level))] for each in embeddings], 0.0, 1.0)
    witnesses, comparisons = [], []
    for policy, baseline in pairs:
        found = distribution.witness(stage, features, study.contrast(policy, baseline), level)
        pair = {"policy": policy, "baseline": baseline}
        ends = {"value": found.mean, "lower": found.lower, "upper": found.upper}
        witnesses.append(pd.DataFrame({**pair, "reward": grid, **ends}))
        tail = found.tail_probability
        comparisons.append({**pair, "tail_probability": tail, "differs": tail < 1 - level})
    curves = distribution.cdf(stage, rewards, grid, len(names), level)
    return {
        **_statistics(stage, rewards, names, pairs, settings),
        "cdf": _long(names, pd.DataFrame({"reward": grid}), curves),
        "embedding": _long(names, pd.DataFrame({"reward": grid}), bands),
        "witness": pd.concat(witnesses, ignore_index=True),
        "comparisons": pd.DataFrame(comparisons),
    }


def _statistics(
    stage: FirstStage,
    rewards: Floats,
    names: list[str],
    pairs: Sequence[tuple[str, str]],
    settings: OpeSettings,
) -> dict[str, pd.DataFrame]:
    """Return the statistics under each policy, and their differences for each pair."""
    known, level = [("mean", np.nan, rewards)], settings.level
    for cut in settings.thresholds:
        known.append(("probability-above", cut, (rewards > cut).astype(float)))
    functions = settings.functions or {}
    known += [(name, np.nan, _apply(name, f, rewards)) for name, f in functions.items()]
    values = np.column_stack([column for *_, column in known])

    labels = [(name, at) for name, at, _ in known]
    parts = [distribution.means(stage, values, len(names), level)]
    if len(settings.quantiles):
        shares = np.array(settings.quantiles, float)
        labels += [("quantile", share) for share in shares]
        parts.append(distribution.quantiles(stage, rewards, shares, len(names), level))
    labels += [("cvar-lowest", settings.tail), ("cvar-highest", settings.tail)]
    parts.append(distribution.tail_means(stage, rewards, settings.tail, len(names), level))

    rows = pd.DataFrame(labels, columns=["statistic", "at"])
    effects = pd.DataFrame(pairs, columns=["policy", "baseline"]).merge(rows, how="cross")
    places = [[names.index(name) for name in pair] for pair in pairs]
    effects[_ENDS] = np.vstack([part.difference(*pair) for pair in places for part in parts])
    ends, probabilities = np.hstack([part.ends for part in parts]), np.flatnonzero(is_event(values))
    ends[:, probabilities] = np.clip(ends[:, probabilities], 0.0, 1.0)
    return {"statistics": _long(names, rows, ends), "effects": effects}


def _apply(name: str, function: Callable[[Floats], Floats], rewards: Floats) -> Floats:
    values = np.asarray(function(rewards.copy()), dtype=float)
    if values.shape != rewards.shape or not np.isfinite(values).all():
        raise InputError(f"The function {name!r} must return one finite number for each reward.")
    return values


def _long(policies: Sequence[str], labels: pd.DataFrame, ends: Floats) -> pd.DataFrame:
    """Flatten an array of (policy, label, [value, lower, upper])."""
    table = pd.DataFrame({"policy": policies}).merge(labels, how="cross")
    table[_ENDS] = ends.reshape(-1, len(_ENDS))
    return table
