"""A listing is changed beyond what terms can do, and its chances make an evaluation again."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from scipy.special import ndtr

import selective_eval as se
from selective_eval.core.arviz_seam import group_of, groups_of, to_arviz
from tests.loan_books.books import whole_book

CHANCES = "failure_probability"


@pytest.fixture(scope="module")
def trace(result):
    twin = result.fits["cfbi-probit"].model(plain=True)
    return pm.sample(
        250,
        tune=150,
        chains=1,
        model=twin,
        nuts_sampler="nutpie",
        random_seed=0,
        progressbar=False,
        compute_convergence_checks=False,
    )


def as_trace(chances, labels, draws=400, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.01, (2, draws, 1))
    values = (np.asarray(chances) + noise).clip(0, 1)
    return xr.Dataset({CHANCES: (("chain", "draw", "row"), values)}, {"row": labels})


@pytest.fixture(scope="module")
def truth(table):
    return ndtr(0.5 * table["x"] + 0.5 * table["true_z"] + 1.2 * table["both"])


def test_the_twin_samples_to_the_fast_posterior(result, trace):
    back = result.with_posterior(trace)
    assert back.headline == "custom" and "cfbi-probit" in back.fits
    for name in ("rho", "decider_scale", "refusal_precision", "failure_rate"):
        pair = [one.posterior[name].values for one in (result, back)]
        errors = [array_stats.mcse(x, chain_axis=0, draw_axis=1) for x in pair]
        assert (abs(pair[0].mean((0, 1)) - pair[1].mean((0, 1))) <= 4 * np.hypot(*errors)).all(), (
            name
        )
        np.testing.assert_allclose(
            pair[0].std((0, 1)), pair[1].std((0, 1)), rtol=0.35, err_msg=name
        )


def test_a_changed_listing_is_built_as_written(result):
    def cloglog(data):
        slope = pm.Laplace("slope", 0, 1, dims="term")
        failure = 1 - pm.math.exp(-pm.math.exp(data.x @ slope))
        refusal = pm.Beta("leniency", 1, 1, dims="decider")[data.decider]
        return refusal, failure, failure

    fit = result.fits["cfbi-probit"]
    with fit.model(plain=cloglog):
        prior = pm.sample_prior_predictive(
            6, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"}
        )
    groups = groups_of(prior)
    back = result.with_posterior(
        to_arviz({"posterior": groups["prior"], "constant_data": groups["constant_data"]})
    )
    expected = groups["prior"][CHANCES].mean(["chain", "draw"])[~fit.log.labelled]
    np.testing.assert_allclose(back.impute(1)[CHANCES][~fit.log.labelled], expected, atol=1e-5)
    for plain, message in [
        ("yes", "Give True"),
        ({"proxy": cloglog}, "no part of this fit 'proxy'"),
        (lambda data: data.x, "three chances"),
    ]:
        with pytest.raises(se.InputError, match=message):
            fit.model(plain=plain)


def test_every_question_follows_the_chances_and_the_result_is_saved(result, table, truth, tmp_path):
    unknown = table["accepted"] == 0
    back = result.with_posterior(as_trace(truth[unknown][::-1], table.index[unknown][::-1]))
    found = back.impute(1)[CHANCES]
    np.testing.assert_allclose(found[unknown], truth[unknown], atol=0.005)
    swapped = back.swaps().query("subject == 'swap-in' and quantity == 'bad_rate'").iloc[0]
    picks = unknown & (table["score"] <= table["score"].quantile(1 - unknown.mean()))
    assert swapped["estimate"] == pytest.approx(truth[picks].mean(), abs=0.01)
    loaded = se.load(back.write(tmp_path) / "evaluation.nc")
    assert "sampled elsewhere" in (tmp_path / "report.html").read_text("utf-8")
    assert loaded.converged and "custom" in loaded.summary()["diagnostics"]
    pd.testing.assert_frame_equal(loaded.answers(), back.answers())
    for question in (
        "compare",
        "accuracy",
        "calibration",
        "skill",
        "departures",
        "caseloads",
        "trial_size",
    ):
        assert set(getattr(loaded, question)()["method"]) == {"custom"}
    assert len(loaded.cutoffs(gain=1, loss=2)) and len(loaded.training_set())
    assert CHANCES in group_of(loaded.to_arviz(), "posterior")
    with pytest.raises(se.InputError, match="name another method"):
        loaded.predict(table)
    assert len(loaded.predict(table, method="cfbi-probit")) == len(table)


def test_a_book_with_every_stage_takes_its_own_chances_back(tmp_path):
    book = whole_book()
    fit = book.fits["kernel"]
    chances = np.array(list(fit.failure_probabilities())).reshape(*fit.layout, -1)
    labels = {"case": book.log.cases.index[~book.log.labelled]}
    back = book.with_posterior(xr.Dataset({CHANCES: (("chain", "draw", "case"), chances)}, labels))
    loaded = se.load(back.write(tmp_path) / "evaluation.nc")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "author must state" in page and "Which assumptions did the data move" not in page
    for question in ("money", "vintages", "periods"):
        found, expected = getattr(loaded, question)(), getattr(book, question)(method="kernel")
        np.testing.assert_allclose(found["estimate"], expected["estimate"], rtol=1e-3, atol=1e-4)


def test_misaligned_or_missing_chances_are_refused(
    result, table, truth, trace, evaluated, other_table
):
    unknown, whole = truth[table["accepted"] == 0], as_trace(truth, table.index)
    groups = groups_of(trace)
    without = to_arviz(groups | {"posterior": groups["posterior"].drop_vars(CHANCES)})
    for given, message in [
        (as_trace(unknown[1:], unknown.index[1:]), f"lacks 1 of the {len(unknown)} cases"),
        (as_trace(unknown, range(len(unknown))), "lacks .* Label that dimension"),
        (as_trace([*truth, 0], [*table.index, 5_000]), "cases that the log lacks: '5000'"),
        (as_trace(truth.sample(frac=1, random_state=0), table.index), "order of their labels"),
        (as_trace(1 - truth, table.index), "not of succeeding"),
        (whole.where(whole["row"] != unknown.index[0]), "is nan in 800 draws of 1 unknown"),
        (whole * 100, "from 0 to 1"),
        (whole.isel(row=0), "one for the cases"),
        ([whole, whole], "one posterior"),
        (without, "must hold 'failure_probability'"),
    ]:
        with pytest.raises(se.InputError, match=message):
            result.with_posterior(given)
    with pytest.raises(se.InputError, match="other cases"):
        evaluated(other_table).with_posterior(trace)
    with pytest.raises(se.InputError, match="with_posterior"):
        evaluated(table, methods="custom")


def test_a_free_rho_is_refused_where_the_log_cannot_show_it(swept, table, truth):
    given = as_trace(truth, table.index)
    with pytest.raises(se.InputError, match="cannot estimate rho"):
        swept.with_posterior(given.assign(rho=given[CHANCES].isel(row=0, drop=True)))
    assert swept.with_posterior(given).verdicts["score"].basis != "cfbi-probit"


def test_advice_on_a_short_run_of_your_own_names_no_flag(result, table, truth, tmp_path):
    back = result.with_posterior(as_trace(truth, table.index, draws=20))
    back.save(tmp_path / "own.nc")
    for one in (back, se.load(tmp_path / "own.nc")):
        (check,) = (check for check in one.checks if check.name == "convergence")
        assert "40 draws are too few. Sample again with more draws" in check.message
