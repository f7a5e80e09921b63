"""How much could be hidden? Each recorded feature shows what its own absence would have cost."""

import numpy as np
from scipy.special import expit

from selective_eval.core import Floats
from selective_eval.core.caching import once_per_argument
from selective_eval.core.regression import fit_slopes
from selective_eval.log.derived import fixed_sample
from selective_eval.log.periods import PERIOD
from selective_eval.log.plain_terms import case_columns, plain_terms, side_by_side
from selective_eval.outcomes.stages import Stages

_PRIOR_SD = 2.0


@once_per_argument
def risk_ratios_if_hidden(stages: Stages) -> dict[str, float]:
    """The risk ratio that would appear had each feature not been recorded, largest first.

    One Newton step from the full fit gives each fit that lacks a feature.
    """
    log, rows = stages.log, fixed_sample(stages.log)
    terms = plain_terms(log, case_columns(log), rows)
    sources = np.array([None, *(name for name, block in terms.items() for _ in block.T)])
    matrix, weights = side_by_side(len(rows), *terms.values()), log.weights[rows]
    known, refused = (
        weights / weights.mean() * x[rows] for x in (stages.known.share, ~log.accepted)
    )
    if not refused.any():
        return {}
    full = fit_slopes(matrix, stages.known.failed[rows], known, _PRIOR_SD)

    def relative_risk(slopes: Floats) -> float:
        chances = expit(matrix @ slopes)
        return float(refused @ chances / (known @ chances))

    found = {}
    for name in dict.fromkeys(source for source in sources[1:] if source != PERIOD):
        own = sources == name
        multipliers = np.linalg.solve(full.covariance[np.ix_(own, own)], full.mean[own])
        without = full.mean - full.covariance[:, own] @ multipliers
        found[name] = round(relative_risk(full.mean) / relative_risk(without), 6)
    return dict(sorted(found.items(), key=lambda item: -item[1]))
