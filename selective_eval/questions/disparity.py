"""Are cases with the same outcome, had they been accepted, accepted as often in every group?

This is the disparate impact of Arnold, Dobbie and Hull (2022). For a group and the reference,

    sum over outcomes y of  P(y) [P(accepted | group, y) - P(accepted | reference, y)]

where P(y) is taken over the cases of both.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import DECIDERS, Floats, Ints
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.known import KnownOutcomes
from selective_eval.outcomes.grouped import numbered_groups
from selective_eval.policy.policies import Policy
from selective_eval.questions.people import largest_group
from selective_eval.questions.population import Population
from selective_eval.questions.question import Measures, Question
from selective_eval.questions.sums import by_group, picks, share_of

_STEPS = 201


@dataclass(frozen=True)
class Cells:
    """The masses of some sets of cases, and of their parts that are accepted, fail, or both."""

    size: Floats
    accepted: Floats
    failing: Floats
    accepted_failing: Floats

    def take(self, index: Any) -> "Cells":
        """Index every array alike."""
        return Cells(*(values[index] for values in vars(self).values()))


def gaps(own: Cells, reference: Cells, failing_share: Floats) -> Measures:
    """The gaps in acceptance: among all cases, given each outcome, and the mean of those two."""

    def rates(cells: Cells) -> tuple[Floats, ...]:
        if_succeeds = share_of(cells.accepted - cells.accepted_failing, cells.size - cells.failing)
        return (
            cells.accepted / cells.size,
            if_succeeds,
            share_of(cells.accepted_failing, cells.failing),
        )

    overall, if_succeeds, if_fails = map(np.subtract, rates(own), rates(reference))
    return {
        "disparate_impact": (1 - failing_share) * if_succeeds + failing_share * if_fails,
        "acceptance_gap": np.broadcast_to(overall, if_fails.shape),
        "gap_if_succeeds": if_succeeds,
        "gap_if_fails": if_fails,
    }


def disparate_impact(
    log: DecisionLog,
    column: str,
    policy: Policy | None,
    rate: float,
    notes: Mapping[str, str],
    by_decider: bool = False,
) -> Question:
    """Each group against the largest, under a policy or the deciders, or for each decider.

    ``notes`` has caveats by group. One on the reference group applies to every group.
    """
    group, names = numbered_groups(log.cases[column])
    reference = largest_group(log, group)
    keys, cell = np.unique(log.decider * by_decider * len(names) + group, return_inverse=True)
    decider, of_cell = np.divmod(keys, len(names))
    reference_cell = pd.Index(keys).get_indexer(decider * len(names) + reference)
    shown = np.flatnonzero((of_cell != reference) & (reference_cell >= 0))
    into_cells = by_group(cell, np.ones(len(log)))
    into_groups = by_group(of_cell, np.ones(len(keys)))
    into_taken = by_group(cell, picks(log, policy, rate))

    def measure(cases: Population) -> Measures:
        cells = Cells(
            size=into_cells @ cases.mass,
            accepted=into_taken @ cases.mass,
            failing=into_cells @ cases.failing,
            accepted_failing=into_taken @ cases.failing,
        )
        size, failing = into_groups @ cells.size, into_groups @ cells.failing
        share = (failing + failing[reference]) / (size + size[reference])
        return gaps(cells.take(shown), cells.take(reference_cell[shown]), share[of_cell[shown]])

    subject = np.array(names, dtype=object)[of_cell[shown]]
    rows = np.bincount(cell)
    facts = {
        "policy": DECIDERS if policy is None else policy.name,
        "acceptance_rate": rate,
        "group": column,
        "subject": subject,
        "reference": names[reference],
        **({"decider": np.array(log.deciders)[decider[shown]]} if by_decider else {}),
        "rows": np.minimum(rows[shown], rows[reference_cell[shown]]),
        "note": [notes.get(name) or notes.get(names[reference], "") for name in subject],
    }
    return Question("disparity", pd.DataFrame(facts), measure, group=column)


def impact_bounds(
    log: DecisionLog, outcomes: KnownOutcomes, group: Ints, failure_ranges: Floats
) -> Floats:
    """Bound the deciders' disparate impact on each group but the largest, with no model.

    All that it needs beyond the log is each group's failure rate if everyone were accepted, so it
    is worked out over ``failure_ranges``, which has a row of two ends for each group.
    """
    reference, failed, unknown = largest_group(log, group), outcomes.expected, outcomes.unknown
    size, accepted, known, pending = (
        np.bincount(group, log.weights * x)
        for x in (1, log.accepted, log.accepted * failed, log.accepted * unknown)
    )

    # A rate given an outcome is undefined if no case has that outcome.
    ranges = failure_ranges.clip(1e-6, 1 - 1e-6)

    def possible(k: int) -> Cells:
        failing = np.tile(size[k] * np.linspace(ranges[k, 0], ranges[k, 1], _STEPS), 2)
        among_accepted = np.repeat([known[k], known[k] + pending[k]], _STEPS)
        among_accepted = among_accepted.clip(failing - size[k] + accepted[k], failing)
        return Cells(*np.broadcast_arrays(size[k], accepted[k], failing, among_accepted))

    theirs, bounds = possible(reference).take(np.s_[None, :]), []
    for own in (possible(k).take(np.s_[:, None]) for k in range(len(size)) if k != reference):
        share = (own.failing + theirs.failing) / (own.size + theirs.size)
        impacts = gaps(own, theirs, share)["disparate_impact"]
        bounds.append([impacts.min(), impacts.max()])
    return np.array(bounds).reshape(-1, 2)
