"""Failure probabilities of refused cases, by BayesCFME with a constant mean.

For a 0/1 outcome the embedding is the failure probability itself, so this is Gaussian-process
regression on the accepted cases. It assumes that deciders saw nothing but the features.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selective_eval.core import Bools, Check, Floats, InputError, Ints
from selective_eval.kernel.blocks import blocks
from selective_eval.kernel.kernels import RBF, Kernel, Linear, Sum
from selective_eval.kernel.likelihood import best_ridge
from selective_eval.kernel.pivots import Basis, missed_variance, pivoted_basis
from selective_eval.kernel.probabilities import fit_trend, into_unit_interval, trend_probabilities
from selective_eval.kernel.support import WARNING_SHARE, separating_direction, share_outside

_MAX_RANK = 300
_LENGTHSCALES = (0.5, 1.0, 2.0)


@dataclass(frozen=True)
class RefusedPosterior:
    """The posterior of the failure probability, as plain arrays that can be saved.

    Attributes
    ----------
    direction, offset
        Give a case's refusal index, which runs from typical accepted to typical refused cases.
    lengthscale, pivots, factor
        Define the low-rank basis.
    coefficients, coefficient_root
        Posterior mean and root covariance of a constant followed by the basis's coefficients.
    missed_scale
        Turns the root of a case's residual prior variance into the sd that the basis misses.
    trend, trend_covariance
        A logistic curve in the refusal index. It widens the posterior, and does not move it.
    rate_sd, missed_sd, rate_sd_bound
        For the refused cases' mean probability: the sd, its part outside the basis, its bound.
    share_outside
        The share of refused cases outside the support of the accepted.
    """

    direction: Floats
    offset: float
    lengthscale: float
    pivots: Floats
    factor: Floats
    coefficients: Floats
    coefficient_root: Floats
    missed_scale: float
    trend: Floats
    trend_covariance: Floats
    rate_sd: float
    missed_sd: float
    rate_sd_bound: float
    share_outside: float

    def failure_probabilities(
        self, features: Floats, draws: Ints, seed: int, like: Floats | None = None
    ) -> Iterator[Floats]:
        """Yield the joint draws with these numbers, in blocks of (draws, cases).

        The extra variance and the shift into [0, 1] are set from the mean over a reference set of
        cases: ``like``, or else these.
        """
        if not len(features):
            yield np.empty((len(draws), 0))
            return
        count = len(features)
        design, missed, logistic = self._terms(features if like is None else np.r_[features, like])
        mean, reference = design @ self.coefficients, slice(None if like is None else count, None)
        # The smoother runs flat where failure rates rise, so add its gap from the trend as an sd.
        trend_sd = (
            max(logistic[reference].mean() - mean[reference].mean(), 0.0)
            * logistic
            / logistic[reference].mean()
        )
        loadings = np.c_[design @ self.coefficient_root, missed, trend_sd]
        rng = np.random.default_rng(seed)
        shocks = rng.standard_normal((draws.max() + 1, loadings.shape[1]))[draws]
        for rows in blocks(len(draws), len(mean)):
            yield into_unit_interval(mean + shocks[rows] @ loadings.T, reference)[:, :count]

    def _terms(self, features: Floats) -> tuple[Floats, Floats, Floats]:
        """The cases' basis functions, what those miss, and the chances under a logistic trend."""
        points = _with_index(features, self.direction, self.offset)
        basis = Basis(_kernel(features.shape[1], self.lengthscale), self.pivots, self.factor)
        design = np.c_[np.ones(len(points)), basis.features(points)]
        missed = self.missed_scale * np.sqrt(basis.residuals(points))
        return design, missed, trend_probabilities(self.trend, self.trend_covariance, points[:, -1])

    def checks(self) -> list[Check]:
        """Report on the low-rank approximation and on extrapolation."""
        return [self._low_rank_check(), self._support_check()]

    def _low_rank_check(self) -> Check:
        coarse = self.missed_sd > 0.7 * self.rate_sd
        message = (
            f"The kernel regression was approximated with {len(self.pivots)} basis functions. The "
            f"refused cases' failure rate has a standard deviation of {self.rate_sd:.4f} with an "
            f"estimate of the approximation error, and {self.rate_sd_bound:.4f} with its bound."
        )
        if coarse:
            message += " That error dominates, so read the kernel interval as rough."
        details = {"rank": len(self.pivots), "sd": self.rate_sd, "sd_bound": self.rate_sd_bound}
        return Check("kernel-low-rank", "warn" if coarse else "pass", message, details)

    def _support_check(self) -> Check:
        outside = self.share_outside > WARNING_SHARE
        message = f"{self.share_outside:.0%} of refused cases are unlike any accepted case."
        if outside:
            message += " There the kernel method extrapolates, and tends to understate failures."
        details = {"share_outside": self.share_outside}
        return Check("kernel-support", "warn" if outside else "pass", message, details)


def fit_refused(
    features: Floats, known: Floats | Bools, failed: Bools, weights: Floats
) -> RefusedPosterior:
    """Fit the failure probability on accepted cases, with a basis that also spans the refused.

    Parameters
    ----------
    features
        Standardised numbers and 0/1 dummies, a row for each case. There may be no columns.
    known, failed
        The weight of each case's outcome, 0 for the refused and a fraction if censored; and
        whether that weight is on failure.
    weights
        Sampling weights. Only their ratios matter.
    """
    if np.count_nonzero(known) < 2:
        raise InputError("The kernel method needs at least two accepted cases. Use a longer log.")
    order = np.lexsort((*features.T, weights, failed, known))
    order = order[weights[order] > 0]
    features, accepted, known = features[order], known[order] > 0, known[order]
    failed, weights = failed[order], weights[order]
    seen, unseen = accepted, accepted if accepted.all() else ~accepted
    direction = separating_direction(features[seen], features[unseen])
    direction = direction / (np.std(features @ direction) or 1.0)
    offset = float(np.mean(features @ direction))
    points = _with_index(features, direction, offset)
    labels, relative = failed[seen].astype(float), (weights * known)[seen]
    relative = relative / relative.mean()
    # A censored case's fractional weight scales its variance linearly, unlike a sampling weight.
    sample = _Sample(points[seen], labels, relative, relative**2 / known[seen])
    fits = (_fit(length, sample, points[unseen]) for length in _LENGTHSCALES)
    fit = min(fits, key=lambda candidate: candidate.deviance)
    shares = weights[unseen] / weights[unseen].sum()
    return RefusedPosterior(
        direction=direction,
        offset=offset,
        lengthscale=fit.lengthscale,
        pivots=fit.basis.pivots,
        factor=fit.basis.factor,
        share_outside=share_outside(features[seen], features[unseen], shares),
        **_posterior(fit, sample, points[unseen], shares),
    )


class _Sample(NamedTuple):
    points: Floats
    labels: Floats
    weights: Floats
    squared_weights: Floats


@dataclass(frozen=True)
class _Fit:
    lengthscale: float
    basis: Basis
    design: Floats
    ridge: float
    deviance: float


def _with_index(features: Floats, direction: Floats, offset: float) -> Floats:
    return np.c_[features, features @ direction - offset]


def _kernel(columns: int, lengthscale: float) -> Kernel:
    """The refusal index has its own terms, since shrinkage along it is what biases the rate."""
    parts: list[Kernel] = [RBF(2 * lengthscale, [columns]), Linear(1.0, [columns])]
    if columns:
        spread, chosen = float(np.sqrt(columns)), range(columns)
        parts += [RBF(lengthscale * spread, chosen), Linear(spread, chosen)]
    return Sum(tuple(parts))


def _fit(lengthscale: float, sample: _Sample, unseen: Floats) -> _Fit:
    seen, labels, weights, squares = sample
    kernel = _kernel(seen.shape[1] - 1, lengthscale)
    basis = pivoted_basis(kernel, seen, unseen, _MAX_RANK)
    features = np.vstack([basis.features(seen[rows]) for rows in blocks(len(seen), _MAX_RANK)])
    # Unequal weights carry the information of fewer cases (Kish).
    roots = np.sqrt(weights / squares.mean())
    centred = roots[:, None] * (features - np.average(features, axis=0, weights=weights))
    response = roots * (labels - np.average(labels, weights=weights))
    values, vectors = np.linalg.eigh(centred.T @ centred)
    loadings = (response @ centred @ vectors) ** 2
    # The extra half case keeps the noise above zero when nobody failed.
    ridge, deviance = best_ridge(
        np.maximum(values, 0.0),
        loadings,
        total=float(response @ response) + 0.5,
        freedom=max(np.sum(roots**2) - 1, 1.0),
        variance=float(np.mean(kernel.diagonal(seen))),
    )
    design = np.c_[np.ones(len(seen)), features]
    return _Fit(lengthscale, basis, design, ridge * squares.mean(), deviance)


def _posterior(fit: _Fit, sample: _Sample, unseen: Floats, shares: Floats) -> dict:
    """Find the coefficients' posterior, with noise and signal that grow with ``p (1 - p)``."""
    (seen, labels, weights, squares), design, basis = sample, fit.design, fit.basis
    penalty = np.diag(np.r_[0.0, np.full(len(basis.pivots), fit.ridge)])
    inverse = np.linalg.inv(design.T @ (weights[:, None] * design) + penalty)
    coefficients = inverse @ (design.T @ (weights * labels))
    target = np.r_[1.0, basis.whiten(basis.kernel.apply(basis.pivots, unseen, shares))]

    rate = (weights @ labels + 1) / (len(labels) + 2)
    pooled = rate * (1 - rate)
    trend = fit_trend(seen[:, -1], labels, weights)
    fitted = design @ coefficients, trend_probabilities(*trend, seen[:, -1])
    noise = squares * np.maximum(_bernoulli_variance(np.array(fitted)).max(axis=0), pooled)
    # A probability varies more near a half than near zero, so a riskier region has more signal.
    expected = shares @ trend_probabilities(*trend, unseen[:, -1])
    growth = max(float(_bernoulli_variance(expected) / pooled), 1.0) ** 2
    signal = growth * pooled * squares.mean() / fit.ridge
    middle = design.T @ (noise[:, None] * design) + signal * penalty**2
    values, vectors = np.linalg.eigh(middle)
    root = inverse @ (vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T

    kept = float(np.sum((target @ root) ** 2))
    points = np.vstack([unseen, seen])
    imbalance = np.r_[shares, -weights * (design @ (inverse @ target))][:, None]
    missed, bound = missed_variance(basis, points, imbalance, np.array([kept / signal]))
    missed_sd = float(np.sqrt(signal * missed[0, 0]))
    typical = float(shares @ np.sqrt(basis.residuals(unseen)))
    return {
        "coefficients": coefficients,
        "coefficient_root": root,
        "missed_scale": missed_sd / max(typical, 1e-6),
        "trend": trend[0],
        "trend_covariance": trend[1],
        "rate_sd": float(np.sqrt(kept + missed_sd**2)),
        "missed_sd": missed_sd,
        "rate_sd_bound": float(np.sqrt(kept + signal * bound[0])),
    }


def _bernoulli_variance(probability: Floats) -> Floats:
    return probability * (1 - probability)
