"""The pieces of which a section is made. The template knows how to show each ``kind``."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from selective_eval.core.records import Check
from selective_eval.report.figures import data_uri


@dataclass(frozen=True, eq=False)
class Block:
    """A paragraph, a heading, a chart, a table or a list."""

    kind: str
    content: Any
    detail: Any = None


def text(*sentences: str) -> Block:
    """A paragraph. Empty sentences are dropped."""
    return Block("text", " ".join(filter(None, sentences)))


def aside(*sentences: str) -> Block:
    """Small print."""
    return Block("aside", text(*sentences).content)


def caution(*sentences: str) -> Block:
    """A paragraph that must not be missed."""
    return Block("caution", text(*sentences).content)


def heading(title: str) -> Block:
    """A heading within a section."""
    return Block("heading", title)


def chart(figure: Figure, *caption: str) -> Block:
    """A chart, encoded at once so that its figure can be freed."""
    return Block("chart", data_uri(figure), text(*caption).content)


def table(columns: Mapping[str, Iterable[object]], labels: int = 1) -> Block:
    """A table of ready text. Its first ``labels`` columns are words, and the rest numbers."""
    cells = pd.DataFrame({name: list(values) for name, values in columns.items()})
    return Block("table", cells, labels)


def facts(items: Mapping[str, object]) -> Block:
    """Labelled values."""
    return Block("facts", items)


def checks(found: Sequence[Check]) -> Block:
    """Check records."""
    return Block("checks", found)
