"""Read the log, the target and the second data set from their files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from selective_eval.core import InputError, as_tuple
from selective_eval.ope.choices import PROPENSITY_NAMES
from selective_eval.ope.policies import MISNAMED_PROBABILITY
from selective_eval.ope.settings import BanditRoles
from selective_eval.tables.names import folded
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.read import read_table


def read_tables(
    paths: Mapping[str, Path], roles: BanditRoles, options: ReadOptions
) -> dict[str, pd.DataFrame]:
    """Read the columns in use. ``paths`` has ``log``, ``target`` and perhaps ``outcomes``."""
    action, extras = as_tuple(roles.action), ["policy", "probability", *MISNAMED_PROBABILITY]
    required_and_optional: dict[str, tuple[Sequence[str], Sequence[str]]] = {
        "log": (roles.in_log, () if roles.propensity else PROPENSITY_NAMES),
        "target": (action, [*roles.context, *extras]) if action else (roles.context, extras),
        "outcomes": ([*roles.reward, *as_tuple(roles.outcome)], ()),
    }
    labels = [*roles.categorical, "policy", *(() if roles.action_kind == "continuous" else action)]
    tables = {}
    for name, path in paths.items():
        required, optional = required_and_optional[name]
        tables[name] = _read(path, options, required, optional, labels, action)
    in_use = {folded(column) for table in tables.values() for column in table.columns}
    for name in (*options.missing, *options.not_missing, *options.alias, *options.text):
        if folded(name) not in in_use:
            raise InputError(f"A reading flag names {name!r}, which is not a column in use here.")
    return tables


def _read(
    path: Path,
    options: ReadOptions,
    required: Sequence[str],
    optional: Sequence[str],
    labels: Sequence[str],
    action: Sequence[str],
) -> pd.DataFrame:
    """Read one file with those of the reading flags that concern its own columns."""

    def read(own: ReadOptions, text: Sequence[str]) -> pd.DataFrame:
        others = [name for name in optional if name not in required]
        return read_table(path, own, columns=required, optional_columns=others, text_columns=text)

    own = options.restricted_to(required)
    if options.restricted_to([*required, *optional]) != own:
        own = options.restricted_to(read(options.restricted_to(()), [*required, *optional]).columns)
    table = read(own, labels)
    # Actions are read as text to keep ids whole, but amounts such as 0,5 need the number reader.
    for name in set(action) & set(table.columns):
        if table[name].astype(str).str.fullmatch(r"-?[\d.]+,[\d.,]+").any():
            return read(own, [label for label in labels if label != name])
    return table
