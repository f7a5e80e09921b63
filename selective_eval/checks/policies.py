"""Catch a score that was given upside down."""

import numpy as np
from scipy.stats import mannwhitneyu

from selective_eval.core.records import Check
from selective_eval.log.decision_log import DecisionLog
from selective_eval.policy.policies import Policy

_REMEDIES = {
    "score": "If higher values are safer, pass --higher-is-safer.",
    "safety-score": "If higher values are riskier, drop --higher-is-safer.",
    "rule": "Check that 1 means accept.",
}


def check_direction(log: DecisionLog, policy: Policy) -> Check | None:
    """Warn if the cases that a policy calls safer clearly turned out worse."""
    failed, fine = policy.risk[log.failed], policy.risk[log.labelled & ~log.failed]
    if policy.kind not in _REMEDIES or np.ptp(policy.risk[log.labelled]) == 0:
        return None
    test = mannwhitneyu(failed, fine, alternative="less", method="asymptotic")
    if test.pvalue >= 0.01:
        return None
    auc = float(test.statistic / (len(failed) * len(fine)))
    message = (
        f"Among cases with a known outcome, those that {policy.name!r} would accept first turned "
        f"out worse (AUC {auc:.2f}). {_REMEDIES[policy.kind]}"
    )
    return Check("score-direction", "warn", message, {"policy": policy.name, "auc": auc})
