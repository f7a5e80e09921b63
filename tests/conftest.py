"""Fixtures that every part of the suite may use."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from selective_eval.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Finished(exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which cannot be shipped with the project."""
    folder = os.environ.get("SELECTIVE_EVAL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set SELECTIVE_EVAL_DATA to a folder of the public data sets to run this")
    return Path(folder)
