"""Read target policies given as sampled rows, as a table of probabilities, or as a callable."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from selective_eval.core import LOGGED, Floats, InputError, quoted
from selective_eval.kernel.pivots import distinct_rows
from selective_eval.ope.columns import Input, complete_rows, numbers, policy_names

TargetPolicy: TypeAlias = pd.DataFrame | Callable[[pd.DataFrame], Any]
Target: TypeAlias = TargetPolicy | Mapping[str, TargetPolicy]
# Ignoring one of these would silently turn a table of probabilities into a uniform policy.
MISNAMED_PROBABILITY = ("prob", "probs", "proba", "probabilities", "action_prob", "target_prob")
_ROUNDING = 0.02
_MOST_ROWS = 20_000_000


@dataclass(frozen=True)
class PolicyTable:
    """One policy's rows, with a probability for each unless they were sampled."""

    name: str
    rows: pd.DataFrame
    probabilities: Floats | None


@dataclass(frozen=True)
class PolicyReader:
    """Turns whatever the user gave as the target into one table for each policy."""

    log: pd.DataFrame
    context: Sequence[str]
    action: str | None
    logged_contexts: bool
    drop_incomplete: bool
    notices: list[str]

    def read(self, target: Target) -> list[PolicyTable]:
        """Return the policies in the order of a mapping, or else sorted by name."""
        named = target.items() if isinstance(target, Mapping) else [(None, target)]
        tables = [table for name, policy in named for table in self._tables(name, policy)]
        names = [table.name for table in tables]
        if not names:
            raise InputError("The target holds no policy. Give at least one.")
        if LOGGED in names or len(set(names)) < len(names):
            raise InputError(
                f"Policy names must differ from each other and from {LOGGED!r}, but they are "
                f"{quoted(names)}. Rename one."
            )
        return tables

    def _tables(self, name: object, policy: TargetPolicy) -> list[PolicyTable]:
        own_name = "target" if name is None else str(name)
        if callable(policy):
            return [self._called(own_name, policy)]
        policy = complete_rows(policy, [], "target", False, self.notices)
        present = [column for column in self.context if column in policy.columns]
        is_lookup = self.action is not None and (self.logged_contexts or not present)
        roles = [*(present if is_lookup else self.context), *filter(None, [self.action])]
        extras = policy.drop(columns=[*self.context, self.action], errors="ignore").columns
        _refuse_misnamed(extras)
        needed = [*roles, "policy"] if "policy" in extras else roles
        frame = complete_rows(policy, needed, "target", self.drop_incomplete, self.notices)
        groups = {own_name: frame}
        if "policy" in extras:
            prefix = "" if name is None else f"{name}: "
            split = dict(iter(frame.groupby(policy_names(frame["policy"]))))
            groups = {prefix + key: split[key] for key in _in_order(list(split))}
        return [
            PolicyTable(key, rows[roles], _probabilities(rows, "probability" in extras))
            for key, rows in groups.items()
        ]

    def _called(self, name: str, policy: Callable[[pd.DataFrame], Any]) -> PolicyTable:
        if self.action is None:
            raise InputError("A callable target chooses actions. Name the action column too.")
        contexts = self.log[list(self.context)]
        answer = policy(contexts.copy())
        if isinstance(answer, Mapping):
            parts = {key: _aligned(name, part, contexts.index) for key, part in answer.items()}
            answer = pd.DataFrame(parts, index=contexts.index)
        answer = _aligned(name, answer, contexts.index)
        shape = np.shape(answer)
        is_table = isinstance(answer, pd.DataFrame)
        if shape[:1] not in ((), (len(contexts),)) or (len(shape) > 1 and not is_table):
            raise InputError(
                f"The policy {name!r} returned shape {shape} for {len(contexts):,} contexts. "
                "Return an action for each, or a DataFrame of probabilities by action."
            )
        if not is_table:
            rows = contexts.assign(**{self.action: np.asarray(answer) if shape else answer})
            table = f"actions of {name!r}"
            return PolicyTable(name, complete_rows(rows, [self.action], table, False, []), None)
        rows = pd.concat([contexts.assign(**{self.action: action}) for action in answer.columns])
        listed = pd.Series(answer.to_numpy().ravel(order="F"), name="probability")
        return PolicyTable(name, rows, _checked(listed))


def encode_policy(
    table: PolicyTable,
    inputs: Sequence[Input],
    logged_contexts: Floats,
    over_log: bool,
    notices: list[str],
) -> tuple[Floats, Floats | None]:
    """Return a policy's encoded rows and their masses, which sum to the number of cases."""
    given = [position for position, own in enumerate(inputs) if own.name in table.rows.columns]
    rows = np.column_stack(
        [inputs[at].encode(table.rows[inputs[at].name], "target") for at in given]
    )
    keys = [position for position in given if position < logged_contexts.shape[1]]
    masses = table.probabilities
    if masses is not None:
        masses = _whole_cases(table, distinct_rows(rows[:, : len(keys)])[1], masses, notices)
        rows, masses = rows[masses > 0], masses[masses > 0]
    if not over_log and len(given) == len(inputs):
        return rows, masses
    notices.append(f"The policy {table.name!r} was applied to the logged contexts.")
    return _over_log(table.name, rows, masses, logged_contexts, keys)


def _whole_cases(table: PolicyTable, contexts: np.ndarray, masses: Floats, notices: list) -> Floats:
    """Check that each context's probabilities sum to 1 for every case that has it."""
    totals = np.bincount(contexts, masses)
    cases = np.maximum(np.round(totals), 1.0)
    errors = np.abs(totals / cases - 1)
    if errors.max() > _ROUNDING:
        first = table.rows.iloc[int(np.argmax(contexts == errors.argmax())), :-1]
        where = ", ".join(f"{name}={value}" for name, value in first.items()) or "every context"
        raise InputError(
            f"The probabilities of policy {table.name!r} sum to {totals[errors.argmax()]:.4g} for "
            f"{where}. List each case's actions with probabilities that sum to 1."
        )
    if errors.max() > 1e-3:
        notices.append(f"The probabilities of {table.name!r} were rescaled to sum to 1.")
    return masses * (cases / totals)[contexts]


def _over_log(
    name: str, rows: Floats, masses: Floats | None, logged: Floats, keys: list[int]
) -> tuple[Floats, Floats]:
    """Look up every logged context in the policy, by the context columns that it has."""
    contexts, positions = distinct_rows(logged)
    matched = distinct_rows(np.vstack([contexts[:, keys], rows[:, :-1]]))[1]
    cases = pd.DataFrame({"key": matched[: len(contexts)], "cases": np.bincount(positions)})
    rule = pd.DataFrame({"key": matched[len(contexts) :], "action": rows[:, -1]})
    rule["mass"] = 1.0 if masses is None else masses
    rule = rule.groupby(["key", "action"], as_index=False).sum()
    rule["mass"] /= rule.groupby("key")["mass"].transform("sum")
    options = cases["key"].map(rule["key"].value_counts())
    if options.isna().any():
        raise InputError(
            f"The policy {name!r} gives no action for {cases['cases'][options.isna()].sum():,} "
            "logged rows. Add their contexts to it, or leave out --logged-contexts."
        )
    if options.sum() > _MOST_ROWS:
        raise InputError(
            f"Applying {name!r} to the logged contexts needs {options.sum():,} rows. Give the "
            "context columns in the target, with one drawn action for each case."
        )
    joined = cases.reset_index(names="context").merge(rule, on="key")
    points = np.c_[contexts[joined["context"]], joined["action"]]
    return points, (joined["cases"] * joined["mass"]).to_numpy()


def _aligned(name: str, answer: Any, index: pd.Index) -> Any:
    """Match a pandas answer to the contexts by its labels, or by position if it has none."""
    if not isinstance(answer, pd.Series | pd.DataFrame) or len(answer) != len(index):
        return answer
    if answer.index.equals(index):
        return answer
    has_labels = index.is_unique and index.isin(answer.index).all()
    # 0, 1, 2... is what pandas gives to bare values. In a shuffled log it could be labels too.
    is_bare = answer.index.equals(pd.RangeIndex(len(index)))
    if has_labels == is_bare:
        raise InputError(
            f"The policy {name!r} returned an index that is not that of the contexts, so its rows "
            "cannot be matched to them. Return it with the contexts' index, or as a plain array."
        )
    return answer.loc[index] if has_labels else answer.set_axis(index)


def _refuse_misnamed(extras: pd.Index) -> None:
    for column in extras:
        folded = str(column).strip().casefold()
        meant = "probability" if folded in MISNAMED_PROBABILITY else folded
        if meant in ("policy", "probability") and meant not in extras:
            raise InputError(f"The target has a column {column!r}. Rename it {meant!r} or drop it.")


def _probabilities(rows: pd.DataFrame, has_column: bool) -> Floats | None:
    """Let a policy that leaves the column blank be sampled rows among tables of probabilities."""
    return (
        _checked(rows["probability"]) if has_column and rows["probability"].notna().any() else None
    )


def _checked(column: pd.Series) -> Floats:
    values = numbers(column, "target")
    outside = (values < 0) | (values > 1 + 1e-9)
    if outside.any():
        raise InputError(
            f"Column 'probability' of the target has {quoted(np.unique(values[outside]), 4)}. "
            "Give probabilities from 0 to 1."
        )
    return values


def _in_order(names: list[str]) -> list[str]:
    values = pd.to_numeric(pd.Series(names), errors="coerce")
    return sorted(names) if values.isna().any() else [names[at] for at in np.argsort(values)]
