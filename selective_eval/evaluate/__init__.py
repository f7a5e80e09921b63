"""Evaluate policies on a decision log: the settings, the plan, the run and its results."""
