"""Take back a posterior that was sampled elsewhere, once it is seen to belong to the log."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy.special import chdtrc

from selective_eval.cfbi.data import decision_signs, likelihood_weights
from selective_eval.cfbi.fit import SignalFit, fit_of_runs
from selective_eval.cfbi.model import EQUATIONS, Model, Request
from selective_eval.cfbi.observed import CHANCES, DIGEST, PLAIN_DIGEST, log_digest
from selective_eval.cfbi.priors import Priors
from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.core import InputError, notify, quoted, ratio
from selective_eval.core.arviz_seam import groups_of, with_usual_stat_names
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import design_of_rows
from selective_eval.log.known import KnownOutcomes

_DRAWS = ("chain", "draw")
# What an evaluation works out afresh, or keeps apart.
_NOT_PARAMETERS = ("failure_rate", "bad_rate", CHANCES)
_FEWEST_DRAWS, _DRAWS_TO_TEST = 4, 40
# Counts must be off both beyond chance and by this share of the cases, to show another log.
_MISFIT_ALARM_RATE, _MIN_MISFIT = 1e-4, 0.02
_REMEDY = "Sample the model that fit.model() gives for this evaluation, and pass the same terms."


@dataclass(frozen=True, eq=False)
class Trace:
    """One run of someone's sampler.

    Attributes
    ----------
    digest
        A hash of the log on which it was sampled, if the trace records one.
    chances
        Any draws of the cases' chances of failing.
    is_plain
        Whether the user may have changed the equations, so that only ``chances`` can be used.
    """

    posterior: xr.Dataset
    stats: xr.Dataset
    digest: float | None
    chances: xr.DataArray | None = None
    is_plain: bool = False

    @property
    def assumed_rho(self) -> float | None:
        """The correlation, if it was held fixed."""
        rho = self.posterior.get("rho")
        return None if rho is None or np.ptp(rho.values) else float(rho.values.flat[0])


def read_traces(given: object, ignored: Collection[Hashable]) -> list[Trace]:
    """Read a trace or a list of them. A sweep from this package is split into its runs."""
    items = given if isinstance(given, list | tuple) and given else [given]
    return [run for item in items for run in _read(item, ignored)]


def model_of(trace: Trace, models: Iterable[Model]) -> Model:
    """Tell which model was sampled, by the variables that describe its hidden signal."""
    for model in models:
        if model.shape[0] in trace.posterior:
            return model
    raise InputError(
        f"The posterior has no 'rho', nor any other model's hidden signal, nor {CHANCES!r} for a "
        f"model of your own. {_REMEDY}"
    )


def fit_from(
    model: Model, log: DecisionLog, known: KnownOutcomes, traces: Sequence[Trace], seed: int
) -> SignalFit:
    """Check the runs against the log, and diagnose them. Their priors are not known."""
    rhos = _assumed_rhos(traces)
    traces = sorted(traces, key=lambda trace: trace.assumed_rho or 0)
    request = Request(model, Priors(()), rhos)
    runs = [(_aligned(model, log, trace.posterior), trace.stats) for trace in traces]
    diagnostics = dict(zip(request.runs, (diagnosed(*run) for run in runs), strict=True))
    fit = fit_of_runs(request, log, known, runs, diagnostics, seed)
    digests = {trace.digest for trace in traces}
    if digests - {None, log_digest(log)}:
        raise InputError(f"The posterior was sampled on other cases or terms than these. {_REMEDY}")
    if None in digests:
        _require_like_the_log(fit)
    return fit


def _read(given: object, ignored: Collection[Hashable]) -> list[Trace]:
    groups = {"posterior": given} if isinstance(given, xr.Dataset) else groups_of(given)
    if "posterior" not in groups:
        kind = type(given).__name__
        raise InputError(f"This {kind} holds no posterior. Give what pm.sample returns.")
    posterior, constants = groups["posterior"], groups.get("constant_data", xr.Dataset())
    if not set(_DRAWS) <= set(posterior.dims) or posterior.sizes["draw"] < _FEWEST_DRAWS:
        raise InputError(
            "The posterior needs the dimensions 'chain' and 'draw', and 4 or more draws."
        )
    digest = next((constants[x].item() for x in (DIGEST, PLAIN_DIGEST) if x in constants), None)
    stats = with_usual_stat_names(groups.get("sample_stats", xr.Dataset()))
    if CHANCES in posterior or PLAIN_DIGEST in constants:
        trace = _trace(posterior, stats, None, digest)
        return [replace(trace, chances=posterior.get(CHANCES), is_plain=True)]
    posterior = posterior.drop_vars(ignored, errors="ignore")
    if "rho" in posterior.dims:
        rhos = posterior["rho"].values.tolist()
        runs = [
            (posterior.sel(rho=x, drop=True), stats.sel(rho=x, drop=True) if stats else stats)
            for x in rhos
        ]
        return [_trace(*run, rho, digest) for run, rho in zip(runs, rhos, strict=True)]
    return [
        _trace(posterior, stats, constants["rho"].item() if "rho" in constants else None, digest)
    ]


def _trace(
    posterior: xr.Dataset, stats: xr.Dataset, rho: float | None, digest: float | None
) -> Trace:
    """Drop what only served the sampler, and take a rho that was made into data."""
    posterior = posterior.reset_coords()
    names = [
        name
        for name, values in posterior.items()
        if not (
            name in _NOT_PARAMETERS or str(name).endswith(("_raw", "__")) or "case" in values.dims
        )
    ]
    posterior = (
        posterior[names]
        .assign_coords({d: posterior[d] for d in _DRAWS})
        .transpose(*_DRAWS, ...)
        .drop_attrs()
    )
    if "rho" not in posterior and rho is not None:
        posterior["rho"] = _DRAWS, np.full([posterior.sizes[dim] for dim in _DRAWS], rho)
    return Trace(posterior, stats[[name for name in stats if stats[name].dims == _DRAWS]], digest)


def _assumed_rhos(traces: Sequence[Trace]) -> tuple[float, ...]:
    rhos = {trace.assumed_rho for trace in traces}
    layouts = {tuple(trace.posterior.sizes[dim] for dim in _DRAWS) for trace in traces}
    if len(traces) > 1 and (None in rhos or len(rhos) < len(traces) or len(layouts) > 1):
        raise InputError(
            "Several posteriors make a sweep, so each must fix rho at a value of its own, and all "
            "must have as many chains and draws."
        )
    return tuple(sorted(rho for rho in rhos if rho is not None))


def _aligned(model: Model, log: DecisionLog, posterior: xr.Dataset) -> xr.Dataset:
    """Put the deciders and the terms in the log's order."""
    terms = design_of_rows(log, np.arange(1), splines=model.splines).names
    equations = [name for name in EQUATIONS if terms or not name.endswith("_slope")]
    needed = (*equations, *model.shape, *model.beyond_likelihood)
    if absent := [name for name in needed if name not in posterior]:
        raise InputError(
            f"The posterior lacks {quoted(absent)}, which {model.name} needs. {_REMEDY}"
        )
    for name in needed:
        if not np.isfinite(posterior[name]).all():
            raise InputError(
                f"The posterior of {name!r} has values that are not finite. Sample again."
            )
    for dim, wanted in {"decider": log.deciders, "term": terms}.items():
        found = [str(label) for label in posterior[dim].values] if dim in posterior.dims else []
        if extra := sorted(set(found) - set(wanted)):
            raise InputError(
                f"The log has no {dim} {quoted(extra)}, but the posterior has. {_REMEDY}"
            )
        if absent := sorted(set(wanted) - set(found)):
            raise InputError(f"The posterior lacks the log's {dim} {quoted(absent)}. {_REMEDY}")
        if wanted:
            posterior = posterior.assign_coords({dim: found}).sel({dim: list(wanted)})
    posterior = with_unused_slopes_zero(model, log, posterior)
    return posterior.drop_vars([name for name, values in posterior.items() if not values.size])


def with_unused_slopes_zero(model: Model, log: DecisionLog, posterior: xr.Dataset) -> xr.Dataset:
    """In PyMC, a term that is in one equation alone has a draw from the prior in the other."""
    design = design_of_rows(log, np.arange(1), splines=model.splines)
    used = {"refusal_slope": design.in_decision, "failure_slope": design.in_outcome}
    return posterior.assign({n: posterior[n] * x for n, x in used.items() if n in posterior})


def diagnosed(posterior: xr.Dataset, stats: xr.Dataset) -> Diagnostics:
    """Judge a run by whichever statistics its sampler kept."""
    notify(
        "The posterior has no sample_stats, so divergences go uncounted.", "diverging" not in stats
    )
    never = _DRAWS, np.zeros([posterior.sizes[dim] for dim in _DRAWS], dtype=bool)
    flags = {name: stats.get(name, never) for name in ("diverging", "reached_max_treedepth")}
    return Diagnostics.of(posterior, xr.Dataset(flags))


def _require_like_the_log(fit: SignalFit) -> None:
    """Any fit to a log reproduces each decider's refusals, and the number of known failures."""
    log, known, step = fit.log, fit.known, max(1, fit.posterior.sizes["draw"] // _DRAWS_TO_TEST)
    refused, weights, totals = decision_signs(log), likelihood_weights(log), np.zeros((3, len(log)))
    for draw in fit.isel(draw=slice(None, None, step)).equations(log):
        totals += np.exp(draw.log_chance(1, 0)), draw.failure_given(refused), np.ones(len(log))
    refusal, failure = totals[:2] / totals[2]
    tests = {
        "deciders' refusals": (log.decider, weights, refused > 0, refusal),
        "failures": (0 * log.decider, weights * known.share, known.failed, failure),
    }
    for name, (group, mass, event, chance) in tests.items():
        surplus = np.bincount(group, mass * (event - chance))
        variance = np.bincount(group, mass**2 * chance * (1 - chance))
        misfit = abs(surplus).sum() / mass.sum()
        p_value = chdtrc(len(surplus), ratio(surplus**2, variance).sum())
        if p_value < _MISFIT_ALARM_RATE and misfit > _MIN_MISFIT:
            raise InputError(
                f"The posterior misses this log's {name} by {100 * misfit:.0f} points, so it "
                f"seems to come from another log. {_REMEDY}"
            )
