"""The outcome model: a hidden signal and the other stages, composed in one place.

    log-odds of failing = the hidden signal's, or for a case outside it the extrapolation's
                          + ageing's + the proxy's + the missing outcomes'

:meth:`OutcomeModel.log_odds` is that sum. The log's own cases, new cases, abduction and the
pointwise likelihood all go through it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice, repeat, tee
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from selective_eval.cfbi.fit import SignalFit
from selective_eval.cfbi.model import draw_count, draw_sizes, stacked
from selective_eval.cfbi.observed import CHANCES
from selective_eval.cfbi.priors import Prior
from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.core import Floats, InputError, once_per_argument, require_count
from selective_eval.log.decision_log import DecisionLog, Status, with_cases
from selective_eval.log.derived import exposures
from selective_eval.log.entry import UNFOLLOWED
from selective_eval.log.strategy import left_to_deciders
from selective_eval.outcomes.kernel_signal import KernelFit
from selective_eval.outcomes.proxy import refused_with_proxy
from selective_eval.outcomes.stage import Addition, Variables, log_odds_of
from selective_eval.outcomes.stages import Stages

Signal = SignalFit | KernelFit
# The draws by which a stated assumption multiplies the refused cases' chances.
STATED_SCALE = "stated_scale"
_NUMBERS_IN_A_BLOCK, _FEWEST_IN_A_BLOCK = 200_000, 8
# Each stage has a random stream of its own, so that adding one changes no other's random numbers.
_STREAMS = {"extrapolation": 3, "ageing": 6, "proxy": 7, "losses": 10, "missing": 11}


@dataclass(frozen=True, eq=False, repr=False)
class OutcomeModel:
    """One way to fill in every unknown outcome.

    Attributes
    ----------
    signal
        None where no decider refused anybody, and no model of that was asked for.
    draws
        The other stages' variables, with one draw for each of the signal's.
    given_runs
        A model that was written elsewhere has no signal. Its draws hold the unknown cases' chances
        themselves, and this has its sampler's diagnostics.
    """

    method: str
    stages: Stages
    signal: Signal | None
    draws: xr.Dataset
    seed: int
    given_runs: Mapping[str, Diagnostics] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        method: str,
        stages: Stages,
        signal: Signal | None,
        seed: int,
        layout: tuple[int, int] = (1, 1),
    ) -> Self:
        """Draw the stages beside a signal's draws, or with no signal in this ``layout``."""
        sizes = (
            draw_sizes(signal.whole_posterior)
            if signal
            else {"chain": layout[0], "draw": layout[1]}
        )
        labels = {
            dim: signal.whole_posterior[dim] if signal else range(n) for dim, n in sizes.items()
        }
        like, drawn = xr.Dataset(coords=labels), Variables()
        rngs = {name: np.random.default_rng([seed, stream]) for name, stream in _STREAMS.items()}
        if stages.extrapolation:
            drawn |= stages.extrapolation.draw(
                like, signal if isinstance(signal, SignalFit) else None, rngs["extrapolation"]
            )
        if stages.ageing:
            drawn |= stages.ageing.draw(like, rngs["ageing"])
        if stages.missing:
            drawn |= stages.missing.draw(like, rngs["missing"])
        if stages.proxy:
            drawn |= _with_proxies(
                cls(method, stages, signal, like.assign(drawn), seed), rngs["proxy"]
            )
        if stages.losses:
            drawn |= stages.losses.draw(like, rngs["losses"])
        return cls(method, stages, signal, like.assign(drawn), seed)

    @property
    def log(self) -> DecisionLog:
        """The log, with any terms that were added to this model."""
        return (self.signal or self.stages).log

    @property
    def sampled(self) -> SignalFit | None:
        """The hidden signal, if it was sampled."""
        return self.signal if isinstance(self.signal, SignalFit) else None

    @property
    def is_given(self) -> bool:
        """Whether it is only the chances that a user's own model gave."""
        return bool(self.given_runs)

    @property
    def posterior(self) -> xr.Dataset:
        """Every stage's draws, by chain, draw and any assumed ``rho``."""
        return self.signal.whole_posterior.assign(self.draws) if self.signal else self.draws

    @property
    def stage_priors(self) -> dict[str, Prior]:
        """The prior of each of :attr:`draws` that has one, by the variable's name."""
        stages = () if self.is_given else self.stages.in_use.items()
        named = {
            f"{name}_{key}": prior for name, one in stages for key, prior in one.priors.items()
        }
        return {name: prior for name, prior in named.items() if name in self.draws}

    @property
    def size(self) -> int:
        """The number of draws, over all chains and assumed correlations."""
        return draw_count(self.draws)

    @property
    def assumed_rho(self) -> tuple[float, ...]:
        """The values at which the correlation was fixed. Intervals are the envelope of theirs."""
        return tuple(self.draws["rho"].values.tolist()) if "rho" in self.draws.dims else ()

    @property
    def rho_of_draws(self) -> Floats | None:
        """The correlation that each draw assumes, in the order in which they are streamed."""
        return stacked(self.draws, "rho")[:, 0] if self.assumed_rho else None

    @property
    def diagnostics(self) -> Mapping[str, Diagnostics]:
        """R-hat, ESS and divergences, for each run of the sampler."""
        return self.sampled.diagnostics if self.sampled else self.given_runs

    @property
    def converged(self) -> bool:
        """Whether every run of the sampler passed its diagnostics."""
        return all(diagnostics.converged for diagnostics in self.diagnostics.values())

    @property
    def approximation(self) -> str:
        """The approximation that was used, such as a subsample. Empty if there was none."""
        return self.sampled.approximation if self.sampled else ""

    def require_sampled(self) -> SignalFit:
        """The hidden signal, for what needs its parameters or a likelihood of the decisions."""
        self._require_equations()
        if self.sampled is None:
            raise InputError(
                f"The {self.method} method is not sampled, and has no likelihood of decisions. "
                "Choose a cfbi model, or for its stages in PyMC, use model(plain=True)."
            )
        return self.sampled

    def thinned(self, thin: int) -> Self:
        """Keep every ``thin``-th draw."""
        kept = slice(None, None, require_count("thin", thin, 1))
        return replace(
            self,
            signal=self.signal and self.signal.isel(draw=kept),
            draws=self.draws.isel(draw=kept),
        )

    def at_rho(self, rho: float) -> Self:
        """Keep a sweep's draws at one of its correlations."""
        kept = np.flatnonzero(np.isclose(self.assumed_rho, rho, rtol=0, atol=1e-6)).tolist()
        if not kept:
            swept = ", ".join(f"{value:g}" for value in self.assumed_rho)
            raise InputError(
                f"rho is {rho:g}, and the sweep has only {swept}. Choose one of those."
            )
        return replace(
            self, signal=self.require_sampled().isel(rho=kept), draws=self.draws.isel(rho=kept)
        )

    def log_odds(
        self, cases: DecisionLog, by_signal: Iterator[Floats] | None = None
    ) -> Iterator[Floats]:
        """Stream blocks of draws of the log-odds of failing, given all but the outcome itself.

        ``by_signal`` replaces the signal's chances, which are of the cases that no rule declines.
        """
        self._require_equations()
        stages, modelled = self.stages, cases.passed & (self.signal is not None)
        additions: list[Addition] = []
        if stages.extrapolation and not modelled.all():
            additions.append(stages.extrapolation.addition(cases, ~modelled, self.draws))
        if stages.ageing:
            additions += stages.ageing.additions(cases, self.draws)
        if stages.proxy:
            additions.append(stages.proxy.addition(cases, stages.maturity(cases), self.draws))
        if stages.missing:
            additions.append(stages.missing.addition(cases, self.draws))
        by_signal = by_signal or self._by_signal(cases)
        step = max(_FEWEST_IN_A_BLOCK, _NUMBERS_IN_A_BLOCK // max(len(cases), 1))
        for start in range(0, self.size, step):
            count = min(step, self.size - start)
            log_odds = np.zeros((count, len(cases)))
            log_odds[:, modelled] = log_odds_of(np.array(list(islice(by_signal, count))))
            for rows, added in additions:
                log_odds[:, rows] += added(slice(start, start + count))
            if STATED_SCALE in self.draws:
                scales = stacked(self.draws, STATED_SCALE)[start : start + count]
                refused = cases.status >= Status.JUDGED
                log_odds[:, refused] = log_odds_of(scales * expit(log_odds[:, refused]))
            yield log_odds

    def failure_chances(self, cases: DecisionLog) -> Iterator[Floats]:
        """The same as probabilities, draw by draw."""
        self._require_equations()
        if self.stages.in_use.keys() <= {"losses"} and STATED_SCALE not in self.draws:
            return self._by_signal(cases)  # Nothing is added, so spare the round trip.
        return chain.from_iterable(map(expit, self.log_odds(cases)))

    def failure_probabilities(self) -> Iterator[Floats]:
        """Stream each draw's probabilities of failure for the cases whose outcome is unknown."""
        if self.is_given:
            return (draw.astype(float) for draw in stacked(self.draws, CHANCES))
        return self.failure_chances(_unlabelled(self.log))

    def forecasts(
        self, cases: pd.DataFrame, decisions: np.ndarray | None = None
    ) -> Iterator[Floats]:
        """Stream new cases' chances of failing if accepted.

        ``decisions`` are today's: 1 for accepted, 0 for refused, and by default NaN for not made.
        """
        roles, count = self.log.roles, len(cases)
        passed = left_to_deciders(cases, roles)
        decisions = np.full(count, np.nan) if decisions is None else decisions
        # Each case appears twice: as if accepted, and as if refused.
        decided = [
            cases.assign(**{roles.decision: 1.0 * x, roles.outcome: np.nan, UNFOLLOWED: 1.0})
            for x in (passed | (decisions == 1), False)
        ]
        by_decision: Iterator[Floats] = repeat(np.zeros((3, 0)))
        modelled = passed & (self.signal is not None)
        if self.signal and passed.any():
            by_decision = self.signal.by_decision(cases[passed])
        # ``log_odds`` reads a block of draws ahead, so the chances of refusal need their own copy.
        for_refusal, for_failure = tee(by_decision)
        by_signal = (
            np.append(if_accepted, if_refused) for _, if_accepted, if_refused in for_failure
        )
        blocks = self.log_odds(with_cases(self.log, pd.concat(decided)), by_signal)
        draws = chain.from_iterable(map(expit, blocks))
        refusal = np.zeros(count)
        for chances, (signal_refusal, _, _) in zip(draws, for_refusal, strict=False):
            refusal[modelled] = signal_refusal
            refused = np.where(np.isnan(decisions), refusal, 1 - decisions)
            yield (1 - refused) * chances[:count] + refused * chances[count:]

    def losses(self, outcomes: Floats, first: int, rng: np.random.Generator) -> Floats:
        """What each case loses, given its outcomes by case and draw from the ``first`` draw on."""
        stage = self.stages.losses
        if stage is None:
            return outcomes * exposures(self.log)[:, None]
        return stage.lost(
            outcomes, stage.coefficients(self.draws, stage.priors)[first:][: len(outcomes.T)], rng
        )

    def _require_equations(self) -> None:
        if self.is_given:
            raise InputError(
                f"The {self.method} model gave only the chances of this log's unknown cases. For "
                "new cases or likelihoods, use your own model in PyMC, or name another method."
            )

    def _by_signal(self, cases: DecisionLog) -> Iterator[Floats]:
        if self.signal is None or not cases.passed.any():
            return repeat(np.zeros(0), self.size)
        return self.signal.failure_chances(with_cases(cases, cases.cases[cases.passed]))


@once_per_argument
def _unlabelled(log: DecisionLog) -> DecisionLog:
    return with_cases(log, log.cases[~log.labelled])


def _with_proxies(model: OutcomeModel, rng: np.random.Generator) -> Variables:
    """Draw the proxy's variables, and move the extrapolation's shift together with them."""
    stages, cases = (
        model.stages,
        with_cases(model.log, model.log.cases[refused_with_proxy(model.log)]),
    )
    assert stages.proxy is not None
    # Lift the floor on the shift, since the proxies could not move a draw that is held at it.
    unfloored = stages.extrapolation and replace(stages.extrapolation, least_shift=-np.inf)
    upstream = replace(model, stages=replace(stages, proxy=None, extrapolation=unfloored))
    loadings = unfloored.shift_loadings(cases) if unfloored else np.zeros((len(cases), 0))
    drawn, departures = stages.proxy.draw(
        cases, upstream.log_odds(cases), loadings, stages.maturity(cases), model.draws, rng
    )
    return drawn | (unfloored.moved(model.draws, departures) if unfloored else {})
