"""How do a policy and the deciders treat each group?"""

import numpy as np
import pandas as pd

from selective_eval.core.arrays import Floats
from selective_eval.core.records import DECIDERS
from selective_eval.log.decision_log import DecisionLog
from selective_eval.policy.policies import Policy
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import by_group, masses, picks, share_of

_NOT_RECORDED = "(not recorded)"


def group_rates(
    log: DecisionLog, policy: Policy | None, rate: float, column: pd.Series, note: str = ""
) -> Question:
    """Acceptance, failure and error rates by group, and each one's gap from the largest group's."""
    codes, group = np.unique(column.cat.codes.to_numpy(), return_inverse=True)
    names = np.append(column.cat.categories.astype(str), _NOT_RECORDED)[codes]
    mass = masses(log)
    taken = mass * picks(log, policy, rate)
    into_all, into_taken = by_group(group, mass), by_group(group, taken)
    size, accepted = np.bincount(group, mass)[:, None], np.bincount(group, taken)[:, None]
    reference = int(np.argmax(size.round(12)))

    def measure(outcomes: Floats) -> Measures:
        bad, bad_taken = into_all @ outcomes, into_taken @ outcomes
        rates = {
            "accepted": np.broadcast_to(accepted / size, bad.shape),
            "failure_rate": bad_taken / size,
            "bad_rate": share_of(bad_taken, accepted),
            "good_refused": 1 - share_of(accepted - bad_taken, size - bad),
            "bad_accepted": share_of(bad_taken, bad),
        }
        return rates | {f"{name}_gap": rate - rate[reference] for name, rate in rates.items()}

    subjects = pd.DataFrame(
        {
            "policy": DECIDERS if policy is None else policy.name,
            "acceptance_rate": rate,
            "group": str(column.name),
            "subject": names,
            "reference": names[reference],
            "rows": np.bincount(group),
            "cases": np.bincount(group, log.weights),
            "unlabelled_share": np.bincount(group, mass * ~log.labelled) / size[:, 0],
        }
    )
    return Question("fairness", subjects, measure, note=note)
