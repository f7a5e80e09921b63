"""Choose on some cases, and apply the choice to the others."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from selective_eval.core import Bools, Ints

Choice = TypeVar("Choice")
# A choice is judged this many standard deviations below its expected gain: the 10% quantile.
CAUTIOUS_Z = 1.28
# A larger sample would barely move the thresholds. The held-out scoring still uses every case.
MOST_CASES_SEARCHED = 50_000


def choices_by_fold(choose: Callable[[Bools], Choice], fold: Ints) -> Iterator[tuple[int, Choice]]:
    """For each fold, what ``choose`` makes of the cases in the other folds."""
    return ((int(held_out), choose(fold != held_out)) for held_out in np.unique(fold))
