"""The settings of the methods that return a curve directly."""

from dataclasses import dataclass
from statistics import NormalDist

from selective_eval.core.kinds import POSITIVE
from selective_eval.core.options import Options, level_option, option


@dataclass(frozen=True)
class CurveSettings(Options):
    """What a baseline or a bound may read. An evaluation's settings extend these."""

    level: float = level_option()
    parcelling_factor: float = option(
        POSITIVE, "How many times as often parcelling takes refused cases to fail.", 2.0
    )

    @property
    def standard_errors(self) -> float:
        """How many standard errors each end of an interval lies from its estimate."""
        return NormalDist().inv_cdf((1 + self.level) / 2)
