"""How many refused cases would a trial need, to narrow the comparison's interval?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from selective_eval.log.decision_log import DecisionLog
from selective_eval.policy.policies import Policy
from selective_eval.questions.population import Population, masses
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import picks, usual_rate

# Below this the normal approximation promises more than a trial delivers.
_SMALLEST_TRIAL = 30


def trial_sizes(
    log: DecisionLog, policy: Policy, widths: Sequence[float], level: float
) -> Question:
    """Count the refused cases to accept at random, for an interval of each width.

    Only the refused cases that the policy would accept bear on the comparison. The trial is a
    simple random sample of them, read by a ratio estimator with no help from the model. The
    model says only how variable their outcomes will be.
    """
    rate, refused = usual_rate(log, policy, None), ~log.accepted & ~log.labelled
    weight = masses(log) * picks(log, policy, rate) * refused
    rows = np.flatnonzero(weight)
    count, weight = len(rows), weight[rows]
    target_variance = (np.array(widths)[:, None] / (2 * ndtri((1 + level) / 2))) ** 2

    def measure(cases: Population) -> Measures:
        size = failures = np.zeros((len(widths), cases.outcomes.shape[1]))
        if count:
            failed = cases.outcomes[rows]
            residuals = failed - weight @ failed / weight.sum()
            spread = count**2 * (weight**2 @ residuals**2) / max(count - 1, 1)
            size = np.ceil(spread / (target_variance + spread / count))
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
