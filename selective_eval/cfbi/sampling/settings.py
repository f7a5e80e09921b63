"""The sampler's settings."""

from dataclasses import dataclass

from selective_eval.core.options import require_between, require_count, require_switch


@dataclass(frozen=True)
class Sampler:
    """How NUTS runs.

    Attributes
    ----------
    draws, tune, chains
        The kept and the warm-up draws of each chain, and the number of chains.
    cores
        How many of this machine's cores to use; by default, all. It never changes the draws.
    target_accept
        Raise it towards 1 for smaller steps and fewer divergences.
    literal
        Sample ``cfbi`` with one Z for each case, as printed. The same posterior, far more slowly.
    exact
        Use NUTS even on a log so large that a Laplace approximation would stand in for it.
    """

    draws: int = 500
    tune: int = 200
    chains: int = 4
    cores: int | None = None
    target_accept: float = 0.8
    literal: bool = False
    exact: bool = False

    def __post_init__(self) -> None:
        require_count("draws", self.draws, 4)
        require_count("tune", self.tune, 1)
        require_count("chains", self.chains, 1)
        if self.cores is not None:
            require_count("cores", self.cores, 1)
        require_between("target_accept", self.target_accept, 0, 1)
        require_switch("literal", self.literal)
        require_switch("exact", self.exact)
