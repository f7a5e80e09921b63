"""Turn what a user calls a policy into a risk for each case, or cross-fit a logistic one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from selective_eval.core import Bools, Floats, InputError, Ints, as_tuple, quoted, unknown_name
from selective_eval.log.codes import as_rule, as_score, is_in_labels
from selective_eval.log.decision_log import DecisionLog, user_table
from selective_eval.log.derived import knocked_out
from selective_eval.log.encoding import Encoding
from selective_eval.log.known import KnownOutcomes
from selective_eval.policy.estimator_parts import is_model, is_unfitted
from selective_eval.policy.estimators import cross_fitted_risk, estimator_values
from selective_eval.policy.logistic import cross_fitted, logistic_probabilities
from selective_eval.policy.predictions import model_behind
from selective_eval.tables.frames import holds_numbers, is_categorical, rows_where
from selective_eval.tables.in_memory import from_foreign, is_column, is_foreign

DEFAULT_POLICY = "logistic"


@dataclass(frozen=True, eq=False)
class Policy:
    """A ranking of the log's cases. The least risky are accepted first.

    Attributes
    ----------
    risk
        One number for each case, higher for riskier. A score has infinity where it must refuse,
        and minus infinity where it must accept.
    kind
        ``"score"``; ``"safety-score"``, whose values were negated; ``"rule"``, a yes or no for each
        case, whose risk is 0 or 1; or ``"default"``, the cross-fitted logistic model.
    late
        Whether it was added after the models were fitted.
    values
        The risk before knock-outs and referrals, NaN where a case has no score.
    training
        What is known of how it was built: ``"cross-fitted"``, ``"declared"`` to be from other
        data, ``"untested"``, ``"no-sign"`` of having seen these outcomes, or the sign found.
    """

    name: str
    risk: Floats
    kind: str = "score"
    late: bool = False
    values: Floats = field(default_factory=lambda: np.zeros(0))
    training: str = "untested"

    def __post_init__(self) -> None:
        given = {"risk": self.risk, "values": self.values if len(self.values) else self.risk}
        for name, numbers in given.items():
            object.__setattr__(self, name, np.array(numbers, dtype=float))
            getattr(self, name).flags.writeable = False

    @property
    def scored(self) -> Bools:
        """Which cases have a value of their own."""
        return ~np.isnan(self.values)

    def as_given(self, risk: Floats) -> Floats:
        """Put risks back on the user's own scale."""
        return {"safety-score": 0.0 - risk, "rule": 1 - risk}.get(self.kind, risk)

    def reach(self, weights: Floats) -> tuple[float, float]:
        """Its lowest and highest acceptance rates. A rule has only its own rate."""
        if self.kind == "rule":
            bounds = self.risk == 0, self.risk == 0
        else:
            bounds = self.risk == -np.inf, self.risk < np.inf
        least, most = (float(np.average(rows, weights=weights)) for rows in bounds)
        return least, most

    def nearest_rate(self, rate: float, weights: Floats) -> float:
        """The attainable acceptance rate that is closest to ``rate``."""
        return float(np.clip(rate, *self.reach(weights)))

    def part(self, rows: Bools | Ints) -> "Policy":
        """The same policy on some of the cases."""
        return replace(self, risk=self.risk[rows], values=self.values[rows])


def read_policies(
    log: DecisionLog,
    known: KnownOutcomes,
    scores: Any,
    rules: Any,
    higher_is_safer: Sequence[str] | str,
    seed: int = 0,
) -> list[Policy]:
    """Read scores and rules, each a column, a Series, a callable or an estimator."""
    named_scores, named_rules = by_name(scores), by_name(rules)
    safer = as_tuple(higher_is_safer)
    for name in safer:
        if name not in named_scores:
            raise unknown_name("score", name, named_scores)
    for name in named_scores.keys() & named_rules.keys():
        raise InputError(f"{name!r} is both a score and a rule. Give each policy its own name.")
    policies = []
    for name, given in named_scores.items():
        if is_unfitted(given):
            values, training = cross_fitted_risk(log, known, name, given, seed)
        else:
            values, training = _values(log, name, given, is_score=True), "untested"
        score = Policy(name, -values, "safety-score") if name in safer else Policy(name, values)
        policies.append(replace(score, training=training))
    for name, given in named_rules.items():
        policies.append(_rule(name, _values(log, name, given, is_score=False)))
    return [_constrained(log, policy) for policy in policies]


def default_policy(log: DecisionLog, known: KnownOutcomes) -> Policy:
    """A logistic model of the features, each case scored by a fit to other accepted cases."""
    matrix = _default_terms(log, log.cases)
    if matrix.shape[1] == 0:
        raise InputError("There is no policy to evaluate. Give --score, or --features that vary.")
    risk = cross_fitted(log, matrix, known.failed, known.share)
    return _constrained(log, Policy(DEFAULT_POLICY, risk, "default", training="cross-fitted"))


def default_risk_of_new_cases(
    log: DecisionLog, known: KnownOutcomes, cases: pd.DataFrame
) -> Floats:
    """The same model, fitted to all of the log's outcomes."""
    both = pd.concat([log.cases[list(_default_features(log))], cases], join="inner")
    target, share = np.pad(known.failed, (0, len(cases))), np.pad(known.share, (0, len(cases)))
    weights = np.pad(log.weights, (0, len(cases)), "mean")
    return logistic_probabilities(_default_terms(log, both), target, weights, share)[len(log) :]


def _default_features(log: DecisionLog) -> tuple[str, ...]:
    return log.roles.features + log.roles.outcome_only


def _default_terms(log: DecisionLog, cases: pd.DataFrame) -> Floats:
    def clipped(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**{x: _without_extremes(table[x], log.cases[x]) for x in features})

    features = _default_features(log)
    encoding = Encoding.learn(clipped(log.cases), replace(log.roles, splines=False))
    return encoding.restricted_to(features).apply(clipped(cases)).matrix()


def column_names(*given: Any) -> list[str]:
    """The columns that some scores or rules refer to by name."""
    return [item for group in given for item in by_name(group).values() if isinstance(item, str)]


def by_name(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): item for name, item in given.items()}
    if isinstance(given, pd.DataFrame):
        return {str(name): given[name] for name in given.columns}
    if is_foreign(given) and not is_column(given):
        table = pa.table(given)
        return dict(zip(table.column_names, table.columns, strict=True))
    lone = is_column(given) or isinstance(given, np.ndarray) or is_model(given)
    named: dict[str, Any] = {}
    for item in (given,) if lone else as_tuple(given):
        name = _name_of(item)
        if name in named:
            raise InputError(f"Two policies are named {name!r}. Name each one in a dict.")
        named[name] = item
    return named


def _name_of(item: Any) -> str:
    if isinstance(item, str):
        return item
    if is_column(item):
        return "score" if (name := from_foreign(item).name) is None else str(name)
    if is_model(item):
        return type(item).__name__
    if callable(item):
        return getattr(item, "__name__", "score").replace("<lambda>", "score")
    raise _unaligned(item)


def _unaligned(item: Any) -> InputError:
    return InputError(
        f"A policy cannot be given as {type(item).__name__}, which has no index to match it to "
        "the cases. Give a column's name, a Series with the table's index, a function of the "
        "table or an estimator."
    )


def _values(log: DecisionLog, name: str, given: Any, *, is_score: bool) -> Floats:
    if isinstance(given, str):
        if given in (log.roles.decision, *log.roles.hindsight):
            raise InputError(f"{given!r} is the decision or the outcome, so it cannot be a policy.")
        column = user_table(log).column(given)
    elif is_column(given):
        column = user_table(log).aligned(given, name)
    elif model_behind(given) is not None:
        column = _as_series(log, name, estimator_values(log, name, given, is_score=is_score))
    elif callable(given):
        column = _as_series(log, name, given(user_table(log).rows.copy()))
    else:
        raise _unaligned(given)
    numbers = _as_numbers(log, column, is_score=is_score)
    missing = numbers.isna() & ~knocked_out(log)
    if numbers.isna().all() or (missing.any() and log.roles.unscored is None):
        raise InputError(
            f"The policy {name!r} has no value in {rows_where(missing)}. Fill it in, or say with "
            "--unscored whether it refuses such a case or refers it."
        )
    return numbers.to_numpy()


def _as_numbers(log: DecisionLog, column: pd.Series, *, is_score: bool) -> pd.Series:
    codes = log.ledger.label_codes
    decisions = codes.get(log.roles.decision, {})
    if not is_score:
        return as_rule(column, decisions)
    if not holds_numbers(column) and is_in_labels(column, decisions):
        raise InputError(f"{column.name!r} holds decisions, and not a risk. Give it with --rule.")
    # A saved log holds a graded score as its numbers already.
    is_coded = column.dtype.kind == "f" and column.equals(log.cases.get(column.name))
    return as_score(column, {} if is_coded else codes)


def _as_series(log: DecisionLog, name: str, result: Any) -> pd.Series:
    """A function was handed the rows in order, so a bare array that it returns follows them."""
    if isinstance(result, pd.Series):
        return user_table(log).aligned(result, name)
    values = np.asarray(result)
    if values.shape != (len(log),):
        raise InputError(
            f"The policy {name!r} returned shape {values.shape}. Return one value for each of "
            f"the {len(log):,} rows."
        )
    return pd.Series(values, index=log.cases.index, name=name)


def _rule(name: str, accepts: Floats) -> Policy:
    others = np.setdiff1d(accepts[~np.isnan(accepts)], (0, 1))
    if len(others):
        raise InputError(
            f"The rule {name!r} holds {quoted(others, 3)}. A rule is 1 to accept and 0 to refuse; "
            "give a risk score with --score."
        )
    return Policy(name, 1 - accepts, "rule")


def _constrained(log: DecisionLog, policy: Policy) -> Policy:
    """Refuse the knocked-out cases, and refuse or refer those with no score."""
    accept, refuse = (0.0, 1.0) if policy.kind == "rule" else (-np.inf, np.inf)
    kept = log.accepted & (log.roles.unscored == "refer")
    risk = np.where(policy.scored, policy.values, np.where(kept, accept, refuse))
    risk[knocked_out(log)] = refuse
    if (risk == refuse).all():
        remedy = "Check --knockout." if log.roles.knockout else "Code its acceptances as 1."
        raise InputError(f"The policy {policy.name!r} accepts nobody. {remedy}")
    return replace(policy, risk=risk)


def _without_extremes(column: pd.Series, in_log: pd.Series) -> pd.Series:
    """Clip to the log's middle 90%, extended on each side by its own width."""
    if is_categorical(column):
        return column
    low, high = in_log.quantile([0.05, 0.95])
    return column.clip(2 * low - high, 2 * high - low) if low < high else column


def stated_probability(policy: Policy) -> Floats | None:
    """The probability of failure that a score states, or None if it is on another scale."""
    chance = 1 + policy.values if policy.kind == "safety-score" else policy.values
    is_probability = policy.kind != "rule" and not ((chance < 0) | (chance > 1)).any()
    return chance if is_probability else None
