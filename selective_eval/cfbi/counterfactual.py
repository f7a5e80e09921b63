"""Pearl's three steps, which turn a refusal into "would this case have failed?".

The evaluation takes all three at once, by integrating over Z (``Draw.failure_given``). Here they
stand apart, so that a case can be followed through them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from selective_eval.cfbi.model import Draw, unstacked
from selective_eval.core import Floats, InputError, Ints, as_tuple, unknown_name
from selective_eval.tables.frames import label_key, label_text


@dataclass(frozen=True, eq=False)
class Facts:
    """What happened to some cases, and their equations.

    Attributes
    ----------
    draws
        Streams the equations, given the position among ``deciders`` of each case's decider.
    refused
        +1 for a refused case, and -1 for an accepted one.
    evidence
        By draw and case, the log likelihood ratio for failure of all else that is known. It is
        infinite for an observed outcome, and finite for a censored one or a proxy.
    """

    draws: Callable[[Ints], Iterator[Draw]]
    deciders: tuple[str, ...]
    decider: Ints
    refused: Ints
    evidence: Floats


@dataclass(frozen=True, eq=False)
class Counterfactual:
    """Some cases with their hidden signal inferred, and a decision that can be changed.

    Attributes
    ----------
    z : xarray.DataArray
        Posterior draws of the hidden signal, by chain, draw, any assumed ``rho`` and case. Its
        prior has mean 0 and variance 1, and higher values make refusal more likely.
    accepted : xarray.DataArray
        The decision in force for each case. Before another decider, it is the chance of
        acceptance in each draw.
    """

    z: xr.DataArray
    accepted: xr.DataArray
    _facts: Facts = field(repr=False)

    def act(self, decider: str | Sequence[str] | None = None) -> "Counterfactual":
        """Action: accept every case by intervention. What was learnt about Z stays as it is.

        Parameters
        ----------
        decider
            Instead, hand the cases to this decider of the log, or to one for each case. They see
            the same features and the same Z. A case's own decider decides as before.
        """
        facts = self._facts
        if decider is None:
            return replace(self, accepted=_by_case(self.z, np.ones(len(facts.decider), bool)))
        other = _positions(decider, facts)
        refusal = self._each_draw(other, lambda draw, z: draw.model.refusal_given_z(draw, z))
        accepted = np.where(other == facts.decider, facts.refused < 0, 1 - refusal)
        return replace(self, accepted=self.z.copy(data=accepted).rename("accepted"))

    def predict(self) -> xr.DataArray:
        """Prediction: each case's probability of failing, for each draw of the parameters and Z.

        A case that stays refused cannot fail, so call :meth:`act` first. One whose outcome is
        known has that outcome again, whoever accepts it.
        """
        facts = self._facts
        chances = self._each_draw(
            facts.decider, lambda draw, z: draw.model.failure_given_z(draw, z, facts.refused)
        )
        fails, succeeds = _with_evidence(chances, facts.evidence.reshape(chances.shape))
        if_accepted = self.z.copy(data=fails / (fails + succeeds))
        return (if_accepted * self.accepted).rename("failure_probability")

    def _each_draw(self, decider: Ints, chance: Callable[[Draw, Floats], Floats]) -> Floats:
        signals = self.z.values.reshape(-1, self.z.sizes["case"])
        pairs = zip(self._facts.draws(decider), signals, strict=True)
        return np.reshape([chance(draw, z) for draw, z in pairs], self.z.shape)


def abduct(facts: Facts, like: xr.Dataset, labels: np.ndarray, seed: int) -> Counterfactual:
    """Abduction: draw Z given the features, the decision and any outcome, once for each draw."""
    rng, signals = np.random.default_rng(seed), []
    for draw, ratios in zip(facts.draws(facts.decider), facts.evidence, strict=True):
        evidence = partial(_log_likelihood, draw, facts.refused, ratios) if ratios.any() else None
        signals.append(draw.model.draw_z(draw, facts.refused, evidence, rng))
    z = unstacked(np.array(signals), like, case=labels).rename("z")
    return Counterfactual(z, _by_case(z, facts.refused < 0), facts)


def _log_likelihood(draw: Draw, refused: Ints, evidence: Floats, z: Floats) -> Floats:
    return np.log(np.add(*_with_evidence(draw.model.failure_given_z(draw, z, refused), evidence)))


def _with_evidence(chances: Floats, evidence: Floats) -> tuple[Floats, Floats]:
    """P(failure and the evidence) and P(success and the evidence), up to a common factor."""
    return chances.clip(1e-300) * expit(evidence), (1 - chances).clip(1e-300) * expit(-evidence)


def _by_case(z: xr.DataArray, accepted: np.ndarray) -> xr.DataArray:
    return xr.DataArray(accepted, {"case": z["case"]}, name="accepted")


def _positions(given: Any, facts: Facts) -> Ints:
    names = [label_text(name) for name in as_tuple(given)]
    if len(names) not in (1, len(facts.decider)):
        raise InputError(
            f"There are {len(names):,} deciders for {len(facts.decider):,} cases. Give one "
            "decider, or one for each case."
        )
    places = pd.Index(map(label_key, facts.deciders)).get_indexer(list(map(label_key, names)))
    if places.min() < 0:
        raise unknown_name("decider", names[places.argmin()], facts.deciders)
    return np.broadcast_to(places.astype(np.int64), facts.decider.shape)
