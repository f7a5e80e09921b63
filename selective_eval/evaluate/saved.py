"""Save an evaluation, and open it again. ``docs/output-files.md`` describes the layout."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.core import Check, Verdict
from selective_eval.core.storage import Saved, dataset_to_frame, frame_to_dataset, write_saved
from selective_eval.evaluate import migrations
from selective_eval.evaluate.assess import Assessment
from selective_eval.evaluate.fit import Fitted
from selective_eval.evaluate.recommending import advice_of
from selective_eval.evaluate.saved_fits import Groups, restore_models, store_models
from selective_eval.evaluate.settings import Analysis
from selective_eval.evaluate.study import Study
from selective_eval.fitting.plan import Plan
from selective_eval.log.cases import Ledger
from selective_eval.log.decision_log import DecisionLog, assemble_log
from selective_eval.log.encoding import Encoding
from selective_eval.log.roles import Roles
from selective_eval.outcomes.stages import Stages
from selective_eval.policy.policies import Policy
from selective_eval.strategies.advice import Advice

KIND = "evaluation"


def save_assessment(found: Assessment, path: str | Path) -> Path:
    """Write the log, every stage's priors and draws, and the findings. Outcomes are drawn again."""
    fitted, study, plan = found.fitted, found.fitted.study, found.fitted.plan
    log, others = study.log, list(dict.fromkeys(fitted.own.values()))
    per_case = {
        name: (("policy", "case"), np.array([getattr(one, name) for one in study.policies]))
        for name in ("risk", "values")
    }
    if study.truth is not None:
        per_case["truth"] = ("case", study.truth)  # type: ignore[assignment]
    groups: Groups = {
        "cases": frame_to_dataset(log.cases),
        "case_index": frame_to_dataset(
            log.cases.index.set_names(range(log.cases.index.nlevels)).to_frame()
        ),
        "policies": xr.Dataset(per_case),
        "estimates": frame_to_dataset(found.estimates),
        "sensitivity": frame_to_dataset(found.sensitivity),
    }
    advice = advice_of(found)
    groups |= {f"advice/{name}": frame_to_dataset(own) for name, own in advice.tables.items()}
    for method, draws in found.failure_draws.items():
        groups[f"rates/{method}"] = xr.Dataset({"failure_rate": draws})
    metadata = {
        "roles": asdict(log.roles),
        "ledger": asdict(log.ledger),
        "index_names": [None if name is None else str(name) for name in log.cases.index.names],
        "analysis": asdict(study.analysis),
        "methods": plan.methods,
        "skipped": dict(plan.skipped),
        "headline": plan.headline,
        "identified": plan.identified,
        "versions": dict(fitted.versions),
        "design_checks": [asdict(check) for check in plan.checks],
        "checks": [asdict(check) for check in found.checks],
        "verdicts": [asdict(verdict) for verdict in found.against_deciders.values()],
        "champion_verdicts": [asdict(verdict) for verdict in found.against_champion.values()],
        "policies": [
            {"name": one.name, "kind": one.kind, "training": one.training} for one in study.policies
        ],
        "late": [policy.name for policy in study.policies if policy.late],
        "segments": study.segments,
        "advice": advice.about,
        "recomputed": fitted.recomputed,
        "run_date": fitted.run_date,
        **store_models(fitted, "", groups),
        "own_models": [store_models(one, f"own/{k}/", groups) for k, one in enumerate(others)],
        "own": {name: others.index(one) for name, one in fitted.own.items()},
    }
    if fitted.fits:  # ArviZ looks for it at the top.
        groups["posterior"] = found.posterior(None)
    return write_saved(path, Saved(KIND, groups, metadata))


def assessment_from_saved(given: Saved) -> Assessment:
    """Rebuild what :func:`save_assessment` wrote, in this release or an earlier one."""
    saved = migrations.in_current_layout(given)
    groups, meta, fitted = saved.groups, saved.metadata, _restore_fitted(saved)
    found = Assessment(
        fitted,
        checks=tuple(Check(**check) for check in meta["checks"]),
        against_deciders=_verdicts(meta["verdicts"]),
        against_champion=_verdicts(meta["champion_verdicts"]),
        estimates=dataset_to_frame(groups["estimates"]),
        failure_draws={name: groups[f"rates/{name}"]["failure_rate"] for name in fitted.fits},
        sensitivity=dataset_to_frame(groups["sensitivity"]),
        advice=_restore_advice(saved),
    )
    return migrations.completed(found, saved.version)


def _restore_advice(saved: Saved) -> Advice | None:
    tables = {
        name.removeprefix("advice/"): dataset_to_frame(group)
        for name, group in saved.groups.items()
        if name.startswith("advice/")
    }
    return Advice.from_parts(saved.metadata["advice"], tables) if tables else None


def _restore_fitted(saved: Saved) -> Fitted:
    meta, log = saved.metadata, _restore_log(saved)
    plan = Plan(
        checks=tuple(Check(**check) for check in meta["design_checks"]),
        methods=tuple(meta["methods"]),
        skipped=meta["skipped"],
        headline=meta["headline"],
        identified=meta["identified"],
        rhos=(),
    )
    shared = saved.groups, log, plan, meta["versions"], meta["analysis"].get("disparity")
    joint = restore_models(meta, "", *shared)
    others = [restore_models(x, f"own/{k}/", *shared) for k, x in enumerate(meta["own_models"])]
    own = {name: others[place] for name, place in meta["own"].items()}
    study = _restore_study(saved, joint.stages)
    history = {"recomputed": meta["recomputed"], "run_date": meta["run_date"]}
    return Fitted(**vars(joint), study=study, own=own, **history)


def _restore_study(saved: Saved, stages: Stages) -> Study:
    meta, per_case = saved.metadata, saved.groups["policies"]
    policies = [
        Policy(**about, risk=risk, values=own, late=about["name"] in meta["late"])
        for about, risk, own in zip(
            meta["policies"], per_case["risk"].values, per_case["values"].values, strict=True
        )
    ]
    truth = per_case["truth"].values if "truth" in per_case else None
    analysis = Analysis(**meta["analysis"])
    return Study(stages.log, stages.known, policies, analysis, truth, meta["segments"])


def _restore_log(saved: Saved) -> DecisionLog:
    meta, levels = saved.metadata, dataset_to_frame(saved.groups["case_index"])
    index = pd.MultiIndex.from_frame(levels, names=meta["index_names"])
    return assemble_log(
        roles=Roles(**meta["roles"]),
        cases=dataset_to_frame(saved.groups["cases"]).set_axis(
            index if index.nlevels > 1 else index.get_level_values(0)
        ),
        ledger=Ledger(**meta["ledger"]),
        encoding=Encoding.from_dict(meta["encoding"]),
    )


def _verdicts(saved: Iterable[Mapping[str, Any]]) -> dict[str, Verdict]:
    return {one["policy"]: Verdict(**_with_tuples(one)) for one in saved}


def _with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    """JSON holds the end of a withheld range as null."""
    lists = {name: v for name, v in values.items() if isinstance(v, list)}
    return {**values, **{n: tuple(np.nan if x is None else x for x in v) for n, v in lists.items()}}
