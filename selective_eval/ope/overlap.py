"""Whether the log overlaps each target enough for the debiased estimate's weights."""

import numpy as np

from selective_eval.core import Check, quoted
from selective_eval.kernel.support import WARNING_SHARE
from selective_eval.kernel.weighting import effective_sizes
from selective_eval.ope.study import BanditStudy

_FEW_CASES, _FAILING_SHARE = 30, 0.3


def check_overlap(study: BanditStudy) -> Check:
    """Warn of a small effective sample or a share without overlap. Fail if that is over 30%."""
    found, names = study.debiased.reweighting, np.array(study.policies)
    sizes = effective_sizes(found.weights, study.problem.sample)[: len(names)]
    unreached = np.maximum(found.unreached, study.gaps.sum(axis=0))[: len(names)]
    details = {
        "effective_sample_size": dict(zip(study.policies, sizes.tolist(), strict=True)),
        "shares": dict(zip(study.policies, unreached.tolist(), strict=True)),
        "failed_for": names[unreached > _FAILING_SHARE].tolist(),
    }
    problems = []
    if (far := unreached > WARNING_SHARE).any():
        problems.append(
            f"Under {quoted(names[far])}, up to {unreached.max():.0%} of cases get an action that "
            "the log seldom or never gave to cases like them. There the value is extrapolated, "
            "and the interval is widened to allow for that."
        )
    if (thin := sizes < min(_FEW_CASES, len(found.weights) / 4)).any():
        problems.append(
            f"For {quoted(names[thin])}, the weights leave as few as {sizes.min():.1f} effective "
            "cases. The interval is widened to allow for that, but can still be too narrow."
        )
    if not problems:
        message = f"The weights leave at least {sizes.min():,.0f} effective cases for each policy."
        return Check("overlap", "pass", message, details)
    return Check(
        "overlap", "fail" if details["failed_for"] else "warn", " ".join(problems), details
    )
