"""Save an evaluation, and open it again. ``docs/output-files.md`` describes the layout."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.fit import Fit
from selective_eval.cfbi.priors import Prior, Priors
from selective_eval.cfbi.sampling.diagnostics import Diagnostics
from selective_eval.core.records import Check, Verdict
from selective_eval.core.storage import Saved, dataset_to_frame, frame_to_dataset, write_saved
from selective_eval.evaluate.fitted import Fitted
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.settings import Analysis
from selective_eval.kernel.refused import RefusedPosterior
from selective_eval.log.cases import Ledger
from selective_eval.log.decision_log import DecisionLog
from selective_eval.log.encoding import Encoding
from selective_eval.log.roles import Roles
from selective_eval.methods.kernel_fit import KernelFit
from selective_eval.policy.policies import Policy

KIND = "evaluation"
_Groups = dict[str, xr.Dataset]


def save_evaluation(evaluation: Evaluation, path: str | Path) -> Path:
    """Write the log, the parameter draws and the findings. Outcome draws can be made again."""
    fitted, log = evaluation._fitted, evaluation.log
    per_case = {"risk": (("policy", "case"), np.array([p.risk for p in evaluation._policies]))}
    if fitted.truth is not None:
        per_case["truth"] = ("case", fitted.truth)  # type: ignore[assignment]
    groups = {
        "cases": frame_to_dataset(log.cases),
        "case_index": frame_to_dataset(
            log.cases.index.set_names(range(log.cases.index.nlevels)).to_frame()
        ),
        "policies": xr.Dataset(per_case),
        "estimates": frame_to_dataset(evaluation._estimates),
        "sensitivity": frame_to_dataset(evaluation._sensitivity),
    }
    for method, draws in evaluation._failure_draws.items():
        groups[f"rates/{method}"] = xr.Dataset({"failure_rate": draws})
    sweep = next((name for name, fit in fitted.fits.items() if fit is fitted.sweep), "sweep")
    fits = {**fitted.fits, **({sweep: fitted.sweep} if fitted.sweep else {})}
    metadata = {
        "roles": asdict(log.roles),
        "ledger": asdict(log.ledger),
        "encoding": log.encoding.to_dict(),
        "index_names": [None if name is None else str(name) for name in log.cases.index.names],
        "analysis": fitted.analysis.to_dict(),
        "methods": fitted.methods,
        "skipped": dict(fitted.skipped),
        "headline": fitted.headline,
        "identified": fitted.identified,
        "versions": dict(fitted.versions),
        "design_checks": [asdict(check) for check in fitted.design_checks],
        "checks": [asdict(check) for check in evaluation.checks],
        "verdicts": [asdict(verdict) for verdict in evaluation._verdicts],
        "policies": [{"name": p.name, "kind": p.kind} for p in evaluation._policies],
        "late": evaluation._late,
        "fits": {name: _store_fit(fit, f"fits/{name}", groups) for name, fit in fits.items()},
        "sweep": sweep if fitted.sweep else None,
    }
    return write_saved(path, Saved(KIND, groups, metadata))


def evaluation_from_saved(saved: Saved) -> Evaluation:
    """Rebuild an evaluation from what :func:`read_saved` found."""
    groups, meta = saved.groups, saved.metadata
    log, per_case = _restore_log(saved), groups["policies"]
    fits = {n: _restore_fit(about, f"fits/{n}", groups, log) for n, about in meta["fits"].items()}
    sweep = fits.get(meta["sweep"])
    fitted = Fitted(
        log=log,
        analysis=Analysis(**meta["analysis"]),
        methods=tuple(meta["methods"]),
        skipped=meta["skipped"],
        headline=meta["headline"],
        identified=meta["identified"],
        design_checks=tuple(Check(**check) for check in meta["design_checks"]),
        fits={name: fit for name, fit in fits.items() if name != "sweep"},
        sweep=sweep if isinstance(sweep, Fit) else None,
        truth=per_case["truth"].values if "truth" in per_case else None,
        versions=meta["versions"],
    )
    risks = zip(meta["policies"], per_case["risk"].values, strict=True)
    return Evaluation(
        checks=tuple(Check(**check) for check in meta["checks"]),
        _fitted=fitted,
        _policies=tuple(Policy(risk=risk, **about) for about, risk in risks),
        _late=tuple(meta["late"]),
        _estimates=dataset_to_frame(groups["estimates"]),
        _failure_draws={name: groups[f"rates/{name}"]["failure_rate"] for name in fitted.fits},
        _sensitivity=dataset_to_frame(groups["sensitivity"]),
        _verdicts=tuple(Verdict(**_with_tuples(verdict)) for verdict in meta["verdicts"]),
    )


def _restore_log(saved: Saved) -> DecisionLog:
    meta, levels = saved.metadata, dataset_to_frame(saved.groups["case_index"])
    index = pd.MultiIndex.from_frame(levels, names=meta["index_names"])
    return DecisionLog._assemble(
        roles=Roles(**meta["roles"]),
        cases=dataset_to_frame(saved.groups["cases"]).set_axis(
            index if index.nlevels > 1 else index.get_level_values(0)
        ),
        ledger=Ledger(**meta["ledger"]),
        encoding=Encoding.from_dict(meta["encoding"]),
    )


def _store_fit(fit: Fit | KernelFit, place: str, groups: _Groups) -> dict[str, Any]:
    """Add a fit's arrays to ``groups``, and return the rest of it."""
    if isinstance(fit, KernelFit):
        groups[place] = xr.Dataset(
            {
                name: ([f"{name}_{axis}" for axis in range(np.ndim(value))], value)
                for name, value in asdict(fit.posterior).items()
            }
        )
        return {"method": fit.method, "seed": fit.seed, "layout": fit._layout}
    groups[f"{place}/posterior"], groups[f"{place}/sample_stats"] = fit.posterior, fit.sample_stats
    return {
        "method": fit.method,
        "priors": fit.priors.to_dict(),
        "diagnostics": {run: asdict(d) for run, d in fit.diagnostics.items()},
        **{name: getattr(fit, name) for name in ("seed", "assumed_rho", "approximate", "literal")},
    }


def _restore_fit(
    about: dict[str, Any], place: str, groups: Mapping[str, xr.Dataset], log: DecisionLog
) -> Fit | KernelFit:
    if about["method"] == "kernel":
        arrays = {str(n): v.values if v.ndim else float(v) for n, v in groups[place].items()}
        posterior = RefusedPosterior(**arrays)  # type: ignore[arg-type]
        return KernelFit(log, posterior, about["seed"], tuple(about["layout"]))
    parts = _with_tuples(about)
    parts["priors"] = Priors(tuple((n, Prior.parse(text)) for n, text in about["priors"].items()))
    parts["diagnostics"] = {run: _diagnostics(d) for run, d in about["diagnostics"].items()}
    parts |= {name: groups[f"{place}/{name}"] for name in ("posterior", "sample_stats")}
    return Fit(log=log, **parts)


def _diagnostics(values: dict[str, Any]) -> Diagnostics:
    """JSON holds a diagnostic that could not be computed as null."""
    numbers: dict[str, Any] = {name: np.nan if v is None else v for name, v in values.items()}
    return Diagnostics(**numbers)


def _with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}
