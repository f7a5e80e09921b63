"""The usual estimators, which stand beside the models for comparison."""

from collections.abc import Callable
from dataclasses import dataclass

from selective_eval.core.arrays import Floats
from selective_eval.core.records import Curve
from selective_eval.log.decision_log import DecisionLog
from selective_eval.methods.baselines import imputation, labelled_only, parcelling
from selective_eval.methods.contraction import contraction, contraction_pooled
from selective_eval.methods.doubly_robust import doubly_robust
from selective_eval.methods.method import Options


@dataclass(frozen=True)
class Baseline:
    """One estimator, and what a report must know of it.

    Attributes
    ----------
    curve
        Takes the log, each case's risk, the acceptance rates and the options.
    assumption
        One plain sentence, to be formatted with ``parcelling_factor``.
    needs_decider
        Whether its curve is empty without a decider column.
    cheap
        Whether it runs by default on very large logs.
    """

    curve: Callable[[DecisionLog, Floats, Floats, Options], Curve]
    assumption: str
    needs_decider: bool = False
    cheap: bool = True


BASELINES: dict[str, Baseline] = {
    "labelled-only": Baseline(
        labelled_only,
        "The policy's picks with no known outcome turn out like its picks with one in the same "
        "stratum: the rate is counted over the picks with a known outcome, then scaled to all "
        "cases.",
    ),
    "imputation": Baseline(
        imputation,
        "Refused cases turn out like accepted cases with the same recorded features, so the "
        "deciders knew nothing that the log does not hold.",
    ),
    "parcelling": Baseline(
        parcelling,
        "Refused cases turn out badly {parcelling_factor:g} times as often as accepted cases with "
        "a similar score, a multiple that is chosen and not learnt from the data.",
    ),
    "doubly-robust": Baseline(
        doubly_robust,
        "The deciders knew nothing that the log does not hold, and every kind of case had some "
        "chance of being accepted.",
        cheap=False,
    ),
    "contraction": Baseline(
        contraction,
        "Cases reach deciders at random within strata, and the policy would pick none of the "
        "cases that the most lenient decider refused.",
        needs_decider=True,
    ),
    "contraction-pooled": Baseline(
        contraction_pooled,
        "Cases reach deciders at random within strata, and the policy would pick none of the "
        "cases that the most lenient fifth of the deciders refused.",
        needs_decider=True,
    ),
}
