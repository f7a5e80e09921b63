"""Each way of filling in the refused: a chance of failing, and a weight, for every case."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from selective_eval.checks.cutoff import evident_cutoff
from selective_eval.checks.results import check_convergence
from selective_eval.core import Floats, group_means
from selective_eval.fitting.models import fit_outcome_models
from selective_eval.fitting.plan import make_plan
from selective_eval.fitting.settings import Modelling
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import linear_design, with_roles
from selective_eval.methods.registry import STATED
from selective_eval.outcomes.stages import fit_stages
from selective_eval.parallel.context import one_blas_thread
from selective_eval.parallel.workers import Workers
from selective_eval.policy.logistic import logistic_probabilities
from selective_eval.policy.ranking import Ranking
from selective_eval.questions.question import thinned_for_answers

Filled = tuple[Floats, Floats]
# It gives each case's chance of failing, by the user's learner on the known outcomes alone.
AcceptsOnly = Callable[[], Floats]
_BANDS = 10


@one_blas_thread()
def model_chances(log: DecisionLog, settings: Modelling) -> Floats:
    """Each known outcome, and for the rest the mean chance under the headline of `evaluate`."""
    log = with_roles(log, **evident_cutoff(log))
    stages = fit_stages(log, settings.priors)
    plan = make_plan(stages, settings)
    methods = tuple(name for name in plan.methods if name in (plan.model, STATED.name))
    plan = replace(plan, methods=methods, rhos=() if plan.identified else plan.rhos)
    models = fit_outcome_models(stages, plan, settings, Workers(settings.sampler.cores))
    for check in (*plan.checks, check_convergence(models.runs, plan.model)):
        # A log with no spread of leniency is usual here, and gets a range of assumptions.
        if check.status == "fail" and check.name != "leniency-spread":
            warnings.warn(str(check), UserWarning, stacklevel=2)
    fit = models.imputer(None)
    fit, chances = thinned_for_answers(fit), log.failed.astype(float)
    chances[~log.labelled] = sum(fit.failure_probabilities()) / fit.size
    return chances


def by_model(log: DecisionLog, settings: Modelling, accepts_only: AcceptsOnly) -> Filled:
    """The outcome model's chances."""
    return model_chances(log, settings), log.weights


def fuzzy(log: DecisionLog, settings: Modelling, accepts_only: AcceptsOnly) -> Filled:
    """Fuzzy augmentation: the learner's own chances."""
    return np.where(log.labelled, log.failed, accepts_only()), log.weights


def parcelling(log: DecisionLog, settings: Modelling, accepts_only: AcceptsOnly) -> Filled:
    """In each decile of the score, the refused fail at a multiple of the known failure rate."""
    chances = accepts_only()
    band = Ranking(chances, log.weights).bands(_BANDS)
    predicted = group_means(band, chances, log.weights)
    rates = group_means(band, log.failed, log.weights * log.labelled, predicted)[band]
    rates = np.minimum(rates * np.where(log.accepted, 1, settings.parcelling_factor), 1)
    return np.where(log.labelled, log.failed, rates), log.weights


def reweighting(log: DecisionLog, settings: Modelling, accepts_only: AcceptsOnly) -> Filled:
    """Weight each known outcome by 1 / the share known in its decile of acceptance propensity."""
    matrix, everyone = linear_design(log).matrix(), np.ones(len(log))
    chances = logistic_probabilities(matrix, log.accepted, log.weights, everyone)
    band = Ranking(chances, log.weights).bands(_BANDS)
    known = group_means(band, log.labelled, log.weights)[band]
    return log.failed.astype(float), log.weights * log.labelled / np.where(known > 0, known, 1)


METHODS = {"model": by_model, "fuzzy": fuzzy, "parcelling": parcelling, "reweighting": reweighting}
