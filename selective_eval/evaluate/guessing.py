"""Guess the roles of a table's columns, from their names and from where the outcome is blank."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np
import pandas as pd

from selective_eval.core import Bools
from selective_eval.tables.frames import as_categories, holds_dates, truth_key

MOST_LABELS = 12
_MOST_PAIRED, _MOST_CATEGORIES = 60, 100
# A label marks refusals if its rows show almost no outcomes, where at least this many were due.
_ALMOST_NONE, _FEWEST_DUE = 0.05, 10
# The beginnings of words that suggest a role or a meaning. One that ends in $ is a whole word.
_WORDS = {
    "accepted": "accept approv grant releas book fund admit cardh frisk search hired allow",
    "refused": "refus reject declin deni deny detain jail remand",
    "undecided": "withdr cancel undecid incomplete",
    "failure": "fail default bad charge delinq arrear rearrest reoffen recid fta$ written",
    "success": "succe good repaid paid settled",
    "pending": "pending live$ open$ current active",
    "not_taken_up": "taken$ ntu$ unused",
    "decision": "decision",
    "outcome": "outcome status result",
    "decider": "decider judge officer underwriter examiner magistrate reviewer",
    "id": "id$ application$ uuid",
    "scores": "score points$ risk$ pd$ fico",
    "truth": "true$ truth",
    "strata": "court branch office$ precinct shift$ district",
    "groups": "race$ ethnic sex$ gender female$",
    "weight": "weight",
    "cluster": "person customer defendant case$",
    "exposure": "amount principal",
    "proxy": "bureau",
    "old_score": "old$",
    "knockout": "knockout insolven bankrupt",
}
_BY_WORDS = "from its name or its labels"
_NEGATIONS = {"no", "not", "non", "never"}
_WHEN_NEGATED = {
    **{"accepted": "refused", "refused": "accepted", "failure": "success", "success": "failure"},
    "not_taken_up": "not_taken_up",
}
# A name is too little to go on for these, and a wrong one would change every figure.
_ONLY_SUGGESTED = "strata groups weight cluster exposure proxy old_score knockout".split()  # noqa: SIM905
_NEVER_FEATURES = ("weight", "cluster", "proxy")


@dataclass(frozen=True)
class Guess:
    """A key's value and the reason for it. With no value, the reason says what is needed."""

    value: str | list[str] | None
    reason: str


@dataclass
class Guesses:
    """By spec key, what is guessed and what is only suggested; and why columns are left out."""

    roles: dict[str, Guess] = field(default_factory=dict)
    evaluate: dict[str, Guess] = field(default_factory=dict)
    suggested: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


def guess_roles(table: pd.DataFrame, from_refused_file: Bools | None) -> Guesses:
    """Guess every role. Where the refused came in a file of their own, there is no decision."""
    labelled = {name: as_categories(table[name]) for name in with_few_labels(table)}
    found = Guesses()
    if from_refused_file is None:
        refused, outcome = _guess_decision(labelled, found, len(table))
    else:
        refused = from_refused_file
        own = [name for name, cells in labelled.items() if cells[refused].isna().all()]
        outcome = _named_as_outcome(own) or next(iter(own), None)
    failed = _guess_outcome(labelled[outcome][~refused] if outcome else None, found)
    taken = {guess.value for guess in found.roles.values() if isinstance(guess.value, str)}
    rest = table.drop(columns=list(taken))
    _guess_the_rest(rest, refused, found)
    if failed is not None and (scores := found.evaluate["scores"].value):
        _guess_direction(table[scores], failed, found)
    return found


def with_few_labels(table: pd.DataFrame) -> list[str]:
    """The columns that could hold a decision or an outcome."""
    counts = table.nunique()
    return [name for name in table if 2 <= counts[name] <= MOST_LABELS and not _says(name, "truth")]


def _says(text: str, *meanings: str) -> bool:
    """Whether a name or a label has a word for any of these."""
    stems = "|".join(stem for meaning in meanings for stem in _WORDS[meaning].split())
    return any(re.match(stems, word) for word in _words(text))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def _meaning(text: str, meanings: Iterable[str]) -> str | None:
    """The one meaning that some words suggest, turned round if they say "not"."""
    said = [meaning for meaning in meanings if _says(text, meaning)]
    if len(said) != 1:
        return None
    return _WHEN_NEGATED.get(said[0]) if _NEGATIONS & set(_words(text)) else said[0]


def _named_as_outcome(names: Iterable[str]) -> str | None:
    names = list(names)
    by_event = [name for name in names if _says(name, "failure", "success")]
    return next(iter(by_event or [name for name in names if _says(name, "outcome")]), None)


def _guess_decision(
    labelled: Mapping[str, pd.Series], found: Guesses, size: int
) -> tuple[Bools, str | None]:
    """Add the decision and its labels. Give the refused rows, and the outcome's column."""
    decision, outcome, without_outcomes = _status_column(labelled) or _best_pair(labelled)
    if decision is None:
        found.roles["decision"] = Guess(None, "the column that says who was accepted")
        return np.zeros(size, dtype=bool), outcome
    cells = labelled[decision]
    meanings, why = _label_meanings(cells, "accepted", "refused", "undecided"), _BY_WORDS
    if without_outcomes:
        why = "from which rows have an outcome"
        for label in cells.cat.categories:
            unused = "undecided" if meanings[label] == "undecided" else "refused"
            meanings[label] = unused if label in without_outcomes else "accepted"
    found.roles["decision"] = Guess(decision, why)
    _add_labels(meanings, "accepted", why, found)
    refused = [label for label, own in meanings.items() if own in ("refused", "undecided")]
    return cells.isin(refused).to_numpy(), outcome


def _status_column(labelled: Mapping[str, pd.Series]) -> tuple[str, str, list[str]] | None:
    """A column that is both decision and outcome, as with good, bad and rejected."""
    for name, cells in labelled.items():
        labels = cells.cat.categories
        if all(any(_says(x, one) for x in labels) for one in ("refused", "failure", "success")):
            return name, name, [x for x in labels if _says(x, "refused", "undecided")]
    return None


def _best_pair(labelled: Mapping[str, pd.Series]) -> tuple[str | None, str | None, list[str]]:
    """The likeliest decision and outcome, and the decision's labels that have no outcomes."""

    def hints(name: str, *meanings: str) -> int:
        labels = " ".join(labelled[name].cat.categories)
        return _says(name, *meanings) + _says(labels, *meanings[:2])

    as_decision = {name: hints(name, "accepted", "refused", "decision") for name in labelled}
    as_outcome = {name: hints(name, "failure", "success", "outcome") for name in labelled}
    names = sorted(labelled, key=lambda name: -as_decision[name] - as_outcome[name])[:_MOST_PAIRED]
    pairs = {}
    for decision, outcome in permutations(names, 2):
        is_named = bool(as_outcome[outcome])
        labels, share = _without_outcomes(labelled[decision], labelled[outcome], is_named)
        is_plausible = is_named or as_decision[decision] or share > 0.9
        if labels and is_plausible and not _says(decision, "failure", "success"):
            pairs[decision, outcome] = as_decision[decision] + as_outcome[outcome] + share, labels
    if pairs:
        best = max(pairs, key=lambda pair: pairs[pair][0])
        return *best, pairs[best][1]
    by_name = max(filter(as_decision.get, names), key=as_decision.__getitem__, default=None)
    by_labels = (name for name in names if as_outcome[name] and name != by_name)
    others = [name for name in names if name != by_name]
    return by_name, _named_as_outcome(others) or next(by_labels, None), []


def _without_outcomes(
    decision: pd.Series, outcome: pd.Series, is_named: bool
) -> tuple[list[str], float]:
    """The labels whose rows lack outcomes, and their share of all the rows that lack one.

    Some files code a refused case's outcome as 0, so there only the rarer values count as seen.
    """
    seen = outcome.notna().to_numpy()
    if seen.all():
        if not is_named:
            return [], 0.0
        seen = (outcome != outcome.mode()[0]).to_numpy()
    codes = decision.cat.codes.to_numpy(np.int64) + 1
    rows, with_one = (np.bincount(codes, weights)[1:] for weights in (None, seen))
    usual = with_one.sum() / max(rows[with_one > 0].sum(), 1)
    lacks = with_one <= _ALMOST_NONE * usual * rows
    if lacks.all() or (usual * rows[lacks]).sum() < _FEWEST_DUE:
        return [], 0.0
    return list(decision.cat.categories[lacks]), float(rows[lacks].sum() / (~seen).sum())


def _label_meanings(cells: pd.Series, yes: str, no: str, *others: str) -> dict[str, str | None]:
    """What each label seems to mean. In a yes-or-no column, the column's name tells."""
    labels = list(cells.cat.categories)
    if not {*map(truth_key, labels)} <= {"0", "1"}:
        return {label: _meaning(label, (yes, no, *others)) for label in labels}
    if (named := _meaning(str(cells.name), (yes, no))) is None:
        return dict.fromkeys(labels)
    other = no if named == yes else yes
    return {label: named if truth_key(label) == "1" else other for label in labels}


def _add_labels(meanings: Mapping[str, str | None], needed: str, why: str, found: Guesses) -> None:
    """Add each meaning's labels. Where some are unclear, none is added: that would settle them."""
    if None in meanings.values() and (len(meanings) > 2 or not any(meanings.values())):
        likely = [label for label, meaning in meanings.items() if meaning == needed]
        found.roles[needed] = Guess(None, f"the labels that mean {needed}")
        found.suggested |= {needed: likely} if likely else {}
        return
    for meaning in sorted(set(filter(None, meanings.values())), key=list(_WORDS).index):
        own = [label for label in meanings if meanings[label] == meaning]
        found.roles[meaning] = Guess(own, why)


def _guess_outcome(cells: pd.Series | None, found: Guesses) -> pd.Series | None:
    """Add the outcome and its labels. Give 1 for each failure and 0 for each success."""
    if cells is None:
        found.roles["outcome"] = Guess(None, "the column that says how accepted cases turned out")
        return None
    cells = cells.cat.remove_unused_categories()
    meanings = _label_meanings(cells, "failure", "success", "pending", "not_taken_up")
    is_named = _says(str(cells.name), "failure", "success", "outcome") or any(meanings.values())
    why = _BY_WORDS if is_named else "it is blank for the refused"
    found.roles["outcome"] = Guess(str(cells.name), why)
    _add_labels(meanings, "failure", _BY_WORDS, found)
    if not (failure := found.roles.get("failure")) or not failure.value:
        return None
    finished = cells[
        cells.isin([x for x in meanings if meanings[x] in ("failure", "success", None)])
    ]
    return finished.isin(failure.value).astype(float)


def _guess_the_rest(table: pd.DataFrame, refused: Bools, found: Guesses) -> None:
    """Add the decider, the id, the scores and the features."""
    unfit = {name: why for name in table if (why := _why_unfit(table[name], refused))}
    counts = table.nunique()
    deciders = [n for n in table if _says(n, "decider") and 1 < counts[n] <= len(table) / 2]
    decider = max(deciders, key=counts.__getitem__, default=None)
    key = next((n for n in table if _says(n, "id") and counts[n] == len(table)), None)
    for role, name in (("decider", decider), ("id", key)):
        found.roles |= {role: Guess(name, "from its name")} if name else {}
    names = [name for name in table if name not in (decider, key)]
    found.suggested |= {role: own for role, own in _suggestions(table[names]) if own}
    for role in _NEVER_FEATURES:
        unfit |= dict.fromkeys(found.suggested.get(role, ()), f"it may be the {role}")
    fit = [name for name in names if name not in unfit]
    scores = [name for name in fit if _says(name, "scores") and table[name].dtype.kind in "iuf"]
    found.roles["features"] = Guess(
        [name for name in fit if name not in scores],
        "remove any that was recorded after the decision",
    )
    lack = "the risk scores to evaluate, if you have any"
    found.evaluate["scores"] = Guess(scores, "from the name") if scores else Guess(None, lack)
    found.left_out = {name: unfit[name] for name in names if name in unfit}


def _suggestions(table: pd.DataFrame) -> Iterator[tuple[str, list[str]]]:
    for role in _ONLY_SUGGESTED:
        yield role, [name for name in table if _says(name, role) and not _says(name, "truth")]
    dates = [name for name in table if holds_dates(table[name])]
    yield "period", [name for name in dates if table[name].notna().all()]


def _why_unfit(column: pd.Series, refused: Bools) -> str:
    """Why a column should be neither a feature nor a score, if there is a reason."""
    name, values = str(column.name), column.nunique()
    is_whole = column.dtype.kind in "iu" and values == len(column)
    reasons = {
        "it has only one value": column.nunique(dropna=False) < 2,
        "it seems to hold a simulation's truth": _says(name, "truth"),
        "it does not vary among the refused, so it may follow the decision": (
            refused.sum() >= _FEWEST_DUE and column[refused].nunique(dropna=False) == 1
        ),
        "its name suggests another decision or outcome": (
            _says(name, "decision")
            or (values == 2 and _says(name, "accepted", "refused", "failure", "outcome"))
        ),
        "it holds dates": holds_dates(column),
        "it looks like an id": _says(name, "id") or (is_whole and column.is_monotonic_increasing),
        f"it has over {_MOST_CATEGORIES} different texts": (
            column.dtype.kind == "O" and values > _MOST_CATEGORIES
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _guess_direction(scores: pd.DataFrame, failed: pd.Series, found: Guesses) -> None:
    means = scores.loc[failed.index].rank().groupby(failed).mean()
    if len(means) == 2 and (safer := [n for n in scores if means[n][1.0] < means[n][0.0]]):
        found.evaluate["higher_is_safer"] = Guess(safer, "the failures have lower values")
