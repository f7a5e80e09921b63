"""Kernels and the Bayesian counterfactual mean embedding, on plain arrays.

For tables, many policies and a report, use `selective_eval.ope`.
"""

from selective_eval.kernel.embedding import MeanEmbedding
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.kernels import RBF, Delta, Kernel, Linear, Matern
from selective_eval.kernel.nuclear import NuclearDominant
from selective_eval.kernel.settings import KernelSettings

__all__ = [
    "RBF",
    "Delta",
    "Gaussian",
    "Kernel",
    "KernelSettings",
    "Linear",
    "Matern",
    "MeanEmbedding",
    "NuclearDominant",
]
