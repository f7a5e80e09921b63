"""Read a log and check its design, without sampling."""

from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from selective_eval.checks.design import design_checks
from selective_eval.core.messages import InputError, quoted
from selective_eval.core.records import Check
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.description import describe_log, reading_checks


def check(table: pd.DataFrame | DecisionLog, **roles: Any) -> dict[str, Any]:
    """Say what a log holds, and whether its design can answer the question.

    Parameters
    ----------
    table
        A :class:`DecisionLog`, or a DataFrame with its ``roles`` as keyword arguments.

    Returns
    -------
    dict
        What ``selective-eval check --json`` prints: ``cases``, ``deciders``, ``accepted``,
        ``failures``, ``features``, ``checks`` and the account of the rows left out.
    """
    log = as_log(table, roles)
    checks = [asdict(one) for one in log_checks(log)]
    return describe_log(log) | {"checks": checks, "notices": list(log.ledger.notices)}


def as_log(table: pd.DataFrame | DecisionLog, roles: dict[str, Any]) -> DecisionLog:
    """Validate a table, or take a log as it is."""
    if not isinstance(table, DecisionLog):
        return DecisionLog(table, **roles)
    if roles:
        raise InputError(
            f"{quoted(roles)} cannot be given with a DecisionLog, whose roles are already set. "
            "Check the spelling, or pass the DataFrame."
        )
    return table


def log_checks(log: DecisionLog) -> tuple[Check, ...]:
    """Every check that needs no fit."""
    checks = {check.name: check for check in (*design_checks(log), *reading_checks(log))}
    spread, trial = checks["leniency-spread"], checks.get("trial")
    if trial and trial.status == "pass" and spread.status in ("fail", "not-testable"):
        message = "Deciders cannot show the hidden confounding in this log, but the trial does."
        checks[spread.name] = replace(spread, status="not-testable", message=message)
    return tuple(checks.values())
