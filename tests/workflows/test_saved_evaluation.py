from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from selective_eval import evaluate, load
from tests.report.test_page import read

SAVED = Path(__file__).parent / "saved"


def test_an_evaluation_comes_back_whole(evaluation, table, tmp_path):
    loaded = load(evaluation.save(tmp_path / "evaluation.nc"))
    assert loaded.summary() == evaluation.summary()
    pd.testing.assert_frame_equal(loaded.curve, evaluation.curve)
    xr.testing.assert_equal(loaded.posterior, evaluation.posterior)
    # Every model's outcome draws are made again, to the last one.
    again = loaded.with_scores({"again": table["score"]}).curve.query("policy == 'again'")
    np.testing.assert_allclose(again[["lower", "upper"]], evaluation.curve[["lower", "upper"]])


@pytest.mark.parametrize("index", ["text", "two levels", "dates"])
def test_awkward_names_and_indexes_survive(table, tmp_path, index):
    rows = np.arange(len(table))
    labels = {
        "text": pd.Index([f"0{row}" for row in rows], name="id/no."),
        "two levels": pd.MultiIndex.from_arrays([rows // 10, rows % 10]),
        "dates": pd.date_range("2020-01-01", periods=len(table), freq="h"),
    }[index]
    table = table.set_axis(labels).rename(columns={"x": "debt/income é", "score": "=a/b"})
    roles = {"decision": "accepted", "outcome": "failed", "features": "debt/income é"}
    result = evaluate(table, **roles, scores="=a/b", methods="kernel", progress=False)
    loaded = load(result.save(tmp_path / "evaluation.nc"))
    pd.testing.assert_frame_equal(
        loaded.log.cases, result.log.cases, check_freq=False, check_index_type=index != "dates"
    )
    assert loaded.policies == ("=a/b",)


def test_a_failure_while_reporting_does_not_cost_the_fit(evaluation, tmp_path, monkeypatch):
    def broken(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr("jinja2.Template.render", broken)
    with pytest.raises(MemoryError):
        evaluation.write(tmp_path)
    assert load(tmp_path / "evaluation.nc").verdicts == evaluation.verdicts
    assert not (tmp_path / "report.html").exists()


def test_a_file_of_format_1_opens_and_its_draws_still_give_its_curve(tmp_path):
    """Never regenerate this file: it stands for what users have saved."""
    loaded = load(SAVED / "evaluation-format-1.nc")
    assert set(loaded.fits) == {"cfbi-flexible", "cfbi-probit", "cfbi", "kernel"}
    assert (len(loaded.log), loaded.policies) == (300, ("score",))
    again = loaded.with_scores({"again": loaded.log.cases["score"]}).curve
    again = again[(again["policy"] == "again") & again["method"].isin(loaded.fits)]
    stored = loaded.curve[loaded.curve["method"].isin(loaded.fits)]
    np.testing.assert_allclose(again["failure_rate"], stored["failure_rate"], atol=0.003)
    assert loaded.report(tmp_path / "report.html").stat().st_size > 50_000


def test_an_older_file_gains_intervals_for_new_cases_and_its_verdict_says_that_it_is_old():
    loaded = load(SAVED / "evaluation-format-1.nc")
    rows = loaded.curve[loaded.curve["method"].isin(loaded.fits)]
    assert (
        (rows["future_upper"] - rows["future_lower"]) > 0.9 * (rows["upper"] - rows["lower"])
    ).all()
    assert "saved by an earlier release" in read(loaded)[0]
