"""Each decider's skill, from the bad rate of those whom they accepted.

A decider refuses where a standard normal signal is high, and a case fails where another is. Skill
is the correlation of the two, as in Chan, Gentzkow and Yu (2022). Leniency only moves the
threshold, so it changes the bad rate and not the skill.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri, softmax

from selective_eval.core import Floats

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_EDGE = 1e-4
# Skills are pooled as Fisher's z, with these priors on their mean and their spread.
_MEAN_SD, _SPREAD_SD, _LARGEST_Z = 1.5, 0.3, 2.0
_SPREAD_EDGES = 1.5 * np.linspace(0, 1, 33) ** 2
_SPREADS = (_SPREAD_EDGES[1:] + _SPREAD_EDGES[:-1]) / 2
_ROUNDS, _LONGEST_STEP = 12, 0.5
# The nodes at which the binomial is compared with the normal, in standard deviations.
_Z_NODES = np.linspace(-5, 5, 15)


def bad_rate(leniency: Floats, base_rate: Floats, skill: Floats) -> Floats:
    """The share of a decider's acceptances that fail, where ``base_rate`` of all cases would."""
    h, k, angle = ndtri(leniency), ndtri(base_rate), np.arcsin(skill)
    # Plackett's integral of the bivariate normal over its correlation.
    densities = (
        w * _bivariate_density(h, k, np.sin(angle * (x + 1) / 2))
        for x, w in zip(_NODES, _WEIGHTS, strict=True)
    )
    return base_rate - angle / 2 * sum(densities) / leniency


def _bivariate_density(h: Floats, k: Floats, skill: Floats) -> Floats:
    """The standard bivariate normal density at (h, k), with correlation -skill."""
    return np.exp(-(h**2 + k**2 + 2 * h * k * skill) / (2 * (1 - skill**2))) / (2 * np.pi)


def clip_shares(shares: Floats) -> Floats:
    """Keep shares off 0 and 1."""
    return shares.clip(_EDGE, 1 - _EDGE)


@dataclass(frozen=True, eq=False)
class Records:
    """What is known of the deciders, each array with a row for each.

    Attributes
    ----------
    accepted
        The effective number of accepted cases.
    bad_rate, base_rate
        The failure rates of the accepted, and of all cases like the decider's. They have a column
        for each draw of the unknown outcomes.
    """

    leniency: Floats
    leniency_variance: Floats
    accepted: Floats
    bad_rate: Floats
    base_rate: Floats

    def linearised(self, z: Floats) -> "NormalApproximation":
        """Approximate each decider's likelihood by a normal in Fisher's z, linearised at ``z``."""
        leniency, base, skill = clip_shares(self.leniency), clip_shares(self.base_rate), np.tanh(z)
        h, k, root = ndtri(leniency), ndtri(base), np.sqrt(1 - skill**2)
        expected = self._expected(z)
        skill_slope = -_bivariate_density(h, k, skill) * root / leniency
        leniency_slope = (ndtr((k + skill * h) / root) - expected) / leniency
        binomial = expected * (1 - expected)
        noise = binomial + self.accepted * leniency_slope**2 * self.leniency_variance
        gain = self.accepted * skill_slope / noise
        weighted = gain * (skill_slope * z + self.bad_rate - expected)
        return NormalApproximation(gain * skill_slope, weighted, self.accepted * binomial / noise)

    def log_likelihood(self, z: Floats, cases: Floats) -> Floats:
        """The binomial likelihood of so many accepted ``cases``."""
        expected = self._expected(z.clip(-_LARGEST_Z, _LARGEST_Z))
        return cases * (
            self.bad_rate * np.log(expected) + (1 - self.bad_rate) * np.log1p(-expected)
        )

    def _expected(self, z: Floats) -> Floats:
        return clip_shares(
            bad_rate(clip_shares(self.leniency), clip_shares(self.base_rate), np.tanh(z))
        )


@dataclass(frozen=True, eq=False)
class NormalApproximation:
    """A normal likelihood for each decider's z, with z ~ Normal(mean, spread).

    Attributes
    ----------
    weighted
        Each likelihood's mean times its precision.
    cases
        The effective number of accepted cases, after allowing for the error in leniency.
    """

    precision: Floats
    weighted: Floats
    cases: Floats

    def given_spread(self, spread: float) -> tuple[Floats, Floats, Floats]:
        """The log posterior density of a spread; and given it, the mean z and its variance."""
        shrinkage = 1 / (1 + self.precision * spread**2)
        total = (shrinkage * self.precision).sum(axis=0) + _MEAN_SD**-2
        weighted = (shrinkage * self.weighted).sum(axis=0)
        own = (np.log(shrinkage) + shrinkage * (spread * self.weighted) ** 2).sum(axis=0)
        log_density = (own + weighted**2 / total - np.log(total) - (spread / _SPREAD_SD) ** 2) / 2
        return log_density, weighted / total, 1 / total

    def shrunk(self, mean: Floats, spread: Floats | float) -> tuple[Floats, Floats]:
        """Each z's posterior mean and standard deviation."""
        variance = 1 / (self.precision + spread**-2)
        return variance * (self.weighted + mean / spread**2), np.sqrt(variance)


def pooled_skills(records: Records, rng: np.random.Generator) -> Floats:
    """Draw every decider's skill, once for each draw of the outcomes.

    Each draw uses the normal approximation, which understates the spread for small caseloads.
    So a correction to the binomial is worked out on the average draw, and applied to every draw.
    """
    typical = Records(*(values.mean(axis=1, keepdims=True) for values in vars(records).values()))
    modes = _posterior_modes(typical)
    usual, normal = typical.linearised(modes), records.linearised(modes)
    errors = zip(
        *(_binomial_correction(usual, typical, spread) for spread in _SPREADS), strict=True
    )
    extra_log_density, shift, scale = map(np.array, errors)
    log_densities, means, variances = np.swapaxes([normal.given_spread(x) for x in _SPREADS], 0, 1)
    log_densities += (extra_log_density + np.log(np.diff(_SPREAD_EDGES)))[:, None]
    # The Gumbel-max trick draws one of the spreads for each draw of the outcomes.
    place = np.argmax(log_densities + rng.gumbel(size=log_densities.shape), axis=0)
    chosen = place, np.arange(len(place))
    centre, sd = normal.shrunk(
        rng.normal(means[chosen], np.sqrt(variances[chosen])), _SPREADS[place]
    )
    return np.tanh(rng.normal(centre + sd * shift[place].T, sd * scale[place].T))


def _posterior_modes(records: Records) -> Floats:
    """Each decider's pooled z, at the most probable spread."""
    z = np.zeros_like(records.leniency)
    for _ in range(_ROUNDS):
        normal = records.linearised(z)
        fits = {spread: normal.given_spread(spread) for spread in _SPREADS}
        spread = max(fits, key=lambda spread: fits[spread][0].item())
        target = normal.shrunk(fits[spread][1], spread)[0]
        z = (z + (target - z).clip(-_LONGEST_STEP, _LONGEST_STEP)).clip(-_LARGEST_Z, _LARGEST_Z)
    return z


def _binomial_correction(
    normal: NormalApproximation, records: Records, spread: float
) -> tuple[float, Floats, Floats]:
    """What the binomial adds to a spread's log density, and how it shifts and scales each z."""
    centre, sd = normal.shrunk(normal.given_spread(spread)[1], spread)
    z = centre + sd * _Z_NODES
    as_normal = z * (normal.weighted - normal.precision * z / 2)
    log_densities = records.log_likelihood(z, normal.cases) - as_normal - _Z_NODES**2 / 2
    weights = softmax(log_densities, axis=1)
    shift = weights @ _Z_NODES
    scale = np.sqrt((weights * (_Z_NODES - shift[:, None]) ** 2).sum(axis=1))
    return float(logsumexp(log_densities, axis=1).sum()), shift, scale
