"""Whether rows look clustered, though no cluster was given."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from selective_eval.core import Check, Floats, Ints
from selective_eval.core.arrays import variance_inflation
from selective_eval.kernel.pivots import distinct_rows
from selective_eval.kernel.posterior import FEW_VALUES
from selective_eval.ope.folds import MOST_FOR_TREES, in_blocks
from selective_eval.ope.study import BanditStudy

_ID_LIKE = re.compile(
    r"(^|[\W_])id($|[\W_])|customer|client|user|account|member|borrower|patient|person|subject"
    r"|household|session|class|school|teacher|store|branch|clinic|village|cluster",
    re.IGNORECASE,
)
_LABELS = ("string", "integer", "floating", "categorical")
_FEWEST_GROUPS, _HARMFUL_INFLATION = 5, 1.5


class _Finding(NamedTuple):
    fails: bool
    correlated: bool
    same_action: bool
    inflation: float
    subject: str


def id_like(names: Iterable[object]) -> list[str]:
    """Pick the names that suggest a person or a group."""
    return [name for name in map(str, names) if _ID_LIKE.search(name)]


def id_codes(unused: pd.DataFrame, order: Ints) -> dict[str, Ints]:
    """Number the labels of such columns, for the rows in this order. A blank is -1."""
    kinds = {name: pd.api.types.infer_dtype(unused[name]) for name in id_like(unused.columns)}
    return {name: pd.factorize(unused[name])[0][order] for name in kinds if kinds[name] in _LABELS}


def check_repeats(study: BanditStudy) -> Check | None:
    """Fail if groups of rows share their action and have correlated rewards. Warn of either."""
    if study.roles.cluster is not None:
        return None
    found, residuals = [], None
    for subject, groups, is_named in _groupings(study):
        sizes = np.bincount(groups)
        can_harm = sizes @ sizes >= _HARMFUL_INFLATION * len(groups)
        if not can_harm or np.count_nonzero(sizes) < _FEWEST_GROUPS:
            continue
        if (same_action := _share_their_action(study, groups)) or is_named:
            residuals = _linear_residuals(study) if residuals is None else residuals
            inflation = variance_inflation(groups, residuals)
            by_chance = 1 + 3 * np.sqrt(2 * (sizes @ (sizes - 1))) / len(groups)
            correlated = bool(inflation > max(_HARMFUL_INFLATION, by_chance))
            if same_action or correlated:
                found.append(
                    _Finding(
                        same_action and correlated, correlated, same_action, inflation, subject
                    )
                )
    if not found:
        return None
    fails, correlated, same_action, inflation, subject = max(
        found, key=lambda own: (own.fails, own.correlated)
    )
    signs = ["share their action"] if same_action else []
    if correlated:
        signs.append(
            f"have correlated rewards, so the effective sample size is {1 / inflation:.0%} of the "
            "number of rows"
        )
    message = (
        f"{subject} {' and '.join(signs)}. The intervals assume independent rows, and "
        f"{'are' if fails else 'may be'} too narrow. Name the person or the group with --cluster."
    )
    return Check("repeated-rows", "fail" if fails else "warn", message, {"inflation": inflation})


def _groupings(study: BanditStudy) -> Iterator[tuple[str, Ints, bool]]:
    """Yield ways to group the rows, and whether a column's name suggests each."""
    points, order = study.problem.inputs, np.argsort(study.file_rows)
    for name, codes in study.ids.items():
        alone = codes.max() + 1 + np.arange(len(codes))
        yield f"Rows with the same {name!r}", np.where(codes < 0, alone, codes), True
    if study.features.has_action and not _is_sorted(points[order], study.problem.rewards[order, 0]):
        runs = np.r_[0, np.cumsum(np.diff(points[order, -1]) != 0)]
        yield "Runs of neighbouring rows", runs[np.argsort(order)], False
    contexts, rewards = points[:, : study.features.context_columns], study.problem.rewards
    for subject, keys, identifiers in (
        ("Rows with the very same context", contexts, contexts),
        ("Rows that are copies of each other", np.c_[points, rewards], rewards),
    ):
        groups = distinct_rows(keys)[1]
        if any(_identifies_groups(column, groups.max() + 1) for column in identifiers.T):
            yield subject, groups, False


def _is_sorted(points: Floats, rewards: Floats) -> bool:
    """Whether a file was sorted by a number, or by the action within the levels of a context."""
    runs, actions = np.count_nonzero(np.diff(points[:, -1])) + 1, len(np.unique(points[:, -1]))
    if runs == actions <= FEW_VALUES:
        return True
    for column in (*points.T[:-1], rewards):
        steps, levels = np.diff(column)[np.diff(column) != 0], len(np.unique(column))
        if len(steps) > len(column) / 4 and abs(np.sign(steps).mean()) > 0.9:
            return True
        if len(steps) < levels <= runs <= levels * min(actions, FEW_VALUES):
            return True
    return False


def _identifies_groups(column: Floats, groups: int) -> bool:
    """Whether a column has nearly a value for each group, so that repeats are not by chance."""
    values = np.unique(column)
    return len(values) > max(20, 0.7 * groups) and len(np.unique(np.diff(values).round(9))) > 5


def _share_their_action(study: BanditStudy, groups: Ints) -> bool:
    """Whether successive rows of a group agree on the action, with a kappa over one half."""
    if not study.features.has_action:
        return True
    actions = np.unique(study.problem.inputs[:, -1], return_inverse=True)[1]
    usual = np.sum((np.bincount(actions) / len(actions)) ** 2)
    chance = usual if study.ratios is None else max(usual, study.propensities.mean())
    order = np.lexsort((study.file_rows, groups))
    agree = np.diff(actions[order]) == 0
    # A run shares its action by definition, so there the changes between runs count too.
    is_within = np.diff(groups[order]) == 0
    are_runs = (np.diff(study.file_rows[order]) > 0).all() and not agree[~is_within].any()
    return bool(agree[is_within | are_runs].mean() > (1 + chance) / 2)


def _linear_residuals(study: BanditStudy) -> Floats:
    """A flexible model would learn each group's own level, and so hide it."""
    features, rewards = study.features, study.problem.rewards[:, 0]
    train = features.sample.representative[:MOST_FOR_TREES]
    model = Ridge().fit(features.standardised(features.points[train]), rewards[train])
    blocks = map(features.standardised, in_blocks(features.points))
    return features.sample.shares * (rewards - np.concatenate([*map(model.predict, blocks)]))
