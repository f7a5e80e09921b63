"""Tabulate the reward's and the outcome's distributions, and compare policies'."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from selective_eval.core import Floats, InputError
from selective_eval.kernel import distribution
from selective_eval.kernel.debiased import debias
from selective_eval.kernel.first_stage import FirstStage
from selective_eval.kernel.fusion import BothStages, at_logged_rows
from selective_eval.kernel.posterior import Posterior
from selective_eval.kernel.reweighting import by_balancing
from selective_eval.ope.settings import OpeSettings
from selective_eval.ope.study import BanditStudy

_ENDS = ["value", "lower", "upper"]


def reward_tables(
    study: BanditStudy, stage: FirstStage, settings: OpeSettings
) -> dict[str, pd.DataFrame]:
    """Return the tables that describe the first reward's distribution, and compare policies'."""
    problem, names, level = study.problem, study.roster.names, settings.level
    rewards = problem.rewards[:, 0]
    grid = distribution.reward_grid(rewards)
    features = distribution.kernel_features(stage, rewards, grid, problem.reward_lengthscales[0])
    embeddings = distribution.each_policy(stage, features, len(names))
    bands = np.clip([np.c_[(each.mean, *each.interval(level))] for each in embeddings], 0.0, 1.0)
    witnesses, comparisons = [], []
    for (policy, baseline), alike in study.roster.pairs(settings.baseline).items():
        found = distribution.witness(stage, features, study.contrast(*alike), level)
        pair = {"policy": policy, "baseline": baseline}
        ends = {"value": found.mean, "lower": found.lower, "upper": found.upper}
        witnesses.append(pd.DataFrame({**pair, "reward": grid, **ends}))
        tail = found.tail_probability
        comparisons.append({**pair, "tail_probability": tail, "differs": tail < 1 - level})
    del features
    known = [("mean", np.nan, rewards)]
    known += [
        ("probability-above", cut, (rewards > cut).astype(float)) for cut in settings.thresholds
    ]
    functions = settings.functions or {}
    known += [(name, np.nan, _apply(name, f, rewards)) for name, f in functions.items()]
    means = distribution.means(stage, np.column_stack([x for *_, x in known]), len(names), level)
    return {
        **_described(
            study, stage, "reward", rewards, ([own[:2] for own in known], means), settings
        ),
        "embedding": _long(names, pd.DataFrame({"reward": grid}), bands),
        "witness": pd.concat(witnesses, ignore_index=True),
        "comparisons": pd.DataFrame(comparisons),
    }


def outcome_tables(
    study: BanditStudy, first: FirstStage, value: Posterior, settings: OpeSettings
) -> dict[str, pd.DataFrame]:
    """Describe the distribution of the outcome, whose mean is the headline's ``value``."""
    link, model = study.problem.full_link, study.problem.outcome_regression()
    second = FirstStage(model, at_logged_rows(link.rewards, first.average.weights), False)
    stage = BothStages.of(first, debias(second, by_balancing(second), link.outcomes[:, 0], None))
    mean = distribution.Ranges(value.ends(settings.level)[:, None], value.normal.covariance[None])
    tables = _described(
        study, stage, "outcome", link.outcomes[:, 0], ([("mean", np.nan)], mean), settings
    )
    return {f"outcome_{name}": table for name, table in tables.items()}


def _described(
    study: BanditStudy,
    stage: FirstStage,
    quantity: str,
    values: Floats,
    means: tuple[list[tuple[str, float]], distribution.Ranges],
    settings: OpeSettings,
) -> dict[str, pd.DataFrame]:
    """Add quantiles and tails to some labelled means, subtract them by pair, and give the CDF."""
    names, level, grid = study.roster.names, settings.level, distribution.reward_grid(values)
    labels, parts = [*means[0]], [means[1]]
    if len(settings.quantiles):
        shares = np.array(settings.quantiles, float)
        labels += [("quantile", share) for share in shares]
        parts.append(distribution.quantiles(stage, values, shares, len(names), level))
    labels += [("cvar-lowest", settings.tail), ("cvar-highest", settings.tail)]
    parts.append(distribution.tail_means(stage, values, settings.tail, len(names), level))

    rows = pd.DataFrame(labels, columns=["statistic", "at"])
    pairs = study.roster.pairs(settings.baseline)
    effects = pd.DataFrame(list(pairs), columns=["policy", "baseline"]).merge(rows, how="cross")
    places = [[names.index(name) for name in alike] for alike in pairs.values()]
    effects[_ENDS] = np.vstack([part.difference(*pair) for pair in places for part in parts])
    curves = distribution.cdf(stage, values, grid, len(names), level)
    return {
        "statistics": _long(names, rows, np.hstack([part.ends for part in parts])),
        "effects": effects,
        "cdf": _long(names, pd.DataFrame({quantity: grid}), curves),
    }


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
