"""Monitor a later file against a saved evaluation."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import Check, failed_names
from selective_eval.core.outputs import prepare_folder, write_json, write_text
from selective_eval.evaluate.assess import Assessment
from selective_eval.evaluate.recommendation import actions_of, rule_inputs
from selective_eval.evaluate.recommending import advice_of
from selective_eval.evaluate.stakes import stakes_of_new_cases
from selective_eval.evaluate.study import Study
from selective_eval.log.later import later_cases
from selective_eval.parallel.context import one_blas_thread
from selective_eval.report.advice import title
from selective_eval.report.terminal import monitor_text
from selective_eval.strategies.bands import Bands
from selective_eval.strategies.monitoring import Monitor
from selective_eval.strategies.rules import ACCEPT, Rule
from selective_eval.strategies.space import old_policy, score_column

OUTPUTS = "monitor.html", "monitor.json"
_DRAWS, _BANDS = 200, 5


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring:
    """How later cases compare with what a fit forecast. Made by :meth:`Evaluation.monitor`.

    Attributes
    ----------
    checks
        ``gain``, ``volume``, ``overrides``, ``case-mix``, ``failures``, ``swap-ins``,
        ``score-bands`` and ``vintages``.
    table
        For all the accepted, the swap-ins, each score band and each vintage: the failures
        ``observed`` so far, and those ``expected`` by their ages, with ``lower`` and ``upper``.
    about
        The ``cases``, the date ``as_of``, and whether the recommendation is ``adopted``.
    """

    checks: list[Check]
    table: pd.DataFrame
    about: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        """Give the contents of ``monitor.json``."""
        checks = {"failed": failed_names(self.checks), "checks": list(map(asdict, self.checks))}
        on_course = {"pass": True, "fail": False}.get(self.checks[0].status)
        return self.about | {
            "on_course": on_course,
            **checks,
            "sets": self.table.to_dict("records"),
        }

    def write(self, folder: str | Path) -> Path:
        """Write ``monitor.html`` and ``monitor.json``, beside whatever else the folder holds."""
        from selective_eval.report.monitor import monitor_page

        page = monitor_page(self.checks, self.table, self.about)
        folder = prepare_folder(folder, OUTPUTS)
        write_text(folder / OUTPUTS[0], page)
        write_json(folder / OUTPUTS[1], self.summary())
        return folder

    def __repr__(self) -> str:
        return monitor_text(self.checks, self.about)


@one_blas_thread()
def monitored(found: Assessment, table: Any, as_of: str | None) -> Monitoring:
    """Run the checks."""
    study, fit, advice = found.fitted.study, found.fitted.imputer(None), advice_of(found)
    later = later_cases(fit.log, table, as_of)
    table = later.new.table
    failure_costs = (
        np.add(*stakes_of_new_cases(found, table))
        if advice.objective == "profit"
        else np.ones(len(table))
    )
    monitor = Monitor(
        fit.thinned(max(1, fit.size // _DRAWS)),
        advice,
        later,
        actions_of(study, advice.strategy, table),
        actions_of(study, advice.strategy),
        _score_bands(study, banded_score(found), table),
        failure_costs,
        study.analysis.level,
    )
    about: dict[str, Any] = {
        "cases": len(table),
        "as_of": later.as_of,
        "recommendation": title(advice),
    }
    about |= {"adopted": monitor.is_adopted, "event": study.log.roles.event, "level": monitor.level}
    return Monitoring(monitor.checks(), monitor.table, about)


def banded_score(found: Assessment) -> pd.Series:
    """The log's own values of the score that the recommendation reads, or else of today's."""
    study = found.fitted.study
    policies = [*study.policies, *filter(None, [old_policy(study.log)])]
    scores = {own.name: own for own in (score_column(study.log, one) for one in policies)}
    names = *advice_of(found).strategy.columns, study.log.roles.old_score, *scores
    return scores[next(name for name in names if name in scores)]


def _score_bands(study: Study, score: pd.Series, table: pd.DataFrame) -> pd.Series:
    """Label the later cases by the fifths of the log's accepted."""
    bands = Bands.of(score[study.log.accepted], _BANDS)
    cases = rule_inputs(study, [bands.name], table)[0]
    rules = [Rule(bands.among([k]), ACCEPT) for k in range(len(bands))]
    codes = np.select([rule.holds(cases) for rule in rules], range(len(rules)), -1)
    return pd.Series(pd.Categorical.from_codes(codes, [rule.when for rule in rules]))
