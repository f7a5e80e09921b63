"""Kernels and the Bayesian counterfactual mean embedding, on plain arrays.

For tables, many policies and a report, use `selective_eval.ope`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
