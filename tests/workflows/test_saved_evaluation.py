import numpy as np
import pandas as pd
import pytest
import xarray as xr

from selective_eval import evaluate, load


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
