"""Did the chains converge?"""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

# Beyond these the fit has failed. Between them and the second set, it earns a caution.
MOST_R_HAT, LEAST_ESS, MOST_DIVERGING = 1.05, 100, 0.01
_GOOD_R_HAT, _GOOD_ESS, _FEW_DIVERGING = 1.03, 200, 0.002


@dataclass(frozen=True)
class Diagnostics:
    """The worst value of each diagnostic over all of a fit's parameters."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int
    draws: int
    slowest: str

    @classmethod
    def of(cls, posterior: xr.Dataset, sample_stats: xr.Dataset) -> "Diagnostics":
        """Compute rank-normalised split R-hat and ESS (Vehtari et al. 2021)."""
        r_hat, bulk, tail = {}, {}, {}
        for name, variable in posterior.items():
            values = np.moveaxis(variable.values.reshape(*variable.shape[:2], -1), -1, 0)
            values = values[np.ptp(values, axis=(1, 2)) > 0]
            if len(values):
                r_hat[name] = _split_r_hat(values)
                bulk[name] = array_stats.ess(values, method="bulk").min()
                tail[name] = array_stats.ess(values, method="tail", prob=(0.05, 0.95)).min()
        return cls(
            r_hat=float(np.max(list(r_hat.values()) or np.inf)),
            ess_bulk=float(np.min(list(bulk.values()) or 0)),
            ess_tail=float(np.min(list(tail.values()) or 0)),
            divergences=int(sample_stats["diverging"].sum()),
            draws=sample_stats["diverging"].size,
            slowest=str(min(bulk, key=lambda name: bulk[name], default="every parameter")),
        )

    @property
    def converged(self) -> bool:
        """False also when a diagnostic could not be computed."""
        return (
            self.r_hat <= MOST_R_HAT
            and self.ess_bulk >= LEAST_ESS
            and self.ess_tail >= LEAST_ESS / 2
            and self.divergences <= MOST_DIVERGING * self.draws
        )

    @property
    def flawless(self) -> bool:
        """Whether the fit needs no caution at all."""
        good = self.r_hat <= _GOOD_R_HAT and self.ess_bulk >= _GOOD_ESS
        return self.converged and good and self.divergences <= _FEW_DIVERGING * self.draws

    def __str__(self) -> str:
        return (
            f"R-hat {self.r_hat:.3f}, bulk ESS {self.ess_bulk:,.0f}, tail ESS "
            f"{self.ess_tail:,.0f}, {self.divergences:,} divergences in {self.draws:,} draws"
        )


def _split_r_hat(values: np.ndarray) -> float:
    """ArviZ needs two chains, so a lone chain is compared with its own second half."""
    if values.shape[1] == 1:
        half = values.shape[2] // 2
        values = values[:, 0, : 2 * half].reshape(len(values), 2, half)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(array_stats.rhat(values).max())
