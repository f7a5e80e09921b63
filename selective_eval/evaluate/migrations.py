"""Bring an evaluation of formats 1 to 5 up to date. Every figure that it stored stays as it is."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.cfbi.contrasts import as_contrasts
from selective_eval.cfbi.fit import along_rho
from selective_eval.cfbi.model import Draw, Model
from selective_eval.cfbi.models.flexible import FLEXIBLE, REFUSAL_UNIT
from selective_eval.cfbi.models.probit import PROBIT
from selective_eval.core import Floats, Ints, notify, quoted
from selective_eval.core.storage import Saved
from selective_eval.evaluate.assess import Assessment, assess
from selective_eval.evaluate.fit import Fitted
from selective_eval.methods.registry import MODELS
from selective_eval.outcomes.model import OutcomeModel
from selective_eval.outcomes.stages import Stages, fit_stages

_FIRST_WITH_NEW_CASES, _FIRST_WITH_CONTRASTS, _FIRST_WITH_STAGES = 3, 5, 6


def in_current_layout(saved: Saved) -> Saved:
    """Fill in what later formats added, and give each sweep a dimension of its own."""
    saved = replace(saved, metadata={"run_date": "", **saved.metadata})
    if saved.version >= _FIRST_WITH_STAGES:
        return saved
    groups = dict(saved.groups)
    meta = {
        "champion_verdicts": [],
        "group_fits": {},
        **saved.metadata,
        "stages": {},
        "recomputed": "",
        "segments": 1,
        "own_models": [],
        "own": {},
    }
    groups["policies"] = groups["policies"].assign(
        values=groups["policies"].get("values", groups["policies"]["risk"])
    )
    meta["fits"] = {
        name: _fit_in_layout(x, f"fits/{name}", groups) for name, x in meta["fits"].items()
    }
    meta["group_fits"] = {
        name: _fit_in_layout(about, f"group_fits/{place}", groups)
        for place, (name, about) in enumerate(meta["group_fits"].items())
    }
    return replace(saved, groups=groups, metadata=meta)


def _fit_in_layout(
    about: Mapping[str, Any], place: str, groups: dict[str, xr.Dataset]
) -> dict[str, Any]:
    about = {"folder": f"{place}/", "encoding": None, "of_stages": [], "stages": {}, **about}
    about |= {"model": about["method"], "pooled": False}
    posterior, stats, rates = (
        f"{about['folder']}posterior",
        f"{about['folder']}sample_stats",
        place.replace("fits", "rates"),
    )
    if "layout" in about:  # The kernel method had no group of draws.
        groups[posterior] = groups[rates]
        return about
    how = "weighted subsample" if about["diagnostics"] else "Laplace approximation"
    if rhos := about["assumed_rho"]:
        # The runs were joined end to end, and then put in a fixed shuffle.
        order = np.argsort(np.random.default_rng(0).permutation(groups[posterior].sizes["draw"]))
        places, numbers = np.split(order, len(rhos)), range(len(order) // len(rhos))
        for name in (name for name in (posterior, stats, rates) if groups.get(name)):
            runs = [groups[name].isel(draw=own).assign_coords(draw=numbers) for own in places]
            groups[name] = along_rho(runs, rhos)
    return about | {"approximation": how if about["approximate"] else ""}


def completed(found: Assessment, version: int) -> Assessment:
    """Recompute what a file of this format did not store, and say so."""
    if version >= _FIRST_WITH_STAGES:
        return found
    fitted = _with_stages(found.fitted, version)
    sentences = [
        f"This result was saved by an earlier release, in format {version}. Every answer beyond "
        "the curves and verdicts that it stored is recomputed from its draws."
    ]
    if stages := quoted(fitted.stages.in_use):
        sentences.append(
            f"It held no draws of {stages}, which are fitted again under today's priors."
        )
    if version < _FIRST_WITH_NEW_CASES:
        sentences.append(
            "Its ranges for new cases are recomputed too. Its verdicts did not allow for chance "
            "among those or test overlap, so evaluate again before relying on them."
        )
    notify(" ".join(sentences), len(sentences) > 1)
    found = replace(found, fitted=replace(fitted, recomputed=" ".join(sentences)))
    return _with_future_intervals(found) if version < _FIRST_WITH_NEW_CASES else found


def _with_stages(old: Fitted, version: int) -> Fitted:
    stages = fit_stages(old.stages.log, {})

    def composed(fit: OutcomeModel, stages: Stages) -> OutcomeModel:
        signal = fit.sampled and replace(fit.sampled, known=stages.known)
        if signal and version < _FIRST_WITH_CONTRASTS:
            signal = replace(
                signal, posterior=as_contrasts(signal.request.model, signal.log, signal.posterior)
            )
        return OutcomeModel.of(fit.method, stages, signal or fit.signal, fit.seed)

    new = {fit: composed(fit, stages) for fit in {*old.fits.values(), *old.models}}
    return replace(
        old,
        stages=stages,
        study=replace(old.study, known=stages.known),
        fits={name: new[fit] for name, fit in old.fits.items()},
        sweep=old.sweep and new[old.sweep],
        group_fits={n: composed(fit, fit_stages(fit.log, {})) for n, fit in old.group_fits.items()},
    )


def _with_future_intervals(old: Assessment) -> Assessment:
    fresh = assess(old.fitted)

    def extended(table: pd.DataFrame, new: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
        added = new[[*keys, *new.columns.difference(table.columns)]]
        return table.merge(added, "left", keys)[new.columns] if len(table) else new

    keys = ["policy", "method", "at", "acceptance_rate"]
    return replace(
        old,
        estimates=extended(old.estimates, fresh.estimates, keys),
        sensitivity=extended(old.sensitivity, fresh.sensitivity, ["policy", "rho"]),
    )


def model_for(method: str, posterior: xr.Dataset) -> Model:
    """The model that a saved posterior is of. Format 1 had an earlier ``cfbi-flexible``."""
    is_first_flexible = method == FLEXIBLE.name and "unreached_shift" not in posterior
    return _FIRST_FLEXIBLE if is_first_flexible else MODELS[method]


def _failure_given_z(draw: Draw, z: Floats, refused: Ints) -> Floats:
    no_shift = draw.beyond_likelihood[0], *np.zeros((3, 1))
    return FLEXIBLE.failure_given_z(replace(draw, beyond_likelihood=no_shift), z, refused)


def _log_normal_skill(
    posterior: xr.Dataset, noise: Callable[[], xr.DataArray]
) -> dict[str, xr.DataArray]:
    strictness = PROBIT.new_deciders(posterior, noise)["refusal_intercept"]
    skill = np.exp(posterior.get("skill_scale", 0) * noise())
    return {"refusal_intercept": REFUSAL_UNIT * strictness, "skill": skill}


# It had no shift for the cases beyond every decider's reach, and skill itself was log-normal.
_FIRST_FLEXIBLE = replace(
    FLEXIBLE,
    failure_if_refused=None,
    failure_given_z=_failure_given_z,
    new_deciders=_log_normal_skill,
    with_free_variables=xr.Dataset.copy,
)
