"""Choose among the given policies and a short tree, and score the choice on held-out cases."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from selective_eval.core import LOGGED, Bools, Check, Floats
from selective_eval.core.records import failed_for
from selective_eval.kernel.gaussian import Gaussian
from selective_eval.kernel.pivots import spread_sample
from selective_eval.kernel.posterior import normal_scores
from selective_eval.ope.settings import OpeSettings
from selective_eval.ope.study import BanditStudy
from selective_eval.ope.tree import Subsample, TreeLearner, can_learn_a_tree
from selective_eval.ope.verdicts import judged_pairs
from selective_eval.strategies.advice import LEARNT_TREE, RECOMMENDED
from selective_eval.strategies.folds import CAUTIOUS_Z, MOST_CASES_SEARCHED, choices_by_fold

_DRAWS = 4000
# Each fold helps to choose for the others, so their errors are correlated. Where noise decides the
# choice, that doubles the variance of a cross-fitted gain.
_CROSS_FIT_INFLATION = 2.0


@dataclass(frozen=True, eq=False)
class Chooser:
    """The candidates' gains over the baseline, with a score for each of some logged rows.

    ``estimate`` is the debiased posterior of every target's value.
    """

    study: BanditStudy
    estimate: Gaussian
    checks: Sequence[Check]
    asked: OpeSettings

    def advice(self) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The table of strategies, and what was chosen."""
        baseline, names = self.asked.baseline or LOGGED, self._names
        figures = dict(zip(names, zip(self._means, self._sds, strict=True), strict=True))
        figures[baseline] = 0.0, 0.0
        chosen, chosen_gain = baseline, figures[baseline]
        if self._eligible.any():
            best, (gain, sd) = (
                self._choose(np.ones(len(self._cases.rows), bool)),
                self._cross_fitted_gain(),
            )
            if gain - self._z * sd > 1e-9 * self.study.problem.valued.std():
                chosen, chosen_gain = names[best], (gain, sd)
        table = pd.DataFrame([chosen_gain, *figures.values()], columns=["gain", "sd"])
        table.insert(0, "strategy", [RECOMMENDED, *figures])
        table.insert(1, "policy", [chosen, *figures])
        table = table.assign(
            gain_lower=table["gain"] - self._z * table["sd"],
            gain_upper=table["gain"] + self._z * table["sd"],
            probability_best=table["policy"].map(self._chances_of_being_best(baseline)),
            failed_checks=[", ".join(self._failed(name)) for name in table["policy"]],
        )
        tree = self._learner and asdict(self._learner.without(set()))
        return table.drop(columns="sd"), {"policy": chosen, "baseline": baseline, "tree": tree}

    def _choose(self, train: Bools) -> int:
        """Pick the highest lower bound on the gain. The tree is cross-fitted within ``train``."""
        gains = np.average(self._gains[train], axis=0, weights=self._cases.weights[train])
        if self._learner:
            unseen = set(self._cases.fold.tolist()) - set(self._cases.fold[train].tolist())
            own = self._learner.held_out_gains(unseen) - self._baseline_gains
            gains[-1] = np.average(own[train], weights=self._cases.weights[train])
        lower_bounds = gains - CAUTIOUS_Z * self._sds / np.sqrt(train.mean())
        return int(np.where(self._eligible, lower_bounds, -np.inf).argmax())

    def _cross_fitted_gain(self) -> tuple[float, float]:
        """The mean and sd of the gain when each fold gets what the other folds chose."""
        choices = dict(choices_by_fold(self._choose, self._cases.fold))
        chosen = pd.Series(self._cases.fold).map(choices).to_numpy()
        gains = self._gains[np.arange(len(chosen)), chosen]
        sd = self._sds[chosen].mean()
        if len(set(choices.values())) > 1:
            sd = max(sd, np.sqrt(_CROSS_FIT_INFLATION * self._covariance(gains[:, None]).item()))
        return float(np.average(gains, weights=self._cases.weights)), float(sd)

    def _chances_of_being_best(self, baseline: str) -> dict[str, float]:
        """Among the baseline and the candidates that no check bars. Ties are shared."""
        kept = np.flatnonzero(self._eligible)
        draws = np.zeros((_DRAWS, len(kept) + 1))
        if len(kept):
            errors = normal_scores(self._gain_covariance[np.ix_(kept, kept)], _DRAWS)
            draws[:, 1:] = self._means[kept] + self._sds[kept] * errors
        is_top = draws >= draws.max(axis=1, keepdims=True) - 1e-5 * draws.std(axis=0).max()
        chances = np.mean(is_top / is_top.sum(axis=1, keepdims=True), axis=0)
        return dict(zip([baseline, *(self._names[k] for k in kept)], chances, strict=True))

    def _failed(self, name: str) -> list[str]:
        return failed_for(self.checks, name, self.asked.baseline or LOGGED)

    def _covariance(self, gains: Floats) -> Floats:
        """The covariance of the means of columns of row scores, with each cluster as one unit."""
        shares, clusters = (
            self._cases.weights / self._cases.weights.sum(),
            self.study.problem.sample.clusters,
        )
        errors = pd.DataFrame(shares[:, None] * (gains - shares @ gains))
        totals = errors if clusters is None else errors.groupby(clusters[self._cases.rows]).sum()
        return totals.to_numpy().T @ totals.to_numpy()

    def _row_gains(self, contrasts: Floats) -> Floats:
        """Each row's score for each contrast: its weighted residual, centred on the estimate."""
        stage, values = self.study.debiased, self.study.problem.valued
        ratios = stage.reweighting.weights[self._cases.rows] @ contrasts * len(values)
        gains = ratios * (stage.held_out(values)[self._cases.rows] / self._cases.weights)[:, None]
        gains -= np.average(gains, axis=0, weights=self._cases.weights)
        return self._sign * (gains + self.estimate.mean @ contrasts)

    @cached_property
    def _contrasts(self) -> dict[str, Floats]:
        pairs = judged_pairs(self.study, self.asked).items()
        return {name: self.study.contrast(*pair) for name, pair in pairs if pair}

    @cached_property
    def _contrast_matrix(self) -> Floats:
        return np.reshape(list(self._contrasts.values()), (-1, len(self.estimate.mean))).T

    @cached_property
    def _learner(self) -> TreeLearner | None:
        is_comparable = self.study.roster.alike(LOGGED, self.asked.baseline or LOGGED)
        if can_learn_a_tree(self.study) and is_comparable:
            return TreeLearner(self.study, self._cases, self._sign)
        return None

    @cached_property
    def _baseline_gains(self) -> Floats:
        """Each row's gain of the baseline over the logging policy, to subtract from the tree's."""
        pair = self.study.roster.alike(self.asked.baseline or LOGGED, LOGGED) or (LOGGED, LOGGED)
        return self._row_gains(self.study.contrast(*pair)[:, None])[:, 0]

    @cached_property
    def _gains(self) -> Floats:
        tree = [self._learner.held_out_gains() - self._baseline_gains] if self._learner else []
        return np.column_stack([self._row_gains(self._contrast_matrix), *tree])

    @cached_property
    def _gain_covariance(self) -> Floats:
        """From the posterior for the given policies, and from the row scores for the tree."""
        contrasts, by_rows = self._contrast_matrix, self._covariance(self._gains)
        given, count = contrasts.T @ self.estimate.covariance @ contrasts, contrasts.shape[1]
        joint = by_rows.copy()
        # Policies are valued on the whole log, and the tree perhaps on only a subsample.
        joint[:count] *= len(self._cases.rows) / len(self.study.problem.valued)
        joint[count:, :count] = joint[:count, count:].T
        joint[:count, :count] = given
        joint[count:, count:] *= _CROSS_FIT_INFLATION
        return joint

    @cached_property
    def _names(self) -> list[str]:
        return [*self._contrasts, LEARNT_TREE] if self._learner else list(self._contrasts)

    @cached_property
    def _eligible(self) -> Bools:
        return np.array([not self._failed(name) for name in self._names], bool)

    @cached_property
    def _means(self) -> Floats:
        return np.average(self._gains, axis=0, weights=self._cases.weights)

    @cached_property
    def _sds(self) -> Floats:
        return np.sqrt(np.maximum(np.diag(self._gain_covariance), 0))

    @cached_property
    def _cases(self) -> Subsample:
        rows = spread_sample(len(self.study.problem.valued), MOST_CASES_SEARCHED)
        return Subsample.of(self.study.problem.sample, rows)

    @property
    def _sign(self) -> int:
        return -1 if self.asked.lower_is_better else 1

    @property
    def _z(self) -> float:
        return float(ndtri((1 + self.asked.level) / 2))
