"""One run of the sampler, with its diagnostics, and a second try if the first falls short."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import xarray as xr

from selective_eval.arrays import Floats
from selective_eval.cfbi import sampling
from selective_eval.cfbi.compiled import FlatModel
from selective_eval.cfbi.diagnostics import LEAST_ESS, Diagnostics
from selective_eval.cfbi.sampler import Sampler
from selective_eval.cfbi.whitening import Whitening
from selective_eval.progress import notify

_LONGER = 4
_CAREFUL_ACCEPT = 0.95


@dataclass(frozen=True, eq=False)
class Run:
    """Draws and what is known of their quality. An approximation has no statistics."""

    posterior: xr.Dataset
    stats: xr.Dataset
    diagnostics: Diagnostics | None


@dataclass(frozen=True, eq=False)
class Runner:
    """Draws from one model's posterior."""

    flat: FlatModel
    sampler: Sampler
    approximate: bool
    progress: bool

    def run(self, whitening: Whitening, fixed: Mapping[str, float], seed: int) -> Run:
        """Sample, with the variables in ``fixed`` held where ``whitening`` holds them."""
        flat, sampler = self.flat, self.sampler
        if self.approximate:
            positions = sampling.laplace(flat, whitening, sampler.draws, seed)
            return Run(self._named(positions, fixed), xr.Dataset(), None)
        positions, stats = sampling.nuts(flat, whitening, sampler, seed, progress=self.progress)
        posterior = self._named(positions, fixed)
        found = Diagnostics.of(posterior, stats)
        # Someone who asked for only a handful of draws wants speed, and could not pass anyway.
        if found.converged or found.draws < 4 * LEAST_ESS:
            return Run(posterior, stats, found)
        notify(f"Not converged yet ({found}). Sampling {_LONGER} times as long.", self.progress)
        if whitening.dense.size:
            whitening = sampling.along_draws(flat, fixed, positions)
        return self._longer_run(whitening, fixed, seed, careful=found.divergences > 0)

    def _longer_run(
        self, whitening: Whitening, fixed: Mapping[str, float], seed: int, careful: bool
    ) -> Run:
        """Run longer and thin back to the number of draws asked for, hiding no divergence."""
        usual = self.sampler
        accept = max(usual.target_accept, _CAREFUL_ACCEPT) if careful else usual.target_accept
        longer = replace(
            usual, draws=_LONGER * usual.draws, tune=2 * usual.tune, target_accept=accept
        )
        positions, stats = sampling.nuts(self.flat, whitening, longer, seed, progress=self.progress)
        diverged = stats["diverging"].values.reshape(usual.chains, usual.draws, _LONGER).any(axis=2)
        stats = stats.isel(draw=slice(None, None, _LONGER)).assign_coords(draw=range(usual.draws))
        stats["diverging"] = ("chain", "draw"), diverged
        posterior = self._named(positions[:, ::_LONGER], fixed)
        return Run(posterior, stats, Diagnostics.of(posterior, stats))

    def _named(self, positions: Floats, fixed: Mapping[str, float]) -> xr.Dataset:
        posterior = self.flat.dataset(positions)
        return posterior.assign({n: xr.full_like(posterior[n], x) for n, x in fixed.items()})
