"""Asking from Python, the command line and a spec."""

import numpy as np
import pandas as pd
import pytest

import selective_eval as se
from selective_eval.evaluate import run
from selective_eval.evaluate.result import assessment_of
from selective_eval.questions import question
from tests.questions.worlds import ROLES, cell, judged, probit_table, quick

QUESTIONS = ("compare", "swaps", "profit", "cutoffs", "accuracy", "calibration", "fairness")
QUESTIONS += ("caseloads", "trial_size")
FLAGS = (
    "--decision",
    "accepted",
    "--outcome",
    "failed",
    "--features",
    "x,size",
    "--score",
    "score",
)


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    return se.load(judged().save(tmp_path_factory.mktemp("saved") / "evaluation.nc"))


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_saved_file_gives_the_same_answer_as_the_table_of_all_answers(reloaded, name):
    asked, every = getattr(reloaded, name)(), judged().answers()
    listed = every[
        (every["question"] == name) & every["rho"].isna() & (every["baseline"] != "score")
    ]
    for column in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(listed[column], asked[column], atol=1e-10)
    assert set(asked) <= set(every)


@pytest.mark.parametrize("name", QUESTIONS)
def test_every_question_works_for_another_model(name):
    asked = getattr(judged(), name)("score", method="kernel")
    assert set(asked["method"]) == {"kernel"}
    assert asked["note"].str.contains("nothing is hidden").all()
    assert (asked["upper"] > asked["lower"]).any()


@pytest.mark.parametrize("draws", [200, 2_000])
def test_the_comparison_agrees_with_the_verdict(draws):
    """The verdict uses every draw and an answer about 1,000, so they differ by chance alone."""
    result = quick(sampler={"chains": 2, "draws": draws})
    answer = cell(result.compare("score"), quantity="difference")[["estimate", "lower", "upper"]]
    verdict = estimate, lower, upper = result.verdicts["score"].difference
    # From 1,000 draws, a 5% quantile has a standard error of 2% of the interval's width.
    error = 0.02 * (upper - lower) if 2 * draws > 1_000 else 1e-12
    assert tuple(answer) == pytest.approx(verdict, abs=3 * error)
    assert answer["estimate"] == pytest.approx(estimate, abs=1.5 * error)


def test_a_large_log_is_thinned_without_losing_a_correlation(monkeypatch):
    monkeypatch.setattr(question, "_CASE_DRAWS", 1)
    assert np.prod(question.thinned_for_answers(judged().fits["kernel"]).layout) == 100
    assert question.thinned_for_answers(assessment_of(judged()).fitted.sweep).size == 150
    assert set(judged().accuracy(sweep=True)["rho"]) == {0, 0.3, 0.6}
    assert judged().impute(300).shape[1] == 305


def test_a_late_group_or_amount_is_flagged_only_if_it_knows_more():
    hidden = probit_table()["hidden"]
    assert "Biased" not in judged().fairness("score", groups="coin")["note"][0]
    assert "again with it in --group" in judged().fairness("score", groups=hidden > 0)["note"][0]
    assert "Biased" not in judged().cutoffs("score")["note"][0]
    assert (
        "No range is given: the loss" in judged().cutoffs("score", loss=np.exp(hidden))["note"][0]
    )


def test_series_are_matched_by_index():
    shuffled = probit_table()["cost"].sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(judged().profit(loss=shuffled), judged().profit())
    with pytest.raises(se.InputError, match="matched by index"):
        judged().profit(loss=shuffled.reset_index(drop=True))


def test_a_rule_swaps_at_its_own_rate_and_an_operating_rate_overrides_it():
    table = probit_table(400).assign(rule=lambda t: (t["x"] < -0.5).astype(int))
    assert quick(table, rules="rule").swaps("rule")["acceptance_rate"][0] == pytest.approx(
        table["rule"].mean()
    )
    assert set(quick(table, operating_rate=0.7).swaps()["acceptance_rate"]) == {0.7}


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda e: e.compare("scor"), "Did you mean 'score'"),
        (lambda e: e.compare(rate=0.3), "one acceptance rate"),
        (lambda e: e.compare("score", "score"), "its own baseline"),
        (lambda e: e.swaps(rate=30), "between 0 and 1"),
        (lambda e: e.swaps(sweep=True), "`rho`"),
        (lambda e: e.swaps(method="kernel", sweep=True), "Leave out the method"),
        (lambda e: e.accuracy(method="cfbi"), "no fitted model"),
        (lambda e: e.profit(gain=1), "both `gain` and `loss`"),
        (lambda e: e.profit(gain=1, loss=np.ones(400)), "`loss`"),
        (lambda e: e.fairness(), "`groups`"),
        (lambda e: e.fairness(groups="x"), "400 values"),
        (lambda e: e.caseloads(), "`decider`"),
        (lambda e: e.trial_size(width=0), "width is 0"),
        (lambda e: e.impute(10_000), "too few"),
    ],
)
def test_bad_questions_are_refused(ask, message):
    with pytest.raises(se.InputError, match=message):
        ask(quick())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gain": 1}, "both `gain` and `loss`"),
        ({"gain": 1, "loss": -5}, "`loss` is -5"),
        ({"gain": 1, "loss": "costs"}, "Did you mean 'cost'"),
        ({"gain": 1, "loss": "coin"}, "should hold numbers"),
        ({"gain": 1, "loss": "gappy"}, "'gappy' is missing in"),
        ({"gain": 1, "loss": "negative"}, "positive amount"),
        ({"gain": "accepted", "loss": 1}, "cannot be the gain"),
        ({"imputations": 5, "methods": ["worst-case"]}, "needs a model"),
        ({"imputations": 5_000}, "raise `draws`"),
        ({"target_width": 2}, "`target_width` is 2"),
    ],
)
def test_bad_settings_are_found_before_any_fit(monkeypatch, options, message):
    monkeypatch.setattr(run, "fit_all", None)
    table = probit_table(400).assign(gappy=lambda t: t["failed"] + 1, negative=-1.0)
    with pytest.raises(se.InputError, match=message):
        quick(table, **options)


def test_amounts_are_saved_with_a_log_that_was_made_without_them(tmp_path):
    log = se.DecisionLog(probit_table(400), **ROLES)
    found = se.evaluate(log, methods=["kernel"], gain=1, loss="cost", progress=False)
    again = se.load(found.save(tmp_path / "evaluation.nc"))
    pd.testing.assert_frame_equal(again.cutoffs(), found.cutoffs())


def test_flags_and_a_spec_ask_the_same_questions(run_cli, tmp_path):
    table = probit_table(400).assign(case=lambda t: "=" + t["case"])
    table.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "spec.toml").write_text(
        'file = "log.csv"\n[roles]\ndecision = "accepted"\noutcome = "failed"\nid = "case"\n'
        'features = ["x", "size"]\n[evaluate]\nscores = ["score"]\nmethods = ["kernel"]\ngain = 1\n'
        'loss = "cost"\ntarget_width = 0.04\noperating_rate = 0.6\nimputations = 2\n'
    )
    asked = ("--gain", 1, "--loss", "cost", "--target-width", 0.04, "--operating-rate", 0.6)
    asked += ("--imputations", 2, "--id", "case", "--method", "kernel")
    assert run_cli("evaluate", tmp_path / "log.csv", *FLAGS, *asked, "--out", tmp_path).status == 0
    answers, imputed = (pd.read_csv(tmp_path / name) for name in ("answers.csv", "imputed.csv"))
    from_spec = se.evaluate_spec(tmp_path / "spec.toml", progress=False).answers()
    np.testing.assert_allclose(answers["estimate"], from_spec["estimate"])
    assert set(answers["width"].dropna()) == {0.04}
    assert set(answers.query("question == 'swaps'")["acceptance_rate"]) == {0.6}
    assert list(imputed["case"]) == list("'" + table["case"])
    assert list(imputed)[-2:] == ["failed_1", "failed_2"]


def test_an_export_never_overwrites_its_input(run_cli, tmp_path):
    probit_table(400).to_csv(tmp_path / "imputed.csv", index=False)
    done = run_cli(
        "evaluate", tmp_path / "imputed.csv", *FLAGS, "--imputations", 2, "--out", tmp_path
    )
    assert (done.status, "overwrite an input" in done.stderr) == (2, True)
    assert not (tmp_path / "evaluation.nc").exists()
