"""The draws and priors that the diagnostic charts show."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from selective_eval.cfbi.fit import Fit
from selective_eval.cfbi.priors import Prior
from selective_eval.core.messages import InputError
from selective_eval.evaluate.result import Evaluation

_MOST_PARAMETERS = 4


def model_fit(evaluation: Evaluation, method: str | None) -> Fit:
    """The fit of a model that has parameters to inspect."""
    fit = evaluation._imputer(method)
    if not isinstance(fit, Fit):
        raise InputError("The kernel method is not sampled. Choose a cfbi model.")
    return fit


def chains_of(fit: Fit) -> tuple[str, dict[str, np.ndarray]]:
    """Name one run of the sampler, and give its slowest and its main parameters, by chain."""
    if fit.approximate:
        raise InputError("A Laplace approximation has no chains. Evaluate with --exact.")
    runs = list(fit.diagnostics)
    worst = max(runs, key=lambda run: np.nan_to_num(fit.diagnostics[run].r_hat, nan=np.inf))
    posterior = _one_run(fit, runs.index(worst)) if fit.assumed_rho else fit.posterior
    slowest = fit.diagnostics[worst].slowest
    names = dict.fromkeys(["rho", slowest, "failure_intercept", *scalars_with_priors(fit)])
    chosen = dict(_least_mixed(posterior[name]) for name in names if name in posterior)
    moving = [
        (name, values) for name, values in chosen.items() if name != "rho" or not fit.assumed_rho
    ]
    return worst, dict(moving[:_MOST_PARAMETERS])


def scalars_with_priors(fit: Fit) -> list[str]:
    """The single parameters that were estimated under a stated prior, ``rho`` first."""
    names = [n for n in fit.priors if n in fit.posterior and fit.posterior[n].ndim == 2]
    estimated = [name for name in names if name != "rho" or not fit.assumed_rho]
    return sorted(estimated, key=lambda name: name != "rho")


def distribution(prior: Prior) -> Any:
    """SciPy's twin of a prior."""
    p = dict(prior.parameters)
    twins = {
        "Normal": lambda: stats.norm(p["mu"], p["sigma"]),
        "StudentT": lambda: stats.t(p["nu"], p["mu"], p["sigma"]),
        "HalfNormal": lambda: stats.halfnorm(0, p["sigma"]),
        "HalfStudentT": lambda: _HalfT(p["nu"], p["sigma"]),
        "Exponential": lambda: stats.expon(0, 1 / p["lam"]),
        "Gamma": lambda: stats.gamma(p["alpha"], 0, 1 / p["beta"]),
        "Beta": lambda: stats.beta(p["alpha"], p["beta"]),
        "LogNormal": lambda: stats.lognorm(p["sigma"], 0, np.exp(p["mu"])),
        "Uniform": lambda: stats.uniform(p["lower"], p["upper"] - p["lower"]),
        "TruncatedNormal": lambda: stats.truncnorm(
            *((p[end] - p["mu"]) / p["sigma"] for end in ("lower", "upper")), p["mu"], p["sigma"]
        ),
    }
    return twins[prior.family]()


class _HalfT:
    def __init__(self, nu: float, sigma: float) -> None:
        self._whole = stats.t(nu, 0, sigma)

    def pdf(self, x: np.ndarray) -> np.ndarray:
        return 2 * self._whole.pdf(x) * (x >= 0)

    def ppf(self, q: Any) -> np.ndarray:
        return self._whole.ppf((1 + np.asarray(q)) / 2)


def _one_run(sweep: Fit, place: int) -> xr.Dataset:
    """Undo the fixed shuffle in which a sweep's runs were pooled, as a trace needs their order."""
    length = sweep.posterior.sizes["draw"]
    in_order = np.argsort(np.random.default_rng(0).permutation(length))
    run = sweep.posterior.isel(draw=np.split(in_order, len(sweep.assumed_rho))[place])
    if np.ptp(run["rho"].values):
        raise InputError("The order of this sweep's draws is lost, so it has no traces.")
    return run


def _least_mixed(variable: xr.DataArray) -> tuple[str, np.ndarray]:
    """Of a vector, take the element whose draws are most alike from one step to the next."""
    values = variable.values.reshape(*variable.shape[:2], -1)
    steps = (np.diff(values, axis=1) ** 2).mean(axis=(0, 1))
    spread = values.var(axis=(0, 1))
    slowest = np.argmin(np.where(spread > 0, steps / np.maximum(spread, 1e-300), np.inf))
    return str(variable.name) + " (slowest)" * (variable.ndim > 2), values[..., slowest]
