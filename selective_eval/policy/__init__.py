"""Policies, and the metrics that score one against a completed set of outcomes."""
