"""What the stages share: priors as data, terms that are named after them, and named draws."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.model import stacked, unstacked
from selective_eval.cfbi.priors import Priors
from selective_eval.core import Bools, Floats
from selective_eval.core.regression import Slopes, fit_slopes
from selective_eval.log.decision_log import DecisionLog

# Under the name of each prior, the column that its coefficient multiplies, or a table of columns.
Terms = Mapping[str, Floats | Bools | pd.DataFrame]
Variables = dict[str, xr.DataArray]
# Some cases, and what a stage adds to their log-odds of failing under a block of draws.
Addition = tuple[Bools | slice, Callable[[slice], Floats]]


@dataclass(frozen=True, eq=False)
class Stage:
    """How one kind of unknown is filled in. A stage's further fields are arrays, and are saved."""

    name: ClassVar[str]
    defaults: ClassVar[Priors]
    log: DecisionLog
    priors: Priors

    def named(self, terms: Terms, values: Floats, like: xr.Dataset) -> Variables:
        """Split draws of the coefficients into a variable for each prior."""
        variables, ends = {}, np.cumsum(widths(terms))[:-1]
        for (name, block), own in zip(terms.items(), np.split(values, ends, axis=1), strict=True):
            full = f"{self.name}_{name}"
            labels = {f"{full}_term": list(block)} if isinstance(block, pd.DataFrame) else {}
            if own.size:
                variables[full] = unstacked(own, like, **labels)
        return variables

    def coefficients(self, draws: xr.Dataset, names: Iterable[str]) -> Floats:
        """Undo :meth:`named`: a row for each draw."""
        return np.hstack([stacked(draws, f"{self.name}_{name}") for name in names])


def widths(terms: Terms) -> list[int]:
    """The number of coefficients under each prior."""
    return [block.shape[1] if block.ndim > 1 else 1 for block in terms.values()]


def matrix(terms: Terms) -> Floats:
    """All the columns, side by side."""
    return np.column_stack([np.asarray(block, dtype=float) for block in terms.values()])


def normal_priors(terms: Terms, priors: Priors) -> tuple[Floats, Floats]:
    """Each coefficient's prior mean and standard deviation."""
    pairs = [(priors[name]["mu"], priors[name]["sigma"]) for name in terms]
    means, sds = np.repeat(pairs, widths(terms), axis=0).T
    return means, sds


def regress(
    terms: Terms,
    priors: Priors,
    target: Bools | Floats,
    weights: Floats,
    offset: Floats | float = 0.0,
) -> Slopes:
    """Fit a logistic regression to the rows that have any weight."""
    (means, sds), rows = normal_priors(terms, priors), weights > 0
    offset = np.broadcast_to(offset, rows.shape)[rows]
    return fit_slopes(matrix(terms)[rows], target[rows], weights[rows], sds, means, offset)


def log_odds_of(chances: Floats) -> Floats:
    """Log-odds that stay finite."""
    chances = chances.clip(1e-6, 1 - 1e-6)
    return np.log(chances / (1 - chances))
