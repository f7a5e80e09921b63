"""Checks on the design and on the fits, the sensitivity sweep's summary, and the verdict."""
