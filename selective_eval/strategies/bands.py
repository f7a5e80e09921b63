"""Cut a column into the bands between which a strategy may draw a line. No outcome is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from selective_eval.core import Floats, Ints
from selective_eval.questions.profit import roundest_between
from selective_eval.strategies.rules import Condition
from selective_eval.tables.frames import is_categorical

# A rule never names a rarer category, which could identify its few cases.
FEWEST_IN_A_BAND = 20


@dataclass(frozen=True, eq=False)
class Bands:
    """A column's bands, from the safest if it is a score.

    Attributes
    ----------
    band
        Each case's band: -1 for a blank, and -2 for a category too rare to name.
    edges
        For numbers, the inclusive upper limits of ``sign`` × value. The last band has none.
    labels
        For categories and grades, each band's label.
    sign
        -1 if higher values are safer, and otherwise 1.
    """

    name: str
    band: Ints
    edges: Floats
    labels: tuple[str, ...] = ()
    sign: int = 1
    is_ordered: bool = True
    is_yes_or_no: bool = False

    @classmethod
    def of(cls, column: pd.Series, most: int, sign: int = 1, at: float | None = None) -> "Bands":
        """Make about ``most`` bands of equal size, and move the nearest edge to ``at``."""
        if is_categorical(column):
            return cls._of_labels(column, most, sign)
        values = sign * column.to_numpy(float)
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        last = np.searchsorted(counts.cumsum(), np.arange(1, most) / most * counts.sum())
        # Quantiles that fall within a very common value would miss the edge just below it.
        before_tie = np.flatnonzero(counts[1:] * most > counts.sum())
        last = np.union1d(last, before_tie) if len(distinct) > most else np.arange(len(distinct))
        last = last[last < len(distinct) - 1]
        edges = roundest_between(distinct[last], distinct[last + 1])
        if at is not None and len(edges):
            edges[np.abs(edges - sign * at).argmin()] = sign * at
        band = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
        is_yes_or_no = set(sign * distinct) == {0, 1} and at is None
        return cls(str(column.name), band, edges, sign=sign, is_yes_or_no=is_yes_or_no)

    @classmethod
    def _of_labels(cls, column: pd.Series, most: int, sign: int) -> "Bands":
        """Keep all grades, or the commonest categories. The rest get -2, and meet no condition."""
        is_ordered, labels = column.cat.ordered, column.cat.categories[::sign]
        if not is_ordered:
            counts = column.value_counts(sort=False)
            labels = labels[labels.isin(counts[counts >= FEWEST_IN_A_BAND].nlargest(most).index)]
        band = labels.get_indexer(pd.Index(column))
        band[(band < 0) & column.notna().to_numpy()] = -2
        return cls(str(column.name), band, np.zeros(0), tuple(labels), sign, is_ordered)

    def __len__(self) -> int:
        return len(self.labels) or len(self.edges) + 1

    def part(self, rows: np.ndarray) -> "Bands":
        """The same bands on some of the cases."""
        return replace(self, band=self.band[rows])

    def among(self, kept: Sequence[int], or_blank: bool = False) -> tuple[Condition, ...]:
        """The conditions that pick some bands. Bands of numbers must be adjacent."""
        if self.labels or not kept:
            return (Condition(self.name, "is", tuple(self.labels[k] for k in kept), or_blank),)
        if len(kept) == len(self):
            return () if or_blank else (Condition(self.name, "is not blank", ()),)
        if self.is_yes_or_no and len(kept) == 1:
            return (Condition(self.name, "=", float((0, 1)[:: self.sign][kept[0]]), or_blank),)
        above, at_most = (">", "<=") if self.sign > 0 else ("<", ">=")
        ends = [(above, kept[0] - 1), (at_most, kept[-1])][:: self.sign]
        return tuple(
            Condition(self.name, test, float(self.sign * self.edges[place]), or_blank)
            for test, place in ends
            if 0 <= place < len(self.edges)
        )
