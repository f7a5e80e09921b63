"""Try every method where the truth is known: on the user's own labelled rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from selective_eval.core.arrays import Floats
from selective_eval.core.messages import InputError, notify
from selective_eval.core.options import as_tuple, from_mapping, require_between, require_count
from selective_eval.evaluate.backtest_result import Backtest
from selective_eval.evaluate.fit import announce_compiling
from selective_eval.evaluate.plan import LARGE_LOG
from selective_eval.evaluate.settings import METHODS, Analysis
from selective_eval.evaluate.study import Study
from selective_eval.log.cases import failure_codes
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.meanings import NEITHER, YES
from selective_eval.log.roles import Roles
from selective_eval.parallel.tasks import TABLE, Task
from selective_eval.parallel.workers import Workers
from selective_eval.policy.crossfit import cross_fitted
from selective_eval.policy.policies import column_names
from selective_eval.simulate.deciders import assign, decide, draw_leniencies
from selective_eval.tables.frames import select_columns

_DECISION, _DECIDER, _TRUTH = "(simulated decision)", "(simulated decider)", "(true outcome)"
# What a simulated log keeps of the user's roles. The rest describe the real deciders.
_KEPT_ROLES = (
    *("outcome", "features", "strata", "groups", "weight", "decision_only", "outcome_only"),
    *("failure", "success", "wanted", "categorical", "splines", "carried", "drop_incomplete"),
)
_FEWEST_ROWS = 200


def backtest(
    table: pd.DataFrame,
    *,
    scores: Sequence[str] = (),
    higher_is_safer: Sequence[str] = (),
    hidden: Sequence[str] = (),
    insight: float | None = None,
    deciders: int | None = None,
    kind: str = "independent",
    leniency: Sequence[float] = (0.1, 0.9),
    repeats: int = 10,
    rates: Sequence[float] = (0.1, 0.3, 0.5, 0.7, 0.9),
    methods: Sequence[str] = (),
    level: float = 0.9,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    sampler: Mapping[str, Any] | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    checkpoints: str | Path | None = None,
    progress: bool = True,
    **roles: Any,
) -> Backtest:
    """Simulate deciders on labelled rows, hide what they refuse, and score every method.

    Parameters
    ----------
    table
        A decision log, of which the labelled rows are used; or, with no ``decision`` among the
        ``roles``, a table whose outcomes are known.
    scores, higher_is_safer
        Columns to evaluate, as for :func:`evaluate`.
    hidden
        Columns that the simulated deciders see beside the features, and the methods do not.
    insight
        The deciders also see a private signal: the outcome times ``insight``, plus standard
        normal noise. By default 1 (an AUC of 0.76), or 0 if ``hidden`` is given.
    deciders, kind, leniency
        As for :func:`simulate_log`. By default there is a decider for each 100 rows, up to 50.
    repeats
        How many logs to simulate.
    rates, methods, level, priors, sampler, seed, scheduler, checkpoints, progress
        As for :func:`evaluate`, but with two chains by default.

    Returns
    -------
    Backtest
    """
    hidden, repeats = as_tuple(hidden), require_count("--repeats", repeats, 1)
    insight = float(not hidden) if insight is None else require_between("--insight", insight, -9, 9)
    roles["carried"] = [*as_tuple(roles.get("carried")), *column_names(scores)]
    rows, kept = _labelled_rows(table, roles, hidden)
    deciders = int(np.clip(len(rows) // 100, 5, 50)) if deciders is None else deciders
    log_odds, failed = _recorded_risk(rows, kept, hidden)
    analysis = Analysis(
        rates=as_tuple(rates),
        # Naming the methods leaves out the sweep, which has no truth to be scored against.
        methods=as_tuple(methods) or (METHODS if len(rows) <= LARGE_LOG else ()),
        level=level,
        seed=seed,
        priors=priors or {},
        sampler={"chains": 2, **(sampler or {})},  # type: ignore[arg-type]
    )
    workers = Workers(analysis.sampler.cores, scheduler, checkpoints, progress)
    kept |= {"decision": _DECISION, "decider": _DECIDER}
    tasks = []
    for repeat in range(repeats):
        rng = np.random.default_rng([seed, repeat])
        # The private signal's log-likelihood ratio, so that deciders weigh it as they should.
        signal = log_odds + insight * (insight * (failed - 0.5) + rng.standard_normal(len(rows)))
        decider = assign(len(rows), deciders, rng)
        accepted = decide(kind, signal, decider, draw_leniencies(leniency, deciders, rng), rng)
        dealt = rows.assign(
            **{_DECISION: accepted, _DECIDER: decider, _TRUTH: rows[kept["outcome"]]}
        )
        study = Study.of(dealt, kept, (scores, None, higher_is_safer), analysis, _TRUTH, False)
        study = study.part(np.ones(len(study.log), dtype=bool), "the outcome is known")
        tasks.append(Task(partial(_curve, study), study.fingerprint, format=TABLE))
    announce_compiling(analysis.methods, progress)
    curves = workers.run(tasks, f"{repeats} backtests on {len(rows):,} labelled rows")
    curves = [curve.assign(repeat=repeat) for repeat, curve in enumerate(curves)]
    design = {"rows": len(rows), "rows_read": len(table), "deciders": deciders, "kind": kind}
    design |= {"leniency": as_tuple(leniency), "hidden": hidden, "insight": insight}
    return Backtest(pd.concat(curves, ignore_index=True), level, design | {"repeats": repeats})


def _curve(study: Study) -> pd.DataFrame:
    evaluation = study.with_a_policy().run(Workers())
    for check in evaluation.checks:
        notify(str(check), check.name == "convergence" and check.status == "fail")
    return evaluation.curve


def _labelled_rows(
    table: pd.DataFrame, roles: dict[str, Any], hidden: tuple[str, ...]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    parsed = from_mapping(Roles, {"decision": _DECISION} | roles, "role")
    kept = {name: value for name, value in asdict(parsed).items() if name in _KEPT_ROLES}
    if "decision" in roles:
        log = DecisionLog(table, **roles)
        rows = log._rows[log.labelled]
    else:
        codes = failure_codes(select_columns(table, (parsed.outcome,))[parsed.outcome], parsed)
        rows = table[codes != NEITHER]
    for name in set(hidden) & set(parsed.modelled):
        raise InputError(f"{name!r} is both hidden and a feature. Remove it from --features.")
    if len(rows) < _FEWEST_ROWS:
        raise InputError(
            f"Only {len(rows):,} rows have an outcome, and a backtest needs {_FEWEST_ROWS}."
        )
    return rows, kept


def _recorded_risk(
    rows: pd.DataFrame, roles: dict[str, Any], hidden: tuple[str, ...]
) -> tuple[Floats, Floats]:
    """Cross-fitted log-odds of failure from all that the deciders see, and the outcomes."""
    # A log needs a refusal, so the rows are followed by refused copies of themselves.
    twice = pd.concat([rows.assign(**{_DECISION: side}) for side in (1, 0)], ignore_index=True)
    seen = roles | {"features": (*roles["features"], *hidden), "carried": (), "weight": None}
    log = DecisionLog(twice, decision=_DECISION, **seen)
    chances = cross_fitted(log, log._design.matrix(), log.failed, log.labelled)[: len(rows)]
    failed = failure_codes(rows[roles["outcome"]], log.roles) == YES
    return logit(np.clip(chances, 1e-9, 1 - 1e-9)), failed.astype(float)
