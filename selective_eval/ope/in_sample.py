"""Whether a policy was fitted to this log's rewards, so that its estimated value is too high.

There are two tests. The residual test asks whether it keeps the logged action just where the
held-out residual is high, which a real gain does far less. The agreement test asks whether it
agrees with a simple learner of this log more than it would if the rewards' noise were redrawn.
"""

import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeClassifier

from selective_eval.core import LOGGED, Check, Ints, quoted
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.pivots import spread_sample
from selective_eval.ope.folds import MOST_FOR_TREES
from selective_eval.ope.learners import Learners
from selective_eval.ope.study import BanditStudy

# The residual test's critical z-score, interpolated by the z-score of the policy's apparent gain.
# It rises because the reward model leaves part of a real gain in the residuals.
_CRITICAL_Z_BY_GAIN = {4.5: 2.8, 10: 6, 1_000: 300}
_CRITICAL_AGREEMENT_Z = 3.0
# A policy counts as a simple rule if one reproduces this share of its choices.
_SIMPLE_IF_MATCHED = 0.98
_MOST_MATCHED = 2_000
# Rules this simple can overfit only a little.
_TWO_CUTOFFS = DecisionTreeClassifier(max_leaf_nodes=3, random_state=0)
_LINEAR_RULE = LogisticRegression(C=1e3, solver="newton-cg")


def check_in_sample(
    study: BanditStudy, estimate: Gaussian, declared: Collection[str]
) -> Check | None:
    """Fail the policies that look fitted to the logged rewards, unless ``declared`` otherwise."""
    if not study.features.has_action or not study.features.context_columns:
        return None
    residuals = study.debiased.held_out(study.problem.rewards[:, 0])
    tested = [name for name in study.policies if name not in declared]
    learners = Learners(study, residuals)
    failed = [name for name in tested if _looks_fitted(name, learners, estimate)]
    details = {"failed_for": failed, "declared": list(declared)}
    if not failed:
        found = ["No policy shows signs of having seen the logged rewards."] if tested else []
        if declared:
            found.append(f"Declared to be built on other data: {quoted(declared)}.")
        return Check("in-sample", "pass", " ".join(found), details)
    message = (
        f"{quoted(failed)} may have been fitted to this log: it follows noise in the rewards, "
        "and so would do worse on new cases. Choose each "
        "row's action with a model that was fitted to other rows. If it was built on other data, "
        f"declare that with --out-of-sample {failed[0]}."
    )
    return Check("in-sample", "fail", message, details)


def _looks_fitted(name: str, learners: Learners, estimate: Gaussian) -> bool:
    study, residuals = learners.study, learners.residuals
    favoured = _favoured(study, study.policies.index(name))
    if _is_matched_by(_TWO_CUTOFFS, study, favoured):
        return False
    weights = study.problem.sample.weights * (favoured >= 0)
    agrees = favoured == study.features.action_classes(study.features.points[:, -1])
    centred_agreement = (agrees - np.average(agrees, weights=weights)) * (favoured >= 0)
    terms = weights * centred_agreement * (residuals - np.average(residuals, weights=weights))
    residual_z = abs(terms.sum()) / np.sqrt(
        study.problem.sample.sandwich(terms[:, None]).item() + 1e-300
    )
    contrast = study.contrast(*study.roster.alike(name, LOGGED) or (name, name))
    gain_z = abs(contrast @ estimate.mean) / np.sqrt(
        abs(contrast @ estimate.covariance @ contrast) + 1e-300
    )
    critical_z = np.interp(gain_z, list(_CRITICAL_Z_BY_GAIN), list(_CRITICAL_Z_BY_GAIN.values()))
    if residual_z > critical_z and not _is_matched_by(_LINEAR_RULE, study, favoured):
        return True
    gain_in_residuals = centred_agreement * terms.sum() / (weights @ centred_agreement**2 + 1e-300)
    return learners.agreement_z(favoured, gain_in_residuals) > max(
        _CRITICAL_AGREEMENT_Z, float(gain_z) / 2
    )


def _favoured(study: BanditStudy, place: int) -> Ints:
    """In each logged row's context, the action that a policy favours more than usual, or -1."""
    targets, features = study.problem.targets, study.features
    points = np.flatnonzero(targets.shares[:, place])
    shares, contexts = targets.shares[points, place], targets.contexts[points]
    classes = features.action_classes(targets.points[points, -1])
    excess = (
        shares / targets.context_shares[contexts, place] - np.bincount(classes, shares)[classes]
    )
    order = np.lexsort((classes, excess.round(6)))
    favoured = np.full(targets.contexts.max() + 1, -1)
    favoured[contexts[order]] = classes[order]
    logged = favoured[targets.contexts[study.places]]
    if shares @ np.isin(contexts, targets.contexts[study.places]) > 0.5:
        return logged
    # Its cases are new, so each logged row borrows the nearest one's action.
    rows = spread_sample(len(logged), MOST_FOR_TREES)
    points = points[spread_sample(len(points), MOST_FOR_TREES)]
    search = NearestNeighbors(n_neighbors=1).fit(features.standardised(targets.points[points, :-1]))
    nearest = search.kneighbors(features.standardised(features.points[rows, :-1]))[1][:, 0]
    logged[rows] = favoured[targets.contexts[points[nearest]]]
    return logged


def _is_matched_by(model: Any, study: BanditStudy, favoured: Ints) -> bool:
    rows = np.flatnonzero(favoured >= 0)
    rows = rows[spread_sample(len(rows), _MOST_MATCHED)]
    if len(np.unique(labels := favoured[rows])) < 2:
        return True
    inputs = study.features.standardised(study.features.points[rows, :-1])
    with warnings.catch_warnings(action="ignore"):  # A perfect separation never converges.
        return bool(clone(model).fit(inputs, labels).score(inputs, labels) >= _SIMPLE_IF_MATCHED)
