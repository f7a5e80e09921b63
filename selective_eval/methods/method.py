"""The settings that the baselines and bounds share."""

from dataclasses import dataclass

from scipy.special import ndtri

from selective_eval.core.options import require_between


@dataclass(frozen=True)
class Options:
    """Settings for the methods that need no sampling.

    Attributes
    ----------
    level
        The coverage of an interval, with equal tails.
    parcelling_factor
        How many times as often as accepted cases of like score the refused ones are taken to fail.
    """

    level: float = 0.9
    parcelling_factor: float = 2.0

    def __post_init__(self) -> None:
        require_between("level", self.level, 0, 1)
        require_between("parcelling_factor", self.parcelling_factor, 0, float("inf"))

    @property
    def standard_errors(self) -> float:
        """How many standard errors each end of an interval lies from its estimate."""
        return float(ndtri((1 + self.level) / 2))
