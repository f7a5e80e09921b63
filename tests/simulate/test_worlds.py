import numpy as np
import pandas as pd
import pytest

from selective_eval import InputError, deal, simulate_log


@pytest.mark.parametrize("kind", ["random", "batch", "independent", "probabilistic"])
def test_deciders_accept_at_their_leniency_and_refusals_have_no_outcome(kind):
    table = simulate_log(cases=40_000, deciders=8, kind=kind, seed=1)
    rates = table.groupby("decider")[["accepted", "true_leniency"]].mean()
    np.testing.assert_allclose(rates["accepted"], rates["true_leniency"], atol=0.025)
    accepted = table["accepted"] == 1
    assert table.loc[~accepted, "failed"].isna().all()
    assert (table.loc[accepted, "failed"] == table.loc[accepted, "true_failed"]).all()
    gap = table.loc[~accepted, "true_z"].mean() - table.loc[accepted, "true_z"].mean()
    assert abs(gap) < 0.05 if kind == "random" else gap > 0.3


def test_the_true_curve_matches_numerical_integration():
    table = simulate_log(cases=400_000, seed=2).sort_values("score")
    found = table["true_failed"].cumsum().to_numpy()[[39_999, 199_999, 359_999]] / 400_000
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    x = np.sort(table["x"])[50::100]
    chances = (weights / weights.sum()) @ (1 / (1 + np.exp(-x - np.sqrt(1.1) * nodes[:, None])))
    np.testing.assert_allclose(found, chances.cumsum()[[399, 1_999, 3_599]] / 4_000, atol=0.002)


def test_dealing_keeps_the_truth_and_hides_refused_outcomes():
    table = pd.DataFrame({"y": ["good", "bad"] * 50, "risk": np.arange(100)}, index=range(100, 200))
    dealt = deal(table, outcome="y", signal="risk", deciders=4, kind="independent", leniency=0.3)
    np.testing.assert_array_equal(dealt["accepted"], table["risk"] < 30)
    assert dealt["y"].count() == 30
    assert dealt["true_y"].tolist() == table["y"].tolist()
    with pytest.raises(InputError, match="'y' is missing in 70 rows"):
        deal(dealt, outcome="y", signal="risk")


def test_the_shipped_example_is_what_its_command_makes(run_cli, tmp_path, request):
    made = tmp_path / "judges.csv"
    run_cli("simulate", "--cases", 2500, "--deciders", 25, "--kind", "probabilistic", "--out", made)
    shipped = request.config.rootpath / "data" / "judges.csv"
    pd.testing.assert_frame_equal(pd.read_csv(made), pd.read_csv(shipped))
