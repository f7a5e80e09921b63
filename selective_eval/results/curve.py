"""The form in which every method returns its answer."""

from dataclasses import dataclass

from selective_eval.arrays import Floats


@dataclass(frozen=True, eq=False)
class Curve:
    """Failure rates at a list of acceptance rates. NaN marks a cell that a method cannot fill."""

    estimate: Floats
    lower: Floats
    upper: Floats
