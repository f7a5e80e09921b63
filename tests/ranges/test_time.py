"""Vintages that change, extracts that lack their early failures, and outcomes with no time."""

import numpy as np
import pandas as pd
import pytest

import selective_eval as se
from benchmarks.hard_cases import DATED, EXTRACT, USUAL, dated_book
from tests.lending.books import check_named


def today(table, **roles):
    result = se.evaluate(table, **USUAL, scores="x", **roles)
    row = result.compare().set_index("quantity").loc["baseline_failure_rate"]
    return result, row[["estimate", "lower", "upper"]].astype(float) / row["baseline_rate"]


def truth(table):
    return table.query("ok == 1")["truth"].mean()


@pytest.mark.parametrize("change", [-1.2, 1.2])
def test_the_range_follows_vintages_that_change(change):
    tables = [dated_book(np.random.default_rng(seed), 2, change) for seed in range(6)]
    rows = pd.DataFrame([today(table, **DATED)[1] - truth(table) for table in tables])
    assert ((rows["lower"] < 0) & (rows["upper"] > 0)).sum() >= 5
    assert abs(rows["estimate"].mean()) < 0.015


@pytest.fixture(scope="module")
def whole():
    return dated_book(np.random.default_rng(0), 4, 0)


def test_missing_early_failures_are_noticed_or_declared(whole):
    extract = whole[~(whole["end"] < EXTRACT)].assign(entry=EXTRACT)
    assert truth(extract) < truth(whole) - 0.03
    for roles, status in (({}, "warn"), ({"entry": "entry"}, "pass")):
        result, row = today(extract, **DATED, **roles)
        assert row["lower"] < truth(whole) < row["upper"]
        check = check_named(result, "follow-up")
        assert check.status == status and check.details["late_entrants"] > 1_000
        assert "pending-outcomes" not in [one.name for one in result.checks]


def test_a_whole_book_and_a_run_of_good_years_are_left_alone(whole):
    good_years = whole[~(whole["end"].notna() & (whole["start"] < EXTRACT))]
    for table in (whole, good_years):
        assert "late_entrants" not in check_named(today(table, **DATED)[0], "follow-up").details


def test_an_entry_is_a_time_where_there_is_a_duration(whole):
    months = (whole["end"].fillna(pd.Timestamp(DATED["as_of"])) - whole["start"]).dt.days / 30.4
    table = whole.assign(months=months, entry=(EXTRACT - whole["start"]).dt.days.clip(0) / 30.4)
    table, roles = table[~(whole["end"] < EXTRACT)], {"duration": "months", "entry": "entry"}
    _, row = today(table, **roles, horizon=12)
    assert row["lower"] < truth(whole) < row["upper"]
    with pytest.raises(se.InputError, match="shorter"):
        today(table, **roles, horizon=30)


@pytest.mark.parametrize("label", ["live", None])
def test_the_range_allows_that_failures_are_known_first(label):
    table = dated_book(np.random.default_rng(1), 2, 0)
    is_old = table["start"] < pd.Timestamp("2025-01-01")
    status = np.select([table["bad"] == 1, is_old], ["bad", "good"], label)
    roles = {"failure": "bad", "success": "good", "pending": label}
    result, row = today(table.assign(bad=status), **roles)
    assert result.incumbent["bad_rate"] > truth(table) + 0.03
    assert row["lower"] < truth(table) < row["upper"]
    assert "missing" in result.summary()["priors"]


def test_a_blank_entry_is_refused_and_the_command_line_takes_a_filled_one(whole, run_cli, tmp_path):
    late = whole["start"] < EXTRACT
    table = whole.assign(entry=whole["start"].mask(late, EXTRACT))
    with pytest.raises(se.InputError, match=r"'entry' is missing.*give that date"):
        today(table.assign(entry=table["entry"].where(late)), **DATED, entry="entry")
    table.to_csv(tmp_path / "book.csv", index=False)
    flags = [part for key, x in DATED.items() for part in (f"--{key.replace('_', '-')}", x)]
    roles = "--decision", "ok", "--outcome", "bad", "--features", "x", "--entry", "entry"
    found = run_cli("check", tmp_path / "book.csv", *roles, *flags)
    assert f"{(late & (table['ok'] == 1)).sum():,}" in found.stdout
