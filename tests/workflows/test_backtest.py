import numpy as np
import pandas as pd
import pytest

from selective_eval import InputError, backtest, simulate_log
from selective_eval.evaluate.backtest import accuracy

CHEAP = {"methods": ["imputation", "robust-range"], "repeats": 3, "progress": False}


@pytest.fixture(scope="module")
def labelled():
    return simulate_log(cases=2_000, seed=5)[["x", "true_z", "true_failed"]]


def test_measures_match_a_hand_worked_example():
    curves = pd.DataFrame({"failure_rate": [0.2, 0.1], "lower": [0.1, 0.05], "upper": [0.3, 0.15]})
    found = accuracy(curves.assign(method="m", true_failure_rate=0.25), ["method"], 0.9).iloc[0]
    expected = {"error": 0.1, "bias": -0.1, "coverage": 0.5, "width": 0.15, "interval_score": 1.15}
    assert found[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("design", "bias"),
    [({"insight": 0}, (-0.012, 0.012)), ({}, (-1, -0.025)), ({"hidden": "true_z"}, (-1, -0.025))],
)
def test_imputation_is_biased_only_when_deciders_see_more(labelled, design, bias):
    table = backtest(labelled, outcome="true_failed", features="x", **design, **CHEAP).table
    table = table.set_index("method")
    assert bias[0] < table.loc["imputation", "bias"] < bias[1]
    assert table.loc["robust-range", "coverage"] >= 0.8


def test_a_decision_log_gives_its_labelled_rows(run_cli, table, tmp_path):
    table.to_csv(tmp_path / "log.csv", index=False)
    roles = ["--decision", "accepted", "--outcome", "failed", "--features", "x", "--score", "score"]
    options = ["--repeats", 1, "--method", "cfbi-probit,worst-case", "--out", tmp_path]
    done = run_cli("backtest", tmp_path / "log.csv", *roles, *options)
    assert f"{table['accepted'].sum()} labelled rows of 1,500" in done.stdout
    errors = pd.read_csv(tmp_path / "backtest.csv").set_index("method")["error"]
    assert errors["cfbi-probit"] < 0.05
    assert np.isnan(errors["worst-case"])


def test_a_hidden_column_cannot_be_a_feature(labelled):
    with pytest.raises(InputError, match="both hidden and a feature"):
        backtest(labelled, outcome="true_failed", features="x", hidden="x")
