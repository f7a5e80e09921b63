"""Ranges for a share that rests on few failures, or few successes.

The bootstrap reweights only what was seen, so a set with no failure would get a range of 0 to 0.
There the exact binomial range of Clopper and Pearson (1934) is used, if it is wider.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv

from selective_eval.core import Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import exposures, shuffled_positions
from selective_eval.questions.population import Population, draws_in_a_block

# The quantities that are a weighted sum of outcomes.
_SUMS = {"bad_rate", "baseline_bad_rate", "failure_rate", "baseline_failure_rate"}
_SUMS |= {"accepted_against", "refused_against", "loss_rate", "total_loss"}
_FEW, _REPLICATES = 5, 100
Measure = Callable[[Population], Mapping[str, Floats]]


@dataclass(frozen=True, eq=False)
class Tally:
    """For each subject, a quantity's value if every case failed, and its effective cases."""

    if_all_fail: Floats
    cases: Floats

    def exact_range(self, estimate: Floats, level: float) -> tuple[Floats, Floats]:
        """NaN where failures and successes are both plentiful."""
        with np.errstate(divide="ignore", invalid="ignore"):
            failures = (self.cases * estimate / self.if_all_fail).clip(0, self.cases).round(9)
            successes, tail = (self.cases - failures).round(9), (1 - level) / 2
            lower = np.where(failures > 0, betaincinv(failures, successes + 1, tail), 0)
            upper = np.where(successes > 0, betaincinv(failures + 1, successes, 1 - tail), 1)
        scale = np.where(np.minimum(failures, successes) < _FEW, self.if_all_fail, np.nan)
        return scale * lower, scale * upper


def tallies(measure: Measure, log: DecisionLog, future: Mapping[str, Floats]) -> dict[str, Tally]:
    """Find the effective number of cases behind each weighted sum of outcomes.

    With weights w it is (sum w)² / sum w². If each case fails with probability 1/2, then twice the
    sum less sum w has the variance sum w², so that is estimated by simulation.
    """
    names = [name for name in future if name in _SUMS]
    if not names:
        return {}
    if_all_fail = measure(_with_outcomes(log, np.ones(len(log))))
    names = [name for name in names if _may_be_few(future[name], if_all_fail[name][:, 0])]
    if not names:
        return {}
    rng, shape = np.random.default_rng(0), (len(log), min(draws_in_a_block(log), _REPLICATES // 2))
    blocks = [
        measure(
            _with_outcomes(log, rng.integers(2, size=shape, dtype=bool)[shuffled_positions(log)])
        )
        for _ in range(-(-_REPLICATES // shape[1]))
    ]
    found = {}
    for name in names:
        gaps = np.hstack([2 * block[name] - if_all_fail[name] for block in blocks])
        with np.errstate(divide="ignore", invalid="ignore"):
            found[name] = Tally(
                if_all_fail[name][:, 0], if_all_fail[name][:, 0] ** 2 / (gaps**2).mean(axis=1)
            )
    return found


def _may_be_few(draws: Floats, if_all_fail: Floats) -> bool:
    """A count k has a variance of about k, so mean² / variance estimates the rarer count."""
    rarer = np.minimum(draws.mean(axis=1), if_all_fail - draws.mean(axis=1))
    return bool(((if_all_fail > 0) & (rarer**2 <= 2 * _FEW * draws.var(axis=1) + 1e-18)).any())


def _with_outcomes(log: DecisionLog, outcomes: np.ndarray) -> Population:
    cases = Population.of(log, outcomes)
    return replace(
        cases, lost=cases.outcomes * exposures(log)[:, None] if log.roles.exposure else None
    )
