"""A posterior, as plain arrays that can be sent to another machine."""

from dataclasses import dataclass, replace
from typing import Protocol

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.sampling.flat import FlatModel, Likelihood, likelihood_of
from selective_eval.cfbi.sampling.machine_code import load_or_compile
from selective_eval.cfbi.sampling.whitening import Density
from selective_eval.core import Floats, Ints
from selective_eval.parallel.context import current_context


class Surrogate(Protocol):
    """A quicker likelihood, and the importance weights that correct draws made under it."""

    def likelihood(self, problem: "Problem") -> Likelihood: ...
    def weights(self, problem: "Problem", positions: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Problem:
    """One request, on one log. Any ``surrogate`` takes the likelihood's place in the density."""

    request: Request
    data: ModelData
    flat: FlatModel
    surrogate: Surrogate | None = None

    @classmethod
    def of(cls, request: Request, data: ModelData) -> "Problem":
        """Build the PyMC model and flatten it."""
        # A worker that only runs chains is spared the import of PyMC.
        from selective_eval.cfbi.sampling.builder import build_model, working_on_graphs
        from selective_eval.cfbi.sampling.recording import flattened

        with working_on_graphs():
            return cls(request, data, flattened(build_model(request, data)))

    @property
    def identity(self) -> str:
        """All that the posterior depends on, besides the cases."""
        priors = [(name, vars(prior)) for name, prior in self.request.priors.items()]
        return repr((self.request.model.name, priors))

    def density(self, *, quick: bool = False) -> Density:
        """The log-density and its gradient, for one thread at a time.

        A ``quick`` one may use single precision, which is too rough for differences of gradients.
        """
        used = self.surrogate.likelihood(self) if self.surrogate else self.likelihood(quick=quick)
        return self.flat.density(used)

    def likelihood(self, rows: Ints | None = None, *, quick: bool = False) -> Likelihood:
        """The true likelihood of all cases or of some, with its machine code ready."""
        name, context = self.request.model.likelihood, current_context()
        load_or_compile([name])
        data = self.data if rows is None else self.data.take(rows, 1.0)
        return likelihood_of(name, data, self.flat.size, context.cores if context else 1, quick)

    def weighted(self, weights: Floats) -> "Problem":
        """The same cases and coordinates, with other weights."""
        return replace(self, data=replace(self.data, weights=weights))
