"""The checks on a log's design, which need neither a policy nor a fit."""

from selective_eval.checks.balance import check_balance
from selective_eval.checks.leakage import check_leakage
from selective_eval.checks.leniency import check_leniency_spread
from selective_eval.checks.slope import check_leniency_slope
from selective_eval.core.records import Check
from selective_eval.log.decision_log import DecisionLog


def design_checks(log: DecisionLog) -> list[Check]:
    """Run ``leniency-spread``, ``balance``, ``leniency-slope`` and ``leakage``, in that order."""
    checks = (check_leniency_spread, check_balance, check_leniency_slope, check_leakage)
    return [check(log) for check in checks]
