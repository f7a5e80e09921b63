"""Whether a policy carries information that the models' terms lack.

Imputed outcomes are valid only for policies that add nothing to the model's terms. So one that
may add something enters both equations, and one that arrives after the fit is tested.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr
from scipy.special import logit, ndtr
from scipy.stats import rankdata

from selective_eval.core import Bools, Floats, ratio
from selective_eval.log.decision_log import DecisionLog, numbers_in
from selective_eval.log.derived import full_design, linear_design, with_columns
from selective_eval.log.known import KnownOutcomes
from selective_eval.log.plain_terms import normal_scores
from selective_eval.policy.in_sample import SIGNS
from selective_eval.policy.logistic import MOST_TERMS_TO_FACTORISE, logistic_probabilities
from selective_eval.policy.policies import Policy
from selective_eval.tables.frames import is_categorical

_UNEXPLAINED_SHARE = 1e-4
INFORMATION_ALARM_RATE = 0.01


def with_policies_as_terms(
    log: DecisionLog, policies: Sequence[Policy], amounts: Sequence[str] = ()
) -> DecisionLog:
    """Add to the log's terms each policy that the terms so far do not already determine.

    The exposure and other ``amounts`` weigh the outcomes as a policy does, so they are added too.
    """
    added: dict[str, Floats] = {}
    columns = dict.fromkeys(name for name in (log.roles.exposure, *amounts) if name)
    widened = log
    for policy in (*policies, *(Policy(name, numbers_in(log, name)) for name in columns)):
        # A score that has seen the outcomes would make the models overconfident.
        if policy.kind == "default" or policy.training in SIGNS or needs_no_model(log, policy):
            continue
        if not policy.scored.all() or not is_determined(widened, policy.values):
            # The user's own values, so that new rows can supply the same column.
            added[term_name(log, policy)] = policy.as_given(policy.values)
            widened = with_columns(log, added, as_terms=True)
    return widened


def needs_no_model(log: DecisionLog, policy: Policy) -> bool:
    """Whether it is a rule that accepts only cases whose outcome is known."""
    return policy.kind == "rule" and bool((policy.risk[~log.labelled] > 0).all())


def is_determined(log: DecisionLog, risk: Floats) -> bool:
    """Say whether the risk ranks cases as one column does, or is linear in the terms."""
    ranks = rankdata(risk)
    if np.ptp(ranks) == 0:
        return True
    sample = slice(None, None, max(1, len(risk) // 2_000))
    columns = (log.cases[name] for name in log.encoding.columns)
    for values in (column.to_numpy() for column in columns if not is_categorical(column)):
        # A sample rules out most columns without sorting them.
        if _same_order(values[sample], risk[sample]) and _same_order(values, risk):
            return True
    forms = [risk, normal_scores(risk)]
    if np.all((abs(risk) > 0) & (abs(risk) < 1)):
        forms.append(logit(abs(risk)))
    targets = np.column_stack(forms)
    rest = _unexplained(linear_design(log).matrix(), targets, np.ones(len(risk)))
    return bool((rest.var(axis=0) < _UNEXPLAINED_SHARE * targets.var(axis=0)).any())


def information_p_value(log: DecisionLog, known: KnownOutcomes, values: Floats) -> float:
    """Test whether values that were not in the fit predict decisions or outcomes beyond it."""
    if not np.isnan(values).any() and is_determined(log, values):
        return 1.0
    normal = normal_scores(values)
    tests = ((log.accepted, np.ones(len(log))), (known.failed, known.share))
    return min(1.0, 2 * min(_score_test(log, normal, *test) for test in tests))


def term_name(log: DecisionLog, policy: Policy) -> str:
    """The column that holds a policy, if it is a term."""
    if policy.name not in log.cases:
        return policy.name
    same = log.cases[policy.name].equals(pd.Series(policy.as_given(policy.values), log.cases.index))
    return policy.name if same else f"{policy.name} (policy)"


def _same_order(first: Floats, second: Floats) -> bool:
    ranks = rankdata(second)
    return any(np.array_equal(rankdata(sign * first), ranks) for sign in (1, -1))


def _unexplained(matrix: Floats, targets: Floats, weights: Floats) -> Floats:
    """Residuals of a weighted regression with an intercept. The terms may be collinear."""
    if matrix.shape[1] > MOST_TERMS_TO_FACTORISE:
        return _unexplained_by_iterating(matrix, targets, weights)
    scaled = sparse.diags_array(weights) @ matrix
    means = np.asarray(scaled.sum(axis=0)).ravel() / weights.sum()
    gram = matrix.T @ scaled - weights.sum() * np.outer(means, means)
    centred = targets - weights @ targets / weights.sum()
    slopes = np.linalg.lstsq(np.asarray(gram), scaled.T @ centred, rcond=1e-11)[0]
    return centred - (matrix @ slopes - means @ slopes)


def _unexplained_by_iterating(matrix: Floats, targets: Floats, weights: Floats) -> Floats:
    terms = sparse.hstack([np.ones((len(weights), 1)), sparse.csr_array(matrix)], format="csr")
    terms = terms @ sparse.diags_array(ratio(np.ones(1), np.sqrt(weights @ terms**2)))
    root = np.sqrt(weights)
    scaled = sparse.diags_array(root) @ terms
    slopes = [lsqr(scaled, root * target, atol=1e-10, btol=1e-10)[0] for target in targets.T]
    return targets - terms @ np.transpose(slopes)


def _score_test(log: DecisionLog, added: Floats, target: Bools, share: Floats) -> float:
    """Rao's test, with a robust variance, for one more term in a logistic regression."""
    matrix = full_design(log).matrix()
    fitted = logistic_probabilities(matrix, target, log.weights, share)
    weights = log.weights * share
    new_part = _unexplained(matrix, added[:, None], weights * fitted * (1 - fitted))[:, 0]
    scores = weights * (target - fitted) * new_part
    return float(2 * ndtr(-abs(scores.sum()) / max(np.linalg.norm(scores), 1e-12)))
