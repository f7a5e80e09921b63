"""One encoded evaluation, and the weights and corrections that are built on it when needed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from selective_eval.core import LOGGED, Check, Floats
from selective_eval.kernel.debiased import DebiasedStage, debias
from selective_eval.kernel.estimators import KernelProblem
from selective_eval.kernel.reweighting import (
    Reweighting,
    by_balancing,
    by_propensity,
    needs_learning,
)
from selective_eval.kernel.weighting import importance_ratios
from selective_eval.ope.action_models import estimate_propensities, target_masses
from selective_eval.ope.columns import Input
from selective_eval.ope.features import Features
from selective_eval.ope.folds import MOST_FOR_TREES
from selective_eval.ope.propensities import check_propensities
from selective_eval.ope.reward_models import predict_rewards
from selective_eval.ope.settings import BanditRoles


@dataclass(frozen=True)
class BanditStudy:
    """An encoded evaluation. The logging policy follows the named ones in ``problem.targets``."""

    roles: BanditRoles
    inputs: tuple[Input, ...]
    policies: tuple[str, ...]
    problem: KernelProblem
    ratios: Floats | None
    propensities: Floats
    origin: Floats
    reward_model: Any = None
    propensity_model: Any = None

    @property
    def actions(self) -> Input | None:
        """The action column, if it is discrete."""
        return self.inputs[-1] if self.roles.action and self.inputs[-1].levels else None

    def contrast(self, policy: str, baseline: str) -> Floats:
        """Return 1 at the policy's place among the targets, and -1 at the baseline's."""
        names = np.array([*self.policies, LOGGED])
        return 1.0 * (names == policy) - (names == baseline)

    @cached_property
    def propensity_check(self) -> Check | None:
        """The test of the stated propensities, if there are any."""
        if self.ratios is None:
            return None
        name = str(self.roles.propensity)
        return check_propensities(name, self.propensities, self.inputs, self.problem.inputs)

    @property
    def estimates_propensities(self) -> bool:
        """Whether actions are discrete, and no stated propensities can be believed."""
        check = self.propensity_check
        return self.actions is not None and (check is None or check.status == "fail")

    @cached_property
    def features(self) -> Features:
        """How scikit-learn models see the points."""
        return Features(self.inputs, self.problem.inputs, self.origin)

    @cached_property
    def propensities_in_use(self) -> Floats:
        """Those by which the debiased stage weights discrete actions."""
        if self.estimates_propensities:
            return estimate_propensities(self.features, self.propensity_model)
        return self.propensities

    @cached_property
    def debiased(self) -> DebiasedStage:
        """The first stage, corrected by weighted residuals."""
        problem, rewards, second = self.problem, self.problem.rewards[:, 0], None
        if self.actions is not None or self.reward_model is not None:
            second = predict_rewards(self.features, rewards, problem.targets, self.reward_model)
        if self.actions is None:
            return debias(problem.embedding, by_balancing(problem.embedding), rewards, second)
        return debias(problem.honest_embedding, self._by_propensity(), rewards, second)

    def _by_propensity(self) -> Reweighting:
        """Learn the importance ratios of any policy whose rows do not give them."""
        problem, propensities = self.problem, self.propensities_in_use
        ratios = importance_ratios(problem.inputs, propensities, problem.targets)
        learnt = needs_learning(ratios, problem.targets)
        for policy in np.flatnonzero(learnt):
            cases = problem.targets.drawn(int(policy), MOST_FOR_TREES)
            ratios[:, policy] = target_masses(self.features, cases) / propensities
        stage, estimated = problem.honest_embedding, self.estimates_propensities
        return by_propensity(stage, ratios, propensities, estimated, learnt)
