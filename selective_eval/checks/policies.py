"""Checks on a policy: is it upside down, and does it know something that the fit did not?"""

import numpy as np
from scipy.stats import mannwhitneyu

from selective_eval.core.arrays import Floats
from selective_eval.core.records import Check
from selective_eval.log.decision_log import DecisionLog
from selective_eval.policy.information import INFORMATION_ALARM_RATE, information_p_value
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


def check_late_policy(log: DecisionLog, name: str, risk: Floats) -> Check:
    """Fail a policy added after the fit, if it predicts decisions or outcomes beyond it."""
    chance = information_p_value(log, risk)
    details = {"policy": name, "p_value": chance}
    if chance >= INFORMATION_ALARM_RATE:
        message = f"{name!r} was added after the fit, and shows no information that the fit lacks."
        return Check("score-information", "pass", message, details)
    message = (
        f"{name!r} was added after the fit, and knows something that the models did not "
        f"(p = {chance:.1g}), so their figures for it are biased. Refit: evaluate again with it "
        "among the scores."
    )
    return Check("score-information", "fail", message, details)
