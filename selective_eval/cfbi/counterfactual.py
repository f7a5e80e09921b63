"""Pearl's three steps, which turn a refusal into "would this case have failed?".

The evaluation takes all three at once, by integrating over Z (``Draw.failure_given``). Here they
stand apart, so that a case can be followed through them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from selective_eval.cfbi.model import Draw
from selective_eval.core import Ints


@dataclass(frozen=True, eq=False)
class Counterfactual:
    """Some cases with their hidden signal inferred, and a decision that can be changed.

    Attributes
    ----------
    z : xarray.DataArray
        Posterior draws of the hidden signal, by chain, draw and case. Its prior has mean 0 and
        variance 1, and higher values make refusal more likely.
    accepted : xarray.DataArray
        The decision in force for each case.
    """

    z: xr.DataArray
    accepted: xr.DataArray
    _draws: Callable[[], Iterator[Draw]] = field(repr=False)
    _refused: Ints = field(repr=False)

    def act(self) -> "Counterfactual":
        """Action: accept every case by intervention. What was learnt about Z stays as it is."""
        return replace(self, accepted=xr.ones_like(self.accepted))

    def predict(self) -> xr.DataArray:
        """Prediction: each case's probability of failing, for each draw of the parameters and Z.

        A case that stays refused cannot fail, so call :meth:`act` first.
        """
        signals = self.z.values.reshape(-1, self.z.sizes["case"])
        chances = [
            draw.model.failure_given_z(draw, z, self._refused)
            for draw, z in zip(self._draws(), signals, strict=True)
        ]
        if_accepted = self.z.copy(data=np.reshape(chances, self.z.shape))
        return (if_accepted * self.accepted).rename("failure_probability")


def abduct(
    draws: Callable[[], Iterator[Draw]], refused: Ints, like: xr.DataArray, seed: int
) -> Counterfactual:
    """Abduction: draw Z from p(z | decider, features, decision), once for each posterior draw."""
    rng = np.random.default_rng(seed)
    signals = [d.model.draw_z(d.a, d.decider, refused, d.shape, rng) for d in draws()]
    z = like.copy(data=np.reshape(signals, like.shape)).rename("z")
    accepted = xr.DataArray(refused < 0, {"case": like["case"]}, name="accepted")
    return Counterfactual(z, accepted, draws, refused)
