"""Stated limits, flags that would do nothing, and other people's machines."""

import io
import sys

import click
import matplotlib
import pytest

import selective_eval as se
from selective_eval.cli import main

FLAGS = ["--decision", "accepted", "--outcome", "failed", "--features", "x"]
QUICK = {"rates": [0.5], "methods": "worst-case", "progress": False}


@pytest.fixture
def log_file(table, tmp_path):
    table[:400].assign(side=["北", "南"] * 200).to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        ("evaluate", ["--draws", 10**9], "limit is 100,000"),
        ("evaluate", ["--tune", 10**9], "limit is 100,000"),
        ("evaluate", ["--chains", 10**5], "limit is 128"),
        ("evaluate", ["--chains", 100, "--draws", 10**5], "limit is 400,000"),
        (
            "evaluate",
            ["--rates", ",".join(str(k / 2000) for k in range(1, 2000))],
            "limit is 1,000",
        ),
        ("evaluate", ["--score", ""], "it is empty"),
        ("evaluate", ["--refused-weight", 2], "needs --refused-file"),
        ("backtest", ["--repeats", 10**6], "limit is 1,000"),
    ],
)
def test_a_run_that_cannot_be_done_is_refused(run_cli, log_file, command, flags, message):
    done = run_cli(command, log_file, *FLAGS, *flags, "--out", log_file.parent / "out")
    assert done.status == 2 and message in done.stderr


def test_too_many_simulated_cases_are_refused(run_cli, tmp_path):
    done = run_cli("simulate", "--cases", 10**11, "--out", tmp_path / "log.csv")
    assert done.status == 2 and "limit is 10,000,000" in done.stderr


@pytest.mark.parametrize("text", ["a = " + "[" * 5_000 + "]" * 5_000, "roles" + ".a" * 50 + " = 1"])
def test_a_deeply_nested_spec_is_refused(tmp_path, text):
    (tmp_path / "spec.toml").write_text(text)
    with pytest.raises(se.InputError, match="8 levels deep"):
        se.evaluate_spec(tmp_path / "spec.toml")


def test_a_flag_with_nothing_to_do_gets_a_notice(run_cli, log_file):
    flags = ["--group", "side", "--method", "worst-case", "--out", log_file.parent / "out"]
    assert "--group needs a model" in run_cli("evaluate", log_file, *FLAGS, *flags).stderr
    flags = ["--decider", "decider", "--method", "worst-case", "--repeats", 1]
    done = run_cli("backtest", log_file, "--outcome", "true_failed", "--features", "x", *flags)
    assert "Not used: --decider." in done.stderr


def test_a_report_ignores_the_users_matplotlib_settings(table, roles, tmp_path):
    result = se.evaluate(table, **roles, scores="score", **QUICK)
    usual = result.report(tmp_path / "usual.html").read_text(encoding="utf-8")
    with matplotlib.rc_context({"text.usetex": True, "text.color": "white", "font.size": 80}):
        assert result.report(tmp_path / "theirs.html").read_text(encoding="utf-8") == usual
    assert "font cannot show" not in usual


def test_a_name_that_the_font_lacks_is_given_in_the_caption(table, roles, tmp_path):
    result = se.evaluate(table, **roles, scores={"收入": "score", "b": "x"}, **QUICK)
    page = result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "收入" in page.partition("font cannot show")[2][:100]


def test_redirected_output_is_utf8_whatever_the_code_page(log_file, monkeypatch):
    log_file.write_text(log_file.read_text("utf-8").replace("side", "收入"), encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        main(["check", str(log_file), *FLAGS, "--features", "收入"])
    assert "收入".encode() in written.getvalue()


def test_a_star_is_never_expanded_into_file_names(run_cli, monkeypatch):
    asked = []
    monkeypatch.setattr(click.Group, "main", lambda *_, **given: sys.exit(asked.append(given)))
    run_cli("check", "--refused", "*")
    assert asked[0]["windows_expand_args"] is False


@pytest.mark.parametrize("line", ["evaluate.by = 7", "simulate.signal = [[1]]", "read.names = 1"])
def test_a_wrong_type_in_a_spec_is_named(log_file, line):
    (spec := log_file.with_name("spec.toml")).write_text(
        f'file = "log.csv"\nroles = {{decision = "accepted", outcome = "failed"}}\n{line}'
    )
    with pytest.raises(se.InputError, match=line.split()[0].partition(".")[2]):
        se.evaluate_spec(spec)


@pytest.mark.parametrize("role", ["features", "weight"])
def test_units_change_nothing_until_they_are_refused(table, roles, role):
    def rate(unit):
        cases = table.assign(v=(table["x"].abs() + 1) * unit)
        options = {**roles, **QUICK, role: "v", "methods": "imputation"}
        return se.evaluate(cases, **options, scores="score").curve["failure_rate"].item()

    assert [rate(1e90), rate(1e-90)] == pytest.approx([rate(1)] * 2)
    for unit in (1e300, 1e-300):
        with pytest.raises(se.InputError, match=r"column 'v' .* other units"):
            rate(unit)
