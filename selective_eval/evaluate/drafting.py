"""Draft a commented spec from a data file, for its user to correct."""

import json
import os
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from selective_eval.core import InputError, notify
from selective_eval.core.options import help_of, options_of
from selective_eval.core.outputs import user_path, write_text
from selective_eval.evaluate.guessing import (
    MOST_LABELS,
    Guess,
    Guesses,
    guess_roles,
    with_few_labels,
)
from selective_eval.log.roles import FILE_OF_ORIGIN, Roles
from selective_eval.tables.frames import as_categories, holds_dates
from selective_eval.tables.options import ReadOptions
from selective_eval.tables.read import read_table
from selective_eval.tables.stack import read_stacked

_WIDTH = 100
_MOST_ROWS = 100_000
_HEADER = """\
# A draft. Every line that is marked GUESS was guessed from names and values, and may be wrong.
# Correct those, complete any TO DO, and test the result with: selective-eval check --spec THIS_FILE
# `selective-eval evaluate --help all` lists the other keys, as flags.
"""
_ROLES = {declared.name: declared for declared in options_of(Roles)}


def draft_spec(
    file: str | Path,
    out: str | Path = "spec.toml",
    *,
    refused_file: str | Path | None = None,
    options: ReadOptions | None = None,
) -> Path:
    """Read a log, and write a spec with a guess at each column's role.

    Each guess is marked as one, with its reason. Comments list the labels that were found.

    Parameters
    ----------
    file
        The log, in any format that :func:`read_table` reads.
    out
        The spec to write. If it exists, nothing is written.
    refused_file
        The refused cases, if ``file`` has only the accepted.
    options
        How to read the files. They are written into the spec.

    Returns
    -------
    pathlib.Path
        The spec, for :func:`evaluate_spec`.

    Examples
    --------
    >>> import selective_eval as se
    >>> se.simulate_log(cases=500).to_csv("log.csv", index=False)
    >>> draft = se.draft_spec("log.csv", "log.toml").read_text()
    >>> 'decision = "accepted"  # GUESS: from which rows have an outcome' in draft
    True
    """
    out, options = user_path(out), options or ReadOptions()
    if os.path.lexists(out):
        raise InputError(f"{out} already exists, and was left as it is. Give --out a new name.")
    files = {"file": file, "refused_file": refused_file}
    paths = {key: user_path(path) for key, path in files.items() if path}
    table = _read(paths, options)
    refused = (table.pop(FILE_OF_ORIGIN) == "refused_file") if refused_file else None
    rows = _rows_to_guess_from(table)
    guesses = guess_roles(table.loc[rows], None if refused is None else refused[rows].to_numpy())
    lines = [
        _HEADER,
        *(f"{key} = {_toml(_seen_from(out, path))}" for key, path in paths.items()),
        *_read_table_lines(options),
        *_role_lines(table, guesses),
        *_evaluate_lines(guesses),
        *_column_lines(table, guesses),
    ]
    return write_text(out, "\n".join(lines) + "\n")


def _read(paths: Mapping[str, Path], options: ReadOptions) -> pd.DataFrame:
    """Every column. Labels are read again as text, so that "Y" is shown as it was typed."""

    def read(**columns: Any) -> pd.DataFrame:
        if len(paths) == 1:
            return read_table(paths["file"], options, **columns)
        return read_stacked(paths, FILE_OF_ORIGIN, options, **columns)

    table = read()
    for notice in table.attrs.pop("notices"):
        notify(notice)
    yes_or_no = [name for name in table if pd.api.types.is_bool_dtype(table[name])]
    if yes_or_no:
        table[yes_or_no] = read(text_columns=yes_or_no)[yes_or_no]
    table.attrs = {}
    return table


def _rows_to_guess_from(table: pd.DataFrame) -> pd.Index:
    """A sample is enough, if it has every label of a possible decision or outcome."""
    if len(table) <= _MOST_ROWS:
        return table.index
    firsts = table[with_few_labels(table)].apply(lambda column: ~column.duplicated()).any(axis=1)
    return table.sample(_MOST_ROWS, random_state=0).index.union(firsts.index[firsts])


def _seen_from(spec: Path, data: Path) -> str:
    """A spec's paths start from its own folder."""
    folder, data = spec.parent.resolve(), data.parent.resolve() / data.name
    is_near = len(set(folder.parents) & set(data.parents)) > 1 or folder in data.parents
    return Path(os.path.relpath(data, folder) if is_near else data).as_posix()


def _toml(value: Any) -> str:
    """JSON's strings, numbers and lists are TOML's too, and they hold no line break."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent="# ", subsequent_indent="#     ")


def _read_table_lines(options: ReadOptions) -> Iterator[str]:
    if given := options.to_dict():
        yield "\n[read]"
        yield from (f"{key} = {_toml(value)}" for key, value in given.items())


def _guess_lines(key: str, guess: Guess, likely: list[str] | None = None) -> Iterator[str]:
    if guess.value is None:
        blank = "" if key in ("decision", "outcome") else likely or []
        yield f"# {key} = {_toml(blank)}  # TO DO: {guess.reason}"
        return
    line = f"{key} = {_toml(guess.value)}  # GUESS: {guess.reason}"
    if len(line) <= _WIDTH or isinstance(guess.value, str):
        yield line
    else:
        yield f"{key} = [  # GUESS: {guess.reason}"
        yield from (f"    {_toml(name)}," for name in guess.value)
        yield "]"


def _role_lines(table: pd.DataFrame, guesses: Guesses) -> Iterator[str]:
    yield "\n[roles]"
    for place, (key, guess) in enumerate(guesses.roles.items()):
        if place and key in ("outcome", "decider", "id", "features"):
            yield ""
        yield from _guess_lines(key, guess, guesses.suggested.get(key))
        if key in ("decision", "outcome") and isinstance(guess.value, str):
            yield from _comment(f"Its labels: {_contents(table[guess.value])}.")
        if key == "failure" and guess.value is None:
            yield "# Name any others in success, pending or not_taken_up."
    if guesses.left_out:
        yield from _comment(f"Left out (the end says why): {_toml(list(guesses.left_out))}")
    yield "\n# These may apply too. To use one, remove the # before its key."
    if "decider" not in guesses.roles:
        yield from _suggestion("decider", "")
    for key, names in guesses.suggested.items():
        if key not in guesses.roles:
            yield from _suggestion(key, names if _ROLES[key].default == () else names[0])
    yield "# If a cut-off or a rule made the decisions, declare it: see old_cutoff and old_rule in"
    yield "# `selective-eval evaluate --help lending`. For cases too young to judge, see horizon."


def _suggestion(key: str, value: str | list[str]) -> Iterator[str]:
    yield from _comment(help_of(_ROLES[key]))
    yield f"# {key} = {_toml(value)}"


def _evaluate_lines(guesses: Guesses) -> Iterator[str]:
    yield "\n[evaluate]"
    for key, guess in guesses.evaluate.items():
        yield from _guess_lines(key, guess)
    yield '# failure_definition = ""  # For the report, such as "90 days past due within a year"'
    yield "# gain = 400  # With both amounts, the recommendation seeks profit"
    yield "# loss = 2500"


def _column_lines(table: pd.DataFrame, guesses: Guesses) -> Iterator[str]:
    yield f"\n# The columns of the {len(table):,} rows:"
    for name in table:
        why = f" Left out, as {guesses.left_out[name]}." if name in guesses.left_out else ""
        yield from _comment(f"{_toml(name)}: {_contents(table[name])}.{why}")


def _contents(column: pd.Series) -> str:
    """A column's labels with their counts, or else its kind."""
    blank = [f"blank ({column.isna().sum():,})"] if column.isna().any() else []
    if (count := column.nunique()) > MOST_LABELS:
        kind = "numbers" if column.dtype.kind in "iuf" else "texts"
        return ", ".join(
            [f"{count:,} different {'dates' if holds_dates(column) else kind}", *blank]
        )
    counts = as_categories(column).value_counts()
    return ", ".join([*(f"{_toml(label)} ({n:,})" for label, n in counts.items()), *blank])
