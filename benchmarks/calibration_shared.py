"""What every world of the calibration needs: draws from priors, and rates from a fit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.ranks import Quantity
from selective_eval.cfbi.priors import Priors, scipy_distribution
from selective_eval.core import Bools, Floats
from selective_eval.outcomes.imputer import imputed_blocks
from selective_eval.outcomes.model import OutcomeModel

Rng = np.random.Generator


@dataclass(frozen=True)
class Replication:
    """One fit's quantities, and whether it ``engaged`` the approximation that is under test."""

    quantities: dict[str, Quantity]
    engaged: bool = True
    sampling: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Truth:
    """Draws parameters from their priors with SciPy, and remembers them."""

    priors: Priors
    rng: Rng
    values: dict[str, Any] = field(default_factory=dict)

    def draw(self, name: str, size: int | None = None) -> Any:
        self.values[name] = scipy_distribution(self.priors[name]).ppf(self.rng.random(size))
        return self.values[name]


def happens(chances: Floats, rng: Rng) -> Bools:
    return rng.random(len(chances)) < chances


def completed(fit: OutcomeModel) -> Floats:
    """Every case's outcome by draw, with the unknown ones imputed as any question has them."""
    outcomes = np.tile(fit.log.failed.astype(float), (fit.size, 1))
    outcomes[:, ~fit.log.labelled] = np.vstack([drawn for _, drawn in imputed_blocks(fit)])
    return outcomes


def bad_rates(fit: OutcomeModel, failed: Bools, **groups: Bools) -> dict[str, Quantity]:
    """The share of each group of cases that really fails, beside the imputed share."""
    outcomes = completed(fit)
    return {
        f"bad rate, {name}": Quantity(failed[rows].mean(), outcomes[:, rows].mean(axis=1))
        for name, rows in groups.items()
    }


def parameters(fit: OutcomeModel, truths: dict[str, Any], prefix: str = "") -> dict[str, Quantity]:
    """Pair true values with their draws. A vector is represented by its first element."""
    posterior = fit.posterior
    return {
        name: Quantity(np.ravel(x)[0], posterior[prefix + name].values.reshape(fit.size, -1)[:, 0])
        for name, x in truths.items()
    }
