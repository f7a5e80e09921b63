"""Give a fitted estimator the columns that it was fitted to, by name."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from selective_eval.core import InputError, quoted
from selective_eval.policy.boosters import with_text_as_categories
from selective_eval.policy.estimator_parts import entry_parts, library
from selective_eval.tables.frames import select_columns

AS_A_FUNCTION = "pass a function that takes the table and returns each case's value"
# Where names are kept, if not in scikit-learn's feature_names_in_.
_NAME_RECORDS: dict[str | None, str] = {
    "catboost": "feature_names_",
    "lightgbm": "feature_name",
    "optbinning": "variable_names",
    "xgboost": "feature_names",
}


def inputs_for(name: str, model: Any, table: pd.DataFrame, features: Sequence[str]) -> Any:
    """Take a fitted model's columns from a table. One without names can only get a lone feature."""
    if library(model) == "statsmodels":
        return _statsmodels_inputs(name, model, table, features)
    columns = named_columns(name, model, table)
    return _lone_feature(name, table, features).to_numpy() if columns is None else columns


def named_columns(name: str, model: Any, table: pd.DataFrame) -> pd.DataFrame | None:
    """The columns that a model asks for, in its own order, or None if it records no names."""
    entries = list(entry_parts(model))
    names = next(filter(None, map(_recorded_names, entries)), None)
    if names is None:
        return None
    if any(library(part) == "lightgbm" for part in entries):
        names = [_before_lightgbm(name, own, table) for own in names]
    return with_text_as_categories(name, model, _selected(name, table, names))


def _recorded_names(part: Any) -> list[str]:
    record = getattr(part, "feature_names_in_", None)
    if record is None:
        record = getattr(part, _NAME_RECORDS.get(library(part), ""), None)
    record = record() if callable(record) else record
    names = [] if record is None else [str(own) for own in record]
    # Fitted to a bare array, these libraries number the columns and call that their names.
    prefix = "" if library(part) == "catboost" else "Column_"
    return [] if names == [f"{prefix}{place}" for place in range(len(names))] else names


def _before_lightgbm(name: str, recorded: str, table: pd.DataFrame) -> str:
    """LightGBM writes each space in a name as an underscore."""
    headers = dict.fromkeys(map(str, table.columns))
    matches = [own for own in headers if recorded in (own, own.replace(" ", "_"))]
    if len(matches) > 1:
        raise InputError(
            f"The estimator {name!r} records the column {recorded!r}, which could be any of "
            f"{quoted(matches)}. Rename or drop those that it was not fitted to."
        )
    return matches[0] if matches else recorded


def _statsmodels_inputs(name: str, fit: Any, table: pd.DataFrame, features: Sequence[str]) -> Any:
    """A formula picks its own columns. Otherwise they go by position, with any constant."""
    if not hasattr(fit, "params"):
        raise InputError(f"The statsmodels model {name!r} is not fitted. Give what fit() returns.")
    if hasattr(fit.model, "formula"):
        return table.reset_index(drop=True)
    data, names = fit.model.data, [str(own) for own in fit.model.exog_names or ()]
    constant = data.const_idx
    names = [own for place, own in enumerate(names) if place != constant]
    had_names = isinstance(data.orig_exog, pd.DataFrame | pd.Series)
    if not had_names and all(re.fullmatch(r"x\d+", own) for own in names):
        columns = _lone_feature(name, table, features)
    else:
        columns = _selected(name, table, names)
    values = columns.to_numpy(float, na_value=np.nan)
    if constant is None:
        return values
    # A fit that was saved without its data no longer has the constant's value.
    level = 1.0 if fit.model.exog is None else fit.model.exog[0, constant]
    return np.insert(values, constant, level, axis=1)


def _selected(name: str, table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    if absent := [own for own in names if own not in map(str, table.columns)]:
        raise InputError(
            f"The estimator {name!r} needs the columns {quoted(absent)}, which are not among "
            f"those available: {quoted(table.columns, 20)}. Add them, or fit it without them."
        )
    return select_columns(table, tuple(names))


def _lone_feature(name: str, table: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    if len(features) != 1:
        raise InputError(
            f"The estimator {name!r} does not record the names of its columns, so they could "
            "reach it in the wrong order. Fit it on a DataFrame with a first step that keeps "
            f"names, or {AS_A_FUNCTION}."
        )
    return select_columns(table, tuple(features))
