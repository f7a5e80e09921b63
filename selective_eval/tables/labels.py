"""Read labels as people type them: spellings that differ in case or spacing are one label."""

import re

import numpy as np
import pandas as pd

_TRUTH = {"1": "1", "true": "1", "yes": "1", "y": "1", "0": "0", "false": "0", "no": "0", "n": "0"}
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
