"""Propositions 3 to 5 in their inverse-free form: a policy's value through an unknown link.

The link ``f`` takes the reward to the ultimate outcome, and is learnt from a second data set.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selective_eval.core import Floats, Ints
from selective_eval.kernel.first_stage import FirstStage, Smoothed
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.nuclear import NuclearDominant
from selective_eval.kernel.pivots import spread_sample
from selective_eval.kernel.regression import Average, Regression
from selective_eval.kernel.targets import Targets

_NODES = 64


@dataclass(frozen=True)
class Link:
    """The posterior of ``f``, to be read at the logged ``rewards``, and any contexts beside them.

    ``nuclear`` dominates the regression's kernel, or is that kernel. A link that reads contexts has
    none, and its measure is the logged rows. With ``calibrate`` off, every variance has the paper's
    fixed scale.
    """

    regression: Regression
    outcomes: Floats
    rewards: Floats
    nuclear: NuclearDominant | None
    calibrate: bool

    @cached_property
    def at_rewards(self) -> Floats:
        """The posterior mean of ``f`` at each logged reward."""
        return self.regression.predict(self.outcomes, self.rewards)[:, 0]

    def covariance(self, weights: Floats) -> Floats:
        """Return the posterior covariance of ``weights.T @ f(rewards)``."""
        sums = self._weighted_sums(weights)
        if not self.calibrate:
            return sums.average.covariance
        return sums.by_policy(self.outcomes).covariance

    def squared_mean(self) -> float:
        """Integrate the square of the mean of ``f`` under the measure: the paper's B."""
        coefficients = self.regression.coefficients(self.outcomes)
        return float(np.vdot(coefficients, self._products() @ coefficients))

    def integrated_variance(self) -> float:
        """Integrate the posterior variance of ``f`` under the measure, for a nuclear prior."""
        root = self.regression.explained_root()
        if self.nuclear is None:
            prior = float(self.regression.kernel.diagonal(self._nodes).mean())
        else:
            prior = self.nuclear.trace()
        return max(prior - float(np.vdot(root, self._products() @ root)), 0.0)

    def relative_variance(self) -> float:
        """Return `integrated_variance` over `squared_mean`, with the scale fitted.

        A fitted constant passes through the first stage unchanged, so then only the variation
        of ``f`` about its own mean counts. That is integrated by quadrature.
        """
        nodes, model = self._nodes, self.regression
        deviations = np.eye(len(nodes)) - model.centre / len(nodes)
        scale = (
            self._weighted_sums(np.ones((len(self.rewards), 1))).smooth(self.outcomes).scale.item()
        )
        variance = scale * np.trace(model.average(nodes, deviations).covariance)
        variation = np.sum((deviations @ model.predict(self.outcomes, nodes)) ** 2)
        return float(variance / max(variation, 1e-300))

    @cached_property
    def _nodes(self) -> Floats:
        """Quadrature points of equal weight under the measure."""
        if self.nuclear is None:
            return self.rewards[spread_sample(len(self.rewards), _NODES)]
        return self.nuclear.nodes(_NODES)

    def _products(self) -> Floats:
        """Integrate the product of the kernels at each two anchors under the measure."""
        anchors = self.regression.anchors
        if self.nuclear is None:
            at_nodes = self.regression.kernel(anchors, self._nodes)
            return at_nodes @ at_nodes.T / len(self._nodes)
        is_nuclear = self.regression.kernel is self.nuclear
        return self.nuclear.convolved(anchors) if is_nuclear else self.nuclear(anchors)

    def _weighted_sums(self, weights: Floats) -> FirstStage:
        return FirstStage(self.regression, at_logged_rows(self.rewards, weights), False)


def at_logged_rows(points: Floats, weights: Floats) -> Targets:
    """Make the first stage's weights on the logged rows the targets of the second."""
    unused = np.full(weights.shape[1], np.inf)
    return Targets(points, weights, np.arange(len(weights)), unused, unused)


@dataclass(frozen=True, kw_only=True)
class BothStages(FirstStage):
    """Averages any function of the outcome by policy, with the ``first`` stage's error added."""

    first: FirstStage
    second: FirstStage

    @classmethod
    def of(cls, first: FirstStage, second: FirstStage) -> "BothStages":
        """Join a first stage to a second whose targets are `at_logged_rows`."""
        return cls(second.regression, second.targets, False, first=first, second=second)

    @cached_property
    def average(self) -> Average:
        """Each policy's weights on the second data set's rows."""
        return self.second.average

    def smooth(self, values: Floats) -> "_Linked":
        """Regress each column on the link's inputs, and what that predicts on the log's."""
        own = self.second.smooth(values)
        return _Linked(**vars(own), in_log=self.first.smooth(own.at_targets))

    def expect(self, smoothed: Smoothed, contrasts: Floats, functions: Ints) -> Gaussian:
        """Return the joint posterior, with the errors of both stages."""
        assert isinstance(smoothed, _Linked)
        own = self.second.expect(smoothed, contrasts, functions)
        earlier = self.first.expect(smoothed.in_log, contrasts, functions)
        return Gaussian(own.mean, {**earlier.sources, "outcomes": own.covariance})


@dataclass(frozen=True)
class _Linked(Smoothed):
    in_log: Smoothed


def bayes_rcfme(embedding: FirstStage, link: Link) -> Gaussian:
    """Proposition 4: the embedding is uncertain, and the link is taken as known."""
    known = embedding.by_policy(link.at_rewards)
    if link.calibrate:
        return known
    fixed = embedding.average.covariance * link.squared_mean()
    return Gaussian(known.mean, {**known.sources, "log": fixed})


def two_stage(embedding: FirstStage, link: Link) -> Gaussian:
    """Add the two stages' variances, and leave out their product."""
    known = bayes_rcfme(embedding, link)
    outcomes = link.covariance(embedding.average.weights)
    return Gaussian(known.mean, {**known.sources, "outcomes": outcomes})


def cfmp(embedding: FirstStage, link: Link) -> Gaussian:
    """Proposition 3: the link is uncertain, and the embedding is taken as known."""
    both = two_stage(embedding, link)
    return Gaussian(both.mean, {name: part for name, part in both.sources.items() if name != "log"})


def bayes_cfmp(embedding: FirstStage, link: Link) -> Gaussian:
    """Proposition 5: both are uncertain, and the link has the nuclear-dominant prior."""
    both = two_stage(embedding, link)
    if link.calibrate:
        interaction = both.sources["log"] * link.relative_variance()
    else:
        interaction = embedding.average.covariance * link.integrated_variance()
    return Gaussian(both.mean, {**both.sources, "interaction": interaction})
