"""The form of a question, and how it is measured on a model's draws."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from selective_eval.core import Bools, Floats
from selective_eval.methods.imputer import Imputer, imputed_blocks, summarise

_CASE_DRAWS = 20_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 100, 1_000
_FEWEST_AT_A_RHO, _MOST_AT_A_RHO = 50, 250

Measures = Mapping[str, Floats]


@dataclass(frozen=True, eq=False)
class Question:
    """Some quantities that would be known if every outcome were.

    Attributes
    ----------
    subjects
        One row for each thing measured, with its labels and the facts that need no outcome.
    measure
        From 0/1 failures of shape (cases, draws) to each quantity, of shape (subjects, draws).
    accepted_only
        The same quantities on the accepted cases alone, where that is worth comparing.
    note
        Why the answer may be biased, if it may.
    """

    name: str
    subjects: pd.DataFrame
    measure: Callable[[Floats], Measures]
    accepted_only: Measures = field(default_factory=dict)
    note: str = ""


@dataclass(frozen=True, eq=False)
class Measured:
    """A question's quantities under each draw of one model."""

    question: Question
    draws: Measures
    rho: Floats | None

    def overall(self, level: float, truth: Bools | None) -> pd.DataFrame:
        """Tabulate means and intervals. Over assumed correlations, the interval is the envelope."""
        return self._table(self.draws, level, self.rho, truth)

    def by_rho(self, level: float, truth: Bools | None) -> pd.DataFrame:
        """Tabulate the same at each assumed correlation."""
        assert self.rho is not None
        tables = []
        for value in np.unique(self.rho):
            draws = {name: values[:, self.rho == value] for name, values in self.draws.items()}
            table = self._table(draws, level, None, truth)
            table.insert(table.columns.get_loc("estimate"), "rho", value)
            tables.append(table)
        return pd.concat(tables, ignore_index=True)

    def _table(
        self, draws: Measures, level: float, rho: Floats | None, truth: Bools | None
    ) -> pd.DataFrame:
        question = self.question
        true = {} if truth is None else question.measure(truth[:, None].astype(float))
        beside = {"accepted_only": question.accepted_only, "truth": true}
        tables = []
        for name, values in draws.items():
            _, lower, upper = summarise(values.T, level, rho)
            columns = {"estimate": even_mean(values.T, rho), "lower": lower, "upper": upper}
            columns |= {key: known[name][:, 0] for key, known in beside.items() if known}
            # Rounding keeps a figure that is certain from falling outside its own interval.
            columns = {key: column.round(11) for key, column in columns.items()}
            tables.append(question.subjects.assign(quantity=name, **columns))
        return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Answers:
    """The answers to all the questions that a report asks.

    Attributes
    ----------
    table
        The contents of ``answers.csv``.
    profit_bias
        Why the profit may be biased, if it may.
    draws
        How many of the headline's draws were used.
    """

    table: pd.DataFrame
    profit_bias: str = ""
    draws: int = 0


def measure_questions(questions: Sequence[Question], fit: Imputer) -> list[Measured]:
    """Stream a fit's outcomes once, and measure every question on them."""
    fit = thinned_for_answers(fit)
    blocks = [[q.measure(outcomes) for q in questions] for outcomes in _completed_outcomes(fit)]
    return [
        Measured(question, _joined([block[place] for block in blocks]), fit.rho_of_draws)
        for place, question in enumerate(questions)
    ]


def thinned_for_answers(fit: Imputer, least: int = 0) -> Imputer:
    """Thin a fit, so that the time to answer grows more slowly than the log."""
    chains, length = fit.layout
    wanted = np.clip(_CASE_DRAWS // len(fit.log), _FEWEST_DRAWS, _MOST_DRAWS)
    if fit.assumed_rho:
        wanted = len(fit.assumed_rho) * np.clip(wanted // 4, _FEWEST_AT_A_RHO, _MOST_AT_A_RHO)
    return fit.thinned(max(1, chains * length // max(int(wanted), least)))


def even_mean(draws: Floats, rho: Floats | None) -> Floats:
    """Average over the first axis, with equal weight on each assumed correlation."""
    if rho is None:
        return draws.mean(axis=0)
    return np.mean([draws[rho == value].mean(axis=0) for value in np.unique(rho)], axis=0)


def _completed_outcomes(fit: Imputer) -> Iterator[Floats]:
    log = fit.log
    for _, drawn in imputed_blocks(fit):
        outcomes = np.repeat(log.failed[:, None].astype(float), len(drawn), axis=1)
        outcomes[~log.labelled] = drawn.T
        yield outcomes


def _joined(blocks: Sequence[Measures]) -> Measures:
    return {name: np.hstack([block[name] for block in blocks]) for name in blocks[0]}
