"""Read the log, the target and the second data set from their files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.core import InputError, as_tuple
from selective_eval.core.kinds import split_names
from selective_eval.ope.by_action import columns_by_action
from selective_eval.ope.choices import PROPENSITY_NAMES
from selective_eval.ope.repeats import id_like
from selective_eval.ope.settings import BanditRoles
from selective_eval.tables.names import folded
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.read import WantedColumns, read_file, read_table


def read_tables(
    paths: Mapping[str, Path], roles: BanditRoles, options: ReadOptions
) -> dict[str, Any]:
    """Read the columns in use. ``paths`` has ``log``, ``target`` and perhaps ``outcomes``.

    A target that is no file names columns of the log.
    """
    reader, action = _Reader(roles, options), as_tuple(roles.action)
    header = reader.header(paths["log"], roles.in_log)
    in_log = {folded(name) for name in header}
    columns = () if paths["target"].exists() else split_names([str(paths["target"])])
    columns = columns if {*map(folded, columns)} <= in_log else ()
    ids = (
        []
        if roles.cluster
        else [n for n in id_like(header) if folded(n) not in map(folded, roles.in_log)]
    )
    optional = [*ids, *(() if roles.propensity else PROPENSITY_NAMES)]
    log = reader.read(
        paths["log"],
        [*dict.fromkeys([*roles.in_log, *columns])],
        optional,
        [*{*ids} - {*columns}],
        columns,
    )
    tables: dict[str, Any] = {"log": log, "target": list(columns)}
    if not columns:
        known = [*roles.context, *action, *roles.design, "policy", "probability"]
        others = [
            n
            for n in reader.header(paths["target"], (), known)
            if folded(n) not in map(folded, known)
        ]
        # What was only carried over from the log is left unread, unless it may be probabilities.
        by_action = columns_by_action(others, log[action[0]]) if action else {}
        others = [
            n for n in others if n and (folded(n) not in in_log or n in log or n in by_action)
        ]
        required = () if action else roles.context
        tables["target"] = reader.read(paths["target"], required, [*known, *others])
    if "outcomes" in paths:
        required = (*roles.reward, *as_tuple(roles.outcome))
        tables["outcomes"] = reader.read(
            paths["outcomes"], required, [*roles.context, *roles.design]
        )
    in_use = {folded(column) for table in tables.values() for column in table}
    for name in (*options.missing, *options.not_missing, *options.alias, *options.text):
        if folded(name) not in in_use:
            raise InputError(f"A reading flag names {name!r}, which is not a column in use here.")
    return tables


@dataclass(frozen=True)
class _Reader:
    roles: BanditRoles
    options: ReadOptions

    def header(
        self, path: Path, required: Sequence[str], optional: Sequence[str] = ()
    ) -> list[str]:
        """Name all of a file's columns."""
        wanted = WantedColumns(required, optional, [*required, *optional])
        return read_file(path, self.options.restricted_to(required), wanted).header

    def read(
        self,
        path: Path,
        required: Sequence[str],
        optional: Sequence[str],
        text: Sequence[str] = (),
        actions: Sequence[str] = (),
    ) -> pd.DataFrame:
        """Read one file with those of the reading flags that concern its own columns."""
        roles, options, actions = self.roles, self.options, [*as_tuple(self.roles.action), *actions]
        labels = [*text, *roles.categorical, "policy"]
        labels += [name for name in as_tuple(roles.cluster) if name not in roles.context]
        labels += [] if roles.action_kind == "continuous" else actions

        def read(own: ReadOptions, text: Sequence[str]) -> pd.DataFrame:
            others = [name for name in dict.fromkeys(optional) if name not in required]
            return read_table(
                path, own, columns=required, optional_columns=others, text_columns=text
            )

        own = options.restricted_to(required)
        if options.restricted_to([*required, *optional]) != own:
            own = options.restricted_to(
                read(options.restricted_to(()), [*required, *optional]).columns
            )
        table = read(own, labels)
        # Actions are text, to keep ids whole. But amounts such as 0,5 need the number reader.
        present = [name for name in actions if name in table]
        amounts = [
            n for n in present if table[n].astype(str).str.fullmatch(r"-?[\d.]+,[\d.,]+").any()
        ]
        return read(own, [name for name in labels if name not in amounts]) if amounts else table
