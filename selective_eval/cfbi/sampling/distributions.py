"""Write a PyMC distribution as a prior's text, which can be printed, saved and compiled once."""

from collections.abc import Callable

from pytensor.graph import Variable, ancestors

from selective_eval.core import InputError, quoted

# From each family's inputs, as PyTensor keeps them, to the parameters that PyMC's users write.
_PARAMETERS: dict[str, Callable[..., dict[str, float]]] = {
    "Normal": lambda mu, sigma: {"mu": mu, "sigma": sigma},
    "StudentT": lambda nu, mu, sigma: {"nu": nu, "mu": mu, "sigma": sigma},
    "HalfNormal": lambda _, sigma: {"sigma": sigma},
    "HalfStudentT": lambda nu, sigma: {"nu": nu, "sigma": sigma},
    "Exponential": lambda scale: {"lam": 1 / scale},
    "Gamma": lambda alpha, scale: {"alpha": alpha, "beta": 1 / scale},
    "LogNormal": lambda mu, sigma: {"mu": mu, "sigma": sigma},
    "Beta": lambda alpha, beta: {"alpha": alpha, "beta": beta},
    "Uniform": lambda lower, upper: {"lower": lower, "upper": upper},
    "TruncatedNormal": lambda mu, sigma, lower, upper: (
        {"mu": mu, "sigma": sigma, "lower": lower, "upper": upper}
    ),
}


def is_distribution(thing: object) -> bool:
    """Whether it is what a PyMC distribution's ``dist`` gives."""
    return isinstance(thing, Variable) and hasattr(thing.owner and thing.owner.op, "dist_params")


def prior_text(distribution: Variable) -> str:
    """Write a distribution of a known family, whose parameters are plain numbers."""
    node = distribution.owner if is_distribution(distribution) else None
    family = type(node.op).__name__.removesuffix("RV").removeprefix("PyMC") if node else ""
    inputs = node.op.dist_params(node) if node else []
    is_plain = distribution.ndim == 0 and not any(map(is_distribution, ancestors(inputs)))
    if family not in _PARAMETERS or not is_plain:
        raise InputError(
            f"The prior {distribution} is not one of {quoted(_PARAMETERS, 10)} with plain numbers. "
            "Give any other to fit.model(priors=...), and sample that in PyMC."
        )
    values = _PARAMETERS[family](*(float(one.eval(mode="FAST_COMPILE")) for one in inputs))
    # PyTensor may have stored a number in single precision.
    return f"{family}({', '.join(f'{name}={value:.7g}' for name, value in values.items())})"
