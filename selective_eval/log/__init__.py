"""The decision log: column roles, validation and the stored feature encoding."""

from selective_eval.log.decision_log import DecisionLog

__all__ = ["DecisionLog"]
