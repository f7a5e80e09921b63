"""Simulated deciders: who gets which case, and whom they accept."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from selective_eval.core import Bools, Floats, InputError, Ints, unknown_name

# The paper's deciders see the risk with noise of variance 0.1.
PAPER_NOISE = 0.1**0.5


def assign(cases: int, deciders: int, rng: np.random.Generator) -> Ints:
    """Deal the cases at random into caseloads of equal size."""
    if deciders > cases:
        raise InputError(f"{deciders:,} deciders cannot share {cases:,} cases. Use fewer deciders.")
    return rng.permutation(np.arange(cases) % deciders)


def draw_leniencies(leniency: Sequence[float], deciders: int, rng: np.random.Generator) -> Floats:
    """Draw uniformly between two values, or deal out any other number of values in turn."""
    if len(leniency) == 2:
        return rng.uniform(min(leniency), max(leniency), deciders)
    return np.resize(leniency, deciders)


def decide(
    kind: str, signal: Floats, decider: Ints, leniency: Floats, rng: np.random.Generator
) -> Bools:
    """Accept cases by the ``signal`` that their decider sees, where higher is riskier."""
    if kind not in KINDS:
        raise unknown_name("kind of decider", kind, KINDS)
    return KINDS[kind](signal, decider, leniency, rng)


def decider_names(decider: Ints) -> list[str]:
    """Name deciders so that they sort in order."""
    width = len(str(decider.max() + 1))
    return [f"D{number + 1:0{width}d}" for number in decider]


def _random(signal: Floats, decider: Ints, leniency: Floats, rng: np.random.Generator) -> Bools:
    """Ignore the case."""
    return rng.random(len(signal)) < leniency[decider]


def _batch(signal: Floats, decider: Ints, leniency: Floats, rng: np.random.Generator) -> Bools:
    """Accept the safest share of one's own caseload."""
    place = pd.Series(_ranks(signal, rng)).groupby(decider).rank().to_numpy()
    return place <= np.round(leniency * np.bincount(decider))[decider]


def _independent(
    signal: Floats, decider: Ints, leniency: Floats, rng: np.random.Generator
) -> Bools:
    """Accept whoever lies below one's quantile of all the cases."""
    return (_ranks(signal, rng) + 0.5) / len(signal) < leniency[decider]


def _probabilistic(
    signal: Floats, decider: Ints, leniency: Floats, rng: np.random.Generator
) -> Bools:
    """Draw from a logistic decision equation, whose intercept gives the leniency."""
    typical = np.quantile(signal, (np.arange(1_000) + 0.5) / 1_000)

    def excess(threshold: float, share: float) -> float:
        return expit(threshold - typical).mean() - share

    bracket = typical[0] - 40, typical[-1] + 40
    thresholds = np.array([brentq(excess, *bracket, args=(share,)) for share in leniency])
    return rng.random(len(signal)) < expit(thresholds[decider] - signal)


def _ranks(signal: Floats, rng: np.random.Generator) -> Ints:
    """Rank from 0, breaking ties at random."""
    return np.lexsort((rng.random(len(signal)), signal)).argsort()


KINDS: dict[str, Callable[[Floats, Ints, Floats, np.random.Generator], Bools]] = {
    "random": _random,
    "batch": _batch,
    "independent": _independent,
    "probabilistic": _probabilistic,
}
