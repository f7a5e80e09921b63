"""What a new user meets first: the help, the demo, and a drafted spec."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import selective_eval as se
from selective_eval.cli import commands
from selective_eval.cli.topics import LOG_TOPICS, OPE_TOPICS
from selective_eval.simulate.lender import simulate_lender
from tests.demos import DEMO_ONCE


def test_the_help_is_short_and_its_topics_hold_every_other_flag(run_cli):
    short = run_cli("evaluate", "--help").stdout
    assert len(short.splitlines()) <= 50 and short.count("selective-eval evaluate ") >= 3
    assert (
        "--old-cutoff" not in short
        and "--old-cutoff" in run_cli("evaluate", "-h", "lending").stdout
    )
    pages = [short, *(run_cli("evaluate", "--help", topic).stdout for topic in LOG_TOPICS)]
    flags = sorted(one.opts[0] for one in commands.evaluate.params if one.name != "file")
    for text in ("\n".join(pages), run_cli("evaluate", "--help", "all").stdout):
        assert sorted(re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE)) == flags
    wrong = run_cli("evaluate", "--help", "lendng")
    assert wrong.status == 2 and "Did you mean 'lending'" in wrong.stderr


@pytest.mark.parametrize(
    ("command", "topics"), [(commands.evaluate, LOG_TOPICS), (commands.ope, OPE_TOPICS)]
)
def test_a_topic_names_only_options_that_exist(command, topics):
    named = " ".join(x for topic in topics.values() for x in topic.headings.values()).split()
    assert set(named) <= {one.name for one in command.params}


@pytest.mark.parametrize("world", ["judges", "lending"])
def test_the_demo_ends_with_a_true_gain_and_shows_it(world):
    found = (
        DEMO_ONCE(progress=False) if world == "judges" else DEMO_ONCE(world=world, progress=False)
    )
    table = se.simulate_log(cases=2_500, deciders=25, kind="probabilistic")
    values, today = -table["true_failed"], table["accepted"]
    if world == "lending":
        table = simulate_lender()
        values, today = np.where(table["true_failed"], -2_500, 400), table["approved"]
    advised = found.recommend()
    accepted = advised.decide(table).map({"accept": 1, "refuse": 0}).fillna(today)
    true_gain, row = np.mean((accepted - today) * values), advised.strategies.iloc[0]
    assert true_gain > 0 and row["true_gain"] == pytest.approx(true_gain)
    assert row["gain_lower"] < true_gain < row["gain_upper"]
    text = repr(found)
    assert text.endswith(repr(advised)) and "The truth." in text
    assert len(text.splitlines()) <= 25 and "parcelling" not in text


def drafted(table, folder, **options):
    table.to_csv(folder / "log.csv", index=False)
    text = se.draft_spec(folder / "log.csv", folder / "spec.toml", **options).read_text("utf-8")
    return text, tomllib.loads(text)


@pytest.fixture
def loans():
    table = se.simulate_log(cases=900, deciders=9)
    return pd.DataFrame(
        {
            "Loan ID": np.arange(900),
            "Stage": table["accepted"].map({1: "Booked", 0: "Turned down"}),
            "Performance": table["failed"].map({1: "Charged Off", 0: "Fully Paid"}),
            "loanOfficer": table["decider"],
            "debt": table["x"],
            "spend": table["accepted"] * np.arange(900),
            "Points": (700 - 100 * table["score"]).round(),
            "true_failed": table["true_failed"],
        }
    )


def test_init_drafts_a_spec_that_runs_from_anywhere(run_cli, loans, tmp_path):
    loans.to_csv(tmp_path / "log.csv", index=False)
    path = tmp_path / "specs" / "spec.toml"
    assert run_cli("init", tmp_path / "log.csv", "--out", path).status == 0
    text = path.read_text("utf-8")
    spec = tomllib.loads(text)
    assert spec["roles"] == {
        **{"decision": "Stage", "accepted": ["Booked"], "refused": ["Turned down"]},
        **{"outcome": "Performance", "failure": ["Charged Off"], "success": ["Fully Paid"]},
        **{"decider": "loanOfficer", "id": "Loan ID", "features": ["debt"]},
    }
    assert spec["evaluate"] == {"scores": ["Points"], "higher_is_safer": ["Points"]}
    assert all("# GUESS" in x for x in text.splitlines() if re.match(r"(?!file)\w+ = ", x))
    assert f'"Booked" ({(loans["Stage"] == "Booked").sum()})' in text
    assert re.search(r'"spend": .* Left out, as it does not vary among the refused', text)
    assert (
        run_cli(
            "evaluate", "--spec", path, "--method", "worst-case", "--out", tmp_path / "o"
        ).status
        == 0
    )


@pytest.mark.parametrize("target", ["spec.toml", "log.csv", "link.toml"])
def test_init_overwrites_nothing(run_cli, loans, tmp_path, target):
    loans.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "spec.toml").write_text("mine")
    (tmp_path / "link.toml").symlink_to(tmp_path / "not-yet")
    before = (tmp_path / "log.csv").read_bytes()
    done = run_cli("init", tmp_path / "log.csv", "--out", tmp_path / target)
    assert done.status == 2 and "already exists" in done.stderr
    assert (tmp_path / "spec.toml").read_text() == "mine" and (tmp_path / "link.toml").is_symlink()
    assert (tmp_path / "log.csv").read_bytes() == before


def test_a_name_turns_a_yes_or_no_column_round(loans, tmp_path):
    table = pd.DataFrame(
        {
            "detained": np.where(loans["Stage"] == "Booked", "N", "Y"),
            "repaid": loans["Performance"].map({"Fully Paid": 1, "Charged Off": 0}),
            "debt": loans["debt"],
        }
    )
    roles = drafted(table, tmp_path)[1]["roles"]
    assert (roles["accepted"], roles["failure"]) == (["N"], ["0"])


def test_an_unclear_label_is_left_for_the_user(run_cli, loans, tmp_path):
    loans.loc[loans.index[loans["Stage"] == "Booked"][:30], "Performance"] = "Restructured"
    text, spec = drafted(loans, tmp_path)
    assert '# failure = ["Charged Off"]  # TO DO' in text and "success" not in spec["roles"]
    done = run_cli("check", "--spec", tmp_path / "spec.toml")
    assert done.status == 2 and "'Restructured' (30)" in done.stderr


def test_one_status_column_is_both_decision_and_outcome(run_cli, loans, tmp_path):
    table = loans[["debt"]].assign(status=loans["Performance"].fillna("Rejected"))
    roles = drafted(table, tmp_path)[1]["roles"]
    assert roles["decision"] == roles["outcome"] == "status" and roles["refused"] == ["Rejected"]
    checked = run_cli("check", "--spec", tmp_path / "spec.toml").stdout
    assert f"{(loans['Stage'] == 'Booked').sum()} accepted" in checked


def test_two_files_and_reading_options_go_into_the_spec(run_cli, request, tmp_path):
    data, path = request.config.rootpath / "data", tmp_path / "spec.toml"
    files = data / "booked.csv", "--refused-file", data / "declined.csv"
    assert run_cli("init", *files, "--missing", "income=-9", "--out", path).status == 0
    spec = tomllib.loads(path.read_text("utf-8"))
    assert spec["read"] == {"missing": {"income": ["-9"]}} and "decision" not in spec["roles"]
    assert spec["roles"]["not_taken_up"] == ["Not taken up"]
    assert "8,000 cases" in run_cli("check", "--spec", path).stdout


def test_a_table_with_nothing_to_guess_gets_only_things_to_do(tmp_path):
    text, spec = drafted(pd.DataFrame({"a": np.sin(np.arange(50))}), tmp_path)
    assert spec["roles"] == {"features": ["a"]} and '# decision = ""  # TO DO' in text


@settings(max_examples=10)
@given(st.text("\"\\'#=[]\n\x7fé😀 a", min_size=1, max_size=8).map("b{}b".format))
def test_any_name_or_label_stays_text(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("draft")
    table = se.simulate_log(cases=200)[["accepted", "failed", "x"]]
    table[text] = np.where(np.arange(200) % 2, text, "other")
    table.to_parquet(folder / "log.parquet")
    draft = se.draft_spec(folder / "log.parquet", folder / "spec.toml").read_text("utf-8")
    spec = tomllib.loads(draft)
    assert set(spec) == {"file", "roles", "evaluate"}
    assert spec["roles"]["features"] == list(se.read_table(folder / "log.parquet").columns[2:])
