"""The PyMC model that a user gets: with their terms and priors, and an observed variable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size

from selective_eval.cfbi.added_terms import Term, with_terms
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.fit import SignalFit
from selective_eval.cfbi.model import Tensor
from selective_eval.cfbi.observed import DIGEST, case_labels, log_digest, observed_results
from selective_eval.cfbi.sampling.builder import Builder, build_model
from selective_eval.cfbi.sampling.by_case import ByCase
from selective_eval.cfbi.sampling.distributions import is_distribution
from selective_eval.core import Bools, InputError, notify, quoted, unknown_name
from selective_eval.log.decision_log import DecisionLog


def open_model(fit: SignalFit, terms: Sequence[Term], priors: Mapping[str, Any]) -> pm.Model:
    """Build a fit's model again. ``priors`` may be any PyMC distributions, or text."""
    request, log = fit.request, with_terms(fit.log, terms)
    model, arranged = request.model, partial(ModelData.of, log, fit.known)
    if not isinstance(priors, Mapping):
        raise InputError(f"Give priors as {{name: distribution}}, not as {priors!r}.")
    for name in priors.keys() - model.priors.keys():
        raise unknown_name("prior", name, model.priors)
    if unknown := [name for name in model.priors if name not in {**request.priors, **priors}]:
        notify(f"The fit records no prior for {quoted(unknown)}, so this model has the default.")
    distributions = {name: prior for name, prior in priors.items() if is_distribution(prior)}
    texts = {name: prior for name, prior in priors.items() if name not in distributions}
    request = replace(request, priors=model.priors.overridden({**request.priors, **texts}))
    if request.literal and not terms and not distributions:
        return build_model(request, arranged(splines=model.splines, merge_twins=False))
    data, by_case = arranged(splines=model.splines), ByCase(model, log, fit.known)
    coords = {"decider": log.deciders, "term": data.design.names}
    with pm.Model(coords=coords | {"case": case_labels(log.cases.index)}) as built:
        pm.Data(DIGEST, log_digest(log))
        model.build(
            _OpenBuilder(data, request.priors, model.likelihood, by_case, log, terms, distributions)
        )
    return built


@dataclass(frozen=True)
class _OpenBuilder(Builder):
    """It also leaves out variables of no length, on which ``pm.sample``'s own checks would fail."""

    by_case: ByCase
    log: DecisionLog
    terms: Sequence[Term]
    distributions: Mapping[str, Tensor]

    def variable(self, name: str, dims: str | None = None) -> Tensor:
        if name in self.distributions:
            return _registered(name, self.distributions[name], dims)
        return super().variable(name, dims)

    def in_equation(self, equation: str) -> Bools:
        added = [name for term in self.terms for name in self._names_of(term)]
        return super().in_equation(equation) & ~np.isin(self.data.design.names, added)

    def slopes(self, equation: str, scale: Tensor, unit: float = 1.0, mean: Tensor = 0.0) -> Tensor:
        if not self.data.design.names:
            return pt.zeros(0)
        slopes = super().slopes(equation, scale, unit, mean)
        for term in (term for term in self.terms if term.equation == equation):
            places = np.flatnonzero(np.isin(self.data.design.names, self._names_of(term)))
            slopes = pt.set_subtensor(slopes[places], unit * self._coefficients(term))
        return slopes

    def by_family(self, name: str, dim: str, families: list[str], otherwise: Tensor) -> Tensor:
        return super().by_family(name, dim, families, otherwise) if families else otherwise

    def by_term(self, name: str, slopes: Tensor) -> Tensor:
        return super().by_term(name, slopes) if self.data.design.names else slopes

    def add_likelihood(self, total: Tensor, parameters: Sequence[Tensor]) -> None:
        """PyMC finds a pointwise likelihood, and draws predictions, only for observed variables."""
        packed = pt.concatenate(
            [pm.Deterministic("decisions_and_outcomes", total)[None], *parameters]
        )
        pm.CustomDist(
            "result",
            packed,
            logp=self.by_case.logp,
            random=self.by_case.random,
            signature="(p)->()",
            dtype="int64",
            observed=observed_results(self.log),
            dims="case",
        )

    def _levels_of(self, term: Term) -> Any:
        return next((one for one in self.log.encoding.categories if one.name == term.name), None)

    def _names_of(self, term: Term) -> list[str]:
        return category.level_names if (category := self._levels_of(term)) else [term.name]

    def _coefficients(self, term: Term) -> Tensor:
        name, dims = f"{term.name}_effect", None
        if category := self._levels_of(term):
            dims = f"{term.name}_level"
            self.add_coords(**{dims: [level for (level,) in category.levels]})
        if is_distribution(term.prior):
            return _registered(name, term.prior, dims)
        if callable(term.prior):
            effect = term.prior(dims)
            return effect if effect.name == name else pm.Deterministic(name, effect, dims=dims)
        if term.prior is not None:
            raise InputError(
                f"The prior of the term {term.name!r} is {term.prior!r}. Give a distribution such "
                "as pm.Normal.dist(0, 1), or a function of dims."
            )
        if dims is None:
            return pm.Normal(name, 0, 1)
        sums = self.data.design.sums(getattr(self.data, f"{term.equation}_information"))
        information = sums[np.isin(self.data.design.names, self._names_of(term))]
        scale = pm.HalfNormal(f"{term.name}_scale", 1)
        return pm.Deterministic(name, self.shrunk_normal(name, scale, information, dims), dims=dims)


def _registered(name: str, distribution: Tensor, dims: str | None) -> Tensor:
    """Make a variable of a copy, so that the user's distribution can serve again."""
    model = pm.modelcontext(None)
    size = (model.dim_lengths[dims],) if dims else ()
    return model.register_rv(change_dist_size(distribution, size), name, dims=dims)
