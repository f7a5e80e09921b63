"""The form of a question, and how it is measured on a model's draws."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats
from selective_eval.log.decision_log import DecisionLog
from selective_eval.outcomes.imputer import Imputer, imputed_blocks, summarise
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.parallel.context import require_running
from selective_eval.parallel.workers import one_ahead
from selective_eval.questions.few_failures import Tally, tallies
from selective_eval.questions.population import (
    Population,
    Resampler,
    draws_in_a_block,
    new_cases_with,
)

# The budget of cases × draws.
_CASE_DRAWS = 20_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 100, 1_000
_FEWEST_AT_A_RHO, _MOST_AT_A_RHO = 50, 250
_FEWEST_RESAMPLED, _DRAWS_FOR_A_SPREAD = 400, 200

Measures = Mapping[str, Floats]
AnyImputer = TypeVar("AnyImputer", OutcomeModel, Imputer)


@dataclass(frozen=True, eq=False)
class Question:
    """Some quantities that would be known if every outcome were.

    Attributes
    ----------
    subjects
        One row for each thing measured, with its labels and the facts that need no outcome.
    measure
        From cases with completed outcomes to each quantity, of shape (subjects, draws).
    accepted_only
        The same quantities on the accepted cases alone, for comparison.
    note
        Why no interval can be given. Empty if one can.
    in_money
        Whether it reads the cases' losses, which take time to draw.
    group
        The column of groups that it compares, if any.
    bounds
        For some quantities, a row of two ends for each subject, that need no model.
    infer
        For parameters that even complete outcomes would leave uncertain. It maps the draws of
        ``measure`` to as many draws of the parameters, of which some cover only the first subjects.
    """

    name: str
    subjects: pd.DataFrame
    measure: Callable[[Population], Measures]
    accepted_only: Measures = field(default_factory=dict)
    note: str = ""
    in_money: bool = False
    group: str | None = None
    bounds: Measures = field(default_factory=dict)
    infer: Callable[[Measures], Measures] | None = None

    @property
    def policies(self) -> list[str]:
        """The names of its policy and its baseline, where it has them."""
        return self.subjects.filter(["policy", "baseline"]).head(1).to_numpy().ravel().tolist()


@dataclass(frozen=True, eq=False)
class Measured:
    """A question's quantities under each draw of one model.

    Attributes
    ----------
    draws
        On the log's rows.
    sampled
        On the cases that those rows stand for. The same, unless their weights differ.
    future
        On new cases from the same source. On a large log, only for the first draws.
    tallies
        For the quantities that may rest on few failures or successes.
    """

    question: Question
    fit: Imputer
    draws: Measures
    sampled: Measures
    future: Measures
    rho: Floats | None
    tallies: Mapping[str, Tally]

    def figures(self, quantity: str, level: float) -> dict[str, Floats]:
        """The mean and both intervals. Over assumed correlations, each is the envelope."""
        future, rho = self.future[quantity].T, self.rho
        _, lower, upper = summarise(self.sampled[quantity].T, level, rho)
        _, low, high = summarise(future, level, None if rho is None else rho[: len(future)])
        estimate = self.draws[quantity].mean(axis=1)
        if tally := self.tallies.get(quantity):
            least, most = tally.exact_range(estimate, level)
            low, high = np.fmin(low, least), np.fmax(high, most)
        columns = {
            "estimate": estimate,
            "lower": lower,
            "upper": upper,
            # Monte Carlo error must not make the interval for new cases the narrower one.
            "future_lower": np.minimum(low, lower),
            "future_upper": np.maximum(high, upper),
        }
        # Rounding keeps a figure that is certain from falling outside its own interval.
        return {name: column.round(11) for name, column in columns.items()}

    def overall(self, level: float, truth: Bools | None) -> pd.DataFrame:
        """Tabulate every quantity."""
        question = self.question
        true = (
            {}
            if truth is None or question.infer
            else question.measure(Population.of(self.fit.log, truth))
        )
        beside = {"accepted_only": question.accepted_only, "truth": true}
        tables = []
        for name in self.draws:
            known = {key: found[name][:, 0].round(11) for key, found in beside.items() if found}
            if name in question.bounds:
                known["bound_lower"], known["bound_upper"] = question.bounds[name].T.round(11)
            figures = self.figures(name, level)
            subjects = question.subjects.head(len(self.draws[name]))
            tables.append(subjects.assign(quantity=name, **figures, **known))
        return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)

    def at_each_rho(self) -> dict[float, "Measured"]:
        """Split the draws by the correlation that they assume."""
        assert self.rho is not None

        def kept(measures: Measures, chosen: Bools) -> Measures:
            return {name: draws[:, chosen[: draws.shape[1]]] for name, draws in measures.items()}

        parts = {}
        for value in np.unique(self.rho):
            chosen = self.rho == value
            parts[float(value)] = replace(
                self,
                draws=kept(self.draws, chosen),
                sampled=kept(self.sampled, chosen),
                future=kept(self.future, chosen),
                rho=None,
            )
        return parts

    def by_rho(self, level: float, truth: Bools | None) -> pd.DataFrame:
        """Tabulate every quantity at each assumed correlation."""
        tables = []
        for value, part in self.at_each_rho().items():
            table = part.overall(level, truth)
            table.insert(table.columns.get_loc("estimate"), "rho", value)
            tables.append(table)
        return pd.concat(tables, ignore_index=True)


@dataclass(frozen=True, eq=False)
class Answers:
    """The answers to all the questions that a report asks.

    Attributes
    ----------
    table
        The contents of ``answers.csv``.
    profit_note
        Why the profit has no range, if it has none.
    draws
        How many of the headline's draws were used.
    """

    table: pd.DataFrame
    profit_note: str = ""
    draws: int = 0


def measure_questions(questions: Sequence[Question], fit: Imputer) -> list[Measured]:
    """Stream a fit's outcomes once, and measure every question on them."""
    blocks: tuple[list[list[Measures]], ...] = [], [], []
    for populations in one_ahead(_populations(fit, any(one.in_money for one in questions))):
        require_running()
        for kept, cases in zip(blocks, populations, strict=True):
            if cases is not None:
                kept.append([question.measure(cases) for question in questions])
    own, sampled, future = blocks
    kinds = zip(questions, *map(_joined, (own, sampled or own, future)), strict=True)
    return [_measured(question, fit, draws) for question, *draws in kinds]


def measure_on_new_cases(
    question: Question, log: DecisionLog, outcomes: np.ndarray, seed: int
) -> Measures:
    """Resample a question whose unknown outcomes are set, as a bound sets them."""
    blocks = new_cases_with(log, outcomes, _DRAWS_FOR_A_SPREAD, seed)
    return _joined([[question.measure(cases)] for cases in blocks])[0]


def thinned_for_answers(fit: AnyImputer, least: int = 0) -> AnyImputer:
    """Thin a fit, so that the time to answer grows more slowly than the log."""
    wanted = np.clip(_CASE_DRAWS // len(fit.log), _FEWEST_DRAWS, _MOST_DRAWS)
    if fit.assumed_rho:
        wanted = len(fit.assumed_rho) * np.clip(wanted // 4, _FEWEST_AT_A_RHO, _MOST_AT_A_RHO)
    return fit.thinned(max(1, fit.size // max(int(wanted), least)))


def _measured(question: Question, fit: Imputer, kinds: Sequence[Measures]) -> Measured:
    # `infer` already allows for sampling error, which resampling would count twice.
    own, sampled, future = [question.infer(kinds[0])] * 3 if question.infer else kinds
    few = tallies(question.measure, fit.log, future)
    return Measured(question, fit, own, sampled, future, fit.rho_of_draws, few)


def _populations(fit: Imputer, in_money: bool) -> Iterator[tuple[Population | None, ...]]:
    """By block of draws: the log's rows, any other cases that they stand for, and new cases."""
    log, resampler = fit.log, Resampler(fit.log, fit.seed)
    left = max(_FEWEST_RESAMPLED, 2 * _CASE_DRAWS // len(log))
    for cases in _completed(fit, in_money):
        sampled = resampler.unsampled_rows(cases) if np.ptp(log.weights) else None
        # Resampling drawn outcomes is a little conservative. Resampling probabilities would be too
        # narrow: the posterior and the bootstrap share the known outcomes, but are drawn apart.
        yield cases, sampled, resampler.new_cases(cases) if left > 0 else None
        left -= cases.outcomes.shape[1]


def _completed(fit: Imputer, in_money: bool) -> Iterator[Population]:
    log, rng, first = fit.log, np.random.default_rng([fit.seed, 8]), 0
    for _, block in imputed_blocks(fit):
        for drawn in np.array_split(block, -(-len(block) // draws_in_a_block(log))):
            outcomes = np.repeat(log.failed[:, None].astype(float), len(drawn), axis=1)
            outcomes[~log.labelled] = drawn.T
            lost = fit.losses(outcomes, first, rng) if in_money else None
            first += len(drawn)
            yield replace(Population.of(log, outcomes), lost=lost)


def _joined(blocks: Sequence[Sequence[Measures]]) -> list[Measures]:
    """From each block's measures of every question, to each question's over all blocks."""
    return [
        {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
        for parts in zip(*blocks, strict=True)
    ]
