"""A posterior to be sampled, in a form that can be sent to another machine."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import pymc as pm
from numba.core.errors import NumbaPerformanceWarning

from selective_eval.cfbi.data import ModelData
from selective_eval.cfbi.likelihoods.compiling import cache_folder
from selective_eval.cfbi.model import Request
from selective_eval.cfbi.sampling.builder import build_model
from selective_eval.cfbi.sampling.density import (
    cache_name,
    compile_density,
    in_child_process,
    load_density,
)
from selective_eval.cfbi.sampling.flat import FlatModel
from selective_eval.cfbi.sampling.whitening import Density
from selective_eval.core.messages import InputError, notify

_GRAPHS = threading.RLock()


@contextmanager
def working_on_graphs() -> Iterator[None]:
    """Let one thread at a time use PyTensor, and hide advice that a user cannot act on."""
    with _GRAPHS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        warnings.filterwarnings("ignore", category=NumbaPerformanceWarning)
        yield


@dataclass(frozen=True, eq=False)
class Problem:
    """One request, on one log."""

    request: Request
    data: ModelData
    progress: bool = field(default=False, kw_only=True)

    @property
    def structure(self) -> str:
        """All that the compiled code depends on."""
        priors = [(name, vars(prior)) for name, prior in self.request.priors.items()]
        return repr((self.request.model.name, priors, self.request.literal))

    def model(self) -> pm.Model:
        """Build the PyMC model."""
        return build_model(self.request, self.data)

    @cached_property
    def flat(self) -> FlatModel:
        """The model over one flat vector."""
        with working_on_graphs():
            return FlatModel(self.model(), self.structure)

    def density(self, threads: int = 1) -> Density:
        """The compiled log-density and its gradient. The first use on a machine compiles it."""
        name, model = cache_name(self.structure), self.request.model.name
        with working_on_graphs():
            if load_density(name, self.flat.example) is None:
                notice = f"Compiling {model} for this machine. It takes up to a minute, this once."
                notify(notice, self.progress)
                in_child_process(self.compile)
            code = load_density(name, self.flat.example)
        if code is None:
            raise InputError(
                f"{model} was compiled, but cannot be kept in {cache_folder()}. Free some space, "
                "or set NUMBA_CACHE_DIR to another folder."
            )
        return self.flat.density(code, threads)

    def compile(self) -> None:
        """Compile the density in this process."""
        compile_density(cache_name(self.structure), self.flat.example, self.flat.graph())

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code stays behind."""
        return {part.name: getattr(self, part.name) for part in fields(self)}
