"""The options of a recommendation."""

from dataclasses import dataclass

from selective_eval.core import Options, kinds, option
from selective_eval.core.kinds import COLUMNS, SHARE

_LIMIT = kinds.or_zero(SHARE)


@dataclass(frozen=True)
class Aims(Options):
    """What a recommended strategy should achieve, and the limits that it must keep."""

    objective: str | None = option(
        kinds.one_of("objective", ("profit", "failures", "volume")),
        "What the recommendation seeks: most profit, fewest failures at today's volume, or most "
        "volume at a bad rate. By default profit with --gain, volume with --target-bad-rate, and "
        "otherwise failures.",
        None,
    )
    split_on: tuple[str, ...] = option(
        COLUMNS, "Features that a strategy may use beside the scores, in segments or a tree.", ()
    )
    max_referred: float | None = option(
        _LIMIT, "The largest share of all cases that a new strategy may refer.", None
    )
    max_swap_ins: float | None = option(
        _LIMIT, "The largest share of all cases that it may accept and that are refused now.", None
    )
    max_gap: float | None = option(
        _LIMIT, "The widest gap that it may leave between two groups' acceptance rates.", None
    )
