"""Order cases and deciders by their content, so that row order and names never change a result."""

import numpy as np
import pandas as pd

from selective_eval.core.arrays import Ints
from selective_eval.log.roles import Roles
from selective_eval.tables.frames import is_categorical


def case_fingerprints(cases: pd.DataFrame, roles: Roles) -> np.ndarray:
    """Hash each case's ranks, which a change of units leaves alone, and not its decider's name."""
    modelled = {roles.decision, roles.outcome, *roles.modelled}
    # Other columns go in the low bits, where they only break ties.
    others = {roles.decision, *cases.columns} - {roles.decider, roles.id, *roles.modelled}
    high, low = _hash_of_ranks(cases, modelled), _hash_of_ranks(cases, others)
    return high << np.uint64(24) | low >> np.uint64(40)


def _hash_of_ranks(cases: pd.DataFrame, names: set[str]) -> np.ndarray:
    ranks = {
        name: cases[name].cat.codes.to_numpy(np.int64)
        if is_categorical(cases[name])
        else pd.factorize(cases[name].to_numpy(), sort=True)[0]
        for name in sorted(names)
    }
    return pd.util.hash_pandas_object(pd.DataFrame(ranks), index=False).to_numpy()


def decider_fingerprints(fingerprints: np.ndarray, decider: Ints) -> np.ndarray:
    """Hash each decider's whole caseload."""
    totals = np.zeros(decider.max() + 1, dtype=np.uint64)
    np.add.at(totals, decider, fingerprints)
    return totals


def shuffled_positions(fingerprints: np.ndarray, decider: Ints) -> Ints:
    """Give each case its place in a fixed shuffle. Only exact twins can swap places."""
    order = np.lexsort((decider_fingerprints(fingerprints, decider)[decider], fingerprints))
    positions = np.empty(len(order), dtype=np.int64)
    # Twins sort side by side, and dealing them out in turn would balance folds by outcome.
    positions[order] = np.random.default_rng(0).permutation(len(order))
    return positions
