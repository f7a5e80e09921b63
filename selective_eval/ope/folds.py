"""Size limits for the cross-fitted models, and prediction in blocks."""

import numpy as np

TREES, MOST_FOR_TREES = 25, 10_000
_BLOCK_ROWS = 50_000


def in_blocks(rows: np.ndarray) -> list[np.ndarray]:
    """Split rows or their numbers, so that no table of all of them is built."""
    return [rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS)]
