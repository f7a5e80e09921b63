"""The public names: their examples run, and each option is one thing under three names."""

import ast
import doctest
import inspect
import pickle
import re
import subprocess
import sys
from dataclasses import MISSING, fields

import pytest

import selective_eval as se
from selective_eval import kernel
from selective_eval.cli import commands
from selective_eval.core.options import default_of, flag_of, options_of
from selective_eval.evaluate.settings import EVALUATE_OPTIONS, Running
from selective_eval.evaluate.spec import Spec
from selective_eval.log.roles import Roles
from tests.demos import DEMO_ONCE

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (se, se.plots, kernel)
    for name in module.__all__
}
WITH_EXAMPLES = [
    name
    for name, thing in PUBLIC.items()
    if inspect.isfunction(thing) or (inspect.isclass(thing) and ">>>" in thing.__doc__)
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_every_public_function_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(se, "demo", DEMO_ONCE)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize(
    ("declared", "function", "table"),
    [(fields(Roles), se.DecisionLog, "roles"), (EVALUATE_OPTIONS, se.evaluate, "evaluate")],
)
def test_an_option_is_a_flag_a_keyword_and_a_spec_key(declared, function, table):
    flags = {parameter.name: parameter.opts for parameter in commands.evaluate.params}
    for option in filter(flag_of, declared):
        assert flags[option.name] == [flag_of(option)]
        assert option.name in function.__doc__.splitlines()
        assert option.name in getattr(Spec(**{table: {option.name: "any"}}), table)


def test_the_source_of_evaluate_has_every_keyword_with_its_default():
    """An editor reads the source, and not the signature that a decorator sets."""
    written = ast.parse(inspect.getsource(se.evaluate)).body[0].args.kwonlyargs
    declared = {one.name: one for one in (*fields(Roles), *EVALUATE_OPTIONS, *options_of(Running))}
    assert [one.arg for one in written[:2]] == ["decision", "outcome"]
    assert {one.arg for one in written} == set(declared)
    for name, default in se.evaluate.__kwdefaults__.items():
        usual = default_of(declared[name])
        assert default == usual or (default is None and (usual in (MISSING, {}) or name == "rates"))
    assert se.evaluate.__doc__.index("\ndecision\n") < se.evaluate.__doc__.index("\nscores\n")
    with pytest.raises(se.InputError, match="Did you mean 'decider'"):
        se.evaluate(se.simulate_log(cases=100), decision="accepted", outcome="failed", decidr="d")


def test_the_api_reference_has_every_public_name(request):
    page = (request.config.rootpath / "docs/api.md").read_text("utf-8")
    assert set(re.findall(r"\.\. auto\w+:: (?:selective_eval\.)?(\w+)", page)) >= set(se.__all__)


def test_importing_a_workflows_package_leaves_its_function_in_place():
    script = """
import selective_eval.evaluate.study, selective_eval.ope.study
from selective_eval import evaluate, ope
print(callable(evaluate), callable(ope))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True"], done.stderr


def test_the_package_can_be_sent_to_a_worker_with_a_function_that_uses_it():
    assert pickle.loads(pickle.dumps(se)) is se
