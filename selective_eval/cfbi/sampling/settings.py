"""The sampler's settings."""

from dataclasses import dataclass

from selective_eval.core import Options, option
from selective_eval.core.kinds import SHARE, SWITCH, whole_number


@dataclass(frozen=True)
class Sampler(Options):
    """How NUTS runs."""

    draws: int = option(whole_number(4), "Kept draws for each chain, up to 100,000.", 500)
    tune: int = option(whole_number(1), "Warm-up draws for each chain, up to 100,000.", 100)
    chains: int = option(whole_number(1), "The number of chains, up to 128.", 4)
    cores: int | None = option(
        whole_number(1), "Cores to use on this machine; by default, all. It changes no draw.", None
    )
    target_accept: float = option(SHARE, "Raise it towards 1 against divergences.", 0.8)
    literal: bool = option(
        SWITCH, "Sample cfbi's plain twin, with one Z for each case. Far slower.", False
    )
    exact: bool = option(
        SWITCH,
        "Use no subsample of a large log, and no approximate likelihood in a sweep. Slower.",
        False,
    )
