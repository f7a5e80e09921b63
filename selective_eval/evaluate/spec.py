"""An analysis written down: a TOML file, flags, or both."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.core.messages import InputError, unknown_name
from selective_eval.core.options import as_tuple, from_mapping
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.segments_result import Segments
from selective_eval.log.roles import Roles
from selective_eval.policy.policies import column_names
from selective_eval.simulate.dealing import deal
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.read import read_table
from selective_eval.tables.stack import read_stacked

# The keys that each table of a spec may have. The sampler and the priors check their own.
_KEYS = {
    "roles": [role.name for role in fields(Roles)],
    "simulate": ["signal", "deciders", "kind", "leniency", "noise", "seed"],
    "evaluate": [
        *("scores", "rules", "higher_is_safer", "rates", "methods", "level", "rho"),
        *("parcelling_factor", "seed", "truth", "by"),
        *("gain", "loss", "operating_rate", "target_width", "imputations"),
    ],
}
_FILE_LABELS = {"accepted": "accepted", "refused": "refused"}


@dataclass(frozen=True)
class Spec:
    """The tables of a spec file. ``docs/specs.md`` lists their keys."""

    file: str | Path | None = None
    refused_file: str | Path | None = None
    read: Mapping[str, Any] = field(default_factory=dict)
    simulate: Mapping[str, Any] = field(default_factory=dict)
    roles: Mapping[str, Any] = field(default_factory=dict)
    evaluate: Mapping[str, Any] = field(default_factory=dict)
    sampler: Mapping[str, Any] = field(default_factory=dict)
    priors: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for part in fields(self):
            value, is_path = getattr(self, part.name), part.name.endswith("file")
            if not isinstance(value, str | Path | None if is_path else Mapping):
                wanted = "a path in quotes" if is_path else f"a table, headed [{part.name}]"
                raise InputError(f"In the spec, {part.name} is {value!r}. Give {wanted}.")
            for key in value if part.name in _KEYS else ():
                if key not in _KEYS[part.name]:
                    raise unknown_name(f"[{part.name}] key", key, _KEYS[part.name])

    @classmethod
    def load(cls, path: str | Path) -> "Spec":
        """Read a TOML file. Paths in it are taken from its own folder, and nothing in it is run."""
        path = Path(path)
        try:
            content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the spec {path}: {error.strerror}.") from error
        except ValueError as error:
            raise InputError(f"The spec {path} is not TOML in UTF-8: {error}.") from error
        spec = from_mapping(cls, content, "spec key")
        paths = {n: path.parent / p for n in ("file", "refused_file") if (p := getattr(spec, n))}
        return replace(spec, **paths)

    def overridden_by(self, other: "Spec") -> "Spec":
        """Lay another spec, such as the flags, over this one, key by key."""
        tables: dict[str, Any] = {
            name: {**getattr(self, name), **getattr(other, name)}
            for name in ("simulate", "roles", "evaluate", "sampler", "priors")
        }
        read = ReadOptions.from_dict(self.read).overridden_by(ReadOptions.from_dict(other.read))
        files = other.file or self.file, other.refused_file or self.refused_file
        return Spec(*files, read=read.to_dict(), **tables)

    @property
    def inputs(self) -> list[str | Path]:
        """The data files, which no output may overwrite."""
        return [path for path in (self.file, self.refused_file) if path]

    def table_and_roles(self, table: pd.DataFrame | None = None) -> tuple[pd.DataFrame, dict]:
        """Read the columns that the analysis needs, unless a ``table`` is given, and give roles."""
        roles = dict(self.roles)
        if self.refused_file:
            roles = _two_file_roles(roles)
        if self.simulate:
            roles = {"decision": "accepted", "decider": "decider"} | roles
        policies = column_names(self.evaluate.get("scores"), self.evaluate.get("rules"))
        roles["carried"] = [*as_tuple(roles.get("carried")), *policies]
        parsed = from_mapping(Roles, roles, "role")
        as_text = [
            name for name in ReadOptions.from_dict(self.read).text if name in parsed.modelled
        ]
        roles["categorical"] = [*parsed.categorical, *as_text]
        if self.simulate and "signal" not in self.simulate:
            raise InputError("[simulate] needs a signal: the column by which deciders judge.")
        table = self._read(parsed) if table is None else table
        return deal(
            table, outcome=parsed.outcome, **self.simulate
        ) if self.simulate else table, roles

    def _read(self, roles: Roles) -> pd.DataFrame:
        if self.file is None:
            raise InputError("No data file is given. Name it after the command, or in the spec.")
        options = ReadOptions.from_dict(self.read)
        labels = [name for key in ("truth", "by") for name in as_tuple(self.evaluate.get(key))]
        made = {roles.decision} if self.refused_file else set()
        made |= {"accepted", "decider", f"true_{roles.outcome}"} if self.simulate else set()
        needed = [*roles.columns, *labels, *as_tuple(self.simulate.get("signal"))]
        amounts = (self.evaluate.get(name) for name in ("gain", "loss"))
        needed += [amount for amount in amounts if isinstance(amount, str)]
        columns = [name for name in dict.fromkeys(needed) if name not in made]
        labels = [name for name in labels if name not in (*roles.modelled, *roles.carried)]
        text = [name for name in dict.fromkeys([*roles.text_columns, *labels]) if name in columns]
        if not self.refused_file:
            return read_table(self.file, options, columns=columns, text_columns=text)
        optional = [name for name in (roles.outcome, roles.trial) if name]
        return read_stacked(
            {"accepted": self.file, "refused": self.refused_file},
            roles.decision,
            options,
            columns=[name for name in columns if name not in optional],
            optional_columns=optional,
            text_columns=text,
        )


def evaluate_spec(
    spec: str | Path,
    data: pd.DataFrame | str | Path | None = None,
    *,
    scheduler: str | None = None,
    checkpoints: str | Path | None = None,
    progress: bool = True,
) -> Evaluation | Segments:
    """Run the analysis that a TOML spec describes.

    Parameters
    ----------
    spec
        The spec's path. Ready ones are in ``models/``.
    data
        A DataFrame, or a file to read instead of the spec's own.
    scheduler, checkpoints, progress
        As for :func:`evaluate`.

    Returns
    -------
    Evaluation
        Or :class:`Segments`, if the spec sets ``by``.
    """
    loaded = Spec.load(spec)
    running = {"scheduler": scheduler, "checkpoints": checkpoints, "progress": progress}
    if isinstance(data, pd.DataFrame):
        return run_spec(replace(loaded, refused_file=None), data, running)
    return run_spec(loaded.overridden_by(Spec(file=data)), None, running)


def run_spec(
    spec: Spec, table: pd.DataFrame | None, running: Mapping[str, Any]
) -> Evaluation | Segments:
    """Read the data and evaluate. ``running`` says where, and whether to show progress."""
    from selective_eval.evaluate.run import evaluate
    from selective_eval.evaluate.segments import evaluate_segments

    table, roles = spec.table_and_roles(table)
    options = {"sampler": spec.sampler, "priors": spec.priors, **spec.evaluate, **running}
    if spec.simulate:
        options.setdefault("truth", f"true_{roles['outcome']}")
    if "by" in options:
        return evaluate_segments(table, **roles, **options)
    return evaluate(table, **roles, **options)


def _two_file_roles(roles: dict[str, Any]) -> dict[str, Any]:
    for name in roles.keys() & {"decision", "accepted", "refused", "undecided"}:
        raise InputError(
            f"--{name} cannot be given with --refused-file, where the file itself is the decision."
        )
    return roles | {"decision": "(file)", **_FILE_LABELS}
