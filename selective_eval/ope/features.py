"""Encoded points in the forms that scikit-learn models are given."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from selective_eval.core import Floats, Ints
from selective_eval.kernel.sample import Sample
from selective_eval.ope.columns import Input

_MOST_LEVELS = 50


@dataclass(frozen=True, eq=False)
class Features:
    """The columns and the logged points. Adding ``origin`` restores the user's numbers.

    Points may come without their last column, the action.
    """

    inputs: Sequence[Input]
    points: Floats
    origin: Floats
    sample: Sample
    has_action: bool

    @property
    def context_columns(self) -> int:
        """How many columns come before any action."""
        return len(self.inputs) - self.has_action

    @property
    def is_discrete(self) -> bool:
        """Whether there are actions, and they are codes."""
        return self.has_action and self.inputs[-1].levels is not None

    def action_classes(self, actions: Floats) -> Ints:
        """Number the common codes from 1, with 0 for the rest. Amounts get their quintile."""
        if self.is_discrete:
            return self.common_or_other(actions) + 1
        return np.searchsorted(np.quantile(self.points[:, -1], [0.2, 0.4, 0.6, 0.8]), actions)

    def table(self, points: Floats) -> pd.DataFrame:
        """Return numbers under their own names, and a 0/1 ``name=level`` for common categories."""
        return self._expanded(points + self.origin[: points.shape[1]])

    def standardised(self, points: Floats) -> np.ndarray:
        """Return `table` with standardised numbers, rounded so that units cannot affect a fit."""
        means, spreads = (own[: points.shape[1]] for own in self._moments)
        scaled = (points - means) / spreads
        return self._expanded(scaled).to_numpy(float).round(6)

    def common_or_other(self, codes: Floats) -> Ints:
        """Keep the codes of the commonest actions, and make the rest -1."""
        common = self._common_codes[len(self.inputs) - 1]
        return np.where(np.isin(codes, common), codes, -1).astype(int)

    def _expanded(self, points: Floats) -> pd.DataFrame:
        columns = {}
        for position, (own, values) in enumerate(zip(self.inputs, points.T, strict=False)):
            if own.levels is None:
                columns[own.name] = values
                continue
            for code in self._common_codes[position]:
                columns[f"{own.name}={own.levels[code]}"] = 1.0 * (values == code)
        return pd.DataFrame(columns, index=range(len(points)))

    @cached_property
    def _common_codes(self) -> dict[int, Ints]:
        return {
            position: np.argsort(-np.bincount(codes.astype(int)), kind="stable")[:_MOST_LEVELS]
            for position, codes in enumerate(self.points.T)
            if self.inputs[position].levels is not None
        }

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        is_number = np.array([own.levels is None for own in self.inputs])
        varies = is_number & (np.ptp(self.points, axis=0) > 0)
        return is_number * self.points.mean(axis=0), np.where(varies, self.points.std(axis=0), 1.0)
