"""Split a large log's likelihood into parts that threads can sum side by side."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from selective_eval.core.arrays import Ints

# A shard must take far longer to sum than to hand to a thread.
_FEWEST_CASES, _MOST_SHARDS = 16_384, 16


def shards_of(runs: Ints) -> list[Ints]:
    """Give each shard an equal part of every run of cases.

    Their number follows the log's size and never the cores, so that the sum keeps its rounding.
    """
    count = 1
    while count < _MOST_SHARDS and runs[-1, 1] >= 2 * count * _FEWEST_CASES:
        count *= 2
    cuts = np.linspace(runs[:, 0], runs[:, 1], count + 1).round()
    return [np.c_[cuts[k], cuts[k + 1], runs[:, 2:]].astype(runs.dtype) for k in range(count)]


@cache
def shard_threads() -> ThreadPoolExecutor:
    """One pool for all chains. It starts a thread only when none is idle."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="shard")
