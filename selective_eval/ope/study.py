"""One encoded evaluation, and the weights and corrections that are built on it when needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from selective_eval.core import LOGGED, Bools, Check, Floats, Ints
from selective_eval.kernel.debiased import DebiasedStage, debias
from selective_eval.kernel.estimators import KernelProblem
from selective_eval.kernel.posterior import Edges, edges_of
from selective_eval.kernel.reweighting import (
    Reweighting,
    by_balancing,
    by_propensity,
    needs_learning,
)
from selective_eval.kernel.weighting import importance_ratios
from selective_eval.ope.action_models import context_ratios, estimate_propensities, target_chances
from selective_eval.ope.columns import Input
from selective_eval.ope.features import Features
from selective_eval.ope.folds import MOST_FOR_TREES
from selective_eval.ope.gaps import gap_shares
from selective_eval.ope.own_models import OwnModel
from selective_eval.ope.policies import PolicyTable
from selective_eval.ope.propensities import check_propensities
from selective_eval.ope.reward_models import Predictor, fold_predictors, predict_rewards
from selective_eval.ope.roster import Roster
from selective_eval.ope.settings import BanditRoles


@dataclass(frozen=True)
class BanditStudy:
    """An encoded evaluation. ``problem.targets`` follow the roster, and end with the log itself.

    Attributes
    ----------
    file_rows
        Each logged row's place in the user's table.
    ids
        The codes of unused columns whose names suggest a person or a group.
    given
        The user's policies, before their encoding.
    """

    roles: BanditRoles
    features: Features
    roster: Roster
    problem: KernelProblem
    propensities: Floats
    file_rows: Ints
    ids: Mapping[str, Ints]
    given: Sequence[PolicyTable]
    reward_model: OwnModel | None = None
    propensity_model: OwnModel | None = None

    @property
    def inputs(self) -> Sequence[Input]:
        """The contexts, and then any action."""
        return self.features.inputs

    @property
    def policies(self) -> tuple[str, ...]:
        """The user's own policies, which are the first targets."""
        return self.roster.policies

    @property
    def actions(self) -> Input | None:
        """The action column, if it is discrete."""
        return self.inputs[-1] if self.features.is_discrete else None

    @cached_property
    def edges(self) -> Edges:
        """The range of the quantity whose mean is a policy's value."""
        second = self.problem.second
        return edges_of((self.problem.rewards if second is None else second.outcomes)[:, 0])

    def contrast(self, policy: str, baseline: str) -> Floats:
        """Return 1 at the policy's place among the targets, and -1 at the baseline's."""
        places, names = np.arange(len(self.problem.targets.sizes)), self.roster.names
        return 1.0 * (places == names.index(policy)) - (places == names.index(baseline))

    @cached_property
    def places(self) -> Ints:
        """Each logged row's position among the targets' points."""
        return self.problem.targets.places(self.problem.inputs)

    @cached_property
    def as_logged(self) -> Bools:
        """Which targets take the logging policy's actions."""
        marks = [own == LOGGED for own, _ in self.roster.entries.values()]
        return np.array([*marks, True][: len(self.problem.targets.sizes)])

    @cached_property
    def ratios(self) -> Floats | None:
        """The importance ratios, if actions are discrete and their propensities are stated."""
        return self._ratios(self.propensities) if self.roles.propensity and self.actions else None

    @cached_property
    def gaps(self) -> Floats:
        """For each action, each target's share of cases where the log lacks that action."""
        is_new = ~(self.as_logged | self.problem.targets.same_as_last)
        propensities = self.propensities_in_use if self.actions else None
        return gap_shares(self.features, self.problem.targets, self.places, propensities) * is_new

    @cached_property
    def propensity_check(self) -> Check | None:
        """The test of the stated propensities, if there are any."""
        if self.ratios is None:
            return None
        return check_propensities(str(self.roles.propensity), self.propensities, self.features)

    @property
    def estimates_propensities(self) -> bool:
        """Whether actions are discrete, and propensities are missing or failed their check."""
        check = self.propensity_check
        return self.actions is not None and (check is None or check.status == "fail")

    @cached_property
    def propensities_in_use(self) -> Floats:
        """The propensities, stated or estimated, that weight the debiased stage."""
        if self.estimates_propensities:
            return estimate_propensities(self.features, self.propensity_model)
        return self.propensities

    @cached_property
    def reward_predictors(self) -> dict[int, Predictor]:
        """The second reward model, by the fold that it did not see."""
        return fold_predictors(self.features, self.problem.rewards[:, 0], self.reward_model)

    @cached_property
    def debiased(self) -> DebiasedStage:
        """The first stage, corrected by weighted residuals."""
        problem, rewards, second = self.problem, self.problem.rewards[:, 0], None
        if self.actions is not None or self.reward_model is not None:
            second = predict_rewards(self.features, self.reward_predictors, problem.targets)
        if self.actions is None:
            stage, weights = problem.embedding, by_balancing(problem.embedding, self.as_logged)
        else:
            stage, weights = problem.embedding_to_debias, self._by_propensity()
        return debias(stage, weights, rewards, second, self.gaps)

    def _ratios(self, propensities: Floats) -> Floats:
        problem = self.problem
        return importance_ratios(
            problem.inputs, propensities, problem.targets, problem.sample, self.as_logged
        )

    def _by_propensity(self) -> Reweighting:
        """Learn the importance ratios of any policy whose rows do not give them."""
        problem, propensities = self.problem, self.propensities_in_use
        ratios, density_ratios = self._ratios(propensities), dict[int, Floats]()
        learnt = needs_learning(ratios, problem.targets, problem.sample)
        for place in np.flatnonzero(learnt):
            cases = problem.targets.drawn(int(place), MOST_FOR_TREES)
            # The same cases get the same ratios, so that those errors cancel in a difference.
            if (number := self.roster.cases(self.roster.names[place])) not in density_ratios:
                density_ratios[number] = context_ratios(self.features, cases)
            ratios[:, place] = density_ratios[number] * problem.sample.relative
            if not self.as_logged[place]:
                ratios[:, place] *= target_chances(self.features, cases) / propensities
        stage, estimated = problem.embedding_to_debias, self.estimates_propensities
        return by_propensity(stage, ratios, propensities, estimated, learnt, self.as_logged)
