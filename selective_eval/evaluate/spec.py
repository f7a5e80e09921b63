"""An analysis written down: a TOML file, flags, or both."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.core import InputError, as_tuple, notify
from selective_eval.core.kinds import COLUMN, Kind
from selective_eval.core.options import (
    Options,
    from_mapping,
    option,
    option_like,
    options_of,
    require_known,
    take,
    with_keywords,
)
from selective_eval.core.outputs import user_path
from selective_eval.evaluate.backtest import Backtest, backtest
from selective_eval.evaluate.result import Evaluation
from selective_eval.evaluate.run import evaluate
from selective_eval.evaluate.segments import Segments, evaluate_segments
from selective_eval.evaluate.settings import (
    BACKTEST_OPTIONS,
    EVALUATE_OPTIONS,
    Candidates,
    Running,
    Segmenting,
    TwoFiles,
)
from selective_eval.evaluate.study import roles_for, with_champion
from selective_eval.log.roles import FILE_OF_ORIGIN, Roles
from selective_eval.simulate.logs import deal
from selective_eval.simulate.settings import Dealing
from selective_eval.tables.frames import as_numbers
from selective_eval.tables.in_memory import as_pandas, with_options
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.read import read_table
from selective_eval.tables.reading import Reading
from selective_eval.tables.stack import read_stacked

_FILE_LABELS = {"accepted": "accepted", "refused": "refused"}
_STATED_WEIGHT = "(weight)"
_MOST_LEVELS = 8


def _path(name: str, value: Any) -> str | Path:
    if not isinstance(value, str | Path):
        raise InputError(f"In the spec, {name} is {value!r}. Give a path in quotes.")
    return value


def _table(keys: Sequence[Field] | None = None) -> Any:
    """A table of the spec. Its values are checked when they are used, and its ``keys`` at once."""

    def check(name: str, value: Any) -> Mapping[str, Any]:
        if not isinstance(value, Mapping):
            raise InputError(f"In the spec, {name} is {value!r}. Give a table, headed [{name}].")
        if keys:
            require_known(value, keys, f"[{name}] key")
        return value

    return option(Kind(check), "A table of the spec.", {}, flag=False)


@dataclass(frozen=True)
class Spec(Options):
    """The tables of a spec file. ``docs/commands.md`` lists their keys."""

    file: str | Path | None = option(Kind(_path), "The log.", None, flag=False)
    refused_file: str | Path | None = option(
        Kind(_path), "Its refused cases, if they are kept apart.", None, flag=False
    )
    refused_weight: float | None = option_like(TwoFiles, "refused_weight", None)
    read: Mapping[str, Any] = _table()
    simulate: Mapping[str, Any] = _table([f for f in fields(Dealing) if f.name != "outcome"])
    roles: Mapping[str, Any] = _table(fields(Roles))
    evaluate: Mapping[str, Any] = _table(
        [f for f in (*EVALUATE_OPTIONS, *fields(Segmenting)) if f.name not in ("sampler", "priors")]
    )
    sampler: Mapping[str, Any] = _table()
    priors: Mapping[str, Any] = _table()

    @classmethod
    def load(cls, path: str | Path) -> "Spec":
        """Read a TOML file. Paths in it are taken from its own folder, and nothing in it is run."""
        path = user_path(path)
        spec = from_mapping(cls, _read_toml(path), "spec key")
        files = spec.file, spec.refused_file
        file, refused_file = (one and path.parent / user_path(one) for one in files)
        return replace(spec, file=file, refused_file=refused_file)

    def overridden_by(self, other: "Spec") -> "Spec":
        """Lay another spec, such as the flags, over this one, key by key."""
        tables: dict[str, Any] = {
            name: {**getattr(self, name), **getattr(other, name)}
            for name in ("simulate", "roles", "evaluate", "sampler", "priors")
        }
        read = ReadOptions.from_dict(self.read).overridden_by(ReadOptions.from_dict(other.read))
        files = other.file or self.file, other.refused_file or self.refused_file
        weight = other.refused_weight or self.refused_weight
        return Spec(*files, weight, read=read.to_dict(), **tables)

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords of :func:`evaluate`, apart from the roles."""
        return {"sampler": self.sampler, "priors": self.priors, **self.evaluate}

    @property
    def inputs(self) -> list[str | Path]:
        """The data files, which no output may overwrite."""
        return [path for path in (self.file, self.refused_file) if path]

    def table_and_roles(self, table: pd.DataFrame | None = None) -> tuple[pd.DataFrame, dict]:
        """Read the columns that the analysis needs, unless a ``table`` is given, and give roles."""
        roles = dict(self.roles)
        if self.refused_file:
            roles = _two_file_roles(roles)
        elif self.refused_weight and table is None:
            raise InputError("--refused-weight needs --refused-file. In one file, use --weight.")
        if self.simulate:
            roles = {"decision": "accepted", "decider": "decider"} | roles
        candidates = take(Candidates, dict(self.evaluate))
        champion = self.evaluate.get("champion")
        champion = None if champion is None else COLUMN.check("--champion", champion)
        roles = roles_for(roles, with_champion(candidates, champion, roles.get("old_rule")))
        parsed = from_mapping(Roles, roles, "role")
        if self.simulate and "signal" not in self.simulate:
            raise InputError("[simulate] needs a signal: the column by which deciders judge.")
        table = self._read(parsed, table)
        if self.refused_file and (self.refused_weight or parsed.weight):
            roles["weight"] = parsed.weight or _STATED_WEIGHT
            table = _with_refused_weight(table, roles["weight"], self.refused_weight)
        if self.simulate:
            table = deal(table, outcome=parsed.outcome, **self.simulate)
            table.attrs["source"] = Reading.of(table).source | {"simulated": "decisions"}
        return table, roles

    def _read(self, roles: Roles, table: pd.DataFrame | None) -> pd.DataFrame:
        if self.file is None and table is None:
            raise InputError("No data file is given. Name it after the command, or in the spec.")
        options = ReadOptions.from_dict(self.read)
        labels = _named_columns(self.evaluate, "truth", "by")
        made = {roles.decision} if self.refused_file else set()
        made |= {"accepted", "decider", f"true_{roles.outcome}"} if self.simulate else set()
        needed = [*roles.columns, *labels, *_named_columns(self.simulate, "signal")]
        amounts = (self.evaluate.get(name) for name in ("gain", "loss"))
        needed += [amount for amount in amounts if isinstance(amount, str)]
        columns = [name for name in dict.fromkeys(needed) if name not in made]
        labels = [name for name in labels if name not in (*roles.modelled, *roles.carried)]
        text = [name for name in dict.fromkeys([*roles.text_columns, *labels]) if name in columns]
        if table is not None:
            return with_options(table, options.restricted_to(columns), columns, text)
        assert self.file is not None
        if not self.refused_file:
            return read_table(self.file, options, columns=columns, text_columns=text)
        one_sided = (
            *roles.hindsight,
            roles.start,
            roles.trial,
            roles.trial_probability,
            roles.knockout,
            roles.weight,
        )
        optional = [name for name in one_sided if name]
        return read_stacked(
            {"accepted": self.file, "refused": self.refused_file},
            roles.decision,
            options,
            columns=[name for name in columns if name not in optional],
            optional_columns=optional,
            text_columns=text,
        )


@with_keywords(*options_of(Running))
def evaluate_spec(
    spec: str | Path, data: pd.DataFrame | str | Path | None = None, **running: Any
) -> Evaluation | Segments:
    """Run the analysis that a TOML spec describes.

    Parameters
    ----------
    spec
        The spec's path. Ready ones are in ``models/``.
    data
        A table, or a file to read instead of the spec's own. ``[read]`` applies to either.

    Returns
    -------
    Evaluation
        Or :class:`Segments`, if the spec sets ``by``.

    Examples
    --------
    >>> import pathlib, selective_eval as se
    >>> text = 'roles = {decision = "accepted", outcome = "failed", features = ["x"]}\\n'
    >>> _ = pathlib.Path("spec.toml").write_text(text + 'evaluate = {methods = ["kernel"]}')
    >>> se.evaluate_spec("spec.toml", se.simulate_log(cases=500), progress=False).headline
    'kernel'
    """
    loaded = Spec.load(spec)
    require_known(running, fields(Running), "option")
    if not isinstance(data, str | Path | None):
        return run_spec(replace(loaded, refused_file=None), as_pandas(data), running)
    return run_spec(loaded.overridden_by(Spec(file=data)), None, running)


def run_spec(
    spec: Spec, table: pd.DataFrame | None, running: Mapping[str, Any]
) -> Evaluation | Segments:
    """Read the data and evaluate. ``running`` says where, and whether to show progress."""
    table, roles = spec.table_and_roles(table)
    options = {**spec.settings, **running}
    safer = options.get("higher_is_safer"), roles.pop("higher_is_safer")
    options["higher_is_safer"] = [name for names in safer for name in as_tuple(names)]
    if spec.simulate:
        options.setdefault("truth", f"true_{roles['outcome']}")
    if "by" in options:
        return evaluate_segments(table, **roles, **options)
    return evaluate(table, **roles, **options)


def backtest_spec(spec: Spec, design: dict[str, Any], running: dict[str, Any]) -> Backtest:
    """Read the table, with the hidden columns too, and backtest. ``design`` overrides the spec."""
    options = {f.name: spec.settings[f.name] for f in BACKTEST_OPTIONS if f.name in spec.settings}
    options |= design
    extra = [*as_tuple(options.get("hidden")), *as_tuple(options.get("scores"))]
    carried = as_tuple(spec.roles.get("carried"))
    if "decision" in spec.roles or spec.refused_file:
        widened = replace(spec, roles={**spec.roles, "carried": [*carried, *extra]}, evaluate={})
        table, roles = widened.table_and_roles()
        roles["carried"] = carried
        del roles["higher_is_safer"]
    elif spec.file is None:
        raise InputError("No data file is given. Name it after the command, or in the spec.")
    else:
        roles = dict(spec.roles)
        parsed = from_mapping(Roles, {"decision": ""} | roles, "role")
        columns = [name for name in dict.fromkeys([*parsed.columns, *extra]) if name]
        text = [name for name in parsed.text_columns if name]
        table = read_table(
            spec.file, ReadOptions.from_dict(spec.read), columns=columns, text_columns=text
        )
    for notice in Reading.of(table).notices:
        notify(notice, running["progress"])
    return backtest(table, **roles, **options, **running)


def _named_columns(table: Mapping[str, Any], *keys: str) -> list[str]:
    return [COLUMN.check(key, table[key]) for key in keys if table.get(key) is not None]


def _read_toml(path: Path) -> dict[str, Any]:
    too_deep = InputError(f"The spec {path} nests over {_MOST_LEVELS} levels deep. Flatten it.")
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the spec {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"The spec {path} is not TOML in UTF-8: {error}.") from error
    except RecursionError:
        raise too_deep from None
    if _nests_deeper(content, _MOST_LEVELS):
        raise too_deep
    return content


def _nests_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not levels or any(_nests_deeper(item, levels - 1) for item in items)


def _with_refused_weight(table: pd.DataFrame, name: str, stated: float | None) -> pd.DataFrame:
    """Give the refused rows the weight that was stated. With no column, the accepted weigh 1."""
    refused = table[FILE_OF_ORIGIN] == _FILE_LABELS["refused"]
    weights = table[name] if name in table else pd.Series(1.0, table.index).mask(refused)
    if weights[refused].notna().any():
        if stated:
            raise InputError(f"The refused file has its own {name!r}. Drop --refused-weight.")
        return table
    if stated is None:
        raise InputError(
            f"The refused file has no weights in {name!r}. Say how many cases each of its rows "
            "stands for with --refused-weight, which is 1 if it holds them all."
        )
    return table.assign(**{name: as_numbers(weights).mask(refused, stated)})


def _two_file_roles(roles: dict[str, Any]) -> dict[str, Any]:
    for name in roles.keys() & {"decision", "accepted", "refused", "undecided"}:
        raise InputError(
            f"--{name} cannot be given with --refused-file, where the file itself is the decision."
        )
    return roles | {"decision": FILE_OF_ORIGIN, **_FILE_LABELS}
