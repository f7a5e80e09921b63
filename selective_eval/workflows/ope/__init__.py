"""Off-policy evaluation on DataFrames: the Python twin of ``selective-eval ope``."""

from selective_eval.workflows.ope.run import ope

__all__ = ["ope"]
