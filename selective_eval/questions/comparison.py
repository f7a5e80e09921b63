"""Is a policy better than a baseline, whose decision changes, and what trial would settle it?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from selective_eval.core import DECIDERS, Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import deciders_rate
from selective_eval.policy.policies import Policy
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import along_ranking, masses, picks, share_of

SWAP_SETS = ("both", "swap-in", "swap-out", "neither")
_STEPS = 1_000
# Below this the normal approximation promises more than a trial delivers.
_SMALLEST_TRIAL = 30


def comparison(log: DecisionLog, policy: Policy, baseline: Policy | None, rate: float) -> Question:
    """Pair a policy with a baseline at equal volume, at equal failures and at equal successes."""
    mass, own = masses(log), picks(log, policy, rate)
    both = np.array([own, picks(log, baseline, rate)]) * mass
    rates = np.union1d(np.linspace(0, 1, _STEPS + 1), [rate])
    curve = along_ranking(policy.risk, log.weights, rates, mass)

    def measure(outcomes: Floats) -> Measures:
        (failures, theirs), along = both @ outcomes, curve(outcomes)
        same_failures = _rate_reaching(along, rates, theirs, rate)
        same_successes = _rate_reaching(rates[:, None] - along, rates, rate - theirs, rate)
        return {
            "failure_rate": failures[None],
            "baseline_failure_rate": theirs[None],
            "difference": (failures - theirs)[None],
            "extra_acceptance": same_failures[None] - rate,
            "saved_acceptance": rate - same_successes[None],
        }

    facts = {"acceptance_rate": rate, "unlabelled_share": both[0] @ ~log.labelled / rate}
    return Question("compare", pd.DataFrame([_pair(policy, baseline) | facts]), measure)


def swap_sets(log: DecisionLog, policy: Policy, baseline: Policy | None, rate: float) -> Question:
    """Split the cases by who accepts them: both, the policy alone, the baseline alone, neither."""
    own, theirs = picks(log, policy, rate), picks(log, baseline, rate)
    # Where both split a tie, they break it the same way, so a policy never differs from itself.
    shared = np.minimum(own, theirs)
    sets = np.array([shared, own - shared, theirs - shared, 1 - np.maximum(own, theirs)])
    sets *= masses(log)
    sizes = sets.sum(axis=1)
    subjects = pd.DataFrame(
        _pair(policy, baseline)
        | {"acceptance_rate": rate, "subject": SWAP_SETS, "cases": sizes * log.weights.sum()}
        | {"share": sizes, "unlabelled_share": share_of(sets @ ~log.labelled, sizes)}
    )
    into_sets = sparse.csr_array(sets)

    def measure(outcomes: Floats) -> Measures:
        return {"bad_rate": share_of(into_sets @ outcomes, sizes[:, None])}

    return Question("swaps", subjects, measure)


def _pair(policy: Policy, baseline: Policy | None) -> dict[str, object]:
    return {"policy": policy.name, "baseline": DECIDERS if baseline is None else baseline.name}


def _rate_reaching(curves: Floats, rates: Floats, targets: Floats, start: float) -> Floats:
    """Where each rising curve meets its target. On a flat stretch, the point nearest ``start``."""
    reached = np.empty(len(targets))
    for draw, (curve, target) in enumerate(zip(curves.T, targets, strict=True)):
        rising = np.maximum.accumulate(curve)
        first, last = np.interp([target - 1e-11, target + 1e-11], rising, rates)
        reached[draw] = np.clip(start, first, last)
    return reached


def trial_sizes(
    log: DecisionLog, policy: Policy, widths: Sequence[float], level: float
) -> Question:
    """Count the refused cases to accept at random, for an interval of each width.

    Only the refused cases that the policy would accept bear on the comparison. The trial is a
    simple random sample of them, read by a ratio estimator with no help from the model. The
    model says only how variable their outcomes will be.
    """
    rate, refused = deciders_rate(log), ~log.accepted & ~log.labelled
    exposure = masses(log) * picks(log, policy, rate) * refused
    rows = np.flatnonzero(exposure)
    count, exposure = len(rows), exposure[rows]
    allowed = (np.array(widths)[:, None] / (2 * ndtri((1 + level) / 2))) ** 2

    def measure(outcomes: Floats) -> Measures:
        size = failures = np.zeros((len(widths), outcomes.shape[1]))
        if count:
            failed = outcomes[rows]
            residuals = failed - exposure @ failed / exposure.sum()
            spread = count**2 * (exposure**2 @ residuals**2) / max(count - 1, 1)
            size = np.ceil(spread / (allowed + spread / count))
            size = size.clip(min(_SMALLEST_TRIAL, count), count)
            failures = size * failed.mean(axis=0)
        return {
            "trial_cases": size,
            "trial_failures": failures,
            "untargeted_cases": size * refused.sum() / max(count, 1),
        }

    facts = {"policy": policy.name, "acceptance_rate": rate, "width": widths, "rows": count}
    return Question("trial_size", pd.DataFrame(facts), measure)


def default_widths(difference: Sequence[float] | None) -> list[float]:
    """The present interval's width, a half and a quarter of it, to two digits."""
    present = difference[2] - difference[1] if difference else 0.0
    return [float(f"{(present if present > 1e-9 else 0.01) / part:.2g}") for part in (1, 2, 4)]
