"""From a log, through its checks and a plan, to its outcome models."""
