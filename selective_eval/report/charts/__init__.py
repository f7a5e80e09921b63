"""The evaluation's charts. :mod:`selective_eval.plots` is their public face."""
