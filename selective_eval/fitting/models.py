"""Carry out a plan: fit an outcome model for every method that imputes."""

import platform
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version

from selective_eval.cfbi.model import Request
from selective_eval.cfbi.models.published import PUBLISHED
from selective_eval.cfbi.priors import Priors
from selective_eval.cfbi.sampling.diagnostics import Diagnostics, ExternalDiagnostics
from selective_eval.cfbi.sampling.machine_code import load_or_compile
from selective_eval.checks.leniency import check_leniency_spread
from selective_eval.core import Bools, InputError, notify, unknown_name
from selective_eval.fitting.plan import Plan
from selective_eval.fitting.settings import Modelling
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import (
    POOLED,
    part_of_log,
    refused_by_choice,
    with_columns,
    with_roles,
)
from selective_eval.methods.registry import METHODS, MODELS, STATED, SWEPT
from selective_eval.outcomes.grouped import numbered_groups
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.outcomes.stages import Stages, fit_stages
from selective_eval.outcomes.stated import StatedRisk
from selective_eval.parallel.workers import Workers

_FEWEST_CASES_FOR_A_FIT = 300
_LIBRARIES = ("selective-eval", "pymc", "nutpie", "numba", "numpy", "pandas", "arviz")


@dataclass(frozen=True, eq=False)
class Models:
    """A log's stages, its plan, and its outcome models by method.

    Attributes
    ----------
    sweep
        The fit at assumed correlations. Where the log is unidentified, it is also among ``fits``.
    group_fits
        For ``--disparity``, the headline's fit to each group that could have its own.
    versions
        Of Python and the libraries that did the sampling.
    """

    stages: Stages
    plan: Plan
    fits: Mapping[str, OutcomeModel]
    sweep: OutcomeModel | None
    group_fits: Mapping[str, OutcomeModel]
    versions: Mapping[str, str]

    @property
    def models(self) -> list[OutcomeModel]:
        """The fits whose hidden signal was sampled, the sweep included, each once."""
        every = dict.fromkeys([*self.fits.values(), self.sweep])
        return [fit for fit in every if fit and fit.method in MODELS]

    @property
    def priors(self) -> dict[str, Priors]:
        """Those of each sampled model, and of each other stage in use."""
        sampled = {fit.method: fit.require_sampled().request.priors for fit in self.models[::-1]}
        return sampled | {name: stage.priors for name, stage in self.stages.in_use.items()}

    @property
    def runs(self) -> dict[str, Diagnostics]:
        """The diagnostics of every run of the sampler."""
        given = [fit for fit in self.fits.values() if fit.is_given]
        runs: dict[str, Diagnostics] = {}
        for fit in (*given, *self.models):
            # Only a posterior that was sampled elsewhere has no record of its priors.
            is_external = fit.is_given or not fit.require_sampled().request.priors
            for run, found in fit.diagnostics.items():
                runs[run] = ExternalDiagnostics(**asdict(found)) if is_external else found
        for group, fit in self.group_fits.items():
            runs |= {f"{run} on the group {group!r}": d for run, d in fit.diagnostics.items()}
        return runs

    @property
    def converged(self) -> bool:
        """Whether every run did."""
        return all(run.converged for run in self.runs.values())

    def imputer(self, method: str | None) -> OutcomeModel:
        """The fit of one method, or else the headline's."""
        if not self.fits:
            raise InputError(f"No model ran, so there are no draws. Add the method {SWEPT.name!r}.")
        if method is not None and method not in self.fits:
            raise unknown_name("fitted model", method, self.fits)
        return self.fits[method or str(self.plan.headline)]

    def assuming(self, method: str | None, rho: float | None) -> OutcomeModel:
        """One method's fit, or the sweep's at one of its correlations."""
        return self.imputer(method) if rho is None else self.swept(method).at_rho(rho)

    def swept(self, method: str | None = None) -> OutcomeModel:
        """The sweep, or an error that says how to get one."""
        if method not in (None, SWEPT.name):
            raise InputError(f"The sweep is of {SWEPT.name}, not {method}. Leave out the method.")
        if self.sweep is None:
            remedy = "Evaluate again with --rho, such as 0,0.6."
            if not refused_by_choice(self.stages.log).any():
                remedy = "Rules made every refusal, so there is no hidden correlation to assume."
            raise InputError(f"This evaluation has no sweep. {remedy}")
        return self.sweep


def fit_outcome_models(stages: Stages, plan: Plan, settings: Modelling, workers: Workers) -> Models:
    """Do all the sampling that a plan calls for."""
    log = stages.log
    # An assumption that the log contradicts is refused before any sampling.
    stated = StatedRisk.of(stages, settings.refused_multiple, settings.base_rate)
    fits, sweep = _sample_models(stages, plan, settings, workers)
    layout = settings.sampler.chains, settings.sampler.draws
    for method in (METHODS[name] for name in plan.methods if name not in MODELS):
        if method.imputes and method is not STATED:
            notify(f"Fitting {method.name}.", workers.progress)
            signal = method.fit(log, stages.known, settings.seed, layout) if method.fit else None
            fits[method.name] = OutcomeModel.of(method.name, stages, signal, settings.seed, layout)
    versions = {"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}}
    if stated:
        fits[STATED.name] = stated.applied_to(fits[str(plan.model)], STATED.name, plan.identified)
    return Models(stages, plan, fits, sweep, _fit_groups(log, plan, settings, workers), versions)


def _fit_groups(
    log: DecisionLog, plan: Plan, settings: Modelling, workers: Workers
) -> dict[str, OutcomeModel]:
    """Fit the headline to each group of ``--disparity`` that can show its own hidden signal."""
    fits = dict[str, OutcomeModel]()
    if settings.disparity is None or plan.headline not in MODELS or not plan.identified:
        return fits
    group, names = numbered_groups(log.cases[settings.disparity])
    for place, name in enumerate(names):
        if part := _group_log(log, group == place, name):
            notify(f"The group {name!r} gets a fit of its own.", workers.progress)
            stages, request = (
                fit_stages(part, settings.priors),
                _request(str(plan.headline), settings),
            )
            own = replace(settings, seed=settings.seed + place + 1)
            (fits[name],) = _sampled(stages, plan, [request], own, workers)
    return fits


def _group_log(log: DecisionLog, rows: Bools, name: str) -> DecisionLog | None:
    if rows.sum() < _FEWEST_CASES_FOR_A_FIT:
        return None
    try:
        part = part_of_log(log, rows, f"the group is {name}")
    except InputError:  # It lacks a kind of case, such as failures, so it uses the shared fit.
        return None
    if check_leniency_spread(part).status != "pass":
        return None
    scores = [term.name for term in log.encoding.numeric if term.by_rank]
    return with_columns(part, {name: part.cases[name].to_numpy() for name in scores}, as_terms=True)


def compile_for_workers(methods: Sequence[str], workers: Workers) -> None:
    """Compile what the methods need before local workers start, or each would do so in silence."""
    likelihoods = [
        model.likelihood for name, model in MODELS.items() if name in (methods or MODELS)
    ]
    if likelihoods and not workers.scheduler:
        load_or_compile(likelihoods, workers.cores, workers.progress)


def _sample_models(
    stages: Stages, plan: Plan, settings: Modelling, workers: Workers
) -> tuple[dict[str, OutcomeModel], OutcomeModel | None]:
    requests = {
        name: replace(
            _request(name, settings), for_comparison=name not in (plan.model, *settings.methods)
        )
        for name in plan.methods
        if name in MODELS
    }
    sweep = replace(_request(SWEPT.name, settings), rhos=plan.rhos)
    if SWEPT.name in requests and not plan.identified:
        requests[SWEPT.name] = sweep
    wanted = list(dict.fromkeys([*requests.values(), *[sweep] * bool(plan.rhos)]))
    if not wanted:
        notify("No model is sampled, so the cluster is not used.", bool(workers.scheduler))
        return {}, None
    fits = dict(zip(wanted, _sampled(stages, plan, wanted, settings, workers), strict=True))
    return {name: fits[one] for name, one in requests.items()}, fits[sweep] if plan.rhos else None


def _sampled(
    stages: Stages, plan: Plan, requests: Sequence[Request], settings: Modelling, workers: Workers
) -> list[OutcomeModel]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        from selective_eval.cfbi.sampling.fitting import fit_models
        from selective_eval.outcomes.twins.literal import fit_literally

    log, seed = with_roles(stages.log, **POOLED) if plan.is_routed else stages.log, settings.seed
    sampler, known = settings.sampler, stages.known
    literal = [one for one in requests if sampler.literal and one.model is PUBLISHED]
    fast = [one for one in requests if one not in literal]
    signals = dict(
        zip(fast, fit_models(log, known, fast, sampler, seed, workers) if fast else (), strict=True)
    )
    for one in literal:
        notify(f"Fitting the plain twin of {one}, on this machine.", workers.progress)
        signals[one] = fit_literally(one, log, known, sampler, seed, workers.cores)
    return [OutcomeModel.of(one.model.name, stages, signals[one], seed) for one in requests]


def _request(name: str, settings: Modelling) -> Request:
    model = MODELS[name]
    return Request(
        model,
        model.priors.overridden(settings.priors.get(name, {})),
        approximate=METHODS[name].cheap and not settings.sampler.exact,
    )
