"""`ope` as a user meets it: checks, bad input, files and the command."""

import json
import subprocess
import sys
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from selective_eval import load, ope
from selective_eval.core.messages import InputError
from selective_eval.core.storage import read_saved
from selective_eval.kernel import KernelSettings
from selective_eval.ope.result import OpeResult
from selective_eval.report.numbers import to_its_width

_RNG = np.random.default_rng(0)
LOG = pd.DataFrame({"x": _RNG.normal(size=120).round(3), "action": np.arange(120) % 2, "p": 0.5})
LOG["reward"] = (LOG["x"] + LOG["action"] + _RNG.normal(size=120)).round(3)
TARGET = LOG[["x"]].assign(action=1)
SECOND = pd.DataFrame({"reward": np.linspace(-5, 5, 40)}).assign(y=lambda t: np.sin(t.reward / 2))
LINKED = {"outcomes": SECOND, "outcome": "y"}
FLAGS = ("--context", "x", "--action", "action", "--reward", "reward")


def run(**options):
    roles = {"context": "x", "action": "action", "reward": "reward", "draws": 20}
    return ope(**{"log": LOG, "target": TARGET, **roles, **options})


def statuses(result):
    return {check.name: check.status for check in result.checks}


@pytest.fixture(scope="module")
def result():
    target = {"all": TARGET, "<b>$none$": TARGET.assign(action=0)}
    return run(target=target, propensity="p", **LINKED)


@pytest.fixture
def command(tmp_path, run_cli):
    def call(*flags, log=LOG, target=TARGET, **written):
        for name, table in {"log": log, "target": target, "second": SECOND}.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False, **written)
        files = tmp_path / "log.csv", "--target", tmp_path / "target.csv"
        return run_cli("ope", *files, *FLAGS, "--out", tmp_path / "out", *flags)

    return call


def test_good_data_passes_every_testable_check(result):
    assert {name for name, status in statuses(result).items() if status != "pass"} == {
        "nothing-hidden"
    }


@pytest.mark.parametrize(
    ("options", "name", "status"),
    [
        ({"target": TARGET.assign(x=TARGET["x"] + 6)}, "support", "fail"),
        ({"log": LOG.assign(action=1 * (LOG["x"] > -0.3))}, "support", "warn"),
        ({"target": TARGET.assign(action=[7] + [1] * 119)}, "actions-logged", "warn"),
        ({**LINKED, "outcomes": SECOND.query("reward < 2")}, "reward-range", "warn"),
        ({"log": LOG.head(20)}, "sample-size", "warn"),
        ({"settings": KernelSettings(solver="low-rank", max_rank=3)}, "low-rank", "warn"),
        ({"log": LOG.assign(propensity=0.1)}, "importance-weights", "warn"),
        ({"propensity": "p", "action_kind": "continuous"}, "importance-weights", "not-testable"),
    ],
)
def test_each_check_can_fire(options, name, status):
    assert statuses(run(**options))[name] == status


def test_an_action_never_logged_keeps_its_prior_variance():
    values = run(target={"seen": TARGET, "new": TARGET.assign(action=2)}).values
    sd = values.query("method == 'bayes-cfme'").set_index("policy")["sd"]
    assert sd["new"] > 2 * sd["seen"]


def test_weighting_leaves_unlogged_contexts_empty(tmp_path):
    result = run(target=TARGET.assign(x=TARGET["x"] + 1e-4), propensity="p", **LINKED)
    values = result.values.set_index("method")["value"]
    assert values.isna().to_dict() == {
        name: name in ("ips", "snips", "doubly-robust") for name in values.index
    }
    assert "not available" in result.report(tmp_path / "page.html").read_text()


def test_a_look_up_table_is_noticed_and_can_be_applied():
    log = LOG.assign(x=np.where(LOG["x"] > 1, "rare", "common"))
    table = pd.DataFrame({"x": ["rare", "common"], "action": [0, 1]})
    assert statuses(run(log=log, target=table))["target-contexts"] == "warn"
    applied = run(log=log, target=table, logged_contexts=True)
    direct = run(log=log, target=lambda cases: 1 * (cases["x"] == "common"))
    assert_frame_equal(applied.values, direct.values)


def test_binary_rewards_stay_probabilities(tmp_path):
    result = run(log=LOG.assign(reward=np.arange(120) == 0), propensity="p")
    values = result.values.dropna(subset="upper")
    assert (values["lower"] >= 0).all()
    assert (values["upper"] > 0.01).all()
    assert result.statistics[["value", "lower", "upper"]].stack().between(0, 1).all()
    assert (result.write(tmp_path) / "report.html").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": "X"}, "Did you mean 'x'"),
        ({"context": ["x", "reward"]}, "named twice"),
        (
            {"log": LOG.assign(reward=LOG["reward"].mask(LOG.index == 4))},
            "data row 5.*`drop_incomplete`",
        ),
        (
            {"log": LOG.assign(x=[*LOG["x"][1:], "n/k"])},
            "In the log: Column 'x' holds mostly numbers.* first 'n/k'",
        ),
        ({"log": LOG.assign(x=[f"id{n}" for n in range(120)])}, "looks like an id"),
        ({"log": LOG.assign(reward=np.inf)}, "In the log: Column 'reward' is inf"),
        ({"log": LOG.assign(reward=1)}, "always 1"),
        ({"log": LOG.assign(action=[" ", *"ab" * 59, "a"])}, "1 of 120 rows"),
        ({"log": LOG.head(3)}, "At least 5"),
        ({"log": LOG.assign(p=0.0), "propensity": "p"}, r"\(0, 1\]"),
        ({"log": LOG.assign(propensity=1.2)}, "'1.2' in 120 rows"),
        ({"target": TARGET.assign(probability=0.6)}, "sum to 0.6 for x="),
        ({"target": TARGET.assign(probability=-1)}, "from 0 to 1"),
        ({"target": TARGET.assign(prob=1)}, "Rename it 'probability'"),
        ({"target": TARGET.head(0)}, "no complete rows"),
        ({"target": TARGET.head(9), "logged_contexts": True}, "gives no action for"),
        ({"target": lambda _: [1, 0]}, "returned shape"),
        ({"target": {"(logged)": TARGET}}, "Rename one"),
        ({"methods": "bayes_cfme"}, "Did you mean 'bayes-cfme'"),
        ({"methods": None}, "leave it out for the default"),
        ({"action": ["action", "x"]}, "`action`"),
        ({"levels": 0.8}, "Did you mean 'level'"),
        ({"methods": "cfmp"}, "needs a second data set"),
        ({"methods": "ips"}, "`propensity`"),
        ({"outcome": "y"}, "go together"),
        ({"baseline": "other"}, "no policy 'other'"),
        ({"level": 95}, "between 0 and 1"),
        ({"seed": -1}, "whole number"),
        ({"functions": {"total": np.sum}}, "one finite number for each"),
        ({"settings": KernelSettings(lengthscales={"action": 1})}, "no numeric input 'action'"),
        ({"settings": KernelSettings(outcome_ridge=1)}, "only with `outcomes`"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        run(**options)


def test_dropped_rows_and_the_action_kind_are_stated():
    about = run(
        log=LOG.assign(action=LOG["action"].mask(LOG.index < 3)), drop_incomplete=True
    ).about
    assert about["logged_rows"] == 117
    assert "3 of 120 rows" in about["notices"][0]
    assert "read as discrete" in about["notices"][1]
    assert run(target=TARGET.assign(action=0.5)).about["inputs"]["action"] == "numeric"


def test_a_result_is_immutable_and_survives_saving(result, tmp_path):
    with pytest.raises(FrozenInstanceError):
        result.level = 0.5
    table = result.cdf
    table.loc[:, "value"] = -1.0
    loaded = OpeResult.from_saved(read_saved(result.save(tmp_path / "ope.nc")))
    assert loaded.cdf["value"].min() >= 0
    for name in ("values", "variances", "differences", "statistics", "cdf", "witness"):
        assert_frame_equal(getattr(loaded, name), getattr(result, name))
    assert loaded.checks == result.checks
    page = loaded.report(tmp_path / "loaded.html").read_text()
    assert page == result.report(tmp_path / "fresh.html").read_text()
    assert "&lt;b&gt;$none$" in page
    assert "<b>$none$" not in page


def test_a_result_saved_by_the_first_release_opens(tmp_path):
    old = OpeResult.from_saved(read_saved(Path(__file__).with_name("ope-format-1.nc")))
    assert old.policies == ("all",)
    assert old.values["value"][0] == pytest.approx(0.4116, abs=1e-4)
    assert "bayes-cfmp" in old.report(tmp_path / "page.html").read_text()


def test_a_result_saved_in_format_2_opens():
    saved = load(Path(__file__).with_name("ope-format-2.nc"))
    assert saved.values["value"][0] == pytest.approx(1.1078, abs=1e-4)
    assert saved.differences["baseline"].tolist() == ["(logged)"] * len(saved.methods)
    assert (saved.headline, saved.verdicts, len(saved.effects)) == ("bayes-cfme", {}, 0)


def test_the_report_command_rebuilds_the_outputs(result, tmp_path, run_cli):
    first = result.write(tmp_path / "first")
    assert run_cli("report", first / "ope.nc", "--out", tmp_path / "again").status == 0
    for name in ("report.html", "values.csv", "summary.json"):
        assert (tmp_path / "again" / name).read_bytes() == (first / name).read_bytes()


def test_arviz_draws_are_joint():
    import arviz

    result = run(target={"all": TARGET, "none": TARGET.assign(action=0)}, draws=2000)
    trace = result.to_arviz()
    draws = trace["posterior"]["value"].sel(estimator="bayes-dr")
    gap, exact = (
        draws.sel(policy="all") - draws.sel(policy="none"),
        result.difference("all", "none"),
    )
    assert float(gap.std()) == pytest.approx(exact["sd"], rel=0.03)
    assert len(arviz.summary(trace)) == 6


def test_the_command_matches_its_python_twin(command, tmp_path):
    done = command("--outcomes", tmp_path / "second.csv", "--outcome", "y", "--ridge", "0.5")
    assert done.status == 0
    values = pd.read_csv(tmp_path / "out" / "values.csv")
    assert "bayes-cfmp" in set(values["method"])
    headline = values.set_index("method").loc["bayes-dr", ["value", "lower", "upper"]]
    assert f"by bayes-dr:\n  target: {to_its_width(*headline)}" in done.stdout
    assert list(values)[:5] == ["policy", "method", "value", "lower", "upper"]
    expected = run(**LINKED, settings=KernelSettings(ridge=0.5)).values
    assert_frame_equal(values, expected, check_dtype=False)
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["files"]["log"]["sha256"]


def test_ids_keep_their_zeros_and_policies_their_names(command, tmp_path):
    log = LOG.assign(action=np.where(LOG["action"], "007", "7"))
    names = {"-1": "007", "-0.5": "7.0", "0": "7", "1.5": "07"}
    target = pd.concat(TARGET.assign(policy=name, action=code) for name, code in names.items())
    done = command("--strict", "--method", "bayes-cfme", log=log, target=target)
    assert done.status == 3
    assert "never logged ('07')" in done.stdout
    values = pd.read_csv(tmp_path / "out" / "values.csv", dtype={"policy": str})
    value = values.set_index("policy")["value"]
    assert list(value.index) == list(names)
    assert value["-1"] - 0.5 > value["-0.5"] == pytest.approx(value["0"])


def test_decimal_commas_and_a_reading_flag_for_one_file(command):
    log = LOG.assign(action=LOG["x"][::-1].to_numpy(), reward=[-9, *LOG["reward"][1:]])
    flags = "--missing", "reward=-9", "--drop-incomplete", "--method", "cfme"
    done = command(*flags, log=log, target=TARGET.assign(action=0.25), sep=";", decimal=",")
    assert done.status == 0
    assert "read as continuous" in done.stderr
    assert "1 of 120 rows" in done.stderr


@pytest.mark.parametrize(
    "flags", [("--ridge", "-1"), ("--lengthscale", "x"), ("--kernel", "cubic"), ("--text", "z")]
)
def test_bad_flags_exit_with_one_message(command, flags):
    done = command(*flags)
    assert (done.status, done.stdout) == (2, "")
    assert "Error:" in done.stderr


def test_help_imports_nothing_heavy():
    code = "import sys, selective_eval.cli; print({'pandas', 'scipy', 'pymc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_star_recovers_the_trials_early_effect(public_data):
    pupils = pd.read_csv(public_data / "star.csv.gz")
    target = {"small": lambda _: "small", "regular": lambda _: "regular"}
    roles = {"context": ["gender", "lunchk"], "action": "stark", "reward": "mathk"}
    effect = ope(pupils, **roles, target=target, drop_incomplete=True).difference(
        "small", "regular"
    )
    means = pupils.groupby("stark")["mathk"].mean()
    assert abs(effect["value"] - (means["small"] - means["regular"])) < effect["sd"]
