"""Exponential, logarithm and normal tail without branches or library calls.

A loop that calls the system's maths library handles one number at a time. These are plain
arithmetic, so the compiler runs them on four or eight at once. All are good to about 1e-14 in
double precision.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from scipy.special import erfcx

from selective_eval.cfbi.likelihoods.compiling import scalar

ROOT_2PI = math.sqrt(2 * math.pi)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this to a small whole number leaves that number in the low bits of the sum.
_SHIFTER = 1.5 * 2.0**52
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_TAIL_PIVOT = 5.0
# The most log-odds in each precision. No posterior reaches the first.
DOUBLE_CAP, SINGLE_CAP = 170.0, 30.0


def _tail_polynomial(degree: int = 20) -> tuple[float, ...]:
    """Interpolate (x + pivot) exp(x²/2) Phi(-x), which is smooth in (x - pivot) / (x + pivot)."""

    def scaled_tail(t: Any) -> Any:
        x = _TAIL_PIVOT * (1 + t) / (1 - t)
        return (x + _TAIL_PIVOT) * erfcx(x / math.sqrt(2)) / 2

    series = np.polynomial.Chebyshev.interpolate(scaled_tail, degree)
    return tuple(np.polynomial.chebyshev.cheb2poly(series.coef)[::-1].tolist())


_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(11, -1, -1))
_NEAR_EXP = np.polynomial.Chebyshev.interpolate(np.exp, 5, (-0.35, 0.35))
_SINGLE_EXP_SERIES = tuple(_NEAR_EXP.convert(kind=np.polynomial.Polynomial).coef[::-1].astype("f"))
_ATANH_SERIES = tuple(2 / n for n in range(17, 0, -2))
_TAIL_SERIES = _tail_polynomial()


@intrinsic
def _polynomial(typing_context: Any, x: Any, coefficients: Any) -> Any:
    """Evaluate even and odd powers apart, written out in full, so the two chains overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

        value, square = arguments[0], builder.fmul(arguments[0], arguments[0])
        terms = [builder.extract_value(arguments[1], n) for n in range(coefficients.count)]
        chains = terms[:2]
        for n, term in enumerate(terms[2:]):
            chains[n % 2] = multiply_add(chains[n % 2], square, term)
        return multiply_add(chains[len(terms) % 2], value, chains[1 - len(terms) % 2])

    return x(x, coefficients), generate


@scalar
def exp(x: float) -> float:
    """e to the x, held within the range of normal floating-point numbers."""
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    shifted = x * (1 / math.log(2)) + _SHIFTER
    doublings = shifted - _SHIFTER
    rest = (x - doublings * _LN2_HIGH) - doublings * _LN2_LOW
    power_of_two = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return _polynomial(rest, _EXP_SERIES) * power_of_two


def odds(log_odds: Any) -> Any:
    """e to the x in x's own precision, capped so that products of odds stay in its range."""
    raise NotImplementedError("Only compiled code can call this.")


@overload(odds, jit_options={"forceinline": True, "fastmath": {"contract"}})
def _odds_by_precision(log_odds: Any) -> Any:
    return _single_odds if log_odds == types.float32 else _double_odds


def _double_odds(log_odds: Any) -> Any:
    return exp(DOUBLE_CAP if log_odds > DOUBLE_CAP else log_odds)


def _single_odds(log_odds: Any) -> Any:
    cap, shifter = np.float32(SINGLE_CAP), np.float32(1.5 * 2**23)
    x = -cap if log_odds < -cap else log_odds
    x = cap if x > cap else x
    shifted = x * np.float32(1 / math.log(2)) + shifter
    rest = x - (shifted - shifter) * np.float32(math.log(2))
    power_of_two = np.int32((np.float32(shifted).view(np.int32) + 127) << 23).view(np.float32)
    return _polynomial(rest, _SINGLE_EXP_SERIES) * power_of_two


@scalar
def log(x: float) -> float:
    """The natural logarithm of a positive, normal number."""
    bits = np.float64(x).view(np.int64)
    doublings = (bits - _ROOT_HALF_BITS) >> 52
    near_one = np.int64(bits - (doublings << 52)).view(np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    return np.int32(doublings) * math.log(2) + ratio * _polynomial(ratio * ratio, _ATANH_SERIES)


@scalar
def scaled_normal_tail(x: float) -> float:
    """exp(x²/2) Phi(-|x|), which neither overflows nor underflows."""
    inverse = 1 / (abs(x) + _TAIL_PIVOT)
    return inverse * _polynomial((abs(x) - _TAIL_PIVOT) * inverse, _TAIL_SERIES)


@scalar
def normal_cdf_and_density(x: float) -> tuple[float, float]:
    """Phi(x) and phi(x)."""
    gaussian = exp(-0.5 * x * x)
    tail = gaussian * scaled_normal_tail(x)
    return (tail if x < 0 else 1 - tail), gaussian * (1 / ROOT_2PI)


@scalar
def log_normal_cdf_and_slope(x: float) -> tuple[float, float]:
    """log Phi(x) and its derivative, however far into the tail."""
    gaussian, scaled = exp(-0.5 * x * x), scaled_normal_tail(x)
    body = scaled if x < 0 else 1 - gaussian * scaled
    value = log(body) - (0.5 * x * x if x < 0 else 0.0)
    return value, (1.0 if x < 0 else gaussian) / (ROOT_2PI * body)
