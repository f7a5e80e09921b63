"""Tables as netCDF groups, whatever their columns are called."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from selective_eval.outputs import to_json


def frame_to_dataset(frame: pd.DataFrame) -> xr.Dataset:
    """Store columns by position, with text as codes and levels. The index is not stored."""
    variables, kinds = {}, []
    for place, (name, column) in enumerate(frame.items()):
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
            variables[f"column_{place}"] = ("row", column.to_numpy())
            kinds.append((name, "plain"))
            continue
        cells = column.astype("category").cat
        levels = np.array([str(level) for level in cells.categories], dtype=object)
        variables[f"column_{place}"] = ("row", cells.codes.to_numpy(np.int32))
        variables[f"levels_{place}"] = (f"level_{place}", levels if len(levels) else np.zeros(0))
        kinds.append((name, "category" if column.dtype == "category" else "text"))
    return xr.Dataset(variables, attrs={"columns": to_json(kinds)})


def dataset_to_frame(data: xr.Dataset) -> pd.DataFrame:
    """Undo :func:`frame_to_dataset`."""
    columns = {}
    for place, (name, kind) in enumerate(json.loads(data.attrs["columns"])):
        column = pd.Series(data[f"column_{place}"].values)
        if kind != "plain":
            levels = [str(level) for level in data[f"levels_{place}"].values]
            column = pd.Series(pd.Categorical.from_codes(column, categories=levels))
        columns[name] = column.astype(object).infer_objects() if kind == "text" else column
    return pd.DataFrame(columns)
