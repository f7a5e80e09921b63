"""An evaluation as JSON-ready data."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

import pandas as pd

from selective_eval.core.outputs import to_json
from selective_eval.evaluate.result import Evaluation
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.description import describe_log


def summary_of(evaluation: Evaluation) -> dict[str, Any]:
    """Gather the findings, what was read, and what it takes to repeat the run."""
    fitted, log = evaluation._fitted, evaluation.log
    summary = {
        "converged": evaluation.converged,
        "headline": fitted.headline,
        "identified": fitted.identified,
        "approximate": any(fit.approximate for fit in fitted.models),
        "incumbent": evaluation.incumbent,
        "verdicts": [asdict(verdict) for verdict in evaluation.verdicts.values()],
        "checks": [asdict(check) for check in evaluation.checks],
        "sensitivity": evaluation.sensitivity.to_dict("records"),
        "methods": fitted.methods,
        "skipped": dict(fitted.skipped),
        "diagnostics": {run: asdict(diagnostics) for run, diagnostics in fitted.runs.items()},
        **describe_log(log),
        "notices": log.ledger.notices,
        "data": {**log.ledger.source, "cases_sha256": cases_hash(log)},
        "roles": asdict(log.roles),
        "settings": fitted.analysis.to_dict(),
        "priors": {fit.method: fit.priors.to_dict() for fit in fitted.models},
        "versions": dict(fitted.versions),
    }
    return json.loads(to_json(summary))


def cases_hash(log: DecisionLog) -> str:
    """Hash the cleaned cases, so that two runs can be shown to have read the same data."""
    rows = pd.util.hash_pandas_object(log.cases[sorted(log.cases.columns)], index=False)
    return hashlib.sha256(rows.sort_values().to_numpy().tobytes()).hexdigest()
