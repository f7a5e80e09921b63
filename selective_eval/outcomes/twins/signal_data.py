"""What a listing of the hidden signal is given."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.likelihoods.mixture import CLASSES
from selective_eval.cfbi.model import Tensor
from selective_eval.cfbi.models.flexible import BEND_WAVES, LUMP_WAVES, MIN_TRIAL_CASES
from selective_eval.core import Floats
from selective_eval.log.decision_log import DecisionLog


@dataclass(frozen=True, eq=False)
class SignalData:
    """One log, as a listing reads it.

    Attributes
    ----------
    x, decider
        The matrix of cases by terms, and each case's place among the deciders.
    in_refusal, in_failure
        For each term, 1 if it enters that equation and otherwise 0.
    term_means, level_shares
        Each term's mean; and the same for the levels of categories, with 0 for a number.
    labelled_rate
        The failure rate of the known outcomes.
    has_telling_trial
        Whether a trial gave outcomes for enough refused cases to remove ``unreached_shift``.
    log
        The cases themselves, for anything else that a changed model needs.
    """

    x: Tensor
    decider: Tensor
    in_refusal: Floats
    in_failure: Floats
    term_means: Floats
    level_shares: Floats
    labelled_rate: float
    several_deciders: bool
    has_telling_trial: bool
    log: DecisionLog
    _arranged: ModelData

    @classmethod
    def of(cls, log: DecisionLog, arranged: ModelData, x: Tensor, decider: Tensor) -> "SignalData":
        """Gather it from the cases as the fast likelihoods have them."""
        return cls(
            x=x,
            decider=decider,
            in_refusal=arranged.design.in_decision.astype(float),
            in_failure=arranged.design.in_outcome.astype(float),
            term_means=arranged.term_means,
            level_shares=arranged.level_shares,
            labelled_rate=arranged.labelled_rate,
            several_deciders=len(log.deciders) > 1,
            has_telling_trial=arranged.tried_cases >= MIN_TRIAL_CASES,
            log=log,
            _arranged=arranged,
        )

    def by_family(self, scales: Tensor, otherwise: Tensor) -> Tensor:
        """Give each term the scale that its spline, or its long list of levels, shares."""
        return self._spread(scales, self._arranged.families, otherwise)

    def by_stratum(self, values: Tensor) -> Tensor:
        """Give each pooled stratum its column's value, and every other term 0."""
        return self._spread(values, self._arranged.pooled_strata, 0.0)

    def by_term(self, name: str, slopes: Tensor) -> Tensor:
        """Name some slopes, unless the log has no terms."""
        return pm.Deterministic(name, slopes, dims="term") if len(self.term_means) else slopes

    def _spread(self, values: Tensor, families: list[str], otherwise: Tensor) -> Tensor:
        places = self._arranged.places_among(families)
        return pt.concatenate([pt.as_tensor(otherwise)[None], values])[places]


def coords_of(arranged: ModelData) -> dict[str, Any]:
    """The labels of every dimension that a listing may use, but for the cases."""
    waves = {"lump_wave": LUMP_WAVES, "bend_wave": BEND_WAVES}
    return {
        "decider": arranged.deciders,
        "term": arranged.design.names,
        "family": arranged.families,
        "stratum_family": arranged.pooled_strata,
        "hidden_class": np.arange(CLASSES),
        **{name: np.arange(own.shape[1]) for name, own in waves.items()},
    }
