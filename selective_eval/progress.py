"""Notices for the person waiting. They go to standard error, so results can be piped."""

import sys


def notify(message: str, enabled: bool = True) -> None:
    """Print one line of progress, or a notice."""
    if enabled:
        print(message, file=sys.stderr, flush=True)
