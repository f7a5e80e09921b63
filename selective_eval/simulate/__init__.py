"""Worlds with known truth."""

from selective_eval.simulate.dealing import deal
from selective_eval.simulate.paper import simulate_log

__all__ = ["deal", "simulate_log"]
