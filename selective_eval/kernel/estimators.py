"""Fit what each estimator needs, once, and share it between estimators and policies."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist

from selective_eval.core import Bools, Floats
from selective_eval.kernel import fusion
from selective_eval.kernel.first_stage import FirstStage
from selective_eval.kernel.fusion import Link
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.kernels import RBF, Kernel, parameters_of, with_parameters
from selective_eval.kernel.likelihood import best_kernel
from selective_eval.kernel.nuclear import NuclearDominant
from selective_eval.kernel.pivots import pivoted_basis, spread_sample
from selective_eval.kernel.regression import Regression, fit_regression
from selective_eval.kernel.sample import Sample
from selective_eval.kernel.settings import KernelSettings
from selective_eval.kernel.targets import Targets

_REWARD_FEATURES = 20
_ROWS_PER_PARAMETER = 100
_DENSE_LINK_ROWS = 600


def median_distances(points: Floats) -> Floats:
    """Return each column's median distance between values that differ, or 1 if none do."""
    sample = points[spread_sample(len(points), 1000)]
    extremes = np.vstack([sample, points.min(axis=0), points.max(axis=0)])
    distances = (pdist(column[:, None]) for column in extremes.T)
    return np.array([np.median(own[own > 0]) if own.any() else 1.0 for own in distances])


def embedding_responses(rewards: Floats, kernel: Kernel) -> Floats:
    """Return what the first stage is tuned to predict: the reward's features, and the reward.

    Bounded features barely notice large rewards, so the reward itself gets half of the weight.
    """
    features = pivoted_basis(kernel, rewards, rewards[:0], _REWARD_FEATURES).features(rewards)
    halves = features, rewards / np.maximum(rewards.std(axis=0), 1e-300)
    return np.hstack([half / (np.sqrt(half.var(axis=0).sum()) or 1.0) for half in halves])


@dataclass(frozen=True)
class SecondData:
    """The data set that links rewards to the ultimate outcome.

    Attributes
    ----------
    contexts, columns
        Those of the log's contexts that it has too, and their positions among the log's inputs.
    context_kernel
        On those contexts, where they follow the rewards.
    """

    rewards: Floats
    outcomes: Floats
    sample: Sample
    contexts: Floats
    columns: list[int]
    context_kernel: Kernel | None


@dataclass(frozen=True)
class KernelProblem:
    """The data of one evaluation. Each model is fitted when it is first needed.

    Attributes
    ----------
    inputs, rewards, sample, targets
        The log, and the policies to value.
    start, free
        The kernel on inputs before tuning, and which of its parameters to tune.
    second
        The second data set, if there is one.
    fitted, first_stages
        The regressions fitted so far, by name, and the first stages among them.
    """

    inputs: Floats
    rewards: Floats
    sample: Sample
    targets: Targets
    start: Kernel
    free: Bools
    second: SecondData | None = None
    settings: KernelSettings = field(default_factory=KernelSettings)
    fitted: dict[str, Regression] = field(default_factory=dict)
    first_stages: list[FirstStage] = field(default_factory=list)

    @cached_property
    def reward_lengthscales(self) -> list[float]:
        """Lengthscales on the reward. They define the responses, so no likelihood can tune them."""
        given = self.settings.reward_lengthscale
        return [given] * self.rewards.shape[1] if given else median_distances(self.rewards).tolist()

    @cached_property
    def embedding(self) -> FirstStage:
        """The first stage, tuned for the whole distribution of the reward."""
        return self._first_stage("embedding", self._responses, self.free)

    @cached_property
    def embedding_to_debias(self) -> FirstStage:
        """`embedding`, but untuned unless there are many rows for each hyperparameter.

        Many lengthscales can overfit a few rewards. A row's held-out residual is then too small,
        and so is any correction that is built on it.
        """
        if self.sample.evidence.sum() >= _ROWS_PER_PARAMETER * self.free.sum():
            return self.embedding
        return self._first_stage("untuned embedding", self._responses, np.zeros_like(self.free))

    @cached_property
    def scalar_stage(self) -> FirstStage:
        """The first stage, tuned for the predicted outcome alone."""
        return self._first_stage("predicted outcome", self.valued[:, None], self.free)

    @cached_property
    def link(self) -> Link:
        """The link with an RBF prior."""
        return self._second_stage("link", nuclear_prior=False)

    @cached_property
    def nuclear_link(self) -> Link:
        """The link with the nuclear-dominant prior."""
        return self._second_stage("nuclear link", nuclear_prior=True)

    @cached_property
    def context_link(self) -> Link | None:
        """The link from the rewards and the contexts together, if the second data set has any."""
        if (second := self.second) is None or second.context_kernel is None:
            return None
        width, given = second.rewards.shape[1], self.settings.reward_lengthscale
        start = RBF(self._link_lengthscales.tolist(), range(width)) * second.context_kernel
        free = np.arange(len(parameters_of(start))) >= (width if given else 0)
        points = np.c_[second.rewards, second.contexts]
        logged = np.c_[self.rewards, self.inputs[:, second.columns]]
        data = points, second.outcomes, logged, second.sample
        self.fitted["context link"] = self._tuned(start, free, *data, self.settings.outcome_ridge)
        return Link(
            self.fitted["context link"], second.outcomes, logged, None, self.settings.calibrate
        )

    @property
    def full_link(self) -> Link:
        """The link that uses all that the second data set has."""
        return self.context_link or self.link

    def outcome_regression(self) -> Regression:
        """The link refitted for the outcome's whole distribution, which varies faster."""
        link = self.full_link
        model, logs = link.regression, parameters_of(link.regression.kernel)
        lengths = np.log(self._link_lengthscales)
        logs[: len(lengths)] = np.minimum(logs[: len(lengths)], lengths)
        responses = embedding_responses(
            link.outcomes, RBF(median_distances(link.outcomes).tolist())
        )
        data = model.points, responses, link.rewards, model.sample
        return self._tuned(
            with_parameters(model.kernel, logs), np.zeros(len(logs), bool), *data, None
        )

    @property
    def valued(self) -> Floats:
        """What a policy's value is the mean of: the reward, or the outcome that it predicts."""
        return self.rewards[:, 0] if self.second is None else self.full_link.at_rewards

    @cached_property
    def known_link_value(self) -> Gaussian:
        """BayesCFME for the reward itself, or for a fitted link that is taken as known."""
        if self.second is None:
            return self.embedding.by_policy(self.rewards)
        return fusion.bayes_rcfme(self.embedding, self.link)

    @cached_property
    def _responses(self) -> Floats:
        return embedding_responses(self.rewards, RBF(self.reward_lengthscales))

    def _first_stage(self, name: str, responses: Floats, free: Bools) -> FirstStage:
        data = self.inputs, responses, self.targets.points, self.sample
        self.fitted[name] = self._tuned(self.start, free, *data, self.settings.ridge)
        self.first_stages.append(
            FirstStage(self.fitted[name], self.targets, self.settings.sampling_error)
        )
        return self.first_stages[-1]

    def _second_stage(self, name: str, nuclear_prior: bool) -> Link:
        assert self.second is not None
        rewards, outcomes = self.second.rewards, self.second.outcomes
        given, columns = self.settings.reward_lengthscale, rewards.shape[1]
        nuclear = NuclearDominant(self._link_lengthscales.tolist(), *self._measure(rewards))
        start = nuclear if nuclear_prior else nuclear.base
        data = rewards, outcomes, self.rewards, self.second.sample
        model = self._tuned(start, np.full(columns, not given), *data, self.settings.outcome_ridge)
        self.fitted[name] = model
        if isinstance(model.kernel, NuclearDominant):
            nuclear = model.kernel
        else:
            nuclear = with_parameters(nuclear, parameters_of(model.kernel))
        return Link(model, outcomes, self.rewards, nuclear, self.settings.calibrate)

    @cached_property
    def _link_lengthscales(self) -> Floats:
        assert self.second is not None
        rewards, given = self.second.rewards, self.settings.reward_lengthscale
        return np.full(rewards.shape[1], given) if given else median_distances(rewards)

    def _measure(self, second_rewards: Floats) -> tuple[Floats, Floats]:
        """Match the moments of an even mixture of both data sets, so the prior covers both."""
        if self.settings.measure is not None:
            mean, sd = self.settings.measure
            return np.full(second_rewards.shape[1], mean), np.array(sd**2)
        samples = self.rewards, second_rewards
        weights = np.concatenate([np.full(len(sample), 1 / len(sample)) for sample in samples])
        pooled = np.vstack(samples)
        spread = np.atleast_2d(np.cov(pooled.T, aweights=weights))
        return np.average(pooled, axis=0, weights=weights), spread + 1e-6 * np.diag(np.diag(spread))

    def _tuned(
        self,
        start: Kernel,
        free: Bools,
        points: Floats,
        responses: Floats,
        targets: Floats,
        sample: Sample,
        ridge: float | None,
    ) -> Regression:
        settings = self.settings
        # A link has few inputs, so a small basis gives its exact answer sooner.
        is_large_link = points is not self.inputs and len(points) > _DENSE_LINK_ROWS
        kernel, guess = best_kernel(
            start, points, responses, free=free, centre=settings.centre, ridge=ridge, sample=sample
        )
        return fit_regression(
            kernel,
            points,
            responses,
            targets,
            ridge=ridge,
            centre=settings.centre,
            solver="low-rank" if is_large_link and settings.solver == "auto" else settings.solver,
            max_rank=settings.max_rank,
            ridge_guess=guess,
            sample=sample,
        )
