"""The blocks of which a page is made, and the templates that show each ``kind`` of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from selective_eval.core import Check, quoted
from selective_eval.report.charts.marks import data_uri, undrawable

# For the functions that make a page. A user's matplotlibrc may ask for LaTeX, or for white text.
with_default_look = matplotlib.style.context("default")


def render(template: str, **context: Any) -> str:
    """Fill a template from ``report/templates``. Every value is escaped."""
    environment = Environment(
        loader=PackageLoader("selective_eval.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["chart"] = chart
    return environment.get_template(template).render(**context)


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
    image = data_uri(figure)
    if lacking := undrawable(figure):
        notice = f"The chart's font cannot show {quoted(lacking)}, which it draws as boxes."
        caption = (*caption, notice)
    return Block("chart", image, text(*caption).content)


def table(columns: Mapping[str, Iterable[object]], labels: int = 1) -> Block:
    """A table of ready text. Its first ``labels`` columns are words, and the rest numbers."""
    cells = pd.DataFrame({name: list(values) for name, values in columns.items()})
    return Block("table", cells, labels)


def facts(items: Mapping[str, object]) -> Block:
    """Labelled values."""
    return Block("facts", items)


def check_list(found: Sequence[Check]) -> Block:
    """Check records."""
    return Block("checks", found)
