"""Build the PyMC model that a user gets: the fast one, or a plain twin."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from selective_eval.cfbi.added_terms import Term, with_terms
from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import Request, Tensor
from selective_eval.cfbi.observed import DIGEST, PLAIN_DIGEST, case_labels, log_digest
from selective_eval.cfbi.sampling.distributions import is_distribution
from selective_eval.core import InputError, notify, quoted, unknown_name
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import design_of_all
from selective_eval.log.encoding import MAX_TERMS
from selective_eval.log.known import KnownOutcomes
from selective_eval.outcomes.stages import Stages
from selective_eval.outcomes.twins import signals, stages
from selective_eval.outcomes.twins.fused import Fused
from selective_eval.outcomes.twins.joint import joint_model
from selective_eval.outcomes.twins.signal_data import SignalData, coords_of
from selective_eval.outcomes.twins.user_model import UserModel

Plain = bool | Callable[..., Any] | Mapping[str, Callable[..., Any]]
_SIGNAL = "signal"


def fast_model(
    request: Request, log: DecisionLog, known: KnownOutcomes, terms: Sequence[Term], priors: Any
) -> pm.Model:
    """A twin's priors, with the fused likelihood in the place of its own."""
    log, model = with_terms(log, terms), request.model
    with _empty_model(log, DIGEST) as built:
        arranged = _adapt(built, request, log, known, terms, _priors(request, priors), True)
        # The listing's own chances go unused, so its cases need no values.
        signals.LISTINGS[model.name](SignalData.of(log, arranged, pt.dmatrix(), pt.lvector()))
        Fused(model, log, known).observe(built)
    return built


def plain_twin(
    request: Request | None,
    log: DecisionLog,
    fitted: Stages,
    terms: Sequence[Term] = (),
    priors: Any = None,
    plain: Plain = True,
) -> pm.Model:
    """The hidden signal of any ``request``, and the ``fitted`` stages, in one plain model."""
    changed, priors = _changed_listings(plain, request, fitted), priors or {}
    if request is None and (terms or priors):
        raise InputError("This fit has no hidden signal, to which terms and priors belong.")
    with _empty_model(log, PLAIN_DIGEST) as built:
        chances: tuple[Tensor, ...] = ()
        if request:
            log = with_terms(log, terms)
            stated = _priors(request, priors, keep_recorded=_SIGNAL not in changed)
            arranged = _adapt(built, request, log, fitted.known, terms, stated, False)
            listing = changed.get(_SIGNAL, signals.LISTINGS[request.model.name])
            chances = _checked(listing(SignalData.of(log, arranged, *_containers(request, log))))
        joint_model(fitted, chances, {**stages.LISTINGS, **changed})
    return built


def _empty_model(log: DecisionLog, digest: str) -> UserModel:
    with UserModel(coords={"case": case_labels(log.cases.index)}) as built:
        pm.Data(digest, log_digest(log))
    return built


def _adapt(
    built: UserModel,
    request: Request,
    log: DecisionLog,
    known: KnownOutcomes,
    terms: Sequence[Term],
    priors: dict[str, Tensor],
    is_fused: bool,
) -> ModelData:
    model = request.model
    arranged = ModelData.of(log, known, splines=model.splines)
    if model.about_several_deciders and len(log.deciders) > 1 and not arranged.several_deciders:
        raise InputError(
            f"Each value of {log.roles.decider!r} has one case, so this fit has one intercept for "
            "them all. To get its model, evaluate again without --decider."
        )
    for dim, labels in coords_of(arranged).items():
        built.add_coord(dim, labels)
        # A length that could change would be compared with the trace's variable of the same name.
        built.dim_lengths[dim] = pt.constant(len(labels), dim, dtype="int64")
    # Where a prior is on the one intercept that there is, the listing names only that.
    aliases = {"failure_level": "failure_intercept"}
    aliases |= {"decider_mean": "refusal_intercept"} if len(log.deciders) == 1 else {}
    priors |= {aliases[name]: priors[name] for name in aliases.keys() & priors.keys()}
    built.adapt(log, arranged, priors, terms, model.listing_unit, is_fused)
    return arranged


def _containers(request: Request, log: DecisionLog) -> tuple[Tensor, Tensor]:
    if not log.encoding.fits_a_matrix:
        raise InputError(f"A plain twin takes up to {MAX_TERMS:,} terms. Merge some strata.")
    x = design_of_all(log, splines=request.model.splines).dense()
    return pm.Data("x", x, dims=("case", "term")), pm.Data(
        "decider_index", log.decider.copy(), dims="case"
    )


def _priors(request: Request, given: Any, keep_recorded: bool = True) -> dict[str, Tensor]:
    """The priors that are to replace a listing's: those given, and any that the fit had changed."""
    defaults = request.model.priors
    if not isinstance(given, Mapping):
        raise InputError(f"Give priors as {{name: distribution}}, not as {given!r}.")
    for name in given.keys() - defaults.keys():
        raise unknown_name("prior", name, defaults)
    if unknown := [name for name in defaults if name not in {**request.priors, **given}]:
        notify(f"The fit records no prior for {quoted(unknown)}, so this model has the default.")
    distributions = {name: prior for name, prior in given.items() if is_distribution(prior)}
    texts = {name: prior for name, prior in given.items() if name not in distributions}
    recorded = {name: x for name, x in request.priors.items() if x != defaults.get(name, x)}
    texts = (recorded if keep_recorded else {}) | texts
    parsed = defaults.overridden(texts)
    priors = {n: getattr(pm, parsed[n].family).dist(**parsed[n].as_sampled) for n in texts}
    if request.rhos and keep_recorded and "rho" not in given:
        # PyMC would otherwise draw it from a prior that the fit never had, and say nothing.
        notify("This fit assumed rho, so rho has no prior. Fix it by pm.do(model, {'rho': value}).")
        priors["rho"] = pm.Flat.dist()
    return priors | distributions


def _changed_listings(plain: Plain, request: Request | None, fitted: Stages) -> dict[str, Any]:
    changed = {} if plain is True else {_SIGNAL: plain} if callable(plain) else plain
    if not (isinstance(changed, Mapping) and all(map(callable, changed.values()))):
        raise InputError(f"plain is {plain!r}. Give True, your own listing, or listings by name.")
    in_use = [*[_SIGNAL] * bool(request), *fitted.in_use, *["vintages"] * bool(fitted.ageing)]
    for name in changed.keys() - set(in_use):
        raise unknown_name("part of this fit", name, in_use)
    return dict(changed)


def _checked(chances: Any) -> tuple[Tensor, ...]:
    if not isinstance(chances, tuple | list) or len(chances) not in (3, 4):
        raise InputError(
            "A listing must return three chances for each case: of being refused, of failing if "
            "accepted, and of failing if refused."
        )
    return tuple(map(pt.as_tensor, chances))
