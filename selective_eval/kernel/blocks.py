"""Work through the rows of a kernel matrix that is too large to hold."""

from collections.abc import Callable, Iterator
from typing import Any

from selective_eval.parallel.workers import map_in_threads

_BLOCK_ENTRIES = 250_000
# The number of tasks is fixed, so that sums come out alike on any number of cores.
_TASKS = 16
_FEWEST_BLOCKS_FOR_THREADS = 32


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Cut ``rows`` into slices small enough that a slice-by-``width`` matrix is cheap to hold."""
    step = max(_BLOCK_ENTRIES // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def sum_over_blocks(term: Callable[[slice], Any], rows: int, width: int) -> Any:
    """Add up a term for each block, on all the cores if there are many."""
    slices = list(blocks(rows, width))
    if len(slices) < _FEWEST_BLOCKS_FOR_THREADS:
        return sum(map(term, slices))
    tasks = [slices[first::_TASKS] for first in range(_TASKS)]
    return sum(map_in_threads(lambda task: sum(map(term, task)), tasks, None))


def fill_by_blocks(out: Any, values: Callable[[slice], Any], width: int) -> Any:
    """Set each block of the rows of ``out``, and return it."""

    def fill(rows: slice) -> int:
        out[rows] = values(rows)
        return 0

    sum_over_blocks(fill, len(out), width)
    return out
