"""Read a column of labels as people type them, and decide what each one means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from selective_eval.arrays import Ints
from selective_eval.errors import InputError, quoted

EVERY_OTHER = "*"
YES, NO, NEITHER = 1, 0, -1
_TRUTH = {"1": "1", "true": "1", "yes": "1", "y": "1", "0": "0", "false": "0", "no": "0", "n": "0"}
_NEEDS_NO_NAMING = {"1", "0", "true", "false"}
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0+")


def label_text(value: object) -> str:
    """Write a cell as trimmed text, with ``1.0`` as ``1`` but ``007`` left alone."""
    if isinstance(value, pd.Timestamp):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    text = " ".join(str(value).split())
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole and not text.endswith(",000") else text


def label_key(value: object) -> str:
    """Give the form in which two spellings of one label are equal."""
    return label_text(value).casefold()


def truth_key(value: object) -> str:
    """As :func:`label_key`, with yes, Y, true and 1 as one label, and likewise their opposites."""
    key = label_key(value)
    return _TRUTH.get(key, key)


def as_categories(column: pd.Series, *, merge_case: bool = True) -> pd.Series:
    """Merge the spellings of each label under its commonest one. Blank cells become missing."""
    codes, values = pd.factorize(column)
    texts = pd.Series([label_text(value) for value in values], dtype=object)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    spellings = pd.DataFrame({"text": texts, "count": counts})
    spellings["key"] = texts.map(str.casefold) if merge_case else texts
    ranked = spellings.sort_values(["key", "count", "text"], ascending=[True, False, True])
    levels = ranked[ranked["key"] != ""].drop_duplicates("key")
    # The last entry serves the code -1, which marks a missing cell.
    recode = np.append(pd.Index(levels["key"]).get_indexer(spellings["key"]), -1)
    merged = pd.Categorical.from_codes(recode[codes], categories=list(levels["text"]))
    return pd.Series(merged, index=column.index, name=column.name)


@dataclass(frozen=True)
class Meaning:
    """One thing that a label can mean, the flag that assigns it, and the labels assigned."""

    flag: str
    labels: tuple[str, ...]


def read_meanings(
    column: pd.Series, yes: Meaning, no: Meaning, neither: Meaning, *, default_yes: str = "1"
) -> Ints:
    """Code each cell as ``YES``, ``NO`` or ``NEITHER``. A blank cell is ``NEITHER``.

    One label may go unnamed, and takes the meaning that is left. More would be a guess.
    """
    cells = as_categories(column)
    counts = cells.value_counts(sort=False).to_dict()
    found = f"Column {column.name!r} holds {_with_counts(counts)}"
    meanings = {YES: yes, NO: no, NEITHER: neither}
    named = _named_meanings(meanings)
    if not yes.labels and not no.labels:
        if any(label_key(x) not in _NEEDS_NO_NAMING for x in counts if truth_key(x) not in named):
            raise InputError(f"{found}. It is not coded 0/1, so name the labels with {yes.flag}.")
        named = {"0": NO, "1": NO, default_yes: YES} | named
    keys = {label: truth_key(label) for label in counts}
    for meaning in meanings.values():
        absent = [
            x for x in meaning.labels if x != EVERY_OTHER and truth_key(x) not in keys.values()
        ]
        if absent:
            raise InputError(f"{found}, but not {quoted(absent)}. Correct {meaning.flag}.")
    unnamed = [label for label, key in keys.items() if key not in named]
    if EVERY_OTHER not in named and (
        len({keys[label] for label in unnamed}) > 1 or (unnamed and yes.labels and no.labels)
    ):
        raise InputError(
            f"{found}, and the meaning of {quoted(unnamed)} is not given. Name each with "
            f"{yes.flag}, {no.flag} or {neither.flag}; '{EVERY_OTHER}' stands for all the others."
        )
    rest = named.get(EVERY_OTHER, NO if yes.labels else YES)
    by_code = [named.get(keys[label], rest) for label in cells.cat.categories]
    return np.array([*by_code, NEITHER], dtype=np.int64)[cells.cat.codes]


def _named_meanings(meanings: Mapping[int, Meaning]) -> dict[str, int]:
    named: dict[str, int] = {}
    for code, meaning in meanings.items():
        for label in meaning.labels:
            earlier = named.setdefault(truth_key(label), code)
            if earlier != code:
                raise InputError(
                    f"The label {label!r} is given with both {meanings[earlier].flag} and "
                    f"{meaning.flag}. Give it one meaning."
                )
    return named


def _with_counts(counts: Mapping[str, int], limit: int = 12) -> str:
    commonest = sorted(counts.items(), key=lambda item: -item[1])
    shown = ", ".join(f"{label!r} ({count:,})" for label, count in commonest[:limit])
    return (shown or "no values") + (f" and {len(counts) - limit:,} more" * (len(counts) > limit))
