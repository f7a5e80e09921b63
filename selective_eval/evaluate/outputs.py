"""What people read of an evaluation: the report's contents, the summary and the tables."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.checks.hiding import risk_ratios_if_hidden
from selective_eval.core.outputs import to_json, write_csv, write_json, write_text
from selective_eval.evaluate.asking import all_answers, as_sound
from selective_eval.evaluate.assess import Assessment
from selective_eval.evaluate.curves import assignment_holds, caveats
from selective_eval.evaluate.fit import Fitted
from selective_eval.evaluate.recommendation import Recommendation
from selective_eval.evaluate.recommending import advice_of
from selective_eval.evaluate.settings import Analysis
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.derived import deciders_rate
from selective_eval.log.description import (
    cases_hash,
    deciders_failure_bounds,
    describe_log,
    failures_by_age,
    incumbent_rates,
)
from selective_eval.methods.registry import MODELS, SWEPT
from selective_eval.outcomes.extrapolation import RaisedCutoff
from selective_eval.outcomes.stages import Stages
from selective_eval.parallel.context import one_blas_thread
from selective_eval.questions.accuracy import predictive_check
from selective_eval.questions.export import imputed_cases, weighted_cases
from selective_eval.questions.question import Answers
from selective_eval.report.advice import advice_text
from selective_eval.report.findings import Findings, for_new_cases
from selective_eval.report.words import Words
from selective_eval.strategies.advice import Advice

SAVED = "evaluation.nc"
# The files with a row for each case, by the setting that asks for each.
EXPORTS = {"imputations": "imputed.csv", "training_set": "training.csv"}
READABLE = ("curve.csv", "summary.json", "answers.csv", "strategy.csv", "report.html")


def output_names(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """The files that an evaluation writes."""
    return SAVED, *READABLE, *(name for key, name in EXPORTS.items() if settings.get(key))


@one_blas_thread()
def write_readable(found: Assessment, folder: Path) -> None:
    """Write every output but the saved result."""
    study = found.fitted.study
    write_csv(folder / "curve.csv", found.estimates_at("grid", "own"))
    write_json(folder / "summary.json", summary_of(found))
    write_csv(folder / "answers.csv", all_answers(found).table)
    write_csv(folder / "strategy.csv", recommendation_of(found).rules)
    write_text(folder / "report.html", report_page(found))
    for key, name in EXPORTS.items():
        if getattr(study.analysis, key):
            write_csv(folder / name, with_a_key(_export(found, key), study.log.roles.id))


def with_a_key(cases: pd.DataFrame, key: str | None) -> pd.DataFrame:
    """A file has no index, so there the index stands in for a missing id."""
    return cases if key else cases.reset_index(allow_duplicates=True)


def report_page(found: Assessment) -> str:
    """Work out all that the report shows, and render it."""
    # matplotlib is slow to import, and a result that is only loaded has no need of it.
    from selective_eval.report.evaluation import evaluation_page

    findings = findings_of(found, answers=all_answers(found), advised=True)
    if findings.model in MODELS:
        findings = replace(findings, predictive=predictive_table(found, findings.model))
    return evaluation_page(findings)


def recommendation_of(found: Assessment) -> Recommendation:
    """The advice, with its words."""
    study, advice = found.fitted.study, advice_of(found)
    words = Words.of(study.log.roles, study.analysis.level, study.words)
    return Recommendation(advice, study, advice_text(advice, study.log, words))


def findings_of(
    found: Assessment, *, answers: Answers | None = None, advised: bool = False
) -> Findings:
    """Hand over what pages and charts show. Answers and advice take time, so must be asked for."""
    fitted, study, plan = found.fitted, found.fitted.study, found.fitted.plan
    return Findings(
        log=study.log,
        stages=fitted.stages,
        recomputed=fitted.recomputed,
        run_date=fitted.run_date,
        kinds={policy.name: policy.kind for policy in study.policies},
        late=[policy.name for policy in study.policies if policy.late],
        settings=asdict(study.analysis),
        default_settings=asdict(Analysis()),
        caveats={method: caveats(fitted, method) for method in plan.methods},
        skipped=plan.skipped,
        headline=plan.headline,
        model=plan.model,
        identified=plan.identified,
        fits=fitted.fits,
        models=fitted.models,
        priors=fitted.priors,
        runs=fitted.runs,
        converged=fitted.converged,
        sweep=fitted.sweep,
        versions=fitted.versions,
        checks=found.checks,
        verdicts=found.verdicts,
        against_deciders=found.against_deciders,
        curve=for_new_cases(found.estimates_at("grid", "own").dropna(subset="unlabelled_share")),
        at_deciders_rate=for_new_cases(found.estimates_at("incumbent")),
        sensitivity=for_new_cases(found.sensitivity),
        hiding=risk_ratios_if_hidden(fitted.stages),
        raised_cutoff=_raised_cutoff(fitted.stages),
        vocabulary=study.words,
        deciders_rate=deciders_rate(study.log),
        deciders_failures=_deciders_failures(found),
        estimated_rho=_estimated_rho(fitted),
        instruments=fitted.instruments,
        assumes_risk_ratio=fitted.assumes_risk_ratio,
        assignment_holds=assignment_holds(fitted),
        group_fits=list(fitted.group_fits),
        by_age=_by_age(study.log),
        answers=answers,
        advice=advice_of(found) if advised else None,
    )


def predictive_table(found: Assessment, method: str | None) -> pd.DataFrame:
    """A sampled model's predictive check, along the first policy."""
    study = found.fitted.study
    return predictive_check(
        found.fitted.imputer(method).require_sampled(), study.policies[0], study.analysis.level
    )


def summary_of(found: Assessment) -> dict[str, Any]:
    """Gather the findings, what was read, and what it takes to repeat the run."""
    fitted, plan, log = found.fitted, found.fitted.plan, found.fitted.study.log
    summary = {
        "converged": fitted.converged,
        "headline": plan.headline,
        "identified": plan.identified,
        "approximate": any(fit.approximation for fit in fitted.models),
        "incumbent": incumbent_rates(log, fitted.stages.known),
        "recommendation": _advice_summary(advice_of(found)),
        "verdicts": [asdict(verdict) for verdict in found.verdicts.values()],
        "verdicts_against_deciders": [asdict(one) for one in found.against_deciders.values()],
        "checks": [asdict(check) for check in found.checks],
        "sensitivity": found.sensitivity.to_dict("records"),
        "evidence": {
            "risk_ratio_if_hidden": risk_ratios_if_hidden(fitted.stages),
            "raised_cutoff": (raised := _raised_cutoff(fitted.stages)) and asdict(raised),
        },
        "methods": plan.methods,
        "skipped": dict(plan.skipped),
        "diagnostics": {run: asdict(diagnostics) for run, diagnostics in fitted.runs.items()},
        **describe_log(log, fitted.stages.known),
        "notices": log.ledger.notices,
        "data": {**log.ledger.source, "cases_sha256": cases_hash(log)},
        "roles": asdict(log.roles),
        "settings": asdict(fitted.study.analysis),
        "priors": {name: priors.to_dict() for name, priors in fitted.priors.items()},
        "versions": dict(fitted.versions),
        "run_date": fitted.run_date or None,
    }
    if fitted.recomputed:
        summary["recomputed"] = fitted.recomputed
    if (by_age := _by_age(log)) is not None:
        summary["failures_by_age"] = by_age.to_dict("records")
    return json.loads(to_json(summary))


def _advice_summary(advice: Advice) -> dict[str, Any]:
    strategies = advice.strategies.to_dict("records")
    return {"keeps_today": advice.keeps_today, **advice.about, "strategies": strategies}


def _export(found: Assessment, key: str) -> pd.DataFrame:
    fit, analysis = found.fitted.imputer(None), found.fitted.study.analysis
    if key == "imputations":
        return as_sound(found, fit, imputed_cases(fit, analysis.imputations, analysis.level))
    return weighted_cases(fit)


def _by_age(log: DecisionLog) -> pd.DataFrame | None:
    return failures_by_age(log) if log.roles.horizon else None


def _raised_cutoff(stages: Stages) -> RaisedCutoff | None:
    raised = stages.extrapolation.raised_cutoff if stages.extrapolation else None
    return raised if raised and raised.cases else None


def _deciders_failures(found: Assessment) -> tuple[float, float, float]:
    least, most = deciders_failure_bounds(found.fitted.study.log, found.fitted.study.known)
    verdict = next(iter(found.against_deciders.values()))
    if least == most:
        return least, least, most
    if verdict.failure_rate and verdict.difference:
        return verdict.failure_rate[0] - verdict.difference[0], least, most
    return float("nan"), least, most


def _estimated_rho(fitted: Fitted) -> list[float] | None:
    fit, level = fitted.fits.get(SWEPT.name), fitted.study.analysis.level
    if fit is None or fit.assumed_rho:
        return None
    return fit.posterior["rho"].quantile([0.5, (1 - level) / 2, (1 + level) / 2]).values.tolist()
