"""Predictions, the training set, and a whole book from the command line to a saved file."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import selective_eval as se
from tests.lending import books as cutoffs
from tests.loan_books.books import MONEY, TIMED, evaluated, loans, whole_book
from tests.questions.worlds import cell
from tests.report.test_page import read

SPEC = Path(__file__).parents[2] / "models" / "loan-book.toml"
NEW = ["key", "a", "b", "score", "amount"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return whole_book().save(tmp_path_factory.mktemp("book") / "evaluation.nc")


def test_predictions_are_near_the_true_chances():
    new = loans(2_000, seed=1, hidden=0.7)
    found = whole_book().predict(new[NEW])
    chances = expit(-1.6 + new["score"] + 0.7 * (1 - new["ok"]))
    assert found["key"].equals(new["key"])
    assert found["failure_probability"].mean() == pytest.approx(chances.mean(), abs=0.03)
    assert np.corrcoef(found["failure_probability"], chances)[0, 1] > 0.85
    assert found.eval("lower <= failure_probability <= upper").all()


def test_the_kernels_predictions_are_unbiased():
    """It does not pool periods, so the latest one's level varies by about 0.03 between books."""
    new = loans(2_000, seed=1, hidden=0.7)
    chances = expit(-1.6 + new["score"] + 0.7 * (1 - new["ok"]))
    roles = TIMED | MONEY | {"proxy": "bureau", "period": "quarter", "proxy_selection": (0.8, 1.25)}
    fits = (evaluated(loans(2_500, seed, hidden=0.7), **roles) for seed in range(8))
    found = [fit.predict(new[NEW])["failure_probability"] for fit in fits]
    assert np.mean(found) == pytest.approx(chances.mean(), abs=0.02)
    assert np.corrcoef(found[0], chances)[0, 1] > 0.85


def test_a_stronger_assumption_raises_the_prediction():
    fit = evaluated(loans(1_000, oldest=0), methods="cfbi-probit", rho=[0, 0.3, 0.6], splines=False)
    new = loans(200, seed=1)
    low, high, every = (fit.predict(new, rho=rho) for rho in (0, 0.6, None))
    assert high["failure_probability"].mean() > low["failure_probability"].mean() + 0.03
    assert (every["lower"] <= low["lower"] + 0.01).all() and (
        every["upper"] >= high["upper"] - 0.01
    ).all()
    with pytest.raises(se.InputError, match=r"0\.3"):
        fit.predict(new, rho=0.25)


def test_beyond_a_cutoff_a_new_case_is_extrapolated_like_the_logs_own():
    table = cutoffs.book(1_500)
    fit, declined = cutoffs.quick(table, **cutoffs.CUTOFF, scores="good"), table["ok"] == 0
    own, new = (
        one.loc[declined, "failure_probability"] for one in (fit.impute(1), fit.predict(table))
    )
    assert abs(own - new).max() < 0.03


def test_new_cases_in_other_units_or_from_elsewhere_draw_a_warning():
    new = loans(400, seed=1)[NEW]
    with pytest.warns(UserWarning, match="'b' is far outside the log's range"):
        found = whole_book().predict(new.assign(b=100 * new["b"]))
    assert (found["beyond_the_log"] == "b").mean() > 0.9
    with pytest.warns(UserWarning, match="'b' has shifted"):
        whole_book().predict(new.assign(b=new["b"] / 100))
    with pytest.warns(UserWarning, match="'amount' is far outside"):
        whole_book().predict(new.assign(amount=100 * new["amount"]))


def test_the_command_keeps_ids_and_agrees_with_python(run_cli, saved, tmp_path):
    new, file = (
        loans(50, seed=1)[NEW].assign(key=lambda t: t["key"].map("{:04d}".format)),
        tmp_path / "new.csv",
    )
    new.to_csv(file, index=False)
    done = run_cli("predict", saved, file, "--rho", 0.3)
    found = pd.read_csv(io.StringIO(done.stdout), dtype={"key": str})
    expected = whole_book().predict(new, rho=0.3)
    assert list(found["key"]) == list(new["key"]) and "Warning" not in done.stderr
    assert found["upper"].to_numpy() == pytest.approx(expected["upper"].to_numpy(), abs=1e-5)
    new.assign(a=100 * new["a"]).to_csv(file, index=False)
    assert "Warning: " in run_cli("predict", saved, file, "--out", tmp_path / "out").stderr
    assert len(pd.read_csv(tmp_path / "out" / "predictions.csv")) == 50
    assert run_cli("predict", saved, file, "--out", file).status == 2
    new.drop(columns="b").to_csv(file, index=False)
    assert "'b'" in run_cli("predict", saved, file).stderr


def test_the_training_set_goes_straight_into_scikit_learn():
    table = loans(6_000).assign(w=lambda t: 1.0 + t.index % 2)
    rows = evaluated(table, **TIMED, weight="w", id="key").training_set()
    cases = rows.groupby("key")
    assert list(cases.size()) == list(1 + table["bad"].isna())
    assert cases["sample_weight"].sum().to_numpy() == pytest.approx(table["w"].to_numpy())
    model = LogisticRegression().fit(rows[["a", "b"]], rows["failed"], rows["sample_weight"])
    assert [*model.intercept_, *model.coef_[0]] == pytest.approx([-1.6, 0.8, 0.4], abs=0.15)


@pytest.mark.parametrize("keys", [np.arange(300) + 2**60, [f"{n:04d}" for n in range(300)]])
def test_exported_ids_keep_their_type_through_a_saved_file(keys, tmp_path):
    table = loans(300, oldest=0).assign(key=keys)
    found = evaluated(table, id="key")
    for one in (found, se.load(found.save(tmp_path / "evaluation.nc"))):
        assert list(one.impute(1)["key"]) == list(one.training_set()["key"].unique()) == list(keys)
        assert len(table.merge(one.impute(1), on="key")) == 300


def test_a_saved_book_gives_the_same_answers(saved):
    pd.testing.assert_frame_equal(se.load(saved).answers(), whole_book().answers())


def test_the_report_quotes_ages_money_periods_and_the_proxy():
    first, whole = read(whole_book())
    today = cell(whole_book().money(), subject="baseline", quantity="loss_rate")
    assert f"{today['estimate']:.1%} (" in first and "0.8 to 1.25 times the odds" in first
    for expected in ("Rows followed that long", "Vintage", "Balance", "PSI", "proxy-range"):
        assert expected in whole


def test_segments_and_backtests_take_the_same_roles():
    table = loans(1_600).assign(region=lambda t: np.where(t.index % 2, "north", "south"))
    roles = cutoffs.ROLES | TIMED | MONEY | {"proxy": "bureau", "period": "quarter"}
    options = {"scores": "score", "methods": "imputation", "progress": False}
    segments = se.evaluate_segments(table, **roles, **options, by="region")
    alone = se.evaluate(table[table["region"] == "north"], **roles, **options)
    assert segments["north"].incumbent == pytest.approx(alone.incumbent)
    tested = se.backtest(table, **roles, **options, repeats=1)
    assert tested.design["rows"] == table["bad"].count()


def test_the_ready_spec_reads_both_files(run_cli, tmp_path):
    done = run_cli(
        "evaluate", "--spec", SPEC, "--method", "kernel", "--training-set", "--out", tmp_path
    )
    assert done.status == 0 and "count as successes" in done.stderr
    assert pd.read_csv(tmp_path / "training.csv")["sample_weight"].sum() == pytest.approx(8_000)
