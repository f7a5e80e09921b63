"""The paper's model on plain arrays, with its zero means and fixed amplitudes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from selective_eval.core import Floats, InputError, unknown_name
from selective_eval.core.kinds import POSITIVE
from selective_eval.kernel import fusion
from selective_eval.kernel.estimators import embedding_responses, median_distances
from selective_eval.kernel.first_stage import FirstStage
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.kernels import RBF, Kernel, as_points, parameters_of
from selective_eval.kernel.likelihood import best_kernel
from selective_eval.kernel.literal import Literal, require_small
from selective_eval.kernel.nuclear import NuclearDominant
from selective_eval.kernel.regression import fit_regression
from selective_eval.kernel.settings import KernelSettings
from selective_eval.kernel.targets import Cases, Targets


@dataclass(frozen=True, eq=False)
class MeanEmbedding:
    """The Bayesian conditional mean embedding of rewards given inputs.

    Inputs are covariates (the untreated, with the treated as targets), or contexts and actions
    (the logging policy, with the target policy's rows as targets). For calibrated intervals on a
    policy's value, use `selective_eval.ope`, which also fits means and amplitudes.

    Parameters
    ----------
    inputs, rewards
        A row for each logged case. Rewards may be vectors.
    kernel, reward_kernel
        On inputs and on rewards.
    ridge
        The paper's ``λ`` in ``K + λI``.
    literal
        Use the propositions as derived, which read the embedding at the logged rewards only.
        The default inverse-free form is stable, and its mean is the frequentist CME or CFME.
    solver
        ``"dense"``, ``"low-rank"``, or ``"auto"`` to choose by size.

    References
    ----------
    Martinez-Taboada and Sejdinovic (2022), Bayesian counterfactual mean embeddings and
    off-policy evaluation, arXiv:2211.01518.

    Examples
    --------
    >>> from selective_eval.kernel import MeanEmbedding
    >>> model = MeanEmbedding.fit(inputs=[0, 1, 2, 3, 4], rewards=[0.1, 0.9, 2.2, 2.8, 4.1])
    >>> model.counterfactual(targets=[3, 4], at=[0, 2, 4]).mean.shape
    (3,)
    """

    inputs: ArrayLike
    rewards: ArrayLike
    kernel: Kernel
    reward_kernel: NuclearDominant
    ridge: float
    literal: bool = False
    solver: str = "auto"

    def __post_init__(self) -> None:
        KernelSettings(ridge=self.ridge, solver=self.solver)
        inputs, _ = _paired(self.inputs, self.rewards, "inputs", "rewards")
        if self.literal:
            require_small(len(inputs))

    @classmethod
    def fit(
        cls,
        inputs: ArrayLike,
        rewards: ArrayLike,
        kernel: Kernel | None = None,
        reward_kernel: NuclearDominant | None = None,
    ) -> "MeanEmbedding":
        """Tune ``kernel`` (by default an RBF), its amplitude and the ridge by likelihood."""
        points, values = _paired(inputs, rewards, "inputs", "rewards")
        start = kernel or RBF(median_distances(points).tolist())
        if reward_kernel is None:
            lengths = median_distances(values)
            spread = np.where(values.var(axis=0) > 0, values.var(axis=0), 1.0)
            reward_kernel = NuclearDominant(lengths.tolist(), values.mean(axis=0), spread)
        responses = embedding_responses(values, reward_kernel.base)[:, : -values.shape[1]]
        responses /= np.sqrt(np.mean(np.sum(responses**2, axis=1)))
        free = np.ones(len(parameters_of(start)), bool)
        tuned, _ = best_kernel(start, points, responses, free=free, centre=False)
        model = fit_regression(tuned, points, responses, points[:1], centre=False)
        residuals = responses - model.predict(responses, points)
        noise = float(np.vdot(responses, residuals)) / len(points)
        return cls(points, values, noise / model.ridge * tuned, reward_kernel, noise)

    def conditional(self, inputs: ArrayLike, at: ArrayLike) -> Gaussian:
        """Return BayesCME (Proposition 1), ordered by input row and then by reward point ``at``."""
        rows = as_points(inputs, "inputs")
        return self._embedding([Cases.of(row[None]) for row in rows], as_points(at))

    def counterfactual(
        self, targets: ArrayLike, at: ArrayLike, weights: ArrayLike | None = None
    ) -> Gaussian:
        """Return BayesCFME (Proposition 2) at the reward points ``at``, for weighted targets."""
        return self._embedding([_policy(targets, weights)], as_points(at))

    def value(
        self,
        targets: ArrayLike,
        rewards: ArrayLike,
        outcomes: ArrayLike,
        *,
        outcome_ridge: float,
        method: str = "bayes-cfmp",
        weights: ArrayLike | None = None,
    ) -> Gaussian:
        """Return the targets' mean outcome, given a second data set of rewards and outcomes.

        ``method`` is ``"cfmp"``, ``"bayes-rcfme"`` or ``"bayes-cfmp"`` (Propositions 3 to 5), and
        ``outcome_ridge`` is the paper's ``λ_f``.
        """
        if method not in _PROPOSITIONS:
            raise unknown_name("method", method, _PROPOSITIONS)
        POSITIVE.check("outcome_ridge", outcome_ridge)
        second, observed = _paired(rewards, outcomes, "rewards", "outcomes")
        if observed.shape[1] != 1:
            raise InputError(f"The outcomes must be one column, not {observed.shape[1]}.")
        stage = self._first_stage([_policy(targets, weights)])
        proposition, literal, nuclear_prior = _PROPOSITIONS[method]
        if self.literal and literal:
            return literal(self._literal(stage), second, observed, outcome_ridge)
        logged, nuclear = as_points(self.rewards), self.reward_kernel
        prior = nuclear if nuclear_prior else nuclear.base
        model = fit_regression(
            prior, second, observed, logged, ridge=outcome_ridge, centre=False, solver=self.solver
        )
        link = fusion.Link(model, observed, logged, nuclear, calibrate=False)
        return proposition(stage, link)

    def _first_stage(self, policies: list[Cases]) -> FirstStage:
        inputs = as_points(self.inputs)
        targets = Targets.of(policies, 0)
        if targets.points.shape[1] != inputs.shape[1]:
            raise InputError(
                f"The targets have {targets.points.shape[1]} columns and the inputs "
                f"{inputs.shape[1]}. Give the same columns, with one row per point."
            )
        data = inputs, as_points(self.rewards), targets.points
        model = fit_regression(
            self.kernel, *data, ridge=self.ridge, centre=False, solver=self.solver
        )
        return FirstStage(model, targets, sampling_error=False)

    def _literal(self, stage: FirstStage) -> Literal:
        points, shares = stage.targets.points, stage.targets.shares
        prior = shares.T @ self.kernel.apply(points, points, shares)
        weights, explained = stage.average.weights, prior - stage.average.covariance
        return Literal(as_points(self.rewards), self.reward_kernel, weights, prior, explained)

    def _embedding(self, policies: list[Cases], at: Floats) -> Gaussian:
        stage = self._first_stage(policies)
        if self.literal:
            return self._literal(stage).embedding(at)
        covariance = np.kron(stage.average.covariance, self.reward_kernel(at))
        mean = self.reward_kernel.base.apply(at, as_points(self.rewards), stage.average.weights)
        return Gaussian(mean.T.ravel(), {"log": np.asarray(covariance, float)})


# The formula, its literal form if that differs, and whether the link's prior is nuclear dominant.
_PROPOSITIONS = {
    "cfmp": (fusion.cfmp, None, False),
    "bayes-rcfme": (fusion.bayes_rcfme, Literal.bayes_rcfme, False),
    "bayes-cfmp": (fusion.bayes_cfmp, Literal.bayes_cfmp, True),
}


def _paired(left: ArrayLike, right: ArrayLike, *names: str) -> tuple[Floats, Floats]:
    first, second = as_points(left, names[0]), as_points(right, names[1])
    if len(first) != len(second) or not len(first):
        raise InputError(
            f"There are {len(first)} rows of {names[0]} and {len(second)} of {names[1]}. "
            "Give one of each for every case."
        )
    return first, second


def _policy(targets: ArrayLike, weights: ArrayLike | None) -> Cases:
    given = np.ones(len(as_points(targets, "targets"))) if weights is None else weights
    rows, masses = _paired(targets, given, "targets", "weights")
    if masses.min() < 0 or not masses.any():
        raise InputError("The targets' weights must be zero or more, and not all zero.")
    return Cases.of(rows, masses[:, 0])
