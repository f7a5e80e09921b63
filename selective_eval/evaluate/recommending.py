"""Say which policies and which model a recommendation may rest on, given the checks."""

from dataclasses import fields

from selective_eval.checks.verdict import DISQUALIFYING
from selective_eval.core import once_per_argument
from selective_eval.core.records import failed_for
from selective_eval.evaluate.assess import Assessment
from selective_eval.evaluate.withholding import OF_CHANCE, withheld
from selective_eval.parallel.context import one_blas_thread
from selective_eval.policy.policies import Policy
from selective_eval.questions.columns import read_stakes
from selective_eval.strategies.advice import Advice
from selective_eval.strategies.advising import Adviser
from selective_eval.strategies.objective import Objective
from selective_eval.strategies.settings import Aims
from selective_eval.strategies.space import old_policy, score_column

_EXCLUDING_CHECKS = {*DISQUALIFYING, *OF_CHANCE}
_CHECKS_OF_THE_MODEL = ("pending-outcomes", "stated-assumption")


@once_per_argument
def advice_of(found: Assessment) -> Advice:
    """The advice that was saved with a result, or else that of a fresh search."""
    if found.advice is not None:
        return found.advice
    with one_blas_thread():
        return adviser_of(found).advice()


def adviser_of(found: Assessment) -> Adviser:
    """Set up the search."""
    fitted, study = found.fitted, found.fitted.study
    log, analysis = study.log, study.analysis
    model = fitted.imputer(None) if fitted.fits else None
    stakes = None
    if analysis.gain is not None:
        stakes = read_stakes(log, study.known, analysis.gain, analysis.loss)
    distrust = _distrust(found, bool(stakes and stakes.note))
    name = analysis.objective or (
        "profit" if stakes else "volume" if analysis.target_bad_rate else "failures"
    )
    objective = Objective(name, log, None if distrust else model, stakes, analysis.target_bad_rate)
    policies, old = _policies(found)
    failed = {
        one.name: [
            check for check in failed_for(found.checks, one.name) if check in _EXCLUDING_CHECKS
        ]
        for one in policies
    }
    sound = [one for one in policies if not failed[one.name]]
    aims = Aims(**{own.name: getattr(analysis, own.name) for own in fields(Aims)})
    left_out = {name: own for name, own in failed.items() if own}
    searched = objective, aims, model, fitted.support, sound, old
    return Adviser(*searched, analysis.level, left_out, distrust, study.truth)


def _policies(found: Assessment) -> tuple[list[Policy], Policy | None]:
    """The user's and the old score, in an order that ignores the user's; and today's score."""
    study = found.fitted.study
    by_column = {score_column(study.log, one).name: one for one in study.policies}
    old = old_policy(study.log)
    old = by_column.setdefault(old.name, old) if old else study.champion
    return [by_column[name] for name in sorted(by_column, key=str)], old


def _distrust(found: Assessment, amounts_add_information: bool) -> str:
    """Why the headline's outcomes cannot be used. The search judges overlap for each strategy."""
    fitted = found.fitted
    if not fitted.fits:
        return "no model ran"
    fit = fitted.imputer(None)
    checks = [c for c in found.checks if c.name != "overlap" or c in fitted.plan.checks]
    if why := withheld(fitted, checks, fit.method):
        return why.reason
    if failed := [name for name in failed_for(checks) if name in _CHECKS_OF_THE_MODEL]:
        return f"{' and '.join(failed)} failed"
    if fitted.plan.leaves_unidentified(fit.method):
        return f"this log cannot identify {fit.method}"
    return (
        "the gain or the loss carries information that the model lacked" * amounts_add_information
    )
