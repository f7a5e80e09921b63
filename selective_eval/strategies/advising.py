"""From a log and its outcome model to advice: search, score on held-out cases, and decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from selective_eval.checks.overlap import Support
from selective_eval.core import Bools, Floats, Ints
from selective_eval.log.clusters import clusters
from selective_eval.log.derived import deciders_rate, fixed_sample, knocked_out
from selective_eval.log.trial import bad_rate_in_trial
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.policy.logistic import FOLDS
from selective_eval.policy.policies import Policy
from selective_eval.questions.population import Population, masses
from selective_eval.questions.question import measure_questions, thinned_for_answers
from selective_eval.strategies import scoring
from selective_eval.strategies.advice import (
    FORCED,
    NO_CANDIDATE,
    NO_GAIN,
    RECOMMENDED,
    UNMET,
    Advice,
)
from selective_eval.strategies.folds import MOST_CASES_SEARCHED
from selective_eval.strategies.objective import Objective, values_by_outcome
from selective_eval.strategies.profile import profile
from selective_eval.strategies.rules import REFER, TODAY, Strategy
from selective_eval.strategies.scoring import CHOSEN, HeldOut
from selective_eval.strategies.search import Search, accepted_by
from selective_eval.strategies.settings import Aims
from selective_eval.strategies.space import are_large_groups, rule_columns, search_of

_FRONTIER_COLUMNS = ["accepted", "added", "among"]
_FIGURES = [
    f"{name}{end}"
    for name in (
        "gain",
        "certain",
        "unknown",
        "swap_in_bad_rate",
        "book_bad_rate",
        "book_loss_rate",
        "value",
    )
    for end in ("", "_lower", "_upper")
]


@dataclass(frozen=True, eq=False)
class Adviser:
    """All that one recommendation rests on.

    Attributes
    ----------
    model
        The headline model, if one was fitted. The objective says whether its outcomes are trusted.
    policies, old
        The scores and rules to search over, and the one of them that is today's.
    left_out, distrust
        As in :class:`Advice`.
    truth
        In a simulation, each case's true outcome. It gives ``true_gain``, and moves no choice.
    """

    objective: Objective
    aims: Aims
    model: OutcomeModel | None
    support: Support
    policies: Sequence[Policy]
    old: Policy | None
    level: float
    left_out: Mapping[str, list[str]]
    distrust: str
    truth: Bools | None = None

    def advice(self) -> Advice:
        """Recommend the search's choice if its held-out gain is clear, or if a limit forces it."""
        reason, search = self._reason, self.search
        strategy = search.choice.strategy if search and reason in ("", FORCED) else TODAY
        rows = {RECOMMENDED: (strategy, CHOSEN if strategy.rules else "today")}
        rows["today"] = TODAY, "today"
        if search and reason == NO_GAIN:
            rows["best change"] = search.choice.strategy, CHOSEN
        for name, own in search.finalists.items() if search else ():
            rows[name] = own.strategy, name
        table = pd.DataFrame([self._row(name, *own) for name, own in rows.items()]).round(10)
        by_gain = table[table["swap_ins"] > 0].sort_values("gain", ascending=False, kind="stable")
        to_test = RECOMMENDED if table["swap_ins"][0] else next(iter(by_gain["strategy"]), "today")
        return Advice(
            self.objective.name,
            strategy,
            rows[to_test][0],
            table,
            profile(self.objective.log, self._accepts(strategy)),
            search.frontier() if search else pd.DataFrame(columns=_FRONTIER_COLUMNS),
            reason,
            self.left_out,
            self.distrust,
            search.nearest_limits() if search else {},
        )

    @cached_property
    def _reason(self) -> str:
        search = self.search
        if search is None or not search.finalists:
            return UNMET if search and search.nearest_limits() else NO_CANDIDATE
        own = self._figures[CHOSEN]
        gains = own["gain_lower"] > 0 and search.choice.gain > 0
        if self.objective.name == "volume":
            gains = gains and own["book_bad_rate"] <= self._bad_rate_limit
        if gains:
            return ""
        return FORCED if search.broken_today else NO_GAIN

    @property
    def _bad_rate_limit(self) -> float:
        return self.objective.bad_rate_limit(self._figures["today"]["book_bad_rate"])

    @cached_property
    def _table(self) -> pd.DataFrame:
        return rule_columns(self.objective.log, self.policies, self.aims)

    @cached_property
    def rows(self) -> Ints:
        """The cases that are searched."""
        return fixed_sample(self.objective.log, MOST_CASES_SEARCHED)

    @cached_property
    def search(self) -> Search | None:
        """The search on all the folds, if there is a model and a policy."""
        if not (self.policies and self.model):
            return None
        given = self.objective, self.aims, self.model, self.support, self.policies, self.old
        return search_of(*given, self._table, self.rows)

    @cached_property
    def _held_out(self) -> dict[str, HeldOut]:
        if self.search is None or not self.search.finalists:
            return {}
        fold = clusters(self.objective.log) % FOLDS
        return scoring.held_out(self.search, self._table, fold, self.rows)

    @cached_property
    def _figures(self) -> dict[str, dict[str, float]]:
        """By subject, each quantity of `scoring.gains`, with its range among new cases."""
        if self.model is None:
            return {"today": {"gain": 0.0}}
        question = scoring.gains(self.objective, self._held_out)
        (measured,) = measure_questions([question], thinned_for_answers(self.model))
        columns = {}
        for name in measured.draws:
            own = measured.figures(name, self.level)
            columns[name] = own["estimate"]
            columns |= {f"{name}_{end}": own[f"future_{end}"] for end in ("lower", "upper")}
        return pd.DataFrame(columns, question.subjects["subject"]).to_dict("index")

    def _accepts(self, strategy: Strategy) -> Bools:
        log = self.objective.log
        return accepted_by(strategy, self._table, log.accepted, knocked_out(log))

    def _row(self, name: str, strategy: Strategy, subject: str) -> dict[str, object]:
        log, accepted, own = self.objective.log, self._accepts(strategy), self._figures[subject]
        swap_ins, swap_outs = accepted & ~log.accepted, log.accepted & ~accepted
        referred = strategy.takes(REFER, self._table) if strategy.rules else np.ones(len(log), bool)
        row: dict[str, object] = {
            "strategy": name,
            "family": strategy.family,
            "rules": " ".join(strategy.lines()),
            "accepted": masses(log) @ accepted if strategy.rules else deciders_rate(log),
            "referred": masses(log) @ (referred & ~knocked_out(log)),
            "swap_ins": log.weights @ swap_ins,
            "swap_outs": log.weights @ swap_outs,
            "gap": _acceptance_gap(self.objective, accepted),
        }
        if (values := self._true_values) is not None:
            row["true_gain"] = values[swap_ins].sum() - values[swap_outs].sum()
        figures = {key: own.get(key, np.nan) for key in _FIGURES} | {"break_even": np.nan}
        if swap_ins.any():
            held = self._held_out[subject].accepted
            figures["break_even"] = scoring.break_even(
                self.objective, held, self._failure_costs, own, self._bad_rate_limit
            )
        else:
            figures |= {key: np.nan for key in _FIGURES if key.startswith("swap_in")}
        in_trial = bad_rate_in_trial(log, swap_ins, float(ndtri((1 + self.level) / 2)))
        names = "trial_bad_rate", "trial_bad_rate_lower", "trial_bad_rate_upper"
        return {**row, **figures, **dict(zip(names, in_trial, strict=True))}

    @cached_property
    def _true_values(self) -> Floats | None:
        if self.truth is None:
            return None
        return self.objective.values(Population.of(self.objective.log, self.truth))[:, 0]

    @cached_property
    def _failure_costs(self) -> Floats:
        if_good, if_bad = values_by_outcome(self.objective, self.model)
        return if_good - if_bad


def _acceptance_gap(objective: Objective, accepted: Bools) -> float:
    """The gap of :meth:`Effects.gap`, on the whole log and not only the cases searched."""
    log = objective.log
    sums = pd.DataFrame({"accepted": log.weights * accepted, "all": log.weights, "rows": 1})
    gaps = []
    for name in log.roles.groups:
        own = sums.groupby(log.cases[name].cat.codes.to_numpy()).sum()
        own = own[are_large_groups(own["rows"])]
        gaps.append(np.ptp(own["accepted"] / own["all"]))
    return max(gaps, default=np.nan)
