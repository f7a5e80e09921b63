"""``stated``: the user's own assumption about the refused, in the place of the model's.

    a refused case's chance of failing = min(scale × the model's chance, 1)

Each draw's scale gives the refused a multiple of the failures that like accepted cases suggest.
That multiple has the user's priors, cut off at the worst case. Where lenient deciders, a trial or a
proxy say something of it, the model's posterior updates those priors, unless it contradicts them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri

from selective_eval.cfbi.model import unstacked
from selective_eval.core import Floats, InputError
from selective_eval.log.decision_log import Status, with_cases
from selective_eval.outcomes.model import STATED_SCALE, OutcomeModel
from selective_eval.outcomes.stages import Stages

# The draws of the multiple under the user's assumption, and under the model's own.
STATED_MULTIPLE, DEFAULT_MULTIPLE = "stated_multiple", "stated_default_multiple"
_MULTIPLES = np.geomspace(0.01, 1_000, 4_001)
_TAILS = np.array([0.05, 0.95])
_Z, _LEAST_SD, _NEWTON_STEPS = ndtri(0.95), 0.01, 8


@dataclass(frozen=True, eq=False)
class StatedRisk:
    """The 90% ranges that the user gave. One may be empty."""

    stages: Stages
    multiple: tuple[float, ...]
    base_rate: tuple[float, ...]

    @classmethod
    def of(
        cls, stages: Stages, multiple: tuple[float, ...], base_rate: tuple[float, ...]
    ) -> "StatedRisk | None":
        """None if nothing is stated. An error if the log, or one range, rules out the other."""
        if not multiple and not base_rate:
            return None
        stated = cls(stages, multiple, base_rate)
        stated._require_possible()
        return stated

    def applied_to(self, model: OutcomeModel, name: str, identified: bool) -> OutcomeModel:
        """Rescale each draw. The draws keep their order by total failures."""
        log = model.log
        refused = with_cases(log, log.cases[log.status >= Status.JUDGED])
        totals = np.array([refused.weights @ x for x in model.failure_chances(refused)])
        density, usual = self._log_prior(), np.interp(totals, self._failures, _MULTIPLES)
        if self.is_informed(identified) and self.agrees_with(usual):
            density += _normal(np.log(_MULTIPLES), np.log(np.quantile(usual, _TAILS)), _LEAST_SD)
        runs = pd.Series(totals).groupby(model.rho_of_draws if model.assumed_rho else 0 * totals)
        levels = (runs.rank(method="first") - 0.5) / runs.transform("size")
        multiples = _quantiles(density, levels.to_numpy())
        wanted = np.interp(multiples, _MULTIPLES, self._failures)
        pairs = zip(model.failure_chances(refused), wanted, strict=True)
        scales = np.array([_scale_for(chances, refused.weights, x) for chances, x in pairs])
        drawn = {STATED_MULTIPLE: multiples, DEFAULT_MULTIPLE: usual, STATED_SCALE: scales}
        draws = model.draws.assign({n: unstacked(x, model.draws) for n, x in drawn.items()})
        return replace(model, method=name, draws=draws)

    def is_informed(self, identified: bool) -> bool:
        """Whether the log itself says something of the multiple."""
        roles = self.stages.log.roles
        return identified or bool(roles.proxy or roles.trial)

    def agrees_with(self, multiples: Floats) -> bool:
        """Whether the stated range meets that of some draws."""
        (low, high), (least, most) = self.prior_range, np.quantile(multiples, _TAILS)
        return bool(low <= most and least <= high)

    @property
    def prior_range(self) -> Floats:
        """The 90% range of the multiple, by all that is stated."""
        return _quantiles(self._log_prior(), _TAILS)

    @cached_property
    def _refused(self) -> tuple[Floats, Floats]:
        """The weights of those with no outcome, and their chances if they are like the accepted."""
        rows = self.stages.log.status >= Status.JUDGED
        return self.stages.log.weights[rows], self.stages.like_the_booked[rows]

    @cached_property
    def _failures(self) -> Floats:
        """Among the refused, at each multiple. No case's chance goes above 1."""
        weights, chances = self._refused
        order = np.argsort(chances)
        capped = np.searchsorted(chances[order], 1 / _MULTIPLES)
        uncapped, mass = (np.append(0, np.cumsum(x[order])) for x in (weights * chances, weights))
        return _MULTIPLES * uncapped[capped] + mass[-1] - mass[capped]

    @cached_property
    def _base_rates(self) -> Floats:
        """The share of all cases that fail, at each multiple."""
        log, known = self.stages.log, self.stages.known
        others = np.where(known.unknown, self.stages.logistic_chances, known.expected)
        failures = log.weights @ (others * (log.status < Status.JUDGED)) + self._failures
        return (failures / log.weights.sum()).clip(1e-9, 1 - 1e-9)

    @cached_property
    def _error(self) -> float:
        """The relative error of what like accepted cases suggest, which is only an estimate."""
        log, stage, (weights, chances) = self.stages.log, self.stages.extrapolation, self._refused
        of_level = (self.stages.known.expected.sum() + 1) ** -0.5
        if stage is None:
            return float(of_level)
        declined = with_cases(log, log.cases[log.status == Status.DECLINED])
        return float(max(of_level, stage.error_of_total(declined) / (weights @ chances)))

    def _log_prior(self) -> Floats:
        """Log-normal in the multiple, and logit-normal in the base rate."""
        density, log_odds = np.zeros(len(_MULTIPLES)), logit(self._base_rates)
        if self.multiple:
            density += _normal(np.log(_MULTIPLES), np.log(self.multiple), self._error)
        if self.base_rate:
            density += _normal(log_odds, logit(self.base_rate), _LEAST_SD)
        if not self.multiple:
            density += np.log(np.gradient(log_odds).clip(1e-300))
        return density

    def _require_possible(self) -> None:
        log, known, (weights, chances) = self.stages.log, self.stages.known, self._refused
        if not len(weights):
            raise InputError("Every refused case has an outcome, so leave out your assumption.")
        usual = np.average(chances, weights=weights)
        if self.multiple and self.multiple[0] * usual >= 1:
            raise InputError(
                f"--refused-multiple is at least {self.multiple[0]:g}, but {usual:.1%} of like "
                f"accepted cases fail, so {1 / usual:.2f} would make every refused case fail. Give "
                "a range that starts below that."
            )
        least, most = (
            np.average(known.expected + x * known.unknown, weights=log.weights) for x in (0, 1)
        )
        if self.base_rate and (self.base_rate[1] <= least or self.base_rate[0] >= most):
            raise InputError(
                f"--base-rate is {_span(self.base_rate)}, but in this log the share of all cases "
                f"that fail lies between {least:.1%} and {most:.1%}, however the unknown ones "
                "would have gone. Check that it has the same definition of failure, and the same "
                "kind of applicants."
            )
        if self.base_rate and self.multiple:
            implied = np.interp(self.multiple, _MULTIPLES, self._base_rates)
            if implied[0] > self.base_rate[1] or implied[1] < self.base_rate[0]:
                raise InputError(
                    f"--refused-multiple makes the base rate {_span(implied)}, and --base-rate is "
                    f"{_span(self.base_rate)}. Widen one, or leave it out."
                )


def _normal(values: Floats, ends: Floats, further_sd: float) -> Floats:
    """The log-density, but for a constant, of a normal with this 90% range, widened by an sd."""
    return -(((values - ends.mean()) / np.hypot(np.ptp(ends) / (2 * _Z), further_sd)) ** 2) / 2


def _quantiles(log_density: Floats, levels: Floats) -> Floats:
    below = np.cumsum(np.exp(log_density - log_density.max()))
    return np.interp(levels, below / below[-1], _MULTIPLES)


def _scale_for(chances: Floats, weights: Floats, total: float) -> float:
    """Newton's method, which rises to the root of a concave function from below."""
    scale = total / (weights @ chances)
    for _ in range(_NEWTON_STEPS):
        slope = weights @ (chances * (scale * chances < 1))
        scale += (total - weights @ np.minimum(scale * chances, 1)) / slope if slope else 0
    return float(scale)


def _span(rates: tuple[float, ...] | Floats) -> str:
    return f"{rates[0]:.1%} to {rates[1]:.1%}"
