"""Fit copies of a user's estimator, for cross-fitting. The user's own object is never changed."""

import inspect
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from selective_eval.policy import boosters
from selective_eval.policy.estimator_parts import (
    fitted_parts,
    has_learnt,
    is_unfitted,
    last_step,
    parts,
)

_SEED_NAMES = ("random_state", "random_seed", "seed")


def fitted_copy(
    estimator: Any,
    table: pd.DataFrame,
    target: np.ndarray,
    seed: int,
    weights: np.ndarray | None = None,
) -> Any:
    """Fit a fresh copy. Each part that has no seed of its own gets one from ``seed``."""
    model, rng = unfitted_copy(estimator), np.random.default_rng(seed)
    # A copy shares its frozen models and its functions with the original.
    shared = {id(part): part for part in parts(estimator)}
    own = [part for part in parts(model) if id(part) not in shared and not has_learnt(part)]
    for part in own:
        if _lacks_seed(part):
            _set_seed(part, int(rng.integers(2**31 - 1)))
        if is_unfitted(part):
            boosters.silence(part)
    if (first := boosters.step_before(model)) is not None:
        boosters.declare_text(model, first, table)
        model = Pipeline([("booster_columns", first), ("model", model)])
    for pipeline in (part for part in own if isinstance(part, Pipeline)):
        # After the user's own steps, so that those still find their columns by name.
        if len(pipeline) > 1 and (step := boosters.step_before(pipeline[-1])) is not None:
            pipeline.steps = [*pipeline.steps[:-1], ("booster_columns", step), pipeline.steps[-1]]
    # The weights go to each step by its name, which metadata routing would refuse.
    with config_context(enable_metadata_routing=False) if weights is not None else nullcontext():
        model.fit(
            table,
            target,
            **({} if weights is None else dict.fromkeys(_weight_names(model), weights)),
        )
    return model


def takes_weights(estimator: Any) -> bool:
    """Whether it, or the end of its pipeline, can be fitted with ``sample_weight``."""
    return has_fit_parameter(last_step(estimator), "sample_weight")


def _weight_names(model: Any) -> list[str]:
    if isinstance(model, Pipeline):
        return [f"{step}__{name}" for step, own in model.steps for name in _weight_names(own)]
    return ["sample_weight"] if has_fit_parameter(model, "sample_weight") else []


def frozen_parts(estimator: Any) -> list[Any]:
    """The fitted models that a fresh copy still holds. They may have seen any outcome."""
    return fitted_parts(unfitted_copy(estimator))


def unfitted_copy(value: Any) -> Any:
    """As ``clone``, which refuses a model that copies a list among its settings, like CatBoost."""
    try:
        return clone(value, safe=False)
    except RuntimeError:
        if isinstance(value, list | tuple):
            return type(value)(map(unfitted_copy, value))
        settings = value.get_params(deep=False)
        return type(value)(**{name: unfitted_copy(own) for name, own in settings.items()})


def _lacks_seed(part: Any) -> bool:
    """A splitter of folds takes a seed too. CatBoost lists only the settings that were given."""
    if not hasattr(part, "get_params"):
        return getattr(part, "random_state", 0) is None
    settings = part.get_params(deep=False)
    takes_one = "random_state" in (*settings, *inspect.signature(type(part)).parameters)
    return takes_one and all(settings.get(name) is None for name in _SEED_NAMES)


def _set_seed(part: Any, seed: int) -> None:
    if hasattr(part, "set_params"):
        part.set_params(random_state=seed)
    else:
        part.random_state = seed
