"""From a model and a log to posterior draws. PyMC is imported only in this package."""
