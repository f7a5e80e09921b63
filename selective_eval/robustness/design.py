"""The checks on a log's design, which need neither a policy nor a fit."""

from selective_eval.log import DecisionLog
from selective_eval.results.check import Check
from selective_eval.robustness.balance import check_balance
from selective_eval.robustness.leakage import check_leakage
from selective_eval.robustness.leniency import check_leniency_spread
from selective_eval.robustness.slope import check_leniency_slope


def design_checks(log: DecisionLog) -> list[Check]:
    """Run ``leniency-spread``, ``balance``, ``leniency-slope`` and ``leakage``, in that order."""
    checks = (check_leniency_spread, check_balance, check_leniency_slope, check_leakage)
    return [check(log) for check in checks]
