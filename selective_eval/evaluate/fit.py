"""Carry out a plan: fit every method that imputes."""

import platform
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version

from selective_eval.cfbi.fit import Fit, at_rho
from selective_eval.cfbi.likelihoods.compiling import cache_folder
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.checks.overlap import Support, find_support
from selective_eval.core import InputError, notify, unknown_name
from selective_eval.evaluate.plan import Plan, make_plan
from selective_eval.evaluate.settings import Analysis
from selective_eval.evaluate.study import Study
from selective_eval.methods.imputer import Imputer
from selective_eval.methods.losses import exposures
from selective_eval.methods.registry import METHODS, MODELS, SWEPT
from selective_eval.parallel.workers import Workers
from selective_eval.policy.information import with_policies_as_terms
from selective_eval.policy.policies import Policy

_LIBRARIES = ("selective-eval", "pymc", "nutpie", "numba", "numpy", "pandas", "arviz")


@dataclass(frozen=True, eq=False)
class Fitted:
    """A study, its plan and the fits, before any policy is scored against them.

    Attributes
    ----------
    sweep
        The fit at assumed correlations. Where the log is unidentified, it is also among ``fits``.
    versions
        Of Python and the libraries that did the sampling.
    """

    study: Study
    plan: Plan
    fits: Mapping[str, Imputer]
    sweep: Fit | None
    versions: Mapping[str, str]

    @property
    def models(self) -> list[Fit]:
        """The hidden-confounder fits, the sweep included, each once."""
        fits = dict.fromkeys([*self.fits.values(), self.sweep])
        return [fit for fit in fits if isinstance(fit, Fit)]

    @property
    def runs(self) -> dict[str, Diagnostics]:
        """The diagnostics of every run of the sampler."""
        return {run: d for fit in self.models for run, d in fit.diagnostics.items()}

    @property
    def converged(self) -> bool:
        """Whether every run did."""
        return all(run.converged for run in self.runs.values())

    @cached_property
    def support(self) -> Support:
        """Which refused cases have no like among the accepted."""
        return find_support(self.study.log, self.plan.identified)

    def imputer(self, method: str | None) -> Imputer:
        """The fit of one method, or else the headline's."""
        if not self.fits:
            raise InputError(f"No model ran, so there are no draws. Add the method {SWEPT.name!r}.")
        if method is not None and method not in self.fits:
            raise unknown_name("fitted model", method, self.fits)
        return self.fits[method or str(self.plan.headline)]

    def sampled(self, method: str | None) -> Fit:
        """The same, where it must have parameters and a likelihood of the decisions."""
        fit = self.imputer(method)
        if not isinstance(fit, Fit):
            raise InputError(
                f"The {fit.method} method is not sampled, and has no likelihood of decisions. "
                "Choose a cfbi model."
            )
        return fit

    def assuming(self, method: str | None, rho: float | None) -> Imputer:
        """One method's fit, or the sweep's at one of its correlations."""
        return self.imputer(method) if rho is None else at_rho(self.swept(method), rho)

    def swept(self, method: str | None = None) -> Fit:
        """The sweep, or an error that says how to get one."""
        if method not in (None, SWEPT.name):
            raise InputError(f"The sweep is of {SWEPT.name}, not {method}. Leave out the method.")
        if self.sweep is None:
            raise InputError(
                "This evaluation has no sweep. Evaluate again with --rho, such as 0,0.6."
            )
        return self.sweep


def fit_all(study: Study, workers: Workers) -> Fitted:
    """Do all the sampling that an evaluation needs."""
    # Amounts weigh the outcomes as a policy does, so the models must know them too.
    exposure = study.log.roles.exposure
    amounts = [Policy(exposure, exposures(study.log))] if exposure else []
    study = replace(study, log=with_policies_as_terms(study.log, [*study.policies, *amounts]))
    analysis, plan = study.analysis, make_plan(study.log, study.analysis)
    for name, reason in plan.skipped.items():
        notify(f"Skipped: {name}. {reason}", workers.progress)
    fits, sweep = _sample_models(study, plan, workers)
    layout = analysis.sampler.chains, analysis.sampler.draws
    for name in plan.methods:
        if fit := METHODS[name].fit:
            notify(f"Fitting {name}.", workers.progress)
            fits[name] = fit(name, study.log, analysis.seed, layout)
    versions = {"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}}
    return Fitted(study, replace(plan, headline=_converged(plan, fits)), fits, sweep, versions)


def _converged(plan: Plan, fits: Mapping[str, Imputer]) -> str | None:
    """The planned headline, or the next model of the hidden signal if that alone converged."""
    able = [name for name in MODELS if name in fits and not plan.leaves_unidentified(name)]
    return next((name for name in able if fits[name].converged), plan.headline)


def announce_compiling(methods: Sequence[str], progress: bool) -> None:
    """Tell the user that models must compile, since workers cannot print."""
    samples = not methods or set(methods) & set(MODELS)
    if samples and not any(cache_folder().glob("*/problem.*")):
        notify("Compiling for this machine first. It takes a few minutes, this once.", progress)


def _sample_models(
    study: Study, plan: Plan, workers: Workers
) -> tuple[dict[str, Imputer], Fit | None]:
    analysis = study.analysis
    requests = {name: _request(name, analysis) for name in plan.methods if name in MODELS}
    sweep = replace(_request(SWEPT.name, analysis), rhos=plan.rhos)
    if SWEPT.name in requests and not plan.identified:
        requests[SWEPT.name] = sweep
    wanted = list(requests.values())
    if plan.rhos and sweep not in wanted:
        wanted.append(sweep)
    if not wanted:
        notify("No model is sampled, so the cluster is not used.", bool(workers.scheduler))
        return {}, None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        from selective_eval.cfbi.sampling.fitting import fit_models

    found = fit_models(study.log, wanted, analysis.sampler, analysis.seed, workers)
    fits = dict(zip(wanted, found, strict=True))
    return {name: fits[one] for name, one in requests.items()}, fits[sweep] if plan.rhos else None


def _request(name: str, analysis: Analysis) -> Request:
    model = MODELS[name]
    return Request(
        model,
        model.priors.overridden(analysis.priors.get(name, {})),
        approximate=METHODS[name].cheap and not analysis.sampler.exact,
        literal=analysis.sampler.literal and model.build_literal is not None,
    )
