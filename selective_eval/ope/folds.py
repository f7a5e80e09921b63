"""Cross-fitting. Rows arrive sorted and seeds are fixed, so order and ``--seed`` play no part."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from selective_eval.core import InputError, quoted
from selective_eval.ope.features import Features

TREES, MOST_FOR_TREES = 25, 10_000
_BLOCK_ROWS = 50_000


def in_blocks(rows: np.ndarray) -> list[np.ndarray]:
    """Split rows or their numbers, so that no table of all of them is built."""
    return [rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS)]


@contextmanager
def explained(name: str, features: Features) -> Iterator[None]:
    """Turn the failure of a user's model into an error that says what the model was given."""
    try:
        yield
    except (ValueError, TypeError, KeyError) as error:
        columns = quoted(features.table(features.points[:1]).columns)
        raise InputError(
            f"The {name} could not be cross-fitted: {error} The log reaches it as the columns "
            f"{columns}, and a propensity_model gets no action. Give a model that can use those."
        ) from error
