"""The user's own assumption: a multiple for the refused, or a base rate."""

import numpy as np
import pandas as pd
import pytest

import selective_eval as se
from selective_eval.outcomes.stated import _scale_for
from tests.lending.books import CUTOFF, ROLES, book, check_named, decided


def evaluated(table=None, **options):
    table = book(bend=0) if table is None else table
    return se.evaluate(table, **ROLES, **CUTOFF, scores="noise", rates=1, progress=False, **options)


def base_rate(result, method):
    row = result.curve.set_index("method").loc[method]
    return row[["lower", "failure_rate", "upper"]].to_numpy(float)


def test_a_base_rate_is_the_range_of_failures_among_all_and_the_default_stays_beside_it():
    result, default = evaluated(base_rate=(0.25, 0.29)), evaluated()
    assert result.headline == "stated"
    assert base_rate(result, "stated") == pytest.approx([0.25, 0.27, 0.29], abs=0.005)
    assert base_rate(result, "extrapolation") == pytest.approx(base_rate(default, "extrapolation"))


def test_a_multiple_scales_what_like_accepted_cases_suggest():
    table = book(20_000, bend=0)
    chances = evaluated(table, refused_multiple=(1.8, 2.2)).impute()["failure_probability"]
    declined = table["ok"] == 0
    # With no bend, the declined truly fail as like accepted cases do.
    assert chances[declined].mean() / table["truth"][declined].mean() == pytest.approx(2, rel=0.15)


def test_a_true_multiple_holds_a_bend_beyond_the_default_range():
    rows = []
    for seed in range(6):
        result = evaluated(book(seed=seed), refused_multiple=(1.1, 2), truth="truth")
        rows.append(result.swaps().set_index("subject").loc["swap-in"])
    assert sum(row["lower"] <= row["truth"] <= row["upper"] for row in rows) >= 5


def test_the_page_shows_both_and_a_saved_file_gives_the_same_answers(tmp_path):
    result = evaluated(refused_multiple=(2, 3))
    result.write(tmp_path)
    assert "By default, its bad rate is" in (tmp_path / "report.html").read_text()
    pd.testing.assert_frame_equal(se.load(tmp_path / "evaluation.nc").answers(), result.answers())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_rate": (0.01, 0.05)}, "lies between"),
        ({"base_rate": (0.6, 0.7)}, "lies between"),
        ({"base_rate": (20, 30)}, "base.rate"),
        ({"refused_multiple": (8, 9)}, "every refused case fail"),
        ({"refused_multiple": (1, 2, 3)}, "two ends"),
        ({"refused_multiple": (1, 1.2), "base_rate": (0.33, 0.35)}, "Widen one"),
        ({"refused_multiple": (1, 2), "methods": "worst-case"}, "needs a model"),
        ({"methods": "stated"}, "refused.multiple"),
    ],
)
def test_an_impossible_assumption_is_refused(options, message):
    with pytest.raises(se.InputError, match=message):
        evaluated(**options)


def test_a_range_is_cut_off_at_the_worst_case():
    result = evaluated(base_rate=(0.3, 0.6))
    assert base_rate(result, "stated")[2] <= base_rate(result, "worst-case")[2]


def test_a_trial_updates_a_vague_assumption_and_fails_one_that_it_contradicts():
    table = book(6_000, bend=0)
    tried = (table["ok"] == 0) & (np.arange(len(table)) % 3 == 0)
    table = decided(table, (table["ok"] == 1) | tried).assign(t=tried)
    low, _, high = base_rate(evaluated(table, trial="t", refused_multiple=(0.5, 3)), "stated")
    assert low < table["truth"].mean() < high < low + 0.03
    wrong = evaluated(table, trial="t", refused_multiple=(2.5, 3))
    assert check_named(wrong, "stated-assumption").status == "fail"


def test_the_scale_meets_its_total_where_chances_are_capped():
    rng = np.random.default_rng(0)
    chances, weights = rng.beta(1, 3, 500), rng.uniform(1, 2, 500)
    for share in (0.1, 0.5, 0.9):
        scale = _scale_for(chances, weights, share * weights.sum())
        assert np.average(np.minimum(scale * chances, 1), weights=weights) == pytest.approx(share)


def test_a_flag_and_a_spec_key_give_the_answer_of_the_keyword(run_cli, tmp_path):
    book(bend=0).to_csv(log := tmp_path / "book.csv", index=False)
    roles = "--decision ok --outcome bad --features a,b --old-score old --old-cutoff 0.5"
    asked = *roles.split(), "--score", "noise", "--rates", "1", "--known-beforehand", "a"
    run_cli("evaluate", log, *asked, "--refused-multiple", "2,3", "--out", tmp_path / "flag")
    (spec := tmp_path / "spec.toml").write_text("[evaluate]\nrefused_multiple = [2, 3]\n")
    run_cli("evaluate", log, *asked, "--spec", spec, "--out", tmp_path / "spec")
    expected = base_rate(evaluated(refused_multiple=(2, 3)), "stated")
    for name in ("flag", "spec"):
        found = base_rate(se.load(tmp_path / name / "evaluation.nc"), "stated")
        assert found == pytest.approx(expected, abs=1e-6)
