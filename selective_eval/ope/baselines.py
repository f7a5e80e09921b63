"""Value each baseline on the cases of the policies that are set against it."""

from collections.abc import Mapping

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import NearestNeighbors

from selective_eval.core import LOGGED, Floats
from selective_eval.kernel.targets import Cases, Targets, first_equal
from selective_eval.ope.action_models import logging_policy
from selective_eval.ope.cases import Rule, contexts_of, with_actions
from selective_eval.ope.features import Features
from selective_eval.ope.folds import MOST_FOR_TREES, in_blocks
from selective_eval.ope.roster import Roster

# With more actions than this, one is drawn for each case.
_MOST_LISTED = 4


def with_baselines(
    policies: Mapping[str, Cases], logged: Cases, rules: Mapping[str, Rule], features: Features
) -> tuple[Roster, Targets]:
    """Apply the logging policy, and each of ``rules`` that covers them, to every policy's cases.

    The log as it stands is the last target. It goes unnamed if all the policies share other cases.
    """
    width = features.context_columns
    targets = Targets.of([*policies.values(), logged], width)
    labels = first_equal(np.roll(targets.context_shares, 1, axis=1))[1:] * features.has_action
    entries = {name: (name, int(label)) for name, label in zip(policies, labels, strict=True)}
    owners = {label: name for name, label in reversed(entries.values())}
    added = {}
    for label, owner in sorted(owners.items()):
        found = {
            name: rule.applied_to(policies[owner], width)
            for name, rule in rules.items()
            if entries[name][1] != label
        }
        if label:
            found[LOGGED] = _as_logged(policies[owner], logged, features)
        for policy, cases in found.items():
            if cases is not None:
                name = policy if len(owners) == 1 else f"{policy}, on the cases of {owner}"
                added[name], entries[name] = cases, (policy, label)
    entries.setdefault(LOGGED, (LOGGED, 0))
    if added:
        targets = Targets.of([*policies.values(), *added.values(), logged], width)
    return Roster(entries), targets


def _as_logged(cases: Cases, logged: Cases, features: Features) -> Cases:
    """Take the actions that were logged in those contexts, or else a model of the logger's."""
    width = features.context_columns
    found = Rule(logged, list(range(width))).applied_to(cases, width)
    if found is None:
        contexts = contexts_of(cases, width)
        found = (
            _modelled_actions(contexts, features)
            if features.is_discrete
            else _matched_amounts(contexts, features)
        )
    # The logging policy is estimated from the log, so it has at most the log's number of draws.
    return found._replace(draws=min(found.size, logged.draws))


def _modelled_actions(contexts: Cases, features: Features) -> Cases:
    model, cases = logging_policy(features), np.arange(len(contexts.rows))
    count = features.inputs[-1].logged_levels
    tables = map(model.table, in_blocks(contexts.rows))
    if count <= _MOST_LISTED or len(cases) * count <= MOST_FOR_TREES:
        actions = np.tile(np.arange(count, dtype=float), len(cases))
        return with_actions(contexts, cases.repeat(count), actions, np.vstack([*tables]).ravel())
    rng = np.random.default_rng(0)
    drawn = [(own.cumsum(axis=1)[:, :-1] < rng.random((len(own), 1))).sum(axis=1) for own in tables]
    return with_actions(contexts, cases, np.concatenate(drawn).astype(float), 1.0)


def _matched_amounts(contexts: Cases, features: Features) -> Cases:
    """Borrow the nearest logged case's amount, and correct it by the amounts' linear trend."""
    points = features.points[features.sample.representative[:MOST_FOR_TREES]]
    logged, wanted = features.standardised(points[:, :-1]), features.standardised(contexts.rows)
    trend = RidgeCV(np.logspace(-1, 4, 11)).fit(logged, points[:, -1])
    nearest = NearestNeighbors(n_neighbors=1).fit(logged).kneighbors(wanted)[1][:, 0]
    actions: Floats = points[nearest, -1] + (wanted - logged[nearest]) @ trend.coef_
    return with_actions(contexts, np.arange(len(wanted)), actions, 1.0)
