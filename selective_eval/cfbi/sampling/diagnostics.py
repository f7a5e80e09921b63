"""Did the chains converge?"""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from selective_eval.core import ratio

# Beyond these the fit has failed. Between them and the second set, it earns a caution.
MOST_R_HAT, LEAST_ESS, MOST_DIVERGING = 1.05, 100, 0.01
_GOOD_R_HAT, _GOOD_ESS, _FEW_DIVERGING = 1.03, 200, 0.002
# Of a longer vector, such as the effects of thousands of strata, only the slowest are examined.
_MOST_EXAMINED = 100
# Above this share of paths cut short, the limit on tree depth is taken to be the trouble.
MOST_CUT_SHORT = 0.5


@dataclass(frozen=True)
class Diagnostics:
    """The worst value of each diagnostic over all of a fit's parameters.

    Attributes
    ----------
    cut_short
        The share of draws whose path was stopped by the limit on the tree's depth.
    apart
        A parameter on which the chains disagree though each mixes well, if there is one.
    subsample_error
        Where a subsample was used, the most that it moved an end of a failure rate's 90% range, in
        posterior standard deviations.
    """

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int
    draws: int
    slowest: str
    cut_short: float = 0.0
    apart: str = ""
    subsample_error: float = 0.0

    @classmethod
    def of(cls, posterior: xr.Dataset, sample_stats: xr.Dataset) -> "Diagnostics":
        """Compute rank-normalised split R-hat and ESS (Vehtari et al. 2021)."""
        r_hat, bulk, tail, apart = {}, {}, {}, []
        for name, variable in posterior.items():
            values = np.moveaxis(variable.values.reshape(*variable.shape[:2], -1), -1, 0)
            values = values[np.ptp(values, axis=(1, 2)) > 0]
            if len(values):
                values = values[np.argsort(relative_jump_size(values))[:_MOST_EXAMINED]]
                r_hat[name] = _split_r_hat(values)
                apart += [str(name)] if _lie_apart(values) else []
                bulk[name] = array_stats.ess(values, method="bulk").min()
                tail[name] = array_stats.ess(values, method="tail", prob=(0.05, 0.95)).min()
        return cls(
            r_hat=float(np.max(list(r_hat.values()) or np.inf)),
            ess_bulk=float(np.min(list(bulk.values()) or 0)),
            ess_tail=float(np.min(list(tail.values()) or 0)),
            divergences=int(sample_stats["diverging"].sum()),
            draws=sample_stats["diverging"].size,
            slowest=str(min(bulk, key=lambda name: bulk[name], default="every parameter")),
            cut_short=float(sample_stats["reached_max_treedepth"].mean()),
            apart=max(apart, key=lambda name: r_hat[name], default=""),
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

    @property
    def too_short(self) -> bool:
        """Whether there are too few draws to pass, however well the chains move."""
        return self.draws < 4 * LEAST_ESS

    @property
    def advice(self) -> str:
        """The likeliest cause of any trouble, and what a user can do about it."""
        if self.too_short:
            return f"{self.draws:,} draws are too few. Raise --draws or --chains."
        if self.apart:
            return (
                f"The chains settled on different values of {self.apart}, so the log has more than "
                "one explanation. Choose by assuming rho with --rho, or by a narrower prior."
            )
        if self.divergences > _FEW_DIVERGING * self.draws:
            return "The sampler's steps were too long in places. Raise --target-accept to 0.99."
        if self.cut_short > MOST_CUT_SHORT:
            return (
                f"Most paths were cut short, as {self.slowest} is tied too closely to other "
                "parameters. Drop features that nearly repeat others, and do not use --no-splines."
            )
        return f"The chains move slowly in {self.slowest}. Raise --draws."

    def __str__(self) -> str:
        return (
            f"R-hat {self.r_hat:.3f}, bulk ESS {self.ess_bulk:,.0f}, tail ESS "
            f"{self.ess_tail:,.0f}, {self.divergences:,} of {self.draws:,} draws divergent"
        )


class ExternalDiagnostics(Diagnostics):
    """Those of a user's own run of a sampler, on which this package's flags have no effect."""

    @property
    def advice(self) -> str:
        """The likeliest cause of any trouble, in terms of the user's own sampler."""
        if self.too_short:
            return f"{self.draws:,} draws are too few. Sample again with more draws or chains."
        if self.apart:
            return (
                f"The chains settled on different values of {self.apart}, so the log has more than "
                "one explanation. Choose by a narrower prior, and sample again."
            )
        if self.divergences > _FEW_DIVERGING * self.draws:
            return "The sampler's steps were too long in places. Sample with target_accept=0.99."
        if self.cut_short > MOST_CUT_SHORT:
            return (
                f"Most paths were cut short, as {self.slowest} is tied too closely to other "
                "parameters. Reparameterise your model, or raise the sampler's maximum tree depth."
            )
        return f"The chains move slowly in {self.slowest}. Sample again with more draws."


def relative_jump_size(values: np.ndarray) -> np.ndarray:
    """Each element's mean squared jump over its variance, which is low where chains mix slowly.

    The axes are element, chain and draw.
    """
    steps = (np.diff(values, axis=2) ** 2).mean(axis=(1, 2))
    return ratio(steps, values.var(axis=(1, 2)), np.inf)


def _lie_apart(values: np.ndarray) -> bool:
    """Whether some chains' interquartile ranges do not overlap, though each chain mixes well."""
    low, high = np.quantile(values, [0.25, 0.75], axis=2)
    values = values[low.max(axis=1) > high.min(axis=1)]
    within = relative_jump_size(values.reshape(-1, 1, values.shape[2])).reshape(values.shape[:2])
    return bool((within.min(axis=1) * values.shape[2] > LEAST_ESS).any())


def _split_r_hat(values: np.ndarray) -> float:
    """ArviZ needs two chains, so a lone chain is compared with its own second half."""
    if values.shape[1] == 1:
        half = values.shape[2] // 2
        values = values[:, 0, : 2 * half].reshape(len(values), 2, half)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(array_stats.rhat(values).max())
