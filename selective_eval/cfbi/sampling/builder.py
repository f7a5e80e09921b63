"""The pieces from which a model's file puts its PyMC model together."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import Request, Tensor
from selective_eval.cfbi.priors import Priors
from selective_eval.cfbi.sampling.axes import principal_axes
from selective_eval.cfbi.sampling.op import LogLikelihood

_GRAPHS = threading.RLock()


@contextmanager
def working_on_graphs() -> Iterator[None]:
    """Let one thread at a time use PyTensor, and hide advice that a user cannot act on."""
    with _GRAPHS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        yield


def build_model(request: Request, data: ModelData) -> pm.Model:
    """Build the PyMC model of a request."""
    model = request.model
    with pm.Model(coords={"decider": data.deciders, "term": data.design.names}) as built:
        model.build(Builder(data, request.priors, model.likelihood))
    return built


@dataclass(frozen=True)
class Builder:
    """Adds variables to the PyMC model that is being built, for one log and one set of priors.

    ``pm`` and ``pt`` are PyMC and PyTensor's tensor functions, for whatever else a model needs.
    """

    data: ModelData
    priors: Priors
    likelihood: str
    pm: ClassVar[Any] = pm
    pt: ClassVar[Any] = pt

    def add_coords(self, **labels: Any) -> None:
        """Name further dimensions."""
        pm.modelcontext(None).add_coords(labels)

    def variable(self, name: str, dims: str | None = None) -> Tensor:
        """Create the random variable that a prior describes."""
        prior, coordinates = self.priors[name], dict[str, Transform]()
        if prior.reaches_zero:
            coordinates["default_transform"] = _NormalHazard()
        elif prior.support == "share":
            coordinates["default_transform"] = _NormalQuantile()
        return getattr(pm, prior.family)(name, **prior.as_sampled, **coordinates, dims=dims)

    def shifted(self, name: str, shift: Tensor) -> Tensor:
        """Create a real variable with its own prior, and sample its distance from ``shift``."""
        prior = self.priors[name]
        moved = prior.as_sampled | {"mu": prior["mu"] - shift}
        return pm.Deterministic(name, shift + getattr(pm, prior.family)(f"{name}_raw", **moved))

    def half_normal(self, name: str, scale: Tensor) -> Tensor:
        """Draw from HalfNormal(scale)."""
        return pm.HalfNormal(name, scale, default_transform=_NormalHazard())

    def shrunk_normal(
        self, name: str, scale: Tensor, information: Tensor, dims: str | None
    ) -> Tensor:
        """Draw from Normal(0, scale), in coordinates whose posterior width is always about 1.

        This is the centred form where the data say much and the non-centred form where they say
        little, so neither leaves a funnel. ``information`` changes the coordinates, not the prior.
        """
        raw_sd = pt.sqrt(1 + scale**2 * information)
        return pm.Normal(f"{name}_raw", 0, raw_sd, dims=dims) * scale / raw_sd

    def slopes(self, equation: str, scale: Tensor, unit: Tensor = 1, mean: Tensor = 0.0) -> Tensor:
        """One equation's slopes. Terms declared for the other equation alone get zero."""
        design = self.data.design
        used = design.in_decision if equation == "refusal" else design.in_outcome
        by_case = getattr(self.data, f"{equation}_information")
        information, partners, loadings = principal_axes(design, by_case)
        information = pm.Data(f"{equation}_term_information", used * information) / unit**2
        slopes = self.shrunk_normal(f"{equation}_slope", scale, information, "term")
        if partners.shape[1] > 1:
            turned = (slopes[partners] * loadings).sum(axis=1)
            slopes = pt.concatenate([turned, slopes[len(partners) :]])
        return pm.Data(f"in_{equation}_equation", used.astype(float)) * (mean + slopes)

    def precision_scale(self, name: str) -> Tensor:
        """The standard deviation of a gamma mixture, which gives its normals Student-t margins."""
        return 1 / pt.sqrt(self.variable(f"{name}_precision"))

    def term_scales(self, equation: str, plain: Tensor) -> Tensor:
        """Each term's prior scale: ``plain``, or the one shared by its spline or its levels."""
        return self.by_family(f"{equation}_family_scale", "family", self.data.families, plain)

    def by_family(self, name: str, dim: str, families: list[str], otherwise: Tensor) -> Tensor:
        """Create a variable with a value for each of some families, and give it to their terms."""
        self.add_coords(**{dim: families})
        values = pt.concatenate([pt.as_tensor(otherwise)[None], self.variable(name, dim)])
        return values[pm.Data(f"{name}_of_term", self.data.places_among(families))]

    def decider_intercepts(self) -> Tensor:
        """Partially pooled intercepts on the probit scale. A lone decider sits at the mean."""
        several = pm.Data("several_deciders", float(self.data.several_deciders))
        information = several * pm.Data("decider_information", self.data.decider_information)
        scale = self.variable("decider_scale")
        offsets = several * self.shrunk_normal("refusal_intercept", scale, information, "decider")
        return self.variable("decider_mean") + offsets

    def observe(self, equations: tuple[Tensor, ...], shape: Tensor) -> None:
        """Name the coefficients of both equations, and add the likelihood of the whole log."""
        refusal_intercept, refusal_slope, failure_intercept, failure_slope = equations
        parameters = (
            pm.Deterministic("refusal_intercept", refusal_intercept, dims="decider"),
            pm.Deterministic("refusal_slope", refusal_slope, dims="term"),
            pm.Deterministic("failure_intercept", failure_intercept)[None],
            pm.Deterministic("failure_slope", failure_slope, dims="term"),
            shape,
        )
        total, *_ = LogLikelihood(self.likelihood)(
            *parameters,
            _unconverted("numbers", self.data.design.numbers),
            pm.Data("levels", self.data.design.levels),
            pm.Data("case_decider", self.data.decider),
            pm.Data("weights", self.data.weights),
            pm.Data("runs", self.data.runs),
        )
        pm.Potential("decisions_and_outcomes", total)


class _NormalQuantile(Transform):
    """Makes a uniform share normal. A chain would linger in the long tails of its log-odds."""

    name = "probit"

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pm.math.probit(value)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pm.math.invprobit(value)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return -(value**2 + np.log(2 * np.pi)) / 2


class _NormalHazard(Transform):
    """Makes a unit exponential normal. A chain would linger in the long tail of its logarithm."""

    name = "hazard"

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return -pm.math.probit(pt.exp(-value))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return -pt.log(pm.math.invprobit(-value))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self.backward(value) - (value**2 + np.log(2 * np.pi)) / 2


def _unconverted(name: str, values: np.ndarray) -> Tensor:
    """Like ``pm.Data``, which would copy single precision into double."""
    data = pytensor.shared(values, name, borrow=True)
    pm.modelcontext(None).register_data_var(data)
    return data
