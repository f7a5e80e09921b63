"""Never regenerate the files in ``saved/``: they stand for what users have saved."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import selective_eval as se
from selective_eval.core.storage import dataset_to_frame, read_saved
from tests.questions.worlds import cell
from tests.report.test_page import read

FORMATS = (1, 2, 3, 4, 5)


def path_of(version):
    return Path(__file__).parent / "saved" / f"evaluation-format-{version}.nc"


@cache
def loaded(version):
    return se.load(path_of(version))


@pytest.mark.parametrize("version", FORMATS)
def test_every_stored_figure_is_kept_and_the_rest_says_that_it_is_recomputed(version):
    stored, found = read_saved(path_of(version)), loaded(version)
    assert stored.version == version
    then = (
        dataset_to_frame(stored.groups["estimates"]).query("at != 'incumbent'").drop(columns="at")
    )
    pd.testing.assert_frame_equal(found.curve[then.columns], then.reset_index(drop=True))
    for one in stored.metadata["verdicts"]:
        now = found.with_settings(target_bad_rate=0.1).verdicts_against_deciders[one["policy"]]
        assert (now.finding, list(now.difference)) == (one["finding"], one["difference"])
    rates = stored.groups[f"rates/{found.headline}"]["failure_rate"]
    np.testing.assert_array_equal(
        *(np.sort(x, None) for x in (rates, found.posterior["failure_rate"]))
    )
    assert found.answers()["note"].str.contains("recomputed").all()
    assert f"in format {version}" in found.summary()["recomputed"]
    assert "saved by an earlier release" in read(found)[0]


@pytest.mark.parametrize("version", FORMATS)
def test_it_is_saved_again_as_it_was_loaded(version, tmp_path):
    found = loaded(version)
    again = se.load(found.save(tmp_path / "evaluation.nc"))
    assert again.summary() == found.summary()
    xr.testing.assert_equal(again.posterior, found.posterior)
    pd.testing.assert_frame_equal(again.swaps(), found.swaps())


@pytest.mark.parametrize("version", [2, 4, 5])
def test_a_sweep_is_put_back_in_the_order_in_which_it_was_drawn(version):
    sweep = loaded(version)._found.fitted.sweep.signal
    assert sweep.posterior["failure_intercept"].dims == ("chain", "draw", "rho")
    for place, run in enumerate(sweep.diagnostics.values()):
        # Only the true order gives the slowest parameter its ESS back.
        own = sweep.posterior[[run.slowest]].isel(rho=place, drop=True)
        again = type(run).of(own, sweep.sample_stats.isel(rho=place))
        assert again.ess_bulk == pytest.approx(run.ess_bulk, rel=0.01) or run.slowest.endswith(
            ("_slope", "_intercept")
        )
    by_rho = loaded(version).swaps(sweep=True).query("subject == 'swap-in'")["estimate"]
    assert by_rho.iloc[0] < by_rho.iloc[-1]


def test_the_draws_of_format_1_still_give_its_curve_and_predictions():
    found = loaded(1)
    assert set(found.fits) == {"cfbi-flexible", "cfbi-probit", "cfbi", "kernel"}
    again = found.with_scores({"again": found.log.cases["score"]}).curve
    again = again[(again["policy"] == "again") & again["method"].isin(found.fits)]
    stored = found.curve[found.curve["method"].isin(found.fits)]
    np.testing.assert_allclose(again["failure_rate"], stored["failure_rate"], atol=0.003)
    widths = stored["future_upper"] - stored["future_lower"], stored["upper"] - stored["lower"]
    assert (widths[0] > 0.9 * widths[1]).all()
    flexible = found.fits["cfbi-flexible"]
    stepwise = flexible.abduct().act().predict().mean()
    assert stepwise == pytest.approx(np.mean(list(flexible.failure_probabilities())), abs=0.01)
    predicted = found.predict(found.log.cases, method="cfbi-flexible")["failure_probability"]
    assert predicted.mean() == pytest.approx(found.impute()["failure_probability"].mean(), abs=0.03)


def test_the_draws_of_format_3_still_give_its_verdict():
    found = loaded(3)
    stored = found.verdicts["new_points"]
    again = found.with_settings(words=()).verdicts["new_points"]
    assert stored.baseline == "old_points" and found.log.roles.old_cutoff == 620
    assert again.difference == pytest.approx(stored.difference, abs=0.005)


@pytest.mark.parametrize("version", [4, 5])
def test_a_loan_book_gains_the_draws_of_its_stages(version):
    found = loaded(version)
    assert {"ageing", "proxy", "losses"} <= found.summary()["priors"].keys()
    assert {"money", "periods", "vintages"} <= set(found.answers()["question"])
    _, lower, upper = found.verdicts["score"].difference
    # It is recomputed under today's priors, which are not those that gave the stored range.
    assert lower < cell(found.compare(), quantity="difference")["estimate"] < upper
