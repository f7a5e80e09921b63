import json
import subprocess
import sys

import pandas as pd
import pytest

from selective_eval import InputError, ReadOptions, evaluate_spec
from selective_eval.core.options import take
from selective_eval.evaluate.settings import Analysis, Candidates
from selective_eval.evaluate.spec import Spec
from selective_eval.log.roles import Roles
from selective_eval.simulate.settings import Dealing

ROLES = ["--decision", "accepted", "--outcome", "failed", "--features", "x", "--decider", "decider"]
CHEAP = ["--method", "worst-case", "--method", "imputation", "--score", "score"]


@pytest.fixture
def file(table, tmp_path):
    table.to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_evaluate_writes_its_files_and_report_rewrites_them(run_cli, file, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    options = ["--method", "cfbi-probit", "--rates", "0.1,0.5", "--chains", 2]
    done = run_cli("evaluate", file, *ROLES, *CHEAP, *options, "--out", first)
    assert done.status == 0
    assert "Fitting" in done.stderr
    assert "Fitting" not in done.stdout
    curve = pd.read_csv(first / "curve.csv")
    assert set(curve["acceptance_rate"]) == {0.1, 0.5}
    assert curve.query("method == 'worst-case'")["failure_rate"].isna().all()
    assert json.loads((first / "summary.json").read_text("utf-8"))["converged"] is True
    assert run_cli("report", first / "evaluation.nc", "--out", second).status == 0
    for name in ("curve.csv", "summary.json", "report.html"):
        assert (first / name).read_bytes() == (second / name).read_bytes()


def test_check_prints_the_contracted_json(run_cli, file, table):
    found = json.loads(run_cli("check", file, *ROLES, "--json").stdout)
    counts = [found[name] for name in ("cases", "deciders", "accepted", "failures")]
    assert counts == [1_500, 15, table["accepted"].sum(), table["failed"].sum()]
    assert found["features"]["x"]["mean"] == pytest.approx(table["x"].mean())
    assert {check["name"] for check in found["checks"]} >= {"balance", "leniency-spread", "leakage"}


def test_help_and_check_never_import_pymc(file):
    script = (
        "import sys; from selective_eval.cli import cli\n"
        "cli.main(['--help'], standalone_mode=False); assert 'pandas' not in sys.modules\n"
        "cli.main(sys.argv[1:], standalone_mode=False); assert 'pymc' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "check", file, *ROLES], capture_output=True
    )
    assert done.returncode == 0, done.stderr


def test_strict_turns_a_failed_check_into_status_3(run_cli, table, tmp_path):
    table.assign(x=table["accepted"] + 0.01 * table["x"]).to_csv(tmp_path / "leaky.csv")
    assert run_cli("check", tmp_path / "leaky.csv", *ROLES).status == 0
    assert run_cli("check", tmp_path / "leaky.csv", *ROLES, "--strict").status == 3


def test_two_files_give_the_same_answer_as_one(run_cli, file, table, tmp_path):
    accepted = table["accepted"] == 1
    table[accepted].drop(columns="accepted").to_excel(tmp_path / "booked.xlsx", index=False)
    table.loc[~accepted, ["score", "x", "decider"]].to_csv(tmp_path / "declined.csv", sep=";")
    run_cli("evaluate", file, *ROLES, *CHEAP, "--out", tmp_path / "one")
    files = [tmp_path / "booked.xlsx", "--refused-file", tmp_path / "declined.csv"]
    assert run_cli("evaluate", *files, *ROLES[2:], *CHEAP, "--out", tmp_path / "two").status == 0
    curves = (pd.read_csv(tmp_path / name / "curve.csv") for name in ("one", "two"))
    pd.testing.assert_frame_equal(*curves, atol=1e-8)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--score", "scor"], "Did you mean 'score'"),
        (["--stratum", "x"], "--strata"),
        (["--rates", "half"], "'half' is not a valid"),
        (["--decider", "x"], "takes one column"),
        (["--spec", "absent.toml"], "Cannot read the spec"),
        (["--refused-file", "other.csv"], "--decision cannot be given"),
    ],
)
def test_bad_usage_gets_status_2_and_one_message(run_cli, file, tmp_path, extra, message):
    done = run_cli("evaluate", file, *ROLES, *extra, "--out", tmp_path)
    assert (done.status, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("out", ["log.csv/inside", "."])
def test_a_bad_output_folder_is_found_before_sampling(run_cli, file, tmp_path, out):
    source = tmp_path / "curve.csv"
    source.write_bytes(file.read_bytes())
    done = run_cli("evaluate", source, *ROLES, "--out", tmp_path / out)
    assert done.status == 2
    assert "--out" in done.stderr
    assert "Fitting" not in done.stderr
    assert source.read_bytes() == file.read_bytes()


def test_flags_override_a_spec_whose_paths_start_at_its_folder(run_cli, file, tmp_path):
    spec = tmp_path / "spec.toml"
    spec.write_text(
        'file = "log.csv"\n[roles]\ndecision = "accepted"\noutcome = "failed"\nfeatures = ["x"]\n'
        '[evaluate]\nmethods = ["worst-case"]\nrates = [0.2]\n'
    )
    assert list(evaluate_spec(spec, progress=False).curve["acceptance_rate"]) == [0.2]
    run_cli("evaluate", "--spec", spec, "--rates", "0.7", "--out", tmp_path)
    assert list(pd.read_csv(tmp_path / "curve.csv")["acceptance_rate"]) == [0.7]
    spec.write_text(spec.read_text().replace("features", "featurs"))
    assert "Did you mean 'features'" in run_cli("check", "--spec", spec).stderr


def check_values(spec):
    """Build every group of options that a run would, without the data."""
    Roles(**{"decision": "(made)", **spec.roles})
    ReadOptions.from_dict(spec.read)
    settings = spec.settings
    take(Candidates, settings), take(Analysis, settings)
    assert set(settings) <= {"by"}
    if spec.simulate:
        Dealing(outcome=spec.roles["outcome"], **spec.simulate)


def test_every_ready_spec_is_valid(request):
    paths = sorted((request.config.rootpath / "models").glob("*.toml"))
    assert len(paths) >= 4
    for path in paths:
        check_values(Spec.load(path))


@pytest.mark.parametrize(
    "junk",
    [
        {"priors": {"cfbi": {"junk": "Normal(mu=0, sigma=1)"}}},
        {"priors": {"cfbi-probit": {"rho": "junk"}}},
        {"evaluate": {"methods": ["junk"]}},
        {"sampler": {"draws": "junk"}},
    ],
)
def test_junk_in_a_spec_is_named(junk):
    with pytest.raises(InputError, match="junk"):
        check_values(Spec(roles={"outcome": "failed"}, **junk))


@pytest.mark.parametrize(
    ("spec", "data", "check", "status"),
    [
        ("amex", "amex.csv", "leniency-spread", "not-testable"),
        ("seattle", "seattle_stops.csv.gz", "balance", "fail"),
        ("philadelphia", "philadelphia_bail.csv.gz", "leniency-spread", "fail"),
        ("compas", "compas.csv", "balance", "pass"),
    ],
)
def test_ready_specs_read_their_public_data(
    run_cli, request, public_data, spec, data, check, status
):
    spec = request.config.rootpath / "models" / f"{spec}.toml"
    found = json.loads(run_cli("check", public_data / data, "--spec", spec, "--json").stdout)
    assert {one["name"]: one["status"] for one in found["checks"]}[check] == status


def test_the_demo_draws_the_true_curve(run_cli, tmp_path):
    assert run_cli("demo", "--out", tmp_path, "--quiet").status == 0
    assert pd.read_csv(tmp_path / "curve.csv")["true_failure_rate"].notna().all()
    assert json.loads((tmp_path / "summary.json").read_text("utf-8"))["converged"] is True
