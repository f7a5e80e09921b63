"""Remember what was worked out from an immutable object."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

Argument = TypeVar("Argument")
Result = TypeVar("Result")


def once_per_argument(compute: Callable[[Argument], Result]) -> Callable[[Argument], Result]:
    """Keep each result for as long as its argument lives. ``functools.cache`` would keep both."""
    results: WeakKeyDictionary[Argument, Result] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(argument: Argument) -> Result:
        if argument not in results:
            results[argument] = compute(argument)
        return results[argument]

    return remembered
