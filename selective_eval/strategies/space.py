"""Lay out a log for the search: the columns that a rule may read, and each case's stakes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from selective_eval.checks.overlap import Support
from selective_eval.core import Floats, InputError, Ints, unknown_name
from selective_eval.log.clusters import clusters, outcome_correlation
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import knocked_out
from selective_eval.log.roles import Roles
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.policy.policies import Policy
from selective_eval.strategies.bands import Bands
from selective_eval.strategies.effects import Cases, Effects
from selective_eval.strategies.families import Score
from selective_eval.strategies.objective import Chances, Objective, values_by_outcome
from selective_eval.strategies.search import Search, Space
from selective_eval.strategies.settings import Aims

# How many bands to cut a score into: on its own, within segments, and as a matrix's old score.
_FINE_BANDS, _COARSE_BANDS, _OLD_SCORE_BANDS = 100, 20, 4
# And a feature: for a tree, and for segments if it is a number or a category.
_TREE_BANDS, _NUMERIC_SEGMENTS, _CATEGORY_SEGMENTS = 12, 3, 8
# A smaller group's acceptance rate is mostly chance.
_FEWEST_IN_A_GROUP = 30


def require_sound_aims(aims: Aims, roles: Roles, has_stakes: bool) -> None:
    """Refuse, before any sampling, what a recommendation could not honour."""
    if aims.objective == "profit" and not has_stakes:
        raise InputError("--objective profit needs --gain and --loss. Give both.")
    if aims.max_gap is not None and not roles.groups:
        raise InputError("--max-gap needs the column of groups. Evaluate with --group.")
    for name in aims.split_on:
        if name in roles.groups:
            raise InputError(f"--split-on names the group {name!r}, which no strategy may read.")
        if name == roles.period:
            raise InputError(
                f"--split-on names the period {name!r}. A rule on past periods could not apply to "
                "new cases."
            )
        if name not in (allowed := [x for x in roles.modelled if x not in roles.groups]):
            raise InputError(f"--split-on: {unknown_name('feature', name, allowed)}")


def old_policy(log: DecisionLog) -> Policy | None:
    """Today's own score, whose cut-off could be moved."""
    if (name := log.roles.old_score) is None:
        return None
    values, is_safer = log.cases[name].to_numpy(float), name in log.roles.higher_is_safer
    return Policy(name, -values, "safety-score") if is_safer else Policy(name, values)


def score_column(log: DecisionLog, policy: Policy) -> pd.Series:
    """A policy on the user's scale, under the name of the column that it came from, if any."""
    values = pd.Series(policy.as_given(policy.values), log.cases.index)
    sources = (name for name in (policy.name, *log.roles.carried) if name in log.cases)
    name = next((own for own in sources if log.cases[own].equals(values)), policy.name)
    return as_grades(log, values.rename(name))


def as_grades(log: DecisionLog, column: pd.Series) -> pd.Series:
    """Give a graded score its labels again, so that the rules can name them."""
    codes: Mapping[str, float] = log.ledger.label_codes.get(str(column.name), {})
    if not codes or column.dtype.kind != "f":
        return column
    grades = pd.CategoricalDtype(sorted(codes, key=codes.__getitem__), ordered=True)
    return column.map({code: label for label, code in codes.items()}).astype(grades)


def rule_columns(log: DecisionLog, policies: Sequence[Policy], aims: Aims) -> pd.DataFrame:
    """The columns that rules may read, for every case."""
    scores = {own.name: own for own in (score_column(log, policy) for policy in policies)}
    named = {name: log.cases[name] for name in aims.split_on if name not in scores}
    barred = knocked_out(log)
    # A knocked-out case needs no score. Its blank must not put "or blank" into the rules.
    return pd.DataFrame(
        {
            name: own.mask(barred & own.isna(), own.dropna().max()).array
            if name in scores
            else own.array
            for name, own in (scores | named).items()
        }
    )


def are_large_groups(rows: pd.Series) -> pd.Series:
    """From each group's number of rows, mark those that count towards a gap between groups."""
    return rows >= min(_FEWEST_IN_A_GROUP, rows.max())


def search_of(
    objective: Objective,
    aims: Aims,
    model: OutcomeModel | None,
    support: Support,
    policies: Sequence[Policy],
    old: Policy | None,
    table: pd.DataFrame,
    rows: Ints,
) -> Search:
    """Set up the search on some ``rows`` of the `rule_columns`. ``old`` is one of the policies."""
    log, (groups, group_columns) = objective.log, _groups(objective.log, rows)
    if_good, if_bad = (own[rows] for own in values_by_outcome(objective, model))
    cases = Cases(
        log.weights[rows],
        np.unique(clusters(log)[rows], return_inverse=True)[1],
        _design_effects(log)[rows],
        log.accepted[rows],
        knocked_out(log)[rows],
        **vars(Chances.of(objective, rows)),
        if_good=if_good,
        if_bad=if_bad,
        groups=groups,
        excess_unsupported=_excess_unsupported(support)[rows] * (objective.fit is not None),
    )
    effects = Effects(cases, objective, aims, group_columns)
    return Search(effects, _space(log, policies, old, table.iloc[rows], aims))


def _space(
    log: DecisionLog,
    policies: Sequence[Policy],
    old: Policy | None,
    table: pd.DataFrame,
    aims: Aims,
) -> Space:
    fine, coarse, old_bands, roles = {}, {}, None, log.roles
    for policy in policies:
        column = table[score_column(log, policy).name]
        sign = -1 if policy.kind in ("safety-score", "rule") else 1
        refuses = roles.unscored == "refuse"
        fine[column.name] = Score(Bands.of(column, _FINE_BANDS, sign), refuses)
        coarse[str(column.name)] = Score(Bands.of(column, _COARSE_BANDS, sign), refuses)
        if policy is old:
            is_cut = column.name == roles.old_score
            old_bands = Bands.of(
                column, _OLD_SCORE_BANDS, sign, roles.old_cutoff if is_cut else None
            )
    named = [table[name] for name in aims.split_on if name not in fine]
    segments = [
        Bands.of(x, _CATEGORY_SEGMENTS if x.dtype == "category" else _NUMERIC_SEGMENTS)
        for x in named
    ]
    features = [Bands.of(column, _TREE_BANDS) for column in named]
    segments = [bands for bands in segments if len(bands) > 1]
    features = [bands for bands in features if len(bands) > 1]
    return Space(table, list(fine.values()), coarse, old_bands, segments, features)


def _design_effects(log: DecisionLog) -> Floats:
    """1 + correlation × (size - 1), for the cases of one cluster that had the same decision."""
    alike = 2 * clusters(log) + log.accepted
    return 1 + outcome_correlation(log) * (np.bincount(alike, log.weights)[alike] / log.weights - 1)


def _groups(log: DecisionLog, rows: Ints) -> tuple[Floats, list[slice]]:
    blocks = [
        pd.get_dummies(log.cases[name].iloc[rows], dummy_na=True) for name in log.roles.groups
    ]
    marks = [own.loc[:, are_large_groups(own.sum())] for own in blocks]
    ends = np.cumsum([0, *(own.shape[1] for own in marks)])
    matrix = np.hstack([np.zeros((len(rows), 0)), *(own.to_numpy(float) for own in marks)])
    return matrix, [slice(*ends[k : k + 2]) for k in range(len(marks))]


def _excess_unsupported(support: Support) -> Floats:
    """The overlap check reads a sample of the log, and only that sample counts here."""
    marks = np.zeros(len(support.log))
    marks[support.sample] = support.unsupported[support.sample] - support.limit
    return marks * ~support.log.accepted
